"""From a table in any layout to a `Log`."""

from dataclasses import replace

from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import Schema
from rul_predictors.reading import names
from rul_predictors.reading.identifying import identify_rows
from rul_predictors.reading.layouts import tag_columns, tags, wide
from rul_predictors.reading.layouts.files import add_file_columns
from rul_predictors.reading.layouts.patterns import UNIT
from rul_predictors.reading.log import Log
from rul_predictors.reading.numbers import parse_numbers
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table
from rul_predictors.settings.reading import NONE


def arrange(table: Table, request: Request, ledger: Ledger) -> tuple[Log, Request]:
    """Give a table one row for each machine and time.

    Args:
        table: The cells, as they were saved.
        request: What is settled.
        ledger: Is told of all that is done.

    Returns:
        The log, in the table's order of rows, and the request with its columns spelt as the log has them.
    """
    options = request.options
    found = Schema(file_pattern=options.file_pattern or request.schema.file_pattern, name_pattern=options.name_pattern)
    if found.file_pattern:
        table, added = add_file_columns(table, found.file_pattern, is_named=bool(options.file_pattern))
        if UNIT in added and options.unit is None:
            request = request.settle(unit=(UNIT,))

    table = _without_ignored(table, request, ledger)
    if columns := tag_columns.find_tag_columns(table, request):
        table, request, found = _from_tags(table, request, replace(found, tags=columns), ledger)
        saved = _without_ignored(table, request, ledger)  # A tag can be ignored too.
        table = _parse(saved, request, ledger)
    else:
        saved, table = table, _parse(table, request, ledger)
        found = replace(found, tags=None if options.tags is None else ())
        if pattern := wide.find_wide_pattern(table, request):
            saved = table = _without_ignored(wide.stack_units(table, pattern, request, ledger), request, ledger)
            request, found = request.settle(unit=(UNIT,)), replace(found, name_pattern=pattern)

    ignored = {name.lower() for name in ledger.left_out}
    table.find_all(name for name in options.ignore or () if name.lower() not in ignored)  # It raises for a misspelling.
    request = request.for_table(table)
    log = identify_rows(
        table, saved, request, replace(found, decimal=table.decimal if table.from_text else None), ledger
    )
    tag_columns.ask_if_units_are_tags(log, request)
    return log, request


def _without_ignored(table: Table, request: Request, ledger: Ledger) -> Table:
    """Drop the columns that the user said to ignore. One that the mark of failure reads stays until it is read."""
    ignored = [name for name in request.ignored(table) if not request.is_read_by_mark(name)]
    ledger.left_out |= dict.fromkeys(ignored, "you said to ignore it")
    return replace(table, cells=table.cells.drop(columns=ignored))


def _parse(table: Table, request: Request, ledger: Ledger) -> Table:
    options, trained = request.options, request.schema
    unit = options.unit if options.unit is not None else trained.unit
    if unit is None:
        unit = names.matching(request.open_columns(table), names.CLEAR_UNIT)
    text = [column for name in (*unit, *trained.text) if (column := table.find(name))]
    numeric = [name for name in trained.inputs if name not in text]
    flags = [name for name in table.names if name == request.mark or names.is_named(name, names.CLEAR_FLAG)]
    return parse_numbers(table, ledger, options.decimal, trained.decimal, text=text, numeric=numeric, flags=flags)


def _from_tags(table: Table, request: Request, found: Schema, ledger: Ledger) -> tuple[Table, Request, Schema]:
    """Give each tag a column. The machine's name is in a column of its own, in the tags, or in the files' names."""
    tag, value = found.tags or ()
    table = tags.without_bad_values(table, value, ledger)
    table = tag_columns.leave_out_tag_details(table, tag, value, request, ledger)

    pattern = tag_columns.find_tag_pattern(table, tag, request, ledger)
    if pattern not in (None, NONE):
        table = tags.split_tags(table, tag, str(pattern), ledger)
        request = request.settle(unit=(UNIT,))
    elif request.key_columns("unit", table) is None and (unit := tag_columns.find_unit_beside(table, tag, request)):
        request = request.settle(unit=(unit,))
    table = tags.without_unused_tags(table, tag, request, ledger)

    # The values stay as they were saved until each tag has its column, since some tags may be text.
    saved_keys = replace(table, cells=table.cells.drop(columns=[tag, value]))
    keys = identify_rows(_parse(saved_keys, request, ledger), saved_keys, request, found, ledger)
    if not keys.schema.time:
        raise InputError(f"{table.source} is a table of tags, but has no time column; name it with time= (--time)")

    request = request.settle(unit=keys.schema.unit or (), time=keys.schema.time, files=keys.schema.files)
    return tags.spread_tags(table, tag, value, keys, request, ledger), request, replace(found, name_pattern=pattern)
