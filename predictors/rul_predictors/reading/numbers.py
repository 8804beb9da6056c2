"""From columns of text to numbers, never guessing between two readings."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from rul_predictors.errors import InputError
from rul_predictors.reading.table import TEXT, Ledger, Table, as_labels
from rul_predictors.support.indexing import every_nth

MISSING = ["", "na", "n/a", "nan", "null", "none", "nat", "-", "--", "?", "#n/a", "#div/0!", "#value!", "#num!"]

_SAMPLE = 2000  # The cells that tell whether a column holds numbers.
_GROUP = "[' \u00a0\u202f\u2019]"
# A number with each decimal mark. The other mark, a space or an apostrophe may stand between its thousands.
_NUMBER = {
    mark: rf"[-+]?((\d+|[1-9]\d{{0,2}}(({other}|{_GROUP})\d{{3}})+)({own}\d*)?|{own}\d+)([eE][-+]?\d+)?"
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}
_ACCOUNTING = r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$"  # (1.5) and 1.5- are negative.
_INFINITY = "[-+]?(?i:inf(inity)?)"


def parse_numbers(
    table: Table,
    ledger: Ledger,
    decimal: str | None = None,
    usual_decimal: str | None = None,
    text: Collection[str] = (),
    numeric: Collection[str] = (),
    flags: Collection[str] = (),
) -> Table:
    """Turn each column into float64 if most of its cells are numbers. Dates stay as they are, and the rest is text.

    Args:
        table: The cells.
        ledger: Is told of cells that are not numbers, which count as missing.
        decimal: The decimal mark that the user named.
        usual_decimal: The mark to take if the numbers read both ways.
        text: Columns that are text whatever they hold.
        numeric: Columns that are numbers whatever they hold.
        flags: Columns that are text if they hold any word, since a "yes" among 0s and 1s must not count as missing.

    Returns:
        The table.

    Raises:
        InputError: If a number can be read in two ways.
    """
    columns: dict[str, pd.Series | np.ndarray] = {}
    written: dict[str, pd.Series] = {}  # The columns whose numbers are still text.
    for name, column in table.cells.items():
        if name in text:
            columns[name] = as_labels(column)
        elif types.is_datetime64_any_dtype(column) or types.is_timedelta64_dtype(column):
            columns[name] = column
        elif types.is_numeric_dtype(column):
            columns[name] = column.to_numpy(float, na_value=np.nan)
        else:
            column = column if isinstance(column.dtype, pd.StringDtype) else as_labels(column)
            has_word = name in flags and _cast(_tidy(column.drop_duplicates())) is None
            if name in numeric or (_holds_numbers(column) and not has_word):
                written[name] = column.astype(TEXT)
            else:
                columns[name] = as_labels(column)

    marks = _choose_marks(written, table, decimal or ("," if table.decimal == "," else None), usual_decimal)
    with ThreadPoolExecutor(pa.cpu_count()) as pool:  # Arrow lets go of Python's lock.
        quick = list(pool.map(_plain_numbers, written.values(), marks.values()))
    for (name, column), numbers in zip(written.items(), quick, strict=True):
        columns[name] = _any_numbers(column, marks[name], table, ledger) if numbers is None else numbers

    for name, values in columns.items():
        if isinstance(values, np.ndarray) and np.isinf(values).any():
            ledger.note("infinite values count as missing")
            columns[name] = np.where(np.isinf(values), np.nan, values)
    cells = pd.DataFrame({name: columns[name] for name in table.names}, index=table.cells.index, copy=False)
    used = {table.decimal, *marks.values()} - {None}
    return replace(table, cells=cells, decimal=used.pop() if len(used) == 1 else None)


def _sample(column: pd.Series) -> pd.Series:
    """Return evenly spaced cells that are not missing."""
    sample = _tidy(column.iloc[every_nth(len(column), _SAMPLE)]).dropna()
    if len(sample) < _SAMPLE / 100 and len(column) > _SAMPLE:  # The few values may lie between those cells.
        return _tidy(column.drop_duplicates()).dropna()
    return sample


def _tidy(column: pd.Series) -> pd.Series:
    """Strip spaces, write every minus sign in one way, and take words such as "n/a" as missing."""
    text = column.astype(TEXT).str.strip().str.replace("\u2212", "-", regex=False)
    text = text.mask(text.str.lower().isin(MISSING))
    if _matches(text, r"(\(.*|.*-)").any():
        text = text.str.replace(_ACCOUNTING, r"-\1\2", regex=True)
    return text


def _matches(text: pd.Series, pattern: str) -> np.ndarray:
    return text.str.fullmatch(pattern).to_numpy(bool, na_value=False)


def _holds_numbers(column: pd.Series) -> bool:
    head = column.head(_SAMPLE).astype(TEXT)
    if _cast(head) is not None and head.notna().any():
        return True
    sample = _sample(column)
    is_number = _matches(sample, _NUMBER["."]) | _matches(sample, _NUMBER[","]) | _matches(sample, _INFINITY)
    return bool(2 * is_number.sum() >= len(sample))


def marks_shown(text: pd.Series) -> set[str]:
    """List each decimal mark without which some cells would not be numbers. A few strays among many do not count."""
    point, comma = _matches(text, _NUMBER["."]), _matches(text, _NUMBER[","])
    counts = {".": np.count_nonzero(point & ~comma), ",": np.count_nonzero(comma & ~point)}
    return {mark for mark, count in counts.items() if count > 0.05 * max(counts.values())}


def _choose_marks(
    written: dict[str, pd.Series], table: Table, decimal: str | None, usual: str | None
) -> dict[str, str]:
    """Give each column the decimal mark that its own cells show, or else the one that the other columns show."""
    if decimal:
        return dict.fromkeys(written, decimal)
    samples = {name: _sample(column) for name, column in written.items()}
    has_comma = {name: bool(sample.str.contains(",", regex=False).any()) for name, sample in samples.items()}
    usual = usual if table.from_text else None  # A workbook's numbers have no mark of their own.
    if not any(has_comma.values()) and usual != ",":
        return dict.fromkeys(written, ".")

    shown = {name: marks_shown(sample) for name, sample in samples.items()}
    anywhere = set().union(*shown.values())
    if len(anywhere) == 1:  # If it is the comma, then 1.234 in any column is a thousand and more.
        return dict.fromkeys(written, anywhere.pop())

    marks = {}
    for name, column in written.items():
        if len(shown[name]) == 1:
            marks[name] = min(shown[name])
        elif usual:
            marks[name] = usual
        elif not has_comma[name]:
            marks[name] = "."
        else:
            row = int(column.str.contains(",", regex=False).to_numpy(bool, na_value=False).argmax())
            raise InputError(
                f"{table.place(row)}: {column.iloc[row]!r} in column {name!r} can be read two ways, since the decimal "
                "mark is unclear; pass decimal='.' or ',' (--decimal)"
            )
    return marks


def _cast(text: pd.Series) -> np.ndarray | None:
    try:
        return pa.array(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _plain_numbers(column: pd.Series, mark: str) -> np.ndarray | None:
    """Let Arrow parse a column that holds nothing but plain numbers, as most do. Return None for any other."""
    if mark == ",":
        if column.str.contains(".", regex=False).any():
            return None
        column = column.str.replace(",", ".", regex=False)
    return _cast(column)


def _any_numbers(column: pd.Series, mark: str, table: Table, ledger: Ledger) -> np.ndarray:
    """Parse a column that also has words, spaces or marks between thousands."""
    name = column.name
    text = _tidy(column)
    is_number = _matches(text, _NUMBER[mark])
    others = np.flatnonzero(text.notna().to_numpy() & ~is_number)
    has_other_mark = _matches(text.iloc[others], _NUMBER["," if mark == "." else "."])
    ledger.blame(
        table,
        others[has_other_mark],
        lambda row: f"{text.iloc[row]!r} in column {name!r} does not use the decimal mark {mark!r}",
    )

    words = others[~has_other_mark & ~_matches(text.iloc[others], _INFINITY)]
    if len(words):
        first = f"{table.place(words[0])}: {text.iloc[words[0]]!r} in column {name!r} is not a number"
        ledger.warn(f"{first}; such cells ({len(words)} in all) count as missing")

    text = text.where(is_number)
    numbers = _plain_numbers(text, mark)
    if numbers is None:
        numbers = _plain_numbers(text.str.replace(rf"[^-+\deE{mark}]", "", regex=True), mark)
    assert numbers is not None, "only digits, signs, exponents and the decimal mark are left"
    return numbers
