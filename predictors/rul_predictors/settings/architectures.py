"""The sizes of the two built-in networks, and the form of a user's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

_MOST_SMALL_LSTM_UNITS = 256

type NetworkFactory = Callable[[int, int, int], "nn.Module"]
"""Called with (sensors, points, context). Its module maps (batch, points, sensors) and (batch, context) to (batch,)."""


@dataclass(frozen=True)
class HybridSize:
    """The layers of the hybrid CNN-LSTM.

    Args:
        stem: The channels that the sensors are mixed into, before the two branches.
        filters: The output channels of each convolution. The convolutions run side by side.
        kernels: The length of each convolution's kernel, in points. Each is odd.
        hidden: The units of each LSTM. The LSTMs are stacked.
        heads: The heads of the self-attention over the LSTMs' states. It must divide the last of `hidden`.
        fusion: The width of the layer that joins the branches.
        head: The width of the hidden layer between that and the output.
        branches: Which of "cnn" and "lstm" to build.
        bayesian: Whether to join the branches by Bayesian fusion. False concatenates them.
    """

    stem: int = 16
    filters: tuple[int, ...] = (16, 16)
    kernels: tuple[int, ...] = (3, 5)
    hidden: tuple[int, ...] = (8, 16)
    heads: int = 2
    fusion: int = 32
    head: int = 32
    branches: tuple[str, ...] = ("cnn", "lstm")
    bayesian: bool = True


@dataclass(frozen=True)
class DualAttentionSize:
    """The layers of the dual-attention CNN-GRU.

    Args:
        convolutions: The number of stacked convolutions.
        channels: The output channels of each.
        hidden: The units of the GRU.
        dropout: The share of the GRU's summary that is dropped in training.
        channel_attention: Whether to weigh the convolutions' channels.
        self_attention: Whether to weigh the GRU's states over time. False takes its last state.
    """

    convolutions: int = 4
    channels: int = 16
    hidden: int = 50
    dropout: float = 0.2
    channel_attention: bool = True
    self_attention: bool = True


type Architecture = HybridSize | DualAttentionSize | NetworkFactory


def is_small(architecture: Architecture) -> bool:
    """Tell whether a network is built in, and so small that torch's overhead sets its speed, not its matrix products.

    Args:
        architecture: What it is built from.

    Returns:
        Whether it is.
    """
    if isinstance(architecture, HybridSize):
        return sum(architecture.hidden) <= _MOST_SMALL_LSTM_UNITS
    return isinstance(architecture, DualAttentionSize)
