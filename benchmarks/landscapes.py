"""Rebuild the landscapes of `RULTuningBench-v0`: `python benchmarks/landscapes.py`. It resumes where it stopped."""

from fleets import CMAPSS, fleet

from rul_agents import record_landscapes
from rul_env import save_landscapes
from rul_env.tuning.recorded import SHIPPED
from rul_predictors.fleets import varied_fleet

FAMILIES = {  # Like fleets are on one side of the split.
    ("turbofans", "train"): CMAPSS,
    ("filters", "train"): ["filters"],
    ("bearings", "train"): ["bearings"],
    ("batteries", "test"): ["batteries", "MIT batteries", "TJU batteries", "Harris batteries"],
    ("degradation tests", "test"): ["coatings", "LEDs", "amplifiers"],
}
SIMULATED = range(60)  # Each is of its own kind.
SIMULATED_FOR_TESTING = range(2, 36, 3)


def rebuild() -> None:
    """Record every fleet, and replace the package's file."""
    landscapes = []
    for (family, split), names in FAMILIES.items():
        for name in names:
            landscapes += record_landscapes(fleet(name), name, family=family, split=split, progress=True)
    for number in SIMULATED:
        simulated = varied_fleet(number)
        split = "test" if number in SIMULATED_FOR_TESTING else "train"
        landscapes += record_landscapes(simulated, simulated.name, split=split, progress=True)
    save_landscapes(SHIPPED, landscapes)


if __name__ == "__main__":
    rebuild()
