"""Splitting the training units into folds, so that every prediction can be checked on units it never saw."""

from typing import NamedTuple

import numpy as np

from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import EnsembleSettings
from rul_predictors.support.indexing import spread_evenly

_MAX_CHECKED_ROWS = 1024  # In each fold.


class Fold(NamedTuple):
    """One group of training units, which some members are trained without.

    Attributes:
        number: From 0.
        has_row: Whether each training row belongs to one of its units. Shape (rows,).
        checked_rows: Evenly spaced rows of its failed units, on which those members are checked.
    """

    number: int
    has_row: np.ndarray
    checked_rows: np.ndarray


def split_into_folds(training_set: TrainingSet, settings: EnsembleSettings) -> list[Fold]:
    """Split the training units.

    Args:
        training_set: The training units, and the seed.
        settings: How many folds to make, and how many of them get members.

    Returns:
        The folds that get members.
    """
    fleet = training_set.fleet
    fold_of_unit = fleet.folds(settings.folds, training_set.seed)
    fold_of_row = fold_of_unit[fleet.unit_of_row]
    count = int(fold_of_unit.max()) + 1
    if settings.trained_folds is not None:
        count = min(count, settings.trained_folds)

    folds = []
    for number in range(count):
        has_row = fold_of_row == number
        checked_rows = spread_evenly(np.flatnonzero(has_row & fleet.in_failed_unit), _MAX_CHECKED_ROWS)
        folds.append(Fold(number=number, has_row=has_row, checked_rows=checked_rows))
    return folds
