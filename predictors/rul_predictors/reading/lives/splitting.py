"""From a sorted log and its cuts to a fleet of lives."""

from dataclasses import replace

import numpy as np

from rul_predictors.fleets.fleet import DAYS, ROWS, Fleet
from rul_predictors.fleets.schema import Reading
from rul_predictors.reading.clocks import DAY, NUMBERS
from rul_predictors.reading.lives.cuts import FAILED, OPEN, REPLACED, Cuts
from rul_predictors.reading.log import Log
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger


def split_into_lives(log: Log, cuts: Cuts, assumes_failure: bool, request: Request, ledger: Ledger) -> Fleet:
    """Make each life a unit.

    Args:
        log: The sorted rows.
        cuts: Where their lives begin and end.
        assumes_failure: Whether a life whose end nothing explains has failed. If not, it was replaced if another
            follows it, and otherwise still runs.
        request: What is settled.
        ledger: Is told of the rows that are in no life.

    Returns:
        The fleet. Its columns have no roles yet.
    """
    stretches = cuts.offsets()
    life_of_row = np.repeat(np.arange(len(stretches) - 1), np.diff(stretches))
    rows = np.flatnonzero(~cuts.after_failure & ~cuts.set_aside)
    ledger.drop(
        np.count_nonzero(cuts.after_failure & ~cuts.set_aside), "they come after a failure, and before any repair"
    )
    offsets = np.append(np.flatnonzero(np.diff(life_of_row[rows], prepend=-1)), len(rows))
    first_rows, last_rows = rows[offsets[:-1]], rows[offsets[1:] - 1]

    machine = log.machine[first_rows]
    is_latest = np.diff(machine, append=-1) != 0
    ending = cuts.ending[last_rows]
    unexplained = FAILED if assumes_failure else np.where(is_latest, OPEN, REPLACED)
    ending = np.where(ending == OPEN, unexplained, ending)

    clock = log.clock.take(rows)
    starts, first_age = _life_starts(log, cuts, first_rows, request)
    per_day = 1 if clock.kind == NUMBERS else DAY
    machines = [log.machines[n] for n in machine]
    time_column = (log.schema.time or [ROWS])[0]
    schema = replace(log.schema, first_age=first_age, several_lives=not is_latest.all())
    return Fleet(
        units=_name_lives(machines, is_latest),
        machines=tuple(machines),
        offsets=offsets,
        time=(clock.values - np.repeat(starts, np.diff(offsets))) / per_day,
        clock=clock.as_logged(),
        table=log.table.take(rows).cells.drop(columns=_only_keys(log, request)),
        sensors=(),
        failed=ending == FAILED,
        replaced=ending == REPLACED,
        unlogged=cuts.unlogged[last_rows] / per_day,
        name=log.table.source,
        time_unit=time_column if clock.kind == NUMBERS else DAYS,
        age_is_known=~np.isnan(cuts.born[first_rows]),
        reading=Reading(
            schema,
            last_seen=_last_seen(log, cuts),
            renewed=tuple(log.machines[n] for n in sorted(cuts.renewed)),
        ),
    )


def _only_keys(log: Log, request: Request) -> list[str]:
    attributes = (*(request.options.attributes or ()), *request.schema.attributes)
    return [name for name in log.keys if name not in attributes]


def _life_starts(log: Log, cuts: Cuts, first_rows: np.ndarray, request: Request) -> tuple[np.ndarray, float | None]:
    """Return the time on the log's clock from which each life's age counts, and `Schema.first_age`."""
    times = log.clock.values
    born = cuts.born[first_rows]
    if log.clock.kind != NUMBERS:
        return np.where(np.isnan(born), times[first_rows], born), None

    # A count of cycles or hours is the age, unless it is a meter that runs on from one life to the next. Then a life
    # counts from its first row. Training decides which it is, and a life that an event has begun counts from that.
    earlier_rows = np.maximum(first_rows - 1, 0)
    runs_on = (log.machine[earlier_rows] == log.machine[first_rows]) & (times[earlier_rows] < times[first_rows])
    first_age = request.schema.first_age
    shows_meter = runs_on.any() or (born > 0).any()
    is_training = not request.schema.inputs
    is_meter = shows_meter if is_training else first_age is not None
    if first_age is None and shows_meter:
        steps = np.diff(times)[np.diff(log.machine) == 0]
        first_age = float(f"{np.median(steps[steps > 0]):.12g}") if (steps > 0).any() else 1.0
    starts = np.where(runs_on | is_meter, times[first_rows] - (first_age or 0), 0)
    return np.where(np.isnan(born), starts, born), first_age


def _name_lives(machines: list[str], is_latest: np.ndarray) -> tuple[str, ...]:
    units = []
    number = 1
    for machine, latest in zip(machines, is_latest, strict=True):
        units.append(machine if latest else f"{machine} (life {number})")
        number = 1 if latest else number + 1
    return tuple(units)


def _last_seen(log: Log, cuts: Cuts) -> dict[str, object]:
    last_rows = log.machine_offsets[1:] - 1
    rows = last_rows[cuts.after_failure[last_rows] & ~cuts.set_aside[last_rows]]
    return {log.machine_at(row): time for row, time in zip(rows, log.clock.take(rows).as_logged(), strict=True)}
