"""Predicting with stored decision trees."""

import numpy as np
from numba import njit


# Bounds are checked because the arrays may come from a model file.
@njit(nogil=True, cache=True, boundscheck=True)
def mean_of_trees(
    features: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, skip: np.ndarray
) -> np.ndarray:
    """Take each row down every tree, and average the leaves that it reaches.

    Args:
        features: Shape (rows, features).
        roots: Each tree's first node. Shape (trees,).
        feature: The feature that each node splits on. Shape (nodes,).
        value: A split's threshold, or a leaf's prediction. Shape (nodes,).
        skip: How many nodes on a split's right child lies, or 0 at a leaf. Its left child is next. Shape (nodes,).

    Returns:
        Shape (rows,).
    """
    total = np.zeros(len(features))
    for root in roots:
        for row in range(len(features)):
            node = root
            while skip[node] > 0:
                goes_left = features[row, feature[node]] <= value[node]
                node += 1 if goes_left else skip[node]
            total[row] += value[node]
    return total / len(roots)
