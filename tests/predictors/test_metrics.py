from math import e

import numpy as np
import pytest
import sklearn.metrics
from rul_predictors import metrics
from rul_predictors.intervals import Calibration


def test_score_punishes_late_predictions_more():
    assert metrics.score([87], [100]) == pytest.approx(e - 1)
    assert metrics.score([110], [100]) == pytest.approx(e - 1)
    assert metrics.score([74, 100, 130], [100] * 3) == pytest.approx(e**2 - 1 + e**3 - 1)


def test_accuracy_counts_errors_from_minus_13_to_10():
    assert metrics.accuracy([-13.1, -13, 0, 10, 10.1], [0] * 5) == 60


def test_the_rest_are_scikit_learns():
    predicted, truth = np.random.default_rng(0).random((2, 50))
    assert metrics.rmse(predicted, truth) == pytest.approx(sklearn.metrics.root_mean_squared_error(truth, predicted))
    assert metrics.mae(predicted, truth) == pytest.approx(sklearn.metrics.mean_absolute_error(truth, predicted))
    assert metrics.r2(predicted, truth) == pytest.approx(sklearn.metrics.r2_score(truth, predicted))


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_have_the_width_of_known_noise(level):
    rng = np.random.default_rng(0)
    predicted = rng.uniform(5, 100, (2, 20_000))
    truth = predicted * (1 + rng.uniform(-0.2, 0.2, predicted.shape))
    _, lower, upper = Calibration.fit(predicted[0], truth[0], np.arange(20_000), np.inf, level).bounds(
        predicted[1], np.inf
    )
    assert np.mean((lower <= truth[1]) & (truth[1] <= upper)) == pytest.approx(level, abs=0.015)
    assert np.median((upper - lower) / predicted[1]) == pytest.approx(0.4 * level, rel=0.06)
