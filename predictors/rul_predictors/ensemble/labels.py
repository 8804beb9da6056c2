"""What the members learn from, with a likely life filled in for each unit that has not failed.

A running unit's life is only known to be longer than its log. Leaving it out would teach the members that all lives are
as short as those which have ended. So trees predict how much longer it will last, learn from that as if it were true,
and predict again. This is Buckley and James's method, with a forest in place of a line.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rul_predictors.distribution.calibration import Calibration, Estimates
from rul_predictors.distribution.curves import Curves
from rul_predictors.ensemble.prediction import to_estimates
from rul_predictors.ensemble.sample import Sample
from rul_predictors.members.forest import Forest
from rul_predictors.members.target import Target
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.signals.summaries import DRIFT_AND_LEVEL, summarise_sensors
from rul_predictors.support.runtime import in_threads

_HEAD_START = 0.4  # In median lives. A small one would magnify errors early in life.
_AGELESS_HEAD_START = 0.2
# Lives longer than any that has ended grow a little in each round, with nothing to stop them. So the rounds are few.
_ROUNDS = 3
_TREES = 10


@dataclass(frozen=True)
class Labels:
    """The target at any training row.

    Attributes:
        training_set: The training units.
        target: What is learnt in place of remaining life.
        further_life: How long each unit is taken to last after its end, in sampling steps. 0 if it failed.
    """

    training_set: TrainingSet
    target: Target
    further_life: np.ndarray

    @classmethod
    def complete(cls, training_set: TrainingSet, sample: Sample) -> Self:
        """Fill in the lives of the units that have not failed.

        Args:
            training_set: The training units.
            sample: Their sampled rows.

        Returns:
            The labels.
        """
        fleet, life = training_set.fleet, training_set.scaler.life
        by_age = training_set.settings.inputs.age
        target = Target(by_age=by_age, scale=min(training_set.cap, life), head_start=_HEAD_START * life)
        labels = cls(training_set, target, further_life=np.zeros(len(fleet)))
        if fleet.failed.all():
            return labels

        last_positions = np.searchsorted(sample.rows, fleet.last_rows)
        for round_number in range(_ROUNDS):
            if round_number == 0:
                estimates = labels._estimate_from_failed_units(sample)
            else:
                estimates = labels._estimate(sample, sample.summaries, np.ones(len(sample.rows), bool))
            calibration = Calibration.fit(estimates, sample.outcomes, life, training_set.cap)
            shapes = calibration.shapes(estimates.take(last_positions), least_scale=np.zeros(len(fleet)))
            medians = Curves.from_shapes(shapes).quantiles(np.array([0.5]))[:, 0]
            labels = replace(labels, further_life=np.where(fleet.failed, 0, medians.round(2)))
        return labels

    def remaining(self, rows: np.ndarray) -> np.ndarray:
        """Look up the remaining life at some rows.

        Args:
            rows: Shape (N,).

        Returns:
            In sampling steps, and uncapped. Shape (N,).
        """
        return self.training_set.remaining[rows] + self.further_life[self.training_set.fleet.unit_of_row[rows]]

    def at(self, rows: np.ndarray, stretch_factor: np.ndarray | float = 1) -> np.ndarray:
        """Work out the target at some rows.

        Args:
            rows: Shape (N,).
            stretch_factor: Takes each row's unit to have lived this many times as long.

        Returns:
            Shape (N,).
        """
        rul = np.minimum(self.remaining(rows) * stretch_factor, self.training_set.cap)
        return self.target.encode(rul, self.training_set.scaled.ages_at(rows) * stretch_factor)

    def _estimate(self, sample: Sample, features: np.ndarray, kept: np.ndarray) -> Estimates:
        """Predict each sampled row, with trees that were grown on the kept rows of the other folds."""
        labels = self.at(sample.rows)
        outputs = np.empty((2, len(labels)))

        def predict_fold(fold: int) -> None:
            held_out = sample.folds == fold
            # An env step's training units may have a single machine that failed, and so a single fold.
            grown_on = kept & ~held_out if len(sample.all_folds) > 1 else kept
            forest, _ = Forest.grow(features, labels, grown_on, _TREES, seed=fold)
            outputs[:, held_out] = forest.predict(features[held_out])

        in_threads(predict_fold, sample.all_folds)
        mean, deviation = outputs
        return to_estimates(mean, deviation, sample.ages, self.target, self.training_set.cap)

    def _estimate_from_failed_units(self, sample: Sample) -> Estimates:
        """Make the first round's estimates, which must reach beyond the short lives that have ended.

        They lie midway between the usual ones and those of trees that read only the sensors' levels. To such trees, a
        unit that has taken twice as long to wear as far has twice as long left.
        """
        training_set = self.training_set
        usual = self._estimate(sample, sample.summaries, sample.outcomes.failed)

        _, figures = summarise_sensors(training_set.scaled, sample.rows, training_set.settings.inputs)
        levels = figures[:, DRIFT_AND_LEVEL].reshape(len(figures), -1)
        share_left = replace(self.target, by_age=True, head_start=_AGELESS_HEAD_START * training_set.scaler.life)
        ageless = replace(self, target=share_left)._estimate(sample, levels, sample.outcomes.failed)
        return usual._replace(rul=np.sqrt(usual.rul * ageless.rul))
