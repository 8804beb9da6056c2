"""The *reserve*: trees that stand in for the ensemble when a unit's log is faulty.

They are trained, and calibrated, on training logs that were spoilt on purpose: sensors fall silent, the log begins late
or has a gap, the age is wrong, the attributes are unknown. The ensemble's own members see none of that, so it costs
them no accuracy on sound logs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rul_predictors.distribution.calibration import Calibration, Estimates
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import to_estimates
from rul_predictors.ensemble.sample import Sample
from rul_predictors.members.forest import Forest
from rul_predictors.members.target import Target
from rul_predictors.settings import InputSettings
from rul_predictors.signals.faults import AGE_IS_RIGHT, AGE_MAY_BE_HIGH, AGE_MAY_BE_LOW, LogView
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.summaries import repeat_among, summarise_sensors
from rul_predictors.support.runtime import in_threads

_EXAMPLE_RANGE = (4096, 6144)
_TREES = 48
# Training logs are spoilt at random, but a real log often goes wrong because its machine has. So the side of short
# lives is made wider by this share. Less is added where units still run, since `FollowUp` widens the curves there.
_CAUTION = 0.35
_INPUTS = InputSettings(points=4, smooth=True, age=False, baseline=True)

# The share of the examples whose log is whole, begins late with a true age or with none, and resumes after a gap.
_SHARES_OF_STARTS = (0.35, 0.15, 0.25, 0.25)
_WHOLE, _LATE, _LATE_AND_AGELESS, _AFTER_GAP = range(4)
_SHARE_AHEAD_AFTER_GAP = 0.7  # The machine stood idle, or the clock is wrong.
_SHARE_AHEAD_WHEN_LATE = 0.1  # The counter did not start at this life.
_MOST_AHEAD = 2  # In median lives.
_SHARE_SILENT_WHEN_WHOLE = 0.85
_SHARE_SILENT_OTHERWISE = 0.15
_SHARE_WITHOUT_ATTRIBUTES = 0.25


@dataclass(frozen=True)
class Reserve:
    """Trees for faulty logs, with a calibration of their own.

    Attributes:
        forest: The trees.
        calibration: The curves that their estimates stand for.
        target: What they predict. Its age is the length of the log, which is known whatever the clock says.
    """

    forest: Forest
    calibration: Calibration
    target: Target

    @classmethod
    def fit(cls, labels: Labels, sample: Sample) -> Self:
        """Train the trees, a few without each fold, and calibrate them on the folds that they did not see.

        Args:
            labels: The training units, with the running ones' lives filled in.
            sample: Their sampled rows.

        Returns:
            The reserve.
        """
        training_set = labels.training_set
        scaled, cap = training_set.scaled, training_set.cap
        rng = np.random.default_rng(training_set.seed)
        count = int(np.clip(len(sample.rows), *_EXAMPLE_RANGE))
        positions = np.resize(rng.permutation(len(sample.rows)), count)
        view = spoil(scaled, sample.rows[positions], rng)

        target = replace(labels.target, by_age=True)
        features = _describe(scaled, view)
        logged = _time_logged(scaled, view)
        encoded = target.encode(np.minimum(labels.remaining(view.rows), cap), logged)
        outputs = np.empty((2, count))

        def grow_without(fold: int) -> Forest:
            held_out = sample.folds[positions] == fold
            forest, _ = Forest.grow(features, encoded, ~held_out, _TREES // len(sample.all_folds) + 1, seed=fold)
            outputs[:, held_out] = forest.predict(features[held_out])
            return forest

        forest = Forest.join(in_threads(grow_without, sample.all_folds))
        mean, deviation = outputs
        outcomes = sample.outcomes.take(positions)
        outcomes = outcomes._replace(weights=outcomes.weights * len(sample.rows) / count)
        calibration = Calibration.fit(to_estimates(mean, deviation, logged, target, cap), outcomes, scaled.life, cap)
        failed = training_set.fleet.failed
        calibration = calibration.allowing_for_few(n_lives=len(failed), n_failed=int(failed.sum()))
        calibration = calibration.widened(left=1 + _CAUTION * failed.mean(), right=1)
        return cls(forest=forest, calibration=calibration, target=target)

    def estimate(self, scaled: ScaledFleet, view: LogView) -> Estimates:
        """Predict the remaining life from what can be relied on.

        Args:
            scaled: The units.
            view: What can be relied on in their logs, at N rows.

        Returns:
            The estimates.
        """
        mean, deviation = self.forest.predict(_describe(scaled, view))
        return to_estimates(mean, deviation, _time_logged(scaled, view), self.target, self.calibration.cap or np.inf)


def spoil(scaled: ScaledFleet, rows: np.ndarray, rng: np.random.Generator) -> LogView:
    """Pretend that some logs have faults.

    Args:
        scaled: The units.
        rows: Shape (N,).
        rng: The source of chance.

    Returns:
        What could then be relied on at those rows.
    """
    count = len(rows)
    starts = rng.choice(len(_SHARES_OF_STARTS), count, p=_SHARES_OF_STARTS)
    true_first_rows = scaled.first_rows_of(rows)
    first_rows = np.where(starts == _WHOLE, true_first_rows, rng.integers(true_first_rows, rows + 1))

    share_ahead = np.select([starts == _AFTER_GAP, starts == _LATE], [_SHARE_AHEAD_AFTER_GAP, _SHARE_AHEAD_WHEN_LATE])
    ages = scaled.ages_at(rows) + (rng.random(count) < share_ahead) * rng.uniform(0, _MOST_AHEAD * scaled.life, count)
    ages = np.where(starts == _LATE_AND_AGELESS, scaled.ages_at(rows) - scaled.ages_at(first_rows) + 1, ages)
    age_doubts = np.select(
        [starts == _LATE_AND_AGELESS, starts == _AFTER_GAP], [AGE_MAY_BE_LOW, AGE_MAY_BE_HIGH], AGE_IS_RIGHT
    )

    # The sensors that fall silent do so together. They are one, about half, or all of them.
    has_silence = rng.random(count) < np.where(starts == _WHOLE, _SHARE_SILENT_WHEN_WHOLE, _SHARE_SILENT_OTHERWISE)
    is_silent = rng.random((count, scaled.n_sensors)) < rng.choice([0, 0.5, 1], (count, 1))
    is_silent[np.arange(count), rng.integers(scaled.n_sensors, size=count)] = True
    # One in six has been silent from the start.
    share_heard = rng.uniform(-0.2, 1, count)
    last_heard = first_rows + np.floor(share_heard * (rows - first_rows)).astype(int)
    good_rows = np.where(is_silent & has_silence[:, None], last_heard[:, None], rows[:, None])

    return LogView(
        rows=rows,
        first_rows=first_rows,
        good_rows=good_rows,
        ages=ages,
        age_doubts=age_doubts,
        knows_attributes=rng.random(count) >= _SHARE_WITHOUT_ATTRIBUTES,
    )


def _time_logged(scaled: ScaledFleet, view: LogView) -> np.ndarray:
    return scaled.ages_at(view.rows) - scaled.ages_at(view.first_rows) + 1


def _describe(scaled: ScaledFleet, view: LogView) -> np.ndarray:
    """Sum up each sensor as it stood at its last good reading, and add what is wrong. float32, shape (N, features)."""
    was_read = view.good_rows >= view.first_rows[:, None]
    good_rows = np.maximum(view.good_rows, view.first_rows[:, None])

    # A unit's sensors seldom have more than two last good rows among them, and each is summed up once.
    n_rows = len(scaled.unit_of_row)
    pairs, which = np.unique(np.arange(len(view.rows))[:, None] * n_rows + good_rows, return_inverse=True)
    cases, rows = np.divmod(pairs, n_rows)
    _, figures = summarise_sensors(scaled, rows, _INPUTS, first_rows=view.first_rows[cases])
    by_sensor = figures[which.reshape(good_rows.shape), :, np.arange(scaled.n_sensors)] * was_read[..., None]
    by_sensor = by_sensor.reshape(len(view.rows), -1)

    silences = (scaled.ages_at(view.rows)[:, None] - scaled.ages_at(good_rows) + ~was_read) / scaled.life
    logged = _time_logged(scaled, view)
    times = np.column_stack([view.ages, logged, view.ages - logged]) / scaled.life
    of_unit = np.column_stack([times, view.age_doubts, silences.min(axis=1), silences.mean(axis=1)])
    attributes = scaled.attributes.cpu().numpy()[scaled.unit_of_row[view.rows]] * view.knows_attributes[:, None]
    parts = [by_sensor, silences, repeat_among(of_unit, by_sensor), repeat_among(attributes, by_sensor)]
    return np.hstack(parts, dtype=np.float32).round(4)
