"""Extremely randomised trees. Their errors differ enough from the networks' that a blend of both is better."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rul_predictors import kernels
from rul_predictors.support.indexing import spread_evenly

_MAX_ROWS = 12_288  # This bounds a forest's time and size, and keeps `Forest.skip` within 16 bits.
_ROWS_FOR_LARGER_LEAVES = (1000, 6000)  # From each of these on, the smallest leaf holds one more row.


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
    def grow(
        cls, features: np.ndarray, labels: np.ndarray, kept: np.ndarray, n_trees: int, seed: int
    ) -> tuple[Self, np.ndarray]:
        """Grow trees.

        Args:
            features: float32, shape (rows, features).
            labels: The target. Shape (rows,).
            kept: Whether to grow on each row. Shape (rows,).
            n_trees: How many to grow.
            seed: Picks the splits.

        Returns:
            The forest, and each feature's *importance*: the squared error that its splits took away.
        """
        rows = spread_evenly(np.flatnonzero(kept), _MAX_ROWS)
        least_leaf = 1 + sum(len(rows) >= count for count in _ROWS_FOR_LARGER_LEAVES)
        *arrays, importance = kernels.grow_trees(features[rows], labels[rows], n_trees, least_leaf, seed)
        return cls(*arrays), importance

    @classmethod
    def join(cls, forests: list[Self]) -> Self:
        """Make one forest of several that read the same features.

        Args:
            forests: The forests.

        Returns:
            A forest with all their trees.
        """
        starts = np.cumsum([0] + [len(forest.value) for forest in forests[:-1]])
        return cls(
            roots=np.concatenate([forest.roots + start for forest, start in zip(forests, starts, strict=True)]),
            feature=np.concatenate([forest.feature for forest in forests]),
            value=np.concatenate([forest.value for forest in forests]),
            skip=np.concatenate([forest.skip for forest in forests]),
        )

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Run the trees.

        Args:
            features: float32, shape (rows, features).

        Returns:
            The mean of the trees' targets, and their standard deviation. Each has shape (rows,).
        """
        leaves = kernels.run_trees(np.ascontiguousarray(features), self.roots, self.feature, self.value, self.skip)
        return leaves.mean(axis=0), leaves.std(axis=0)
