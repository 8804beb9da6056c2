"""The `Log`: rows that each have a machine and a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.fleets.schema import Schema
from rul_predictors.reading.clocks import Clock
from rul_predictors.reading.table import TEXT, Ledger, Table, as_labels
from rul_predictors.settings.reading import UNITS
from rul_predictors.support.wording import listing


@dataclass(frozen=True)
class Log:
    """Rows that each have a machine and a time.

    Attributes:
        table: The rows, with their numbers parsed.
        machines: The machines' names.
        machine: Each row's machine, as a position in `machines`, or -1 if it has none. Shape (rows,).
        clock: Each row's time.
        schema: What has been decided so far.
        calendar: Each row's date, if the clock is a count and events are dated or the clock starts again.
    """

    table: Table
    machines: list[str]
    machine: np.ndarray
    clock: Clock
    schema: Schema
    calendar: Clock | None = None

    def __len__(self) -> int:
        return len(self.machine)

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns of the unit and the time."""
        return (*(self.schema.unit or ()), *(self.schema.time or ()))

    @property
    def readings(self) -> pd.DataFrame:
        """All the other columns."""
        return self.table.cells.drop(columns=list(self.keys))

    @property
    def machine_offsets(self) -> np.ndarray:
        """Once the log is sorted, each machine's first row, and then the number of rows."""
        changes = np.flatnonzero(self.machine[1:] != self.machine[:-1]) + 1
        return np.concatenate([[0], changes, [len(self)]])

    def take(self, rows: np.ndarray) -> Self:
        """Pick some of the rows, by their positions."""
        return replace(
            self,
            table=self.table.take(rows),
            machine=self.machine[rows],
            clock=self.clock.take(rows),
            calendar=None if self.calendar is None else self.calendar.take(rows),
        )

    def machine_at(self, row: int) -> str:
        """Name a row's machine. The name is empty if it has none."""
        return self.machines[self.machine[row]] if self.machine[row] >= 0 else ""

    def say_keys(self) -> str:
        """Say which columns were taken as the unit and the time, for a message about rows that do not fit them."""
        by_files = "each file" if self.schema.files == UNITS else "the whole table"
        unit = listing([repr(name) for name in self.schema.unit]) if self.schema.unit else by_files
        time = listing([repr(name) for name in self.schema.time]) if self.schema.time else "row order"
        return f"The unit was taken to be {unit}, and the time {time}"


def name_machines(table: Table, unit: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """Name each row's machine. The values of several columns are joined, as in "Leeds/P-01".

    Args:
        table: The cells, as they were saved.
        unit: The columns that name a machine.

    Returns:
        Each row's position among the names, or -1 if a cell is empty. Then the names, in order of their first rows.
    """
    labels, *more = (as_labels(table.cells[name]) for name in unit)
    for other in more:
        labels = labels.astype(TEXT) + "/" + other.astype(TEXT)
    machine, machines = pd.factorize(labels)
    return machine, machines.astype(object).tolist()


def are_equal(cells: pd.DataFrame, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Tell whether each of some rows has just the same cells as the other row in its place."""
    equal = np.ones(len(rows), bool)
    for _, column in cells.items():
        first, second = (column.iloc[which].reset_index(drop=True) for which in (rows, others))
        equal &= (first == second).to_numpy(bool, na_value=False) | (first.isna() & second.isna()).to_numpy()
    return equal


def drop_repeats(
    order: np.ndarray, series: np.ndarray, times: np.ndarray, cells: pd.DataFrame, ledger: Ledger
) -> tuple[np.ndarray, dict[int, int]]:
    """Find the rows that have the time of the row before them.

    Args:
        order: The rows' positions, sorted by series and then by time.
        series: A number for each row's series, such as its machine's. Shape (rows,).
        times: Shape (rows,).
        cells: What two such rows are compared by.
        ledger: Counts the repeats as dropped.

    Returns:
        The rows that repeat the one before. Then each row that contradicts it, with that earlier row.
    """
    is_tied = (np.diff(series[order]) == 0) & (np.diff(times[order]) == 0)
    earlier, later = order[:-1][is_tied], order[1:][is_tied]
    is_repeat = are_equal(cells, earlier, later)
    ledger.drop(is_repeat.sum(), "each repeats another")
    return later[is_repeat], dict(zip(later[~is_repeat], earlier[~is_repeat], strict=True))
