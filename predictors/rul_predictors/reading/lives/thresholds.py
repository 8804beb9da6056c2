"""Failure as a measurement that passes a limit. One wild reading is no failure, and a fall back to new is a repair."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.reading.lives.cuts import find_runs, stretch_of
from rul_predictors.reading.lives.wear import STILL_WORN, Wear

_LONGEST_GLITCH = 3  # In rows.
_GLITCH_STEPS = 10  # A glitch jumps by this many of the column's usual steps, and by a quarter of its range.
_HIGHEST_CODE = 10  # Whole numbers up to this are codes, of which any may be logged just once.
_LIKE_NEW = 0.25  # After a repair, less than this share of the way from new to failure is left.


class Crossings(NamedTuple):
    """Where the lives of a log pass a threshold. Each array has shape (failures,).

    Attributes:
        starts: Each failed life's first row.
        failures: The row at which it fails.
        renewals: The first row after that at which the machine is like new, or else the end of its stretch.
    """

    starts: np.ndarray
    failures: np.ndarray
    renewals: np.ndarray


def find_glitches(is_past: np.ndarray, measured: pd.DataFrame, offsets: np.ndarray) -> dict[str, np.ndarray]:
    """Find the readings that pass a threshold in one leap, and leap straight back.

    Each stretch is judged by its own readings alone. At its last row, nothing shows whether a reading will leap back.

    Args:
        is_past: Whether each row passes it. Shape (rows,).
        measured: The numeric columns that the threshold reads.
        offsets: The first row of each stretch, and then the number of rows.

    Returns:
        The rows of those readings, by column.
    """
    firsts, lasts = find_runs(is_past, offsets)
    is_brief = (lasts - firsts < _LONGEST_GLITCH) & ~np.isin(lasts + 1, offsets)
    firsts, lasts = firsts[is_brief], lasts[is_brief]
    stretches = stretch_of(firsts, offsets)

    glitches: dict[str, list[int]] = {name: [] for name in measured}
    for stretch in np.unique(stretches):
        start, stop = offsets[stretch : stretch + 2]
        for name, column in measured.iloc[start:stop].items():
            values = column.ffill().bfill().to_numpy()
            if (values % 1 == 0).all() and np.abs(values).max() <= _HIGHEST_CODE:
                continue
            least_leap = max(_GLITCH_STEPS * _usual_step(values), np.ptp(values[~is_past[start:stop]]) / 4)
            own = stretches == stretch
            for first, last in zip(firsts[own] - start, lasts[own] - start, strict=True):
                after = values[last + 1]
                before = values[first - 1] if first > 0 else after
                leap = min(abs(values[first] - before), abs(values[last] - after))
                if leap > least_leap and abs(after - before) < leap / 2:
                    glitches[name] += range(start + first, start + last + 1)
    return {name: np.array(rows) for name, rows in glitches.items() if rows}


def find_crossings(is_past: np.ndarray, measured: pd.DataFrame, others: pd.DataFrame, offsets: np.ndarray) -> Crossings:
    """Find each life's first row past a threshold, and the repair after it.

    Args:
        is_past: Whether each row passes it, glitches aside. Shape (rows,).
        measured: The numeric columns that the threshold reads.
        others: The other readings. If they stay as worn as they were, the gauge has died and nothing was repaired.
        offsets: The first row of each stretch, and then the number of rows.

    Returns:
        The crossings, in order.
    """
    values = measured.to_numpy()
    past_rows = np.flatnonzero(is_past)
    crossings = []
    for stretch in np.unique(stretch_of(past_rows, offsets)):
        start, stop = offsets[stretch : stretch + 2]
        while (position := np.searchsorted(past_rows, start)) < len(past_rows) and past_rows[position] < stop:
            failure = past_rows[position]
            renewal = start + _find_renewal(values[start:stop], is_past[start:stop], failure - start)
            if renewal < stop and _stays_worn(others.iloc[start:stop], failure - start, renewal - start):
                renewal = stop
            crossings.append((start, failure, renewal))
            start = renewal
    return Crossings(*np.array(crossings, int).reshape(-1, 3).T)


def _stays_worn(readings: pd.DataFrame, failure: int, renewal: int) -> bool:
    left = Wear(readings, np.array([0, len(readings)])).left_after(np.array([failure]), np.array([renewal]))
    return left is not None and left > STILL_WORN


def _find_renewal(values: np.ndarray, is_past: np.ndarray, failure: int) -> int:
    """Return the first of two rows after a failure that are like new, or else the number of rows."""
    if is_past[failure:].all():
        return len(values)
    life = pd.DataFrame(values[: failure + 1]).ffill().bfill().fillna(0).to_numpy()
    new = np.median(life[: failure // 10 + 1], axis=0)
    noise = np.array([_usual_step(column) for column in (life if failure > 2 else values).T])
    clearest = int(np.argmax(np.abs(life[-1] - new) / (noise + 1e-12)))  # The column that shows the wear best.

    # A reading is like new if it has come most of the way back from its value at failure, and further than by chance.
    at_failure, readings = life[-1, clearest], values[:, clearest]
    wear = at_failure - new[clearest]
    way_back = np.abs(at_failure - readings) if wear == 0 else (at_failure - readings) * np.sign(wear)
    is_like_new = (way_back > (1 - _LIKE_NEW) * abs(wear)) & (way_back > 5 * noise[clearest]) & ~is_past
    lasting = np.flatnonzero(is_like_new[failure:-1] & is_like_new[failure + 1 :])
    return failure + int(lasting[0]) if len(lasting) else len(values)


def _usual_step(values: np.ndarray) -> float:
    steps = np.abs(np.diff(values))
    steps = steps[~np.isnan(steps)]
    return float(np.median(steps)) if len(steps) else 0.0
