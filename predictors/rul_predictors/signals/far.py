"""Functional Alignment Resampling, or FAR (Eqs. 15-20): LOWESS, then a natural cubic smoothing spline.

Both steps are linear in the data, so on evenly spaced values FAR is one matrix.
"""

from functools import cache

import numpy as np

_SPAN = 0.2  # The share of a window in each local regression.
_STIFFNESS = 0.02  # The spline's smoothing length, as a share of the window.


def lowess_matrix(count: int, span: int) -> np.ndarray:
    """Build the matrix of LOWESS (Eqs. 15-17): a straight line through the values near each time, read at that time.

    Args:
        count: The number of evenly spaced values.
        span: How many of them each line is fitted to, with tricube weights.

    Returns:
        Shape (count, count). Row i has the weight of each value in the smoothed value i.
    """
    times = np.arange(count)
    offsets = times[None, :] - times[:, None]
    radius = np.sort(np.abs(offsets), axis=1)[:, span - 1, None]
    weights = np.clip(1 - np.abs(offsets / radius) ** 3, 0, None) ** 3
    weights /= weights.sum(axis=1, keepdims=True)

    # The weighted least-squares line, at offset 0, is the weighted mean less the slope times the mean offset.
    mean_offset = (weights * offsets).sum(axis=1, keepdims=True)
    variance = (weights * (offsets - mean_offset) ** 2).sum(axis=1, keepdims=True)
    slope_correction = mean_offset * (offsets - mean_offset) / np.maximum(variance, 1e-12)
    return weights * (1 - slope_correction)


def spline_matrix(count: int, times: np.ndarray, penalty: float) -> np.ndarray:
    """Build the matrix of the smoothing spline that minimises Eq. 19.

    Args:
        count: The number of values, which lie at the knots 0, 1 ... count - 1.
        times: Where to read the spline, from 0 to count - 1. Shape (points,).
        penalty: The weight of the spline's squared curvature.

    Returns:
        Shape (points, count). Row i has the weight of each value in the spline at `times[i]`.
    """
    # Reinsch's algorithm gives the spline's value and its second derivative at each knot.
    inner_knots = count - 2
    identity = np.eye(count)
    second_differences = np.diff(identity, n=2, axis=0)
    tridiagonal = (4 * np.eye(inner_knots) + np.eye(inner_knots, k=1) + np.eye(inner_knots, k=-1)) / 6
    system = tridiagonal + penalty * second_differences @ second_differences.T
    curvature = np.linalg.solve(system, second_differences)
    at_knots = identity - penalty * second_differences.T @ curvature
    curvature = np.pad(curvature, [(1, 1), (0, 0)])  # A natural spline is straight at both ends.

    # Between two knots, the spline is the straight line through them, less a cubic bend.
    left = np.minimum(times.astype(int), inner_knots)
    fraction = (times - left)[:, None]
    straight = (1 - fraction) * at_knots[left] + fraction * at_knots[left + 1]
    bend = (2 - fraction) * curvature[left] + (1 + fraction) * curvature[left + 1]
    return straight - fraction * (1 - fraction) * bend / 6


@cache
def far_matrix(count: int, points: int) -> np.ndarray:
    """Build the matrix that smooths a window and resamples it.

    Args:
        count: The number of evenly spaced values in the window.
        points: The number of evenly spaced points to give, over the same time.

    Returns:
        Shape (points, count). It is cached, so do not change it.
    """
    span = max(4, round(_SPAN * count))
    lowess = lowess_matrix(count, min(span, count))
    times = np.linspace(0, count - 1, points)
    penalty = (_STIFFNESS * count) ** 4  # A cubic spline smooths over about the fourth root of its penalty.
    spline = spline_matrix(count, times, penalty)
    return spline @ lowess
