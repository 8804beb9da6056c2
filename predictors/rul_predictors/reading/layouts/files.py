"""What several files are: a unit each, or parts of one log, such as its days."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.clocks import DATES, DAY, Clock
from rul_predictors.reading.layouts.patterns import take_apart
from rul_predictors.reading.table import TEXT, Table
from rul_predictors.support.wording import listing

UNITS, PARTS = "units", "parts"
_DATED_NAME = re.compile(
    r"(?i)(19|20)\d\d[-_./]?[01]\d|\d\d[-_.]\d\d[-_.](19|20)\d\d|(?<![a-z])(day|week|month|part)[-_ ]?\d"
)


def add_file_columns(table: Table, pattern: str, is_named: bool) -> tuple[Table, list[str]]:
    """Make columns of the files' names.

    Args:
        table: The rows of all the files.
        pattern: Such as "{site}_{unit}_{}".
        is_named: Whether the user gave the pattern for this table. If it is the model's, a table that already has the
            columns needs no such names.

    Returns:
        The table with the new columns first, and their names.

    Raises:
        InputError: If a file's name does not match, or the table has such a column.
    """
    wanted = [name for name in re.findall(r"\{([^{}]*)\}", pattern) if name]
    if not is_named and all(name in table.cells for name in wanted):
        return table, []
    if taken := [name for name in wanted if name in table.cells]:
        raise InputError(f"{table.source} already has a column {taken[0]!r}; use another name in file_pattern")
    fields = []
    for part in table.parts:
        found = take_apart(part, pattern)
        if found is None:
            raise InputError(f"{table.source}: the name {part!r} does not match file_pattern {pattern!r}")
        fields.append(found)
    added = pd.DataFrame(fields, dtype=TEXT).take(table.part).reset_index(drop=True)
    return replace(table, cells=pd.concat([added, table.cells], axis=1)), list(added)


def what_files_are(table: Table, clock: Clock | None) -> str:
    """Find whether files with no unit column are units or parts.

    They are parts only if their names are dates or numbered days, and each takes up where the last left off.

    Args:
        table: The rows of several files.
        clock: Their times, if they have any.

    Returns:
        `UNITS` or `PARTS`.

    Raises:
        InputError: If there is evidence for both.
    """
    # Units may be named after the day of their test too. So only names that differ in nothing else count.
    without_digits = {re.sub(r"\d+", "", part) for part in table.parts}
    names_are_dates = len(without_digits) == 1 and all(_DATED_NAME.search(part) for part in table.parts)
    follow_on = within_days = in_turn = False
    if clock is not None:
        spans = pd.Series(clock.values).groupby(table.part).agg(["min", "max"]).sort_values("min")
        lengths = (spans["max"] - spans["min"]).to_numpy()
        gaps = spans["min"].to_numpy()[1:] - spans["max"].to_numpy()[:-1]
        steps = np.abs(np.diff(clock.values))[np.diff(table.part) == 0]
        in_turn = bool(len(gaps) and (gaps >= -0.1 * lengths[1:]).all())  # Exports may overlap a little.
        follow_on = in_turn and (len(steps) == 0 or np.median(gaps) <= 1.5 * np.nanmedian(steps))
        within_days = in_turn and clock.kind == DATES and lengths.max() <= DAY

    if names_are_dates and (follow_on or within_days):
        return PARTS
    if names_are_dates or follow_on:
        seen = "are named like the days of one log" if names_are_dates else "each take up where the last left off"
        raise InputError(
            f"{table.source}: the files ({listing(table.parts, 3)}) {seen}. Pass files='parts' (--files parts) if they "
            "are one machine's log, or files='units' (--files units) if each is a unit"
        )
    return UNITS
