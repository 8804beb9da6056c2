import pytest
import torch

from rul_predictors.members.networks.build import build_network, copy_weights
from rul_predictors.members.networks.hybrid import BayesianFusion
from rul_predictors.settings import DualAttentionSize, HybridSize
from rul_predictors.signals.windows import InputShape


def test_fusion_is_the_mode_of_the_posterior():
    fusion, branches = BayesianFusion([3, 4], 5), [torch.ones(1, 3), torch.ones(1, 4)]
    fused = fusion(branches).detach().requires_grad_()
    log_posterior = torch.distributions.Normal(0, 1).log_prob(fused)
    for layer, x in zip(fusion.gaussians, branches, strict=True):
        mean, raw = layer(x).chunk(2, 1)
        log_posterior = log_posterior + torch.distributions.Normal(mean, (-2 * raw.tanh()).exp()).log_prob(fused)
    assert torch.autograd.grad(log_posterior.sum(), fused)[0].abs().max() < 1e-4


@pytest.mark.parametrize(
    ("size", "same_sensors", "afresh"),
    [
        (HybridSize(), True, set()),
        (HybridSize(), False, {"sensors_in", "context_in"}),
        (DualAttentionSize(), False, {"convolutions.0"}),
    ],
)
def test_only_the_input_layers_start_afresh_on_other_sensors(size, same_sensors, afresh):
    source, target = (build_network(size, InputShape(sensors=3, points=6, context=2), seed) for seed in range(2))
    copy_weights(source, target, same_sensors)
    differing = [name for name, weight in target.state_dict().items() if not weight.equal(source.state_dict()[name])]
    assert {name.rpartition(".")[0] for name in differing} == afresh


def test_weights_carry_over_to_a_network_with_fewer_layers():
    shape = InputShape(sensors=3, points=6, context=2)
    source = build_network(HybridSize(), shape, seed=0)
    target = build_network(HybridSize(branches=("cnn",)), shape, seed=1)
    copy_weights(source, target, same_sensors=True)
    assert target.branches[0].spatial.weight.equal(source.branches[0].spatial.weight)
