"""Which column, or condition, marks a log's failures."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import FLAG, LABEL, THRESHOLD
from rul_predictors.reading import names
from rul_predictors.reading.lives import criteria
from rul_predictors.reading.lives.cuts import FAILED, OPEN, Cuts, find_runs
from rul_predictors.reading.lives.doubts import find_suspects
from rul_predictors.reading.log import Log
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger
from rul_predictors.settings.reading import NONE

_SAYS_FAILED = "(.* )?(fail|broke|breakdown|status|state).*"  # An "event" may be any alarm, and "running" switched on.


class Mark(NamedTuple):
    """A log's mark of failure.

    Attributes:
        text: The column or the condition.
        kind: `FLAG`, `THRESHOLD` or `LABEL`, as in `Schema.failure_kind`.
        columns: The columns that it reads.
        states: `FAILED`, `REPLACED` or `OPEN` for each row. Shape (rows,).
    """

    text: str
    kind: str
    columns: list[str]
    states: np.ndarray


def find_mark(log: Log, cuts: Cuts, request: Request, ledger: Ledger) -> tuple[Mark | None, list[str]]:
    """Find the mark of failure: the user's, or else the model's, or else a column whose name and values are clear.

    Args:
        log: The sorted rows.
        cuts: Those that restarts and events have made.
        request: What is settled.
        ledger: Is asked about a column that looks like a mark and is not understood.

    Returns:
        The mark, if any, and the other columns that look like one. Those must not be learnt from.
    """
    options, known = request.options, request.schema
    readings, offsets = log.readings, cuts.offsets()
    columns = [name for name in request.open_columns(log.table) if name in readings]
    mark = None
    if options.failure and options.failure != NONE:
        mark = _read_mark(options.failure, log, offsets, kind=None)
    elif known.failure and not options.failure:
        mark = _read_known_mark(log, offsets, request, ledger)
    is_settled = bool(options.failure or known.failure or request.wants_events)
    suspects = find_suspects(readings, [name for name in columns if not mark or name not in mark.columns], offsets)

    if not is_settled:
        mark = _find_clear_mark(log, columns, offsets, ledger)
        if mark is None and options.running is None and suspects:
            ledger.ask_about_failures(suspects[0].question(log.table.source))
    elif mark is None and options.failure is None and request.wants_events:
        unignored = [name for name in readings if name not in (*request.named_inputs, *known.inputs)]
        flags = [name for name in names.matching(unignored, names.FAILED) if names.is_named(name, _SAYS_FAILED)]
        _check_flags_against_events(log, flags, cuts, ledger)
    others = [suspect.name for suspect in suspects if not suspect.may_be_input]
    return mark, [name for name in others if mark is None or name not in mark.columns]


def _check_flags_against_events(log: Log, columns: list[str], cuts: Cuts, ledger: Ledger) -> None:
    """Blame a plain flag of failure in a life that, by the events, did not fail. It may last into the next life."""
    offsets = cuts.offsets()
    has_failed = np.repeat(cuts.ending[offsets[1:] - 1] == FAILED, np.diff(offsets))
    for name in columns:
        states = criteria.read_states(log.table.cells[name])
        if states is not None:
            firsts, _ = find_runs(states == FAILED, log.machine_offsets)
            fault = (
                f"column {name!r} marks a failure that the events lack. To believe both, pass failure={name!r} "
                "(--failure); to believe the events alone, name it in ignore= (--ignore)"
            )
            ledger.blame(log.table, firsts[~has_failed[firsts] & ~cuts.after_failure[firsts]], fault)


def _as_mark(text: str, kind: str, columns: list[str], states: np.ndarray, log: Log, offsets: np.ndarray) -> Mark:
    is_blank = log.table.cells[columns].isna().all(axis=1).to_numpy()
    return Mark(text, kind, columns, states if kind == THRESHOLD else criteria.fill_blanks(states, is_blank, offsets))


def _read_mark(text: str, log: Log, offsets: np.ndarray, kind: str | None) -> Mark:
    """Read a column or a condition. Unless its kind is known, a limit on a reading that varies is a threshold."""
    cells, source = log.table.cells, log.table.source
    if column := log.table.find(text):
        states = criteria.read_states(cells[column])
        if states is None:
            usual = cells[column].mode().iloc[0]
            raise InputError(
                f"{source}: failure={text!r} must be true or false on each row. For other values, pass a condition "
                f"such as '{criteria.write_condition(cells[column], '!=', usual)}'"
            )
        return _as_mark(column, kind or FLAG, [column], states, log, offsets)

    is_true = criteria.evaluate(text, cells, source)
    columns = criteria.columns_in(text, source)
    if kind is None:
        measured = [name for name in columns if not names.is_named(name, f"{names.RUL}|{names.MAY_TELL_OF_FAILURE}")]
        stretch = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        before_failure = cells[measured].select_dtypes(float)[~is_true].groupby(stretch[~is_true])
        varies = (before_failure.max() > before_failure.min()).any(axis=None)
        kind = THRESHOLD if varies and re.search("[<>]", text) else FLAG
    return _as_mark(text, kind, columns, np.where(is_true, FAILED, OPEN).astype(np.int8), log, offsets)


def _read_known_mark(log: Log, offsets: np.ndarray, request: Request, ledger: Ledger) -> Mark | None:
    """Read the model's mark. Logs of units in service may well lack it, and then nothing says that any has failed."""
    known = request.schema
    text = str(known.failure)
    column = log.table.find(text)
    if column is None and not _has_columns_of(text, log):
        if known.several_lives:
            ledger.warn(f"{log.table.source} lacks the mark of failure ({text}), so each log is taken as one life")
        return None
    if column is None or criteria.read_states(log.table.cells[column]) is not None:
        return _read_mark(text, log, offsets, known.failure_kind)

    # A word that training did not have costs only its own machine a prediction.
    cells = log.table.cells[column]
    unclear = [v for v in cells.dropna().unique() if criteria.read_states(pd.Series([v], name=column)) is None]
    is_unclear = cells.isin(unclear)
    ledger.blame(
        log.table,
        np.flatnonzero(is_unclear),
        lambda row: f"does {str(cells.iloc[row])!r} in column {column!r} mean failure? Say with failure= (--failure)",
    )
    states = criteria.read_states(cells.mask(is_unclear))
    assert states is not None, "only understood cells are left"
    return Mark(column, known.failure_kind or FLAG, [column], np.where(is_unclear, OPEN, states))


def _has_columns_of(condition: str, log: Log) -> bool:
    try:
        return set(criteria.columns_in(condition, log.table.source)) <= set(log.table.names)
    except InputError:  # It is no condition, but the name of a column, such as "has failed".
        return False


def _find_clear_mark(log: Log, columns: list[str], offsets: np.ndarray, ledger: Ledger) -> Mark | None:
    marks = []
    for name in names.matching(columns, f"{names.CLEAR_FLAG}|{names.STATUS}"):
        column = log.table.cells[name]
        states = criteria.read_states(column, words_only=names.is_named(name, names.STATUS))
        if states is not None and (column.notna().any() or not names.is_named(name, names.STATUS)):
            mark = _as_mark(name, FLAG, [name], states, log, offsets)
            if kind := _kind_of_flags(name, mark.states, log, offsets, ledger):
                marks.append(mark._replace(kind=kind))
    if not marks:
        return None

    last_rows = offsets[1:] - 1
    for other in marks[1:]:
        if ((other.states[last_rows] == FAILED) != (marks[0].states[last_rows] == FAILED)).any():
            ledger.ask_about_failures(
                f"{log.table.source}: columns {marks[0].text!r} and {other.text!r} disagree about which units failed. "
                "Name the right one with failure= (--failure)"
            )
    return max(marks, key=lambda mark: np.count_nonzero(np.diff(mark.states)))  # The one that tells of every repair.


def _kind_of_flags(name: str, states: np.ndarray, log: Log, offsets: np.ndarray, ledger: Ledger) -> str | None:
    """Find what a clear column's flags mean, or ask. Several in a row may be a long breakdown, or a warning of one."""
    firsts, lasts = find_runs(states == FAILED, offsets)
    is_partial = ~(np.isin(firsts, offsets) & np.isin(lasts + 1, offsets))
    firsts, lasts = firsts[is_partial], lasts[is_partial]
    lengths, is_inside = lasts - firsts + 1, ~np.isin(lasts + 1, offsets)
    says_failed = names.is_named(name, _SAYS_FAILED)

    if len(lengths) > 1 and not is_inside.any() and lengths.min() == lengths.max() > 1:
        return LABEL
    if (lengths > 1).any():
        rows, seen = firsts[lengths > 1], "marks several rows in a row"
    elif is_inside.any() and (ledger.in_service or not says_failed):  # In service, training had no such column.
        rows, seen = firsts[is_inside], "marks a row before a log's end"
    else:
        return FLAG
    question = (
        f"column {name!r} {seen}. If a life fails at the first marked row, pass failure={name!r} (--failure); if the "
        "column means something else, name it in ignore= (--ignore)"
    )
    if says_failed:
        ledger.blame(log.table, rows, question)
        return FLAG
    ledger.ask_about_failures(f"{log.table.place(rows[0])}: {question}")
    return None
