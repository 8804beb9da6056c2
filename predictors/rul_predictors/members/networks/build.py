"""From an architecture to a module with its first weights."""

from torch import nn

from rul_predictors.errors import InputError
from rul_predictors.members.networks.dual_attention import DualAttentionNetwork
from rul_predictors.members.networks.hybrid import HybridNetwork
from rul_predictors.settings import Architecture, DualAttentionSize, HybridSize
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.runtime import seeded


def build_network(architecture: Architecture, shape: InputShape, seed: int) -> nn.Module:
    """Build a new network, on the CPU.

    Args:
        architecture: A built-in network's size, or a user's factory.
        shape: The sizes of its inputs.
        seed: Picks its first weights. Torch's global generator is left as it was.

    Returns:
        The module.

    Raises:
        InputError: If a factory returns anything but a module.
    """
    with seeded(seed):
        if isinstance(architecture, HybridSize):
            return HybridNetwork(shape, architecture)
        if isinstance(architecture, DualAttentionSize):
            return DualAttentionNetwork(shape, architecture)
        network = architecture(shape.sensors, shape.points, shape.context)
    if not isinstance(network, nn.Module):
        raise InputError(f"the network factory must return a torch.nn.Module, not {type(network).__name__}")
    return network


def copy_weights(source: nn.Module, target: nn.Module, same_sensors: bool) -> None:
    """Start one network from another's weights, for fine-tuning. A layer whose shape differs keeps its own.

    Args:
        source: The trained network.
        target: The new one, which is changed in place.
        same_sensors: Whether both read the same sensors. If not, the layers that `target` names in its attribute
            `input_layers` keep their own weights too.
    """
    fresh_layers = () if same_sensors else getattr(target, "input_layers", ())
    target_weights = target.state_dict()
    copied = {}
    for name, weight in source.state_dict().items():
        fits = name in target_weights and weight.shape == target_weights[name].shape
        starts_afresh = any(name.startswith(f"{layer}.") for layer in fresh_layers)
        if fits and not starts_afresh:
            copied[name] = weight
    target.load_state_dict(copied, strict=False)
