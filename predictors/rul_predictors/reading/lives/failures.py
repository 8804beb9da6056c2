"""Cutting a log at its marks of failure."""

from dataclasses import replace

import numpy as np

from rul_predictors.fleets.schema import LABEL, THRESHOLD
from rul_predictors.reading.lives.cuts import FAILED, REPLACED, Cuts, find_runs, stretch_of
from rul_predictors.reading.lives.marks import Mark
from rul_predictors.reading.lives.thresholds import Crossings, find_crossings, find_glitches
from rul_predictors.reading.lives.wear import STILL_WORN, Wear
from rul_predictors.reading.log import Log
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger
from rul_predictors.support.wording import counted

_SHORTEST_LIFE = 0.1  # As a share of the usual first life. A flag that comes again sooner is only flickering.
_SHORTEST_RENEWAL = 0.25  # Likewise. A test's log often tails off for a while after the rig is stopped.


def cut_at_marks(log: Log, mark: Mark, cuts: Cuts, request: Request, ledger: Ledger) -> Log:
    """End a life at each mark of failure. The next begins when the flag is gone, or the reading is like new again.

    A mark on all of a stretch's rows is the life's, and ends it at its last row.

    Args:
        log: The sorted rows.
        mark: Their mark.
        cuts: Is changed in place.
        request: What is settled.
        ledger: Is told of glitches.

    Returns:
        The log with its glitches as missing values, and the mark in its schema.
    """
    offsets = cuts.offsets()
    last_rows = offsets[1:] - 1
    is_failed = mark.states == FAILED
    _, replacements = find_runs(mark.states == REPLACED, offsets)
    cuts.ending[replacements] = REPLACED

    if mark.kind == LABEL:
        cuts.ending[last_rows[is_failed[last_rows]]] = FAILED
        return replace(log, schema=replace(log.schema, failure=mark.text, failure_kind=LABEL))
    on_all_rows = np.logical_and.reduceat(is_failed, offsets[:-1])
    cuts.ending[last_rows[on_all_rows]] = FAILED
    is_failed &= ~np.repeat(on_all_rows, np.diff(offsets))

    if mark.kind == THRESHOLD:
        log = _without_glitches(log, mark, is_failed, offsets, ledger)
        others = log.readings.drop(columns=mark.columns, errors="ignore")
        crossings = find_crossings(is_failed, log.table.cells[mark.columns].select_dtypes(float), others, offsets)
        repairs = ledger.in_service or _shows_renewals(crossings, offsets)
    else:
        crossings = _flag_crossings(is_failed, offsets)
        _refuse_marks_on_whole_lives(crossings, log, mark, offsets, ledger)
        repairs = request.schema.repairs if ledger.in_service else _shows_repairs(crossings, log, offsets)
    crossings = _up_to_close_events(crossings, cuts, offsets)

    stretches = stretch_of(crossings.failures, offsets)
    is_first = np.diff(stretches, prepend=-1) > 0
    failures = crossings.failures if repairs else crossings.failures[is_first]
    renewals = crossings.renewals if repairs else offsets[stretches[is_first] + 1]
    cuts.ending[failures] = FAILED
    for failure, renewal in zip(failures, renewals, strict=True):
        cuts.after_failure[failure + 1 : renewal] = True

    return replace(log, schema=replace(log.schema, failure=mark.text, failure_kind=mark.kind, repairs=repairs))


def _without_glitches(log: Log, mark: Mark, is_past: np.ndarray, offsets: np.ndarray, ledger: Ledger) -> Log:
    """Make each glitch a missing value, and clear it from `is_past`."""
    cells = log.table.cells
    measured = cells[[name for name in mark.columns if name not in log.keys]].select_dtypes(float)
    for name, rows in find_glitches(is_past, measured, offsets).items():
        ledger.note(
            f"{counted(len(rows), 'reading')} of {name!r} leapt past the threshold and straight back, first at "
            f"{log.table.place(rows[0])}; such a glitch counts as missing, not as a failure"
        )
        is_past[rows] = False
        cells = cells.assign(**{name: cells[name].mask(cells.index.isin(rows))})
    return replace(log, table=replace(log.table, cells=cells))


def _flag_crossings(is_flagged: np.ndarray, offsets: np.ndarray) -> Crossings:
    firsts, lasts = find_runs(is_flagged, offsets)
    renewals = lasts + 1
    starts = np.maximum(offsets[stretch_of(firsts, offsets)], np.append(0, renewals)[:-1])

    # A flag that goes off for a row or two, in a life of many, is still the same failure.
    is_first = np.isin(starts, offsets)
    rows_before = firsts - starts
    longest_flicker = min(2, _SHORTEST_LIFE * np.median(rows_before[is_first])) if is_first.any() else 0
    is_new = is_first | (rows_before > longest_flicker)
    is_last = np.append(is_new[1:], True)[: len(is_new)]
    return Crossings(starts=starts[is_new], failures=firsts[is_new], renewals=renewals[is_last])


def _refuse_marks_on_whole_lives(
    crossings: Crossings, log: Log, mark: Mark, offsets: np.ndarray, ledger: Ledger
) -> None:
    """A flag that is on from a log's first row, for most of it, says that lives failed but not where they ended."""
    rows_in_log = np.diff(offsets)[stretch_of(crossings.failures, offsets)]
    is_from_start = np.isin(crossings.failures, offsets)
    ledger.blame(
        log.table,
        crossings.failures[is_from_start & (crossings.renewals - crossings.failures > np.maximum(rows_in_log / 2, 5))],
        f"failure={mark.text!r} is true from this machine's first row on, so it does not show where lives end. Mark "
        "only each failure's row, or pass events= (--events) or restarts=True (--restarts)",
    )


def _up_to_close_events(crossings: Crossings, cuts: Cuts, offsets: np.ndarray) -> Crossings:
    """Take a mark and an event just after it as one failure, with no life in between."""
    stops = offsets[stretch_of(crossings.failures, offsets) + 1]
    is_close = stops - crossings.renewals <= _SHORTEST_LIFE * (crossings.failures - crossings.starts)
    return crossings._replace(
        renewals=np.where(is_close & (cuts.ending[stops - 1] == FAILED), stops, crossings.renewals)
    )


def _fails_again(crossings: Crossings, offsets: np.ndarray) -> bool:
    """Tell whether machines fail more than once, with real lives in between."""
    rows = crossings.failures - crossings.starts + 1
    is_first = np.isin(crossings.starts, offsets)
    return bool((~is_first).any() and np.median(rows[~is_first]) >= max(3, _SHORTEST_LIFE * np.median(rows[is_first])))


def _shows_renewals(crossings: Crossings, offsets: np.ndarray) -> bool:
    """Tell whether a fall back from a threshold is a repair in this fleet."""
    if len(crossings.failures) == 0:
        return True
    rows_left = offsets[stretch_of(crossings.failures, offsets) + 1] - crossings.renewals
    goes_on = rows_left >= _SHORTEST_RENEWAL * (crossings.failures - crossings.starts + 1)
    return bool(goes_on.mean() >= 0.25)


def _shows_repairs(crossings: Crossings, log: Log, offsets: np.ndarray) -> bool:
    """Tell whether the rows after a flag are a new life. They are, unless the readings stay as worn as they were."""
    goes_on = np.isin(crossings.starts, offsets) & ~np.isin(crossings.renewals, offsets)
    if not goes_on.any() or _fails_again(crossings, offsets):
        return True
    left = Wear(log.readings, offsets).left_after(crossings.failures[goes_on], crossings.renewals[goes_on])
    return left is None or left <= STILL_WORN
