"""The personalised training set (Eq. 25): the windows that are among some query's M nearest.

An env step trains on that set alone, through `draw_personalised`. The final fit trains on the whole fleet, and draws
that set more often, through `row_weights`.
"""

import numpy as np

from rul_predictors.members.training_set import MAX_QUERIES, TrainingSet, sample_failed_rows
from rul_predictors.signals.scaled import ScaledFleet, duplicate_units
from rul_predictors.signals.windows import cut_windows
from rul_predictors.similarity.retrieval import Neighbors, UnitWindows
from rul_predictors.support.indexing import spread_evenly

_MAX_UNITS_IN_SERVICE = 1024  # Beyond this, evenly spaced ones stand for the rest.


def personalised_set(training_set: TrainingSet, neighbors: Neighbors) -> np.ndarray:
    """Join all the queries' neighbours into one set.

    Args:
        training_set: Its `neighbors` setting may ask for as many windows at "random", or for "all", in their place.
        neighbors: Each query's M nearest.

    Returns:
        Positions in `training_set.candidate_rows`, in order and without repeats.
    """
    candidates = len(training_set.candidate_rows)
    if training_set.settings.neighbors == "all":
        return np.arange(candidates)
    union = np.unique(neighbors.indices[neighbors.found])
    if training_set.settings.neighbors == "random":
        shuffled = np.random.default_rng(training_set.seed).permutation(candidates)
        return np.sort(shuffled[: len(union)])
    return union


def draw_personalised(training_set: TrainingSet, neighbors: Neighbors, size: int) -> np.ndarray:
    """Draw training examples from the personalised set, taking the queries in turn.

    The n-th draw has the same query, and the same relative rank among its neighbours, whatever L and M are. Nearby
    points (L, M) therefore train on like batches, and differ less by luck.

    Args:
        training_set: The training units.
        neighbors: Each query's M nearest.
        size: How many to draw.

    Returns:
        Positions in `training_set.candidate_rows`, with repeats. Shape (size,).
    """
    relative_ranks = np.random.default_rng(training_set.seed).random(size)
    if training_set.settings.neighbors in ("all", "random"):
        members = personalised_set(training_set, neighbors)
        return members[(relative_ranks * len(members)).astype(int)]
    queries = np.arange(size) % len(neighbors.indices)
    neighbors_found = neighbors.found.sum(axis=1)
    ranks = (relative_ranks * neighbors_found[queries]).astype(int)
    return neighbors.indices[queries, ranks]


def row_weights(
    training_set: TrainingSet, window: int, n_neighbors: int, background: float, in_service: ScaledFleet | None
) -> np.ndarray:
    """Say how often the final fit should draw each training row.

    Args:
        training_set: The training units.
        window: L, in sampling steps.
        n_neighbors: M.
        background: The weight of a row outside the personalised set.
        in_service: The units whose latest windows are the queries. With None, windows of the training units are.

    Returns:
        1 for the rows of the personalised set, and `background` for the others. Shape (rows,).
    """
    n_rows = len(training_set.fleet.time)
    if training_set.settings.neighbors == "all" or background == 1:
        return np.ones(n_rows)

    queries = _queries(training_set, window, in_service)
    neighbors = training_set.find_neighbors(queries, training_set.candidates(window), n_neighbors)
    candidate_weights = np.full(len(training_set.candidate_rows), float(background))
    candidate_weights[personalised_set(training_set, neighbors)] = 1

    # In a large fleet not every row is a candidate. Rows between two candidates take the next candidate's weight.
    next_candidate = np.searchsorted(training_set.candidate_rows, np.arange(n_rows))
    return candidate_weights[next_candidate]


def _queries(training_set: TrainingSet, window: int, in_service: ScaledFleet | None) -> UnitWindows:
    if in_service is None:
        source = training_set.scaled
        rows = sample_failed_rows(training_set.fleet, MAX_QUERIES)
        units = training_set.group_of_row[rows]
    else:
        source = in_service
        rows = spread_evenly(source.last_rows, _MAX_UNITS_IN_SERVICE)
        # A unit in service may be in the training data too, and must not have its own machine as a neighbour.
        duplicates = duplicate_units(training_set.scaled, source, rows)
        units = np.where(duplicates >= 0, training_set.fleet.groups[duplicates], duplicates)
    inputs = cut_windows(source, rows, window, training_set.settings.inputs)
    return UnitWindows(inputs.windows, units)
