"""Recognising a historian's rows of time, tag and value, and where they name the machine."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.layouts.patterns import UNIT, find_name_pattern, have_two_parts, suggest_name_pattern
from rul_predictors.reading.log import Log
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_labels
from rul_predictors.support.wording import listing


def find_tag_columns(table: Table, request: Request) -> tuple[str, ...]:
    """Find the columns of the tag and its value.

    Args:
        table: The table, not yet parsed.
        request: What is settled.

    Returns:
        Both columns, or neither if this is not a table of tags.
    """
    if request.options.tags is not None:
        return table.find_all(request.options.tags)
    trained = request.schema.tags
    if trained is not None and all(table.find(name) for name in trained):
        return table.find_all(trained)

    columns = request.open_columns(table)
    values = names.matching(columns, names.VALUE)
    tags = [name for name in names.matching(columns, names.TAG) if values and _may_hold_tags(table, name, request)]
    if not tags:
        return ()
    if len(values) > 1 or len(tags) > 1:
        raise InputError(
            f"{table.source} looks like rows of time, tag and value, but the tag could be {listing(tags)} and the "
            f"value {listing(values)}. Name both with tags= (--tags TAG VALUE), or pass 'none'"
        )
    return tags[0], values[0]


def _may_hold_tags(table: Table, name: str, request: Request) -> bool:
    """A column such as `name` or `sensor` may just as well name the units, if nothing else does."""
    rows_by_tag = table.cells[name].value_counts()
    if not 1 < len(rows_by_tag) < len(table):
        return False
    says_tag = names.is_named(name, "tag.*") or request.options.name_pattern is not None
    has_unit = request.options.unit is not None or find_unit_beside(table, name, request) or len(table.parts) > 1
    are_logged_together = 2 * rows_by_tag.nunique() <= len(rows_by_tag)  # One machine's tags have as many rows each.
    return bool(says_tag or has_unit or are_logged_together)


def _distinct(table: Table, name: str) -> list[str]:
    return list(as_labels(table.cells[name]).dropna().unique())


def find_unit_beside(table: Table, tag: str, request: Request) -> str | None:
    """Find the machine's column by its name alone, since in a table of tags each time repeats.

    Args:
        table: The table of tags.
        tag: Its tag column.
        request: What is settled.

    Returns:
        The one column that is named like a unit and does not number the rows, or None.
    """
    columns = [name for name in table.names if name in (*request.open_columns(table), *(request.schema.unit or ()))]
    found = [
        name for name in names.matching(columns, names.ANY_UNIT) if name != tag and not table.cells[name].is_unique
    ]
    return found[0] if len(found) == 1 else None


def leave_out_tag_details(table: Table, tag: str, value: str, request: Request, ledger: Ledger) -> Table:
    """Leave out the columns that only describe the tag, such as the unit that it is measured in.

    Args:
        table: The table of tags.
        tag: Its tag column.
        value: Its value column.
        request: What is settled.
        ledger: Is told of them.

    Returns:
        The table without them.
    """
    codes, _ = pd.factorize(table.cells[tag], use_na_sentinel=False)
    first_rows = np.unique(codes, return_index=True)[1]
    details = []
    for name in request.open_columns(table):
        if name in (tag, value) or names.is_named(name, f"{names.ANY_TIME}|{names.MAY_TELL_OF_FAILURE}"):
            continue
        cells, distinct = pd.factorize(table.cells[name], use_na_sentinel=False)
        if len(distinct) > 1 and (cells == cells[first_rows][codes]).all():
            ledger.left_out[name] = "it only describes the tag"
            details.append(name)
    return replace(table, cells=table.cells.drop(columns=details))


def find_tag_pattern(table: Table, tag: str, request: Request, ledger: Ledger) -> str | None:
    """Find how the tags name the machines, if no column tells machines apart.

    Args:
        table: The table of tags.
        tag: Its tag column.
        request: What is settled.
        ledger: Has the columns that only describe the tag.

    Returns:
        The pattern, "none" if the user says that there is none, or None.

    Raises:
        InputError: If they may name machines, and it is unclear how.
    """
    options, trained = request.options, request.schema
    tags = _distinct(table, tag)
    if options.name_pattern is not None:
        return options.name_pattern
    if set(trained.sensors) & set(tags):
        return None
    if trained.name_pattern is not None:
        return trained.name_pattern
    unit_columns = [name for name in names.matching(table.names, names.ANY_UNIT) if name != tag]
    if options.unit is not None or any(1 < table.cells[name].nunique() < len(table) for name in unit_columns):
        return None

    has_one_name = any(table.cells[name].nunique() == 1 for name in unit_columns)  # The machine's, or its logger's.
    if not has_one_name and (pattern := find_name_pattern(tags)):
        return pattern
    likely = suggest_name_pattern(tags)
    follow_machines = [name for name in names.matching(ledger.left_out, names.CLEAR_UNIT) if names.plain(name) != UNIT]
    is_unnamed = not has_one_name and len(table.parts) == 1
    are_numbered = all(re.search(r"\d", text) for text in tags)
    if likely or follow_machines or (is_unnamed and (are_numbered or have_two_parts(tags))):
        raise InputError(
            f"{table.source}: the tags ({listing(tags, 4)}) may be those of several machines. Say how they name the "
            f"machine with name_pattern= (--name-pattern), such as {likely or '{unit}.{sensor}'!r}, or pass 'none' for "
            "one machine"
        )
    return None


def ask_if_units_are_tags(log: Log, request: Request) -> None:
    """Stop if a table under headings that are not known has "units" such as P01.temp and P01.vib, with one reading.

    Args:
        log: The rows, as they were understood.
        request: What is settled.
    """
    options = request.options
    is_settled = options.unit is not None or options.files or log.schema.tags is not None or request.schema.sensors
    readings = list(log.readings.select_dtypes(float))
    if is_settled or len(readings) != 1 or not find_name_pattern(log.machines, least_sensors=2):
        return
    if log.schema.unit:
        advice = f"tags= (--tags {log.schema.unit[0]} {readings[0]}); if they are units, name their column with --unit"
    else:
        advice = f"--file-pattern '{{tag}}' and --tags tag {readings[0]}; if they are units, pass --files units"
    raise InputError(
        f"{log.table.source}: are {listing(log.machines, 4)} units, or the tags of fewer machines? If they are tags, "
        f"pass {advice}"
    )
