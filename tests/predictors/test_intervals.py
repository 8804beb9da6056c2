import numpy as np
import pytest

from rul_predictors.intervals import Calibration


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
