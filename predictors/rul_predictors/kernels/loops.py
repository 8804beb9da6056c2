"""The loops that a prediction needs, for which NumPy and torch have only slower, general ways."""

import numpy as np

from rul_predictors.kernels.compiling import compiled_when_busy

_SEARCH_DEPTH = 16  # About the steps that a binary search takes, or a walk down a tree.


@compiled_when_busy(lambda values, *_: len(values) * _SEARCH_DEPTH)
def interpolate(values: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    """Do as `numpy.interp` does, with a search that has no branch for noisy readings to mislead.

    Args:
        values: Finite. Shape (N,).
        known_x: At least two, and rising. Shape (points,).
        known_y: Shape (points,).

    Returns:
        Shape (N,), with the type of `values`.
    """
    slopes = np.diff(known_y) / np.diff(known_x)
    clipped = np.clip(values, known_x[0], known_x[-1]).astype(values.dtype)
    pieces = np.zeros(len(values), np.uint32)
    candidates = len(slopes)
    while candidates > 1:  # All the values take each step of the binary search together.
        half = np.uint32(candidates // 2)
        for n in range(len(values)):
            pieces[n] += half * (known_x[pieces[n] + half] <= clipped[n])
        candidates -= candidates // 2

    results = np.empty_like(values)
    for n, piece in enumerate(pieces):
        results[n] = slopes[piece] * (clipped[n] - known_x[piece]) + known_y[piece]
    return results


@compiled_when_busy(lambda values, *_: values.size)
def integral_intercepts(values: np.ndarray, ages: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Integrate each unit's readings over its ages. A reading holds since the row before, and the first for one step.

    Args:
        values: Shape (rows, sensors).
        ages: Shape (rows,).
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).

    Returns:
        The integral up to each row, less the row's value times its age. float64, shape (rows, sensors).
    """
    intercepts = np.empty(values.shape)
    integrals = np.empty(values.shape[1])
    for unit in range(len(offsets) - 1):
        integrals[:] = 0
        for row in range(offsets[unit], offsets[unit + 1]):
            duration = ages[row] - ages[row - 1] if row > offsets[unit] else 1.0
            for sensor in range(values.shape[1]):
                integrals[sensor] += values[row, sensor] * duration
                intercepts[row, sensor] = integrals[sensor] - values[row, sensor] * ages[row]
    return intercepts


@compiled_when_busy(lambda timeline, times, *_: times.size)
def find_rows(timeline: np.ndarray, times: np.ndarray, first_rows: np.ndarray, last_rows: np.ndarray) -> np.ndarray:
    """Do as `numpy.searchsorted` does within N stretches of rows, but first try where even steps of 1 would lead.

    Args:
        timeline: Rising. Shape (rows,).
        times: Shape (N, times).
        first_rows: Shape (N,).
        last_rows: Shape (N,).

    Returns:
        The first row of the stretch that is not before each time, or else its last row. Shape (N, times).
    """
    rows = np.empty(times.shape, np.int64)
    for n in range(len(times)):
        first, last = first_rows[n], last_rows[n]
        for k, time in enumerate(times[n]):
            row = min(max(last - int(timeline[last] - time), first), last)
            is_right = timeline[row] >= time and (row == first or timeline[row - 1] < time)
            rows[n, k] = row if is_right else first + np.searchsorted(timeline[first:last], time)
    return rows


@compiled_when_busy(lambda features, roots, *_: len(features) * len(roots) * _SEARCH_DEPTH)
def run_trees(
    features: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, skip: np.ndarray
) -> np.ndarray:
    """Take each row down every tree. `trees` describes the four arrays of a forest.

    Args:
        features: Shape (rows, features).
        roots: Shape (trees,).
        feature: Shape (nodes,).
        value: Shape (nodes,).
        skip: Shape (nodes,).

    Returns:
        The leaf that each row reaches in each tree. Shape (trees, rows).
    """
    leaves = np.empty((len(roots), len(features)))
    for tree, root in enumerate(roots):
        for row in range(len(features)):
            node = root
            while skip[node] > 0:
                goes_left = features[row, feature[node]] <= value[node]
                node += 1 if goes_left else skip[node]
            leaves[tree, row] = value[node]
    return leaves
