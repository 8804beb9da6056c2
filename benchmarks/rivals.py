"""The strongest simple predictors that we know, for the accuracy benchmarks to compare with.

Both are tree ensembles on hand-made features, and use none of the product's code but `Fleet`. Each is called with
units that ran to failure, units in service and a seed, and gives the remaining life at each of the latter's last rows.
"""

from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor

from rul_predictors import Fleet

_SPANS = (0.03, 0.1, 0.3, 0.5)  # The lengths of the trailing windows, in median lives.
_EARLY_LIFE = 0.08  # A unit's first readings are those of this share of a median life.
_HEAD_START = 0.2  # In median lives. It is added to the age, so that a new unit's share of life left is below 1.


class _Problem(NamedTuple):
    """A prediction task as tables. Times are in median lives, and the first feature is the age."""

    features: np.ndarray
    rul: np.ndarray
    queries: np.ndarray
    median_life: float


def boosted_trees(history: Fleet, in_service: Fleet, seed: int) -> np.ndarray:
    """Predict the remaining life with LightGBM."""
    problem = _tabulate(history, in_service, rows=60_000 if history.rul_cap else 2_000)
    model = lightgbm.LGBMRegressor(
        n_estimators=400,
        learning_rate=0.03,
        num_leaves=24,
        colsample_bytree=0.3,
        min_child_samples=max(5, len(problem.rul) // 100),
        extra_trees=True,
        random_state=seed,
        n_jobs=1,
        verbose=-1,
    )
    model.fit(problem.features, problem.rul)
    rul = model.booster_.predict(problem.queries) * problem.median_life
    return np.clip(rul, 0, history.rul_cap)


def extra_trees(history: Fleet, in_service: Fleet, seed: int) -> np.ndarray:
    """Predict the share of life that is left with extremely randomised trees, and turn that into remaining life."""
    problem = _tabulate(history, in_service, rows=20_000 if history.rul_cap else 2_000)
    lived = problem.features[:, 0] + _HEAD_START
    model = ExtraTreesRegressor(100, max_features=0.3, min_samples_leaf=2, random_state=seed)
    model.fit(problem.features, problem.rul / (problem.rul + lived))

    share_left = np.clip(model.predict(problem.queries), 0, 0.95)
    lived = problem.queries[:, 0] + _HEAD_START
    rul = lived * share_left / (1 - share_left) * problem.median_life
    return np.clip(rul, 0, history.rul_cap)


def _tabulate(history: Fleet, in_service: Fleet, rows: int) -> _Problem:
    """Describe about `rows` training rows, the same number from each unit, and the last row of each unit in service."""
    training_units = _split_units(history, history)
    median_life = float(np.median([ages[-1] for ages, _ in training_units]))
    rows_per_unit = max(8, rows // len(history))

    features = []
    rul = []
    for ages, readings in training_units:
        places = (np.arange(rows_per_unit) + 0.5) / rows_per_unit
        chosen = np.unique((places * len(ages)).astype(int))
        features.append(_describe(ages / median_life, readings)[chosen])
        rul.append(np.minimum(ages[-1] - ages[chosen], history.rul_cap or np.inf) / median_life)
    queries = [_describe(ages / median_life, readings)[-1] for ages, readings in _split_units(in_service, history)]
    return _Problem(np.vstack(features), np.concatenate(rul), np.array(queries), median_life)


def _split_units(fleet: Fleet, history: Fleet) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each unit's ages, shape (rows,), and its readings with the gaps filled, shape (rows, columns)."""
    units = []
    for unit, readings in _readings(fleet, history).groupby(fleet.unit_of_row):
        times = fleet.time[fleet.offsets[unit] : fleet.offsets[unit + 1]]
        ages = times - times[0] + history.step
        units.append((ages, readings.ffill().bfill().fillna(0).to_numpy()))
    return units


def _readings(fleet: Fleet, history: Fleet) -> pd.DataFrame:
    """Return every numeric column. For C-MAPSS, return the 14 usual sensors, standardised at each flight altitude."""
    if history.name not in ("FD001", "FD002", "FD003", "FD004"):
        return fleet.table[history.table.select_dtypes("number").columns]
    sensors = list(history.sensors)
    by_altitude = history.table[sensors].groupby(history.table["setting1"].round().abs())
    altitudes = fleet.table["setting1"].round().abs()
    means = by_altitude.mean().loc[altitudes].to_numpy()
    spreads = by_altitude.std().loc[altitudes].to_numpy()
    return (fleet.table[sensors] - means) / spreads


def _describe(ages: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """Describe one unit at each of its rows, from that row and earlier ones alone. Ages are in median lives."""
    rows = np.arange(len(ages))
    last_early_row = max(0, np.searchsorted(ages, _EARLY_LIFE) - 1)
    first_readings = _means(readings, np.zeros_like(rows), np.minimum(rows, last_early_row))

    # Fit a straight line over each trailing window, over the latter half of the life so far, and over all of it.
    window_starts = [ages - span for span in _SPANS] + [ages / 2, np.zeros_like(ages)]
    levels = []
    slopes = []
    for start_ages in window_starts:
        first_rows = np.searchsorted(ages, start_ages)
        first_rows = np.clip(first_rows, 0, np.maximum(rows - 1, 0))  # A line needs two rows.
        level, slope = _trailing_lines(ages[:, None], readings, first_rows, rows)
        levels.append(level)
        slopes.append(slope)

    drift = levels[1] - first_readings
    drift_rate = drift / (ages[:, None] + 0.1)
    return np.column_stack([ages, first_readings, *levels, *slopes, drift, drift_rate])


def _trailing_lines(
    ages: np.ndarray, readings: np.ndarray, first_rows: np.ndarray, last_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a least-squares line to each stretch of rows. Return its value at the last row, and its slope."""
    mean_age = _means(ages, first_rows, last_rows)
    mean_reading = _means(readings, first_rows, last_rows)
    variance = _means(ages**2, first_rows, last_rows) - mean_age**2
    covariance = _means(ages * readings, first_rows, last_rows) - mean_age * mean_reading
    has_line = (last_rows > first_rows)[:, None]
    slope = np.where(has_line, covariance / (variance + 1e-12), 0)
    return mean_reading + slope * (ages[last_rows] - mean_age), slope


def _means(values: np.ndarray, first_rows: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
    """Average the rows of `values` from each first row to each last row, both included."""
    totals = np.cumsum(values, axis=0)
    sums = totals[last_rows] - totals[first_rows] + values[first_rows]
    return sums / (last_rows - first_rows + 1)[:, None]
