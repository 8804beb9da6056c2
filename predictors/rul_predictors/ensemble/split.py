"""One point's members, trained briefly on most of a fleet and run on the rest. An env step does this for each split."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from rul_predictors.ensemble.examples import Pool, should_read_summaries
from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import with_summaries
from rul_predictors.ensemble.sample import Sample
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.forest import Forest
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.personalisation import mean_error, row_weights
from rul_predictors.members.training import Job, predict
from rul_predictors.members.training_set import TrainingSet, sample_failed_rows
from rul_predictors.members.window_forest import WindowForest, window_features
from rul_predictors.settings import StepSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.summaries import SummaryScaling, summarise
from rul_predictors.signals.windows import Inputs, cut_windows
from rul_predictors.similarity.retrieval import NO_GROUP, Neighbors, find_neighbors

_SAMPLE_FOLDS = 4  # Within the training units. They serve only to fill in the lives that have not ended in failure.
_SAMPLED_ROWS = 1024
_PASSES = 2  # Over the examples, in a network's training.
_TREES = 24
# A step has no errors to spare for weighing its members, so their weights are fixed.
_WEIGHT_OF_TREES = 0.5
_WEIGHT_OF_CORRECTION = 0.7  # Of the network's share.


class Retrieval(NamedTuple):
    """The part of a step that depends on L but not on M.

    Attributes:
        window: L, in sampling steps.
        queries: What a network reads at the queries.
        candidates: What it reads at the candidates, if their errors are to correct it.
        neighbors: Each query's nearest candidates.
        from_trees: The target that the window trees give at each query, if the recipe has trees. Shape (queries,).
    """

    window: int
    queries: Inputs
    candidates: Inputs | None
    neighbors: Neighbors
    from_trees: np.ndarray | None

    @property
    def size(self) -> int:
        """About how many values it holds."""
        inputs = [own for own in (self.queries, self.candidates) if own is not None]
        return sum(part.numel() for own in inputs for part in own) + 3 * self.neighbors.indices.size


class SplitResult(NamedTuple):
    """How one point's members did on one split.

    Attributes:
        predicted: The remaining life at each query, in the fleet's unit of time. NaN if training diverged.
        truth: The true one, at most the cap. Shape (queries,).
        mean_distance: The mean Attention-DTW distance from a query to its M neighbours, per point of a window.
    """

    predicted: np.ndarray
    truth: np.ndarray
    mean_distance: float


class Split:
    """Training units and validation units, prepared once for every (L, M).

    The *queries* are evenly spaced moments in the lives of the validation units. They stand for units in service: their
    windows choose the neighbours, and their remaining life serves only to measure the error.

    Args:
        training: The training units.
        validation: Failed lives of other machines.
        settings: How to prepare the units and train.
        rul_cap: The longest remaining life worth telling apart, in the fleet's unit of time, or None.
        device: Where to compute.
        seed: Picks the sensor weights, the network's first weights and its batches.
        n_queries: The most queries.

    Attributes:
        training_set: The training units, prepared without any sight of the others.
        validation_units: The validation units, scaled.
        query_rows: The queries' rows in `validation_units`. Shape (queries,).
        truth: The remaining life at each, in the fleet's unit of time and at most the cap. Shape (queries,).
    """

    def __init__(
        self,
        training: Fleet,
        validation: Fleet,
        settings: StepSettings,
        rul_cap: float | None,
        device: torch.device,
        seed: int,
        n_queries: int,
    ) -> None:
        self.settings = settings
        self.training_set = training_set = TrainingSet(training, settings.training_set, rul_cap, device, seed)
        self.validation_units = ScaledFleet.of(validation, training_set.scaler, device)
        self.query_rows = sample_failed_rows(validation, n_queries)
        self.truth = np.minimum(validation.remaining[self.query_rows], rul_cap or np.inf)

        self._sample = Sample.draw(training_set, _SAMPLE_FOLDS, most_rows=_SAMPLED_ROWS)
        self._labels = Labels.complete(training_set, self._sample)
        reads_summaries = should_read_summaries(settings.member, training_set)
        scaling = SummaryScaling.fit(self._sample.summaries) if reads_summaries else None
        n_examples = max(settings.quick_batches * settings.quick_batch_size // _PASSES, _SAMPLED_ROWS)
        self._draw_pool = partial(Pool.draw, self._labels, self._sample, settings.member, n_examples, scaling)
        self._pool = self._draw_pool()

        def summaries_at(scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
            if scaling is None:
                return np.empty((len(rows), 0), np.float32)
            return scaling.apply(summarise(scaled, rows, training_set.settings.inputs))

        self._query_summaries = summaries_at(self.validation_units, self.query_rows)
        self._candidate_summaries = summaries_at(training_set.scaled, training_set.candidate_rows)

    def retrieve(self, window: int, most_neighbors: int) -> Retrieval:
        """Cut the windows of one length, find each query's nearest candidates, and grow the window trees.

        Args:
            window: L, in sampling steps.
            most_neighbors: The largest M that this is to serve.

        Returns:
            All that does not depend on M.
        """
        training_set = self.training_set
        inputs = training_set.settings.inputs
        no_groups = np.full(len(self.query_rows), NO_GROUP)
        segments = training_set.matcher.describe(self.validation_units, self.query_rows, window, no_groups)
        queries = cut_windows(self.validation_units, self.query_rows, window, inputs)
        candidates = None
        if training_set.corrects:
            candidates = cut_windows(training_set.scaled, training_set.candidate_rows, window, inputs)
            candidates = with_summaries(candidates, self._candidate_summaries)
        return Retrieval(
            window=window,
            queries=with_summaries(queries, self._query_summaries),
            candidates=candidates,
            neighbors=find_neighbors(segments, training_set.candidates(window), most_neighbors + 1),
            from_trees=self._run_window_trees(window) if self.settings.member.trees else None,
        )

    def _run_window_trees(self, window: int) -> np.ndarray:
        training_set, rows = self.training_set, self._sample.rows
        inputs = training_set.settings.inputs
        features = window_features(training_set.scaled, rows, window, inputs)
        forest, _ = Forest.grow(features, self._labels.at(rows), np.ones(len(rows), bool), _TREES, training_set.seed)
        return WindowForest(window, forest).predict(self.validation_units, self.query_rows, inputs)

    def make_job(self, retrieval: Retrieval, n_neighbors: int) -> Job:
        """Prepare the brief training of a new network, which draws the queries' neighbours most often.

        Args:
            retrieval: From `retrieve`.
            n_neighbors: M.

        Returns:
            The network, and what to train it on.
        """
        training_set, member = self.training_set, self.settings.member
        weights = row_weights(training_set, retrieval.neighbors.nearest(n_neighbors), member.background)
        # The shared pool may hold few of the neighbours. If nothing else is to be drawn, they need one of their own.
        pool = self._pool if member.background > 0 else self._draw_pool(weights)
        examples = pool.examples(retrieval.window, training_set.settings.inputs, weights)
        network = build_network(member.network.architecture, examples.inputs.shape, training_set.seed)
        return Job(network, examples, self.settings.quick_batches, training_set.seed)

    def measure(self, network: nn.Module, retrieval: Retrieval, n_neighbors: int) -> SplitResult:
        """Predict the remaining life at the queries, from the network, its neighbours' errors and the window trees.

        Args:
            network: The trained network.
            retrieval: From `retrieve`.
            n_neighbors: M.

        Returns:
            The predictions, beside the truth.
        """
        training_set = self.training_set
        output = predict(network, retrieval.queries)
        if retrieval.candidates is not None:
            neighbors = retrieval.neighbors.nearest(n_neighbors + 1)
            used = np.unique(neighbors.indices)
            errors = np.zeros(len(training_set.candidate_rows))
            errors[used] = self._labels.at(training_set.candidate_rows[used])
            errors[used] -= predict(network, retrieval.candidates.take(used))
            output += _WEIGHT_OF_CORRECTION * mean_error(neighbors, errors)
        if retrieval.from_trees is not None:
            output += _WEIGHT_OF_TREES * (retrieval.from_trees - output)

        predicted = self._labels.target.decode(output, self.validation_units.ages_at(self.query_rows))
        # Without a cap, one wild prediction could otherwise swamp the mean.
        longest_credible = min(training_set.cap, 2 * training_set.scaler.longest)
        predicted = np.where(np.isfinite(output), np.clip(predicted, 0, longest_credible), np.nan)
        nearest = retrieval.neighbors.nearest(n_neighbors)
        return SplitResult(
            predicted=predicted * training_set.scaler.step,
            truth=self.truth,
            mean_distance=float(nearest.distances[nearest.found].mean(dtype=float)),
        )
