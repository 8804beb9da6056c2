"""The final predictor: for each fold of units, networks at window lengths around the chosen one, and a forest."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import nn
from tqdm import tqdm

from rul_predictors.data.windows import Series, input_shape
from rul_predictors.errors import InputError
from rul_predictors.forest import MAX_ROWS, Forest, features
from rul_predictors.metrics import rmse
from rul_predictors.networks.build import build_network
from rul_predictors.pipeline import MAX_QUERIES, Pipeline, sample_rows, spread_evenly
from rul_predictors.runtime import chunks, in_threads
from rul_predictors.settings import Recipe
from rul_predictors.similarity.retrieval import Segments
from rul_predictors.target import Target
from rul_predictors.training.engines import uses_tape
from rul_predictors.training.loop import predict, train

MAX_EXAMPLES = 32_768  # a network
_CHECKS = 2048  # held-out windows a fold


class Member(NamedTuple):
    network: nn.Module
    window: int
    baseline: bool
    fold: int  # the fold of units that it never saw


class HeldOut(NamedTuple):
    """Predictions for failed units by the parts that never saw them, in steps."""

    rows: np.ndarray
    predicted: np.ndarray
    predicted_late: np.ndarray  # with each unit's early rows hidden


class Ensemble(NamedTuple):
    members: list[Member]
    forests: list[Forest]  # one for each fold, or none
    recipe: Recipe
    target: Target

    def of_fold(self, fold: int) -> "Ensemble":
        return self._replace(members=[m for m in self.members if m.fold == fold], forests=self.forests[fold : fold + 1])

    def predict(self, series: Series, rows: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
        """The RUL at `rows`, in steps. `first` hides each unit's earlier rows."""

        def predict_part(part: slice) -> np.ndarray:
            at, start = rows[part], None if first is None else first[part]
            views = {(m.window, m.baseline) for m in self.members}
            inputs = {(w, b): series.inputs(at, w, replace(self.recipe, baseline=b), first=start) for w, b in views}
            outputs = [np.mean([predict(m.network, inputs[m.window, m.baseline]) for m in self.members], 0)]
            if self.forests:
                x = features(series, at, self.recipe, start)
                outputs.append(np.mean([forest.predict(x) for forest in self.forests], 0))
            return self.target.decode(np.mean(outputs, 0), series, at)

        return np.concatenate(in_threads(predict_part, chunks(len(rows), 512), series.device.type == "cpu"))


def _row_weights(pipeline: Pipeline, window: int, n_neighbors: int, in_service: Series | None) -> np.ndarray:
    """1 for the rows of the personalised set, and the recipe's `background` for the others."""
    fleet, recipe, series = pipeline.fleet, pipeline.recipe, pipeline.series
    if recipe.neighbors == "all" or recipe.background == 1:
        return np.ones(len(fleet.time))
    if in_service is None:
        rows = sample_rows(fleet, MAX_QUERIES)
        queries = Segments(series.inputs(rows, window, recipe).windows, fleet.unit_of_row[rows])
    else:
        rows = spread_evenly(in_service.offsets[1:] - 1, 4 * MAX_QUERIES)
        queries = Segments(in_service.inputs(rows, window, recipe).windows, series.twins(in_service, rows))
    neighbors = pipeline.neighbors(queries, series.inputs(pipeline.candidates, window, recipe), n_neighbors)
    weights = np.full(len(pipeline.candidates), float(recipe.background))
    weights[pipeline.personalised(neighbors, n_neighbors)] = 1
    return weights[np.searchsorted(pipeline.candidates, np.arange(len(fleet.time)))]  # a candidate speaks for its gap


def train_ensemble(
    pipeline: Pipeline,
    window: int,
    n_neighbors: int,
    in_service: Series | None = None,
    start_from: Callable[[nn.Module, int, list[str]], None] | None = None,
    progress: bool = False,
) -> tuple[Ensemble, HeldOut]:
    """`start_from(network, n, sensors)` may set the n-th network's first weights."""
    fleet, recipe, series = pipeline.fleet, pipeline.recipe, pipeline.series
    fold_of_row = fleet.folds(recipe.folds, pipeline.seed)[fleet.unit_of_row]
    folds = range(min(fold_of_row.max() + 1, recipe.trained_folds or recipe.folds))
    failed = fleet.failed[fleet.unit_of_row]
    checks = [spread_evenly(np.flatnonzero(failed & (fold_of_row == fold)), _CHECKS) for fold in folds]
    weights = _row_weights(pipeline, window, n_neighbors, in_service)
    views = [(window, recipe.baseline), *((max(2, round(window * scale)), True) for scale in recipe.baseline_scales)]
    plan = [(*view, fold) for fold in folds for view in views]
    bar = tqdm(total=len(plan), desc="Training", unit="network", disable=not progress, leave=False)

    def train_member(n: int) -> Member:
        (length, baseline, fold), rng = plan[n], np.random.default_rng([pipeline.seed, n])
        recipe = replace(pipeline.recipe, baseline=baseline)
        shape, seed = input_shape(recipe, series.values.shape[1], length), int(rng.integers(2**31))
        rows = np.flatnonzero((fold_of_row != fold) & (weights > 0))
        if not len(rows):
            raise InputError(f"all {n_neighbors} neighbours lie in held-out units; ask for more")
        batches = recipe.epochs * math.ceil(len(rows) / recipe.batch_size) if recipe.epochs else recipe.batches
        count = pipeline.affordable(min(MAX_EXAMPLES, batches * recipe.batch_size), shape[1])
        if recipe.stretch or len(rows) > count or np.ptp(weights[rows]):
            shares = np.cumsum(weights[rows])  # systematic sampling: each row gets its share, to within one
            rows = rows[np.searchsorted(shares, (np.arange(count) + rng.random()) * shares[-1] / count * (1 - 1e-12))]
        member = Member(build_network(recipe, *shape, seed), *plan[n])
        if start_from:
            start_from(member.network, n, pipeline.scaler.sensors)

        def validate() -> float:
            truth = np.minimum(pipeline.remaining[checks[fold]], pipeline.cap)
            return rmse(Ensemble([member], [], recipe, pipeline.target).predict(series, checks[fold]), truth)

        train(member.network, pipeline.augmented(rows, length, recipe, rng), recipe, batches, seed, validate)
        bar.update()
        return member

    def train_forest(fold: int) -> Forest:
        rng = np.random.default_rng([pipeline.seed, len(plan) + fold])
        rows = np.flatnonzero(fold_of_row != fold)
        rows = np.sort(rng.permutation(rows)[:MAX_ROWS])
        rul, running = pipeline.remaining[rows], ~failed[rows]
        if running.any():  # trees cannot learn from a bound, so the networks say how far beyond it the unit lasts
            rul[running] = np.maximum(rul[running], ensemble.of_fold(fold).predict(series, rows[running]))
        first = pipeline.late_starts(rows, recipe.late_starts, rng)
        labels = pipeline.target.encode(np.minimum(rul, pipeline.cap), series, rows)
        return Forest.fit(features(series, rows, recipe, first), labels, recipe.trees, int(rng.integers(2**31)))

    with bar:
        members = in_threads(train_member, range(len(plan)), uses_tape(recipe, series.device))
        if not all(p.isfinite().all() for member in members for p in member.network.parameters()):
            raise InputError("training diverged; lower the recipe's learning rate")
        ensemble = Ensemble(members, [], recipe, pipeline.target)
        ensemble = ensemble._replace(forests=in_threads(train_forest, folds if recipe.trees else []))
    rng, results = np.random.default_rng(pipeline.seed), []
    for fold, rows in enumerate(checks):
        starts = None, pipeline.late_starts(rows, 1, rng)
        results.append([rows, *(ensemble.of_fold(fold).predict(series, rows, first) for first in starts)])
    return ensemble, HeldOut(*map(np.concatenate, zip(*results, strict=True)))
