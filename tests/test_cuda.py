"""`make test-gpu` runs these."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from rul_env import Objective
from rul_predictors import PRESETS, Recipe, RULPredictor, attention_dtw
from rul_predictors.members.engines import EagerEngine, GraphEngine, choose_engine
from rul_predictors.members.networks.build import build_network
from rul_predictors.signals.windows import InputShape

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("points", [12, 50, 150])
def test_distances_are_the_cpus(points):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(9, points, 4)), rng.normal(size=(700, points, 4)), rng.random((9, 700, 4))
    found = attention_dtw(*(torch.tensor(a, device="cuda") for a in arrays))
    assert found.is_cuda
    np.testing.assert_allclose(found.cpu(), attention_dtw(*arrays), rtol=1e-5)


@pytest.mark.parametrize(("preset", "tolerance"), [("hybrid", 1e-3), ("hybrid-paper", 0.1)])
def test_a_replayed_graph_gives_autograds_gradient(preset, tolerance):
    size, shape = PRESETS[preset].architecture, InputShape(sensors=4, points=12, context=2)
    batch = torch.rand(64, 52, generator=torch.Generator().manual_seed(0)).cuda()
    eager = EagerEngine(build_network(size, shape, seed=0).cuda(), shape, seed=0)
    graph = choose_engine(build_network(size, shape, seed=0).cuda(), size, shape, batch.device, seed=0)
    assert isinstance(graph, GraphEngine)
    gradients = []
    for engine in (eager, graph):
        engine.backward(batch * 2)
        engine.backward(batch)
        gradients.append(torch.cat([p.grad.flatten() for p in engine.parameters]))
    assert (gradients[0] - gradients[1]).norm() < tolerance * gradients[0].norm()


def test_a_step_agrees_with_the_cpu(small):
    state = torch.cuda.get_rng_state()
    cpu, cuda = (Objective(**small | {"network": Recipe(), "device": d})(30, 20) for d in ("cpu", "cuda"))
    assert cuda.dtw_similarity == pytest.approx(cpu.dtw_similarity, rel=1e-2)
    assert cuda.mse == pytest.approx(cpu.mse, rel=0.2)
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_a_model_moves_between_devices(split, tiny, tmp_path):
    predictor = RULPredictor(network=replace(tiny, batches=200), device="cuda").fit(split[0])
    predictor.save(tmp_path / "model")
    on_cpu = RULPredictor.load(tmp_path / "model", device="cpu").compare(split[1])
    np.testing.assert_allclose(predictor.compare(split[1])["rul"], on_cpu["rul"], atol=0.5)
    assert len(predictor.explain(split[1], split[1].units[0]).neighbors) == 5
