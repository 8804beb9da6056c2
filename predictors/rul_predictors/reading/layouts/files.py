"""What several files are: a unit each, or parts of one log, such as its days."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.clocks import DATES, DAY, Clock
from rul_predictors.reading.formats.sources import LIST
from rul_predictors.reading.layouts.patterns import fields_of, take_apart
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import TEXT, Table
from rul_predictors.settings.reading import PARTS, UNITS
from rul_predictors.support.wording import listing

_DATED_NAME = re.compile(
    r"(?i)(19|20)\d\d[-_./]?[01]\d|\d\d[-_.]\d\d[-_.](19|20)\d\d|(?<![a-z])(day|week|month)[-_ ]?\d"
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
    wanted = [name for name in fields_of(pattern) if name]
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


def are_named_by_date(parts: list[str]) -> bool:
    """Tell whether files' names are dates or numbered days, and differ in nothing else."""
    without_digits = {re.sub(r"\d+", "", part) for part in parts}
    return len(without_digits) == 1 and all(_DATED_NAME.search(part) for part in parts)


def what_files_are(table: Table, clock: Clock | None, in_training: str | None) -> str:
    """Find whether files with no unit column are units or parts.

    They are parts only if their names are dates, each takes up where the last left off, and most are alike in length.
    Tests that ran in turn on one rig differ in length.

    Args:
        table: The rows of several files.
        clock: Their times, if they have any.
        in_training: What the model's files were. It decides where there is evidence for both.

    Returns:
        `UNITS` or `PARTS`.

    Raises:
        InputError: If there is evidence for both, and no model.
    """
    has_dated_names = are_named_by_date(table.parts)
    follow_on = clock is not None and _follow_on(table, np.zeros(len(table), int), clock, has_dated_names)
    if not has_dated_names and not follow_on:
        return UNITS
    rows = np.bincount(table.part)
    are_alike = len(rows) <= 2 or np.mean(np.abs(rows - np.median(rows)) <= 0.07 * np.median(rows)) >= 0.5
    if has_dated_names and follow_on and are_alike:
        return PARTS
    if in_training is None:
        raise _question(table, has_dated_names)
    return in_training


def files_name_units(table: Table, machine: np.ndarray, clock: Clock | None, request: Request) -> bool:
    """Find whether each file is a unit, although the files have a unit column.

    Args:
        table: The rows of several files.
        machine: Each row's machine, by that column. Shape (rows,).
        clock: Their times, if they have any.
        request: What is settled.

    Returns:
        True if the column only numbers each file, or names the rig on which each was a test of its own.

    Raises:
        InputError: If it is unclear.
    """
    if request.options.files is not None:
        return request.options.files == UNITS
    pairs = pd.DataFrame({"file": table.part, "machine": machine}).drop_duplicates()
    if pairs["file"].duplicated().any() or request.wants_events:  # Events name the machines as the column does.
        return False
    one_file_per_machine = not pairs["machine"].duplicated().any()
    if one_file_per_machine:
        return table.source != LIST  # The frames of a list have no names of their own.

    has_dated_names = all(_DATED_NAME.search(part) for part in table.parts)
    if clock is not None and _follow_on(table, machine, clock, has_dated_names):
        return False
    if has_dated_names and request.schema.files is None:
        raise _question(table, has_dated_names)
    return True


def _follow_on(table: Table, machine: np.ndarray, clock: Clock, has_dated_names: bool) -> bool:
    """Tell whether each of a machine's files takes up where the last left off, or is one day of its log."""
    spans = pd.Series(clock.values).groupby([machine, table.part]).agg(["min", "max"]).sort_values("min")
    lengths = spans["max"] - spans["min"]
    gaps = (spans["min"] - spans["max"].groupby(level=0).shift()).dropna()
    if gaps.empty or (gaps < -0.5 * lengths[gaps.index]).any():  # Exports may overlap, but not for the most part.
        return False
    rows = pd.DataFrame({"machine": machine, "file": table.part, "time": clock.values}).sort_values("time")
    steps = rows.groupby(["machine", "file"])["time"].diff()
    are_days = has_dated_names and clock.kind == DATES and lengths.max() <= DAY
    return bool(are_days or not (steps > 0).any() or gaps.median() <= 1.5 * steps[steps > 0].median())


def _question(table: Table, has_dated_names: bool) -> InputError:
    seen = "are named like the days of a log" if has_dated_names else "each take up where the last left off"
    return InputError(
        f"{table.source}: the files ({listing(table.parts, 3)}) {seen}. Pass files='parts' (--files parts) if they are "
        "parts of a machine's log, or files='units' (--files units) if each is a unit. If their names hold the "
        "machine's, pass file_pattern= (--file-pattern), such as '{unit}/{}'"
    )
