"""The objective: a deterministic map from (L, M) to an `Evaluation`, remembered in memory and on disk."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from typing import Any, Self

from rul_predictors.data.loading import Data, load_fleet
from rul_predictors.files import cache_dir
from rul_predictors.lattice import check_point, default_point, neighbor_choices, window_choices
from rul_predictors.runtime import find_device, isolated
from rul_predictors.settings import NetworkFactory, Recipe, check_cap, check_whole, find_recipe

from rul_env.evaluation import Evaluation, Lattice, Point
from rul_env.store import Store
from rul_env.trial import Trial

ALGORITHM_VERSION = 1  # raise it whenever an evaluation's value changes; a test holds the current values
_FINAL_FIT_ONLY = {
    *("background", "stretch", "late_starts", "batches", "epochs", "patience"),
    *("folds", "trained_folds", "networks_a_fold", "baseline_scales", "trees"),
}


class Objective:
    """Call it with (L, M).

    Args:
        data: a C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        reading: options for `load_fleet`, such as `{"unit": "serial"}`.
        windows, neighbors: the lattice's values of L and M. The defaults follow the fleet's lives and size.
        network: a preset's name, a `Recipe`, or a factory `(sensors, points, context) -> torch.nn.Module`.
        rul_cap: the longest RUL worth telling apart. The default is the fleet's: 125 for C-MAPSS, else none.
        training_seed: seeds the sensor weights, the network and its batches.
        split_seed: picks the validation units.
        device: "auto", "cpu" or "cuda".
        store: whether to remember evaluations on disk. Those of a factory never are: its code may change.
    """

    def __init__(
        self,
        data: Data = None,
        *,
        reading: Mapping[str, Any] | None = None,
        windows: Sequence[int] | None = None,
        neighbors: Sequence[int] | None = None,
        network: str | Recipe | NetworkFactory = "hybrid",
        rul_cap: float | None = None,
        training_seed: int = 0,
        split_seed: int = 0,
        device: str = "auto",
        store: bool = True,
    ) -> None:
        self.fleet = fleet = load_fleet(data, **reading or {})
        self.seeds = check_whole("training_seed", training_seed, 0), check_whole("split_seed", split_seed, 0)
        fleet.folds(2, 0)  # too few failed units are refused now, not at the first step
        self.lattice = Lattice.of(
            window_choices(fleet) if windows is None else windows,
            neighbor_choices(fleet) if neighbors is None else neighbors,
        )
        self.untuned = self.lattice.nearest(*self.lattice.position(*default_point(fleet)))
        self.recipe, self.device = find_recipe(network), find_device(device)
        self.rul_cap = fleet.rul_cap if rul_cap is None else check_cap(rul_cap)
        self.storable = not callable(self.recipe.architecture)
        self.stores = [Store(cache_dir() / "evaluations.sqlite")] if store and self.storable else []
        self.known: dict[Point, Evaluation] = {}

    @cached_property
    def key(self) -> str:
        """Everything that an evaluation depends on, but for L and M."""
        recipe = {name: value for name, value in vars(self.recipe).items() if name not in _FINAL_FIT_ONLY}
        parts = self.fleet.fingerprint, recipe, self.rul_cap, self.seeds, self.device.type
        return hashlib.sha256(repr((ALGORITHM_VERSION, version("rul-env"), *parts)).encode()).hexdigest()

    @cached_property
    def trial(self) -> Trial:
        with isolated():
            return Trial(self.fleet, self.recipe, self.rul_cap, self.device, *self.seeds)

    def __call__(self, window: int, n_neighbors: int) -> Evaluation:
        point = window, n_neighbors
        if point not in self.known and point not in self.recall():
            point = check_point(self.fleet, *point)
            with isolated():
                self.remember(point, self.trial.evaluate(*point, self.lattice.neighbors[-1]))
        return self.known[point]

    def recall(self) -> dict[Point, Evaluation]:
        """Every evaluation so far, by this process or any other."""
        for store in self.stores:
            self.known = store.read(self.key) | self.known
        return self.known

    def remember(self, point: Point, evaluation: Evaluation) -> None:
        self.known[point] = evaluation
        for store in self.stores:
            store.write(self.key, point, evaluation)

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # `gym.make` copies its arguments; envs that are given one objective share its memory

    def __getstate__(self) -> dict[str, Any]:
        state = vars(self) | {"known": self.known.copy()}  # a sweep pickles in one thread as results come in another
        state.pop("trial", None)
        return state
