"""Weighing the kinds of member by their errors on held-out units."""

import numpy as np
import scipy  # It loads `scipy.optimize` on first use, which a prediction never gets to.

from rul_predictors.members.target import Target

# The kinds, in the order of a blend's weights. The neighbours give a correction, and each of the others a target.
NETWORKS, TREES, PROCESS, WINDOW_TREES, NEIGHBORS = KINDS = range(5)
USUAL_BLEND = np.array([0.35, 0.4, 0.25, 0, 0])
NETWORKS_ALONE = np.array([1.0, 0, 0, 0, 0])
_MAIN_KINDS = [NETWORKS, TREES, PROCESS]
_ADDING_UP = 100  # How hard the main kinds' weights are held to a sum of 1.

# Each weight is drawn towards its usual value, as if this many more units had shown that value.
_UNITS_OF_USUAL_BLEND = 10
_USUAL_WINDOW_TREES, _UNITS_OF_USUAL_WINDOW_TREES = 0.25, 60
_USUAL_CORRECTION, _UNITS_OF_USUAL_CORRECTION = 0.25, 40


def fit_blend(
    outputs: np.ndarray, labels: np.ndarray, ages: np.ndarray, target: Target, n_failed: int, kinds: set[int]
) -> np.ndarray:
    """Find the weights with the least squared error in remaining life.

    The networks, trees and Gaussian process are weighed first. The window trees then take a share from all three, and
    the neighbours' correction is added last.

    Args:
        outputs: Each kind's output at N rows, from members that never saw their units. Shape (N, 5).
        labels: The true target. Shape (N,).
        ages: In sampling steps. Shape (N,).
        target: What was predicted.
        n_failed: The failed units among those rows.
        kinds: The kinds that the ensemble has.

    Returns:
        Weights from 0 to 1. All but the neighbours' add up to 1. Shape (5,).
    """
    blend = USUAL_BLEND if TREES in kinds else NETWORKS_ALONE
    # An error in the target costs as much as the remaining life changes with it there.
    usual_output = np.einsum("nk,k->n", outputs, blend)
    costs = target.decode(usual_output + 0.01, ages) - target.decode(usual_output - 0.01, ages)
    outputs, labels = outputs * costs[:, None], labels * costs

    def move_along(direction: np.ndarray, usual: float, units_of_usual: int) -> np.ndarray:
        change, errors = np.einsum("nk,k->n", outputs, direction), labels - np.einsum("nk,k->n", outputs, blend)
        best = np.clip(np.sum(change * errors) / (np.sum(change**2) + 1e-12), 0, 1)
        return blend + direction * np.average([best, usual], weights=[n_failed, units_of_usual])

    alone = np.eye(len(KINDS))
    if TREES in kinds:
        blend = np.pad(_weigh_main_kinds(outputs[:, _MAIN_KINDS] - labels[:, None], n_failed), (0, 2))
    if WINDOW_TREES in kinds:
        blend = move_along(alone[WINDOW_TREES] - blend, _USUAL_WINDOW_TREES, _UNITS_OF_USUAL_WINDOW_TREES)
    if NEIGHBORS in kinds:
        blend = move_along(alone[NEIGHBORS], _USUAL_CORRECTION, _UNITS_OF_USUAL_CORRECTION)
    return blend


def _weigh_main_kinds(errors: np.ndarray, n_failed: int) -> np.ndarray:
    """Return weights from 0 up that add up to 1, given each main kind's errors. Shape (N, 3) gives shape (3,)."""
    usual = USUAL_BLEND[_MAIN_KINDS]
    errors = errors / (np.sqrt(np.sum(np.einsum("nk,k->n", errors, usual) ** 2)) + 1e-12)
    pull = np.sqrt(_UNITS_OF_USUAL_BLEND / max(n_failed, 1))
    equations = np.vstack([errors, pull * np.eye(3), np.full(3, _ADDING_UP)])
    wanted = np.concatenate([np.zeros(len(errors)), pull * usual, [_ADDING_UP]])
    weights, _ = scipy.optimize.nnls(equations, wanted)
    return weights / weights.sum()
