"""The quick way through a text file that is as regular as its first lines, in which Arrow parses the numbers too.

It gives up at any line that the general way would read otherwise.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rul_predictors.reading.names import ANY_TIME, is_named
from rul_predictors.reading.numbers import MISSING, marks_shown
from rul_predictors.reading.table import TEXT

_MISSING = [spelling for word in MISSING for spelling in (word, word.upper(), word.title())] + ["NaN"]
# A whole number with a leading zero, or too many digits for a float, may be a name.
_PLAIN_NUMBER = r"-?((0|[1-9]\d{0,14})({mark}\d+)?|{mark}\d+)([eE][-+]?\d+)?"
_PLAIN_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
_LEADING = 4  # A unit column with no telling name is among the first few.
_LABELS = pa.dictionary(pa.int32(), pa.string())


class Spelling(NamedTuple):
    """What the user or the model has settled about a file's cells.

    Attributes:
        is_label: Tells by a column's name whether it may hold names, which must stay as they were typed.
        decimal: The decimal mark that the user named.
        usual_decimal: The one that the model's training table had.
        date_format: The format of dates that the user named.
    """

    is_label: Callable[[str], bool]
    decimal: str | None = None
    usual_decimal: str | None = None
    date_format: str | None = None


def read_regular(
    data: bytes, delimiter: str, skip: int, names: list[str], head: list[list[str]], spelling: Spelling
) -> tuple[pd.DataFrame, str] | None:
    """Parse a file's rows of data.

    Args:
        data: The file, in UTF-8.
        delimiter: What stands between its cells.
        skip: The lines above its data.
        names: A name, or "", for each column.
        head: Its first rows of data.
        spelling: What is settled.

    Returns:
        A row of cells for each line after those, and the decimal mark. None if any line is unlike the first ones.
    """
    if {len(row) for row in head if row} != {len(names)}:
        return None
    samples = [[cell.strip() for cell in column] for column in zip(*filter(None, head), strict=True)]
    mark = spelling.decimal or _decimal_mark(samples, spelling.usual_decimal)
    if mark is None:
        return None
    types = {str(n): _type_of(samples[n], name, n, mark, spelling) for n, name in enumerate(names)}
    if pa.float64() not in types.values():
        return None

    try:
        parsed = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(column_names=list(types), skip_rows=skip),
            arrow_csv.ParseOptions(delimiter=delimiter, newlines_in_values=b'"' in data, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, null_values=_MISSING, decimal_point=mark, check_utf8=False),
        )
    except pa.ArrowInvalid:
        return None
    cells = parsed.to_pandas(split_blocks=True).set_axis(range(len(names)), axis=1)
    for n, column in cells.select_dtypes("category").items():
        if column.cat.categories.str.contains("\n", regex=False).any():  # A quote may have been left open.
            return None
        cells[n] = column.cat.remove_categories("") if "" in column.cat.categories else column
    return cells, mark


def _decimal_mark(samples: list[list[str]], usual: str | None) -> str | None:
    """Return the mark that the first rows show, or None if it takes the whole file to tell."""
    cells = [cell for sample in samples for cell in sample]
    if usual != "," and not any(re.fullmatch(r"[-+\d.]*,[\d.,]+([eE][-+]?\d+)?", cell) for cell in cells):
        return "."
    return "," if marks_shown(pd.Series(cells, dtype=TEXT)) == {","} else None


def _type_of(sample: list[str], name: str, position: int, mark: str, spelling: Spelling) -> pa.DataType:
    present = [cell for cell in sample if cell.lower() not in MISSING]
    may_be_unit = position < _LEADING and all(cell.isdigit() for cell in present) and not is_named(name, ANY_TIME)
    if not present or may_be_unit or spelling.is_label(name):
        return _LABELS
    plain_number = re.compile(_PLAIN_NUMBER.replace("{mark}", re.escape(mark)))
    if all(plain_number.fullmatch(cell) for cell in present):
        return pa.float64()
    if not spelling.date_format and all(_PLAIN_DATE.fullmatch(cell) for cell in present):
        return pa.timestamp("us")
    return _LABELS
