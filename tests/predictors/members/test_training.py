import copy
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch

from rul_predictors import PRESETS, Recipe
from rul_predictors.members import engines, training
from rul_predictors.members.batches import Batch, Examples, draw_batches
from rul_predictors.members.engines import EagerEngine
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.training import EarlyStopping, Job, learning_rate, predict, train_side_by_side
from rul_predictors.settings import DualAttentionSize, HybridSize, NetworkSettings
from rul_predictors.signals.windows import Inputs
from rul_predictors.support.runtime import isolated


def test_warm_restarts_are_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 10, 2, 1e-6)
    for epoch in np.arange(0, 200, 2.5):
        schedule.step(epoch)
        assert learning_rate(PRESETS["hybrid-paper"].settings_for(NetworkSettings), 0, epoch) == pytest.approx(
            schedule.get_last_lr()[0]
        )


def test_each_part_of_a_batch_gets_its_own_noise():
    inputs = Inputs(
        windows=torch.zeros(1000, 4, 2),
        age=torch.zeros(1000, 2),
        baseline=torch.zeros(1000, 2),
        attributes=torch.zeros(1000, 0),
        summaries=torch.zeros(1000, 0),
    )
    examples = Examples(inputs, torch.arange(1000.0), sensor_noise=np.array([1, 4]))
    settings = Recipe(noise=0.5, baseline_noise=0.1, batch_size=1000).settings_for(NetworkSettings)
    (packed,) = draw_batches(examples, settings, count=1, seed=0)
    batch = Batch.unpack(packed, inputs.shape)
    np.testing.assert_allclose(batch.windows.std((0, 1)), [0.5, 2], rtol=0.05)
    np.testing.assert_allclose(batch.context.std(0), [0, 0, 0.1, 0.1], rtol=0.1)
    assert sorted(batch.labels.tolist()) == list(range(1000))


@pytest.fixture
def examples():
    windows = torch.randn(256, 6, 2, generator=torch.Generator().manual_seed(0))
    nothing = torch.zeros(256, 0)
    inputs = Inputs(windows, age=nothing, baseline=nothing, attributes=nothing, summaries=nothing)
    return Examples(inputs, labels=windows[:, -1, 0] / 4 + 0.5, sensor_noise=np.zeros(2))


@pytest.mark.parametrize("size", [HybridSize(), DualAttentionSize()])
def test_networks_learn(size, examples):
    settings = Recipe(size, batch_size=32, learning_rate=0.01).settings_for(NetworkSettings)
    network = build_network(size, examples.inputs.shape, seed=0)
    train_side_by_side([Job(network, examples, batches=300, seed=0)], settings)
    assert np.mean((predict(network, examples.inputs) - examples.labels.numpy()) ** 2) < 0.1 * examples.labels.var()


def test_early_stopping_keeps_the_best_epoch(examples):
    network = build_network(HybridSize(), examples.inputs.shape, seed=0)
    seen = []

    def validate():
        seen.append(copy.deepcopy(network.state_dict()))
        return [3, 1, 2, 2][len(seen) - 1]

    settings = Recipe().settings_for(NetworkSettings)
    train_side_by_side([Job(network, examples, 100, 0, EarlyStopping(validate, patience=2))], settings)
    assert len(seen) == 4
    torch.testing.assert_close(network.state_dict(), seen[1])


def three_jobs(size, examples):
    return [Job(build_network(size, examples.inputs.shape, seed), examples, 5 + 3 * seed, seed) for seed in range(3)]


def assert_same_weights(networks, others):
    for network, other in zip(networks, others, strict=True):
        torch.testing.assert_close(network.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("engine", [None, EagerEngine])
def test_networks_that_train_side_by_side_end_as_they_would_alone(engine, examples):
    settings = Recipe(batch_size=32).settings_for(NetworkSettings)
    together, alone = three_jobs(HybridSize(), examples), three_jobs(HybridSize(), examples)
    train_side_by_side(together, settings, engine)
    for job in alone:
        train_side_by_side([job], settings, engine)
    assert_same_weights([job.network for job in together], [job.network for job in alone])


def test_each_round_has_one_batch_of_every_network_that_is_still_training(examples, monkeypatch):
    seeds = []
    monkeypatch.setattr(EagerEngine, "step", lambda engine, *_: seeds.append(engine.seed))
    monkeypatch.setattr(
        training, "choose_engine", lambda network, _, shape, __, seed: EagerEngine(network, shape, seed)
    )
    make_jobs = [lambda job=job: job for job in three_jobs(HybridSize(), examples)]
    training.train_all(make_jobs, Recipe().settings_for(NetworkSettings), torch.device("cuda"))
    assert seeds == [0, 1, 2] * 5 + [1, 2] * 3 + [2] * 3


def test_where_capture_fails_the_plain_path_gives_the_same_weights(examples, monkeypatch):
    monkeypatch.setattr(torch, "cuda", MagicMock())
    torch.cuda.CUDAGraph().capture_begin.side_effect = RuntimeError("operation not permitted\nand a page of advice")
    monkeypatch.setattr(engines.graph, "works_on_gpu", lambda *_: True)
    monkeypatch.setattr(engines.graph, "_idle_streams", lambda _: [MagicMock()])
    settings = Recipe(batch_size=32, learning_rate=2**-7, schedule="constant").settings_for(NetworkSettings)
    refused, eager = three_jobs(HybridSize(), examples)[0], three_jobs(HybridSize(), examples)[0]
    with pytest.warns(RuntimeWarning, match="without a CUDA graph, which is slower: operation not permitted$"):
        train_side_by_side([refused], settings, engines.GraphEngine)
    train_side_by_side([eager], settings, EagerEngine)
    assert_same_weights([refused.network], [eager.network])
    torch.cuda.CUDAGraph().capture_begin.assert_called_once_with(capture_error_mode="thread_local")
    torch.cuda.empty_cache.assert_called_once()


def test_the_large_network_trains_in_tf32_and_never_under_autocast(examples, monkeypatch):
    monkeypatch.setattr(torch, "cuda", MagicMock())
    monkeypatch.setattr(engines.graph, "works_on_gpu", lambda *_: False)
    monkeypatch.setattr(engines.graph, "_idle_streams", lambda _: [MagicMock()])
    size, seen = HybridSize(hidden=(260,)), []
    job = three_jobs(size, examples)[0]._replace(batches=1)
    job.network.register_forward_hook(
        lambda *_: seen.append((torch.is_autocast_enabled("cuda"), torch.backends.cudnn.rnn.fp32_precision))
    )

    def as_on_a_gpu(network, shape, seed):
        return engines.choose_engine(network, size, shape, torch.device("cuda"), seed)

    with isolated():
        train_side_by_side([job], Recipe(size).settings_for(NetworkSettings), as_on_a_gpu)
        predict(job.network, examples.inputs)
    assert seen == [(False, "tf32"), (False, "ieee")]


def test_off_the_cpu_the_weights_stay_in_the_memory_that_they_had(examples):
    network = build_network(HybridSize(), examples.inputs.shape, seed=0).to("meta")
    before = [weight.untyped_storage() for weight in network.parameters()]
    training._finish(Job(network, examples, batches=0, seed=0))
    assert all(weight.untyped_storage() is own for weight, own in zip(network.parameters(), before, strict=True))


def test_training_off_the_cpu_leaves_the_threads_that_work_beside_it_on_one(examples, monkeypatch):
    monkeypatch.setattr(engines.eager, "allowed_threads", lambda: 2)
    shape, counts = examples.inputs.shape, []
    for device in ("cpu", "meta"):
        with isolated(), EagerEngine(build_network(HybridSize(), shape, seed=0).to(device), shape, seed=0).running():
            counts.append(torch.get_num_threads())
    assert counts == [2, 1]


def test_a_training_that_ends_before_the_first_restart_still_cools_down():
    settings = Recipe(schedule="restarts", learning_rate=1).settings_for(NetworkSettings)
    rates = [learning_rate(settings, progress, epoch=2 * progress) for progress in (0, 0.5, 0.999)]
    assert rates == pytest.approx([1, 0.5, 0], abs=1e-4)
