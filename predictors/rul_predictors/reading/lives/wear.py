"""How worn machines look, as evidence about what a doubtful column means. It never labels a life by itself."""

from functools import cached_property

import numpy as np
import pandas as pd

from rul_predictors.reading import names
from rul_predictors.reading.lives.cuts import stretch_of
from rul_predictors.support.indexing import spread_evenly

STILL_WORN = 0.6  # If more than this share of the wear is left, nothing was repaired.
_ROWS = 3  # A machine's state is the mean of this many rows.
_SAMPLE_ROWS = 5000
_NOT_A_SENSOR = f"{names.ANY_TIME}|{names.ANSWER}|{names.MAY_TELL_OF_FAILURE}"


class Wear:
    """Compares a log's readings at different rows.

    Args:
        readings: The log's columns, other than the unit and the time.
        offsets: The first row of each stretch of the log, and then the number of rows.
    """

    def __init__(self, readings: pd.DataFrame, offsets: np.ndarray) -> None:
        self._readings = readings
        self._offsets = offsets

    @cached_property
    def _spread(self) -> pd.Series:
        """The standard deviation of each column that may be a sensor."""
        columns = [name for name in self._readings.select_dtypes(float) if not names.is_named(name, _NOT_A_SENSOR)]
        sample = self._readings[columns].iloc[spread_evenly(np.arange(len(self._readings)), _SAMPLE_ROWS)]
        return sample.loc[:, sample.nunique() > 3].std()

    def _state(self, rows: np.ndarray, direction: int) -> np.ndarray:
        """Return the scaled mean of the readings from each row onwards, or backwards. Shape (rows, sensors)."""
        stretch = stretch_of(rows, self._offsets)
        near = rows[:, None] + direction * np.arange(_ROWS)
        near = np.clip(near, self._offsets[stretch, None], self._offsets[stretch + 1, None] - 1)
        values = self._readings[self._spread.index].iloc[near.ravel()] / self._spread
        return values.groupby(np.repeat(np.arange(len(rows)), _ROWS)).mean().to_numpy()

    def change(self, from_rows: np.ndarray, to_rows: np.ndarray, onwards: bool = False) -> np.ndarray:
        """Measure how far the readings moved.

        Args:
            from_rows: Where each change begins. Shape (N,).
            to_rows: Where it ends. Shape (N,).
            onwards: Whether the end state is that from `to_rows` onwards, and not that up to them.

        Returns:
            In standard deviations. Shape (N, sensors).
        """
        return np.nan_to_num(self._state(to_rows, 1 if onwards else -1) - self._state(from_rows, 1))

    def at_ends(self) -> np.ndarray | None:
        """Score how worn each stretch ends, from 0 for as it began to 1 for the average end.

        Returns:
            Shape (stretches,). None if the readings show no wear.
        """
        changes = self.change(self._offsets[:-1], self._offsets[1:] - 1)
        usual = changes.mean(axis=0)
        return changes @ usual / (usual @ usual) if _is_clear(changes) else None

    def left_after(self, last_rows: np.ndarray, next_rows: np.ndarray) -> float | None:
        """Measure what share of the wear up to some rows is still there just after them.

        Args:
            last_rows: The last row before each possible repair. Shape (N,).
            next_rows: The first row after it, in the same stretch. Shape (N,).

        Returns:
            About 0 after repairs, and about 1 if nothing happened. None if the readings show no wear up to those rows.
        """
        first_rows = self._offsets[stretch_of(last_rows, self._offsets)]
        before = self.change(first_rows, last_rows)
        if not _is_clear(before):
            return None
        usual = before.mean(axis=0)
        after = self.change(first_rows, next_rows, onwards=True).mean(axis=0)
        return float(after @ usual / (usual @ usual))


def _is_clear(changes: np.ndarray) -> bool:
    """Tell whether some sensor's mean change is large, and beyond chance."""
    if changes.size == 0:
        return False
    size = np.abs(changes.mean(axis=0))
    by_chance = 3 / np.sqrt(len(changes)) * (changes.std(axis=0) if len(changes) > 2 else 0.8)
    return bool(((size > 0.5) & (size > by_chance)).any())
