"""What a query's neighbours are used for.

They make up the personalised training set (Eq. 25), which networks draw more often than the rest of the fleet. And
they correct the query's own prediction: where the networks erred on its neighbours, they likely err on it too.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from rul_predictors.members.training_set import MAX_QUERIES, TrainingSet, sample_failed_rows
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.similarity.matching import Matcher
from rul_predictors.similarity.retrieval import Neighbors, Segments, find_neighbors
from rul_predictors.support.indexing import spread_evenly

_MAX_UNITS_IN_SERVICE = 1024  # Beyond this, evenly spaced ones stand for the rest.


def row_weights(training_set: TrainingSet, neighbors: Neighbors, background: float) -> np.ndarray:
    """Say how often a network should draw each training row.

    Args:
        training_set: The training units.
        neighbors: Each query's M nearest. Together they are the personalised set.
        background: The weight of a row outside that set.

    Returns:
        1 for the rows of the personalised set, and `background` for the others. Shape (rows,).
    """
    n_rows = len(training_set.fleet.time)
    if training_set.settings.neighbors == "all":
        return np.ones(n_rows)
    candidate_weights = np.full(len(training_set.candidate_rows), float(background))
    candidate_weights[neighbors.indices[neighbors.found]] = 1

    # In a large fleet not every row is a candidate. Rows between two candidates take the next candidate's weight.
    next_candidate = np.searchsorted(training_set.candidate_rows, np.arange(n_rows))
    return candidate_weights[next_candidate]


def training_queries(training_set: TrainingSet, window: int, in_service: ScaledFleet | None) -> Segments:
    """Describe the queries whose neighbours make up the personalised set of a fit.

    Args:
        training_set: The training units.
        window: L, in sampling steps.
        in_service: The units whose latest windows are the queries. With None, windows of the training units are.

    Returns:
        The queries.
    """
    if in_service is None:
        rows = sample_failed_rows(training_set.fleet, MAX_QUERIES)
        return training_set.matcher.describe(training_set.scaled, rows, window, training_set.group_of_row[rows])
    rows = spread_evenly(in_service.last_rows, _MAX_UNITS_IN_SERVICE)
    return training_set.matcher.describe(in_service, rows, window, training_set.known.groups_of(in_service, rows))


def mean_error(neighbors: Neighbors, errors: np.ndarray) -> np.ndarray:
    """Average the networks' errors over each query's neighbours.

    Args:
        neighbors: Each query's M + 1 nearest.
        errors: The true target less the networks' at each candidate. Shape (candidates,).

    Returns:
        What to add to the target. Shape (queries,).
    """
    return np.einsum("qm,qm->q", neighbors.weights(), errors[neighbors.indices])


@dataclass(frozen=True)
class Neighborhood:
    """The C candidates of one point (L, M), as a model keeps them to correct its predictions.

    Attributes:
        window: L, in sampling steps.
        n_neighbors: M.
        rows: The training rows at which the candidates end. Shape (C,).
        windows: As in `Segments`.
        keys: As in `Segments`.
        stages: As in `Segments`.
        groups: As in `Segments`.
        errors: The true target less the networks' at each. Shape (C,).
    """

    window: int
    n_neighbors: int
    rows: np.ndarray
    windows: np.ndarray
    keys: np.ndarray
    stages: np.ndarray
    groups: np.ndarray
    errors: np.ndarray

    @classmethod
    def of(cls, candidates: Segments, rows: np.ndarray, window: int, n_neighbors: int) -> Self:
        """Keep a point's candidates, with no errors yet.

        Args:
            candidates: From `TrainingSet.candidates`.
            rows: Their rows.
            window: L, in sampling steps.
            n_neighbors: M.

        Returns:
            The neighbourhood.
        """
        return cls(
            window=window,
            n_neighbors=n_neighbors,
            rows=rows,
            windows=candidates.windows.cpu().numpy(),
            keys=candidates.keys.cpu().numpy(),
            stages=candidates.stages,
            groups=candidates.groups,
            errors=np.zeros(len(rows)),
        )

    def with_errors(self, errors: np.ndarray, kept: np.ndarray) -> Self:
        """Fill in the errors, and drop some candidates.

        Args:
            errors: Shape (C,).
            kept: Whether to keep each candidate. Shape (C,).

        Returns:
            The new neighbourhood.
        """
        return replace(
            self,
            rows=self.rows[kept],
            windows=self.windows[kept],
            keys=self.keys[kept],
            stages=self.stages[kept],
            groups=self.groups[kept],
            errors=errors[kept],
        )

    def candidates(self, device: torch.device) -> Segments:
        """Put the candidates on a device.

        Args:
            device: The queries' device.

        Returns:
            The candidates, ready to be searched.
        """
        windows, keys = torch.as_tensor(self.windows, device=device), torch.as_tensor(self.keys, device=device)
        return Segments(windows=windows, keys=keys, stages=self.stages, groups=self.groups)

    def neighbors(self, matcher: Matcher, scaled: ScaledFleet, rows: np.ndarray, groups: np.ndarray) -> Neighbors:
        """Find the neighbours that correct the predictions at given rows.

        Args:
            matcher: The one that described the candidates.
            scaled: The units.
            rows: Shape (N,).
            groups: The training machine that each row belongs to, or `NO_GROUP`. Shape (N,).

        Returns:
            Each row's M + 1 nearest candidates.
        """
        queries = matcher.describe(scaled, rows, self.window, groups)
        return find_neighbors(queries, self.candidates(scaled.device), self.n_neighbors + 1)
