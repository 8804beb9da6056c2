"""From a table to a fleet, step by step."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.schema import LEFT_OUT, THRESHOLD, Role
from rul_predictors.reading.arranging import arrange
from rul_predictors.reading.clocks import NUMBERS, holds_dates, holds_durations, read_clock
from rul_predictors.reading.columns import roles as column_roles
from rul_predictors.reading.columns.answers import Answers
from rul_predictors.reading.lives import ordering
from rul_predictors.reading.lives.cuts import FAILED, Cuts
from rul_predictors.reading.lives.events import are_dated, read_events
from rul_predictors.reading.lives.failures import cut_at_marks
from rul_predictors.reading.lives.lifetimes import refuse_lifetimes
from rul_predictors.reading.lives.marks import Mark, find_mark
from rul_predictors.reading.lives.placing import place_events
from rul_predictors.reading.lives.splitting import split_into_lives
from rul_predictors.reading.log import Log
from rul_predictors.reading.numbers import MISSING
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import TEXT, Ledger, Table, is_text
from rul_predictors.settings.reading import NONE
from rul_predictors.support.wording import counted, listing

_BRIEF = 0.05  # Of the rows of a usual life.


def build_fleet(table: Table, events: Table | None, request: Request, ledger: Ledger) -> Fleet:
    """Read a table's lives.

    Args:
        table: The logs, as they were saved.
        events: The table of events, if there is one.
        request: What the user and the model have settled.
        ledger: What has been done to the data so far.

    Returns:
        The fleet, with the schema that it was read by.

    Raises:
        InputError: If the table cannot be read, or a doubt could change a unit or a label.
    """
    if len(table) == 0:
        raise InputError(f"{table.source} has no rows of numbers")
    ledger.rows = len(table)

    # Each row gets a machine and a time.
    request = replace(request, events_are_dated=events is not None and are_dated(events, table))
    log, request = arrange(table, request, ledger)
    if not ledger.in_service:
        refuse_lifetimes(log)
    listed = tuple(log.machines)
    row_numbers = ordering.find_row_numbers(log)
    restarts = request.schema.restarts if request.options.restarts is None else bool(request.options.restarts)
    log = replace(log, schema=replace(log.schema, restarts=restarts, events=events is not None))
    log, begins = ordering.put_in_order(_with_calendar(log, request, ledger), row_numbers, ledger)

    # The machines' rows are cut into lives.
    cuts = Cuts.at(begins)
    if events is not None and len(events):
        found_events = read_events(events, log, request, ledger)
        place_events(log, found_events, cuts, ledger)
        event_date_format = found_events.clock.date_format or request.schema.event_date_format
        log = replace(log, schema=replace(log.schema, event_date_format=event_date_format))
    mark, other_marks = find_mark(log, cuts, request, ledger)
    if mark is not None:
        log = cut_at_marks(log, mark, cuts, request, ledger)
    unread = ordering.set_aside_faulty(log, cuts, ledger)
    assumes_failure = mark is None and events is None and not _training_had_marks(request)
    fleet = split_into_lives(log, cuts, assumes_failure, request, ledger)
    fleet = _with_running(fleet, request.options.running or (), unread)
    if assumes_failure and fleet.failed.any() and not ledger.in_service:
        others = "each other" if request.options.running else "each"
        ledger.note(f"nothing marks failures, so {others} life is taken to have failed at its last row")
    _check_against_rul_columns(fleet, request, ledger)
    _warn_of_brief_lives(fleet, ledger)

    # The other columns get their roles.
    unfit = dict.fromkeys(row_numbers, Role(LEFT_OUT, "it numbers the rows"))
    unfit |= dict.fromkeys(other_marks, Role(LEFT_OUT, "it may tell of failure"))
    unfit |= dict.fromkeys(_status_columns(mark, log), Role("status"))
    unfit |= dict.fromkeys(request.ignored(log.table), Role(LEFT_OUT, "you said to ignore it"))
    if request.schema.sensors:
        roles = column_roles.apply_roles(fleet, request.schema, request.options, unfit)
    else:
        roles = column_roles.assign_roles(fleet, request.options, unfit)
    fleet = _with_roles(fleet, roles, log, ledger)
    return _with_reading(
        replace(fleet, listed=listed if set(fleet.machines) <= set(listed) else ()), request, unread, ledger
    )


def _with_calendar(log: Log, request: Request, ledger: Ledger) -> Log:
    """Add the dates of a log that counts cycles or hours, if they are needed to place events or to find restarts."""
    if log.clock.kind != NUMBERS or not log.schema.time or not (request.events_are_dated or log.schema.restarts):
        return log
    dates = [name for name, column in log.readings.items() if holds_dates(column) and not holds_durations(column)]
    if len(dates) != 1:
        return log
    return replace(log, calendar=read_clock(log.table, (dates[0],), request.date_formats, ledger))


def _warn_of_brief_lives(fleet: Fleet, ledger: Ledger) -> None:
    """A job that was recorded twice makes a life of a few rows. So does a real early failure, so it is not dropped."""
    ended = np.flatnonzero(~fleet.running)
    if ledger.in_service or len(ended) == 0:
        return
    follows_another = np.diff(fleet.machine_of_unit, prepend=-1)[ended] == 0
    brief = ended[follows_another & (fleet.lengths[ended] < _BRIEF * np.quantile(fleet.lengths[ended], 0.75))]
    if len(brief):
        names = listing([fleet.units[unit] for unit in brief], 3)
        ledger.warn(f"{counted(len(brief), 'life', 'lives')} ended almost at once ({names}); was a job recorded twice?")


def _training_had_marks(request: Request) -> bool:
    is_waived = request.options.failure == NONE
    return request.schema.events or (request.schema.failure_is_named and not is_waived)


def _with_running(fleet: Fleet, running: Sequence[str], unread: dict[str, str]) -> Fleet:
    units = [fleet.index(name) for name in running if name not in unread]
    is_running = np.isin(np.arange(len(fleet)), units)
    return replace(
        fleet,
        failed=fleet.failed & ~is_running,
        replaced=fleet.replaced & ~is_running,
        unlogged=fleet.unlogged * ~is_running,
    )


def _check_against_rul_columns(fleet: Fleet, request: Request, ledger: Ledger) -> None:
    """Ask if a column of remaining life puts a failure elsewhere, unless the user has said where the failures are."""
    options = request.options
    if options.failure or options.running is not None or request.wants_events:
        return
    answers = Answers(fleet)
    for name, column in fleet.table.items():
        is_open = name not in (*request.named_inputs, *request.schema.inputs)
        if is_open and column.dtype == float and (question := answers.disagreement(column)):
            ledger.ask_about_failures(question)


def _status_columns(mark: Mark | None, log: Log) -> list[str]:
    """List the columns that do nothing but mark failures. A reading that a threshold reads is a sensor as well."""
    if mark is None:
        return []
    if mark.kind != THRESHOLD:
        return [name for name in mark.columns if len(mark.columns) == 1 or _has_few_values(log, name, mark)]
    return [name for name in mark.columns if _has_few_values(log, name, mark)]


def _has_few_values(log: Log, name: str, mark: Mark) -> bool:
    column = log.table.cells[name]
    return is_text(column) or column[mark.states != FAILED].nunique() <= 1


def _with_roles(fleet: Fleet, roles: dict[str, Role], log: Log, ledger: Ledger) -> Fleet:
    keys = dict.fromkeys(log.schema.unit or (), Role("unit")) | dict.fromkeys(log.schema.time or (), Role("time"))
    all_roles = {name: roles.get(name) or keys[name] for name in log.table.names}
    all_roles |= {name: Role(LEFT_OUT, reason) for name, reason in ledger.left_out.items() if name not in all_roles}

    def with_role(role: str) -> tuple[str, ...]:
        return tuple(name for name in roles if roles[name].role == role)

    table = fleet.table.drop(columns=list(with_role("status")))
    for name in with_role(column_roles.SETTING):
        if is_text(table[name]):  # "n/a" is no operating condition. It may well be an attribute, such as a region.
            text = table[name].astype(TEXT)
            table[name] = text.mask(text.str.lower().isin(MISSING))
    return replace(
        fleet,
        table=table,
        roles=all_roles,
        sensors=with_role(column_roles.SENSOR),
        settings=with_role(column_roles.SETTING),
        attributes=with_role(column_roles.ATTRIBUTE),
    )


def _with_reading(fleet: Fleet, request: Request, unread: dict[str, str], ledger: Ledger) -> Fleet:
    options, known = request.options, request.schema
    schema = replace(
        fleet.schema,
        ignored=tuple(dict.fromkeys((*known.ignored, *(options.ignore or ())))),
        left_out=tuple(name for name, (role, _) in fleet.roles.items() if role == LEFT_OUT),
        failure_is_named=known.failure_is_named or bool(options.failure and fleet.schema.failure),
        event_kinds={**known.event_kinds, **(options.event_kinds or {})},
        event_time=options.event_time or known.event_time,
        sheet=options.sheet or known.sheet,
        encoding=options.encoding or known.encoding,
    )
    reading = replace(
        fleet.reading,
        schema=schema,
        rows=ledger.rows,
        dropped=dict(ledger.dropped),
        merged=ledger.merged,
        notes=tuple(ledger.notes),
        warnings=tuple(ledger.warnings),
        unread=unread,
        doubt=ledger.doubt,
    )
    return replace(fleet, reading=reading)
