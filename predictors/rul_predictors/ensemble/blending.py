"""Weighing the networks, the trees and the Gaussian process by their errors on held-out units."""

import numpy as np
import scipy  # It loads `scipy.optimize` on first use, which a prediction never gets to.

from rul_predictors.members.target import Target

USUAL_BLEND = np.array([0.35, 0.4, 0.25])
NETWORKS_ALONE = np.array([1.0, 0, 0])
_UNITS_OF_USUAL_BLEND = 10  # The weights are drawn towards the usual ones, as if this many more units had shown them.
_ADDING_UP = 100  # How hard the weights are held to a sum of 1.


def fit_blend(outputs: np.ndarray, labels: np.ndarray, ages: np.ndarray, target: Target, n_failed: int) -> np.ndarray:
    """Find the weights with the least squared error in remaining life.

    Args:
        outputs: Each kind's target at N rows, from members that never saw their units. Shape (N, 3).
        labels: The true target. Shape (N,).
        ages: In sampling steps. Shape (N,).
        target: What was predicted.
        n_failed: The failed units among those rows.

    Returns:
        Weights from 0 up that add up to 1. Shape (3,).
    """
    # An error in the target costs as much as the remaining life changes with it there.
    usual_output = np.einsum("nk,k->n", outputs, USUAL_BLEND)
    costs = target.decode(usual_output + 0.01, ages) - target.decode(usual_output - 0.01, ages)
    errors = (outputs - labels[:, None]) * costs[:, None]
    errors /= np.sqrt(np.sum(((usual_output - labels) * costs) ** 2)) + 1e-12

    pull = np.sqrt(_UNITS_OF_USUAL_BLEND / max(n_failed, 1))
    equations = np.vstack([errors, pull * np.eye(3), np.full(3, _ADDING_UP)])
    wanted = np.concatenate([np.zeros(len(errors)), pull * USUAL_BLEND, [_ADDING_UP]])
    weights, _ = scipy.optimize.nnls(equations, wanted)
    return weights / weights.sum()
