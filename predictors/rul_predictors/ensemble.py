"""The final predictor: several networks for each fold of units, and a forest."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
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
_CHECKS = 1024  # held-out windows a fold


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
    forest: Forest | None
    recipe: Recipe
    target: Target

    def of_fold(self, fold: int) -> "Ensemble":
        """The networks that never saw this fold."""
        return Ensemble([m for m in self.members if m.fold == fold], None, self.recipe, self.target)

    def predict(self, series: Series, rows: np.ndarray, first: np.ndarray | None = None) -> np.ndarray:
        """The RUL at `rows`, in steps. `first` hides each unit's earlier rows."""

        def predict_part(part: slice) -> np.ndarray:
            at, start = rows[part], None if first is None else first[part]
            views = {(m.window, m.baseline) for m in self.members}
            inputs = {(w, b): series.inputs(at, w, replace(self.recipe, baseline=b), first=start) for w, b in views}
            outputs = [np.mean([predict(m.network, inputs[m.window, m.baseline]) for m in self.members], 0)]
            if self.forest:
                outputs.append(self.forest.predict(features(series, at, self.recipe, start)))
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
    turns = cycle(views)
    plan = [(*next(turns), fold) for fold in folds for _ in range(recipe.networks_a_fold)]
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
            return rmse(Ensemble([member], None, recipe, pipeline.target).predict(series, checks[fold]), truth)

        train(member.network, pipeline.augmented(rows, length, recipe, rng), recipe, batches, seed, validate)
        bar.update()
        return member

    with bar:
        members = in_threads(train_member, range(len(plan)), uses_tape(recipe, series.device))
        if not all(p.isfinite().all() for member in members for p in member.network.parameters()):
            raise InputError("training diverged; lower the recipe's learning rate")
        networks = Ensemble(members, None, recipe, pipeline.target)
        forest, *by_fold = _train_forests(pipeline, networks, fold_of_row, folds)
    rng, results = np.random.default_rng(pipeline.seed), []
    for fold, rows in enumerate(checks):
        blind = networks.of_fold(fold)._replace(forest=by_fold[fold])
        starts = None, pipeline.late_starts(rows, 1, rng)
        results.append([rows, *(blind.predict(series, rows, first) for first in starts)])
    return networks._replace(forest=forest), HeldOut(*map(np.concatenate, zip(*results, strict=True)))


def _train_forests(
    pipeline: Pipeline, networks: Ensemble, fold_of_row: np.ndarray, folds: range
) -> list[Forest | None]:
    """The forest to keep, from all the units, and then a smaller one without each fold, to calibrate with."""
    fleet, recipe, series = pipeline.fleet, pipeline.recipe, pipeline.series
    if not recipe.trees:
        return [None] * (1 + len(folds))
    rng = np.random.default_rng(pipeline.seed)
    rows = np.sort(rng.permutation(len(fleet.time))[:MAX_ROWS])
    x = features(series, rows, recipe, pipeline.late_starts(rows, recipe.late_starts, rng))
    running = ~fleet.failed[fleet.unit_of_row[rows]]

    def grow(fold: int) -> Forest:
        kept, rul = fold_of_row[rows] != fold, pipeline.remaining[rows]
        if running.any():  # trees cannot learn from a bound, so the networks say how far beyond it the unit lasts
            guide = networks if fold < 0 else networks.of_fold(fold)
            rul[running] = np.maximum(rul[running], guide.predict(series, rows[running]))
        labels = pipeline.target.encode(np.minimum(rul, pipeline.cap), series, rows)
        return Forest.fit(x[kept], labels[kept], recipe.trees if fold < 0 else -(-recipe.trees // 10), pipeline.seed)

    return list(in_threads(grow, [-1, *folds]))
