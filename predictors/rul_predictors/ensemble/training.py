"""Training a whole ensemble, and running each fold's members on the units that they never saw."""

import math
from dataclasses import replace

import numpy as np

from rul_predictors.ensemble.blending import NETWORKS_ALONE, USUAL_BLEND
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.networks import NetworkTrainer, Pretrained
from rul_predictors.ensemble.prediction import Ensemble, Outputs
from rul_predictors.ensemble.sample import Sample
from rul_predictors.members.forest import Forest
from rul_predictors.members.hazard import Hazard, suits_hazard
from rul_predictors.members.process import Process
from rul_predictors.settings import EnsembleSettings
from rul_predictors.signals.summaries import SummaryScaling
from rul_predictors.support.runtime import call_both, in_threads

_FOLD_FOREST_DIVISOR = 3  # A fold's forest serves only to measure errors, so it has a third of the trees.


def train_ensemble(
    labels: Labels,
    sample: Sample,
    settings: EnsembleSettings,
    window: int,
    weights: np.ndarray,
    pretrained: Pretrained | None,
    progress: bool,
) -> tuple[Ensemble, Outputs]:
    """Train the networks, the trees, the Gaussian process and, where it suits the fleet, the hazard regression.

    The ensemble keeps every fold's networks. Its other members are fitted again on all the units.

    Args:
        labels: The training units, and what to learn of them.
        sample: Their sampled rows, and their folds.
        settings: Which members to train, and how.
        window: L, in sampling steps.
        weights: How often the networks draw each training row. Shape (rows,).
        pretrained: The networks to start from, when fine-tuning.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The ensemble, with the usual blend, and its out-of-fold outputs at the sampled rows. Those are NaN in a fold
        that is not trained for.
    """
    training_set = labels.training_set
    summary_scaling = SummaryScaling.fit(sample.summaries)
    trainer = NetworkTrainer(labels, sample, summary_scaling, settings, pretrained)
    encoded = labels.at(sample.rows)
    standardised = summary_scaling.apply(sample.summaries)
    empty = Ensemble(
        members=[],
        forest=None,
        process=None,
        hazard=None,
        blend=USUAL_BLEND if settings.trees else NETWORKS_ALONE,
        summary_scaling=summary_scaling,
        input_settings=training_set.settings.inputs,
        target=labels.target,
        cap=training_set.cap,
    )

    def fit_others_without(fold: int | None) -> Ensemble:
        if settings.trees == 0:
            return empty
        kept = sample.folds != fold
        n_trees = settings.trees if fold is None else math.ceil(settings.trees / _FOLD_FOREST_DIVISOR)
        forest, importance = Forest.grow(sample.summaries, encoded, kept, n_trees, training_set.seed)
        process = Process.fit(standardised, encoded, kept, importance)
        hazard = None
        if suits_hazard(training_set.fleet.failed):
            lasted, failed, shares_of_life = sample.outcomes.take(kept)
            steps = shares_of_life * training_set.fleet.lengths.mean()
            hazard = Hazard.fit(standardised[kept], lasted, failed, steps, training_set.scaler.life)
        return replace(empty, forest=forest, process=process, hazard=hazard)

    # While a GPU trains the networks, the CPU is free for the other members.
    on_gpu = training_set.scaled.device.type == "cuda"
    members, fitted = call_both(
        lambda: trainer.train(window, weights, progress),
        lambda: in_threads(fit_others_without, [None, *sample.trained_folds]),
        parallel=on_gpu,
    )
    others, *others_by_fold = fitted

    out_of_fold = Outputs.filled(len(encoded), np.nan)

    def predict_fold(fold: int) -> None:
        held_out = sample.folds == fold
        own = replace(others_by_fold[fold], members=[member for member in members if member.held_out_fold == fold])
        outputs = own.run(training_set.scaled, sample.rows[held_out], sample.summaries[held_out])
        for whole, part in zip(out_of_fold, outputs, strict=True):
            whole[held_out] = part

    in_threads(predict_fold, sample.trained_folds, parallel=not on_gpu)
    return replace(others, members=members), out_of_fold
