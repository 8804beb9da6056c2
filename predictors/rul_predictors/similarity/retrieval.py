"""Each query's nearest candidates under Attention-DTW (Eq. 23)."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rul_predictors import kernels
from rul_predictors.similarity.attention import sensor_weights
from rul_predictors.similarity.dtw import attention_dtw, to_float32
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import DTW_KERNEL
from rul_predictors.support.indexing import chunks

NO_GROUP = -1  # The machine of a query that is not one of the training units.
_MAX_VALUES_PER_SCAN = 2**25
_SOFTENING = 1e-3  # It is added to each distance, so that an exact match gets a finite weight.


class Segments(NamedTuple):
    """N windows, as Attention-DTW compares them. `Matcher.describe` makes them.

    Attributes:
        windows: Shape (N, points, sensors).
        keys: They set the sensors' weights. Shape (N, sensors, key size).
        stages: The difference between two segments' stages is added to their distance. float32, shape (N,).
        groups: Each one's training machine, or `NO_GROUP`. A query never retrieves from its own. Shape (N,).
    """

    windows: Tensor
    keys: Tensor
    stages: np.ndarray
    groups: np.ndarray


class Neighbors(NamedTuple):
    """Each query's nearest candidates, nearest first.

    Attributes:
        indices: Their positions among the candidates. Shape (queries, count).
        distances: For each point of a window. Infinite where the candidates of other machines have run out. Shape
            (queries, count).
    """

    indices: np.ndarray
    distances: np.ndarray

    @property
    def found(self) -> np.ndarray:
        """Whether each entry is a real neighbour. Shape (queries, count)."""
        return np.isfinite(self.distances)

    def nearest(self, count: int) -> "Neighbors":
        """Keep fewer neighbours.

        Args:
            count: How many for each query.

        Returns:
            Each query's `count` nearest.
        """
        return Neighbors(indices=self.indices[:, :count], distances=self.distances[:, :count])

    def weights(self) -> np.ndarray:
        """Weigh the neighbours by the inverse square of their distance, less that of the farthest.

        The farthest thus counts for nothing, so a weighted mean does not jump when another takes its place. To use M
        neighbours, find M + 1.

        Returns:
            Each query's add up to 1, unless it has no neighbour. Shape (queries, count).
        """
        closeness = (self.distances + _SOFTENING) ** -2
        farthest = np.min(closeness, axis=1, where=self.found, initial=np.inf, keepdims=True)
        weights = np.where(self.found, closeness - farthest + 1e-9, 0)  # Where all are equally far, all count alike.
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)


def find_neighbors(queries: Segments, candidates: Segments, count: int) -> Neighbors:
    """Find each query's nearest candidates from other machines, by the quickest way for their device and number.

    Args:
        queries: The segments whose neighbours are sought.
        candidates: The segments to search.
        count: How many to find. If there are fewer candidates, all are ranked.

    Returns:
        The neighbours.
    """
    is_small = kernels.is_small_dtw(queries.windows.shape, candidates.windows.shape)
    search = full_scan if is_small or works_on_gpu(DTW_KERNEL, queries.windows.device) else pruned_search
    indices, distances = search(queries, candidates, min(count, len(candidates.groups)))
    return Neighbors(indices=indices, distances=distances / queries.windows.shape[1])


def full_scan(queries: Segments, candidates: Segments, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the neighbours by computing every distance, on the windows' device. This suits a GPU, or a few queries.

    Args:
        queries: Q segments.
        candidates: N segments.
        count: At most N.

    Returns:
        Their positions among the candidates, and their whole distances. Both have shape (Q, count), nearest first.
    """

    def on_device(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=queries.windows.device)

    query_groups, candidate_groups = on_device(queries.groups), on_device(candidates.groups)
    query_stages, candidate_stages = on_device(queries.stages), on_device(candidates.stages)
    queries_per_scan = max(1, _MAX_VALUES_PER_SCAN // candidates.keys.numel())
    indices = []
    distances = []
    for chunk in chunks(len(queries.groups), queries_per_scan):
        weights = sensor_weights(queries.keys[chunk, None], candidates.keys)
        to_all = attention_dtw(queries.windows[chunk], candidates.windows, weights)
        to_all += (query_stages[chunk, None] - candidate_stages).abs()
        same_machine = query_groups[chunk, None] == candidate_groups
        ranked = to_all.masked_fill(same_machine, torch.inf).sort(dim=1, stable=True)
        # Copies, so that the rest of the ranking can be freed.
        indices.append(ranked.indices[:, :count].clone())
        distances.append(ranked.values[:, :count].clone())
    return torch.cat(indices).cpu().numpy(), torch.cat(distances).cpu().numpy()


def pruned_search(queries: Segments, candidates: Segments, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Find the same neighbours on the CPU, skipping the candidates that a lower bound rules out.

    Args:
        queries: Q segments.
        candidates: N segments.
        count: At most N.

    Returns:
        As for `full_scan`.
    """

    def as_arrays(segments: Segments) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        return to_float32(segments.windows), to_float32(segments.keys), segments.stages, segments.groups

    return kernels.cpu_nearest(as_arrays(queries), as_arrays(candidates), count)
