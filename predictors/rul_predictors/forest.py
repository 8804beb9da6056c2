"""Extremely randomised trees, whose errors differ enough from the networks' that the mean of both is better."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numba import njit

from rul_predictors.data.windows import Series
from rul_predictors.settings import Recipe
from rul_predictors.target import HEAD_START

MAX_ROWS = 12_000  # few enough that a tree's nodes can be counted in 16 bits
_SPANS = 0.05, 0.15, 0.3, 0.5  # window lengths, as shares of the median life
_HALVES = Recipe(points=4, baseline=True)


def features(series: Series, rows: np.ndarray, recipe: Recipe, first: np.ndarray | None = None) -> np.ndarray:
    """Context, each sensor's level and trend over several spans, its drift from the baseline, and the drift's rate."""
    shape, columns = replace(_HALVES, age=recipe.age, smooth=recipe.smooth), []
    for span in _SPANS:
        windows, context = series.linear.inputs(rows, max(2, round(span * series.life)), shape, first=first)
        columns += [windows.mean(1), windows[:, 2:].mean(1) - windows[:, :2].mean(1)]
    drift = columns[0] - context[:, -series.values.shape[1] :]
    if recipe.age:
        columns.append(drift / (series.ages[rows, None].clamp(min=0).float() / series.life + HEAD_START))
    return torch.cat([context, drift, *columns], 1).cpu().numpy().round(4)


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
    """Nodes lie in depth-first order. A split's left child follows it, and its right child is `skip` nodes on."""

    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray  # a split's threshold, or a leaf's prediction
    skip: np.ndarray  # 0 at a leaf

    @classmethod
    def fit(cls, x: np.ndarray, labels: np.ndarray, count: int, seed: int) -> Self:
        from sklearn.ensemble import ExtraTreesRegressor

        offered = round(2 * x.shape[1] ** 0.5)  # features a split
        model = ExtraTreesRegressor(count, max_features=offered, min_samples_leaf=3, random_state=seed).fit(x, labels)
        trees = [estimator.tree_ for estimator in model.estimators_]
        return cls(
            np.cumsum([0] + [tree.node_count for tree in trees[:-1]]),
            np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            np.concatenate([np.where(t.feature < 0, t.value[:, 0, 0], t.threshold) for t in trees]).astype(np.float32),
            np.concatenate([np.maximum(t.children_right - np.arange(t.node_count), 0) for t in trees]).astype(np.int16),
        )

    def predict(self, x: np.ndarray) -> np.ndarray:
        return _descend(x, self.roots, self.feature, self.value, self.skip)
