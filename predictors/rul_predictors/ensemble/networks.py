"""Training the networks of an ensemble."""

import math
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import Member, with_summaries
from rul_predictors.ensemble.sample import Sample
from rul_predictors.errors import InputError
from rul_predictors.members.batches import Examples
from rul_predictors.members.networks.build import build_network, copy_weights
from rul_predictors.members.training import EarlyStopping, Job, predict, train_all
from rul_predictors.metrics import rmse
from rul_predictors.settings import EnsembleSettings, InputSettings
from rul_predictors.signals.summaries import SummaryScaling, summarise
from rul_predictors.signals.windows import cut_windows
from rul_predictors.support.indexing import spread_evenly

_MAX_EXAMPLES = 32_768
_EXAMPLES_A_SAMPLED_ROW = 2
_MAX_WATCHED_ROWS = 1024
# With fewer units, a network may memorise each unit by its summaries. It then reads them only if trees are blended in,
# since the blend can give a poor network little weight.
_LEAST_UNITS_FOR_SUMMARIES = 10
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
    window: int
    input_settings: InputSettings
    fold: int


class _Pool(NamedTuple):
    """N examples, apart from their windows. Each network trains on those that are outside its fold."""

    rows: np.ndarray
    stretch_factor: np.ndarray
    first_rows: np.ndarray
    summaries: np.ndarray  # Standardised. Shape (N, features), or (N, 0) if the networks read none.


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

    def train(self, window: int, weights: np.ndarray, progress: bool) -> list[Member]:
        """Train all the networks.

        Args:
            window: L, in sampling steps.
            weights: How often to draw each training row, beside the other rows of its unit. Shape (rows,).
            progress: Whether to show a progress bar on standard error.

        Returns:
            The networks.

        Raises:
            InputError: If a network has no rows to train on, or its training diverges.
        """
        plans = self._plan_members(window)
        pool = self._draw_pool(weights, window)
        make_jobs = [partial(self._make_job, plan, pool, weights) for plan in plans]
        device = self.labels.training_set.scaled.device
        with tqdm(total=len(plans), desc="Training", unit="network", disable=not progress, leave=False) as bar:
            networks = train_all(make_jobs, self.settings.network, device, self.settings.betas, report=bar.update)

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
        return members

    @property
    def _reads_summaries(self) -> bool:
        """Whether the networks read summaries. One of the user's own gets the same context as in the env."""
        training_set = self.labels.training_set
        if not self.settings.summaries or callable(self.settings.network.architecture):
            return False
        if self.pretrained is not None and self.pretrained.inputs == training_set.scaler.inputs:
            return self.pretrained.read_summaries  # So their input layers carry over.
        return self.settings.trees > 0 or len(training_set.fleet) >= _LEAST_UNITS_FOR_SUMMARIES

    def _plan_members(self, window: int) -> list[_MemberPlan]:
        """Give each fold its networks, going round the *kinds* of network in turn.

        The first kind has the env's window. Each other kind also reads the baseline, and has a share of that window.
        """
        input_settings = self.labels.training_set.settings.inputs
        kinds = [(window, input_settings)]
        for scale in self.settings.baseline_scales:
            kinds.append((max(2, round(window * scale)), replace(input_settings, baseline=True)))

        turns = cycle(kinds)
        plans: list[_MemberPlan] = []
        for fold in self.sample.trained_folds:
            for _ in range(self.settings.networks_a_fold):
                own_window, own_settings = next(turns)
                plans.append(_MemberPlan(number=len(plans), window=own_window, input_settings=own_settings, fold=fold))
        return plans

    def _draw_pool(self, weights: np.ndarray, window: int) -> _Pool:
        """Draw rows, with their lives stretched at random and some of their logs begun late."""
        training_set, settings = self.labels.training_set, self.settings
        fleet, inputs = training_set.fleet, training_set.settings.inputs
        rng = np.random.default_rng(training_set.seed)

        wanted = _MAX_EXAMPLES if settings.epochs else _EXAMPLES_A_SAMPLED_ROW * len(self.sample.rows)
        count = training_set.limit_windows(min(wanted, _MAX_EXAMPLES), inputs.points or window)
        density_of_unit = np.bincount(self.sample.units) / fleet.lengths  # Units count as they do for the trees.
        rows = _sample_by_weight(weights * density_of_unit[fleet.unit_of_row], count, rng)

        stretch_factor = (1 + settings.stretch) ** rng.uniform(-1, 1, len(rows))
        first_rows = training_set.draw_late_starts(rows, settings.late_starts, rng)
        summaries = np.empty((len(rows), 0), np.float32)
        if self._reads_summaries:
            summaries = summarise(training_set.scaled, rows, inputs, stretch_factor, first_rows)
            summaries = self.summary_scaling.apply(summaries)
        return _Pool(rows=rows, stretch_factor=stretch_factor, first_rows=first_rows, summaries=summaries)

    def _make_job(self, plan: _MemberPlan, pool: _Pool, weights: np.ndarray) -> Job:
        training_set, settings = self.labels.training_set, self.settings
        is_outside_fold = self.sample.fold_of_unit[training_set.fleet.unit_of_row] != plan.fold
        own = _Pool(*(array[is_outside_fold[pool.rows]] for array in pool))
        if len(own.rows) == 0:
            raise InputError("all the neighbours lie in held-out units; ask for more, with n_neighbors")
        examples = self._examples(own, plan)

        seed = int(np.random.default_rng([training_set.seed, plan.number]).integers(2**31))
        network = build_network(settings.network.architecture, examples.inputs.shape, seed)
        if self.pretrained is not None:
            source = self.pretrained.networks[plan.number % len(self.pretrained.networks)]
            copy_weights(source, network, same_sensors=self.pretrained.inputs == training_set.scaler.inputs)

        for_passes = _PASSES * len(self.sample.rows) // settings.network.batch_size
        batches = settings.batches or int(np.clip(for_passes, *_BATCH_RANGE))
        if settings.epochs:
            n_rows = np.count_nonzero(weights[is_outside_fold])
            batches = settings.epochs * math.ceil(n_rows / settings.network.batch_size)
        return Job(network, examples, batches, seed, self._early_stopping(network, plan))

    def _examples(self, pool: _Pool, plan: _MemberPlan) -> Examples:
        training_set = self.labels.training_set
        scaled = training_set.scaled
        inputs = cut_windows(scaled, pool.rows, plan.window, plan.input_settings, pool.stretch_factor, pool.first_rows)
        labels = torch.as_tensor(self.labels.at(pool.rows, pool.stretch_factor), dtype=torch.float32)
        return Examples(
            inputs=with_summaries(inputs, pool.summaries),
            labels=labels.to(scaled.device),
            censored=torch.zeros_like(labels, device=scaled.device),  # The running units' lives have been filled in.
            sensor_noise=training_set.sensor_noise,
        )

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


def _sample_by_weight(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw `count` rows by systematic sampling, so that each is drawn as often as its weight says, to within one."""
    running_total = np.cumsum(weights)
    marks = (np.arange(count) + rng.random()) * running_total[-1] / count
    marks *= 1 - 1e-12  # Rounding must not carry the last mark past the total.
    return np.searchsorted(running_total, marks)
