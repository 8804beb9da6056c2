"""One evaluation, for real: windows, neighbours, the personalised set, training and validation."""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from rul_predictors.data.fleet import Fleet
from rul_predictors.data.windows import Inputs, Series, input_shape
from rul_predictors.networks.build import build_network, count_parameters
from rul_predictors.pipeline import MAX_QUERIES, Pipeline, sample_rows
from rul_predictors.settings import Recipe
from rul_predictors.similarity.retrieval import Neighbors, Segments
from rul_predictors.training.loop import Examples, predict, train
from torch import nn

from rul_env.evaluation import Evaluation, aic

VALIDATION_FOLDS = 4  # one of which is held out


def split_units(fleet: Fleet, seed: int) -> tuple[Fleet, Fleet]:
    """The training units, and a quarter of the failed ones for validation."""
    held_out = (fleet.folds(VALIDATION_FOLDS, seed) == 0) & fleet.failed
    return fleet.select(np.flatnonzero(~held_out)), fleet.select(np.flatnonzero(held_out))


class Ranking(NamedTuple):
    """All that depends on L alone."""

    queries: Inputs
    candidates: Inputs
    neighbors: Neighbors


class Trial:
    """The queries are windows of the validation units. They stand for units in service, so their RUL is only scored."""

    def __init__(
        self, fleet: Fleet, recipe: Recipe, rul_cap: float | None, device: torch.device, seed: int, split_seed: int
    ) -> None:
        training, validation = split_units(fleet, split_seed)
        self.pipeline = pipeline = Pipeline(training, recipe, rul_cap, device, seed)
        self.recipe = replace(recipe, learning_rate=recipe.learning_rate * recipe.quick_rate)
        self.series, self.rows = Series.of(validation, pipeline.scaler, device), sample_rows(validation, MAX_QUERIES)
        self.truth = np.minimum((validation.remaining[self.rows] / pipeline.scaler.step).round(4), pipeline.cap)
        self.ranking = lru_cache(maxsize=max(1, 2**26 // self._values_a_ranking()))(self._ranking)

    def _values_a_ranking(self) -> int:
        return len(self.pipeline.candidates) * self.series.values.shape[1] * (self.pipeline.recipe.points or 150)

    def windows(self, window: int) -> tuple[Inputs, Inputs]:
        """The queries and the candidates."""
        pipeline, recipe = self.pipeline, self.pipeline.recipe
        return self.series.inputs(self.rows, window, recipe), pipeline.series.inputs(
            pipeline.candidates, window, recipe
        )

    def _ranking(self, window: int, count: int) -> Ranking:
        queries, candidates = self.windows(window)
        strangers = Segments(queries.windows, np.full(len(self.rows), -1))
        return Ranking(queries, candidates, self.pipeline.neighbors(strangers, candidates, count))

    def examples(self, ranking: Ranking, n_neighbors: int) -> Examples:
        size = self.pipeline.affordable(
            self.recipe.quick_batches * self.recipe.batch_size, ranking.queries.windows.shape[1]
        )
        chosen = self.pipeline.draw(ranking.neighbors, n_neighbors, size)
        return self.pipeline.label(self.pipeline.candidates[chosen], Inputs(*(x[chosen] for x in ranking.candidates)))

    def network(self, window: int) -> nn.Module:
        """Every point starts from the same weights, so that differences between points are less noisy."""
        recipe = self.pipeline.recipe
        return build_network(recipe, *input_shape(recipe, self.series.values.shape[1], window), self.pipeline.seed)

    def validate(self, network: nn.Module, queries: Inputs) -> tuple[float, bool]:
        """The MSE in squared steps, and whether training diverged. If it did, it scores as if it predicted 0."""
        output = predict(network, queries)
        diverged = not np.isfinite(output).all()
        predicted = self.pipeline.target.decode(output, self.series, self.rows)
        predicted = np.clip(predicted, 0, min(self.pipeline.cap, 2 * self.pipeline.scaler.longest))
        return float(np.mean((self.truth if diverged else predicted - self.truth) ** 2)), diverged

    def evaluate(self, window: int, n_neighbors: int, most_neighbors: int) -> Evaluation:
        """`most_neighbors` are ranked at once, for the later calls with this window."""
        recipe, ranking = self.recipe, self.ranking(window, max(n_neighbors, most_neighbors))
        network = self.network(window)
        train(network, self.examples(ranking, n_neighbors), recipe, recipe.quick_batches, self.pipeline.seed)
        mse, diverged = self.validate(network, ranking.queries)
        _, points, sensors = ranking.queries.windows.shape
        distances = ranking.neighbors.distances[:, :n_neighbors]
        return Evaluation(
            mse=mse * self.pipeline.scaler.step**2,
            aic=aic(count_parameters(network), sensors, window, n_neighbors, mse),
            dtw_similarity=1 / (1 + float(distances[np.isfinite(distances)].mean(dtype=float)) / points),
            diverged=diverged,
        )
