"""The Attention-DTW distance (Eq. 22)."""

from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rul_predictors.errors import InputError
from rul_predictors.lanes import WIDTH, to_blocks
from rul_predictors.runtime import chunks, in_threads
from rul_predictors.similarity import kernels


def has_gpu_kernel(tensor: Any) -> bool:
    """Triton comes with torch's CUDA builds for Linux, but not with those for Windows."""
    return isinstance(tensor, Tensor) and tensor.is_cuda and find_spec("triton") is not None


def as_array(values: Any) -> np.ndarray:
    return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values, np.float32)


def by_sensor(windows: Any) -> np.ndarray:
    """(N, T, U) → contiguous (N, U, T)."""
    return np.ascontiguousarray(as_array(windows).transpose(0, 2, 1))


def attention_dtw(queries: Any, candidates: Any, weights: Any) -> Any:
    """Σ_u weights[q, n, u] · DTW(queries[q, :, u], candidates[n, :, u]), with one warping path for each sensor.

    Takes (Q, T, U), (N, T', U) and weights that broadcast to (Q, N, U). The cost of a step is the absolute
    difference. Returns float32 (Q, N): an array, or a tensor on their device if `queries` is a tensor.
    """
    on_gpu = has_gpu_kernel(queries)
    q, c, w = (
        torch.as_tensor(a, dtype=torch.float32, device=queries.device) if on_gpu else as_array(a)
        for a in (queries, candidates, weights)
    )
    if q.ndim != 3 or c.ndim != 3 or q.shape[2] != c.shape[2] or not (q.shape[1] and c.shape[1]):
        raise InputError(
            f"expected queries (Q, T, U) and candidates (N, T, U); got {tuple(q.shape)} and {tuple(c.shape)}"
        )
    xp: Any = torch if on_gpu else np
    if not all(xp.isfinite(a).all() for a in (q, c, w)):
        raise InputError("queries, candidates and weights must be finite")
    try:
        w = xp.broadcast_to(w, shape := (len(q), len(c), q.shape[2]))
    except (ValueError, RuntimeError):
        raise InputError(f"weights of shape {tuple(w.shape)} do not broadcast to {shape}") from None
    if on_gpu and len(q) and len(c):
        from rul_predictors.similarity.gpu import scan

        return scan(q, c, w)  # type: ignore[arg-type]
    out, q, c, w = np.zeros(shape[:2], np.float32), by_sensor(q), as_array(c), as_array(w)

    def fill(part: slice) -> None:
        kernels.scan(q, to_blocks(c[part].transpose(0, 2, 1)), w, out, part.start // WIDTH)

    in_threads(fill, chunks(len(c), WIDTH * int(np.clip(len(c) // (8 * WIDTH), 1, 32))))
    return torch.as_tensor(out, device=queries.device) if isinstance(queries, Tensor) else out
