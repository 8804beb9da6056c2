"""The `Fleet`: the histories of a set of like units."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError

ROWS = "rows"  # The `time_unit` of a fleet that has no time column.
DAYS = "days"  # The `time_unit` of a fleet that is logged by date.

_MIN_FAILED_UNITS = 3
_CUT_AT_TENTHS = (3, 4, 5, 6, 7, 8, 9)


class Role(NamedTuple):
    """What a column of the user's table is used for.

    Attributes:
        role: "unit", "time", "sensor", "setting", "status" or "left out".
        reason: Why, where that is not plain.
    """

    role: str
    reason: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """The histories of a set of like units. `load_fleet` and `simulate_fleet` make one, and it never changes.

    All the units' rows lie end to end. Unit i owns rows `offsets[i]:offsets[i + 1]`, in order of time.

    Attributes:
        units: The units' names.
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        time: Each row's time, in `time_unit`. Dates become days since the unit's first row. Shape (rows,).
        table: Each row's sensors, settings and other columns. NaN marks a missing value.
        sensors: The columns of `table` that a model may learn from.
        failed: Whether each unit's last row is its failure. If not, the unit is still running. Shape (units,).
        settings: The columns of `table` that set the operating condition.
        name: What messages call the fleet, such as its file's path.
        time_unit: The name of the time column, or "days", or "rows".
        rul_cap: The longest remaining useful life (RUL) worth telling apart, in `time_unit`, if the data has one.
        truth: In a test set, each unit's RUL at its last row, in `time_unit`. Shape (units,).
        roles: What each column of the user's table became.
        listed: The units in the order of the file. `load_fleet` sorts `units`.
        reading: The unit column, the time column and the mark of failure, for reading another table alike.

    Example:
        >>> from rul_predictors import simulate_fleet
        >>> fleet = simulate_fleet(10)
        >>> young = fleet.select([0, 1], lengths=[50, 80])
        >>> young
        Fleet('simulated fleet': 2 units, 130 rows, 11 sensors)
        >>> young.failed.tolist()
        [False, False]
    """

    units: tuple[str, ...]
    offsets: np.ndarray
    time: np.ndarray
    table: pd.DataFrame
    sensors: tuple[str, ...]
    failed: np.ndarray
    settings: tuple[str, ...] = ()
    name: str = "fleet"
    time_unit: str = "cycles"
    rul_cap: float | None = None
    truth: np.ndarray | None = None
    roles: dict[str, Role] = field(default_factory=dict)
    listed: tuple[str, ...] = ()
    reading: dict[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return f"Fleet({self.name!r}: {len(self)} units, {len(self.time)} rows, {len(self.sensors)} sensors)"

    def __deepcopy__(self, memo: object) -> Self:
        # `gym.make` copies its arguments several times. A fleet never changes, so it needs no copy.
        return self

    @property
    def lengths(self) -> np.ndarray:
        """Each unit's number of rows. Shape (units,)."""
        return np.diff(self.offsets)

    @property
    def first_rows(self) -> np.ndarray:
        """Each unit's first row. Shape (units,)."""
        return self.offsets[:-1]

    @property
    def last_rows(self) -> np.ndarray:
        """Each unit's last row. Shape (units,)."""
        return self.offsets[1:] - 1

    @cached_property
    def unit_of_row(self) -> np.ndarray:
        """Each row's unit, as a position in `units`. Shape (rows,)."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def in_failed_unit(self) -> np.ndarray:
        """Whether each row belongs to a unit that ran to failure. Shape (rows,)."""
        return self.failed[self.unit_of_row]

    @cached_property
    def remaining(self) -> np.ndarray:
        """The time from each row to its unit's last, in `time_unit`. Shape (rows,).

        For a failed unit this is the RUL. For a running unit it is a lower bound on the RUL.
        """
        end_times = self.time[self.last_rows]
        return end_times[self.unit_of_row] - self.time

    @cached_property
    def step(self) -> float:
        """The *sampling step*: the median time between a unit's rows, in `time_unit`. Windows are counted in these."""
        within_a_unit = np.diff(self.unit_of_row) == 0
        gaps = np.diff(self.time)[within_a_unit]
        if len(gaps) == 0:
            return 1.0
        # Keeping 12 digits drops the error of the subtraction, so that a step of 0.1 is exactly 0.1.
        return float(f"{np.median(gaps):.12g}")

    @cached_property
    def life(self) -> float:
        """The median length of a failed unit's history, in sampling steps. It is an `InputError` if none failed."""
        if not self.failed.any():
            raise InputError(f"{self.name}: no unit has failed, so there is no life to learn from")
        durations = self.remaining[self.first_rows]
        median = float(np.median(durations[self.failed]))
        return round(median / self.step + 1, 3)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that training reads. The names of the fleet and its units are not part of it."""
        description = (self.sensors, self.settings, self.rul_cap, self.time_unit)
        readings = self.table[[*self.settings, *self.sensors]]
        row_hashes = pd.util.hash_pandas_object(readings, index=False).to_numpy()
        digest = hashlib.sha256(repr(description).encode())
        for array in (self.offsets, self.time, self.failed, row_hashes):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def labels(self, cap: float | None = None) -> np.ndarray:
        """Give each row its piecewise RUL: 0 at failure, and never above the cap.

        Args:
            cap: In `time_unit`. The default is the fleet's own, if it has one.

        Returns:
            Shape (rows,), in `time_unit`. For a running unit they are lower bounds.
        """
        return np.minimum(self.remaining, cap or self.rul_cap or np.inf)

    def index(self, unit: str | int) -> int:
        """Find a unit by its name.

        Args:
            unit: The name. A number is read as its text.

        Returns:
            Its position in `units`.

        Raises:
            InputError: If there is no such unit.
        """
        name = str(unit)
        if name not in self.units:
            raise InputError(f"{self.name} has no unit {name!r}; its units begin {', '.join(self.units[:5])}")
        return self.units.index(name)

    def select(self, indices: Sequence[int] | np.ndarray, lengths: Sequence[int] | np.ndarray | None = None) -> Self:
        """Take some of the units, whole or as they stood earlier in life.

        Args:
            indices: Their positions in `units`. A unit may be taken more than once.
            lengths: How many of each one's first rows to keep. A unit that loses rows counts as running.

        Returns:
            A new fleet. With `lengths`, its `truth` is the RUL at each cut, if that is known for all the units.

        Raises:
            InputError: If a length is below 1, or above its unit's.
        """
        indices = np.asarray(indices, int)
        whole_lengths = self.lengths[indices]
        new_lengths = whole_lengths if lengths is None else np.asarray(lengths, int)
        if (new_lengths < 1).any() or (new_lengths > whole_lengths).any():
            raise InputError("each length must be between 1 and its unit's number of rows")

        new_offsets = np.concatenate([[0], np.cumsum(new_lengths)])
        moved_by = self.offsets[indices] - new_offsets[:-1]
        rows = np.arange(new_offsets[-1]) + np.repeat(moved_by, new_lengths)

        time_cut_off = self.remaining[self.offsets[indices] + new_lengths - 1]
        if self.truth is not None:
            truth = self.truth[indices] + time_cut_off
        elif lengths is not None and self.failed[indices].all():
            truth = time_cut_off
        else:
            truth = None

        return replace(
            self,
            units=tuple(self.units[index] for index in indices),
            offsets=new_offsets,
            time=self.time[rows],
            table=self.table.iloc[rows].reset_index(drop=True),
            failed=self.failed[indices] & (new_lengths == whole_lengths),
            truth=truth,
        )

    def cut_short(self) -> Self:
        """Turn units that ran to failure into test cases.

        Returns:
            A fleet with each failed unit as it stood at 30%, 40% ... 90% of its rows, and the RUL then as `truth`.
        """
        failed_units = np.flatnonzero(self.failed)
        indices = np.repeat(failed_units, len(_CUT_AT_TENTHS))
        tenths = np.tile(_CUT_AT_TENTHS, len(failed_units))
        lengths = np.maximum(self.lengths[indices] * tenths // 10, 1)
        return self.select(indices, lengths)

    def cases(self) -> Self:
        """Find the cases that predictions can be scored on.

        Returns:
            This fleet if it has a `truth`, or else `cut_short()`.

        Raises:
            InputError: If it has neither a truth nor a failed unit.
        """
        if self.truth is not None:
            return self
        if not self.failed.any():
            raise InputError(f"{self.name}: no unit has failed, so the true RUL is needed; pass truth= (--truth)")
        return self.cut_short()

    def check_enough_failures(self) -> None:
        """Check that some failed units can be held out while others are learnt from.

        Raises:
            InputError: If fewer than 3 units have failed.
        """
        if self.failed.sum() < _MIN_FAILED_UNITS:
            raise InputError(
                f"{self.name}: too few units to validate on; at least {_MIN_FAILED_UNITS} must have run to failure, "
                f"and it has {self.failed.sum()}"
            )

    def folds(self, count: int, seed: int) -> np.ndarray:
        """Split the units into folds that each have short lives and long ones.

        Args:
            count: The number of folds. There are fewer if fewer units have failed, so that each fold has a failure.
            seed: Picks the split.

        Returns:
            Each unit's fold, from 0. Shape (units,).

        Raises:
            InputError: If fewer than 3 units have failed.
        """
        self.check_enough_failures()
        count = min(count, int(self.failed.sum()))
        rng = np.random.default_rng(seed)

        # Line the units up: failed before running, then short before long, with ties in random order.
        order = np.lexsort((rng.random(len(self)), self.lengths, ~self.failed))
        place_in_line = np.argsort(order)

        # Deal them out like cards. Each round gives one unit to each fold, in a new random order.
        rounds = np.tile(np.arange(count), (len(self) // count + 1, 1))
        dealt = rng.permuted(rounds, axis=1).ravel()
        return dealt[place_in_line]

    def to_frame(self) -> pd.DataFrame:
        """Write the fleet as one long table, which `load_fleet` reads back.

        Returns:
            The columns `unit` and `time`, then the settings and sensors. If any unit is still running, a column
            `failed` is 1 on each failure's row.
        """
        names = np.array(self.units, object)
        leading = pd.DataFrame({"unit": names[self.unit_of_row], "time": self.time})
        if not self.failed.all():
            is_failure = self.in_failed_unit & (self.remaining == 0)
            leading["failed"] = is_failure.astype(int)
        readings = self.table[[*self.settings, *self.sensors]]
        return pd.concat([leading, readings], axis=1)
