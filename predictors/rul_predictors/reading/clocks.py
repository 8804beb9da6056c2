"""From a column of numbers, dates or durations to a clock, never guessing between two readings."""

import re
import warnings
from itertools import product
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from rul_predictors.errors import InputError
from rul_predictors.reading.table import TEXT, Ledger, Table, as_text, is_text
from rul_predictors.support.indexing import spread_evenly

NUMBERS, DATES, DURATIONS = "numbers", "dates", "durations"
DAY = 86_400 * 10**6  # In microseconds.

_ISO = "ISO8601"
_DURATION = r"((\d+ days?,? )?\d+:\d\d(:\d\d(\.\d+)?)?)"
_ZONE = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[-+]\d\d:?(?:\d\d)?)$"
_LIKE_A_DATE = r"\d+[-/.: ,]+\w+[-/.: ,]+\d|[A-Z][a-z]{2,8}\.? \d\d?,? \d{4}"
_TIMES_OF_DAY = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
_EXAMPLES = 9  # The cells from which formats are guessed. One may be mistyped.


class Clock(NamedTuple):
    """The time of each of a table's rows.

    Attributes:
        kind: `NUMBERS`, `DATES` or `DURATIONS`.
        values: The numbers, or else microseconds, which float64 holds exactly. NaN if unreadable. Shape (rows,).
        zone_offsets: If the dates had time zones, and so became UTC: each row's local time less that. Shape (rows,).
        date_format: The format that the dates were read by, if they were text and not ISO 8601.
    """

    kind: str
    values: np.ndarray
    zone_offsets: np.ndarray | None = None
    date_format: str | None = None

    def take(self, rows: np.ndarray) -> Self:
        """Pick some of the rows, by their positions."""
        offsets = None if self.zone_offsets is None else self.zone_offsets[rows]
        return self._replace(values=self.values[rows], zone_offsets=offsets)

    def as_logged(self) -> pd.Index:
        """Give the times for users to see: as numbers, dates or durations."""
        if self.kind == NUMBERS:
            return pd.Index(self.values)
        microseconds = self.values.astype(np.int64)
        if self.kind == DURATIONS:
            return pd.TimedeltaIndex(microseconds.view("timedelta64[us]"))
        return pd.DatetimeIndex(microseconds.view("datetime64[us]"), tz=None if self.zone_offsets is None else "UTC")


class DateFormats(NamedTuple):
    """What is known of how dates are written.

    Attributes:
        named: The format that the user named.
        usual: The format to take if the dates read in two ways.
    """

    named: str | None = None
    usual: str | None = None


def holds_dates(column: pd.Series) -> bool:
    """Tell whether a column is typed as dates or durations, or its first cells read as dates."""
    if not is_text(column):
        return not types.is_numeric_dtype(column)
    examples = _first_cells(column, _EXAMPLES)
    examples = examples[examples.str.contains(_LIKE_A_DATE)]
    return len(examples) > 0 and any(_parse(examples, form).notna().any() for form in _likely_formats(examples))


def holds_durations(column: pd.Series) -> bool:
    """Tell whether a column is typed as durations, or mostly reads like "37:15:00"."""
    if not is_text(column):
        return types.is_timedelta64_dtype(column)
    examples = _first_cells(column, 100)
    return bool(2 * examples.str.fullmatch(_DURATION).sum() > len(examples))


def _first_cells(column: pd.Series, count: int) -> pd.Series:
    cells = column.dropna() if column.head(count).hasnans else column
    return cells.head(count).astype(TEXT)


def read_clock(table: Table, names: tuple[str, ...], formats: DateFormats, ledger: Ledger) -> Clock:
    """Read the time of each row.

    Args:
        table: The table, with its numbers parsed.
        names: The time column, or the columns of a date and a time of day.
        formats: How dates are written.
        ledger: Is told of rows whose time is empty or unreadable.

    Returns:
        The clock.

    Raises:
        InputError: If the dates can be read in two ways.
    """
    clocks = [_read_column(table, name, formats, ledger) for name in names]
    if len(clocks) == 1:
        return clocks[0]
    by_kind = {clock.kind: clock for clock in clocks}
    if set(by_kind) != {DATES, DURATIONS}:
        raise InputError(f"{table.source}: of two time columns, one must hold dates and one times of day like 14:30")
    return by_kind[DATES]._replace(values=by_kind[DATES].values + by_kind[DURATIONS].values)


def _read_column(table: Table, name: str, formats: DateFormats, ledger: Ledger) -> Clock:
    column = table.cells[name]
    if types.is_float_dtype(column) and not formats.named and not _holds_compact_dates(column):
        clock = Clock(NUMBERS, column.to_numpy())
    elif types.is_float_dtype(column) or is_text(column):
        codes, distinct = pd.factorize(column)  # Machines share their dates, so each is parsed only once.
        clock = _read_text(as_text(pd.Series(distinct)), codes, table, formats)
    elif isinstance(column.dtype, pd.DatetimeTZDtype):
        values = _microseconds(column)
        clock = Clock(DATES, values, zone_offsets=_microseconds(column.dt.tz_localize(None)) - values)
    else:
        clock = Clock(DURATIONS if types.is_timedelta64_dtype(column) else DATES, _microseconds(column))

    def fault(row: int) -> str:
        if pd.isna(column.iloc[row]):
            return f"the time ({name!r}) is empty or unreadable"
        return (
            f"{str(column.iloc[row])!r} in column {name!r} is neither a number nor a date like the others; mend it, or "
            "pass date_format= (--date-format)"
        )

    ledger.blame(table, np.flatnonzero(np.isnan(clock.values)), fault)
    return clock


def _holds_compact_dates(column: pd.Series) -> bool:
    """Tell whether numbers are all dates such as 20240131."""
    known = column.dropna()
    if known.empty or not known.between(19000101, 21001231).all() or (known % 1 != 0).any():
        return False
    return bool(_parse(as_text(known.drop_duplicates()), "%Y%m%d").notna().all())


def _read_text(distinct: pd.Series, codes: np.ndarray, table: Table, formats: DateFormats) -> Clock:
    """Read a column from its distinct texts and each row's position among them, which is -1 if it is empty."""

    def by_row(times: pd.Series) -> np.ndarray:
        return np.append(_microseconds(times), np.nan)[codes]

    if holds_durations(distinct) and not formats.named:
        with_seconds = distinct.str.replace(r"^(\d+:\d\d)$", r"\1:00", regex=True)
        is_duration = distinct.str.fullmatch(_DURATION)
        return Clock(DURATIONS, by_row(pd.to_timedelta(with_seconds.where(is_duration), errors="coerce")))

    readings = _try_formats(distinct, formats)
    if not readings:
        return Clock(DATES, np.full(len(codes), np.nan))
    chosen = _choose_format(readings, distinct, codes, table, formats)
    values = by_row(readings[chosen])

    zone_offsets = None
    if distinct.str.fullmatch(f".*{_ZONE}").any():
        local_times = _parse(distinct.str.replace(_ZONE, r"\1", regex=True), re.sub(" ?%[zZ]", "", chosen))
        zone_offsets = np.nan_to_num(by_row(local_times) - values)
    return Clock(DATES, values, zone_offsets, date_format=None if chosen == _ISO else chosen)


def _try_formats(distinct: pd.Series, formats: DateFormats) -> dict[str, pd.Series]:
    """Return the dates by each format that reads any. ISO 8601 is always tried, as logs and events may differ."""
    examples = distinct.iloc[spread_evenly(np.arange(len(distinct)), _EXAMPLES)].dropna()
    likely = [formats.named, _ISO] if formats.named else [*_likely_formats(examples), formats.usual]
    readings = {}
    for form in dict.fromkeys(form for form in likely if form):
        if _parse(examples, form).notna().any():
            readings[form] = _parse(distinct, form)
            if readings[form].notna().all() and form in (_ISO, formats.named):
                break
    return readings


def _choose_format(
    readings: dict[str, pd.Series], distinct: pd.Series, codes: np.ndarray, table: Table, formats: DateFormats
) -> str:
    """Pick the format that reads the most rows. If several do, they must agree, unless one is known to be right."""
    rows_by_text = np.bincount(codes[codes >= 0], minlength=len(distinct))
    rows_read = {form: rows_by_text[dates.notna()].sum() for form, dates in readings.items()}
    best = [form for form in readings if rows_read[form] == max(rows_read.values())]
    for form in (formats.named, _ISO, formats.usual):
        if form in best:
            return str(form)

    chosen, *rivals = best
    for rival in rivals:
        differs = (readings[rival] != readings[chosen]).to_numpy() & readings[chosen].notna().to_numpy()
        if differs.any():
            row = int((codes == differs.argmax()).argmax())
            raise InputError(
                f"{table.place(row)}: the date {distinct.iloc[differs.argmax()]!r} can be read two ways; pass "
                f"date_format= (--date-format) as {chosen!r} or {rival!r}"
            )
    return chosen


def _likely_formats(examples: pd.Series) -> list[str]:
    """List the formats that pandas finds in some cells, with the day first and the month first, and short years."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # It is about `dayfirst`, which is tried both ways.
        guessed = [guess_datetime_format(text, dayfirst=first) for text in examples for first in (False, True)]
    if not any(guessed):
        days = [mark.join([*order, "%y"]) for mark in "/.-" for order in (("%d", "%m"), ("%m", "%d"))]
        guessed = [day + time for day, time in product([*days, "%d-%b-%y", "%d %b %y"], _TIMES_OF_DAY)]
    year_then_day = ("%Y-%d", "%Y/%d", "%Y.%d", "%Y%d")  # Nobody writes that.
    return [_ISO, *(form for form in dict.fromkeys(guessed) if form and not form.startswith(year_then_day))]


def _parse(text: pd.Series, form: str) -> pd.Series:
    try:
        return pd.to_datetime(text.astype(TEXT), format=form, errors="coerce", utc=True, cache=False)
    except ValueError as error:
        raise InputError(f"date_format {form!r} cannot be used: {error}") from None


def _microseconds(times: pd.Series) -> np.ndarray:
    values = pd.Index(times).as_unit("us").asi8.astype(float)
    values[times.isna().to_numpy()] = np.nan
    return values
