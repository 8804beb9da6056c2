"""Placing events among a machine's rows."""

from typing import NamedTuple

import numpy as np

from rul_predictors.errors import InputError
from rul_predictors.reading.clocks import DATES, DAY, Clock, holds_dates, read_clock
from rul_predictors.reading.lives.cuts import FAILED, REPLACED, Cuts
from rul_predictors.reading.lives.events import FAILURE, INSTALLATION, Events
from rul_predictors.reading.log import Log
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger
from rul_predictors.support.wording import counted

# Rows between a failure and an installation are its repair, if they are fewer than this share of the failed life's.
_LONGEST_REPAIR = 0.25


class _Event(NamedTuple):
    """One event, placed in a log."""

    kind: str
    row: int  # The first row after it.
    time: float  # On the log's own clock.


def place_events(log: Log, events: Events, cuts: Cuts, request: Request, ledger: Ledger) -> None:
    """Cut a log at its events.

    A row at the very time of a failure or replacement belongs to the old life. If events have only dates, that holds
    for all the rows of that day. A row at the time of an installation belongs to the new life.

    Args:
        log: The sorted rows.
        events: Its machines' events.
        cuts: Is changed in place.
        request: What is settled.
        ledger: Is told of failures that have no rows before them.
    """
    calendar = _find_calendar(log, events.clock, request, ledger)
    times = events.clock.values
    whole_days = events.clock.kind == DATES and not (times % DAY).any()
    is_ending = events.kind != INSTALLATION
    # Rows up to and including these times come before the events.
    limits = np.where(is_ending, times + (DAY - 1) * whole_days, np.nextafter(times, -np.inf))

    without_rows = 0
    for machine in np.unique(events.machine):
        first, stop = np.searchsorted(log.machine, [machine, machine + 1])
        if log.table.faults[first:stop].any():  # It will be set aside.
            continue
        own = slice(*np.searchsorted(events.machine, [machine, machine + 1]))
        dates, clock = calendar.values[first:stop], log.clock.values[first:stop]
        if not (np.diff(dates) >= 0).all():
            raise InputError(
                f"{log.table.source}: the events cannot be placed, since time goes backwards for unit "
                f"{log.machines[machine]!r} in the column that they share with the logs"
            )
        rows = first + np.maximum.accumulate(np.searchsorted(dates, limits[own], side="right"))
        # Where the clock is not the calendar, it is known only at the rows.
        on_clock = times[own] if calendar is log.clock else np.full(len(rows), np.nan)
        placed = [_Event(*event) for event in zip(events.kind[own], rows, on_clock, strict=True)]
        without_rows += _cut_machine(placed, first, clock, cuts)
        if _is_renewed(placed, stop):
            cuts.renewed.add(int(machine))
    if without_rows:
        ledger.note(f"no rows lead up to {counted(without_rows, 'failure')}, so no life is learnt from them")


def _find_calendar(log: Log, event_clock: Clock, request: Request, ledger: Ledger) -> Clock:
    """Return the rows' times on the events' kind of clock. Dated events can cut a log that counts hours."""
    if event_clock.kind == log.clock.kind:
        return log.clock
    dates = [name for name, column in log.readings.items() if holds_dates(column)]
    if event_clock.kind != DATES or len(dates) != 1:
        raise InputError(
            f"{log.table.source}: the events are timed in {event_clock.kind}, but the logs in {log.clock.kind}. "
            f"{log.say_keys()}; name a column of the events' kind with time= (--time)"
        )
    return read_clock(log.table, (dates[0],), request.date_formats, ledger)


def _cut_machine(events: list[_Event], first: int, clock: np.ndarray, cuts: Cuts) -> int:
    """Cut one machine's rows, which begin at row `first`. Return how many of its failures ended no life."""
    stop = first + len(clock)
    start = first  # The first row of the life that is under way.
    failed_life = 0  # The rows of the life before it, if that one failed.
    without_rows = 0
    previous = None
    for event in events:
        if previous is not None and event.kind == previous.kind and event.time == previous.time:
            continue
        previous = event
        rows = event.row - start
        if rows == 0:
            without_rows += event.kind == FAILURE
        elif event.kind == INSTALLATION and rows < _LONGEST_REPAIR * failed_life:
            cuts.after_failure[start : event.row] = True
        else:
            last = event.row - 1
            cuts.ending[last] = FAILED if event.kind == FAILURE else REPLACED
            if event.kind == FAILURE:
                cuts.unlogged[last] = np.fmax(event.time - clock[last - first], 0)
        if rows:
            failed_life = rows if event.kind == FAILURE else 0

        # A life counts from its installation, or from an ending before the log began. Otherwise it counts from its
        # first row, since a machine that is not logged after a failure is most likely down.
        if event.row < stop and (event.kind == INSTALLATION or event.row == first):
            cuts.begins[event.row] = True
            cuts.born[event.row] = event.time
        start = event.row
    return without_rows


def _is_renewed(events: list[_Event], stop: int) -> bool:
    """Tell whether a machine's last event put a new life in place after its last row."""
    last = events[-1]
    failed_just_then = any(event.kind == FAILURE and event.time == last.time for event in events)
    return last.row == stop and last.kind != FAILURE and (last.kind == INSTALLATION or not failed_just_then)
