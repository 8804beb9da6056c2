import numpy as np
import pytest
from tslearn.metrics import dtw_path_from_metric

from rul_predictors import InputError, attention_dtw


@pytest.mark.parametrize(("points", "others"), [(1, 1), (2, 7), (12, 12), (13, 5), (50, 50), (150, 150)])
def test_distance_is_tslearns(points, others):
    rng = np.random.default_rng(points)
    queries, candidates, weights = (
        rng.normal(size=(2, points, 2)),
        rng.normal(size=(35, others, 2)),
        rng.random((2, 35, 2)),
    )
    by_sensor = [
        [[dtw_path_from_metric(q[:, [u]], c[:, [u]], metric="cityblock")[1] for u in range(2)] for c in candidates]
        for q in queries
    ]
    for w in (weights, weights[0, 0], weights[:, :1], 1):
        np.testing.assert_allclose(attention_dtw(queries, candidates, w), (np.array(by_sensor) * w).sum(2), rtol=1e-5)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.ones((2, 3)), np.ones((2, 3)), 1),
        (np.ones((1, 3, 2)), np.ones((4, 3, 2)), [1, 2, 3]),
        ([[[np.nan]]], [[[0]]], 1),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        attention_dtw(*arguments)
