"""The tape gives autograd's gradient, or refuses the network, which is then left to eager torch."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

from rul_predictors import RULPredictor, kernels
from rul_predictors.kernels.tape import checking, recorder
from rul_predictors.members.batches import Batch
from rul_predictors.members.engines import EagerEngine, TapeEngine, choose_engine, squared_errors
from rul_predictors.members.networks import hybrid
from rul_predictors.members.networks.build import build_network
from rul_predictors.settings import DualAttentionSize, HybridSize
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.runtime import seeded

CPU = torch.device("cpu")
SHAPE = InputShape(sensors=5, points=12, context=7)
SIZES = [
    HybridSize(),
    HybridSize(stem=6, filters=(5, 7), hidden=(3, 6), bayesian=False),
    HybridSize(branches=("cnn",)),
    HybridSize(branches=("lstm",)),
    DualAttentionSize(dropout=0),
    DualAttentionSize(dropout=0, channel_attention=False, self_attention=False),
]


def random_batch(shape, size=45):
    generator = torch.Generator().manual_seed(0)
    return Batch(
        windows=torch.randn(size, shape.points, shape.sensors, generator=generator),
        context=torch.randn(size, shape.context, generator=generator),
        labels=torch.randn(size, generator=generator),
    )


def gradient_by_engine(engine, batch):
    engine.backward(batch.pack() * 2)  # Nothing of an earlier batch may remain.
    engine.backward(batch.pack())
    return torch.cat([parameter.grad.flatten() for parameter in engine.parameters if parameter.grad is not None])


def gradient_by_autograd(network, batch):
    trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
    gradients = torch.autograd.grad(squared_errors(network, *batch).mean(), trained)
    return torch.cat([gradient.flatten() for gradient in gradients])


def assert_gradient_is_autograds(engine, network, shape=SHAPE):
    batch = random_batch(shape)
    expected = gradient_by_autograd(copy.deepcopy(network), batch)
    torch.testing.assert_close(gradient_by_engine(engine, batch), expected, atol=2e-6, rtol=1e-3)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("shape", [SHAPE, InputShape(sensors=1, points=3, context=0)])
def test_the_tapes_gradient_is_autograds(size, shape):
    network = build_network(size, shape, seed=1)
    engine = choose_engine(network, size, shape, CPU, seed=0)
    assert isinstance(engine, TapeEngine)
    assert_gradient_is_autograds(engine, network, shape)


def test_the_tapes_dropout_is_a_mask_on_the_same_values():
    size, batch = DualAttentionSize(dropout=0.4), random_batch(SHAPE)
    network = build_network(size, SHAPE, seed=1)
    player = kernels.record_checked(network, squared_errors, Batch.part_shapes(SHAPE))
    draws = player.draw_dropout(len(batch.labels), np.random.default_rng(0))
    parameters = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    gradient = np.zeros_like(parameters)
    player.compute_gradient(parameters, batch.pack().numpy(), draws, out=gradient)

    mask = torch.from_numpy(draws >= 0.4) / 0.6
    network.head[0] = Apply(lambda x: x * mask)
    np.testing.assert_allclose(gradient, gradient_by_autograd(network, batch), atol=2e-6, rtol=1e-3)


class Apply(nn.Module):
    """A layer that is any function of its input."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Scale(nn.Module):
    """Multiplies the fused values by a buffer, or by whatever `use` makes of a parameter."""

    def __init__(self, use=None):
        super().__init__()
        self.use = use or (lambda factors: factors)
        factors = torch.linspace(2, 5, 32)
        if use:
            self.factors = nn.Parameter(factors)
        else:
            self.register_buffer("factors", factors)

    def forward(self, x):
        return x * self.use(self.factors)


class HalvedGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return x * 1

    @staticmethod
    def backward(context, gradient):
        return gradient / 2


def depthwise(**arguments):
    def edit(network):
        settings = {"kernel_size": 3, "padding": 1, "groups": 16, "bias": False} | arguments
        network.branches[0].scales[0].depthwise = nn.Conv1d(16, 16, **settings)

    return edit


def spatial(**arguments):
    def edit(network):
        network.branches[0].spatial = nn.Conv1d(2, 1, **{"kernel_size": 3, "padding": 1} | arguments)

    return edit


def lstm(hidden_size=16, **arguments):
    def edit(network):
        network.branches[1].scales[1] = nn.LSTM(8, hidden_size, **{"batch_first": True} | arguments)

    return edit


def before_the_head(make_layer):
    return lambda network: network.head.insert(0, make_layer())


def apply(function):
    return before_the_head(lambda: Apply(function))


def own_backward_behind_zeros(network):
    apply(HalvedGradient.apply)(network)
    nn.init.zeros_(network.head[-1].weight)


def transposed_weight(network):
    network.head[0].weight = nn.Parameter(network.head[0].weight.detach().t())


REFUSED_EDITS = {
    "dense dilation": (spatial(dilation=2, padding=2), "dilation"),
    "depthwise dilation": (depthwise(dilation=2, padding=2), "dilation"),
    "dense stride": (spatial(stride=2, padding=7), "stride"),
    "depthwise stride": (depthwise(stride=2, padding=7), "stride"),
    "depthwise bias": (depthwise(bias=True), "depthwise convolution with a bias"),
    "groups": (depthwise(groups=4), "in groups"),
    "same padding": (depthwise(padding="same"), "padding='same'"),
    "circular padding": (depthwise(padding_mode="circular"), r"pad\(\)"),
    "buffer": (before_the_head(Scale), "buffers"),
    "lstm layers": (lstm(num_layers=2), "several layers"),
    "lstm direction": (lstm(hidden_size=8, bidirectional=True), "bidirectional"),
    "lstm time first": (lstm(batch_first=False), "batch_first"),
    "lstm projection": (lstm(hidden_size=20, proj_size=16), "projection"),
    "constant tensor": (apply(lambda x: x + torch.ones(32)), r"ones\(\)"),
    "view of a parameter": (before_the_head(lambda: Scale(lambda factors: factors[None])), "of a parameter"),
    "frozen parameter": (lambda network: network.sensors_in.requires_grad_(False), "sensors_in.weight"),
    "keepdim": (apply(lambda x: x - x.mean(1, keepdim=True)), "keepdim"),
    "alpha": (apply(lambda x: x.add(x, alpha=3)), "alpha"),
    "several axes": (apply(lambda x: x - x.mean((0, 1))), "several axes"),
    "in place": (before_the_head(lambda: nn.ReLU(inplace=True)), "in place"),
    "detached": (apply(lambda x: x + x.data), r"\.data"),
    "unknown layer": (before_the_head(lambda: nn.LayerNorm(32)), r"layer_norm\(\)"),
    "clipping hook": (lambda network: network.sensors_in.bias.register_hook(lambda g: g.clamp(-5, 5)), "hooks"),
    "layer's hook": (lambda network: network.head.register_full_backward_hook(lambda *_: None), "hooks"),
    "transposed weight": (transposed_weight, "head.0.weight"),
    "needs a batch": (apply(lambda x: x * x.mean(1).squeeze()[:, None]), "could not run the network"),
    # The recorder sees nothing wrong with these. Only the check against autograd does.
    "across the batch": (apply(lambda x: x - x.mean(0) * 0.5), "differs from autograd's"),
    "own backward": (apply(HalvedGradient.apply), "differs from autograd's"),
    "own backward behind zeros": (own_backward_behind_zeros, "differs from autograd's"),
}


def edited_network(edit):
    network = build_network(HybridSize(), SHAPE, seed=1)
    TapeEngine(copy.deepcopy(network), SHAPE, seed=0)  # The unedited network's tape must not be used for it.
    with seeded(0):
        edit(network)
    return network


@pytest.mark.parametrize("name", REFUSED_EDITS)
@pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")
def test_a_network_that_the_tape_cannot_do_still_gets_autograds_gradient(name):
    edit, reason = REFUSED_EDITS[name]
    network = edited_network(edit)
    with pytest.warns(RuntimeWarning, match=f"eager torch.*{reason}"):
        engine = choose_engine(network, HybridSize(), SHAPE, CPU, seed=0)
    assert type(engine) is EagerEngine
    assert_gradient_is_autograds(engine, network)


ACCEPTED_EDITS = {
    "longer kernel": depthwise(kernel_size=7, padding=3),
    "dense convolution": depthwise(groups=1, bias=True),
    "lstm without bias": lstm(bias=False),
    "scale by a parameter": before_the_head(lambda: Scale(lambda factors: factors)),
    "layer used twice": before_the_head(lambda: nn.Sequential(*[nn.Linear(32, 32), nn.Tanh()] * 2)),
}


@pytest.mark.parametrize("name", ACCEPTED_EDITS)
def test_an_edit_that_the_tape_can_do_stays_on_it(name):
    network = edited_network(ACCEPTED_EDITS[name])
    assert_gradient_is_autograds(TapeEngine(network, SHAPE, seed=0), network)


def test_networks_that_only_look_alike_do_not_share_a_tape():
    for function in (torch.tanh, torch.sigmoid):
        network = edited_network(apply(function))
        assert_gradient_is_autograds(TapeEngine(network, SHAPE, seed=0), network)


@pytest.mark.parametrize("guard", ["the tape's key", "the check against autograd"])
def test_a_tape_is_not_reused_for_another_number_of_heads(guard, monkeypatch):
    """Either guard alone is enough."""
    monkeypatch.setattr(checking, "_remembered", {})
    if guard == "the tape's key":
        monkeypatch.setattr(checking, "_find_disagreement", lambda *_: None)
    else:
        monkeypatch.setattr(checking, "_structure", repr)
    for heads in (2, 4):
        network = build_network(HybridSize(heads=heads), SHAPE, seed=1)
        network.branches[1].query.weight.data *= 100  # As after training, when the heads attend differently.
        assert_gradient_is_autograds(TapeEngine(network, SHAPE, seed=0), network)


def test_a_fault_in_the_recorder_itself_is_caught(monkeypatch):
    monkeypatch.setattr(recorder._StandIns, "silu", recorder._StandIns.relu)
    network = build_network(HybridSize(head=5), SHAPE, seed=1)
    with pytest.raises(kernels.UnsupportedNetworkError, match="differs from autograd's"):
        kernels.record_checked(network, squared_errors, Batch.part_shapes(SHAPE))


def test_a_whole_fit_of_an_edited_network_learns_and_repeats(split, tiny, monkeypatch):
    build = hybrid.HybridNetwork.__init__

    def build_with_dilation_and_dropout(network, shape, size):
        build(network, shape, size)
        depthwise(dilation=2, padding=2)(network)
        network.head.insert(0, nn.Dropout(0.1))

    monkeypatch.setattr(hybrid.HybridNetwork, "__init__", build_with_dilation_and_dropout)
    recipe = replace(tiny, trees=0, networks_a_fold=1)
    with pytest.warns(RuntimeWarning, match="dilation"):
        first, second = (RULPredictor(network=recipe, device="cpu").fit(split[0]) for _ in range(2))
    pd.testing.assert_frame_equal(first.held_out, second.held_out, check_exact=True)
    assert first.evaluate(split[1])["r2"] > 0.3
