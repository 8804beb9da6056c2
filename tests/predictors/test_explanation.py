import pytest


def test_explanations(fitted, split):
    training = split[0]
    found = fitted.explain(training.select([4], [40]), "5", count=29)
    assert sorted(found.neighbors["unit"]) == sorted(set(training.units) - {"5"})
    lives = [training.lengths[training.index(unit)] for unit in found.neighbors["unit"]]
    assert (found.neighbors["time"] + found.neighbors["lasted"]).tolist() == lives
    assert found.neighbors["distance"].is_monotonic_increasing
    assert found.weights.sum() == pytest.approx(1)
    assert found.plot().axes[1].get_title() == found.weights.idxmax()
