"""Training the networks of an ensemble."""

import math
from dataclasses import dataclass, replace
from itertools import cycle
from typing import NamedTuple

import numpy as np
from torch import nn
from tqdm import tqdm

from rul_predictors.ensemble.folds import Fold
from rul_predictors.ensemble.prediction import Ensemble, Member
from rul_predictors.errors import InputError
from rul_predictors.members.batches import Examples
from rul_predictors.members.engines import suits_tape
from rul_predictors.members.networks.build import build_network, copy_weights
from rul_predictors.members.training import EarlyStopping, train
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.metrics import rmse
from rul_predictors.settings import EnsembleSettings, InputSettings
from rul_predictors.signals.windows import cut_windows, input_shape
from rul_predictors.support.runtime import in_threads

_MAX_EXAMPLES = 32_768  # For each network.


class Pretrained(NamedTuple):
    """Another model's networks, which the new ones start from in fine-tuning.

    Attributes:
        networks: The n-th new network starts from the n-th of these, going round again if there are too few.
        inputs: What they read, as in `Scaler.inputs`.
    """

    networks: list[nn.Module]
    inputs: list[str]


@dataclass(frozen=True)
class _MemberPlan:
    """One network that is still to be trained."""

    number: int
    window: int
    input_settings: InputSettings
    fold: Fold


def train_networks(
    training_set: TrainingSet,
    settings: EnsembleSettings,
    window: int,
    folds: list[Fold],
    weights: np.ndarray,
    pretrained: Pretrained | None,
    progress: bool,
) -> Ensemble:
    """Train several networks for each fold, each without that fold's units.

    Args:
        training_set: The training units.
        settings: Which networks to train, and how.
        window: L, in sampling steps.
        folds: The folds.
        weights: How often to draw each training row. Shape (rows,).
        pretrained: The weights to start from, or None for random ones.
        progress: Whether to show a progress bar on standard error.

    Returns:
        An ensemble that has no trees yet.

    Raises:
        InputError: If a network has no rows to train on, or its training diverges.
    """
    plans = _plan_members(training_set.settings.inputs, settings, window, folds)
    # The tape uses one thread, so each core trains a network. Eager torch spreads one network over all the cores.
    side_by_side = suits_tape(settings.network.architecture, training_set.scaled.device)
    with tqdm(total=len(plans), desc="Training", unit="network", disable=not progress, leave=False) as bar:

        def train_and_count(plan: _MemberPlan) -> Member:
            member = _train_member(plan, training_set, settings, weights, pretrained)
            bar.update()
            return member

        members = in_threads(train_and_count, plans, parallel=side_by_side)

    for member in members:
        if not all(parameter.isfinite().all() for parameter in member.network.parameters()):
            raise InputError("training diverged; lower the recipe's learning rate")
    return _networks_alone(members, training_set)


def _networks_alone(members: list[Member], training_set: TrainingSet) -> Ensemble:
    return Ensemble(members, forest=None, input_settings=training_set.settings.inputs, target=training_set.target)


def _plan_members(
    input_settings: InputSettings, settings: EnsembleSettings, window: int, folds: list[Fold]
) -> list[_MemberPlan]:
    """Give each fold its networks, going round the *kinds* of network in turn.

    The first kind is the one that an env step trains. Each other kind also reads the baseline, and has a window that is
    a share of L. By default there are 4 kinds and 10 folds of 2 networks, so each fold has 2 of the kinds.
    """
    kinds = [(window, input_settings)]
    for scale in settings.baseline_scales:
        scaled_window = max(2, round(window * scale))
        kinds.append((scaled_window, replace(input_settings, baseline=True)))

    turns = cycle(kinds)
    plans: list[_MemberPlan] = []
    for fold in folds:
        for _ in range(settings.networks_a_fold):
            own_window, own_settings = next(turns)
            plans.append(_MemberPlan(number=len(plans), window=own_window, input_settings=own_settings, fold=fold))
    return plans


def _train_member(
    plan: _MemberPlan,
    training_set: TrainingSet,
    settings: EnsembleSettings,
    weights: np.ndarray,
    pretrained: Pretrained | None,
) -> Member:
    rng = np.random.default_rng([training_set.seed, plan.number])
    seed = int(rng.integers(2**31))
    scaled = training_set.scaled
    shape = input_shape(plan.input_settings, scaled.n_sensors, plan.window, scaled.n_attribute_values)

    network = build_network(settings.network.architecture, shape, seed)
    if pretrained is not None:
        source = pretrained.networks[plan.number % len(pretrained.networks)]
        copy_weights(source, network, same_sensors=pretrained.inputs == training_set.scaler.inputs)
    member = Member(network, window=plan.window, baseline=plan.input_settings.baseline, held_out_fold=plan.fold.number)

    rows = np.flatnonzero(~plan.fold.has_row & (weights > 0))
    if len(rows) == 0:
        raise InputError("all the neighbours lie in held-out units; ask for more, with n_neighbors")
    batch_size = settings.network.batch_size
    batches = settings.epochs * math.ceil(len(rows) / batch_size) if settings.epochs else settings.batches

    # The rows serve as they are only if they all fit, count the same, and would not differ from one draw to the next.
    n_examples = training_set.limit_windows(min(_MAX_EXAMPLES, batches * batch_size), shape.points)
    if len(rows) > n_examples or np.ptp(weights[rows]) > 0 or settings.stretch:
        rows = _sample_by_weight(rows, weights[rows], n_examples, rng)
    examples = _augmented_examples(rows, plan, training_set, settings, rng)

    early_stopping = None
    if settings.patience:
        early_stopping = EarlyStopping(lambda: _held_out_rmse(member, plan.fold, training_set), settings.patience)
    train(network, examples, settings.network, batches, seed, early_stopping)
    return member


def _sample_by_weight(rows: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows by systematic sampling, so that each is drawn as often as its weight says, to within one."""
    running_total = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) * running_total[-1] / count
    marks *= 1 - 1e-12  # Rounding must not carry the last mark past the total.
    return rows[np.searchsorted(running_total, marks)]


def _augmented_examples(
    rows: np.ndarray, plan: _MemberPlan, training_set: TrainingSet, settings: EnsembleSettings, rng: np.random.Generator
) -> Examples:
    """Cut and label the windows at these rows, with lives stretched at random and some logs begun late."""
    stretch_factor = (1 + settings.stretch) ** rng.uniform(-1, 1, len(rows))
    first_rows = training_set.draw_late_starts(rows, settings.late_starts, rng)
    inputs = cut_windows(training_set.scaled, rows, plan.window, plan.input_settings, stretch_factor, first_rows)
    return training_set.label(rows, inputs, stretch_factor)


def _held_out_rmse(member: Member, fold: Fold, training_set: TrainingSet) -> float:
    predicted = _networks_alone([member], training_set).predict(training_set.scaled, fold.checked_rows)
    return rmse(predicted, training_set.capped_rul(fold.checked_rows))
