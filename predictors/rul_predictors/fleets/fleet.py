"""The `Fleet`: the histories of a set of like units."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.description import describe_reading, describe_size
from rul_predictors.fleets.folding import deal_into_folds
from rul_predictors.fleets.schema import Reading, Role, Schema

ROWS = "rows"  # The `time_unit` of a fleet that has no time column.
DAYS = "days"  # The `time_unit` of a fleet that is logged by date.

_MIN_FAILED_UNITS = 3
_MAX_LIFE = 10**9  # In sampling steps.
_CUT_AT_TENTHS = (3, 4, 5, 6, 7, 8, 9)


@dataclass(frozen=True, eq=False, repr=False)
class Fleet:
    """The histories of a set of like units. `load_fleet` and `simulate_fleet` make one, and it never changes.

    A *unit* is one life of a machine. A machine's latest life has the machine's name, and its earlier ones are called
    "P-01 (life 1)" and so on. Each has failed, was replaced as planned, or is still running.

    All the units' rows lie end to end. Unit i owns rows `offsets[i]:offsets[i + 1]`, in order of time.

    Attributes:
        units: The units' names.
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        time: Each row's time, in `time_unit`. Dates become days since the life began. Shape (rows,).
        table: Each row's sensors, settings and other columns. NaN marks a missing value.
        sensors: The columns of `table` that a model may learn from.
        failed: Whether each unit ended in failure. If not, its life is only known to be longer. Shape (units,).
        settings: The columns of `table` that set the operating condition.
        attributes: The columns of `table` that are fixed for a unit, such as its model. They hold numbers or text.
        name: What messages call the fleet, such as its file's path.
        time_unit: The name of the time column, or "days", or "rows".
        rul_cap: The longest remaining useful life (RUL) worth telling apart, in `time_unit`, if the data has one.
        truth: In a test set, each unit's RUL at its last row, in `time_unit`. Shape (units,).
        roles: What each column of the user's table became.
        listed: The units in the order of the file. `load_fleet` sorts `units`.
        reading: How the table was read: its `schema`, and the rows that were dropped. `describe` puts it into words.
        machines: Each unit's machine. By default each unit is a machine of its own.
        replaced: Whether each unit was taken out before it failed. Shape (units,).
        unlogged: The time from each unit's last row to the event that ended it, in `time_unit`. Shape (units,).
        clock: Each row's time as it was logged, such as its date, or None if that is `time`.
        age_is_known: Whether an event has shown that each unit's `time` counts from when it was new. Shape (units,).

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
    reading: Reading = field(default_factory=Reading)
    attributes: tuple[str, ...] = ()
    machines: tuple[str, ...] = ()
    replaced: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    unlogged: np.ndarray = field(default_factory=lambda: np.empty(0))
    clock: pd.Index | None = None
    age_is_known: np.ndarray = field(default_factory=lambda: np.empty(0, bool))

    def __post_init__(self) -> None:
        defaults = {
            "machines": self.units,
            "replaced": np.zeros(len(self), bool),
            "unlogged": np.zeros(len(self)),
            "age_is_known": np.zeros(len(self), bool),
        }
        for name, default in defaults.items():
            if len(getattr(self, name)) != len(self):
                object.__setattr__(self, name, default)  # The dataclass is frozen.

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return f"Fleet({self.name!r}: {len(self)} units, {len(self.time)} rows, {len(self.sensors)} sensors)"

    def __deepcopy__(self, memo: object) -> Self:
        # `gym.make` copies its arguments several times. A fleet never changes, so it needs no copy.
        return self

    @property
    def schema(self) -> Schema:
        """How to read another table as this one was read. For a fleet that came from no table, it has the inputs."""
        return replace(
            self.reading.schema,
            sensors=self.sensors,
            settings=self.settings,
            attributes=self.attributes,
            text=tuple(name for name in (*self.settings, *self.attributes) if self.table[name].dtype != float),
        )

    @property
    def running(self) -> np.ndarray:
        """Whether each unit has neither failed nor been replaced. Shape (units,)."""
        return ~self.failed & ~self.replaced

    @cached_property
    def machine_of_unit(self) -> np.ndarray:
        """Each unit's machine, numbered from 0. If no machine has several lives, each unit is one. Shape (units,)."""
        if self.machines == self.units:
            return np.arange(len(self))
        return pd.factorize(np.array(self.machines, object))[0]

    @cached_property
    def groups(self) -> np.ndarray:
        """Numbers that are the same for units which must not be tested on each other. Shape (units,).

        They are the machines. If only one machine has ever failed, its lives are all there is to test on.
        """
        failed_machines = np.unique(self.machine_of_unit[self.failed])
        return self.machine_of_unit if len(failed_machines) > 1 else np.arange(len(self))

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

    @property
    def has_dates(self) -> bool:
        """Whether the rows were logged by date, and not by a counter such as cycles."""
        return self.time_unit == DAYS and self.clock is not None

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
        """The time from each row to its unit's end, in `time_unit`. Shape (rows,).

        For a failed unit this is the RUL. For a running unit it is a lower bound on the RUL.
        """
        end_times = self.time[self.last_rows] + self.unlogged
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
        if median / self.step > _MAX_LIFE:
            raise InputError(
                f"{self.name}: a usual life lasts {median:g} {self.time_unit} in steps of {self.step:g}, which is past "
                f"the limit of {_MAX_LIFE:,} steps. Is a time mistyped?"
            )
        return round(median / self.step + 1, 3)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that training reads. The names of the fleet and its units are not part of it."""
        description = (self.sensors, self.settings, self.rul_cap, self.time_unit)
        readings = self.table[[*self.settings, *self.sensors, *self.attributes]]
        row_hashes = pd.util.hash_pandas_object(readings, index=False).to_numpy()
        digest = hashlib.sha256(repr(description).encode())
        for array in (self.offsets, self.time, self.failed, row_hashes):
            digest.update(array.tobytes())

        # A stored run holds the hash of a fleet that has none of these, so they count only where there are any.
        if self.attributes or self.age_is_known.any() or self.unlogged.any() or self.machines != self.units:
            digest.update(repr(self.attributes).encode() + self.age_is_known.tobytes())
            digest.update(self.unlogged.tobytes() + self.machine_of_unit.tobytes())
        return digest.hexdigest()

    def describe(self) -> str:
        """Say what the fleet holds and how it was read, as `rul fit` does.

        Returns:
            A few lines: its lives and how they ended, each column's use, and the rows that were dropped and why.
        """
        ends = {"failed": self.failed, "replaced as planned": self.replaced, "running": self.running}
        n_machines = None if self.machines == self.units else len(set(self.machines))
        size = describe_size({end: int(units.sum()) for end, units in ends.items()}, n_machines, len(self.time))
        return "\n  ".join([f"{self.name}: {size}", *describe_reading(self.roles, self.reading)])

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
        if name in self.reading.unread:
            raise InputError(self.reading.unread[name])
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

        is_whole = new_lengths == whole_lengths
        return replace(
            self,
            units=tuple(self.units[index] for index in indices),
            machines=tuple(self.machines[index] for index in indices),
            offsets=new_offsets,
            time=self.time[rows],
            table=self.table.iloc[rows].reset_index(drop=True),
            clock=None if self.clock is None else self.clock[rows],
            failed=self.failed[indices] & is_whole,
            replaced=self.replaced[indices] & is_whole,
            unlogged=self.unlogged[indices] * is_whole,
            age_is_known=self.age_is_known[indices],
            truth=truth,
            reading=replace(self.reading, unread={}),
        )

    def current(self) -> Self:
        """Take each machine's current life, which is the one that predictions are for.

        Returns:
            The fleet without the lives that have ended and have a later one after them.
        """
        names = set(self.units)
        lives = zip(self.units, self.machines, strict=True)
        has_later_life = np.array([unit != machine and machine in names for unit, machine in lives], bool)
        is_past = has_later_life & ~self.running
        if not is_past.any():
            return self
        return replace(self.select(np.flatnonzero(~is_past)), reading=self.reading)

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
            InputError: If it has neither a truth nor a failed unit, or a score would rest on a part or on a guess.
        """
        self.reading.check_all_were_read()
        if self.truth is not None:
            return self
        if self.reading.doubt:
            raise InputError(self.reading.doubt)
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

        All the lives of a machine stay in one fold, unless only one machine has ever failed.

        Args:
            count: The number of folds. There are fewer if fewer machines have failed, so that each has a failure.
            seed: Picks the split.

        Returns:
            Each unit's fold, from 0. Shape (units,).
        """
        has_failed = np.bincount(self.groups, weights=self.failed) > 0
        rows = np.bincount(self.groups, weights=self.lengths)
        return deal_into_folds(has_failed, rows, count, seed)[self.groups]

    def to_frame(self) -> pd.DataFrame:
        """Write the fleet as one long table, which `load_fleet` reads back.

        Returns:
            The columns `unit` and `time`, then the attributes, settings and sensors. If any unit has not failed, a
            column `failed` is 1 on the last row of those that have. Each life stands alone, under its own name.
        """
        names = np.array(self.units, object)
        leading = pd.DataFrame({"unit": names[self.unit_of_row], "time": self.time})
        if not self.failed.all():
            leading["failed"] = 0
            leading.loc[self.last_rows[self.failed], "failed"] = 1
        readings = self.table[[*self.attributes, *self.settings, *self.sensors]]
        as_plain_text = dict.fromkeys(readings.select_dtypes("category"), object)
        return pd.concat([leading, readings.astype(as_plain_text)], axis=1)
