import numpy as np
import pytest

from rul_predictors.distribution.calibration import Calibration, Estimates, Outcomes
from rul_predictors.distribution.curves import Curves
from rul_predictors.distribution.follow_up import FollowUp

COUNT = 4000


def cases(rng):
    """Estimates that are a fifth too long, and whose errors have a known logistic scale of 0.15."""
    predicted = rng.uniform(20, 100, COUNT)
    truth = 0.8 * predicted * np.exp(rng.logistic(0, 0.15, COUNT))
    return Estimates(rul=predicted, spread=0.2 * predicted, ages=np.full(COUNT, 50.0)), truth


@pytest.mark.parametrize("longest_watch", [1e9, 80])
@pytest.mark.parametrize("level", [0.5, 0.9])
def test_known_noise_is_recovered_however_many_still_run(level, longest_watch):
    coverage, ratio, width = np.mean([calibrated_figures(level, longest_watch, seed) for seed in range(4)], axis=0)
    assert coverage == pytest.approx(level, abs=0.025)
    assert ratio == pytest.approx(0.8, rel=0.02)
    assert width == pytest.approx(2 * 0.15 * np.log((1 + level) / (1 - level)), rel=0.06)


def calibrated_figures(level, longest_watch, seed):
    """The coverage on new cases, the life over the estimate, and the intervals' width in log time."""
    rng = np.random.default_rng(seed)
    estimates, truth = cases(rng)
    watched = rng.uniform(0, longest_watch, COUNT)
    outcomes = Outcomes(lasted=np.minimum(truth, watched), failed=truth <= watched, weights=np.ones(COUNT))
    calibration = Calibration.fit(estimates, outcomes, life=100, cap=np.inf)

    estimates, truth = cases(rng)
    rul, lower, upper = Curves.from_shapes(calibration.shapes(estimates, np.zeros(COUNT))).bounds(level, np.inf)
    return (
        np.mean((lower <= truth) & (truth <= upper)),
        np.median(rul / estimates.rul),
        np.median(np.log(upper / lower)),
    )


def test_the_share_lost_is_kaplan_and_meiers():
    oracle = pytest.importorskip("sksurv.nonparametric")  # It has no build for Python 3.15 yet.
    rng = np.random.default_rng(0)
    ages, failed = rng.uniform(10, 100, 80), rng.random(80) < 0.4
    follow_up = FollowUp.fit(np.ones(80), ages, failed)
    times, still_watched = oracle.kaplan_meier_estimator(failed, ages, reverse=True)
    np.testing.assert_allclose([follow_up.ages, follow_up.share_lost], [times, 1 - still_watched], atol=1e-12)


def test_only_a_life_that_was_never_watched_to_its_end_must_be_wide():
    ages = np.arange(50.0, 70)
    young = FollowUp.fit(np.ones(20), ages, failed=ages < 56)
    assert young.least_scale(np.array([52, 200])).tolist() == [0, young.widest]
    whole = FollowUp.fit(np.ones(20), ages, failed=np.ones(20, bool))
    assert whole.least_scale(np.array([200, 200]), np.array([False, True])).tolist() == [0, whole.widest]
