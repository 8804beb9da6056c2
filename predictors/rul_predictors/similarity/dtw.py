"""The Attention-DTW distance (Eq. 22)."""

from typing import overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rul_predictors import kernels
from rul_predictors.errors import InputError
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import DTW_KERNEL


@overload
def attention_dtw(queries: Tensor, candidates: Tensor | ArrayLike, weights: Tensor | ArrayLike) -> Tensor: ...
@overload
def attention_dtw(queries: np.ndarray, candidates: Tensor | ArrayLike, weights: Tensor | ArrayLike) -> np.ndarray: ...


def attention_dtw(
    queries: Tensor | ArrayLike, candidates: Tensor | ArrayLike, weights: Tensor | ArrayLike
) -> Tensor | np.ndarray:
    """Compute the weighted dynamic time warping (DTW) distance from every query to every candidate.

        distance[q, n] = Σ_s weights[q, n, s] · DTW(queries[q, :, s], candidates[n, :, s])

    Each sensor s has a warping path of its own, and a step along it costs the absolute difference.

    Args:
        queries: Shape (Q, points, sensors).
        candidates: Shape (N, other points, sensors).
        weights: Anything that broadcasts to (Q, N, sensors), such as one weight for each sensor.

    Returns:
        float32, shape (Q, N), in the unit of the readings. It is a tensor on the queries' device if they are a tensor,
        and otherwise an array.

    Raises:
        InputError: If the shapes do not fit, or a value is not finite.

    Example:
        The first candidate is the query at another pace, and the second lies 1 above it at each of 3 points.

        >>> query = np.array([[0], [0], [2]])
        >>> slower, higher = np.array([[0], [2], [2]]), query + 1
        >>> attention_dtw([query], [slower, higher], weights=1).tolist()
        [[0.0, 3.0]]
    """
    if isinstance(queries, Tensor) and works_on_gpu(DTW_KERNEL, queries.device):
        return _on_gpu(queries, candidates, weights)
    distances = _on_cpu(to_float32(queries), to_float32(candidates), to_float32(weights))
    if isinstance(queries, Tensor):
        return torch.as_tensor(distances, device=queries.device)
    return distances


def to_float32(values: Tensor | ArrayLike) -> np.ndarray:
    """Turn any numbers into the kind of array that the CPU kernels take.

    Args:
        values: An array, nested lists, or a tensor on any device.

    Returns:
        A float32 array of the same shape, without a copy where none is needed.
    """
    if isinstance(values, Tensor):
        values = values.detach().cpu()
    return np.asarray(values, np.float32)


def _on_cpu(queries: np.ndarray, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    finite = all(np.isfinite(array).all() for array in (queries, candidates, weights))
    shape = _check_arguments(queries.shape, candidates.shape, weights.shape, finite)
    compute = kernels.plain_dtw if kernels.is_small_dtw(queries.shape, candidates.shape) else kernels.cpu_dtw
    return compute(queries, candidates, np.broadcast_to(weights, shape))


def _on_gpu(queries: Tensor, candidates: Tensor | ArrayLike, weights: Tensor | ArrayLike) -> Tensor:
    queries = queries.float()
    candidates = torch.as_tensor(candidates, dtype=torch.float32, device=queries.device)
    weights = torch.as_tensor(weights, dtype=torch.float32, device=queries.device)
    finite = all(tensor.isfinite().all() for tensor in (queries, candidates, weights))
    shape = _check_arguments(tuple(queries.shape), tuple(candidates.shape), tuple(weights.shape), finite)
    return kernels.gpu_dtw(queries, candidates, weights.expand(shape))


def _check_arguments(
    query_shape: tuple[int, ...], candidate_shape: tuple[int, ...], weight_shape: tuple[int, ...], finite: bool
) -> tuple[int, int, int]:
    """Refuse bad arguments, and return the shape (Q, N, sensors) that the weights broadcast to."""
    are_windows = all(len(shape) == 3 and shape[1] > 0 for shape in (query_shape, candidate_shape))
    if not are_windows or query_shape[2] != candidate_shape[2]:
        raise InputError(
            "expected queries (Q, points, sensors) and candidates (N, points, sensors); "
            f"got {query_shape} and {candidate_shape}"
        )
    if not finite:
        raise InputError("queries, candidates and weights must be finite")
    full_shape = query_shape[0], candidate_shape[0], query_shape[2]
    from_the_right = zip(reversed(weight_shape), reversed(full_shape), strict=False)
    if len(weight_shape) > 3 or any(size not in (1, full_size) for size, full_size in from_the_right):
        raise InputError(f"weights of shape {weight_shape} do not broadcast to {full_shape}")
    return full_shape
