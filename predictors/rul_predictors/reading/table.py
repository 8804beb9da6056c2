"""A table on its way to a fleet, and the ledger of all that is done to it."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.errors import DataWarning, InputError
from rul_predictors.support.wording import listing

TEXT = pd.StringDtype("pyarrow")
_MAY_BE_UNTIDY = "^ | $|  |[^ -~]|^$"  # A space at either end, two spaces, anything but printable ASCII, or nothing.


@dataclass(frozen=True)
class Table:
    """Cells under their columns' names, as they were saved.

    Attributes:
        cells: Text, numbers or dates. An empty cell is missing.
        source: What messages call the whole table.
        parts: The names of the files, sheets or frames that the rows came from.
        labels: What messages call each part.
        part: Each row's part, as a position in `parts`. Shape (rows,).
        line: Each row's line in its part. Shape (rows,).
        faults: Each row's first fault, as a position in `Ledger.faults`, or 0 if it has none. Shape (rows,).
        from_text: Whether it was a text file, whose numbers may be written in any country's way.
        has_header: Whether it named its columns.
        decimal: The decimal mark of the numbers that have been parsed from its text, if they had just one.
    """

    cells: pd.DataFrame
    source: str
    parts: list[str]
    labels: list[str]
    part: np.ndarray
    line: np.ndarray
    faults: np.ndarray
    from_text: bool = False
    has_header: bool = True
    decimal: str | None = None

    @classmethod
    def of(cls, cells: pd.DataFrame, source: str, name: str, lines: np.ndarray, from_text: bool = False) -> Self:
        """Make a table of one part.

        Args:
            cells: Its cells.
            source: What messages call it.
            name: The part's short name, such as its file's without the suffix.
            lines: Each row's line. Shape (rows,).
            from_text: Whether it was a text file.

        Returns:
            The table, with no faults.
        """
        return cls(
            cells=cells.reset_index(drop=True),
            source=source,
            parts=[name],
            labels=[source],
            part=np.zeros(len(cells), np.int32),
            line=lines,
            faults=np.zeros(len(cells), np.int32),
            from_text=from_text,
        )

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        """The columns' names."""
        return list(self.cells.columns)

    def place(self, row: int) -> str:
        """Say where a row came from.

        Args:
            row: Its position.

        Returns:
            Such as "logs.csv, line 12".
        """
        return f"{self.labels[self.part[row]]}, {'line' if self.from_text else 'row'} {self.line[row]}"

    def take(self, rows: np.ndarray) -> Self:
        """Pick some of the rows.

        Args:
            rows: Their positions.

        Returns:
            A table of those rows, in that order.
        """
        is_one_run = len(rows) > 0 and (np.diff(rows) == 1).all()
        which = slice(rows[0], rows[-1] + 1) if is_one_run else rows  # A slice copies nothing.
        cells = self.cells.iloc[which].reset_index(drop=True)
        return replace(self, cells=cells, part=self.part[which], line=self.line[which], faults=self.faults[which])

    def find(self, wanted: str) -> str | None:
        """Find a column by its name, in any letter case.

        Args:
            wanted: The name.

        Returns:
            The name as the table has it, or None.
        """
        if wanted in self.cells:
            return wanted
        return next((name for name in self.names if name.lower() == wanted.strip().lower()), None)

    def find_all(self, wanted: Iterable[str]) -> tuple[str, ...]:
        """Find the columns that the user named.

        Args:
            wanted: The names, in any letter case.

        Returns:
            The names as the table has them.

        Raises:
            InputError: If one is missing.
        """
        found = []
        for name in wanted:
            column = self.find(name)
            if column is None:
                raise InputError(f"{self.source} has no column {name!r}; its columns are {listing(self.names, 40)}")
            found.append(column)
        return tuple(dict.fromkeys(found))


@dataclass
class Ledger:
    """What has been done to the data so far. Nothing is dropped or replaced without an entry here.

    Attributes:
        in_service: Whether the table is read for a model that is already fitted. A fault in a row then costs only that
            row's machine. In training data it stops the reading.
        has_truth: Whether the user gives each unit's remaining life, so that no label rests on the table.
        rows: The rows of data that were read.
        dropped: The rows that were dropped, by reason.
        merged: The rows that were merged into others.
        left_out: The columns that were left out before roles were given, each with its reason.
        notes: Anything else that the user should know.
        warnings: Those of the notes that were also given as warnings.
        faults: In service, what is wrong with each faulty row, after a first entry that stands for nothing.
        doubt: In service, the first doubt about which units have failed.
    """

    in_service: bool = False
    has_truth: bool = False
    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    merged: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=lambda: [""])
    doubt: str = ""

    def drop(self, count: int | np.integer, reason: str) -> None:
        """Count rows as dropped.

        Args:
            count: How many, which may be none.
            reason: Why.
        """
        if count:
            self.dropped[reason] += int(count)

    def note(self, text: str) -> None:
        """Add a line to the reading, unless it is already there.

        Args:
            text: The line.
        """
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        """Add a line to the reading, and give it as a `DataWarning` too.

        Args:
            text: The line.
        """
        self.note(text)
        self.warnings.append(text)
        warnings.warn(text, DataWarning, stacklevel=2)

    def blame(self, table: Table, rows: np.ndarray, fault: str | Callable[[int], str]) -> None:
        """Report rows that cannot be used. In service, they are marked in `table.faults`.

        Args:
            table: Their table.
            rows: Their positions.
            fault: What is wrong with them, or a function that says so of the row at a position.

        Raises:
            InputError: For the first of them, unless the units are in service.
        """
        for row in rows:
            message = f"{table.place(row)}: {fault if isinstance(fault, str) else fault(row)}"
            if not self.in_service:
                raise InputError(message)
            table.faults[row] = table.faults[row] or len(self.faults)
            self.faults.append(message)

    def ask_about_failures(self, question: str) -> None:
        """Report a doubt about which units have failed. A prediction does not depend on that, but a label does.

        Args:
            question: What was seen, and the option to pass.

        Raises:
            InputError: Unless the units are in service, or have a truth.
        """
        if not self.in_service and not self.has_truth:
            raise InputError(question)
        self.doubt = self.doubt or question


def is_text(column: pd.Series) -> bool:
    """Tell whether a column holds text, and not numbers or dates."""
    return isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype)


def as_labels(column: pd.Series) -> pd.Series:
    """Give a column's cells as they were typed, but for the kind and number of spaces and the coding of accents.

    Args:
        column: Cells of any type. A whole number that pandas holds as a float loses its ".0".

    Returns:
        Categories of text, which are quick to compare and to sort. A blank cell is missing.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = column.cat.codes.to_numpy(), column.cat.categories
    else:
        codes, distinct = pd.factorize(column)
    if pd.api.types.is_float_dtype(distinct) and (distinct % 1 == 0).all() and (abs(distinct) < 2**63).all():
        distinct = distinct.astype("int64")

    text = pd.Series(distinct).astype(TEXT)
    if not text.str.contains(_MAY_BE_UNTIDY).any() and pd.api.types.is_string_dtype(distinct):
        labels = pd.Categorical.from_codes(codes, pd.Index(text), validate=False)
    else:
        text = text.str.normalize("NFC").str.replace("[\\s\u00a0\u202f]+", " ", regex=True).str.strip()
        new_codes, distinct = pd.factorize(text.mask(text == ""))
        labels = pd.Categorical.from_codes(np.append(new_codes, -1)[codes], distinct, validate=False)
    return pd.Series(labels, column.index, name=column.name)


def as_text(column: pd.Series) -> pd.Series:
    """Give the same as `as_labels`, as plain text that can be edited."""
    return as_labels(column).astype(TEXT)
