"""Putting a table's rows in order, one history for each unit, and ending each at its failure."""

import warnings

import numpy as np
import pandas as pd

from rul_predictors.errors import DataWarning, InputError
from rul_predictors.reading.cells import Place


def order_rows(frame: pd.DataFrame, unit: np.ndarray, time: np.ndarray, names: list[str], place: Place) -> np.ndarray:
    """Row positions by unit and then time, without exact repeats."""
    order = np.lexsort((time, unit))
    tied = np.flatnonzero((np.diff(unit[order]) == 0) & (np.diff(time[order]) == 0))
    first, second = (
        pd.util.hash_pandas_object(frame.iloc[order[rows]], index=False).to_numpy() for rows in (tied, tied + 1)
    )
    kept = np.delete(order, tied[first == second] + 1)
    _refuse_restarts(np.sort(kept), unit, time, names, place)
    for n in tied[first != second][:1]:
        raise InputError(
            f"{place(order[n + 1])}: unit {names[unit[order[n]]]!r} already has a different row for this time, at "
            f"{place(order[n])}. Keep one, or if they are different units, name their column with unit= (--unit)"
        )
    return kept


def _refuse_restarts(rows: np.ndarray, unit: np.ndarray, time: np.ndarray, names: list[str], place: Place) -> None:
    """A restart is two long rising runs over the same times. Shuffled rows make only short ones."""
    rows = rows[np.argsort(unit[rows], kind="stable")]
    times, new_unit = time[rows], np.diff(unit[rows]) != 0
    falls = (np.diff(times) < 0) & ~new_unit
    if falls.sum() > (~new_unit).sum() / 8:
        return
    edges = np.concatenate([[0], np.flatnonzero(falls | new_unit) + 1, [len(rows)]])
    for before, at, after in zip(edges[:-2], edges[1:-1], edges[2:], strict=True):
        if falls[at - 1] and min(at - before, after - at) >= 3:
            shared = (times[before:at] >= times[at]) & (times[before:at] <= times[after - 1])
            if shared.sum() >= 3 and (times[at:after] <= times[at - 1]).sum() >= 3:
                raise InputError(
                    f"{place(rows[at])}: time starts again within unit {names[unit[rows[at]]]!r}. If a new life begins "
                    "there, give it a name of its own, or name the column that tells units apart with unit= (--unit)"
                )


def count_rows(frame: pd.DataFrame, unit: np.ndarray, place: Place) -> np.ndarray:
    """Row order as time: 1, 2, 3 ... within each unit."""
    if frame.shape[1] > 3:
        hashes = pd.util.hash_pandas_object(frame, index=False)
        if (repeats := pd.DataFrame({"unit": unit, "row": hashes.to_numpy()}).duplicated().to_numpy()).any():
            message = f"{place(int(repeats.argmax()))} repeats an earlier row ({repeats.sum()} such rows in all)"
            warnings.warn(f"{message}; without a time column, each counts as a step of life", DataWarning, stacklevel=2)
    return pd.Series(unit).groupby(unit).cumcount().to_numpy(float) + 1


def first_failures(flags: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which units have a flagged row, and their lengths up to the first."""
    first = np.minimum.reduceat(np.where(flags, np.arange(len(flags)), len(flags)), offsets[:-1])
    return first < len(flags), np.minimum(first + 1, offsets[1:]) - offsets[:-1]


def read_status(flags: np.ndarray, offsets: np.ndarray, column: str, source: str) -> np.ndarray | None:
    """Which units failed, from flags on all of a unit's rows or on its last. None if they are a "fails soon" label."""
    counts, last = np.add.reduceat(flags, offsets[:-1], dtype=int), flags[offsets[1:] - 1]
    partly = (counts > last) & (counts < np.diff(offsets))
    if not partly.any():
        return last
    if last[partly].all() and partly.sum() > 1 and np.ptp(counts[partly]) == 0:
        return None if last.all() else last
    raise InputError(
        f"{source}: column {column!r} marks failure before a unit's last row. If the first mark is the failure, "
        f"pass failure={column!r} (--failure), and later rows are dropped; if not, rename the column"
    )
