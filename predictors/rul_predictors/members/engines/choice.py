"""Which engine trains a network, and beside how many others."""

import warnings

import torch
from torch import nn

from rul_predictors import kernels
from rul_predictors.members.engines.eager import EagerEngine, Engine
from rul_predictors.members.engines.graph import GPU_STREAMS, GraphEngine
from rul_predictors.members.engines.tape import TapeEngine
from rul_predictors.settings import Architecture, HybridSize, is_small
from rul_predictors.signals.windows import InputShape


def count_side_by_side(architecture: Architecture, device: torch.device) -> int:
    """Say how many networks one thread should train at a time.

    Args:
        architecture: What they are built from.
        device: Where they train.

    Returns:
        Several for a small hybrid network, which cannot fill a GPU. Otherwise 1. Networks with dropout would share one
        random generator, and so change each other's results.
    """
    has_no_dropout = isinstance(architecture, HybridSize)
    return GPU_STREAMS if device.type == "cuda" and is_small(architecture) and has_no_dropout else 1


def suits_tape(architecture: Architecture, device: torch.device) -> bool:
    """Tell whether the tape is worth trying.

    Args:
        architecture: What the network was built from.
        device: Where it trains.

    Returns:
        Whether it is a small built-in network on the CPU.
    """
    return device.type == "cpu" and is_small(architecture)


def choose_engine(
    network: nn.Module, architecture: Architecture, shape: InputShape, device: torch.device, seed: int
) -> Engine:
    """Make the quickest engine that gives a network's true gradient.

    A user's own module may do anything in `forward`, so it always runs eagerly. So does a built-in one that the tape
    refuses, with a warning that says why.

    Args:
        network: The network, on its device and in training mode.
        architecture: What it was built from.
        shape: The sizes of its inputs.
        device: Where it trains.
        seed: Picks what dropout drops.

    Returns:
        The engine.
    """
    if suits_tape(architecture, device):
        try:
            return TapeEngine(network, shape, seed)
        except kernels.UnsupportedNetworkError as reason:
            warnings.warn(f"training in eager torch, which is slower, since {reason}", RuntimeWarning, stacklevel=2)
    if device.type == "cuda" and not callable(architecture):
        return GraphEngine(network, shape, seed, tf32=not is_small(architecture))
    return EagerEngine(network, shape, seed)
