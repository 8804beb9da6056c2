"""Attention-DTW (Eq. 22) on arrays: laying them out for the compiled kernels, and spreading those over threads."""

import numpy as np
from torch import Tensor

from rul_predictors.kernels import dtw_compiled
from rul_predictors.kernels.lanes import WIDTH, to_blocks
from rul_predictors.support.indexing import chunks
from rul_predictors.support.runtime import in_threads

_QUERIES_PER_JOB = 32
_MAX_BLOCKS_PER_JOB = 32
_MIN_JOBS = 8

type SegmentArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Windows (N, points, sensors), keys (N, sensors, key size) and stages (N,), all float32; and units (N,)."""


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


def cpu_nearest(queries: SegmentArrays, candidates: SegmentArrays, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find each query's nearest candidates from other units, skipping those that a lower bound rules out.

    A pair's sensor weights are the softmax, over the sensors, of the dot products of their keys (Eq. 21). The
    difference between their stages is added to their distance.

    Args:
        queries: Q segments.
        candidates: N segments, with as many points as the queries, and at least 2.
        count: How many to find for each query.

    Returns:
        Their positions among the candidates, and their distances. Both have shape (Q, count), nearest first. Where the
        candidates run out, the distance is infinite.

    Raises:
        ValueError: If the queries and the candidates differ in their points or sensors.
    """
    query_windows, query_keys, query_stages, query_units = queries
    query_curves, query_keys = np.ascontiguousarray(_by_sensor(query_windows)), np.ascontiguousarray(query_keys)
    windows, keys, stages, units = candidates
    if query_windows.shape[1:] != windows.shape[1:] or query_keys.shape[1:] != keys.shape[1:]:
        raise ValueError("the queries and the candidates differ in shape")  # The kernel does not check its bounds.
    # A block of like stages is near or far as a whole, and is soon ruled out.
    order = np.argsort(stages, kind="stable")
    pool = dtw_compiled.Candidates(
        blocks=to_blocks(_by_sensor(windows[order])),
        keys=to_blocks(keys[order]),
        stages=to_blocks(stages[order, None, None])[:, 0, 0],
        units=units[order],
        positions=order,
    )
    nearest = np.empty((len(query_units), count), np.int64)

    def search(chunk: slice) -> None:
        some = dtw_compiled.Queries(query_curves[chunk], query_keys[chunk], query_stages[chunk], query_units[chunk])
        entries = np.full((len(some.units), 2 * count + WIDTH), dtw_compiled.NO_ENTRY)
        dtw_compiled.nearest(some, pool, count, entries)
        nearest[chunk] = np.sort(entries, axis=1)[:, :count]

    in_threads(search, chunks(len(query_units), _QUERIES_PER_JOB))
    indices, distance_bits = nearest & (2**32 - 1), nearest >> 32
    return indices, distance_bits.astype(np.uint32).view(np.float32)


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
