"""Extremely randomised trees, whose errors differ enough from the networks' that the mean of both is better."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numba import njit

from rul_predictors.data.windows import Series
from rul_predictors.settings import Recipe

MAX_ROWS = 8192  # a fold
_SPANS = 0.05, 0.15, 0.3, 0.5  # window lengths, as shares of the median life
_HEAD_START = 0.1  # of the median life; added to age, so that a new unit's share of life left stays below 1
_HALVES = Recipe(points=4)


def features(series: Series, rows: np.ndarray, recipe: Recipe, first: np.ndarray | None = None) -> np.ndarray:
    """The context, each sensor's level and trend over several spans, and its drift from the unit's baseline."""
    shape, columns = replace(_HALVES, age=recipe.age, smooth=recipe.smooth), []
    for span in _SPANS:
        windows, context = series.inputs(rows, max(2, round(span * series.life)), shape, first=first)
        columns += [windows.mean(1), windows[:, 2:].mean(1) - windows[:, :2].mean(1)]
    drift = columns[0] - context[:, -series.values.shape[1] :]
    return torch.cat([context, drift, *columns], 1).cpu().numpy().round(4)


def _age(series: Series, rows: np.ndarray, recipe: Recipe) -> np.ndarray:
    if not recipe.age:
        return np.full(len(rows), series.life)
    return series.ages[rows].clamp(min=0).cpu().numpy() + _HEAD_START * series.life


@njit(nogil=True, cache=True, boundscheck=True)
def _descend(x: Any, roots: Any, feature: Any, value: Any, skip: Any) -> Any:
    total = np.zeros(len(x))
    for root in roots:
        for n in range(len(x)):
            node = root
            while skip[node] > 0:
                node += 1 if x[n, feature[node]] <= value[node] else skip[node]
            total[n] += value[node]
    return total / len(roots)


@dataclass(frozen=True)
class Forest:
    """Trees that predict the share of life left, which carries over between slow and fast units better than RUL.

    Nodes lie in depth-first order. A split's left child follows it, and its right child is `skip` nodes on.
    """

    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray  # a split's threshold, or a leaf's prediction
    skip: np.ndarray  # 0 at a leaf

    @classmethod
    def fit(cls, series: Series, rows: np.ndarray, rul: np.ndarray, recipe: Recipe, first: np.ndarray, seed: int) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        model = ExtraTreesRegressor(recipe.trees, max_features=0.3, min_samples_leaf=3, random_state=seed)
        model.fit(features(series, rows, recipe, first), rul / (rul + _age(series, rows, recipe)))
        trees = [estimator.tree_ for estimator in model.estimators_]
        return cls(
            np.cumsum([0] + [tree.node_count for tree in trees[:-1]]),
            np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            np.concatenate([np.where(t.feature < 0, t.value[:, 0, 0], t.threshold) for t in trees]).astype(np.float32),
            np.concatenate([np.maximum(t.children_right - np.arange(t.node_count), 0) for t in trees]).astype(np.int16),
        )

    def share(self, x: np.ndarray) -> np.ndarray:
        return _descend(x, self.roots, self.feature, self.value, self.skip)


def forest_prediction(
    forests: list[Forest], series: Series, rows: np.ndarray, recipe: Recipe, first: np.ndarray | None = None
) -> np.ndarray:
    """The RUL at `rows`, in steps."""
    x = features(series, rows, recipe, first)
    share = np.mean([forest.share(x) for forest in forests], 0)
    return _age(series, rows, recipe) * share / (1 - share)
