"""Telling a table of lifetimes, with one row for each unit, from a table of histories."""

import numpy as np

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.lives.criteria import read_states
from rul_predictors.reading.lives.cuts import FAILED
from rul_predictors.reading.log import Log

_MIN_ROWS = 10


def refuse_lifetimes(log: Log) -> None:
    """Refuse a training table that says how long each unit lasted, and not how its readings changed.

    Args:
        log: The rows, in the file's order.

    Raises:
        InputError: If each unit has one row and an outcome, or one "unit" fails on every other row.
    """
    one_row_each = len(log.machines) == len(log)
    if len(log) < _MIN_ROWS or not (one_row_each or len(log.machines) == 1):
        return
    if _has_mixed_outcomes(log, one_row_each) or _has_lifetimes(log, one_row_each):
        raise InputError(
            f"{log.table.source} has one row for each unit, so these are lifetimes, not histories. Remaining life is "
            "learnt from how each unit's readings change over time. For lifetimes alone, use a survival model, such "
            "as those of lifelines"
        )


def _has_mixed_outcomes(log: Log, one_row_each: bool) -> bool:
    """Tell whether many rows say "failed" and many do not. In what seems to be one log, they must also alternate."""
    for name in names.matching(log.table.cells, f"{names.FAILED}|censor(ed)?|dead|death|{names.STATUS}"):
        states = read_states(log.table.cells[name])
        if states is None:
            continue
        is_failed = states == FAILED
        is_mixed = min(is_failed.mean(), 1 - is_failed.mean()) > 0.1
        alternates = np.mean(np.diff(is_failed) != 0) > 0.15
        if is_mixed and (one_row_each or alternates):
            return True
    return False


def _has_lifetimes(log: Log, one_row_each: bool) -> bool:
    """Tell whether a column is named like a lifetime. In what seems to be one log, it must also go up and down."""
    found = names.matching(log.table.cells, f"{names.WHOLE_LIFE}|duration")
    if not found:
        return False
    column = log.table.cells[found[0]]
    jumps_about = column.dtype == float and not column.is_monotonic_increasing and not column.is_monotonic_decreasing
    return one_row_each or (jumps_about and not log.schema.time)
