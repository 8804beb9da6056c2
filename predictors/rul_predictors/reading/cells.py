"""From columns of text to numbers and dates, never guessing between two readings."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from rul_predictors.errors import DataWarning, InputError

Place = Callable[[int], str]  # a row's position → "file, line 12"

_MISSING = ["", "na", "n/a", "nan", "null", "none", "nat", "-", "--", "?", "#n/a", "#div/0!", "#value!", "#num!"]
_GROUP = "[' \u00a0\u202f\u2019]"
_NUMBER = {
    mark: rf"[-+]?((\d+|[1-9]\d{{0,2}}(({other}|{_GROUP})\d{{3}})+)({own}\d*)?|{own}\d+)([eE][-+]?\d+)?"
    for mark, own, other in ((".", r"\.", ","), (",", ",", r"\."))
}
_ACCOUNTING = r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$"  # (1.5) and 1.5- are negative
_CLOCKS = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"


def is_text(column: pd.Series) -> bool:
    """Whether the column holds text, and not numbers or dates."""
    return isinstance(column.dtype, pd.StringDtype)


def _cast(column: pd.Series) -> np.ndarray:
    return pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False)


def as_text(column: pd.Series) -> pd.Series:
    """As typed; a whole number that pandas holds as a float loses its ".0"."""
    if types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.astype("Int64")
    return column.astype("string[pyarrow]").fillna("").str.strip()


def parse_cells(cells: pd.DataFrame, place: Place, decimal: str | None, keep_text: list[str]) -> pd.DataFrame:
    """Each column as float64 where most of its cells are numbers, as dates if typed so, and otherwise as text."""
    parsed: dict[str, pd.Series | np.ndarray] = {}
    doubtful, marks = {}, set()
    for name, column in cells.items():
        if name in keep_text:
            parsed[name] = as_text(column)
        elif types.is_datetime64_any_dtype(column) or types.is_timedelta64_dtype(column):
            parsed[name] = column
        elif types.is_numeric_dtype(column):
            parsed[name] = column.to_numpy(float, na_value=np.nan)
        else:
            text = parsed[name] = column if is_text(column) else as_text(column)
            with suppress(pa.ArrowInvalid):
                if decimal != ",":
                    parsed[name] = _cast(text.mask(text == ""))
                    if "." not in marks and _tells(text.head(100), ".").any():
                        marks.add(".")
                    continue
            text = text.mask(text.str.lower().isin(_MISSING)).str.replace("\u2212", "-")
            doubtful[name] = text.str.replace(_ACCOUNTING, r"-\1\2", regex=True)
    evidence = {name: {mark for mark in ".," if _tells(text, mark).any()} for name, text in doubtful.items()}
    marks = marks.union(*evidence.values())
    if marks == {","} and decimal is None:  # then 1.234 in another column is a thousand and more
        return parse_cells(cells, place, ",", keep_text)
    for name, text in doubtful.items():
        numbers = _numbers(text, name, place, {decimal} if decimal else evidence[name] or marks)
        parsed[name] = text if numbers is None else numbers
    frame = pd.DataFrame({name: np.asarray(c) if isinstance(c, np.ndarray) else c.array for name, c in parsed.items()})
    return frame.replace([np.inf, -np.inf], np.nan)


def _fits(text: pd.Series, mark: str) -> np.ndarray:
    return text.str.fullmatch(_NUMBER[mark]).to_numpy(bool, na_value=False)


def _tells(text: pd.Series, mark: str) -> np.ndarray:
    """The cells that are numbers only if this is the decimal mark."""
    return _fits(text, mark) & ~_fits(text, "," if mark == "." else ".")


def _numbers(text: pd.Series, name: str, place: Place, marks: set[str]) -> np.ndarray | None:
    text = text.mask(text.str.fullmatch("(?i)[-+]?inf(inity)?").to_numpy(bool, na_value=False))
    numeric, present = _fits(text, ".") | _fits(text, ","), text.notna().to_numpy()
    if 2 * numeric.sum() < present.sum():
        return None
    marked = numeric & text.str.contains("[.,]").to_numpy(bool, na_value=False)
    if len(marks) != 1 and marked.any():
        row = int(marked.argmax())
        raise InputError(
            f"{place(row)}: {text.iloc[row]!r} in column {name!r} can be read two ways, since the decimal mark is "
            "unclear; pass decimal='.' or ',' (--decimal)"
        )
    mark = min(marks, default=".")
    if (wrong := numeric & ~_fits(text, mark)).any():
        row = int(wrong.argmax())
        raise InputError(f"{place(row)}: {text.iloc[row]!r} in column {name!r} does not use the decimal mark {mark!r}")
    if (junk := present & ~numeric).any():
        row = int(junk.argmax())
        message = f"{place(row)}: {text.iloc[row]!r} in column {name!r} is not a number"
        warnings.warn(f"{message}; such cells ({junk.sum()} in all) count as missing", DataWarning, stacklevel=2)
    digits = text.where(numeric).str.replace(rf"[^-+\deE{mark}]", "", regex=True)
    return _cast(digits.str.replace(",", ".").str.lstrip("+"))


def _formats(example: str) -> list[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about `dayfirst`, which is tried both ways
        guessed = [guess_datetime_format(example, dayfirst=first) for first in (False, True)]
    days = [mark.join(order) + mark + "%y" for mark in "/.-" for order in (("%d", "%m"), ("%m", "%d"))]
    short_years = [day + clock for day, clock in product([*days, "%d-%b-%y", "%d %b %y"], _CLOCKS)]
    return [
        f
        for f in dict.fromkeys([*guessed, *short_years])
        if f and not f.startswith(("%Y-%d", "%Y/%d", "%Y.%d", "%Y%d"))
    ]


def looks_like_dates(column: pd.Series) -> bool:
    """Whether the column is typed as dates or durations, or its first cell reads as a date."""
    if not is_text(column):
        return not types.is_float_dtype(column)
    example = column.dropna().head(1)
    return bool(example.str.contains(r"\d+[-/.: ,]+\w+[-/.: ,]+\d").any()) and bool(_readings(example, None))


def _readings(text: pd.Series, date_format: str | None) -> dict[str, pd.Series]:
    """The dates under each format that fits the first cell."""
    first = text.dropna().head(1)
    formats = [date_format] if date_format else ["ISO8601", *_formats(first.iloc[0])]
    fitting = [f for f in formats if pd.to_datetime(first, format=f, errors="coerce", utc=True).notna().all()]
    fitting = fitting[:1] if fitting[:1] == ["ISO8601"] else fitting
    return {f: pd.to_datetime(text, format=f, errors="coerce", utc=True) for f in fitting}


def parse_time(column: pd.Series, place: Place, date_format: str | None) -> tuple[np.ndarray, bool]:
    """The time of each row, and whether it is a date or a duration, which is given in seconds."""
    if (empty := column.isna().to_numpy()).any():
        raise InputError(f"{place(int(empty.argmax()))}: the time ({column.name!r}) is empty or unreadable")
    if types.is_float_dtype(column):
        compact = column.between(19000101, 21001231).all() and (column % 1 == 0).all()  # such as 20240131
        if not date_format and not (
            compact and pd.to_datetime(as_text(column), format="%Y%m%d", errors="coerce").notna().all()
        ):
            return column.to_numpy(), False
        column = as_text(column)
    if is_text(column) and column.str.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?").all():
        column = pd.to_timedelta(column)
    if is_text(column):
        readings = _readings(column, date_format)
        whole = {f: dates for f, dates in readings.items() if dates.notna().all()}
        if not whole:
            row = max((int(dates.isna().to_numpy().argmax()) for dates in readings.values()), default=0)
            raise InputError(
                f"{place(row)}: {column.iloc[row]!r} in column {column.name!r} is neither a number nor a date like the "
                "others; mend it, or pass date_format= (--date-format)"
            )
        (one, dates), *others = whole.items()
        for other, rival in others:
            if (differs := (dates != rival).to_numpy()).any():
                row = int(differs.argmax())
                raise InputError(
                    f"{place(row)}: the date {column.iloc[row]!r} can be read two ways; pass date_format= "
                    f"(--date-format) as {one!r} or {other!r}"
                )
        column = dates
    return (column - column.min()).dt.total_seconds().to_numpy(), True
