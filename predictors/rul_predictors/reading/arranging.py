"""From a table in any layout to a `Log`."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import Schema
from rul_predictors.reading import names
from rul_predictors.reading.clocks import NUMBERS, Clock, holds_dates, read_clock
from rul_predictors.reading.columns.keys import find_time, find_unit
from rul_predictors.reading.formats.sources import LIST
from rul_predictors.reading.layouts import tags, wide
from rul_predictors.reading.layouts.files import PARTS, UNITS, add_file_columns, what_files_are
from rul_predictors.reading.layouts.patterns import UNIT, check_name_pattern, find_name_pattern, may_name_machines
from rul_predictors.reading.log import Log, name_machines
from rul_predictors.reading.numbers import parse_numbers
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_labels
from rul_predictors.settings.reading import NONE
from rul_predictors.support.wording import listing


def arrange(table: Table, request: Request, wants_dates: bool, ledger: Ledger) -> tuple[Log, Request]:
    """Give a table one row for each machine and time.

    Args:
        table: The cells, as they were saved.
        request: What is settled.
        wants_dates: Whether the time should be a column of dates, if there is one.
        ledger: Is told of all that is done.

    Returns:
        The log, in the table's order of rows, and the request with its columns spelt as the log has them.
    """
    options, known = request.options, request.schema
    schema = Schema(file_pattern=options.file_pattern or known.file_pattern)
    if schema.file_pattern:
        table, added = add_file_columns(table, schema.file_pattern, is_named=bool(options.file_pattern))
        if UNIT in added and options.unit is None:
            request = _with_unit(request, UNIT)
    if options.name_pattern not in (None, NONE):
        check_name_pattern(str(options.name_pattern))
    table = _without_ignored(table, request, ledger)

    tag_columns = tags.find_tag_columns(table, request)
    schema = replace(schema, tags=tag_columns or (None if options.tags is None else ()))
    if tag_columns:
        table, request, schema = _spread_tags(table, request, schema, wants_dates, ledger)
        table = _without_ignored(table, request, ledger)

    saved = table
    table = _parse(table, request, ledger)
    if not tag_columns:
        pattern, headings = _find_wide_layout(table, request)
        schema = replace(schema, name_pattern=pattern or options.name_pattern)
        if pattern:
            saved = table = _without_ignored(wide.stack_units(table, headings, pattern, ledger), request, ledger)
            request = _with_unit(request, UNIT)

    for name in options.ignore or ():
        if name.lower() not in {column.lower() for column in ledger.left_out}:
            table.find_all([name])  # It raises if there was no such column at any stage.
    request = request.for_table(table)
    schema = replace(schema, decimal=table.decimal if table.is_text else None)
    return _identify_rows(table, saved, request, schema, wants_dates, ledger), request


def _with_unit(request: Request, *columns: str) -> Request:
    return replace(request, options=replace(request.options, unit=columns))


def _without_ignored(table: Table, request: Request, ledger: Ledger) -> Table:
    """Drop the columns that the user said to ignore. One that the mark of failure reads stays until it is read."""
    mark = request.options.failure or request.schema.failure or ""
    ignored = [name for name in request.ignored(table) if name not in mark]
    ledger.left_out |= dict.fromkeys(ignored, "you said to ignore it")
    return replace(table, cells=table.cells.drop(columns=ignored))


def _parse(table: Table, request: Request, ledger: Ledger) -> Table:
    options, known = request.options, request.schema
    unit = options.unit if options.unit is not None else known.unit
    if unit is None:
        unit = names.matching(request.open_columns(table), names.CLEAR_UNIT)
    labels = [column for name in (*unit, *known.text) if (column := table.find(name))]
    numeric = [name for name in known.inputs if name not in labels]
    return parse_numbers(table, ledger, options.decimal, known.decimal, text=labels, numeric=numeric)


def _spread_tags(
    table: Table, request: Request, schema: Schema, wants_dates: bool, ledger: Ledger
) -> tuple[Table, Request, Schema]:
    """Give each tag a column. The machine's name is in a column of its own, in the tags, or in the files' names."""
    tag, value = schema.tags or ()
    if request.options.unit is not None:
        table.find_all(request.options.unit)
    others = [name for name in request.open_columns(table) if name not in (tag, value)]
    details = [name for name in others if not names.is_named(name, f"{names.CLEAR_TIME}|{names.LIKELY_TIME}")]
    table = tags.leave_out_tag_details(table, tag, details, ledger)

    pattern = request.options.name_pattern or request.schema.name_pattern
    if pattern is None and not set(request.schema.sensors) & set(table.cells[tag].unique()):
        pattern = _find_tag_pattern(table, tag, request, ledger)
    if pattern not in (None, NONE):
        table = tags.split_tags(table, tag, str(pattern), ledger)
        request = _with_unit(request, UNIT)

    # The values stay as they were saved until each tag has its column, since some tags may be text.
    saved = replace(table, cells=table.cells.drop(columns=[tag, value]))
    parsed = _parse(saved, request, ledger)
    if request.key_columns("unit", parsed) is None:
        by_name = [name for name in request.open_columns(parsed) if not holds_dates(parsed.cells[name])]
        by_name = names.matching(by_name, f"{names.CLEAR_UNIT}|{names.LIKELY_UNIT}")
        if len(by_name) == 1:  # A time repeats for each tag, so the usual evidence for a likely name is lacking.
            request = _with_unit(request, *by_name)
    log = _identify_rows(parsed, saved, request, schema, wants_dates, ledger)
    if not log.schema.time:
        raise InputError(f"{table.source} is a table of tags, but has no time column; name it with time= (--time)")

    table = tags.spread_tags(table, tag, value, tags.Tagged(log.machine, log.clock, log.keys), ledger)
    settled = replace(request.options, unit=log.schema.unit or (), time=log.schema.time, files=log.schema.files)
    return table, replace(request, options=settled), replace(schema, name_pattern=pattern)


def _find_tag_pattern(table: Table, tag: str, request: Request, ledger: Ledger) -> str | None:
    """Find whether the tags name the machines, where no column does."""
    unit_columns = names.matching(table.names, f"{names.CLEAR_UNIT}|{names.LIKELY_UNIT}")
    if request.options.unit is not None or [name for name in unit_columns if name != tag]:
        return None
    labels = list(as_labels(table.cells[tag]).dropna().unique())
    pattern = find_name_pattern(labels)
    of_machines = [name for name in names.matching(ledger.left_out, names.CLEAR_UNIT) if names.plain(name) != UNIT]
    if pattern is None and (of_machines or (len(table.parts) == 1 and may_name_machines(labels))):
        raise InputError(
            f"{table.source}: the tags ({listing(labels, 4)}) may be those of several machines. Say how they name the "
            "machine with name_pattern= (--name-pattern), such as '{unit}.{sensor}', or pass 'none' for one machine"
        )
    return pattern


def _find_wide_layout(table: Table, request: Request) -> tuple[str | None, list[str]]:
    """Return how the headings name the units, if they do, and the columns that may belong to a unit."""
    options, known = request.options, request.schema
    pattern = options.name_pattern
    if pattern is None and known.tags is None and not all(name in table.cells for name in known.sensors):
        pattern = known.name_pattern
    if pattern == NONE:
        return None, []

    columns = request.open_columns(table)
    if pattern is None:
        has_unit = options.unit is not None or known.unit is not None or len(table.parts) > 1
        if has_unit or known.sensors or names.matching(columns, f"{names.CLEAR_UNIT}|{names.LIKELY_UNIT}"):
            return None, []

    time = request.key_columns("time", table)
    headings = [name for name in columns if table.cells[name].dtype == float and name not in (time or ())]
    if time is None:
        clocks = names.matching(headings, f"{names.CLEAR_TIME}|{names.LIKELY_TIME}")
        if not clocks and headings and (table.cells[headings[0]].diff()[1:] == 1).all():
            clocks = headings[:1]
        headings = [name for name in headings if name not in clocks]
    return pattern or wide.find_wide_pattern(table, headings), headings


def _identify_rows(
    table: Table, saved: Table, request: Request, schema: Schema, wants_dates: bool, ledger: Ledger
) -> Log:
    """Find each row's machine and time. `saved` is the table before its numbers were parsed, in which 007 is not 7."""
    columns = request.open_columns(table)
    time = request.key_columns("time", table)
    unit = _settled_unit(table, request)
    found_unit = find_unit(table, columns, time) if unit is None else None
    if found_unit:
        unit = (found_unit,)

    machine, machines = name_machines(saved, unit) if unit else (table.part, table.parts)
    if time is None:
        others = [name for name in columns if name != found_unit]
        time = find_time(table, others, np.maximum(machine, 0), wants_dates) or None
    clock = read_clock(table, time, request.date_formats, ledger) if time else None

    files = request.options.files
    has_files = len(table.parts) > 1
    if has_files and found_unit and _files_name_units(table, machine, clock, request):
        ledger.left_out[found_unit] = "the files' names name the units"
        table = replace(table, cells=table.cells.drop(columns=found_unit))
        unit, files = None, UNITS
    if not unit:
        files = files or request.schema.files or (what_files_are(table, clock) if has_files else None)
        machine, machines = table.part, table.parts
        if has_files and files == PARTS:
            machine, machines = np.zeros(len(table), int), [Path(table.source).stem]
    ledger.blame(table, np.flatnonzero(machine < 0), lambda _: f"the unit ({listing(unit or ())}) is empty")

    if clock is None:
        clock = Clock(NUMBERS, pd.Series(machine).groupby(machine).cumcount().to_numpy(float) + 1)
    schema = replace(schema, unit=unit, time=time, files=files, date_format=clock.date_format)
    return Log(table=table, machines=list(machines), machine=machine, clock=clock, schema=schema)


def _settled_unit(table: Table, request: Request) -> tuple[str, ...] | None:
    """Return the unit's columns, as `Request.key_columns` does. In a folder, the files' names may stand in for them."""
    known = request.schema.unit
    lacks_known = known and not any(table.find(name) for name in known)
    if lacks_known and request.options.unit is None and len(table.parts) > 1:
        others = names.matching(request.open_columns(table), f"{names.CLEAR_UNIT}|{names.LIKELY_UNIT}")
        if not others:
            return ()
    return request.key_columns("unit", table)


def _files_name_units(table: Table, machine: np.ndarray, clock: Clock | None, request: Request) -> bool:
    """Tell whether each file is a unit, although the files have a unit column."""
    if request.options.files is not None:
        return request.options.files == UNITS
    pairs = pd.DataFrame({"file": table.part, "machine": machine}).drop_duplicates()
    if pairs["file"].duplicated().any():  # A file holds several machines.
        return False
    if (
        not pairs["machine"].duplicated().any()
    ):  # Either name would do. Events use the column's, and a list has no other.
        return not (request.wants_events or table.source == LIST)
    # Files that share a name in the column are one machine's, unless they cover the same times.
    return clock is None or pd.DataFrame({"machine": machine, "time": clock.values}).duplicated().mean() > 0.25
