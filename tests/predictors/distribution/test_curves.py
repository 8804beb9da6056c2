import numpy as np
import pytest
from scipy import integrate, stats

from rul_predictors.distribution import logistic
from rul_predictors.distribution.curves import Curves

TIMES = np.array([0.5, 3, 20, 50, 90, 400])


def log_logistic(median, scale):
    """A curve, and SciPy's distribution for it. A curve's times are half a step behind its logarithms."""
    return Curves.from_shapes(np.array([[np.log(median), scale, scale, 0]])), stats.fisk(1 / scale, -0.5, median)


@pytest.fixture
def curves():
    rng = np.random.default_rng(0)
    return Curves.from_shapes(np.column_stack([rng.uniform(-1, 7, 200), rng.uniform(0.01, 1, (200, 3)) ** 2]))


def test_with_equal_scales_a_curve_is_log_logistic():
    curve, oracle = log_logistic(50, 0.3)
    np.testing.assert_allclose(curve.survival(TIMES)[0], oracle.sf(TIMES), rtol=1e-9)
    np.testing.assert_allclose(curve.bounds(0.8, np.inf)[:, 0], oracle.ppf([0.5, 0.1, 0.9]), rtol=1e-9)


def test_near_the_cap_the_life_is_the_capped_mean_and_all_misses_lie_below():
    curve, oracle = log_logistic(110, 0.3)
    capped_mean, _ = integrate.quad(oracle.sf, 0, 100)
    np.testing.assert_allclose(curve.bounds(0.9, 100)[:, 0], [capped_mean, oracle.ppf(0.1), 100], rtol=1e-3)


def test_a_unit_that_is_sure_to_outlast_the_cap_is_given_the_cap():
    curve, _ = log_logistic(300, 0.3)
    assert curve.bounds(0.9, 100)[:, 0].tolist() == [100, 100, 100]


def test_the_life_left_after_a_time_is_the_conditional_median():
    curve, oracle = log_logistic(50, 0.3)
    assert curve.median_left_after(np.array([60.0]))[0] == pytest.approx(oracle.isf(oracle.sf(60) / 2) - 60)


def test_a_mixture_has_the_mean_chance():
    (short, of_short), (long, of_long) = log_logistic(20, 0.2), log_logistic(80, 0.4)
    expected = 0.7 * of_short.sf(TIMES) + 0.3 * of_long.sf(TIMES)
    np.testing.assert_allclose(short.mix(long, np.array([0.3])).survival(TIMES)[0], expected, atol=2e-3)


def test_any_curve_falls_from_1_and_agrees_with_its_intervals(curves):
    survival = curves.survival(np.append(0, np.geomspace(1e-3, 1e9, 50)))
    assert (survival[:, 0] == 1).all() and (np.diff(survival) <= 0).all() and (survival >= 0).all()
    rul, lower, upper = curves.bounds(0.8, np.inf)
    assert (lower <= rul).all() and (rul <= upper).all()
    at_ends = curves.survival(np.column_stack([lower, upper]))[lower > 0]
    np.testing.assert_allclose(at_ends, np.tile([0.9, 0.1], (len(at_ends), 1)))


@pytest.mark.parametrize("cap", [40, np.inf])
def test_a_higher_level_never_narrows_an_interval(curves, cap):
    bounds = np.array([curves.bounds(level, cap) for level in np.linspace(0.01, 0.999, 40)])
    assert (np.diff(bounds[:, 1], axis=0) <= 1e-9).all() and (np.diff(bounds[:, 2], axis=0) >= -1e-9).all()
    assert (bounds[:, 1] <= bounds[:, 0]).all() and (bounds[:, 0] <= bounds[:, 2]).all()


@pytest.mark.parametrize(("left", "right"), [(0.5, 0.1), (0.2, 0.9)])
@pytest.mark.parametrize("chance", [0.03, 0.5, 0.8])
def test_the_two_piece_density_tail_and_quantile_agree(left, right, chance):
    value = logistic.quantile(chance, left, right)
    tail, _ = integrate.quad(lambda x: np.exp(logistic.log_likelihood(x, True, left, right)), value, 40)
    assert tail == pytest.approx(1 - chance, rel=1e-5)
    assert np.exp(logistic.log_likelihood(value, False, left, right)) == pytest.approx(1 - chance)
