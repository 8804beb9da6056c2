import numpy as np
import pytest
import torch

from rul_predictors.similarity.attention import KEY_SIZE
from rul_predictors.similarity.retrieval import Neighbors, Segments, full_scan, pruned_search


def random_segments(rng, count, points, sensors):
    return Segments(
        windows=torch.tensor(rng.normal(size=(count, points, sensors)).cumsum(1), dtype=torch.float32),
        keys=torch.tensor(rng.normal(size=(count, sensors, KEY_SIZE)), dtype=torch.float32),
        stages=rng.normal(0, 3, count).astype(np.float32),
        groups=rng.integers(5, size=count),
    )


@pytest.mark.parametrize("seed", range(6))
def test_pruning_finds_the_full_scans_neighbours(seed):
    rng = np.random.default_rng(seed)
    points, sensors, count = rng.integers(2, 20), rng.integers(1, 6), int(rng.choice([1, 9, 400]))
    queries, candidates = (random_segments(rng, size, points, sensors) for size in (20, 433))
    pruned, full = (Neighbors(*search(queries, candidates, count)) for search in (pruned_search, full_scan))
    np.testing.assert_allclose(pruned.distances, full.distances, rtol=1e-5)
    assert np.mean(pruned.indices[full.found] == full.indices[full.found]) > 0.998  # rounding may swap a near tie


@pytest.mark.parametrize(("points", "sensors"), [(7, 3), (6, 4)])
def test_segments_of_another_shape_never_reach_the_kernel(points, sensors):
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="differ in shape"):
        pruned_search(random_segments(rng, 5, points, sensors), random_segments(rng, 50, 6, 3), count=3)


def test_weights_fall_with_the_square_of_the_distance_to_nothing_at_the_farthest():
    distances = np.array([[10, 20, 40], [10, 20, np.inf], [5, 5, 5], [np.inf, np.inf, np.inf]])
    weights = Neighbors(np.zeros((4, 3), int), distances).weights()
    np.testing.assert_allclose(weights, [[15 / 18, 3 / 18, 0], [1, 0, 0], [1 / 3] * 3, [0] * 3], atol=1e-3)
