"""Each query's nearest candidates under Attention-DTW (Eq. 23)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rul_predictors import kernels
from rul_predictors.similarity.attention import SensorAttention, sensor_keys, sensor_weights
from rul_predictors.similarity.dtw import attention_dtw, to_float32
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import DTW_KERNEL
from rul_predictors.support.indexing import chunks

NO_UNIT = -1  # The unit of a query that is not one of the training units.
_MAX_VALUES_PER_SCAN = 2**25


class UnitWindows(NamedTuple):
    """Windows, each with the unit that it was cut from.

    Attributes:
        windows: Shape (N, points, sensors).
        units: Positions among the training units, or `NO_UNIT`. A query never retrieves from its own. Shape (N,).
    """

    windows: Tensor
    units: np.ndarray


class Neighbors(NamedTuple):
    """Each query's nearest candidates, nearest first.

    Attributes:
        indices: Their positions among the candidates. Shape (queries, M).
        distances: Infinite where the candidates of other units have run out. Shape (queries, M).
    """

    indices: np.ndarray
    distances: np.ndarray

    @property
    def found(self) -> np.ndarray:
        """Whether each entry is a real neighbour. Shape (queries, M)."""
        return np.isfinite(self.distances)

    def nearest(self, count: int) -> "Neighbors":
        """Keep fewer neighbours.

        Args:
            count: How many for each query.

        Returns:
            Each query's `count` nearest.
        """
        return Neighbors(indices=self.indices[:, :count], distances=self.distances[:, :count])


def find_neighbors(
    queries: UnitWindows, candidates: UnitWindows, attention: SensorAttention | None, count: int
) -> Neighbors:
    """Find each query's nearest candidates from other units, by the quickest way on their device.

    Args:
        queries: The windows whose neighbours are sought.
        candidates: The windows to search.
        attention: Gives the sensor weights. With None they are equal.
        count: M. If there are fewer candidates, all are ranked.

    Returns:
        The neighbours.
    """
    search = full_scan if works_on_gpu(DTW_KERNEL, queries.windows.device) else pruned_search
    query_keys = sensor_keys(queries.windows, attention)
    candidate_keys = sensor_keys(candidates.windows, attention)
    return search(queries, query_keys, candidates, candidate_keys, min(count, len(candidates.units)))


def full_scan(
    queries: UnitWindows, query_keys: Tensor, candidates: UnitWindows, candidate_keys: Tensor, count: int
) -> Neighbors:
    """Find the neighbours by computing every distance, on the windows' device. This suits a GPU.

    Args:
        queries: Q windows.
        query_keys: Shape (Q, sensors, key size).
        candidates: N windows.
        candidate_keys: Shape (N, sensors, key size).
        count: M, at most N.

    Returns:
        The neighbours.
    """
    query_units = torch.as_tensor(queries.units, device=query_keys.device)
    candidate_units = torch.as_tensor(candidates.units, device=query_keys.device)
    queries_per_scan = max(1, _MAX_VALUES_PER_SCAN // candidate_keys.numel())
    indices = []
    distances = []
    for chunk in chunks(len(query_keys), queries_per_scan):
        weights = sensor_weights(query_keys[chunk, None], candidate_keys)
        to_all = attention_dtw(queries.windows[chunk], candidates.windows, weights)
        same_unit = query_units[chunk, None] == candidate_units
        ranked = to_all.masked_fill(same_unit, torch.inf).sort(dim=1, stable=True)
        # Copies, so that the rest of the ranking can be freed.
        indices.append(ranked.indices[:, :count].clone())
        distances.append(ranked.values[:, :count].clone())
    return Neighbors(indices=torch.cat(indices).cpu().numpy(), distances=torch.cat(distances).cpu().numpy())


def pruned_search(
    queries: UnitWindows, query_keys: Tensor, candidates: UnitWindows, candidate_keys: Tensor, count: int
) -> Neighbors:
    """Find the same neighbours on the CPU, skipping the candidates that a lower bound rules out.

    Args:
        queries: Q windows.
        query_keys: Shape (Q, sensors, key size).
        candidates: N windows.
        candidate_keys: Shape (N, sensors, key size).
        count: M, at most N.

    Returns:
        The neighbours.
    """
    indices, distances = kernels.cpu_nearest(
        queries=to_float32(queries.windows),
        query_keys=to_float32(query_keys),
        query_units=queries.units,
        candidates=to_float32(candidates.windows),
        candidate_keys=to_float32(candidate_keys),
        candidate_units=candidates.units,
        count=count,
    )
    return Neighbors(indices=indices, distances=distances)
