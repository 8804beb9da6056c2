import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from statsmodels.nonparametric.smoothers_lowess import lowess

from rul_predictors.signals import far


@pytest.mark.parametrize(("count", "neighbors"), [(36, 7), (75, 15), (20, 4)])
def test_lowess_is_statsmodels(count, neighbors):
    y = np.random.default_rng(count).normal(size=count)
    expected = lowess(y, np.arange(count), frac=neighbors / count, it=0, return_sorted=False)
    np.testing.assert_allclose(far.lowess_matrix(count, neighbors) @ y, expected, atol=1e-8)


@pytest.mark.parametrize("penalty", [0.01, 1, 300])
def test_spline_is_scipys(penalty):
    y, at = np.random.default_rng(0).normal(size=36), np.linspace(0, 35, 12)
    expected = make_smoothing_spline(np.arange(36), y, lam=penalty)(at)
    np.testing.assert_allclose(far.spline_matrix(36, at, penalty) @ y, expected, atol=1e-8)
