"""Clocks that start again with each life."""

from itertools import pairwise

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.log import Log, are_equal
from rul_predictors.reading.table import Ledger

_MIN_RUN = 3  # Time that starts again gives two rising runs of at least this many rows over the same times.


def find_restarts(log: Log, rows: np.ndarray, readings: pd.DataFrame, ledger: Ledger) -> np.ndarray:
    """Find where the user's clock starts again. Rows that were only sent again, or late, start nothing.

    Args:
        log: The rows, in the file's order.
        rows: Their positions, machine by machine, in the order in which they were logged.
        readings: The columns by which a row is known as a repeat.
        ledger: Is told of machines whose rows are not in order.

    Returns:
        Whether a life begins at each of `rows`, other than a machine's first.
    """
    if not log.schema.time:
        raise InputError(f"{log.table.source}: restarts needs a clock, and none was found; name it with time= (--time)")
    times, machine = log.clock.values[rows], log.machine[rows]
    is_first = np.append(True, np.diff(machine) != 0)
    before = np.roll(times, 1)
    falls = (times < before) & ~is_first

    by_machine = pd.DataFrame({"falls": falls, "time": times}).groupby(machine)
    is_disordered = (by_machine["falls"].transform("mean") > 1 / 3) & (by_machine["falls"].transform("sum") > 1)
    fault = "to find restarts, each machine's rows must be in order, oldest first"
    ledger.blame(log.table, rows[is_first & is_disordered], fault)

    # A row that is only a little out of order is no restart. The clock must fall at least half of the way back.
    earliest = by_machine["time"].transform("min").to_numpy()
    restarts = falls & (times - earliest < (before - earliest) / 2) & ~is_disordered.to_numpy()
    if log.calendar is not None:  # The dates have already put late rows in their places.
        return restarts

    edges = np.append(np.flatnonzero(restarts | is_first), len(rows))
    start = 0
    for at, stop in pairwise(edges):
        if restarts[at] and _belong_to(rows[at:stop], rows[start:at], log.clock.values, readings):
            restarts[at] = False
        else:
            start = at
    return restarts


def _belong_to(later: np.ndarray, life: np.ndarray, times: np.ndarray, readings: pd.DataFrame) -> bool:
    """Tell whether the first rows after a fall of the clock each repeat a row of a life, or fill a gap in it."""
    life = life[np.argsort(times[life], kind="stable")]
    later = later[times[later] <= times[life[-1]]][:20]
    if len(life) < 3 or len(later) == 0:
        return False
    after = np.searchsorted(times[life], times[later])
    is_repeat = (times[life[after]] == times[later]) & are_equal(readings, life[after], later)
    gaps = times[life[after]] - times[life[np.maximum(after - 1, 0)]]
    fills_gap = (times[life[after]] != times[later]) & (gaps > 1.5 * np.median(np.diff(times[life])))
    # With one coarse sensor, a new life's first rows may well equal the last one's.
    repeats_count = readings.shape[1] > 1 or readings.iloc[later].nunique().max() > _MIN_RUN
    return bool(((is_repeat & repeats_count) | fills_gap).all())


def find_unexpected_restarts(rows: np.ndarray, stretch: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Find where time starts again although the user did not say that it does.

    Args:
        rows: Positions, machine by machine, in the file's order. Shuffled rows make only short runs, and so give none.
        stretch: Each row's stretch. Shape (all rows,).
        times: Each row's time. Shape (all rows,).

    Returns:
        Those rows.
    """
    times = times[rows]
    is_new = np.diff(stretch[rows]) != 0
    falls = (np.diff(times) < 0) & ~is_new
    if falls.sum() > (~is_new).sum() / 8:
        return np.empty(0, int)

    found = []
    edges = np.concatenate([[0], np.flatnonzero(falls | is_new) + 1, [len(rows)]])
    for start, at, stop in zip(edges[:-2], edges[1:-1], edges[2:], strict=True):
        if falls[at - 1]:
            before, after = times[start:at], times[at:stop]
            covered_again = np.count_nonzero((before >= after[0]) & (before <= after[-1]))
            if min(covered_again, np.count_nonzero(after <= before[-1])) >= _MIN_RUN:
                found.append(rows[at])
    return np.array(found, int)
