"""From a grid of text, as a text file or a sheet holds it, to the table within: its header, and its rows of data."""

import re
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.table import TEXT, Ledger, Table, is_text
from rul_predictors.support.wording import counted

HEAD = 200  # The lines in which the header is sought.
_DATUM = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:/ eETZ]*|[-+]?inf|nan|\d\d?[- ]\w{3}[- ]\d\d[\d: ]*", re.IGNORECASE)


class Header(NamedTuple):
    """Where a table begins in its grid.

    Attributes:
        row: The position of the row of names, or None if there is none.
        names: That row's cells.
        first: The position of the first row of data. It is the end of the grid if there is no data.
        titles: How many other lines above that are not blank.
    """

    row: int | None
    names: list[str]
    first: int
    titles: int


def find_header(head: list[list[str]]) -> Header:
    """Find the row of names, past any titles above it and any row of measurement units below it.

    Args:
        head: The grid's first rows, of which at least one is not blank.

    Returns:
        Where the names and the data are.
    """
    rows = {n: [cell.strip() for cell in row] for n, row in enumerate(head) if any(cell.strip() for cell in row)}
    filled = {n: sum(bool(cell) for cell in row) for n, row in rows.items()}
    first = _first_full_row(rows, filled, default=len(head))

    above = [n for n in rows if n < first]
    widest = max((filled[n] for n in rows if n >= first), default=0)
    candidates = [n for n in above if 2 * filled[n] > widest and not rows[n][0].startswith("#")]
    candidates = candidates or [n for n in above if filled[n] == filled.get(first)]
    if not candidates and _has_numbers_as_names(rows, first):
        candidates = [first]
    if not candidates:
        return Header(row=None, names=[], first=first, titles=len(above))

    at = max(candidates, key=filled.__getitem__)  # The first of the fullest.
    first = next((n for n in rows if n > at and _is_data(n, rows)), max(first, at + 1))
    return Header(row=at, names=rows[at], first=first, titles=sum(n < first for n in rows) - 1)


def _first_full_row(rows: dict[int, list[str]], filled: dict[int, int], default: int) -> int:
    """Return the first row that has about as many cells, and as many numbers and dates, as the others."""
    numbers = {n: sum(bool(_DATUM.fullmatch(cell)) for cell in row) for n, row in rows.items()}
    usually_filled = np.median(list(filled.values()))
    usual_numbers = max(1, np.quantile(list(numbers.values()), 0.75, method="higher"))
    return next((n for n in rows if 2 * numbers[n] > usual_numbers and 2 * filled[n] > usually_filled), default)


def _has_numbers_as_names(rows: dict[int, list[str]], first: int) -> bool:
    """Tell whether a row like "cycle,101,102" is a header: its first cell is a word, above nothing but numbers."""
    cells = [row[0] for n, row in rows.items() if n >= first]
    is_number = [bool(_DATUM.fullmatch(cell)) for cell in cells]
    return len(cells) > 2 and cells[0][:1].isalpha() and not is_number[0] and all(is_number[1:])


def _is_data(n: int, rows: dict[int, list[str]]) -> bool:
    """Tell a row of data from one of measurement units. It has a number, or a cell that comes again further down."""
    if rows[n][0].startswith("#"):
        return False
    if any(_DATUM.fullmatch(cell) for cell in rows[n]):
        return True
    words = {(position, cell) for position, cell in enumerate(rows[n]) if cell.strip("-")}
    return any(words & set(enumerate(row)) for later, row in rows.items() if later > n and row != rows[n])


def name_columns(grid: Table, header: Header, ledger: Ledger) -> Table:
    """Cut the rows of data out of a grid, and put the names over them.

    Args:
        grid: The lines, in which an empty cell is missing. Those above the data need not be there.
        header: From `find_header`.
        ledger: Is told of the lines that are passed over.

    Returns:
        The table, without blank rows, repeats of the header, and columns that have neither a name nor a value.
    """
    names = header.names + [""] * (grid.cells.shape[1] - len(header.names))
    is_data = (grid.line > header.first) & ~_rows_that_read(grid.cells, [""] * len(names))
    passed_over = header.titles
    if header.row is not None:
        is_heading = is_data & _rows_that_read(grid.cells, names)
        passed_over += int(is_heading.sum())
        is_data &= ~is_heading
    if passed_over:
        ledger.note(f"passed over {counted(passed_over, 'line')} of titles, measurement units or repeated headings")

    table = grid.take(np.flatnonzero(is_data))
    used = [n for n, name in enumerate(names) if name or not _reads(table.cells.iloc[:, n], "").all()]
    cells = table.cells.iloc[:, used].set_axis(distinct_names([names[n] for n in used], grid.source), axis=1)
    return replace(table, cells=cells, has_header=header.row is not None)


def _rows_that_read(cells: pd.DataFrame, expected: list[str]) -> np.ndarray:
    """Tell which rows have just these cells. Each column rules out most rows, so few are looked at twice."""
    rows = np.arange(len(cells))
    for n in sorted(range(len(expected)), key=lambda n: is_text(cells.iloc[:, n])):  # Numbers are quickest.
        column = cells.iloc[:, n] if len(rows) == len(cells) else cells.iloc[rows, n]
        rows = rows[_reads(column, expected[n])]
        if len(rows) == 0:
            break
    matches = np.zeros(len(cells), bool)
    matches[rows] = True
    return matches


def _reads(column: pd.Series, wanted: str) -> np.ndarray:
    if not is_text(column):
        return column.isna().to_numpy() & (not wanted)
    text = column.astype(TEXT).str.strip(" \t\u00a0\ufeff")
    return (text == wanted).to_numpy(bool, na_value=not wanted)


def distinct_names(names: list[str], source: str) -> list[str]:
    """Tidy a table's headings, and number those that are blank.

    Args:
        names: The headings.
        source: What messages call the table.

    Returns:
        The columns' names.

    Raises:
        InputError: If two are the same.
    """
    tidy = [name.lstrip("\ufeff#").strip() or name or f"column {n}" for n, name in enumerate(names, 1)]
    for name, count in Counter(tidy).items():
        if count > 1:
            raise InputError(f"{source}: {count} columns are named {name!r}; give each its own name")
    return tidy
