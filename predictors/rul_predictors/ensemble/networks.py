"""Training the networks of an ensemble."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
from torch import nn
from tqdm import tqdm

from rul_predictors.ensemble.examples import MAX_EXAMPLES, Pool, should_read_summaries
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import Member, with_summaries
from rul_predictors.ensemble.sample import Sample
from rul_predictors.errors import InputError
from rul_predictors.fleets.lattice import Point
from rul_predictors.members.networks.build import build_network, copy_weights
from rul_predictors.members.training import EarlyStopping, Job, predict, train_all
from rul_predictors.metrics import rmse
from rul_predictors.settings import EnsembleSettings, InputSettings
from rul_predictors.signals.summaries import SummaryScaling
from rul_predictors.signals.windows import cut_windows
from rul_predictors.support.indexing import spread_evenly

_EXAMPLES_A_SAMPLED_ROW = 2
_MAX_WATCHED_ROWS = 1024
# By default a network trains for as many batches as take it through the sample's rows this often, within a range.
_PASSES = 9
_BATCH_RANGE = (224, 700)


class Pretrained(NamedTuple):
    """Another model's networks, which the new ones start from in fine-tuning.

    Attributes:
        networks: The n-th new network starts from the n-th of these, going round again if there are too few.
        inputs: What they read, as in `Scaler.inputs`.
        read_summaries: Whether they also read summaries.
    """

    networks: list[nn.Module]
    inputs: list[str]
    read_summaries: bool


class _MemberPlan(NamedTuple):
    """One network that is still to be trained."""

    number: int
    point: Point  # Whose personalised set it trains on.
    window: int
    input_settings: InputSettings
    fold: int


@dataclass(frozen=True)
class NetworkTrainer:
    """Trains networks for each fold, each without that fold's units.

    Attributes:
        labels: The training units, and what to learn of them.
        sample: Their folds.
        summary_scaling: How summaries are standardised.
        settings: Which networks to train, and how.
        pretrained: The weights to start from, or None for random ones.
    """

    labels: Labels
    sample: Sample
    summary_scaling: SummaryScaling
    settings: EnsembleSettings
    pretrained: Pretrained | None

    def train(
        self, point: Point, tuned_points: Sequence[Point], weights: Mapping[Point, np.ndarray], progress: bool
    ) -> tuple[list[Member], list[Member]]:
        """Train the fit's own networks, and further ones for any tuned points.

        Args:
            point: The fit's (L, M).
            tuned_points: Further points. Each gets at least one network.
            weights: For each of those, how often to draw each training row. Shape (rows,).
            progress: Whether to show a progress bar on standard error.

        Returns:
            The networks of `point`, which do not depend on the tuned points, and then the further ones.

        Raises:
            InputError: If a network has no rows to train on, or its training diverges.
        """
        own_plans = self._plan_members(point)
        plans = own_plans + self._plan_tuned_members(tuned_points, first_number=len(own_plans))
        make_jobs = [partial(self._make_job, plan, self._pool, weights[plan.point]) for plan in plans]
        device, member_settings = self.labels.training_set.scaled.device, self.settings.member
        with tqdm(total=len(plans), desc="Training", unit="network", disable=not progress, leave=False) as bar:
            networks = train_all(make_jobs, member_settings.network, device, member_settings.betas, report=bar.update)

        members = []
        for plan, network in zip(plans, networks, strict=True):
            if not all(parameter.isfinite().all() for parameter in network.parameters()):
                raise InputError("training diverged; lower the recipe's learning rate")
            member = Member(
                network=network,
                window=plan.window,
                baseline=plan.input_settings.baseline,
                summaries=self._reads_summaries,
                held_out_fold=plan.fold,
            )
            members.append(member)
        return members[: len(own_plans)], members[len(own_plans) :]

    @property
    def _reads_summaries(self) -> bool:
        training_set, settings = self.labels.training_set, self.settings.member
        if self.pretrained is not None and self.pretrained.inputs == training_set.scaler.inputs:
            # They read what the source's did, so that their input layers carry over.
            return settings.summaries and self.pretrained.read_summaries and not callable(settings.network.architecture)
        return should_read_summaries(settings, training_set)

    @cached_property
    def _pool(self) -> Pool:
        count = MAX_EXAMPLES if self.settings.epochs else _EXAMPLES_A_SAMPLED_ROW * len(self.sample.rows)
        scaling = self.summary_scaling if self._reads_summaries else None
        return Pool.draw(self.labels, self.sample, self.settings.member, count, scaling)

    def _plan_members(self, point: Point) -> list[_MemberPlan]:
        """Give each fold its networks, going round the *kinds* of network in turn.

        The first kind is the env's. Each other kind also reads the baseline, and has a share of the point's window.
        """
        input_settings = self.labels.training_set.settings.inputs
        kinds = [(1.0, input_settings)]
        kinds += [(scale, replace(input_settings, baseline=True)) for scale in self.settings.baseline_scales]
        folds = [fold for fold in self.sample.trained_folds for _ in range(self.settings.networks_a_fold)]
        return [
            _MemberPlan(number, point, max(2, round(point[0] * scale)), own_settings, fold)
            for number, (fold, (scale, own_settings)) in enumerate(zip(folds, cycle(kinds)))
        ]

    def _plan_tuned_members(self, points: Sequence[Point], first_number: int) -> list[_MemberPlan]:
        """Give every tuned point and every fold at least one network. Each reads its point's whole window of L."""
        input_settings = self.labels.training_set.settings.inputs
        if self.settings.baseline_scales:  # Most of the fit's own networks then read the baseline, which helps.
            input_settings = replace(input_settings, baseline=True)
        folds = self.sample.trained_folds
        numbers = range(first_number, first_number + max(len(points), len(folds)))
        return [
            _MemberPlan(number, point, point[0], input_settings, fold)
            for number, point, fold in zip(numbers, cycle(points), cycle(folds))
        ]

    def _make_job(self, plan: _MemberPlan, pool: Pool, weights: np.ndarray) -> Job:
        training_set, settings = self.labels.training_set, self.settings
        is_outside_fold = self.sample.fold_of_unit[training_set.fleet.unit_of_row] != plan.fold
        own_weights = weights * is_outside_fold
        examples = pool.examples(plan.window, plan.input_settings, own_weights)

        seed = int(np.random.default_rng([training_set.seed, plan.number]).integers(2**31))
        network = build_network(settings.member.network.architecture, examples.inputs.shape, seed)
        if self.pretrained is not None:
            source = self.pretrained.networks[plan.number % len(self.pretrained.networks)]
            copy_weights(source, network, same_sensors=self.pretrained.inputs == training_set.scaler.inputs)

        batch_size = settings.member.network.batch_size
        batches = settings.batches or int(np.clip(_PASSES * len(self.sample.rows) // batch_size, *_BATCH_RANGE))
        if settings.epochs:
            batches = settings.epochs * math.ceil(np.count_nonzero(own_weights) / batch_size)
        return Job(network, examples, batches, seed, self._early_stopping(network, plan))

    def _early_stopping(self, network: nn.Module, plan: _MemberPlan) -> EarlyStopping | None:
        if not self.settings.patience:
            return None
        sample, target = self.sample, self.labels.target
        watched = spread_evenly(np.flatnonzero(sample.folds == plan.fold), _MAX_WATCHED_ROWS)
        rows, ages = sample.rows[watched], sample.ages[watched]
        inputs = cut_windows(self.labels.training_set.scaled, rows, plan.window, plan.input_settings)
        if self._reads_summaries:
            inputs = with_summaries(inputs, self.summary_scaling.apply(sample.summaries[watched]))
        truth = target.decode(self.labels.at(rows), ages)
        return EarlyStopping(lambda: rmse(target.decode(predict(network, inputs), ages), truth), self.settings.patience)
