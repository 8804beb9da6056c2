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
    cells = log.table.cells
    has_lifetimes = bool(names.matching(cells, f"{names.WHOLE_LIFE}|duration")) and (
        one_row_each or not log.schema.time
    )
    keeps_failing = False
    for name in names.matching(cells, f"{names.FAILED}|censor(ed)?|dead|death|{names.STATUS}"):
        states = read_states(cells[name])
        if states is not None:
            is_failed = states == FAILED
            keeps_failing |= min(is_failed.mean(), 1 - is_failed.mean()) > 0.1 and (
                one_row_each or np.mean(np.diff(is_failed) != 0) > 0.15
            )
    if keeps_failing or (has_lifetimes and one_row_each) or (has_lifetimes and _jumps_about(log)):
        raise InputError(
            f"{log.table.source} has one row for each unit, so these are lifetimes, not histories. Remaining life is "
            "learnt from how each unit's readings change over time. For lifetimes alone, use a survival model, such "
            "as those of lifelines"
        )


def _jumps_about(log: Log) -> bool:
    """Tell whether the column of lifetimes changes from row to row, as it would not in one unit's log."""
    name = names.matching(log.table.cells, f"{names.WHOLE_LIFE}|duration")[0]
    column = log.table.cells[name]
    return column.dtype == float and not column.is_monotonic_increasing and not column.is_monotonic_decreasing
