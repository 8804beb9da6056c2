"""`Objective`: a deterministic map from (L, M) to an `Evaluation`, remembered in memory and on disk."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from rul_env.tuning.evaluation import Evaluation, aic
from rul_env.tuning.store import Store
from rul_predictors import Recipe, load_fleet
from rul_predictors.fleets import Lattice, Point, check_point, default_point
from rul_predictors.reading import Data
from rul_predictors.settings import NetworkFactory, StepSettings, find_recipe
from rul_predictors.support import cache_dir, check_cap, check_whole, find_device
from rul_predictors.validation import Validator

ALGORITHM_VERSION = 2  # Raise it whenever an evaluation's value changes. A test holds the current values.
# Keys of format 1 include the release that they began with. It stays fixed, so that a run resumes after an upgrade.
_FIRST_RELEASE = "0.1.0"
_STORE_FILE = "evaluations.sqlite"


class Objective:
    """The function that `RULTuning-v0` tunes. Call it with a window length L and a neighbour count M.

    A new point really trains a network. A point that this process or another has evaluated before is looked up.

    Args:
        data: A C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        reading: Options for `load_fleet`, such as `{"unit": "serial"}`.
        windows: The lattice's values of L, in sampling steps. The default follows the fleet's lives.
        neighbors: The lattice's values of M. The default follows the fleet's size.
        network: A preset's name, a `Recipe`, or a factory `(sensors, points, context) -> torch.nn.Module`.
        rul_cap: The longest remaining life worth telling apart, in the fleet's unit of time. The default is the
            fleet's: 125 for C-MAPSS, and otherwise none.
        training_seed: Picks the sensor weights, the network's first weights and its batches.
        split_seed: Picks the validation units.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where there is one.
        store: Whether to remember evaluations on disk. Those of a factory never are, since its code may change.

    Attributes:
        fleet: The data, as it was read.
        lattice: The points that an agent can reach. The objective itself takes any.
        untuned: The lattice's point nearest to the L and M that `RULPredictor` would choose.
        known: The evaluations so far, by (L, M).

    Raises:
        InputError: If the data or an argument cannot be used, or fewer than 3 units have failed.

    Example:
        >>> from rul_predictors import simulate_fleet
        >>> objective = Objective(simulate_fleet(12, life=60), windows=[5, 20, 50], neighbors=[5, 50])
        >>> objective.untuned
        (20, 50)
        >>> few, many = objective(20, 5), objective(20, 50)
        >>> few.dtw_similarity > many.dtw_similarity
        True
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
        self.fleet = load_fleet(data, **(reading or {}))
        self.training_seed = check_whole("training_seed", training_seed, least=0)
        self.split_seed = check_whole("split_seed", split_seed, least=0)
        self.fleet.check_enough_failures()
        self.lattice = Lattice.for_fleet(self.fleet, windows, neighbors)
        self.untuned = self.lattice.snap(default_point(self.fleet))
        self.recipe = find_recipe(network)
        self.device = find_device(device)
        self.rul_cap = self.fleet.rul_cap if rul_cap is None else check_cap(rul_cap)

        self.known: dict[Point, Evaluation] = {}
        self._stores: list[Store] = []
        if store:
            self.add_store(cache_dir())

    def __call__(self, window: int, n_neighbors: int) -> Evaluation:
        """Evaluate a point, or look it up.

        Args:
            window: L, in sampling steps.
            n_neighbors: M.

        Returns:
            Its measures.
        """
        point = window, n_neighbors
        if point not in self.known:
            self.recall()  # Another process may have evaluated it meanwhile.
        if point not in self.known:
            point = check_point(self.fleet, window, n_neighbors)
            self.remember(point, self._evaluate(*point))
        return self.known[point]

    def _evaluate(self, window: int, n_neighbors: int) -> Evaluation:
        result = self.validator.validate(window, n_neighbors, most_neighbors=self.lattice.neighbors[-1])
        sampling_step = self.validator.training_set.scaler.step
        return Evaluation(
            mse=result.mse * sampling_step**2,
            aic=aic(result.n_parameters, result.n_sensors, window, n_neighbors, result.mse),
            dtw_similarity=1 / (1 + result.mean_distance),
            diverged=result.diverged,
        )

    @cached_property
    def validator(self) -> Validator:
        """What trains and validates the networks. It is made at the first new point, so look-ups never wait for it."""
        return Validator(
            self.fleet,
            self.recipe.settings_for(StepSettings),
            rul_cap=self.rul_cap,
            device=self.device,
            training_seed=self.training_seed,
            split_seed=self.split_seed,
        )

    @property
    def storable(self) -> bool:
        """Whether `key` covers everything. It cannot cover the code of a user's network factory."""
        return not callable(self.recipe.architecture)

    @cached_property
    def key(self) -> str:
        """A hash of the data and settings that an evaluation depends on, apart from L and M. Stores and runs hold it.

        It does not cover the model of processor, which changes how training rounds.
        """
        return self.key_under(ALGORITHM_VERSION)

    def key_under(self, algorithm_version: int) -> str:
        """Work out the `key` that another release gives this objective.

        Args:
            algorithm_version: That release's `ALGORITHM_VERSION`.

        Returns:
            The key.
        """
        ingredients = (
            algorithm_version,
            _FIRST_RELEASE,
            self.fleet.fingerprint,
            self.recipe.fields_read_by(StepSettings),
            self.rul_cap,
            (self.training_seed, self.split_seed),
            self.device.type,
        )
        return hashlib.sha256(repr(ingredients).encode()).hexdigest()

    def add_store(self, folder: Path) -> None:
        """Also read and write evaluations in a folder, unless they are not `storable`.

        Args:
            folder: Where the file `evaluations.sqlite` is, or will be.
        """
        if self.storable:
            self._stores.append(Store(folder / _STORE_FILE))

    def take_over(self, folder: Path, old_key: str) -> None:
        """Count an older release's evaluations as this objective's own, in one folder's store alone.

        Args:
            folder: As for `add_store`.
            old_key: The key that they are stored under. They stay there too.
        """
        store = Store(folder / _STORE_FILE)
        for point, evaluation in store.read(old_key).items():
            store.write(self.key, point, evaluation)

    def recall(self) -> dict[Point, Evaluation]:
        """Read what the stores hold into `known`.

        Returns:
            Every evaluation so far, by this process or any other.
        """
        for store in self._stores:
            self.known = store.read(self.key) | self.known
        return self.known

    def remember(self, point: Point, evaluation: Evaluation) -> None:
        """Keep an evaluation, in `known` and in the stores.

        Args:
            point: (L, M).
            evaluation: Its measures.
        """
        self.known[point] = evaluation
        for store in self._stores:
            store.write(self.key, point, evaluation)

    def __deepcopy__(self, memo: object) -> Self:
        # `gym.make` copies its arguments. Envs that are given one objective should share what it knows.
        return self

    def __getstate__(self) -> dict[str, object]:
        state = dict(vars(self))
        state["known"] = self.known.copy()  # A sweep pickles in one thread while results arrive in another.
        state.pop("validator", None)  # It is large, and a worker can make its own.
        return state
