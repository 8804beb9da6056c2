"""Tables that have a column for each unit, or for each sensor of each unit."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.formats import limits
from rul_predictors.reading.layouts.files import are_named_by_date
from rul_predictors.reading.layouts.patterns import UNIT, find_name_pattern, split_name, suggest_name_pattern
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import TEXT, Ledger, Table
from rul_predictors.settings.reading import NONE
from rul_predictors.support.wording import listing

WHOLE_HEADING = "{unit}"
_MIN_UNITS = 3


def find_wide_pattern(table: Table, request: Request) -> str | None:
    """Find whether a table has its units side by side.

    The evidence is that its headings name machines, and that their columns end on different rows, as lives do.

    Args:
        table: The table, with its numbers parsed.
        request: What is settled.

    Returns:
        How the headings name the units, or None if they do not.

    Raises:
        InputError: If there is only some of that evidence.
    """
    options, trained = request.options, request.schema
    if options.name_pattern is not None:
        return None if options.name_pattern == NONE else options.name_pattern
    if trained.sensors:
        return _pattern_for_model(table, request)
    has_unit = options.unit is not None or names.matching(request.open_columns(table), names.ANY_UNIT)
    if has_unit or (len(table.parts) > 1 and not are_named_by_date(table.parts)):
        return None
    headings = _headings(table, request)
    if len(headings) < _MIN_UNITS:
        return None

    with_sensors = suggest_name_pattern(headings)
    pattern = with_sensors or find_name_pattern(headings) or WHOLE_HEADING
    columns_of = _columns_by_unit(headings, pattern)
    spans = set()
    for columns in columns_of.values():
        rows = np.flatnonzero(table.cells[list(columns.values())].notna().any(axis=1))
        spans.add((rows[0], rows[-1]) if len(rows) else None)
    end_apart = len(spans) >= max(_MIN_UNITS, len(columns_of) / 2)
    name_machines = with_sensors or all(names.is_named(unit, rf"({names.THINGS}) ?\w*") for unit in columns_of)
    if end_apart and name_machines:
        return pattern
    if end_apart or name_machines:
        raise InputError(
            f"{table.source} has no unit column, and its headings ({listing(headings, 4)}) may be those of several "
            f"units. If they are, pass name_pattern={pattern!r} (--name-pattern); if they are one unit's sensors, pass "
            "'none'"
        )
    return None


def _pattern_for_model(table: Table, request: Request) -> str | None:
    """Return the pattern under which a table has a model's sensors, unless it has them as it stands."""
    trained = request.schema
    if all(name in table.cells for name in trained.sensors):
        return None
    headings = _headings(table, request)
    for pattern in (trained.name_pattern, suggest_name_pattern(headings)):
        if pattern is not None and pattern != NONE:
            sensors = {sensor for columns in _columns_by_unit(headings, pattern).values() for sensor in columns}
            if sensors & set(trained.sensors):
                return pattern
    return None


def _headings(table: Table, request: Request) -> list[str]:
    """List the numeric columns that may belong to a unit: all that have no other use, and are not the time."""
    headings = [name for name in request.open_columns(table) if table.cells[name].dtype == float]
    if request.options.time is not None or request.schema.time is not None:
        return headings
    clocks = names.matching(headings, names.ANY_TIME)
    if not clocks and headings and (table.cells[headings[0]].diff()[1:] == 1).all():
        clocks = headings[:1]
    return [name for name in headings if name not in clocks]


def stack_units(table: Table, pattern: str, request: Request, ledger: Ledger) -> Table:
    """Put the units that lie side by side one below another, with their names in a new column "unit".

    Args:
        table: The table, with its numbers parsed.
        pattern: How the headings name the units. A column that does not match is shared by them all.
        request: What is settled.
        ledger: Is told of the new count of rows.

    Returns:
        The table. A unit has only the rows in which it has a value.
    """
    headings = _headings(table, request)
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
        if pair := split_name(heading, pattern):
            unit, sensor = pair
            if twin := columns_of[unit].get(sensor):
                raise InputError(f"{twin!r} and {heading!r} are the same under {pattern!r}; add {{sensor}} to it")
            columns_of[unit][sensor] = heading
    return columns_of
