"""Placing events among a machine's rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.clocks import DATES, DAY, Clock
from rul_predictors.reading.lives.cuts import FAILED, REPLACED, Cuts
from rul_predictors.reading.lives.events import Events
from rul_predictors.reading.log import Log
from rul_predictors.reading.table import Ledger
from rul_predictors.settings.reading import FAILURE, INSTALLATION
from rul_predictors.support.wording import counted

# Rows between a failure and an installation are its repair, if they are fewer than this share of the failed life's.
_LONGEST_REPAIR = 0.25


class _Event(NamedTuple):
    """One event, placed in a log."""

    kind: str
    row: int  # The first row after it.
    time: float
    on_clock: float  # Its time on the log's own clock, or NaN if that is a meter and the event has a date.


def place_events(log: Log, events: Events, cuts: Cuts, ledger: Ledger) -> None:
    """Cut a log at its events.

    A row at the very time of a failure or replacement belongs to the old life. If the event has only a date, that holds
    for all the rows of that day. A row at the time of an installation belongs to the new life.

    Args:
        log: The sorted rows.
        events: Its machines' events.
        cuts: Is changed in place.
        ledger: Is told of events that cannot be used.
    """
    calendar = _find_calendar(log, events.clock)
    events = _without_future(events, calendar, ledger)
    without_rows = 0
    for machine in np.unique(events.machine):
        first, stop = np.searchsorted(log.machine, [machine, machine + 1])
        if log.table.faults[first:stop].any():  # It will be set aside.
            continue
        own = events.take(np.flatnonzero(events.machine == machine))
        dates = calendar.take(np.arange(first, stop))
        if (np.diff(dates.values) < 0).any():
            ledger.blame(log.table, np.array([first]), "events cannot be placed on a clock that starts again")
            continue

        times = _on_calendar(own.clock, dates)
        before_installation = np.searchsorted(dates.values, times, side="left")
        up_to_ending = np.searchsorted(dates.values, np.where(own.has_only_date, times + DAY - 1, times), side="right")
        rows = first + np.maximum.accumulate(np.where(own.kind == INSTALLATION, before_installation, up_to_ending))
        on_clock = times if calendar is log.clock else np.full(len(times), np.nan)
        placed = [_Event(*event) for event in zip(own.kind, rows, times, on_clock, strict=True)]
        without_rows += _cut_machine(placed, first, log.clock.values[first:stop], cuts, ledger)
        if _is_renewed(placed, stop):
            cuts.renewed.add(int(machine))
    if without_rows:
        ledger.note(f"no rows lead up to {counted(without_rows, 'failure')}, so no life is learnt from them")


def _find_calendar(log: Log, event_clock: Clock) -> Clock:
    """Return the rows' times on the events' kind of clock. Dated events can cut a log that counts hours."""
    if event_clock.kind == log.clock.kind:
        return log.clock
    if event_clock.kind == DATES and log.calendar is not None:
        return log.calendar
    raise InputError(
        f"{log.table.source}: the events are timed in {event_clock.kind}, but the logs in {log.clock.kind}. Save both "
        f"alike, or name a column of the logs that has {event_clock.kind} with time= (--time)"
    )


def _without_future(events: Events, calendar: Clock, ledger: Ledger) -> Events:
    """Pass over work that is only planned: whatever comes after both tomorrow and the logs."""
    if calendar.kind != DATES:
        return events
    now = pd.Timestamp.now("UTC").timestamp() * 10**6
    is_future = events.clock.values > np.fmax.reduce(calendar.values, initial=now) + DAY
    if is_future.any():
        ledger.note(f"passed over {counted(is_future.sum(), 'event')} in the future")
    return events.take(np.flatnonzero(~is_future))


def _on_calendar(events: Clock, dates: Clock) -> np.ndarray:
    """Return the events' times on a machine's calendar. If only one has time zones, the other is in local time."""
    if dates.zone_offsets is not None and events.zone_offsets is None:
        nearest_rows = np.minimum(np.searchsorted(dates.values, events.values), len(dates.values) - 1)
        return events.values - dates.zone_offsets[nearest_rows]
    if events.zone_offsets is not None and dates.zone_offsets is None:
        return events.values + events.zone_offsets
    return events.values


def _cut_machine(events: list[_Event], first: int, clock: np.ndarray, cuts: Cuts, ledger: Ledger) -> int:
    """Cut one machine's rows, which begin at row `first`. Return how many of its failures ended no life."""
    stop = first + len(clock)
    start = first  # The first row of the life that is under way.
    rows_in_failed_life = 0  # In the life before it, if that one failed.
    without_rows = 0
    for event in {(event.kind, event.time): event for event in events}.values():  # An event may be listed twice.
        rows_in_life = event.row - start
        if rows_in_life == 0:
            without_rows += 1 if event.kind == FAILURE else 0
        elif event.kind == INSTALLATION and rows_in_life < _LONGEST_REPAIR * rows_in_failed_life:
            cuts.after_failure[start : event.row] = True
            rows_in_failed_life = 0
        else:
            _end_life(event, clock[start - first : event.row - first], cuts, ledger)
            rows_in_failed_life = rows_in_life if event.kind == FAILURE else 0

        # A life counts from its installation, or from an ending before the log began. Otherwise it counts from its
        # first row, since a machine that is not logged after a failure is most likely down.
        if event.row < stop and (event.kind == INSTALLATION or event.row == first):
            cuts.begins[event.row] = True
            cuts.born[event.row] = event.on_clock
            if np.isnan(event.on_clock) and event.row == first:
                ledger.note("a life that began before the logs counts from its first row, as the meter is unknown")
        start = event.row
    return without_rows


def _end_life(event: _Event, times: np.ndarray, cuts: Cuts, ledger: Ledger) -> None:
    last = event.row - 1
    unlogged = np.fmax(event.on_clock - times[-1], 0)
    is_long_after = len(times) > 2 and unlogged > times[-1] - times[0]
    if event.kind == FAILURE and is_long_after and not ledger.in_service:
        # The date may be mistyped, or other events may be missing. All that is sure is that it outlasted its log.
        ledger.note("a failure long after a life's last row is not learnt from; that life counts as cut short")
        cuts.ending[last] = REPLACED
    elif event.kind == FAILURE:
        cuts.ending[last], cuts.unlogged[last] = FAILED, unlogged
    else:
        cuts.ending[last] = REPLACED


def _is_renewed(events: list[_Event], stop: int) -> bool:
    """Tell whether a machine's last event put a new life in place after its last row."""
    last = events[-1]
    failed_just_then = any(event.kind == FAILURE and event.time == last.time for event in events)
    return last.row == stop and last.kind != FAILURE and (last.kind == INSTALLATION or not failed_just_then)
