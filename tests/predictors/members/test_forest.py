import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor

from rul_predictors.members.forest import Forest


def problem(n_features):
    x, new = np.random.default_rng(0).normal(size=(2, 900, n_features)).astype(np.float32)
    return x, np.sin(2 * x[:, 0]) + x[:, -1], new, np.sin(2 * new[:, 0]) + new[:, -1]


@pytest.mark.parametrize("n_features", [2, 9, 40, 150])
def test_the_trees_predict_much_as_scikit_learns(n_features):
    x, y, new, truth = problem(n_features)
    oracle = ExtraTreesRegressor(100, max_features=int(np.ceil(0.3 * n_features)), random_state=0).fit(x, y)
    forest, importance = Forest.grow(x, y, np.ones(900, bool), n_trees=100, seed=0)
    ours, theirs = forest.predict(new)[0], oracle.predict(new)
    assert np.std(ours - truth) < 1.15 * np.std(theirs - truth)
    assert np.corrcoef(ours, theirs)[0, 1] > 0.98
    assert set(np.argsort(importance)[-2:]) == {0, n_features - 1}


def test_a_small_forest_gives_back_its_labels_and_never_reads_the_other_rows():
    x, y, _, _ = problem(9)
    kept = np.arange(900) % 3 > 0
    forest, _ = Forest.grow(x, np.where(kept, y, np.nan), kept, n_trees=5, seed=0)
    mean, deviation = forest.predict(x)
    np.testing.assert_allclose(mean[kept], y[kept], atol=1e-4)
    assert np.isfinite(mean).all() and deviation[~kept].mean() > 0.1


def test_joined_forests_give_the_mean_of_all_their_trees():
    x, y, new, _ = problem(9)
    one, three = (Forest.grow(x, y, np.ones(900, bool), n_trees, seed=n_trees)[0] for n_trees in (1, 3))
    expected = (one.predict(new)[0] + 3 * three.predict(new)[0]) / 4
    np.testing.assert_allclose(Forest.join([one, three]).predict(new)[0], expected, atol=1e-12)
