"""Rebuild the landscapes of `RULTuningBench-v0`: `python benchmarks/landscapes.py`. It resumes where it stopped."""

import numpy as np
from fleets import CMAPSS, fleet

from rul_agents import sweep
from rul_env import Objective, RecordedObjective, save_landscapes
from rul_env.tuning.recorded import SHIPPED
from rul_predictors import Fleet
from rul_predictors.fleets import Lattice, default_point, varied_fleet
from rul_predictors.support import spread_evenly

FAMILIES = {  # Like fleets are on one side of the split.
    ("turbofans", "train"): CMAPSS,
    ("filters", "train"): ["filters"],
    ("bearings", "train"): ["bearings"],
    ("batteries", "test"): ["batteries", "MIT batteries", "TJU batteries", "Harris batteries"],
    ("degradation tests", "test"): ["coatings", "LEDs", "amplifiers"],
}
SIMULATED = 36  # Each is of its own kind. Every third is a test fleet.
SEEDS = (0, 1)
WINDOWS, NEIGHBORS = 11, 7  # The most values on each axis.


def thinned(values: tuple[int, ...], count: int, kept: int) -> list[int]:
    """Take evenly spaced values, with `kept` in place of the one that is nearest to it."""
    some = spread_evenly(np.array(values), count)
    some[np.argmin(np.abs(some - kept))] = kept
    return some.tolist()


def record(whole: Fleet, name: str, family: str, split: str) -> list[RecordedObjective]:
    """Evaluate a fleet's thinned lattice under each training seed."""
    usual = Lattice.for_fleet(whole)
    window, n_neighbors = default_point(whole)
    axes = {
        "windows": thinned(usual.windows, WINDOWS, window),
        "neighbors": thinned(usual.neighbors, NEIGHBORS, n_neighbors),
    }
    objectives = [Objective(whole, training_seed=seed, **axes) for seed in SEEDS]
    sweep(objectives)
    print(name, flush=True)
    return [
        RecordedObjective(name, family, split, own.training_seed, own.lattice, own.untuned, own.known)
        for own in objectives
    ]


def rebuild() -> None:
    """Record every fleet, and replace the package's file."""
    landscapes = []
    for (family, split), names in FAMILIES.items():
        for name in names:
            landscapes += record(fleet(name), name, family, split)
    for number in range(SIMULATED):
        simulated = varied_fleet(number)
        landscapes += record(simulated, simulated.name, simulated.name, "test" if number % 3 == 2 else "train")
    save_landscapes(SHIPPED, landscapes)


if __name__ == "__main__":
    rebuild()
