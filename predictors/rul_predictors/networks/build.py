"""From a recipe's architecture to a seeded module."""

from threading import Lock

from torch import nn

from rul_predictors.errors import InputError
from rul_predictors.networks.dual_attention import DualAttentionNetwork
from rul_predictors.networks.hybrid import HybridNetwork
from rul_predictors.runtime import seeded
from rul_predictors.settings import DualAttentionSize, HybridSize, Recipe

_GLOBAL_GENERATOR = Lock()  # modules draw their first weights from it


def build_network(recipe: Recipe, sensors: int, points: int, context: int, seed: int) -> nn.Module:
    with _GLOBAL_GENERATOR, seeded(seed):
        match recipe.architecture:
            case HybridSize() as size:
                return HybridNetwork(sensors, points, context, size)
            case DualAttentionSize() as size:
                return DualAttentionNetwork(sensors, points, context, size)
            case factory:
                network = factory(sensors, points, context)
    if not isinstance(network, nn.Module):
        raise InputError(f"the network factory must return a torch.nn.Module, not {type(network).__name__}")
    return network


def count_parameters(network: nn.Module) -> int:
    return sum(p.numel() for p in network.parameters())
