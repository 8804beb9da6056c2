"""Each query's nearest candidates under Attention-DTW (Eq. 23)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rul_predictors.lanes import to_blocks
from rul_predictors.runtime import chunks, in_threads
from rul_predictors.similarity import kernels
from rul_predictors.similarity.attention import KEY, SensorAttention, sensor_weights
from rul_predictors.similarity.dtw import as_array, attention_dtw, by_sensor, has_gpu_kernel


class Segments(NamedTuple):
    windows: Tensor  # (N, T, U)
    units: np.ndarray  # (N,); a query never retrieves a candidate with its own number


class Neighbors(NamedTuple):
    """(Q, M) each, nearest first. Where the candidates run out, the distance is infinite."""

    indices: np.ndarray
    distances: np.ndarray


def keys_of(windows: Tensor, attention: SensorAttention | None) -> Tensor:
    """Without an attention, all sensors weigh the same."""
    if attention is None:
        return windows.new_zeros(len(windows), windows.shape[2], KEY)
    return torch.cat([attention(part) for part in windows.split(1024 if windows.device.type == "cpu" else 2**16)])


def find_neighbors(queries: Segments, candidates: Segments, attention: SensorAttention | None, count: int) -> Neighbors:
    search = full_scan if has_gpu_kernel(queries.windows) else pruned_search
    keys = keys_of(queries.windows, attention), keys_of(candidates.windows, attention)
    return search(queries, candidates, *keys, min(count, len(candidates.units)))


def full_scan(queries: Segments, candidates: Segments, query_keys: Tensor, keys: Tensor, count: int) -> Neighbors:
    """Every distance, a few queries at a time, on the windows' device."""
    found = []
    for part in chunks(len(query_keys), max(1, 2**25 // keys.numel())):
        distances = attention_dtw(
            queries.windows[part], candidates.windows, sensor_weights(query_keys[part, None], keys)
        )
        asking, owners = (torch.as_tensor(u, device=keys.device) for u in (queries.units[part], candidates.units))
        ranked = distances.masked_fill(asking[:, None] == owners, torch.inf).sort(dim=1, stable=True)
        found.append((ranked.indices[:, :count].clone(), ranked.values[:, :count].clone()))
    return Neighbors(*(torch.cat(parts).cpu().numpy() for parts in zip(*found, strict=True)))


def pruned_search(queries: Segments, candidates: Segments, query_keys: Tensor, keys: Tensor, count: int) -> Neighbors:
    """The same neighbours on the CPU, skipping the candidates that a lower bound rules out."""
    windows, weighting = as_array(candidates.windows), as_array(query_keys)
    pool = to_blocks(windows.transpose(0, 2, 1)), to_blocks(as_array(keys)), candidates.units
    curves = by_sensor(queries.windows)
    distances, indices = np.full((len(curves), count), np.inf, np.float32), np.zeros((len(curves), count), np.int64)

    def search(part: slice) -> None:
        kernels.nearest(curves[part], weighting[part], queries.units[part], pool, distances[part], indices[part])
        order = np.lexsort((indices[part], distances[part]))
        indices[part], distances[part] = (np.take_along_axis(a[part], order, 1) for a in (indices, distances))

    in_threads(search, chunks(len(curves), 16))
    return Neighbors(indices, distances)
