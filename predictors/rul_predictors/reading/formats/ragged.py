"""Lines with fewer or more cells than the header.

Some programs leave out the empty cells at the end of a line, which does no harm. But if a cell is missing or added
anywhere else, the values after it fall under the wrong headings.
"""

import numpy as np
import pandas as pd

from rul_predictors.reading.table import Ledger, Table
from rul_predictors.support.wording import counted


def blame_shifted_rows(table: Table, grid: pd.DataFrame, widths: np.ndarray, expected: int, ledger: Ledger) -> None:
    """Find the rows whose values are not under their own headings.

    Args:
        table: The rows of data.
        grid: The cells of every line of the file.
        widths: How many cells each line had. Shape (lines,).
        expected: How many the header has.
        ledger: Is told of those rows, and of the harmless short ones.
    """
    lines = table.line - 1
    widths = widths[lines]
    if len(table) == 0 or (widths == widths[0]).all():
        return
    cells = grid.iloc[lines]
    filled = cells.notna().to_numpy()
    numbers = cells.apply(_rough_numbers).to_numpy(float)

    # A number past the last heading has been pushed there, unless most rows have one. A remark there is harmless.
    has_extra_number = ~np.isnan(numbers[:, expected:]).all(axis=1)
    is_shifted = has_extra_number & (has_extra_number.mean() < 0.5)

    is_short = widths < min(expected, widths.max())
    is_full = ~is_short & ~is_shifted
    for n in range(min(expected, cells.shape[1]) - 1):
        fits_here = _is_like(numbers[:, n], numbers[is_full & filled[:, n], n])
        fits_next = _is_like(numbers[:, n], numbers[is_full & filled[:, n + 1], n + 1])
        is_shifted |= is_short & filled[:, n] & ~fits_here & fits_next & ~np.isnan(numbers[:, n])

    def fault(row: int) -> str:
        return f"it has {widths[row]} cells where the header has {expected}, and its values do not line up; mend it"

    ledger.blame(table, np.flatnonzero(is_shifted), fault)
    if padded := np.count_nonzero(is_short & ~is_shifted):
        ledger.note(f"the last cells of {counted(padded, 'short line')} count as empty")


def _rough_numbers(column: pd.Series) -> np.ndarray:
    text = column.str.strip().str.replace(",", ".", regex=False)
    is_number = text.str.fullmatch(r"-?\d+\.?\d*([eE][-+]?\d+)?").to_numpy(bool, na_value=False)
    return text.where(is_number).astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def _is_like(values: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Tell which values are near the range of a column. No number is like a column of text, which is all NaN here."""
    known = column[~np.isnan(column)]
    if len(known) == 0:
        return np.zeros(len(values), bool)
    low, high = known.min(), known.max()
    margin = high - low
    return (values >= low - margin) & (values <= high + margin)
