"""A trained ensemble, and how its members' outputs become one remaining useful life (RUL)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from rul_predictors.distribution.calibration import Estimates
from rul_predictors.ensemble.blending import KINDS, NEIGHBORS, NETWORKS, PROCESS, TREES, WINDOW_TREES
from rul_predictors.members.forest import Forest
from rul_predictors.members.hazard import Hazard
from rul_predictors.members.personalisation import Neighborhood, mean_error
from rul_predictors.members.process import Process
from rul_predictors.members.target import Target
from rul_predictors.members.training import predict
from rul_predictors.members.window_forest import WindowForest
from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import KnownUnits, ScaledFleet
from rul_predictors.signals.summaries import SummaryScaling, summarise
from rul_predictors.signals.windows import Inputs, cut_windows
from rul_predictors.similarity.matching import Matcher
from rul_predictors.similarity.retrieval import NO_GROUP
from rul_predictors.support.indexing import chunks
from rul_predictors.support.runtime import in_threads

_ROWS_PER_JOB = 2048
# Networks read the standardised summaries at this size, so that the many do not drown the window.
_SUMMARY_SIZE = 0.2


@dataclass(frozen=True)
class Member:
    """One trained network of an ensemble.

    Attributes:
        network: The network.
        window: The length of the windows that it reads, in sampling steps.
        baseline: Whether it reads the unit's baseline.
        summaries: Whether it reads the unit's summaries.
        held_out_fold: The fold of training units that it never saw.
    """

    network: nn.Module
    window: int
    baseline: bool
    summaries: bool
    held_out_fold: int


class Outputs(NamedTuple):
    """The target at N rows, from each kind of member. A kind that the ensemble lacks gives 0.

    Attributes:
        by_kind: One column for each of `blending.KINDS`. Shape (N, 5).
        deviation: The standard deviation among the trees. Shape (N,).
        log_life: From the hazard regression. Shape (N,).
    """

    by_kind: np.ndarray
    deviation: np.ndarray
    log_life: np.ndarray

    @classmethod
    def filled(cls, count: int, value: float) -> "Outputs":
        """Make room for outputs.

        Args:
            count: N.
            value: What they hold at first.

        Returns:
            The outputs.
        """
        return cls(np.full((count, len(KINDS)), value), deviation=np.full(count, value), log_life=np.full(count, value))


@dataclass(frozen=True)
class Ensemble:
    """Networks, trees and a Gaussian process that predict together.

    Attributes:
        members: The networks.
        forest: The trees, if there are any.
        process: The Gaussian process, if there is one.
        hazard: The hazard regression, if there is one. It counts as much as the others together, in log life.
        window_forests: Trees that read only the window, one forest for each tuned length.
        neighborhoods: The candidates whose errors correct a prediction, for each point (L, M) with the best first.
        blend: The weight of each of `blending.KINDS`. Shape (5,).
        summary_scaling: How summaries are standardised. None in a model of format 1.
        matcher: What describes windows for the search of neighbours.
        known: The training units, unless none of them can be asked about.
        target: What they were trained to predict.
        cap: The cap on RUL in sampling steps, or infinity.
    """

    members: list[Member]
    forest: Forest | None
    process: Process | None
    hazard: Hazard | None
    window_forests: list[WindowForest]
    neighborhoods: list[Neighborhood]
    blend: np.ndarray
    summary_scaling: SummaryScaling | None
    matcher: Matcher
    known: KnownUnits | None
    target: Target
    cap: float

    @property
    def input_settings(self) -> InputSettings:
        """What the members read. Each network has its own `baseline` in place of the one here."""
        return self.matcher.inputs

    @property
    def kinds(self) -> set[int]:
        """Which of `blending.KINDS` it has."""
        parts = [self.members, self.forest, self.process, self.window_forests, self.neighborhoods]
        return {kind for kind, part in zip(KINDS, parts, strict=True) if part}

    def groups_of(self, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        """Find which rows belong to training machines, which must not be their own neighbours.

        Args:
            scaled: The units.
            rows: Shape (N,).

        Returns:
            Each row's training machine, or `NO_GROUP`. Shape (N,).
        """
        return np.full(len(rows), NO_GROUP) if self.known is None else self.known.groups_of(scaled, rows)

    def estimate(self, scaled: ScaledFleet, rows: np.ndarray) -> Estimates:
        """Predict the RUL at given rows.

        Args:
            scaled: The units, on the networks' device.
            rows: Shape (N,).

        Returns:
            The blend's estimates.
        """
        return self.blended(self.run(scaled, rows), scaled.ages_at(rows))

    def blended(self, outputs: Outputs, ages: np.ndarray) -> Estimates:
        """Blend the members' outputs, and turn that into RUL.

        Args:
            outputs: At N rows.
            ages: In sampling steps. Shape (N,).

        Returns:
            The estimates.
        """
        mean = np.einsum("nk,k->n", outputs.by_kind, self.blend)
        estimates = to_estimates(mean, outputs.deviation, ages, self.target, self.cap)
        if self.hazard is None:
            return estimates
        return estimates.moved_to(np.minimum(np.sqrt(estimates.rul * np.exp(outputs.log_life)), self.cap))

    def run(self, scaled: ScaledFleet, rows: np.ndarray, summaries: np.ndarray | None = None) -> Outputs:
        """Run every member.

        Args:
            scaled: The units, on the networks' device.
            rows: Shape (N,).
            summaries: Those of the rows, if they are already at hand. Shape (N, features).

        Returns:
            The members' outputs.
        """
        outputs = Outputs.filled(len(rows), 0.0)

        def run_chunk(chunk: slice) -> None:
            own = summarise(scaled, rows[chunk], self.input_settings) if summaries is None else summaries[chunk]
            standardised = own if self.summary_scaling is None else self.summary_scaling.apply(own)
            outputs.by_kind[chunk, NETWORKS] = self.run_networks(scaled, rows[chunk], standardised)
            if self.forest is not None:
                outputs.by_kind[chunk, TREES], outputs.deviation[chunk] = self.forest.predict(own)
            if self.process is not None:
                outputs.by_kind[chunk, PROCESS] = self.process.predict(standardised)
            if self.hazard is not None:
                outputs.log_life[chunk] = self.hazard.log_life(standardised)
            if self.window_forests:
                by_length = [trees.predict(scaled, rows[chunk], self.input_settings) for trees in self.window_forests]
                outputs.by_kind[chunk, WINDOW_TREES] = np.mean(by_length, axis=0)
            if self.neighborhoods:
                outputs.by_kind[chunk, NEIGHBORS] = self._correction(scaled, rows[chunk])

        in_threads(run_chunk, chunks(len(rows), _ROWS_PER_JOB), parallel=scaled.device.type == "cpu")
        return outputs

    def _correction(self, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        groups = self.groups_of(scaled, rows)
        by_point = [
            mean_error(one.neighbors(self.matcher, scaled, rows, groups), one.errors) for one in self.neighborhoods
        ]
        return np.mean(by_point, axis=0)

    def run_networks(self, scaled: ScaledFleet, rows: np.ndarray, standardised: np.ndarray) -> np.ndarray:
        """Run the networks alone.

        Args:
            scaled: The units, on the networks' device.
            rows: Shape (N,).
            standardised: The rows' summaries, after `SummaryScaling`. Shape (N, features).

        Returns:
            The mean of their targets. Shape (N,).
        """
        inputs_by_kind: dict[tuple[int, bool], Inputs] = {}  # Members of one kind read the same windows.
        outputs = []
        for member in self.members:
            kind = member.window, member.baseline
            if kind not in inputs_by_kind:
                settings = replace(self.input_settings, baseline=member.baseline)
                inputs = cut_windows(scaled, rows, member.window, settings)
                inputs_by_kind[kind] = with_summaries(inputs, standardised) if member.summaries else inputs
            outputs.append(predict(member.network, inputs_by_kind[kind]))
        return np.mean(outputs, axis=0)


def with_summaries(inputs: Inputs, standardised: np.ndarray) -> Inputs:
    """Add the summaries to what a network reads.

    Args:
        inputs: N windows.
        standardised: Their summaries, after `SummaryScaling`. Shape (N, features).

    Returns:
        The inputs with both.
    """
    return inputs._replace(summaries=torch.as_tensor(standardised * _SUMMARY_SIZE, device=inputs.windows.device))


def to_estimates(mean: np.ndarray, deviation: np.ndarray, ages: np.ndarray, target: Target, cap: float) -> Estimates:
    """Turn a predicted target into RUL.

    Args:
        mean: The target. Shape (N,).
        deviation: Its standard deviation among the trees. Shape (N,).
        ages: In sampling steps. Shape (N,).
        target: What was predicted.
        cap: In sampling steps, or infinity.

    Returns:
        The estimates.
    """
    low, rul, high = (np.maximum(target.decode(mean + side * deviation, ages), 0) for side in (-1, 0, 1))
    return Estimates(rul=np.minimum(rul, cap), spread=high - low, ages=ages)
