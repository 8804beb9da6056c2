"""Dynamic time warping in plain NumPy, for jobs that are over before numba would have loaded."""

import math
from collections.abc import Sequence

import numpy as np

_MAX_CELLS = 2**23  # NumPy fills this many in about a twentieth of a second.
_MAX_CELLS_A_TABLE = 64  # Each cell of a table is a step in Python.


def is_small_dtw(query_shape: Sequence[int], candidate_shape: Sequence[int]) -> bool:
    """Tell whether a job suits `plain_dtw`.

    Args:
        query_shape: (Q, points, sensors).
        candidate_shape: (N, other points, sensors).

    Returns:
        Whether it does.
    """
    n_queries, points, _ = query_shape
    has_short_windows = points * candidate_shape[1] <= _MAX_CELLS_A_TABLE
    return has_short_windows and n_queries * points * math.prod(candidate_shape) <= _MAX_CELLS


def plain_dtw(queries: np.ndarray, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute what `cpu_dtw` does, by filling every pair's tables at once. `dtw_compiled` describes a table.

    Args:
        queries: float32, shape (Q, points, sensors).
        candidates: float32, shape (N, other points, sensors).
        weights: float32, shape (Q, N, sensors).

    Returns:
        float32, shape (Q, N).
    """
    infinite = np.full(weights.shape, np.inf, np.float32)
    above = [np.zeros_like(infinite)] + [infinite] * candidates.shape[1]
    for i in range(queries.shape[1]):
        row = [infinite]
        for j in range(candidates.shape[1]):
            cost = np.abs(queries[:, None, i] - candidates[None, :, j])
            row.append(cost + np.minimum(np.minimum(above[j], above[j + 1]), row[j]))
        above = row
    return np.einsum("qns,qns->qn", above[-1], weights)
