"""Attention-DTW and training as a competent user would write them in an hour, for the benchmarks to compare with."""

from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from dtaidistance import dtw as dtaidistance
from numba import njit, prange

from rul_predictors.members import training
from rul_predictors.members.engines import EagerEngine

_CHUNK = 256  # The candidates that are compared at once. Of 64 to 512, this was the quickest.
_FAR = 1e30  # Stands for infinity, which `fastmath` does not allow.


def numba_dtw(queries: np.ndarray, query_keys: np.ndarray, candidates: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Compute Eqs. 21-22 for every pair, in float32 and on all cores.

    Windows are (N, points, sensors), and keys (N, sensors, 2). The result is (queries, candidates).
    """
    parts = []
    for start in range(0, len(candidates), _CHUNK):
        chunk = np.minimum(np.arange(start, start + _CHUNK), len(candidates) - 1)  # The last one fills a short chunk.
        # With the candidates as the last axis, numba turns the inner loop into vector instructions.
        curves = np.ascontiguousarray(candidates[chunk].transpose(2, 1, 0))
        scores = query_keys.transpose(1, 0, 2) @ np.ascontiguousarray(keys[chunk].transpose(1, 2, 0))
        weights = np.exp(scores, out=scores)  # (sensors, queries, candidates)
        parts.append(_scan(queries, curves, weights) / weights.sum(axis=0))
    return np.hstack(parts)[:, : len(candidates)]


@njit(parallel=True, fastmath=True)
def _scan(queries: np.ndarray, curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sensors, points, _ = curves.shape
    distances = np.zeros((len(queries), _CHUNK), np.float32)
    for query in prange(len(queries)):
        row = np.empty((points, _CHUNK), np.float32)
        left = np.empty(_CHUNK, np.float32)
        diagonal = np.empty(_CHUNK, np.float32)
        for sensor in range(sensors):
            row[:] = _FAR
            for i in range(queries.shape[1]):
                value = queries[query, i, sensor]
                left[:] = _FAR
                diagonal[:] = 0 if i == 0 else _FAR
                for j in range(points):
                    for n in range(_CHUNK):
                        above = row[j, n]
                        cell = abs(value - curves[sensor, j, n]) + _least(_least(above, diagonal[n]), left[n])
                        diagonal[n] = above
                        left[n] = row[j, n] = cell
            for n in range(_CHUNK):
                distances[query, n] += weights[sensor, query, n] * left[n]
    return distances


@njit(inline="always")
def _least(a: float, b: float) -> float:
    return a if a < b else b  # This compiles to quicker code than `min`.


def dtaidistance_dtw(queries: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Compute Eq. 22 with equal weights, with dtaidistance's C code, in float64 and on all cores."""
    distances = np.zeros((len(queries), len(candidates)))
    sensors = queries.shape[2]
    for sensor in range(sensors):
        curves = np.concatenate([queries[:, :, sensor], candidates[:, :, sensor]]).astype(float)
        block = (0, len(queries)), (len(queries), len(curves))
        found = dtaidistance.distance_matrix_fast(curves, block=block, compact=True, inner_dist="euclidean")
        distances += np.reshape(found, distances.shape) / sensors
    return distances


@contextmanager
def eager_torch() -> Iterator[None]:
    """Train as plain torch would: one network after another, with no tape and no graph."""
    with (
        patch.object(training, "choose_engine", lambda network, _, shape, __, seed: EagerEngine(network, shape, seed)),
        patch.object(training, "count_side_by_side", lambda *_: 1),
        patch.object(training, "suits_tape", lambda *_: False),
    ):
        yield
