import pytest

from rul_env.tuning.evaluation import aic


def test_aic_by_hand():
    assert aic(1000, 14, 75, 150, 100) == pytest.approx(2000 + 157_500 * 7.443047)


@pytest.mark.parametrize("mse", [0, 1e-9, 0.05, 1, 1e6])
def test_a_larger_set_is_never_cheaper(mse):
    assert aic(10, 3, 20, 50, mse) > aic(10, 3, 20, 49, mse) > aic(10, 3, 19, 49, mse)
