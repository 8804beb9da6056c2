import numpy as np
import pytest
import torch
from rul_predictors import InputError, Recipe, attention_dtw, simulate_fleet
from rul_predictors.pipeline import Pipeline, sample_rows
from rul_predictors.similarity.attention import KEY, sensor_weights
from rul_predictors.similarity.retrieval import Segments, full_scan, keys_of, pruned_search
from tslearn.metrics import dtw_path_from_metric

from rul_env.trial import Trial

CPU = torch.device("cpu")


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


@pytest.mark.parametrize("seed", range(6))
def test_pruning_finds_the_full_scans_neighbours(seed):
    rng = np.random.default_rng(seed)
    points, sensors, count = rng.integers(2, 20), rng.integers(1, 6), int(rng.choice([1, 9, 400]))

    def segments(size):
        walks = torch.tensor(rng.normal(size=(size, points, sensors)).cumsum(1), dtype=torch.float32)
        return Segments(walks, rng.integers(5, size=size)), torch.tensor(rng.normal(size=(size, sensors, KEY))).float()

    (queries, query_keys), (candidates, keys) = segments(20), segments(433)
    pruned, full = (search(queries, candidates, query_keys, keys, count) for search in (pruned_search, full_scan))
    np.testing.assert_allclose(pruned.distances, full.distances, rtol=1e-5)
    found = np.isfinite(full.distances)
    assert np.mean(pruned.indices[found] == full.indices[found]) > 0.998  # rounding may swap a near tie


def test_a_query_never_retrieves_its_own_unit(fleet):
    pipeline, rows = Pipeline(fleet, Recipe(), None, CPU, 0), sample_rows(fleet, 50)
    queries = Segments(pipeline.series.inputs(rows, 20, Recipe()).windows, fleet.unit_of_row[rows])
    found = pipeline.neighbors(queries, pipeline.series.inputs(pipeline.candidates, 20, Recipe()), 100)
    assert (fleet.unit_of_row[pipeline.candidates[found.indices]] != queries.units[:, None]).all()


def test_learnt_weights_beat_equal_ones_and_pass_over_noise():
    fleet, errors = simulate_fleet(60, life=100, sensors=3, useless_sensors=3, fault_modes=1), {}
    for kind in ("equal", "attention"):
        trial = Trial(fleet, Recipe(neighbors=kind), 60, CPU, 0, 0)
        queries, candidates, found = trial.ranking(30, 30)
        labels = np.minimum(trial.pipeline.remaining[trial.pipeline.candidates], 60)
        errors[kind] = np.mean((labels[found.indices].mean(1) - trial.truth) ** 2)
    keys = (keys_of(w, trial.pipeline.attention) for w in (queries.windows, candidates.windows[found.indices[:, 0]]))
    assert sensor_weights(*keys).mean(0)[3:].max() < 0.5 / 6
    assert errors["attention"] < errors["equal"]


def test_the_gpu_kernel_in_tritons_interpreter(python):
    pytest.importorskip("triton")
    program = """
import torch
from rul_predictors import attention_dtw
from rul_predictors.similarity import gpu
torch.manual_seed(0)
gpu.PROGRAMS = 3  # fewer than the jobs, so that scratch rows are reused
q, c = torch.randn(2, 4, 2), torch.randn(150, 5, 2)
for w in torch.rand(2, 150, 2), torch.rand(2).expand(2, 150, 2):
    print(float((gpu.scan(q, c, w) - attention_dtw(q, c, w)).abs().max()))
"""
    errors = python("-c", program, TRITON_INTERPRET="1").split()
    np.testing.assert_allclose(np.array(errors, float), [0, 0], atol=1e-5)


def test_the_gpu_kernel_compiles_for_an_a100(python, tmp_path):
    pytest.importorskip("triton")
    program = """
import triton
from triton.backends.compiler import GPUTarget
from rul_predictors.similarity.gpu import BLOCK, _scan
constants = {"sensors": 14, "query_points": 12, "points": 12, "block": BLOCK}
kinds = dict(zip(_scan.arg_names, ["*fp32"] * 5 + ["i32"] * 5 + ["constexpr"] * 4))
print(triton.compile(triton.compiler.ASTSource(_scan, kinds, constants), GPUTarget("cuda", 80, 32)).asm["ptx"])
"""
    assert "min.f32" in python("-c", program, TRITON_CACHE_DIR=str(tmp_path))
