"""Training a whole ensemble, and predicting each fold with the part of it that never saw that fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rul_predictors.ensemble.folds import Fold, split_into_folds
from rul_predictors.ensemble.forests import Forests, grow_forests
from rul_predictors.ensemble.networks import Pretrained, train_networks
from rul_predictors.ensemble.prediction import Ensemble
from rul_predictors.members.personalisation import row_weights
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import EnsembleSettings
from rul_predictors.signals.scaled import ScaledFleet


class OutOfFold(NamedTuple):
    """Predictions at N rows of failed training units, each by networks and trees that never saw its unit.

    Attributes:
        rows: Shape (N,).
        predicted: The remaining life, in sampling steps. Shape (N,).
        predicted_from_late_start: The same, with the unit's log made to begin at a random row. Shape (N,).
    """

    rows: np.ndarray
    predicted: np.ndarray
    predicted_from_late_start: np.ndarray


def train_ensemble(
    training_set: TrainingSet,
    settings: EnsembleSettings,
    window: int,
    n_neighbors: int,
    in_service: ScaledFleet | None,
    pretrained: Pretrained | None,
    progress: bool,
) -> tuple[Ensemble, OutOfFold]:
    """Train the networks and trees.

    Args:
        training_set: The training units.
        settings: Which members to train, and how.
        window: L, in sampling steps.
        n_neighbors: M.
        in_service: The units to personalise the training for, if any.
        pretrained: The networks to start from, when fine-tuning.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The ensemble, and its out-of-fold predictions.
    """
    folds = split_into_folds(training_set, settings)
    weights = row_weights(training_set, window, n_neighbors, settings.background, in_service)
    networks = train_networks(training_set, settings, window, folds, weights, pretrained, progress)
    forests = grow_forests(training_set, settings, folds, networks)
    out_of_fold = _predict_out_of_fold(training_set, folds, networks, forests)
    return replace(networks, forest=forests.final), out_of_fold


def _predict_out_of_fold(
    training_set: TrainingSet, folds: list[Fold], networks: Ensemble, forests: Forests
) -> OutOfFold:
    rng = np.random.default_rng(training_set.seed)
    predicted = []
    predicted_from_late_start = []
    for fold, forest in zip(folds, forests.without_fold, strict=True):
        ensemble = networks.without_fold(fold.number, forest)
        late_starts = training_set.draw_late_starts(fold.checked_rows, share=1, rng=rng)
        predicted.append(ensemble.predict(training_set.scaled, fold.checked_rows))
        predicted_from_late_start.append(ensemble.predict(training_set.scaled, fold.checked_rows, late_starts))
    return OutOfFold(
        rows=np.concatenate([fold.checked_rows for fold in folds]),
        predicted=np.concatenate(predicted),
        predicted_from_late_start=np.concatenate(predicted_from_late_start),
    )
