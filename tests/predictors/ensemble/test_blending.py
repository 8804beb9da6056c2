import numpy as np
import pytest

from rul_predictors.ensemble.blending import USUAL_BLEND, fit_blend
from rul_predictors.members.target import Target


@pytest.mark.parametrize(("n_failed", "expected"), [(10**6, np.array([1, 4, 0.25]) / 5.25), (1, USUAL_BLEND)])
def test_many_lives_give_weights_by_inverse_variance_and_few_the_usual_ones(n_failed, expected):
    rng = np.random.default_rng(0)
    labels = rng.uniform(0, 1, 20_000)
    outputs = labels[:, None] + rng.normal(0, [0.1, 0.05, 0.2], (20_000, 3))
    weights = fit_blend(outputs, labels, np.ones(20_000), Target(by_age=False, scale=100, head_start=0), n_failed)
    np.testing.assert_allclose(weights, expected, atol=0.02 if n_failed > 1 else 0.15)
