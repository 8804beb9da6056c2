import numpy as np
import pytest

from rul_predictors import kernels
from rul_predictors.kernels.compiling import compile_cached


@pytest.mark.parametrize("points", [2, 3, 7, 64, 65])
def test_interpolation_is_numpys(points):
    rng = np.random.default_rng(points)
    known_x, known_y = np.sort(rng.normal(size=points)), rng.normal(size=points)
    values = np.append(rng.normal(0, 2, 500), known_x)
    np.testing.assert_allclose(kernels.interpolate(values, known_x, known_y), np.interp(values, known_x, known_y))


def test_each_unit_is_integrated_from_its_own_start():
    values, ages = np.array([[2.0], [3], [5], [7]]), np.array([4.0, 6, 1, 1.5])
    integrals = kernels.integral_intercepts(values, ages, np.array([0, 2, 4])) + values * ages[:, None]
    assert integrals[:, 0].tolist() == [2, 2 + 3 * 2, 5, 5 + 7 * 0.5]


@pytest.mark.parametrize("steps", [[1.0], [0.1, 1, 1, 7]])
def test_finding_rows_is_numpys_search(steps):
    rng = np.random.default_rng(0)
    timeline = np.cumsum(rng.choice(steps, 200))
    first_rows, last_rows = np.sort(rng.integers(200, size=(2, 100)), axis=0)
    times = np.hstack([rng.uniform(-5, timeline[-1] + 5, (100, 20)), rng.choice(timeline, (100, 20))])
    expected = np.searchsorted(timeline, times).clip(first_rows[:, None], last_rows[:, None])
    np.testing.assert_array_equal(kernels.find_rows(timeline, times, first_rows, last_rows), expected)


@pytest.mark.parametrize("seed", range(5))
def test_plain_python_and_compiled_code_give_the_very_same(seed):
    rng = np.random.default_rng(seed)
    values, ages = rng.normal(0, 2, (60, 3)).astype(np.float32), np.cumsum(rng.choice([0.3, 1, 1, 4], 60))
    forest = kernels.grow_trees(values, ages, n_trees=4, least_leaf=1, seed=seed)[:4]
    calls = {
        kernels.interpolate: (values[:, 0], np.sort(rng.normal(size=40)), rng.normal(size=40)),
        kernels.integral_intercepts: (values, ages, np.array([0, 25, 60])),
        kernels.find_rows: (ages, rng.uniform(-5, 120, (9, 7)), *np.sort(rng.integers(60, size=(2, 9)), axis=0)),
        kernels.run_trees: (values + 0.1, *forest),
    }
    for loop, arguments in calls.items():
        plain = loop.__wrapped__
        np.testing.assert_array_equal(
            compile_cached(plain, boundscheck=True)(*arguments), plain(*arguments), strict=True
        )
