import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from rul_predictors.members.process import Process


def test_it_is_scikit_learns_matern_process():
    x, new = np.random.default_rng(0).normal(size=(2, 200, 4)).astype(np.float32)
    y = (np.sin(x[:, 0]) + x[:, 1]).astype(float)
    process = Process.fit(x, y, kept=np.ones(200, bool), importance=np.ones(4))
    oracle = GaussianProcessRegressor(Matern(length_scale=6, nu=0.5), alpha=0.002, optimizer=None).fit(x, y - y.mean())
    np.testing.assert_allclose(process.predict(new), oracle.predict(new) + y.mean(), atol=1e-4)
