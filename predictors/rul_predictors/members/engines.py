"""The loss, and three *engines* that compute its gradient: eager torch, a CUDA graph, and the CPU tape."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors import kernels
from rul_predictors.members.batches import Batch
from rul_predictors.settings import Architecture, HybridSize
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.runtime import allowed_threads, seeded, torch_threads

_LARGE_LSTM_UNITS = 256
_WARM_UP_BATCHES = 3


def squared_errors(network: nn.Module, windows: Tensor, context: Tensor, labels: Tensor, censored: Tensor) -> Tensor:
    """Compute each window's loss. A censored label is a lower bound, so predicting more than it costs nothing.

    Args:
        network: The network.
        windows: Shape (B, points, sensors).
        context: Shape (B, context).
        labels: The target. Shape (B,).
        censored: 1 where the label is a lower bound, and 0 elsewhere. Shape (B,).

    Returns:
        Shape (B,).
    """
    predicted = network(windows, context).flatten()  # A user's network may give (B, 1).
    errors = predicted - labels
    excused = censored * errors.relu()
    errors = errors - excused
    return errors * errors


class EagerEngine:
    """Plain autograd, which works for any network on any device.

    Args:
        network: The network, on its device and in training mode.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.

    Attributes:
        parameters: What the optimiser updates. `backward` leaves the gradient in their `grad`.
    """

    def __init__(self, network: nn.Module, shape: InputShape, seed: int) -> None:
        self.network = network
        self.shape = shape
        self.seed = seed
        self.parameters: list[Tensor] = list(network.parameters())

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set torch up for a `with` block of training: all the allowed threads, and seeded dropout."""
        with seeded(self.seed, self.parameters[0].device), torch_threads(allowed_threads()):
            yield

    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the network's device.
        """
        self.network.zero_grad()
        self._mean_loss(batch).backward()

    def _mean_loss(self, batch: Tensor) -> Tensor:
        windows, context, labels, censored = Batch.unpack(batch, self.shape)
        return squared_errors(self.network, windows, context, labels, censored).mean()


class GraphEngine(EagerEngine):
    """Autograd that is captured once in a CUDA graph, and then replayed with no Python in between.

    Args:
        network: The network, on a GPU and in training mode.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.
        mixed_precision: Whether to compute in bfloat16, if the GPU has it.
    """

    def __init__(self, network: nn.Module, shape: InputShape, seed: int, mixed_precision: bool) -> None:
        super().__init__(network, shape, seed)
        self._bfloat16 = mixed_precision and torch.cuda.is_bf16_supported(including_emulation=False)
        self._graph: torch.cuda.CUDAGraph | None = None

    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the network's device. All must have the same size.
        """
        with torch.cuda.device(batch.device):
            if self._graph is None:
                self._graph_input = batch.clone()  # A graph always reads the same memory.
                self._graph = self._capture(self._graph_input)
            self._graph_input.copy_(batch)
            self._graph.replay()

    def _capture(self, batch: Tensor) -> torch.cuda.CUDAGraph:
        # Capture needs a warm-up, away from the default stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(_WARM_UP_BATCHES):
                super().backward(batch)
        torch.cuda.current_stream().wait_stream(stream)

        self.network.zero_grad()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            self._mean_loss(batch).backward()
        return graph

    def _mean_loss(self, batch: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self._bfloat16, cache_enabled=False):
            return super()._mean_loss(batch)


class TapeEngine:
    """The network's recorded arithmetic, played by a compiled kernel on one thread. See `kernels.tape`.

    Args:
        network: The network, on the CPU and in training mode. Its parameters become views of one flat vector.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.

    Attributes:
        parameters: That one vector, which the optimiser updates. `backward` leaves the gradient in its `grad`.

    Raises:
        UnsupportedNetworkError: If the tape cannot give this network's gradient. The network is then unchanged.
    """

    def __init__(self, network: nn.Module, shape: InputShape, seed: int) -> None:
        self._player = kernels.record_checked(network, squared_errors, Batch.part_shapes(shape))
        self._rng = np.random.default_rng(seed)

        flat = nn.utils.parameters_to_vector(network.parameters()).detach()
        nn.utils.vector_to_parameters(flat, network.parameters())
        flat.grad = torch.zeros_like(flat)
        self.parameters = [flat]
        # The kernel reads and writes the tensors' own memory, through these arrays.
        self._weights = flat.numpy()
        self._gradient = flat.grad.numpy()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set nothing up. The tape uses no global state, which is why several can train in threads at once."""
        yield

    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the CPU.
        """
        dropout_draws = self._player.draw_dropout(len(batch), self._rng)
        self._player.compute_gradient(self._weights, batch.numpy(), dropout_draws, out=self._gradient)


def _is_large(architecture: Architecture) -> bool:
    """Tell whether matrix products, and not torch's overhead, set the network's speed."""
    return isinstance(architecture, HybridSize) and sum(architecture.hidden) > _LARGE_LSTM_UNITS


def _is_users_own(architecture: Architecture) -> bool:
    return callable(architecture)


def suits_tape(architecture: Architecture, device: torch.device) -> bool:
    """Tell whether the tape is worth trying.

    Args:
        architecture: What the network was built from.
        device: Where it trains.

    Returns:
        Whether it is a small built-in network on the CPU.
    """
    return device.type == "cpu" and not _is_users_own(architecture) and not _is_large(architecture)


def choose_engine(
    network: nn.Module, architecture: Architecture, shape: InputShape, device: torch.device, seed: int
) -> EagerEngine | TapeEngine:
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
    if device.type == "cuda" and not _is_users_own(architecture):
        return GraphEngine(network, shape, seed, mixed_precision=_is_large(architecture))
    return EagerEngine(network, shape, seed)
