import copy

import numpy as np
import pytest
import torch
from rul_predictors import PRESETS, Recipe
from rul_predictors.data.windows import Inputs
from rul_predictors.forest import Forest
from rul_predictors.networks.build import build_network
from rul_predictors.networks.hybrid import BayesianFusion
from rul_predictors.settings import DualAttentionSize, HybridSize
from rul_predictors.training.engines import Eager, Taped, losses
from rul_predictors.training.loop import Examples, learning_rate, predict, train
from sklearn.ensemble import ExtraTreesRegressor

SIZES = [
    HybridSize(),
    HybridSize(stem=6, filters=(5, 7), hidden=(3, 6), bayesian=False),
    HybridSize(branches=("cnn",)),
    HybridSize(branches=("lstm",)),
    DualAttentionSize(dropout=0),
    DualAttentionSize(dropout=0, channel_attention=False, self_attention=False),
]


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shape", [(5, 12, 7), (1, 3, 0)])
def test_the_tapes_gradient_is_autograds(size, shape):
    recipe, generator = Recipe(size), torch.Generator().manual_seed(0)
    batch = torch.randn(45, shape[0] * shape[1] + shape[2] + 2, generator=generator)
    batch[:, -1] = batch[:, -1] > 0
    gradients = []
    for kind in (Eager, Taped):
        engine = kind(build_network(recipe, *shape, seed=1), recipe, shape, 0)
        engine.backward(batch * 2)  # nothing of an earlier batch may remain
        engine.backward(batch)
        gradients.append(torch.cat([p.grad.flatten() for p in engine.parameters]))
    torch.testing.assert_close(*gradients, atol=2e-6, rtol=1e-3)


def test_fusion_is_the_mode_of_the_posterior():
    fusion, branches = BayesianFusion([3, 4], 5), [torch.ones(1, 3), torch.ones(1, 4)]
    fused = fusion(branches).detach().requires_grad_()
    log_posterior = torch.distributions.Normal(0, 1).log_prob(fused)
    for layer, x in zip(fusion.gaussians, branches, strict=True):
        mean, raw = layer(x).chunk(2, 1)
        log_posterior = log_posterior + torch.distributions.Normal(mean, (-2 * raw.tanh()).exp()).log_prob(fused)
    assert torch.autograd.grad(log_posterior.sum(), fused)[0].abs().max() < 1e-4


def test_outliving_a_running_units_bound_costs_nothing():
    output, label, censored = torch.tensor([3.0, 1, 3]), torch.full((3,), 2.0), torch.tensor([1.0, 1, 0])
    assert losses(lambda *_: output, None, None, label, censored).tolist() == [0, 1, 1]


def test_warm_restarts_are_torchs():
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 10, 2, 1e-6)
    for epoch in np.arange(0, 200, 2.5):
        schedule.step(epoch)
        assert learning_rate(PRESETS["hybrid-paper"], 0, epoch) == pytest.approx(schedule.get_last_lr()[0])


@pytest.fixture
def examples():
    windows = torch.randn(256, 6, 2, generator=torch.Generator().manual_seed(0))
    return Examples(Inputs(windows, torch.zeros(256, 0)), windows[:, -1, 0] / 4 + 0.5, torch.zeros(256), np.zeros(2))


@pytest.mark.parametrize("size", [HybridSize(), DualAttentionSize()])
def test_networks_learn(size, examples):
    recipe = Recipe(size, batch_size=32, learning_rate=0.01)
    train(network := build_network(recipe, 2, 6, 0, 0), examples, recipe, 300, 0)
    assert np.mean((predict(network, examples.inputs) - examples.labels.numpy()) ** 2) < 0.1 * examples.labels.var()


def test_early_stopping_keeps_the_best_epoch(examples):
    recipe, seen = Recipe(patience=2), []
    network = build_network(recipe, 2, 6, 0, 0)

    def validate():
        seen.append(copy.deepcopy(network.state_dict()))
        return [3, 1, 2, 2][len(seen) - 1]

    train(network, examples, recipe, 100, 0, validate)
    assert len(seen) == 4
    torch.testing.assert_close(network.state_dict(), seen[1])


def test_stored_trees_predict_as_scikit_learns():
    x, new = np.random.default_rng(0).normal(size=(2, 500, 9)).astype(np.float32)
    y = np.sin(x[:, 0]) + x[:, 1]
    oracle = ExtraTreesRegressor(5, max_features=6, min_samples_leaf=3, random_state=4).fit(x, y)
    np.testing.assert_allclose(Forest.fit(x, y, 5, 4).predict(new), oracle.predict(new), atol=1e-6)
