"""The `Log`: rows that each have a machine and a time."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.fleets.schema import Schema
from rul_predictors.reading.clocks import Clock
from rul_predictors.reading.table import TEXT, Table, as_labels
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
    """

    table: Table
    machines: list[str]
    machine: np.ndarray
    clock: Clock
    schema: Schema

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

    def take(self, rows: np.ndarray) -> Self:
        """Pick some of the rows, by their positions."""
        return replace(self, table=self.table.take(rows), machine=self.machine[rows], clock=self.clock.take(rows))

    def machine_at(self, row: int) -> str:
        """Name a row's machine."""
        return self.machines[self.machine[row]]

    def say_keys(self) -> str:
        """Say which columns were taken as the unit and the time, for a message about rows that do not fit them."""
        by_files = "each file" if self.schema.files == "units" else "the whole table"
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
