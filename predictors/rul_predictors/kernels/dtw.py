"""Attention-DTW (Eq. 22) on arrays: laying them out for the compiled kernels, and spreading those over threads."""

import numpy as np
from torch import Tensor

from rul_predictors.kernels import dtw_compiled
from rul_predictors.kernels.lanes import WIDTH, to_blocks
from rul_predictors.support.indexing import chunks
from rul_predictors.support.runtime import in_threads

_QUERIES_PER_JOB = 16
_MAX_BLOCKS_PER_JOB = 32
_MIN_JOBS = 8


def _by_sensor(windows: np.ndarray) -> np.ndarray:
    """Turn (N, points, sensors) into (N, sensors, points), since each sensor is warped by itself."""
    return windows.transpose(0, 2, 1)


def cpu_dtw(queries: np.ndarray, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute the distance from every query to every candidate.

    Args:
        queries: float32, shape (Q, points, sensors).
        candidates: float32, shape (N, other points, sensors).
        weights: Each sensor's weight in each pair. float32, shape (Q, N, sensors).

    Returns:
        float32, shape (Q, N).
    """
    query_curves = np.ascontiguousarray(_by_sensor(queries))
    distances = np.zeros((len(queries), len(candidates)), np.float32)

    def scan(chunk: slice) -> None:
        blocks = to_blocks(_by_sensor(candidates[chunk]))
        dtw_compiled.scan(query_curves, blocks, weights, distances, chunk.start)

    blocks_per_job = int(np.clip(len(candidates) // (_MIN_JOBS * WIDTH), 1, _MAX_BLOCKS_PER_JOB))
    in_threads(scan, chunks(len(candidates), blocks_per_job * WIDTH))
    return distances


def cpu_nearest(
    queries: np.ndarray,
    query_keys: np.ndarray,
    query_units: np.ndarray,
    candidates: np.ndarray,
    candidate_keys: np.ndarray,
    candidate_units: np.ndarray,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's nearest candidates from other units, skipping those that a lower bound rules out.

    A pair's sensor weights are the softmax, over the sensors, of the dot products of their keys (Eq. 21).

    Args:
        queries: float32, shape (Q, points, sensors).
        query_keys: float32, shape (Q, sensors, key size).
        query_units: Shape (Q,).
        candidates: float32, shape (N, points, sensors), with at least 2 points.
        candidate_keys: float32, shape (N, sensors, key size).
        candidate_units: Shape (N,).
        count: How many to find for each query.

    Returns:
        Their positions among the candidates, and their distances. Both have shape (Q, count), nearest first. Where the
        candidates run out, the distance is infinite.
    """
    query_curves = np.ascontiguousarray(_by_sensor(queries))
    pool = dtw_compiled.Candidates(
        blocks=to_blocks(_by_sensor(candidates)),
        keys=to_blocks(candidate_keys),
        units=candidate_units,
    )
    distances = np.full((len(queries), count), np.inf, np.float32)
    indices = np.zeros((len(queries), count), np.int64)

    def search(chunk: slice) -> None:
        some = dtw_compiled.Queries(curves=query_curves[chunk], keys=query_keys[chunk], units=query_units[chunk])
        dtw_compiled.nearest(some, pool, distances[chunk], indices[chunk])
        # The kernel leaves each query's neighbours as a heap.
        order = np.lexsort((indices[chunk], distances[chunk]))
        indices[chunk] = np.take_along_axis(indices[chunk], order, axis=1)
        distances[chunk] = np.take_along_axis(distances[chunk], order, axis=1)

    in_threads(search, chunks(len(queries), _QUERIES_PER_JOB))
    return indices, distances


def gpu_dtw(queries: Tensor, candidates: Tensor, weights: Tensor) -> Tensor:
    """Compute what `cpu_dtw` does, on the tensors' GPU.

    Args:
        queries: float32, shape (Q, points, sensors).
        candidates: float32, shape (N, other points, sensors).
        weights: float32, shape (Q, N, sensors), with any strides.

    Returns:
        float32, shape (Q, N).
    """
    from rul_predictors.kernels import dtw_triton

    if len(queries) == 0 or len(candidates) == 0:
        return queries.new_zeros(len(queries), len(candidates))
    return dtw_triton.scan(queries, candidates, weights)
