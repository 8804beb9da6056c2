import numpy as np
import pytest

from rul_predictors.ensemble.blending import KINDS, NEIGHBORS, NETWORKS, PROCESS, TREES, USUAL_BLEND, fit_blend
from rul_predictors.members.target import Target

ROWS = 20_000
MANY = 10**6


def blend(outputs, labels, n_failed, kinds):
    return fit_blend(outputs, labels, np.ones(ROWS), Target(by_age=False, scale=100, head_start=0), n_failed, kinds)


def noisy_outputs(*spreads):
    rng = np.random.default_rng(0)
    labels = rng.uniform(0, 1, ROWS)
    return labels[:, None] + rng.normal(0, spreads, (ROWS, len(KINDS))), labels


@pytest.mark.parametrize(("n_failed", "expected"), [(MANY, np.array([1, 4, 0.25, 0, 0]) / 5.25), (1, USUAL_BLEND)])
def test_many_lives_give_weights_by_inverse_variance_and_few_the_usual_ones(n_failed, expected):
    weights = blend(*noisy_outputs(0.1, 0.05, 0.2, 0, 0), n_failed, {NETWORKS, TREES, PROCESS})
    np.testing.assert_allclose(weights, expected, atol=0.02 if n_failed > 1 else 0.15)


def test_window_trees_are_weighed_like_the_others():
    weights = blend(*noisy_outputs(0.1, 0.1, 0.1, 0.05, 0), MANY, set(KINDS) - {NEIGHBORS})
    np.testing.assert_allclose(weights, np.array([1, 1, 1, 4, 0]) / 7, atol=0.02)


@pytest.mark.parametrize(("size_of_correction", "expected"), [(1, 1), (2, 0.5), (-1, 0)])
def test_held_out_errors_set_the_weight_of_the_neighbours_correction(size_of_correction, expected):
    outputs, labels = noisy_outputs(0.1, 0, 0, 0, 0)
    outputs[:, NEIGHBORS] = size_of_correction * (labels - outputs[:, NETWORKS])
    np.testing.assert_allclose(blend(outputs, labels, MANY, {NETWORKS, NEIGHBORS}), [1, 0, 0, 0, expected], atol=0.01)
