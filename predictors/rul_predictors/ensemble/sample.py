"""The training rows that trees learn from and that every member is checked on, and their folds.

Every prediction that the model is calibrated on comes from members that never saw the fold of its unit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rul_predictors.distribution.calibration import Outcomes
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.signals.summaries import summarise

# The sample has this many rows for each unit, within a range. The work of a fit follows its size.
_ROWS_A_UNIT = 128
_LEAST_ROWS, _MOST_ROWS = 2048, 12_288
_LEAST_SHARE_FAILED = 0.25  # Where failures are rare, their rows are taken more densely, to make up this share.


@dataclass(frozen=True)
class Sample:
    """N evenly spaced rows of all the training units, running ones too, from each one's first row to its last.

    Attributes:
        rows: In order. Shape (N,).
        units: Each row's unit. Shape (N,).
        ages: In sampling steps. Shape (N,).
        summaries: Shape (N, features).
        outcomes: What became of the units.
        fold_of_unit: Shape (units,).
        trained_folds: The folds that members are held out from.
    """

    rows: np.ndarray
    units: np.ndarray
    ages: np.ndarray
    summaries: np.ndarray
    outcomes: Outcomes
    fold_of_unit: np.ndarray
    trained_folds: range

    @classmethod
    def draw(
        cls, training_set: TrainingSet, folds: int, trained_folds: int | None = None, most_rows: int = _MOST_ROWS
    ) -> Self:
        """Pick the rows, and split the units into folds.

        Args:
            training_set: The training units, and the seed.
            folds: How many folds to make.
            trained_folds: How many of them get members, if not all.
            most_rows: About how many rows to pick at most.

        Returns:
            The sample.
        """
        fleet = training_set.fleet
        counts = _rows_of_each_unit(fleet, most_rows)
        units = np.repeat(np.arange(len(fleet)), counts)
        place = np.arange(len(units)) - (np.cumsum(counts) - counts)[units]
        spacing = ((fleet.lengths - 1) / np.maximum(counts - 1, 1))[units]
        rows = fleet.first_rows[units] + np.round(place * spacing).astype(int)

        # A row stands for itself, and for half of the rows that were passed over on either side.
        sides = (place > 0).astype(int) + (place < counts[units] - 1)
        rows_stood_for = 1 + sides * (spacing - 1) / 2
        outcomes = Outcomes(
            lasted=training_set.remaining[rows],
            failed=fleet.failed[units],
            weights=rows_stood_for / fleet.lengths.mean(),
        )

        fold_of_unit = fleet.folds(folds, training_set.seed)
        return cls(
            rows=rows,
            units=units,
            ages=training_set.scaled.ages_at(rows),
            summaries=summarise(training_set.scaled, rows, training_set.settings.inputs),
            outcomes=outcomes,
            fold_of_unit=fold_of_unit,
            trained_folds=range(fold_of_unit.max() + 1)[:trained_folds],
        )

    @property
    def folds(self) -> np.ndarray:
        """Each row's fold. Shape (N,)."""
        return self.fold_of_unit[self.units]

    @property
    def all_folds(self) -> range:
        """Every fold, whether or not it is trained for."""
        return range(self.fold_of_unit.max() + 1)


def _rows_of_each_unit(fleet: Fleet, most_rows: int) -> np.ndarray:
    """Share the rows out by the square root of each log's length, so that a few long lives do not drown the rest."""
    shares = np.sqrt(fleet.lengths)
    of_failed, of_others = shares[fleet.failed].sum(), shares[~fleet.failed].sum()
    shares[fleet.failed] *= max(1, of_others / of_failed * _LEAST_SHARE_FAILED / (1 - _LEAST_SHARE_FAILED))
    total = min(max(_ROWS_A_UNIT * len(fleet), _LEAST_ROWS), most_rows)
    counts = np.round(total * shares / shares.sum()).astype(int)
    return np.minimum(np.maximum(counts, 3), fleet.lengths)
