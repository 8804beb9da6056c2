"""Growing the trees of an ensemble."""

import math
from typing import NamedTuple

import numpy as np

from rul_predictors.ensemble.folds import Fold
from rul_predictors.ensemble.prediction import Ensemble
from rul_predictors.members.forest import MAX_ROWS, Forest, tree_features
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import EnsembleSettings
from rul_predictors.support.runtime import in_threads

_FOLD_FOREST_DIVISOR = 10  # A fold's forest serves only to measure errors, so it has a tenth of the trees.


class Forests(NamedTuple):
    """All the trees of a fit. Each forest is None if the recipe has no trees.

    Attributes:
        final: The forest that the model keeps, grown on all the units.
        without_fold: For each fold, a smaller one that never saw its units.
    """

    final: Forest | None
    without_fold: list[Forest | None]


def grow_forests(
    training_set: TrainingSet, settings: EnsembleSettings, folds: list[Fold], networks: Ensemble
) -> Forests:
    """Grow the forests, on a uniform sample of the training rows. L, M and the neighbours play no part.

    Args:
        training_set: The training units.
        settings: The number of trees, and the share of rows whose logs begin late.
        folds: The folds.
        networks: The trained networks. Trees cannot learn from a lower bound, so these say how much longer each
            running unit will last.

    Returns:
        The forests.
    """
    if settings.trees == 0:
        return Forests(final=None, without_fold=[None] * len(folds))

    scaled = training_set.scaled
    rng = np.random.default_rng(training_set.seed)
    rows = np.sort(rng.permutation(len(training_set.fleet.time))[:MAX_ROWS])
    first_rows = training_set.draw_late_starts(rows, settings.late_starts, rng)
    features = tree_features(scaled, rows, training_set.settings.inputs, first_rows)

    def grow(fold: Fold | None) -> Forest:
        if fold is None:
            labels = _labels(rows, training_set, networks)
            return Forest.fit(features, labels, settings.trees, training_set.seed)
        labels = _labels(rows, training_set, networks.without_fold(fold.number))
        kept = ~fold.has_row[rows]
        n_trees = math.ceil(settings.trees / _FOLD_FOREST_DIVISOR)
        return Forest.fit(features[kept], labels[kept], n_trees, training_set.seed)

    final, *without_fold = in_threads(grow, [None, *folds])
    return Forests(final=final, without_fold=list(without_fold))


def _labels(rows: np.ndarray, training_set: TrainingSet, networks: Ensemble) -> np.ndarray:
    """Return the target at these rows. A running unit lasts as long as the networks say, or as it already has."""
    rul = training_set.remaining[rows]
    running = ~training_set.fleet.in_failed_unit[rows]
    if running.any():
        predicted = networks.predict(training_set.scaled, rows[running])
        rul[running] = np.maximum(rul[running], predicted)
    return training_set.target.encode(np.minimum(rul, training_set.cap), training_set.scaled, rows)
