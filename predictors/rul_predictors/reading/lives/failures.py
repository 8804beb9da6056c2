"""Cutting a log at its marks of failure."""

from dataclasses import replace

import numpy as np

from rul_predictors.reading.lives.cuts import FAILED, REPLACED, Cuts, find_runs, stretch_of
from rul_predictors.reading.lives.marks import LABEL, THRESHOLD, Mark
from rul_predictors.reading.lives.thresholds import Crossings, find_crossings, find_glitches
from rul_predictors.reading.lives.wear import Wear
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

    on_all_rows = np.logical_and.reduceat(is_failed, offsets[:-1])
    at_last_row = is_failed[last_rows] if mark.kind == LABEL else on_all_rows
    cuts.ending[last_rows[at_last_row]] = FAILED
    is_failed &= ~np.repeat(at_last_row | (mark.kind == LABEL), np.diff(offsets))

    if mark.kind == THRESHOLD:
        log = _without_glitches(log, mark, is_failed, offsets, ledger)
        crossings = find_crossings(is_failed, log.table.cells[mark.columns].select_dtypes(float), offsets)
        repairs = ledger.in_service or _shows_renewals(crossings, offsets)
    else:
        crossings = _flag_crossings(is_failed, offsets)
        repairs = request.schema.repairs if ledger.in_service else _shows_repairs(crossings, log, offsets)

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
    return Crossings(starts=starts, failures=firsts, renewals=renewals)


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
    lasts = rows_left >= _SHORTEST_RENEWAL * (crossings.failures - crossings.starts + 1)
    return bool(lasts.mean() >= 0.25)


def _shows_repairs(crossings: Crossings, log: Log, offsets: np.ndarray) -> bool:
    """Tell whether the rows after a flag are a new life. They are, unless the readings stay as worn as they were."""
    goes_on = np.isin(crossings.starts, offsets) & ~np.isin(crossings.renewals, offsets)
    if not goes_on.any() or _fails_again(crossings, offsets):
        return True
    left = Wear(log.readings, offsets).left_after(crossings.failures[goes_on], crossings.renewals[goes_on])
    return left is None or left < 0.6
