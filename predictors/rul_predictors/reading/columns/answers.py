"""Columns that restate the time of failure, and so would give the answer away. Predicting it well is not enough."""

from functools import cached_property

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.reading import names
from rul_predictors.reading.lives.criteria import write_condition
from rul_predictors.support.indexing import spread_evenly

TIME_LEFT = "it restates the time left until failure"
LENGTH_OF_LIFE = "it restates the length of the unit's life"
SHARE_OF_LIFE = "it follows exactly from the share of life used"

_MIN_FAILED = 3  # With fewer, any steady trend would pass for an answer.
_SAMPLE_ROWS = 2000


class Answers:
    """The tests for a column that was worked out from the time of failure.

    Args:
        fleet: The lives.
    """

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        has_next = np.ones(len(fleet.time), bool)
        has_next[fleet.last_rows] = False
        self._sample = spread_evenly(np.flatnonzero(has_next), _SAMPLE_ROWS)

    def steady_rate(self, values: np.ndarray) -> float:
        """Find whether a column moves at one rate, with time or with the rows, as a clock or a countdown does.

        Args:
            values: The column. Shape (rows,).

        Returns:
            Its usual change from one row to the next if it does, or else 0.
        """
        changes = values[self._sample + 1] - values[self._sample]
        if min(np.count_nonzero(changes > 0), np.count_nonzero(changes < 0)) > 0.02 * len(changes):
            return 0
        gaps = self.fleet.time[self._sample + 1] - self.fleet.time[self._sample]
        known = ~np.isnan(changes)
        if known.sum() > 8:
            for rates in (changes[known] / gaps[known], changes[known]):
                if np.isclose(rates, np.median(rates), rtol=1e-4, atol=0).mean() > 0.98:
                    return float(np.median(changes[known]))
        return 0

    def of_changing(self, values: np.ndarray) -> str | None:
        """Test a column that changes within lives.

        Args:
            values: The column, or codes for its text. Shape (rows,).

        Returns:
            Why it is an answer, or None.
        """
        fleet = self.fleet
        if self.steady_rate(values) < 0:
            return TIME_LEFT
        at_failure = values[fleet.last_rows[fleet.failed & (fleet.unlogged == 0)]]
        at_failure = at_failure[~np.isnan(at_failure)]
        if len(at_failure) < _MIN_FAILED or np.ptp(at_failure) > 0:  # That spares nearly every sensor the full test.
            return None
        for reason, key, order in self._measures_of_life:
            if _follows_from(key[order], values[order]):
                return reason
        return None

    def of_fixed(self, by_unit: np.ndarray) -> str | None:
        """Test a numeric column that is fixed for each life.

        Args:
            by_unit: Its value for each. Shape (units,).

        Returns:
            Why it is an answer, or None.
        """
        fleet = self.fleet
        known = fleet.failed & ~np.isnan(by_unit)
        values = by_unit[known]
        if len(np.unique(values)) < _MIN_FAILED:
            return None
        ends = (fleet.time[fleet.last_rows] + fleet.unlogged)[known]
        for lives in (ends, fleet.remaining[fleet.first_rows][known], fleet.lengths[known].astype(float)):
            if np.ptp(lives) == 0:
                continue
            # A log's last row may come up to one step before the failure.
            is_life = np.ptp(lives) > 2 * fleet.step and np.mean(np.abs(values - lives) <= fleet.step) >= 0.9
            # In another unit of time, or as a logarithm, it keeps the order of many lives exactly. A load does not.
            order = np.argsort(lives, kind="stable")
            keeps_order = len(np.unique(values)) >= max(8, len(np.unique(lives))) and _is_monotonic(values[order])
            in_proportion = len(np.unique(values)) >= 5 and abs(np.corrcoef(values, lives)[0, 1]) > 0.9995
            if is_life or keeps_order or in_proportion:
                return LENGTH_OF_LIFE
        return None

    def disagreement(self, column: pd.Series) -> str | None:
        """Compare a column of remaining life with the ends of the lives.

        Args:
            column: Any numeric column.

        Returns:
            If it counts down to failure and puts a failure elsewhere: what was seen, and the options to pass.
        """
        fleet, values = self.fleet, column.to_numpy()
        last = values[fleet.last_rows]
        is_named = names.is_named(str(column.name), names.RUL)
        if not is_named and not (self.steady_rate(values) < 0 and (values == 0).any()):
            return None
        falls = (values[self._sample] - values[self._sample + 1])[values[self._sample] > values[self._sample + 1]]
        if len(falls) == 0:
            return None

        step = 1.5 * np.median(falls)  # The last row may come up to one step before the failure.
        reached_zero = values <= 0
        reached_zero[fleet.last_rows] = False
        goes_on = np.add.reduceat(reached_zero, fleet.first_rows, dtype=int) > fleet.lengths // 100
        is_only_rounded = (last == 0) & (np.fmin.reduceat(values, fleet.first_rows) == 0)
        goes_on &= ~is_only_rounded
        is_unknown = np.isnan(np.fmin.reduceat(values, fleet.first_rows))  # As it is for a unit that still runs.
        disagrees = goes_on | np.where(fleet.failed, (last > step) | is_unknown, last <= 0)
        if not disagrees.any():
            return None
        unit = int(disagrees.argmax())
        state = "failed at" if fleet.failed[unit] else "still running at"
        seen = (
            "reaches 0 before that" if goes_on[unit] else "is empty" if is_unknown[unit] else f"is {last[unit]:g} there"
        )
        return (
            f"{fleet.name}: unit {fleet.units[unit]!r} would count as {state} its last row, but column {column.name!r} "
            f"{seen} ({disagrees.sum()} of {len(fleet)} units disagree). If the column is right, pass failure= "
            f"(--failure) as '{write_condition(column, '<=', 0)}'; if not, name it in ignore= (--ignore)"
        )

    @cached_property
    def _measures_of_life(self) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """Each way to say how far a row is from failure: its meaning, its values, and the failed rows in its order."""
        fleet = self.fleet
        unit = fleet.unit_of_row
        rows_left = (fleet.last_rows[unit] - np.arange(len(unit))).astype(float)
        with np.errstate(invalid="ignore", divide="ignore"):
            by_time = [
                (TIME_LEFT, fleet.remaining / fleet.step),
                (SHARE_OF_LIFE, fleet.remaining / fleet.remaining[fleet.first_rows][unit]),
                (SHARE_OF_LIFE, fleet.time / fleet.time[fleet.last_rows][unit]),
            ]
        # A crack that is logged at set lengths gives every life as many rows. The rows left then tell nothing.
        by_rows = [(TIME_LEFT, rows_left), (SHARE_OF_LIFE, rows_left / fleet.lengths[unit])]
        measures = by_time + by_rows if np.ptp(fleet.lengths[fleet.failed]) > 0 else by_time

        failed_rows = np.flatnonzero(fleet.in_failed_unit)
        rounded = [(reason, key.round(7)) for reason, key in measures]
        return [(reason, key, failed_rows[np.argsort(key[failed_rows], kind="stable")]) for reason, key in rounded]


def _is_monotonic(values: np.ndarray) -> bool:
    changes = np.diff(values)
    return bool((changes >= 0).all() or (changes <= 0).all())


def _follows_from(key: np.ndarray, values: np.ndarray) -> bool:
    """Tell whether values follow from a sorted key alone: they agree wherever it repeats."""
    known = ~np.isnan(values)
    key, values = key[known], values[known]
    changes, ties = np.diff(values), np.diff(key) == 0
    if not changes.any() or changes[ties].any():
        return False
    return _is_monotonic(values) or bool(ties.mean() > 0.5)
