"""`Objective`: a deterministic map from (L, M) to an `Evaluation`, remembered in memory and on disk."""

import copy
import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, cast

from rul_env.tuning.evaluation import Evaluation, aic
from rul_env.tuning.store import Store
from rul_predictors import InputError, Recipe, load_fleet
from rul_predictors.fleets import Lattice, Point, check_point, default_point
from rul_predictors.reading import Data
from rul_predictors.settings import NetworkFactory, ReadingOptions, StepSettings, find_recipe, is_small
from rul_predictors.support import (
    Device,
    FreshProcess,
    cache_dir,
    can_train_here,
    can_write,
    check_cap,
    check_device_name,
    check_whole,
    find_device,
)
from rul_predictors.validation import ValidationResult, Validator, describe_arithmetic

ALGORITHM_VERSION = 3  # Raise it whenever an evaluation's value changes. A test holds the current values.
_KINDS_OF_DEVICE = ("cpu", "cuda")
# The fields of a recipe that an evaluation of release 0.1.0 depended on.
_FIELDS_OF_FORMAT_1 = {
    "architecture", "scaling", "by_condition", "points", "smooth", "age", "baseline", "neighbors", "noise",
    "baseline_noise", "quick_batches", "quick_rate", "batch_size", "learning_rate", "weight_decay", "schedule",
}  # fmt: skip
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
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where it works.
        store: Whether to remember evaluations on disk. Those of a factory are not, unless it has a `network_key`.
        network_key: A name for a factory's code, such as "perceptron-2", under which its evaluations are stored.
            Change it whenever you change the code, or you will be given the old code's results.
        **misplaced: Any other argument is an error, with a hint if it belongs in `reading`.

    Attributes:
        fleet: The data, as it was read.
        lattice: The points that an agent can reach. The objective itself takes any.
        untuned: The lattice's point nearest to the L and M that `RULPredictor` would choose.
        device_name: `device` as it was given.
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
        network_key: str | None = None,
        **misplaced: object,
    ) -> None:
        _refuse_arguments(misplaced)
        self.fleet = load_fleet(data, **(reading or {}))
        self.training_seed = check_whole("training_seed", training_seed, least=0)
        self.split_seed = check_whole("split_seed", split_seed, least=0)
        self.fleet.check_enough_failures()
        self.lattice = Lattice.for_fleet(self.fleet, windows, neighbors)
        self.untuned = self.lattice.snap(default_point(self.fleet))
        self.recipe = find_recipe(network)
        if network_key is not None and not (isinstance(network_key, str) and callable(self.recipe.architecture)):
            raise InputError("network_key is a text that names a network of your own; pass that as network=")
        self.network_key = network_key
        self.device_name = check_device_name(device)
        find_device(device)  # A GPU that cannot be used is refused now, and not at the first step.
        self.rul_cap = self.fleet.rul_cap if rul_cap is None else check_cap(rul_cap)

        self.known: dict[Point, Evaluation] = {}
        self._shared_store = Store(cache_dir() / _STORE_FILE) if store and self.storable else None
        self._run_store: Store | None = None
        self._validators: dict[int, Validator] = {}  # By process, since one that came through a fork may not work.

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
            result = self.validator.validate(*point, most_neighbors=self.lattice.neighbors[-1])
            self.remember(point, _to_evaluation(result, *point))
        return self.known[point]

    def evaluate_together(self, window: int, neighbor_counts: Sequence[int]) -> None:
        """Evaluate the unknown points that have one L, and put them in `known`. Where it helps, they train together.

        Args:
            window: L, in sampling steps.
            neighbor_counts: The values of M.
        """
        known = self.recall()
        unknown = [check_point(self.fleet, window, m)[1] for m in neighbor_counts if (window, m) not in known]
        # A large network, or a user's own, may take long. So each of those is stored as soon as it is done.
        groups = [unknown] if unknown and is_small(self.recipe.architecture) else [[count] for count in unknown]
        for counts in groups:
            results = self.validator.validate_together(window, counts, most_neighbors=self.lattice.neighbors[-1])
            pairs = zip(counts, results, strict=True)
            self._keep({(window, count): _to_evaluation(result, window, count) for count, result in pairs}, self.key)

    @property
    def name(self) -> str:
        """The fleet's name."""
        return self.fleet.name

    @cached_property
    def device(self) -> Device:
        """What `device_name` means on this machine."""
        return find_device(self.device_name)

    def on_device(self, device: str) -> Self:
        """Copy this objective for another machine.

        Args:
            device: The name of a device there. This machine need not have it.

        Returns:
            The copy.
        """
        other = copy.copy(self)
        other.device_name = check_device_name(device)
        return other

    @property
    def validator(self) -> Validator:
        """What trains and validates the networks. It is made at the first new point, so look-ups never wait for it."""
        if os.getpid() not in self._validators:
            make = partial(
                Validator,
                self.fleet,
                self.recipe.settings_for(StepSettings),
                rul_cap=self.rul_cap,
                device=self.device,
                training_seed=self.training_seed,
                split_seed=self.split_seed,
            )
            validator = make() if can_train_here(self.device) else cast(Validator, FreshProcess(make))
            self._validators[os.getpid()] = validator
        return self._validators[os.getpid()]

    # The keys.

    @property
    def storable(self) -> bool:
        """Whether the keys cover everything. Only a `network_key` can stand for the code of a user's factory."""
        return self.network_key is not None or not callable(self.recipe.architecture)

    @property
    def named_recipe(self) -> Recipe:
        """The recipe, with any `network_key` in place of the factory, so that it reads the same in every process."""
        return (
            self.recipe if self.network_key is None else replace(self.recipe, architecture=cast(Any, self.network_key))
        )

    @cached_property
    def settings_key(self) -> str:
        """A hash of the data and settings that an evaluation depends on, apart from L and M, on any machine."""
        return _hash(ALGORITHM_VERSION, *self._settings(self.named_recipe.fields_read_by(StepSettings)))

    @property
    def key(self) -> str:
        """A hash of `settings_key` and of how this machine rounds, which together decide an evaluation's value."""
        return _hash(self.settings_key, describe_arithmetic(self.recipe.settings_for(StepSettings), self.device))

    @property
    def keys_of_format_1(self) -> list[str]:
        """The keys that release 0.1.0 gave this objective, on a CPU and on a GPU."""
        recipe = {name: value for name, value in vars(self.recipe).items() if name in _FIELDS_OF_FORMAT_1}
        return [_hash(1, "0.1.0", *self._settings(recipe), kind_of_device) for kind_of_device in _KINDS_OF_DEVICE]

    def _settings(self, recipe: dict[str, object]) -> tuple[object, ...]:
        return self.fleet.fingerprint, recipe, self.rul_cap, (self.training_seed, self.split_seed)

    def _adopted_key(self, kind_of_device: str) -> str:
        return _hash(self.settings_key, "adopted", kind_of_device)

    # The stores.

    @property
    def store_is_read_only(self) -> bool:
        """Whether new evaluations are meant to go to the shared store, but cannot."""
        return self._shared_store is not None and not can_write(self._shared_store.path.parent)

    def add_store(self, folder: Path) -> None:
        """Also keep all that is known in a run's folder, unless it is not `storable`.

        That store goes by `settings_key` and comes before any other, so a run can resume on another machine.

        Args:
            folder: Where the file `evaluations.sqlite` is, or will be.
        """
        if self.storable:
            self._run_store = Store(folder / _STORE_FILE)
            self.known |= self._run_store.read(self.settings_key)

    def take_over(self, folder: Path, old_key: str) -> None:
        """Count an older release's evaluations as this objective's own, in one run's store, if they cover the lattice.

        They measured other members, so they cannot be compared with new ones. Those of part of the lattice go unused.

        Args:
            folder: As for `add_store`.
            old_key: The key that they are stored under. They stay there too.
        """
        store = Store(folder / _STORE_FILE)
        evaluations = store.read(old_key)
        if evaluations.keys() >= set(self.lattice.points):
            store.write(self.settings_key, evaluations)

    def recall(self) -> dict[Point, Evaluation]:
        """Read what the shared store holds into `known`.

        Returns:
            Every evaluation so far, by this process or any other.
        """
        self._learn({})
        return self.known

    def remember(self, point: Point, evaluation: Evaluation) -> None:
        """Keep an evaluation, in `known` and in the stores. If another process stored that point first, its stands.

        Args:
            point: (L, M).
            evaluation: Its measures.
        """
        self._keep({point: evaluation}, self.key)

    def adopt(self, evaluations: Mapping[Point, Evaluation], workers_key: str, kind_of_device: str) -> None:
        """Keep a sweep's evaluations, so that later steps here are look-ups.

        Those of a worker that rounds differently are stored apart from this machine's own. They serve an objective
        whose `device` is "auto" or of the worker's kind.

        Args:
            evaluations: By (L, M).
            workers_key: The `key` on the worker.
            kind_of_device: "cpu" or "cuda", as the worker used.
        """
        self._keep(evaluations, self.key if workers_key == self.key else self._adopted_key(kind_of_device))

    def _keep(self, evaluations: Mapping[Point, Evaluation], key: str) -> None:
        if self._shared_store:
            self._shared_store.write(key, evaluations)
        self._learn(evaluations)

    def _learn(self, evaluations: Mapping[Point, Evaluation]) -> None:
        """Add what is stored to `known`, and then some more. Whatever is known first stands."""
        if self._shared_store:
            kinds = [kind for kind in _KINDS_OF_DEVICE if self.device_name.startswith(("auto", kind))]
            for key in (self.key, *map(self._adopted_key, kinds)):
                self.known = self._shared_store.read(key) | self.known
        self.known = dict(evaluations) | self.known
        if self._run_store:
            self._run_store.write(self.settings_key, self.known)

    def __deepcopy__(self, memo: object) -> Self:
        # `gym.make` copies its arguments. Envs that are given one objective should share what it knows.
        return self

    def __getstate__(self) -> dict[str, object]:
        state = dict(vars(self))
        state["known"] = self.known.copy()  # A sweep pickles in one thread while results arrive in another.
        state["_validators"] = {}  # They are large, and a worker can make its own.
        state.pop("device", None)  # Another machine has other devices.
        return state


def _refuse_arguments(misplaced: Mapping[str, object]) -> None:
    for_reading = {option.name for option in fields(ReadingOptions)}
    if options := {name: value for name, value in misplaced.items() if name in for_reading}:
        shown = ", ".join(
            f"{name!r}: {value!r}" if isinstance(value, str) else f"{name!r}: ..." for name, value in options.items()
        )
        raise InputError(f"options for reading the data go in one dict; pass reading={{{shown}}}")
    if misplaced:
        raise TypeError(f"Objective got an unexpected keyword argument {min(misplaced)!r}")


def _to_evaluation(result: ValidationResult, window: int, n_neighbors: int) -> Evaluation:
    return Evaluation(
        mse=result.mse * result.sampling_step**2,
        aic=aic(result.n_parameters, result.n_sensors, window, n_neighbors, result.mse),
        dtw_similarity=1 / (1 + result.mean_distance),
        diverged=result.diverged,
        score=result.score,
    )


def _hash(*ingredients: object) -> str:
    return hashlib.sha256(repr(ingredients).encode()).hexdigest()
