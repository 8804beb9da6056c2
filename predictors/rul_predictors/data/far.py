"""Functional Alignment Resampling (Eqs. 15-20): LOWESS, then a natural cubic smoothing spline.

Both steps are linear in the data, so on evenly spaced values FAR is one matrix.
"""

from functools import cache

import numpy as np

SPAN = 0.2  # the share of a window in each local regression
STIFFNESS = 0.02  # the spline's smoothing length, as a share of the window


def lowess_matrix(count: int, neighbors: int) -> np.ndarray:
    """Tricube local-linear regression over time (Eqs. 15-17), as a (count, count) matrix."""
    offset = np.arange(count)[None] - np.arange(count)[:, None]
    radius = np.sort(np.abs(offset), 1)[:, neighbors - 1, None]
    weights = np.clip(1 - np.abs(offset / radius) ** 3, 0, None) ** 3
    weights /= weights.sum(1, keepdims=True)
    mean = (weights * offset).sum(1, keepdims=True)
    variance = (weights * (offset - mean) ** 2).sum(1, keepdims=True)
    return weights * (1 - mean * (offset - mean) / np.maximum(variance, 1e-12))


def spline_matrix(count: int, at: np.ndarray, penalty: float) -> np.ndarray:
    """The minimiser of Eq. 19 for values at 0 ... count - 1, read at the times `at`, as a (len(at), count) matrix."""
    identity, inner = np.eye(count), count - 2
    second = np.diff(identity, 2, 0)
    gram = (4 * np.eye(inner) + np.eye(inner, k=1) + np.eye(inner, k=-1)) / 6
    curvature = np.linalg.solve(gram + penalty * second @ second.T, second)  # Reinsch's form
    fitted, curvature = identity - penalty * second.T @ curvature, np.pad(curvature, [(1, 1), (0, 0)])
    left = np.minimum(at.astype(int), inner)
    ahead = (at - left)[:, None]
    bend = (2 - ahead) * curvature[left] + (1 + ahead) * curvature[left + 1]
    return (1 - ahead) * fitted[left] + ahead * fitted[left + 1] - ahead * (1 - ahead) * bend / 6


@cache
def far_matrix(count: int, points: int) -> np.ndarray:
    """From `count` evenly spaced values to `points` smooth ones that span the same time: (points, count)."""
    spline = spline_matrix(count, np.linspace(0, count - 1, points), (STIFFNESS * count) ** 4)
    return spline @ lowess_matrix(count, min(count, max(4, round(SPAN * count))))
