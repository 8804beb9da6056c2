"""A table of events: which machine failed, was replaced or was installed, and when."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.clocks import DATES, Clock, holds_dates, holds_durations, read_clock
from rul_predictors.reading.log import Log, name_machines
from rul_predictors.reading.numbers import parse_numbers
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_text, is_text
from rul_predictors.support.wording import counted, listing

FAILURE, REPLACEMENT, INSTALLATION, IGNORE = "failure", "replacement", "installation", "ignore"

# Words such as "repair", "fault" and "maintenance" mean different things at different plants, so they are asked about.
_JOB = r"( (replacement|maintenance|overhaul|change|removal|repair))?"
_WORDS = {
    FAILURE: rf"((?!no |not |non |near )\w+ )?(fail|failure|failed|breakdown|broken)"
    rf"|(corrective|unplanned|unscheduled){_JOB}",
    REPLACEMENT: rf"(preventive|preventative|planned|scheduled){_JOB}|pm|replace(d|ment)?|overhaul(ed)?|removed|retired"
    r"|censored|suspended|suspension",
    INSTALLATION: r"install(ed|ation)?|commission(ed|ing)|new",
}
_ANY_WORD = "*"


class Events(NamedTuple):
    """The events of a log's machines, sorted by machine and time. Each array has shape (events,).

    Attributes:
        machine: As a position in the log's `machines`.
        clock: The times.
        kind: `FAILURE`, `REPLACEMENT` or `INSTALLATION`.
    """

    machine: np.ndarray
    clock: Clock
    kind: np.ndarray


def are_dated(events: Table, logs: Table) -> bool:
    """Tell whether events can be placed only by date, so that the log's clock should be its dates.

    Args:
        events: The table of events, as saved.
        logs: The logs, as saved.

    Returns:
        False if the events have no dates, or share another clock with the logs.
    """
    dates = [name for name in events.names if holds_dates(events.cells[name])]
    shared_clocks = [name for name in names.matching(events.names, names.CLEAR_TIME) if logs.find(name)]
    return bool(dates) and set(shared_clocks) <= set(dates)


def read_events(saved: Table, log: Log, request: Request, ledger: Ledger) -> Events:
    """Find each event's machine, time and kind.

    Args:
        saved: The table of events, as saved, with at least one row.
        log: The sorted logs.
        request: What is settled.
        ledger: Is told of events that are passed over.

    Returns:
        The events. For units in service, a fault in one is marked on its machine's first row in the log.

    Raises:
        InputError: If a column, a machine's name or a kind is unclear.
    """
    unit = _find_machine_columns(saved, log)
    codes, labels = name_machines(saved, unit) if unit else (np.zeros(len(saved), int), log.machines)
    ledger.blame(saved, np.flatnonzero(codes < 0), lambda _: "the machine is empty")
    machine = _match_machines(codes, labels, saved, log, ledger)

    others = replace(saved, cells=saved.cells.drop(columns=list(unit)))
    table = parse_numbers(others, Ledger(in_service=True), request.options.decimal, log.schema.decimal)
    time = _find_time_columns(table, log)
    formats = request.date_formats
    if formats.named and not _fits(table.cells[time[0]], formats.named):  # It was named for the logs alone.
        formats = formats._replace(named=None)
    formats = formats._replace(usual=log.clock.date_format or formats.usual)
    clock = read_clock(table, time, formats, ledger)
    kind = _read_kinds(others, [name for name in table.names if name not in time], table, request, ledger)

    is_faulty = (saved.faults > 0) & (kind != IGNORE)
    for row in np.flatnonzero(is_faulty & (machine >= 0)):
        first_row = np.searchsorted(log.machine, machine[row])
        log.table.faults[first_row] = log.table.faults[first_row] or saved.faults[row]
    for row in np.flatnonzero(is_faulty & (codes < 0))[:1]:
        ledger.warn(f"{ledger.faults[saved.faults[row]]}; such events were passed over")
    if ignored := np.count_nonzero(kind == IGNORE):
        ledger.note(f"passed over {counted(ignored, 'event')} that you said to ignore")

    rows = np.flatnonzero((machine >= 0) & (kind != IGNORE) & ~is_faulty)
    # At one moment, the old life ends before the new one is installed, and a failure outranks the replacement after it.
    rank = pd.Index([FAILURE, REPLACEMENT, INSTALLATION]).get_indexer(kind[rows])
    rows = rows[np.lexsort((rank, clock.values[rows], machine[rows]))]
    return Events(machine[rows], clock.take(rows), kind[rows])


def _fits(column: pd.Series, date_format: str) -> bool:
    return bool(pd.to_datetime(as_text(column.head(5)), format=date_format, errors="coerce", utc=True).notna().any())


def _find_machine_columns(events: Table, log: Log) -> tuple[str, ...]:
    unit = log.schema.unit or ()
    if unit and all(events.find(name) for name in unit):
        return events.find_all(unit)
    by_name = names.matching(events.names, names.CLEAR_UNIT) or names.matching(events.names, names.LIKELY_UNIT)
    matches = {name: as_text(events.cells[name]).isin(log.machines).mean() for name in by_name or events.names}
    best = [name for name, share in matches.items() if share == max(matches.values())]
    if len(best) == 1 and (by_name or matches[best[0]] > 0):
        return (best[0],)
    if len(log.machines) == 1 and not by_name:
        return ()
    raise InputError(
        f"{events.source}: cannot tell which of {listing(events.names)} names the machine. Call that column "
        f"{' and '.join(map(repr, unit or ['machine']))}, with names such as {listing(log.machines, 3)}"
    )


def _match_machines(codes: np.ndarray, labels: list[str], events: Table, log: Log, ledger: Ledger) -> np.ndarray:
    """Return each event's machine in the log, or -1. A name that is only nearly the same would lose a failure."""

    def loosely(name: str) -> str:
        return re.sub(r"[\W_]|(?<!\d)0+(?=\d)", "", name.casefold())

    exact = pd.Index(log.machines).get_indexer(labels)
    by_loose_name = {loosely(name): n for n, name in enumerate(log.machines)}
    near = np.array([by_loose_name.get(loosely(name), -1) for name in labels], int)
    machine = np.append(np.where(exact >= 0, exact, near), -1)[codes]
    is_misspelt = np.append((exact < 0) & (near >= 0), False)[codes]
    ledger.blame(
        events,
        np.flatnonzero(is_misspelt),
        lambda row: f"is {labels[codes[row]]!r} the logs' {log.machines[machine[row]]!r}? Spell both alike",
    )

    strangers = [name for name, position in zip(labels, near, strict=True) if position < 0]
    if (machine < 0).all() and not ledger.in_service:
        raise InputError(
            f"{events.source}: none of its machines ({listing(strangers, 3)}) is in the logs, which have "
            f"{listing(log.machines, 3)}. {log.say_keys()}; if that is wrong, pass unit= (--unit)"
        )
    if count := np.count_nonzero((machine < 0) & (codes >= 0)):
        ledger.note(f"passed over {counted(count, 'event')} of machines with no logs: {listing(strangers, 5)}")
    return machine


def _find_time_columns(events: Table, log: Log) -> tuple[str, ...]:
    time = log.schema.time or ()
    if time and all(events.find(name) for name in time):
        return events.find_all(time)
    cells = events.cells
    dates = [name for name in events.names if holds_dates(cells[name]) and not holds_durations(cells[name])]
    durations = [name for name in events.names if holds_durations(cells[name])]
    numbers = [name for name in events.names if cells[name].dtype == float]
    if log.clock.kind == DATES:
        candidates = dates or numbers
        times_of_day = names.matching(durations, "time( of day)?")
        if len(dates) == len(times_of_day) == 1:
            return dates[0], times_of_day[0]
    else:
        named = names.matching(numbers, f"(.* )?({names.CLEAR_TIME}|{names.LIKELY_TIME})")
        candidates = named or dates or durations or numbers
    if len(candidates) > 1:
        candidates = names.matching(candidates, f"{names.CLEAR_TIME}|{names.LIKELY_TIME}") or candidates
    if len(candidates) != 1:
        raise InputError(
            f"{events.source}: cannot tell which of {listing(candidates or events.names)} is the time of the event. "
            f"Call that column {(time or ['time'])[0]!r}"
        )
    return (candidates[0],)


def _read_kinds(saved: Table, columns: list[str], parsed: Table, request: Request, ledger: Ledger) -> np.ndarray:
    """Return each event's kind. If no column could tell it, every event is a failure."""
    meanings = {**request.schema.event_kinds, **(request.options.event_kinds or {})}

    def kind_of(word: str, column: str) -> str | None:
        if word.lower() in meanings:
            return meanings[word.lower()]
        if names.is_named(column, names.FAILED) and word.lower() in ("0", "1", "true", "false", "yes", "no"):
            return FAILURE if word.lower() in ("1", "true", "yes") else REPLACEMENT
        return next((kind for kind, pattern in _WORDS.items() if names.is_named(word, pattern)), None)

    def could_be_kind(name: str) -> bool:
        column = parsed.cells[name]
        if is_text(column):
            return not holds_dates(column) and not holds_durations(column)
        is_flag = column.dtype == float and column.dropna().isin([0, 1]).all() and column.nunique() == 2
        return is_flag or names.is_named(name, f"{names.EVENT_KIND}|{names.FAILED}")

    words_by_column = {name: as_text(saved.cells[name]).fillna("") for name in columns if could_be_kind(name)}
    if not words_by_column:
        ledger.note("the events have no column of kinds, so each counts as a failure")
        return np.full(len(saved), FAILURE, object)

    def merit(name: str) -> tuple[bool, bool, float, int]:
        words = words_by_column[name].unique()
        understood = np.mean([kind_of(word, name) is not None for word in words])
        return bool(understood), names.is_named(name, names.EVENT_KIND), float(understood), -len(words)

    name = max(words_by_column, key=merit)
    words = words_by_column[name]
    kinds = {word: kind_of(word, name) or meanings.get(_ANY_WORD) for word in words.unique()}
    unknown = [word for word, kind in kinds.items() if kind is None]
    ledger.blame(
        saved,
        np.flatnonzero(words.isin(unknown)),
        lambda row: (
            f"is {words.iloc[row]!r}, in column {name!r}, a failure, a planned replacement or an installation? "
            f"Unclear words are {listing([repr(word) for word in unknown], 8)}. Say what each means with event_kinds= "
            f"(--event-kinds), as in '{words.iloc[row]}=failure', '{words.iloc[row]}=ignore' or '*=failure'"
        ),
    )
    return np.array([kinds[word] for word in words], object)
