"""Tables that have a column for each unit, or for each sensor of each unit."""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.formats import limits
from rul_predictors.reading.layouts.patterns import SENSOR, UNIT, find_name_pattern, take_apart
from rul_predictors.reading.table import TEXT, Ledger, Table
from rul_predictors.support.wording import listing

WHOLE_HEADING = "{unit}"
_MIN_UNITS = 3


def find_wide_pattern(table: Table, headings: list[str]) -> str | None:
    """Find whether a table with no unit column has its units side by side.

    The evidence is that its columns end on different rows, as lives do.

    Args:
        table: The table, with its numbers parsed.
        headings: Its numeric columns, other than the time.

    Returns:
        How the headings name the units, or None if they do not.

    Raises:
        InputError: If the headings read like units' names, but the columns do not end as lives do.
    """
    if len(headings) < _MIN_UNITS:
        return None
    pattern = find_name_pattern(headings) or WHOLE_HEADING
    columns_of = _columns_by_unit(headings, pattern)
    spans = set()
    for columns in columns_of.values():
        rows = np.flatnonzero(table.cells[list(columns.values())].notna().any(axis=1))
        spans.add((rows[0], rows[-1]) if len(rows) else None)
    end_apart = len(spans) >= max(2, len(columns_of) / 2)

    are_numbered_alike = len({re.sub(r"\d+|\b[A-Z]$", "", unit) for unit in columns_of}) == 1
    are_things = all(names.is_named(unit, rf"({names.THINGS}) ?\w*") for unit in columns_of)
    are_sensors = any(names.is_named(unit, r"(s|sensor|ch|channel|x|v|column|temp|vib) ?\d+") for unit in columns_of)
    if end_apart and (are_things or (are_numbered_alike and not are_sensors)):
        return pattern
    if are_things or (end_apart and len(spans) >= _MIN_UNITS):
        raise InputError(
            f"{table.source} has no unit column, and its headings ({listing(headings, 4)}) may be those of several "
            f"units. If they are, pass name_pattern={pattern!r} (--name-pattern); if they are one unit's sensors, pass "
            "'none'"
        )
    return None


def stack_units(table: Table, headings: list[str], pattern: str, ledger: Ledger) -> Table:
    """Put the units that lie side by side one below another, with their names in a new column "unit".

    Args:
        table: The table, with its numbers parsed.
        headings: The columns that may belong to a unit. Any other, or one that does not match, is shared by them all.
        pattern: How the headings name the units.
        ledger: Is told of the new count of rows.

    Returns:
        The table. A unit has only the rows in which it has a value.
    """
    columns_of = _columns_by_unit(headings, pattern)
    if not columns_of:
        raise InputError(f"{table.source}: no heading matches {pattern!r}; they are {listing(headings, 5)}")
    own = {heading for columns in columns_of.values() for heading in columns.values()}
    shared = [name for name in table.names if name not in own]
    sensors = {sensor for columns in columns_of.values() for sensor in columns}
    if clash := set(shared) & {UNIT, *sensors}:
        raise InputError(
            f"{table.source} already has a column {clash.pop()!r}, which {pattern!r} would make; rename it"
        )

    rows_by_unit = []
    readings_by_unit = []
    for unit, columns in columns_of.items():
        readings = table.cells[list(columns.values())].set_axis(list(columns), axis=1).dropna(how="all")
        if readings.empty:
            ledger.left_out |= dict.fromkeys(columns.values(), "it is empty")
        rows_by_unit.append(readings.index.to_numpy())
        readings_by_unit.append(readings.assign(**{UNIT: pd.Series(unit, readings.index, TEXT)}))
    rows = np.concatenate(rows_by_unit)
    limits.check_size(table.source, len(rows), len(shared) + len(sensors))

    unused = len(table) - len(np.unique(rows))
    ledger.rows += len(rows) + unused - len(table)
    ledger.drop(unused, "no unit has a value in them")
    ledger.note(f"{len(own):,} columns became {len(columns_of):,} units, by their headings")
    stacked = replace(table, cells=table.cells[shared]).take(rows)
    return replace(stacked, cells=pd.concat([stacked.cells, pd.concat(readings_by_unit, ignore_index=True)], axis=1))


def _columns_by_unit(headings: list[str], pattern: str) -> dict[str, dict[str, str]]:
    """Return each unit's headings, by the name of their sensor."""
    columns_of: dict[str, dict[str, str]] = defaultdict(dict)
    for heading in headings:
        if fields := take_apart(heading, pattern):
            sensor = fields.get(SENSOR, "value")
            if twin := columns_of[fields[UNIT]].get(sensor):
                raise InputError(f"{twin!r} and {heading!r} are the same under {pattern!r}; add {{sensor}} to it")
            columns_of[fields[UNIT]][sensor] = heading
    return columns_of
