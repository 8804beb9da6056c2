"""`make test-gpu` runs these. Those that make a part fail on purpose need no GPU, and are beside the other tests."""

import gc
import json
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from rul_agents import sweep
from rul_env import Objective
from rul_predictors import PRESETS, Recipe, RULPredictor, attention_dtw
from rul_predictors.members import engines
from rul_predictors.members.engines import EagerEngine, GraphEngine, choose_engine
from rul_predictors.members.networks.build import build_network
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.gpu_verdicts import check_gpu
from rul_predictors.support.optimizer import AdamW
from rul_predictors.support.runtime import isolated

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.filterwarnings("error:RNN module weights are not part of single contiguous chunk"),
    pytest.mark.filterwarnings("error:training without"),
]

OBJECTIVE = """
import json, torch
from rul_env import Objective
from rul_predictors import simulate_fleet
settings = {"data": simulate_fleet(12, life=60), "windows": [10, 30], "neighbors": [5, 20], "store": False}
"""


@pytest.fixture
def on_gpu(small):
    return small | {"network": Recipe(), "device": "cuda", "store": False}


def test_every_part_passes_its_check():
    assert check_gpu(0).faults == {}


# Agreement with the CPU.


@pytest.mark.parametrize("points", [12, 50, 150])
def test_distances_are_the_cpus(points):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(9, points, 4)), rng.normal(size=(700, points, 4)), rng.random((9, 700, 4))
    found = attention_dtw(*(torch.tensor(a, device="cuda") for a in arrays))
    assert found.is_cuda
    np.testing.assert_allclose(found.cpu(), attention_dtw(*arrays), rtol=1e-5)


@pytest.mark.parametrize(("preset", "tolerance"), [("hybrid", 1e-4), ("hybrid-paper", 0.02)])
@pytest.mark.parametrize("size_of_loss", [1, 1e-9])  # float16 holds nothing below 6e-8
def test_a_replayed_graph_gives_the_cpus_gradient(preset, tolerance, size_of_loss, monkeypatch):
    squared_errors = engines.squared_errors
    monkeypatch.setattr(engines.eager, "squared_errors", lambda *inputs: squared_errors(*inputs) * size_of_loss)
    size, shape = PRESETS[preset].architecture, InputShape(sensors=4, points=12, context=2)
    batch = torch.rand(64, 51, generator=torch.Generator().manual_seed(0))
    on_cpu = EagerEngine(build_network(size, shape, seed=0), shape, seed=0)
    on_cpu.backward(batch)

    batches = [(2 * batch).cuda(), batch.cuda()]
    graph = choose_engine(build_network(size, shape, seed=0).cuda(), size, shape, batches[0].device, seed=0)
    assert isinstance(graph, GraphEngine)
    optimizer = AdamW(graph.parameters, (0.9, 0.999), weight_decay=0)
    with isolated(), graph.running(), graph.turn():
        for own_batch in batches:
            graph.step(own_batch, optimizer, learning_rate=0)
        found = {name: weight.grad.cpu().double() for name, weight in graph.network.named_parameters()}
    for name, weight in on_cpu.network.named_parameters():
        assert (found[name] - weight.grad).norm() < tolerance * weight.grad.double().norm(), name


def test_a_step_agrees_with_the_cpu(on_gpu):
    state = torch.cuda.get_rng_state()
    cpu, cuda = (Objective(**on_gpu | {"device": device})(30, 20) for device in ("cpu", "cuda"))
    assert cuda.dtw_similarity == pytest.approx(cpu.dtw_similarity, rel=1e-3)
    assert cuda.mse == pytest.approx(cpu.mse, rel=0.05)
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_a_fit_agrees_with_the_cpu_and_repeats(split):
    cpu, cuda, again = (RULPredictor(device=device).fit(split[0]) for device in ("cpu", "cuda", "cuda"))
    assert cuda.evaluate(split[1])["rmse"] == pytest.approx(cpu.evaluate(split[1])["rmse"], rel=0.05)
    assert cuda.compare(split[1]).equals(again.compare(split[1]))


def test_a_model_moves_between_devices(split, tiny, tmp_path):
    predictor = RULPredictor(network=replace(tiny, batches=200, patience=2), device="cuda").fit(split[0])
    predictor.save(tmp_path / "model")
    on_cpu, on_gpu = (RULPredictor.load(tmp_path / "model", device=device) for device in ("cpu", "cuda"))
    assert predictor.compare(split[1]).equals(on_gpu.compare(split[1]))
    np.testing.assert_allclose(on_gpu.compare(split[1])["rul"], on_cpu.compare(split[1])["rul"], atol=0.5)
    assert len(on_gpu.explain(split[1], split[1].units[0]).neighbors) == 5
    assert on_gpu.fine_tune(split[1]).model.device.type == "cuda"


# Repeatability.


@pytest.mark.parametrize("preset", ["hybrid", "dual-attention", "hybrid-paper"])
def test_an_evaluation_repeats_whatever_the_caller_has_set(preset, on_gpu, monkeypatch):
    settings = on_gpu | {"network": replace(PRESETS[preset], quick_batches=40)}
    first = Objective(**settings)(30, 20)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    with torch.autocast("cuda"), torch.inference_mode():
        assert Objective(**settings)(30, 20) == first
    assert torch.backends.cudnn.benchmark and torch.backends.cuda.matmul.allow_tf32


def test_an_evaluation_repeats_in_another_process(python):
    program = OBJECTIVE + "objective = Objective(**settings)\nprint(objective.device, objective.key, objective(30, 20))"
    first = python("-c", program)
    assert first.startswith("cuda:0")
    assert python("-c", program) == first


def test_points_that_train_side_by_side_end_as_they_would_alone(on_gpu):
    settings = on_gpu | {"windows": [30], "neighbors": range(2, 24, 2)}
    alone = Objective(**settings)
    assert sweep([Objective(**settings)])["mse"].tolist() == [alone(*point).mse for point in alone.lattice.points]


def test_the_plain_path_gives_what_a_graph_does(on_gpu, monkeypatch):
    with_graph = Objective(**on_gpu)(30, 20)
    monkeypatch.setattr(engines.graph, "works_on_gpu", lambda *_: False)
    assert Objective(**on_gpu)(30, 20) == with_graph


def test_another_thread_may_use_the_gpu(on_gpu):
    expected, done, sums = Objective(**on_gpu)(30, 20), threading.Event(), []

    def keep_busy():
        while not done.wait(0.001):
            sums.append(torch.ones(1000 + len(sums), device="cuda").sum().item())

    thread = threading.Thread(target=keep_busy)
    thread.start()
    try:
        assert [Objective(**on_gpu)(30, 20) for _ in range(3)] == [expected] * 3
        assert thread.is_alive() and sums == list(range(1000, 1000 + len(sums)))
    finally:
        done.set()
        thread.join()


def test_a_capture_that_fails_midway_costs_only_time(python):
    program = """
import pytest
from unittest.mock import patch
from rul_predictors.support.optimizer import AdamW
expected, step = Objective(**settings)(30, 20), AdamW.step

def step_and_wait(optimizer, learning_rate):
    step(optimizer, learning_rate)
    torch.cuda.current_stream().synchronize()  # A capture forbids this.

with patch.object(AdamW, "step", step_and_wait), pytest.warns(RuntimeWarning, match="without a CUDA graph"):
    print(Objective(**settings)(30, 20) == expected)
print(torch.rand(3, device="cuda").isfinite().all().item(), Objective(**settings)(30, 20) == expected)
"""
    assert python("-c", OBJECTIVE + program).split() == ["True"] * 3


# Memory.


def test_dropping_an_objective_frees_its_memory(on_gpu):
    def use_and_drop():
        objective = Objective(**on_gpu)
        for point in objective.lattice.points:
            objective(*point)
        while_held = torch.cuda.memory_allocated()
        del objective
        return while_held, torch.cuda.memory_allocated(), torch.cuda.memory_reserved()

    gc.collect()
    gc.disable()
    try:
        (_, first, first_reserved), _, (while_held, last, last_reserved) = (use_and_drop() for _ in range(3))
    finally:
        gc.enable()
    assert last <= first < while_held
    assert last_reserved <= first_reserved + 2**25


def test_running_out_of_memory_is_reported_as_that(fitted, in_service, tmp_path, python):
    fitted.save(tmp_path / "model")
    in_service.to_frame().to_csv(tmp_path / "units.csv", index=False)
    check_gpu(0)
    program = """
import sys, torch
from rul_agents.cli import main
torch.cuda.set_per_process_memory_fraction(1e-9)
sys.stderr = sys.stdout
assert main(["predict", "model", "units.csv", "--device", "cuda"]) == 1
"""
    assert (
        python("-c", program, cwd=tmp_path)
        == "rul: error: the GPU ran out of memory; free some, or pass --device cpu\n"
    )


# Other machines and processes.


def test_an_image_with_no_c_compiler_gets_the_right_result(python, tmp_path):
    program = (
        OBJECTIVE
        + """
import warnings
with warnings.catch_warnings(record=True) as caught:
    objective = Objective(**settings)
    print(json.dumps([objective(30, 20).mse, str(objective.device), [str(one.message) for one in caught]]))
"""
    )
    bare = {"PATH": str(tmp_path), "CC": str(tmp_path / "cc"), "TRITON_CACHE_DIR": str(tmp_path)}
    mse, device, (message,) = json.loads(python("-c", program, **bare))
    assert device == "cuda:0"
    assert message.startswith("computing DTW on the CPU") and "\n" not in message
    assert mse == pytest.approx(json.loads(python("-c", program))[0], rel=0.05)


def test_the_cpu_never_initialises_cuda(python, tmp_path):
    program = (
        OBJECTIVE
        + """
from rul_agents import tune
from rul_predictors import RULPredictor
tune(out="run", steps=120, device="cpu", **settings)
RULPredictor.load("run/model").predict(settings["data"])
print(torch.cuda.is_initialized(), torch._C._cuda_hasPrimaryContext(0))
"""
    )
    assert python("-c", program, cwd=tmp_path) == "False False\n"


@pytest.mark.parametrize("device", ["auto", "cpu"])
def test_forked_envs_work_before_and_after_their_parent_has_trained(device, python):
    program = (
        OBJECTIVE
        + f"""
import gymnasium as gym
settings["device"] = {device!r}
def first_errors():
    envs = gym.make_vec("RULTuning-v0", 2, "async", vector_kwargs={{"context": "fork"}}, **settings)
    errors = envs.reset(options={{"window": 30, "n_neighbors": 20}})[1]["mse"].tolist()
    envs.close()
    return errors
print(json.dumps([*first_errors(), Objective(**settings)(30, 20).mse, *first_errors()]))
"""
    )
    errors = json.loads(python("-c", program))
    assert errors == [errors[0]] * 5


def test_ray_workers_share_the_clusters_gpu(on_gpu, cluster):
    here, there = Objective(**on_gpu), Objective(**on_gpu | {"device": "cpu"})
    with cluster(num_cpus=3, num_gpus=1):
        sweep([there], ray="auto", ray_device="auto")
    assert there.known == {point: here(*point) for point in here.lattice.points}
