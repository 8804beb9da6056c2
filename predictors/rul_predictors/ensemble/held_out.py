"""Learning the blend and the calibration from the out-of-fold outputs, and scoring both on units that had no part."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rul_predictors.distribution.calibration import Calibration, Estimates, Outcomes
from rul_predictors.distribution.curves import Curves
from rul_predictors.distribution.follow_up import FollowUp
from rul_predictors.ensemble.blending import NETWORKS, fit_blend
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import Ensemble, Outputs
from rul_predictors.ensemble.sample import Sample
from rul_predictors.ensemble.wear_limits import Crossings, WearLimits
from rul_predictors.members import hazard
from rul_predictors.support.runtime import in_threads

_LIKELY_LIVES = (np.arange(3) + 0.5) / 3  # A running unit's error is averaged over these quantiles of its life.
# A curve's least scale errs on the wide side. With this share of it, young fleets' errors came out about right.
_SHARE_OF_LEAST_SCALE = 0.6
# The ensemble averages all the folds' networks, so its errors are smaller than one fold's. What that takes away grows
# with the square of the networks' weight, up to the 5% that nested cross-validation showed.
_GAIN_OF_AVERAGING, _MOST_GAIN = 0.2, 0.05
_DOUBT_FOR_HAZARD = 5  # The hazard regression stays unless the log likelihood is higher without it by this much.


@dataclass(frozen=True)
class HeldOut:
    """The survival curves at N training rows, each from a model that never saw the row's machine.

    Its members, blend, ceilings and calibration come from the other folds, if any was trained for. The scaling,
    the sensor weights, the levels of wear, the filled-in lives and the follow-up are shared by all the folds.

    Attributes:
        rows: In order. Shape (N,).
        folds: Each row's fold. Shape (N,).
        shapes: What `Curves.from_shapes` takes. Shape (N, 4).
    """

    rows: np.ndarray
    folds: np.ndarray
    shapes: np.ndarray


class Calibrated(NamedTuple):
    """What is learnt from some folds' out-of-fold outputs.

    Attributes:
        ensemble: With its blend.
        wear_limits: The ceilings on its estimates.
        calibration: The curves that those stand for.
        estimates: The estimates at every sampled row, also in the other folds.
    """

    ensemble: Ensemble
    wear_limits: WearLimits
    calibration: Calibration
    estimates: Estimates


def calibrate(
    ensemble: Ensemble, outputs: Outputs, labels: Labels, sample: Sample, follow_up: FollowUp
) -> tuple[Calibrated, HeldOut]:
    """Blend and calibrate on all the folds for the model, and then without each fold to score that fold.

    Args:
        ensemble: The trained members.
        outputs: Their out-of-fold outputs at the sampled rows.
        labels: The training units, with the running ones' lives filled in.
        sample: Their sampled rows.
        follow_up: How wide the curves must be.

    Returns:
        What the model keeps, and the held-out curves.
    """
    training_set = labels.training_set
    crossings = Crossings.find(labels)
    encoded = labels.at(sample.rows)
    is_trained = np.isin(sample.folds, sample.trained_folds)

    def learn_without(fold: int | None) -> Calibrated:
        kept_units = sample.fold_of_unit != fold
        kept = is_trained & kept_units[sample.units]
        if not kept.any():  # Only this fold was trained for, so it must calibrate itself.
            kept = is_trained

        n_failed = len(np.unique(sample.units[kept & sample.outcomes.failed]))
        blend = fit_blend(
            outputs.by_kind[kept], encoded[kept], sample.ages[kept], labels.target, n_failed, ensemble.kinds
        )
        blended = replace(ensemble, blend=blend)
        wear_limits = crossings.limits(kept_units)
        ceilings = wear_limits.ceiling(training_set.readings, training_set.scaled, sample.rows)
        outcomes = sample.outcomes.take(kept)

        def calibrated(members: Ensemble) -> Calibrated:
            estimates = members.blended(outputs, sample.ages).at_most(ceilings)
            calibration = Calibration.fit(estimates.take(kept), outcomes, training_set.scaler.life, training_set.cap)
            return Calibrated(ensemble=members, wear_limits=wear_limits, calibration=calibration, estimates=estimates)

        best = calibrated(blended)
        if ensemble.hazard is not None:
            best = _choose_hazard(best, calibrated(replace(blended, hazard=None)), kept, outcomes)
        n_lives = len(np.unique(sample.units[kept]))
        return best._replace(calibration=best.calibration.allowing_for_few(n_lives, n_failed))

    final, *without_fold = in_threads(learn_without, [None, *sample.trained_folds])
    if len(sample.trained_folds) > 1:
        narrowing = 1 - min(_GAIN_OF_AVERAGING * final.ensemble.blend[NETWORKS] ** 2, _MOST_GAIN)
        final = final._replace(calibration=final.calibration.widened(left=narrowing, right=narrowing))
    return final, _held_out(without_fold, sample, follow_up)


def _choose_hazard(with_it: Calibrated, without: Calibrated, kept: np.ndarray, outcomes: Outcomes) -> Calibrated:
    """Keep the hazard regression, unless the kept rows' near future is clearly foreseen better without it."""
    soon = outcomes.within(hazard.HORIZON * with_it.calibration.life)
    fit, other_fit = (own.calibration.log_likelihood(own.estimates.take(kept), soon) for own in (with_it, without))
    return without if other_fit > fit + _DOUBT_FOR_HAZARD else with_it


def _held_out(without_fold: list[Calibrated], sample: Sample, follow_up: FollowUp) -> HeldOut:
    """Draw each trained fold's curves by what was learnt without it."""
    shapes = np.empty((len(sample.rows), 4), np.float32)
    for fold, learnt in enumerate(without_fold):
        own = learnt.estimates.take(sample.folds == fold)
        shapes[sample.folds == fold] = learnt.calibration.shapes(own, follow_up.least_scale(own.ages + own.rul))
    is_trained = np.isin(sample.folds, sample.trained_folds)
    return HeldOut(rows=sample.rows[is_trained], folds=sample.folds[is_trained], shapes=shapes[is_trained])


def validation_figures(held_out: HeldOut, sample: Sample, level: float, cap: float, step: float) -> dict[str, float]:
    """Measure the error over all the rows of the training units, failed and running alike.

    The failed units alone would flatter a young fleet's model, since theirs are the lives that it has seen. A running
    unit's error is not yet known. It counts as what its curve expects, given how long the unit has already lasted.

    Args:
        held_out: The held-out curves.
        sample: The sampled rows.
        level: The share of true values that the intervals should cover.
        cap: The cap on remaining life in sampling steps, or infinity.
        step: The sampling step.

    Returns:
        The `rmse`, `mae`, `r2` and the intervals' mean `width`, in the fleet's unit of time.
    """
    outcomes = sample.outcomes.take(np.searchsorted(sample.rows, held_out.rows))
    curves = Curves.from_shapes(held_out.shapes)
    rul, lower, upper = curves.bounds(level, cap)

    lasted = outcomes.lasted[:, None]
    truth = np.tile(lasted, len(_LIKELY_LIVES))
    running = ~outcomes.failed
    if running.any():
        median, left, right, least = held_out.shapes[running].T
        of_running = Curves.from_shapes(np.column_stack([median, left, right, _SHARE_OF_LEAST_SCALE * least]))
        survival = np.maximum(of_running.survival(lasted[running]), 1e-9)
        truth[running] = np.maximum(of_running.quantiles(1 - survival * _LIKELY_LIVES), lasted[running])
    truth = np.minimum(truth, cap)

    def mean(values: np.ndarray) -> float:
        return float(np.average(values.mean(axis=1), weights=outcomes.weights))

    errors = rul[:, None] - truth
    variance = mean((truth - mean(truth)) ** 2)
    return {
        "rmse": step * mean(errors**2) ** 0.5,
        "mae": step * mean(np.abs(errors)),
        "r2": 1 - mean(errors**2) / variance if variance > 0 else float("nan"),
        "width": step * mean((upper - lower)[:, None]),
    }
