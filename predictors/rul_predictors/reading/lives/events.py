"""A table of events: which machine failed, was replaced or was installed, and when."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.clocks import DATES, DAY, Clock, holds_dates, holds_durations, read_clock
from rul_predictors.reading.lives.event_kinds import read_kinds
from rul_predictors.reading.log import Log, name_machines
from rul_predictors.reading.numbers import parse_numbers
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_text, is_text
from rul_predictors.settings.reading import FAILURE, IGNORE, INSTALLATION, REPLACEMENT
from rul_predictors.support.wording import counted, listing

# Databases write these for an unknown date.
_PLACEHOLDERS = np.array(["1899-12-30", "1899-12-31", "1900-01-01", "1970-01-01"], "datetime64[us]").astype(float)


class Events(NamedTuple):
    """The events of a log's machines, sorted by machine and time. Each array has shape (events,).

    Attributes:
        machine: As a position in the log's `machines`.
        clock: The times.
        kind: `FAILURE`, `REPLACEMENT` or `INSTALLATION`.
        has_only_date: Whether its time of day is unknown.
    """

    machine: np.ndarray
    clock: Clock
    kind: np.ndarray
    has_only_date: np.ndarray

    def take(self, rows: np.ndarray) -> "Events":
        """Pick some of the events, by their positions."""
        return Events(self.machine[rows], self.clock.take(rows), self.kind[rows], self.has_only_date[rows])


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
    ledger.blame(saved, np.flatnonzero(codes < 0), "the machine is empty")
    machine = _match_machines(codes, labels, saved, log, ledger)

    cells = saved.cells.drop(columns=list(unit))
    unheeded = Ledger(in_service=True)  # It raises for no row. A cost that is mistyped, say, does not matter here.
    parsed = parse_numbers(
        replace(saved, cells=cells, faults=saved.faults.copy()), unheeded, request.options.decimal, log.schema.decimal
    )
    parsed = replace(parsed, faults=saved.faults)
    time = _find_time_columns(parsed, log, request)
    usual_format = request.schema.event_date_format or log.clock.date_format
    clock = read_clock(parsed, time, request.date_formats._replace(usual=usual_format), ledger)
    has_only_date = np.zeros(len(saved), bool)
    if clock.kind == DATES:
        ledger.blame(
            saved, np.flatnonzero(np.isin(clock.values, _PLACEHOLDERS)), "its date only stands for an unknown one"
        )
        has_only_date = _has_only_date(cells[time[-1]], clock)
    kind = read_kinds(saved, [name for name in cells if name not in time], request, ledger)

    is_faulty = (saved.faults > 0) & (kind != IGNORE)
    for row in np.flatnonzero(is_faulty & (machine >= 0)):
        first_row = np.searchsorted(log.machine, machine[row])
        log.table.faults[first_row] = log.table.faults[first_row] or saved.faults[row]
    if (is_nameless := is_faulty & (codes < 0)).any():
        ledger.warn(f"{ledger.faults[saved.faults[is_nameless.argmax()]]}; such events were passed over")
    if ignored := np.count_nonzero(kind == IGNORE):
        ledger.note(f"passed over {counted(ignored, 'event')} that you said to ignore")

    rows = np.flatnonzero((machine >= 0) & (kind != IGNORE) & ~is_faulty)
    # At one moment, the old life ends before the new one is installed, and a failure outranks the replacement after it.
    rank = pd.Index([FAILURE, REPLACEMENT, INSTALLATION]).get_indexer(kind[rows])
    rows = rows[np.lexsort((rank, clock.values[rows], machine[rows]))]
    return Events(machine, clock, kind, has_only_date).take(rows)


def _has_only_date(column: pd.Series, clock: Clock) -> np.ndarray:
    """Tell which events have no time of day: all if all are at midnight, and otherwise those written without one."""
    local_times = clock.values if clock.zone_offsets is None else clock.values + clock.zone_offsets
    is_known = ~np.isnan(local_times)
    if (local_times[is_known] % DAY == 0).all():
        return is_known
    if not is_text(column):
        return np.zeros(len(column), bool)
    return ~as_text(column).str.contains(":").to_numpy(bool, na_value=True)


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


def _find_time_columns(events: Table, log: Log, request: Request) -> tuple[str, ...]:
    if named := request.options.event_time or request.schema.event_time:
        return events.find_all([named])
    cells, log_time = events.cells, log.schema.time or ()
    durations = [name for name in events.names if holds_durations(cells[name])]
    dates = [name for name in events.names if holds_dates(cells[name]) and name not in durations]
    numbers = [name for name in events.names if cells[name].dtype == float]

    shares_clock = log_time and all(events.find(name) for name in log_time)
    if shares_clock and (log.clock.kind != DATES or len(dates) <= 1):
        return events.find_all(log_time)
    times_of_day = names.matching(durations, "time( of day)?")
    if len(dates) == len(times_of_day) == 1:
        return dates[0], times_of_day[0]

    named_like_times = names.matching(numbers, f"(.* )?({names.ANY_TIME})")
    if log.clock.kind == DATES:
        candidates = dates or named_like_times or numbers
    else:
        candidates = named_like_times or dates or durations or numbers
    if len(candidates) != 1:
        raise InputError(
            f"{events.source}: cannot tell which of {listing(candidates or events.names)} is the time of the event. "
            "Name it with event_time= (--event-time)"
        )
    (time,) = candidates
    is_day_number = time in numbers and names.is_named(time, names.DATE) and not names.matching(log_time, names.DATE)
    if is_day_number and not cells[time].between(19000101, 21001231).all():
        raise InputError(
            f"{events.source}: column {time!r} holds numbers, as a spreadsheet's dates do when their format is lost. "
            "Save it as dates, or if it is on the logs' own clock, name it with event_time= (--event-time)"
        )
    return (time,)
