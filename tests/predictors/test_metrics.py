from math import e

import numpy as np
import pytest
import sklearn.metrics

from rul_predictors import metrics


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
