import copy

import numpy as np
import pytest
import torch

from rul_predictors import PRESETS, Recipe
from rul_predictors.members.batches import Batch, Examples, draw_batches
from rul_predictors.members.engines import squared_errors
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.training import EarlyStopping, Job, learning_rate, predict, train_side_by_side
from rul_predictors.settings import DualAttentionSize, HybridSize, NetworkSettings
from rul_predictors.signals.windows import Inputs


def test_outliving_a_running_units_bound_costs_nothing():
    output, label, censored = torch.tensor([3.0, 1, 3]), torch.full((3,), 2.0), torch.tensor([1.0, 1, 0])
    assert squared_errors(lambda *_: output, None, None, label, censored).tolist() == [0, 1, 1]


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
    examples = Examples(inputs, torch.arange(1000.0), censored=torch.ones(1000), sensor_noise=np.array([1, 4]))
    settings = Recipe(noise=0.5, baseline_noise=0.1, batch_size=1000).settings_for(NetworkSettings)
    (packed,) = draw_batches(examples, settings, count=1, seed=0)
    batch = Batch.unpack(packed, inputs.shape)
    np.testing.assert_allclose(batch.windows.std((0, 1)), [0.5, 2], rtol=0.05)
    np.testing.assert_allclose(batch.context.std(0), [0, 0, 0.1, 0.1], rtol=0.1)
    assert sorted(batch.labels.tolist()) == list(range(1000))
    assert (batch.censored == 1).all()


@pytest.fixture
def examples():
    windows = torch.randn(256, 6, 2, generator=torch.Generator().manual_seed(0))
    nothing = torch.zeros(256, 0)
    inputs = Inputs(windows, age=nothing, baseline=nothing, attributes=nothing, summaries=nothing)
    return Examples(inputs, labels=windows[:, -1, 0] / 4 + 0.5, censored=torch.zeros(256), sensor_noise=np.zeros(2))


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
