import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor

from rul_predictors import RULPredictor
from rul_predictors.members import hazard


def test_it_is_scikit_learns_poisson_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 4))
    lives = rng.exponential(200 * np.exp(-features[:, 0]))
    horizon = hazard.HORIZON * 100
    fitted = hazard.Hazard.fit(features, lives, np.ones(3000, bool), steps=np.full(3000, horizon), life=100)

    exposures = np.minimum(lives, horizon) + 0.5
    oracle = PoissonRegressor(alpha=hazard._RIDGE / exposures.sum(), solver="newton-cholesky", tol=1e-10)
    oracle.fit(features, (lives <= horizon) / exposures, sample_weight=exposures)
    np.testing.assert_allclose(fitted.log_life(features), -np.log(oracle.predict(features)), atol=0.05)


def test_risks_follow_the_true_rates_where_units_fail_without_warning(tiny, tmp_path):
    """Each unit's level sets its steady rate of failure. All are watched for up to 40 steps."""
    rng = np.random.default_rng(0)
    levels = rng.normal(size=600)
    rates = np.exp(levels) / 200
    lives = np.ceil(rng.exponential(1 / rates)).astype(int) + 3
    units = np.repeat(np.arange(600), np.minimum(lives, 40))
    logs = pd.DataFrame({"unit": units, "level": rng.normal(levels[units], 0.1), "failed": (lives <= 40)[units] * 1})
    RULPredictor(network=tiny).fit(logs).save(tmp_path / "model")
    model = RULPredictor.load(tmp_path / "model")
    assert model.model.ensemble.hazard is not None

    risk = model.predict(logs.groupby("unit").head(10).query("failed == 0"), horizon=10)["risk"]
    true_risk = 1 - np.exp(-10 * rates[lives > 40])
    assert risk.sum() == pytest.approx(true_risk.sum(), rel=0.3)
    assert np.corrcoef(risk, true_risk)[0, 1] > 0.8
