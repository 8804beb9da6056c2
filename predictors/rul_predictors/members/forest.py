"""Extremely randomised trees. Their errors differ enough from the networks' that the mean of both is better."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from rul_predictors import kernels
from rul_predictors.members.target import HEAD_START
from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import cut_windows

# The rows that trees are grown on, which bounds their time and size. Above 49,000, `Forest.skip` would outgrow 16 bits.
MAX_ROWS = 12_000
_MOST_COPIES = 5
_SPANS = (0.05, 0.15, 0.3, 0.5)  # The lengths of the windows that features come from, as shares of the median life.


def tree_features(
    scaled: ScaledFleet, rows: np.ndarray, settings: InputSettings, first_rows: np.ndarray | None = None
) -> np.ndarray:
    """Describe units at given rows, for the trees.

    The features are the unit's age, attributes and baseline, each sensor's drift from that baseline, its level and
    trend over several spans, and its drift for each unit of age.

    Args:
        scaled: The units.
        rows: Shape (N,).
        settings: Whether to smooth, and to read age, as the networks do.
        first_rows: Reads each row's unit as if its log began at this row. Shape (N,).

    Returns:
        float32, shape (N, features).
    """
    four_points = replace(settings, points=4, baseline=True)
    inputs_by_span = []
    for span in _SPANS:
        window = max(2, round(span * scaled.life))
        inputs_by_span.append(cut_windows(scaled.linear, rows, window, four_points, first_rows=first_rows))

    shortest = inputs_by_span[0]
    drift = shortest.windows.mean(dim=1) - shortest.baseline
    columns = [shortest.age, shortest.baseline, drift]
    for inputs in inputs_by_span:
        level = inputs.windows.mean(dim=1)
        earlier_half = inputs.windows[:, :2].mean(dim=1)
        later_half = inputs.windows[:, 2:].mean(dim=1)
        columns += [level, later_half - earlier_half]
    if settings.age:
        age_in_lives = scaled.ages[rows, None].clamp(min=0).float() / scaled.life
        columns.append(drift / (age_in_lives + HEAD_START))

    # A split chooses among a few features at random. Copies keep an attribute from being lost among the sensors' many.
    width = shortest.attributes.shape[1]
    copies = sum(column.shape[1] for column in columns) // (8 * max(width, 1))
    columns += [shortest.attributes] * min(max(copies, 1), _MOST_COPIES)

    # Rounding keeps the last bits of a sum from deciding which side of a split a row falls on.
    return torch.cat(columns, dim=1).cpu().numpy().round(4)


@dataclass(frozen=True)
class Forest:
    """Trees as plain arrays, which a model file can hold without pickling. Nodes lie in depth-first order.

    Attributes:
        roots: Each tree's first node. Shape (trees,).
        feature: The feature that each node splits on. Shape (nodes,).
        value: A split's threshold, or a leaf's prediction. Shape (nodes,).
        skip: How many nodes on a split's right child lies, or 0 at a leaf. Its left child is next. Shape (nodes,).
    """

    roots: np.ndarray
    feature: np.ndarray
    value: np.ndarray
    skip: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray, n_trees: int, seed: int) -> Self:
        """Grow trees with scikit-learn, and keep their arrays.

        Args:
            features: Shape (rows, features), with at most `MAX_ROWS` rows.
            labels: The target. Shape (rows,).
            n_trees: How many to grow.
            seed: Picks the splits.

        Returns:
            The forest.
        """
        from sklearn.ensemble import ExtraTreesRegressor  # It is slow to import, and prediction does not need it.

        features_per_split = round(2 * features.shape[1] ** 0.5)
        regressor = ExtraTreesRegressor(n_trees, max_features=features_per_split, min_samples_leaf=3, random_state=seed)
        regressor.fit(features, labels)
        trees = [estimator.tree_ for estimator in regressor.estimators_]

        values = []
        skips = []
        for tree in trees:
            is_leaf = tree.feature < 0
            values.append(np.where(is_leaf, tree.value[:, 0, 0], tree.threshold))
            skips.append(np.where(is_leaf, 0, tree.children_right - np.arange(tree.node_count)))
        sizes = [tree.node_count for tree in trees]
        return cls(
            roots=np.cumsum([0, *sizes[:-1]]),
            feature=np.concatenate([tree.feature for tree in trees]).astype(np.int16),
            value=np.concatenate(values).astype(np.float32),
            skip=np.concatenate(skips).astype(np.int16),
        )

    def predict(self, features: np.ndarray) -> np.ndarray:
        """Average the trees' predictions.

        Args:
            features: Shape (rows, features).

        Returns:
            The target. Shape (rows,).
        """
        return kernels.mean_of_trees(features, self.roots, self.feature, self.value, self.skip)
