"""Which columns set the operating condition, where the user has not said."""

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.signals.conditions import explained_variance, find_levels, level_codes
from rul_predictors.support.indexing import every_nth

_SAMPLE_ROWS = 20_000
_MIN_ROWS = 100


def follows_wear(fleet: Fleet, column: pd.Series) -> bool:
    """Tell whether a column's levels are stages of life, such as good, worn and bad.

    Scaling the sensors within each such level would take the wear out of them.

    Args:
        fleet: The lives.
        column: One of its columns.

    Returns:
        Whether its level tells much of how far through its log a row is.
    """
    rows = np.arange(len(column))[every_nth(len(column), _SAMPLE_ROWS)]
    levels = find_levels(column.iloc[rows])
    if not levels:
        return False
    unit = fleet.unit_of_row[rows]
    progress = pd.DataFrame({"share": (rows - fleet.first_rows[unit]) / fleet.lengths[unit]})
    return bool(explained_variance(progress, level_codes(column.iloc[rows], levels)).max(initial=0) > 0.2)


def find_switching_setting(fleet: Fleet, columns: list[str]) -> str | None:
    """Find a column that keeps switching between a few levels, and takes most of the others with it.

    Args:
        fleet: The lives.
        columns: Its numeric columns that change within lives.

    Returns:
        The column whose switches explain most of the others' jumps, if any explains 60% of them.
    """
    sample = fleet.table[columns].head(_SAMPLE_ROWS)
    if len(columns) < 2 or len(sample) <= _MIN_ROWS:
        return None
    units = fleet.unit_of_row[len(sample) - 1] + 1
    best, best_share = None, 0.6
    for name in columns:
        levels = find_levels(fleet.table[name]) if find_levels(sample[name]) else None
        if not levels or len(levels) == 1:
            continue
        codes = level_codes(sample[name], levels)
        if np.count_nonzero(np.diff(codes)) <= 2 * len(levels) * units:
            continue
        # Jumps from row to row count, and not levels, since a coarse sensor follows the others' slow drift too.
        switches = codes[1:] * len(levels) + codes[:-1]
        shares = explained_variance(sample.drop(columns=name).diff().iloc[1:], switches)
        if len(shares) and shares.mean() > best_share + 1e-6:
            best, best_share = name, shares.mean()
    return best
