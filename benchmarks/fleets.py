"""The public fleets that the benchmarks read. docs/development.md says where each comes from."""

import os
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from rul_predictors import Fleet, load_fleet

CMAPSS = ["FD001", "FD002", "FD003", "FD004"]
REAL = [*CMAPSS, "batteries", "filters"]
KEPT_APART = ["MIT batteries", "Harris batteries", "LEDs"]  # They had no part in choosing the defaults.

# Each measured fleet's path under `data/`, and its mark of failure if the files have none.
MEASURED = {
    "batteries": ("battery-xjtu", None),
    "filters": ("filter-phme20", "`Upstream_Pressure(psi)` - `Downstream_Pressure(psi)` > 20"),
    "cracks": ("crack-virkler/VirklerData.csv", "V3 > 30"),
    "MIT batteries": ("fleets/battery_mit.csv.gz", None),
    "TJU batteries": ("fleets/battery_tju_nca.csv.gz", None),
    "Harris batteries": ("fleets/battery_harris.csv.gz", None),
    "bearings": ("fleets/bearing_femto.csv.gz", None),
    "coatings": ("fleets/coating_nist.csv.gz", None),
    "LEDs": ("fleets/led_luminosity.csv.gz", None),
    "amplifiers": ("fleets/amplifier_device_b.csv.gz", None),
}
SUITE = [name for name in MEASURED if name != "cracks"]


def path_of(name: str) -> Path:
    """Return where a measured fleet's files should be."""
    if "RUL_SHARED_DIR" not in os.environ:
        sys.exit("Set RUL_SHARED_DIR to the folder that holds data/; see docs/development.md")
    relative_path, _ = MEASURED[name]
    return Path(os.environ["RUL_SHARED_DIR"]) / "data" / relative_path


@cache
def fleet(name: str) -> Fleet:
    """Load a measured fleet, or the training set of a C-MAPSS subset."""
    if name in CMAPSS:
        return load_fleet(name)
    _, failure = MEASURED[name]
    return load_fleet(path_of(name), failure=failure)


FOLDS = 4
_MIN_ROWS = 4
TENTHS = range(1, 10)


def split_whole_lives(whole: Fleet, fold: int) -> tuple[Fleet, Fleet]:
    """Split a measured fleet's failed units into training units and test cases.

    Unit i is held out in fold i mod 4. Each held-out unit gives nine cases, at 10%, 20% ... 90% of its rows.
    """
    usable = np.flatnonzero(whole.failed & (whole.lengths >= _MIN_ROWS))
    held_out = usable[fold::FOLDS]
    units = np.repeat(held_out, len(TENTHS))
    tenths = np.tile(TENTHS, len(held_out))
    lengths = np.maximum(1, whole.lengths[units] * tenths // 10)
    return whole.select(np.setdiff1d(usable, held_out)), whole.select(units, lengths)


def split_young(whole: Fleet) -> tuple[Fleet, Fleet]:
    """Wind a measured fleet's failed units back to a day on which two thirds still ran, having entered service apart.

    Returns all their logs up to that day, and those of the running units with their truth.
    """
    whole = whole.select(np.flatnonzero(whole.failed & (whole.lengths >= _MIN_ROWS)))
    ages = whole.time - whole.time[whole.first_rows][whole.unit_of_row] + whole.step
    shares_served = np.random.default_rng(0).uniform(0.2, 1, len(whole))
    watched = shares_served * np.quantile(ages[whole.last_rows] / shares_served, 1 / 3)
    lengths = np.maximum(1, np.bincount(whole.unit_of_row, ages <= watched[whole.unit_of_row]).astype(int))
    running = np.flatnonzero(lengths < whole.lengths)
    return whole.select(range(len(whole)), lengths), whole.select(running, lengths[running])


def many_units(whole: Fleet) -> pd.DataFrame:
    """Repeat the first 60 rows of a fleet's units, to make a table of 10,000 units in service."""
    units = np.arange(10_000) % len(whole)
    many = whole.select(units, np.minimum(whole.lengths[units], 60)).to_frame()
    return many.assign(unit=(many["time"] == 1).cumsum())
