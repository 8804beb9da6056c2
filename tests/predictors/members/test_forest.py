import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from rul_predictors.members.forest import Forest


def test_stored_trees_predict_as_scikit_learns():
    x, new = np.random.default_rng(0).normal(size=(2, 500, 9)).astype(np.float32)
    y = np.sin(x[:, 0]) + x[:, 1]
    oracle = ExtraTreesRegressor(5, max_features=6, min_samples_leaf=3, random_state=4).fit(x, y)
    np.testing.assert_allclose(Forest.fit(x, y, 5, 4).predict(new), oracle.predict(new), atol=1e-6)
