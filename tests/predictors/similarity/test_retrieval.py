import numpy as np
import pytest
import torch

from rul_predictors.similarity.attention import KEY_SIZE
from rul_predictors.similarity.retrieval import UnitWindows, full_scan, pruned_search


@pytest.mark.parametrize("seed", range(6))
def test_pruning_finds_the_full_scans_neighbours(seed):
    rng = np.random.default_rng(seed)
    points, sensors, count = rng.integers(2, 20), rng.integers(1, 6), int(rng.choice([1, 9, 400]))

    def segments(size):
        walks = torch.tensor(rng.normal(size=(size, points, sensors)).cumsum(1), dtype=torch.float32)
        return UnitWindows(walks, rng.integers(5, size=size)), torch.tensor(
            rng.normal(size=(size, sensors, KEY_SIZE))
        ).float()

    (queries, query_keys), (candidates, keys) = segments(20), segments(433)
    pruned, full = (search(queries, query_keys, candidates, keys, count) for search in (pruned_search, full_scan))
    np.testing.assert_allclose(pruned.distances, full.distances, rtol=1e-5)
    found = np.isfinite(full.distances)
    assert np.mean(pruned.indices[found] == full.indices[found]) > 0.998  # rounding may swap a near tie
