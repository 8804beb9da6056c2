"""`fit_model`: from a fleet's histories to a `Model`."""

import numpy as np
import torch

from rul_predictors.distribution.follow_up import FollowUp
from rul_predictors.ensemble.held_out import calibrate, validation_figures
from rul_predictors.ensemble.hidden_start import HiddenStart
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.life import LifeModel
from rul_predictors.ensemble.networks import Pretrained
from rul_predictors.ensemble.reserve import Reserve
from rul_predictors.ensemble.sample import Sample
from rul_predictors.ensemble.training import EnsembleTrainer, Trained
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.lattice import Point
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.model import Model, TrainingHistories
from rul_predictors.settings import EnsembleSettings, Recipe, TrainingSetSettings
from rul_predictors.signals.checks import check_like_training
from rul_predictors.signals.faults import LogNorms
from rul_predictors.signals.novelty import Experience
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.support.runtime import isolated


def fit_model(
    fleet: Fleet,
    recipe: Recipe,
    *,
    point: Point,
    tuned_points: tuple[Point, ...],
    rul_cap: float | None,
    level: float,
    seed: int,
    device: torch.device,
    in_service: Fleet | None,
    start_from: Model | None,
    progress: bool,
) -> tuple[Model, Model | None]:
    """Prepare the training units, train the ensemble and the reserve, and calibrate their survival curves.

    Args:
        fleet: The training units.
        recipe: The settings.
        point: (L, M), with L in sampling steps.
        tuned_points: Further points whose members are to join, best first.
        rul_cap: The longest RUL worth telling apart, in the fleet's unit of time, or None.
        level: The share of true values that the intervals should cover.
        seed: Picks the folds, the first weights and the batches.
        device: Where to train.
        in_service: The units to personalise the training for, if any.
        start_from: The model whose networks to start from, when fine-tuning.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The model with no tuned points, and then the one with them, if there are any. They share their common members.

    Raises:
        InputError: If fewer than 3 units have failed.
    """
    settings = recipe.settings_for(EnsembleSettings)
    fleet.check_enough_failures()
    with isolated():
        training_set = TrainingSet(fleet, recipe.settings_for(TrainingSetSettings), rul_cap, device, seed)
        scaler, readings, scaled = training_set.scaler, training_set.readings, training_set.scaled
        sample = Sample.draw(training_set, settings.folds, settings.trained_folds)
        labels = Labels.complete(training_set, sample)

        queries = _scale_in_service(in_service, training_set)
        trainer = EnsembleTrainer(labels, sample, settings, queries, _pretrained(start_from))
        untuned, tuned = trainer.train(point, tuned_points, progress)
        reserve = Reserve.fit(labels, sample)
        follow_up = _follow_up(training_set)
        hidden_start = HiddenStart.fit(training_set, sample)
        experience = Experience.fit(readings, scaled, sample.rows, sample.folds)
        norms = LogNorms.fit(fleet, scaler, readings, scaled)

        def finish(trained: Trained, own_tuned_points: tuple[Point, ...]) -> Model:
            calibrated, held_out = calibrate(trained.ensemble, trained.out_of_fold, labels, sample, follow_up)
            life = LifeModel(
                calibration=calibrated.calibration,
                follow_up=follow_up,
                wear_limits=calibrated.wear_limits,
                reserve=reserve,
                hidden_start=hidden_start,
                experience=experience,
            )
            return Model(
                recipe=recipe,
                point=point,
                tuned_points=own_tuned_points,
                rul_cap=float(rul_cap) if rul_cap and np.isfinite(rul_cap) else None,
                level=level,
                seed=seed,
                device=device,
                schema=fleet.schema,
                scaler=scaler,
                norms=norms,
                ensemble=calibrated.ensemble,
                life=life,
                histories=_training_histories(training_set),
                validation=validation_figures(held_out, sample, level, training_set.cap, scaler.step),
                out_of_fold=held_out,
            )

        return finish(untuned, ()), None if tuned is None else finish(tuned, tuned_points)


def _scale_in_service(in_service: Fleet | None, training_set: TrainingSet) -> ScaledFleet | None:
    if in_service is None:
        return None
    checked = check_like_training(in_service, training_set.scaler)
    return ScaledFleet.of(checked.usable, training_set.scaler, training_set.scaled.device)


def _pretrained(source: Model | None) -> Pretrained | None:
    if source is None:
        return None
    members = source.ensemble.members
    networks = [member.network for member in members]
    return Pretrained(networks, inputs=source.scaler.inputs, read_summaries=members[0].summaries)


def _follow_up(training_set: TrainingSet) -> FollowUp:
    fleet = training_set.fleet
    first_ages = training_set.scaled.ages_at(fleet.first_rows)
    return FollowUp.fit(first_ages, first_ages + training_set.remaining[fleet.first_rows], fleet.failed)


def _training_histories(training_set: TrainingSet) -> TrainingHistories:
    fleet = training_set.fleet
    return TrainingHistories(
        units=list(fleet.units),
        offsets=fleet.offsets,
        failed=fleet.failed,
        groups=fleet.groups,
        unlogged=fleet.unlogged,
        time=fleet.time,
        ages=training_set.scaled.ages.cpu().numpy(),
        values=training_set.scaled.values.cpu().numpy(),
    )
