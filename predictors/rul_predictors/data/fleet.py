"""The `Fleet`: the histories of a set of like units."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError

ROWS, DAYS = "rows", "days"  # the `time_unit` of a fleet without a time column, and of one with dates


class Role(NamedTuple):
    """What a column of the user's table is used for, and why."""

    role: str  # unit, time, sensor, setting, status or "left out"
    reason: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """Unit i owns rows `offsets[i]:offsets[i + 1]` of `time` and `table`, in order of time."""

    units: tuple[str, ...]
    offsets: np.ndarray
    time: np.ndarray  # in the user's unit; dates are days since the unit's first row
    table: pd.DataFrame  # the sensors, the settings and other numeric columns; NaN marks a missing value
    sensors: tuple[str, ...]
    failed: np.ndarray  # for each unit, whether its last row is its failure
    settings: tuple[str, ...] = ()
    name: str = "fleet"
    time_unit: str = "cycles"
    rul_cap: float | None = None
    truth: np.ndarray | None = None  # each unit's RUL at its last row, in a test set
    roles: dict[str, Role] = field(default_factory=dict)
    listed: tuple[str, ...] = ()  # the units in the order of the file; `units` are sorted
    reading: dict[str, str] = field(default_factory=dict)  # the unit and time columns, and the mark of failure

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return f"Fleet({self.name!r}: {len(self)} units, {len(self.time)} rows, {len(self.sensors)} sensors)"

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # it never changes, and `gym.make` copies its arguments several times

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    @property
    def last_rows(self) -> np.ndarray:
        return self.offsets[1:] - 1

    @cached_property
    def unit_of_row(self) -> np.ndarray:
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def remaining(self) -> np.ndarray:
        """For each row, the time until its unit's last row: the RUL if the unit failed, else a lower bound on it."""
        return self.time[self.last_rows][self.unit_of_row] - self.time

    @cached_property
    def step(self) -> float:
        """The median time between a unit's rows. Window lengths are counted in steps."""
        gaps = np.diff(self.time)[np.diff(self.unit_of_row) == 0]
        return float(f"{np.median(gaps):.12g}") if len(gaps) else 1.0

    @cached_property
    def life(self) -> float:
        """The median record of a failed unit, in steps."""
        if not self.failed.any():
            raise InputError(f"{self.name}: no unit has failed, so there is no life to learn from")
        return round(float(np.median(self.remaining[self.offsets[:-1]][self.failed])) / self.step + 1, 3)

    def labels(self, cap: float | None = None) -> np.ndarray:
        """The piecewise RUL of each row: 0 at failure, and never above the cap."""
        return np.minimum(self.remaining, cap or self.rul_cap or np.inf)

    def index(self, unit: str | int) -> int:
        if str(unit) not in self.units:
            raise InputError(f"{self.name} has no unit {str(unit)!r}; its units begin {', '.join(self.units[:5])}")
        return self.units.index(str(unit))

    def select(self, indices: Sequence[int] | np.ndarray, lengths: Sequence[int] | np.ndarray | None = None) -> Self:
        """The units at these positions. With `lengths`, only their first rows, and the RUL then as `truth`."""
        indices = np.asarray(indices, int)
        kept = self.lengths[indices] if lengths is None else np.asarray(lengths, int)
        if ((kept < 1) | (kept > self.lengths[indices])).any():
            raise InputError("each length must be between 1 and its unit's number of rows")
        offsets = np.concatenate([[0], np.cumsum(kept)])
        rows = np.arange(offsets[-1]) + np.repeat(self.offsets[indices] - offsets[:-1], kept)
        truth = None if self.truth is None else self.truth[indices]
        if lengths is not None and (truth is not None or self.failed[indices].all()):
            truth = self.remaining[rows[offsets[1:] - 1]] + (0 if truth is None else truth)
        return replace(
            self,
            units=tuple(self.units[i] for i in indices),
            offsets=offsets,
            time=self.time[rows],
            table=self.table.iloc[rows].reset_index(drop=True),
            failed=self.failed[indices] & (kept == self.lengths[indices]),
            truth=truth,
        )

    def cut_short(self) -> Self:
        """Each failed unit as it stood at 30%, 40% ... 90% of its rows, with the RUL then as `truth`."""
        indices = np.repeat(np.flatnonzero(self.failed), 7)
        return self.select(
            indices, np.maximum(self.lengths[indices] * np.resize(np.arange(3, 10), len(indices)) // 10, 1)
        )

    def cases(self) -> Self:
        """What to score predictions on: this fleet if it has a truth, else its failed units cut short."""
        if self.truth is not None:
            return self
        if not self.failed.any():
            raise InputError(f"{self.name}: no unit has failed, so the true RUL is needed; pass truth= (--truth)")
        return self.cut_short()

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A fold number for each unit. Failed units are dealt out in order of life, so that the folds are alike."""
        if self.failed.sum() < 3:
            raise InputError(
                f"{self.name}: too few units to validate on; at least 3 must have run to failure, "
                f"and it has {self.failed.sum()}"
            )
        rng, count = np.random.default_rng(seed), min(count, int(self.failed.sum()))
        order = np.lexsort((rng.random(len(self)), self.lengths, ~self.failed))
        deal = rng.permuted(np.tile(np.arange(count), (len(self) // count + 1, 1)), axis=1).ravel()
        return deal[np.argsort(order)]

    def to_frame(self) -> pd.DataFrame:
        """One long table that `load_fleet` reads back."""
        head = {"unit": np.array(self.units, object)[self.unit_of_row], "time": self.time}
        if not self.failed.all():
            head["failed"] = (self.failed[self.unit_of_row] & (self.remaining == 0)).astype(int)
        return pd.concat([pd.DataFrame(head), self.table[[*self.settings, *self.sensors]]], axis=1)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that training reads."""
        cells = pd.util.hash_pandas_object(self.table[[*self.settings, *self.sensors]], index=False).to_numpy()
        digest = hashlib.sha256(repr((self.sensors, self.settings, self.rul_cap, self.time_unit)).encode())
        for array in (self.offsets, self.time, self.failed, cells):
            digest.update(array.tobytes())
        return digest.hexdigest()
