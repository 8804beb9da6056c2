"""Attention-DTW as a competent user would write it in an hour, for the speed benchmarks to compare with."""

import numpy as np
from dtaidistance import dtw as dtaidistance
from numba import njit, prange

_CHUNK = 256  # The candidates that are compared at once. Their table rows then stay in the processor's first cache.


def numba_dtw(queries: np.ndarray, query_keys: np.ndarray, candidates: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Compute Eqs. 21-22 for every pair, in float32 and on all cores.

    Windows are (N, points, sensors), and keys (N, sensors, 2). The result is (queries, candidates).
    """
    parts = []
    for start in range(0, len(candidates), _CHUNK):
        # With the candidates as the last axis, numba turns the inner loops into vector instructions.
        curves = np.ascontiguousarray(candidates[start : start + _CHUNK].transpose(2, 1, 0))
        scores = query_keys.transpose(1, 0, 2) @ keys[start : start + _CHUNK].transpose(1, 2, 0)
        weights = np.exp(scores)  # (sensors, queries, candidates)
        parts.append(_scan(queries, curves, weights) / weights.sum(axis=0))
    return np.hstack(parts)


@njit(parallel=True, fastmath=True)
def _scan(queries: np.ndarray, curves: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sensors, points, count = curves.shape
    distances = np.zeros((len(queries), count), np.float32)
    for query in prange(len(queries)):
        above = np.empty((points + 1, count), np.float32)
        row = np.empty((points + 1, count), np.float32)
        for sensor in range(sensors):
            above[:] = 1e30
            above[0] = 0
            for value in queries[query, :, sensor]:
                row[0] = 1e30
                for j in range(points):
                    for n in range(count):
                        cheapest = min(above[j, n], above[j + 1, n], row[j, n])
                        row[j + 1, n] = abs(value - curves[sensor, j, n]) + cheapest
                above, row = row, above
            for n in range(count):
                distances[query, n] += weights[sensor, query, n] * above[points, n]
    return distances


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
