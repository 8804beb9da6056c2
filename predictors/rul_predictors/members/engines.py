"""The loss, and three *engines* that train a network on it: eager torch, a CUDA graph, and the CPU tape."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors import kernels
from rul_predictors.members.batches import Batch
from rul_predictors.settings import Architecture, HybridSize, is_small
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.arithmetic import gpu_precision
from rul_predictors.support.devices import GRAPH, works_on_gpu
from rul_predictors.support.memory import is_out_of_memory
from rul_predictors.support.optimizer import AdamW
from rul_predictors.support.runtime import allowed_threads, seeded, torch_threads

_GPU_STREAMS = 8  # CUDA feeds a GPU through this many queues.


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


class Engine(ABC):
    """A way to train one network.

    Attributes:
        parameters: What the optimiser updates. `backward` leaves the gradient in their `grad`.
    """

    parameters: list[Tensor]

    @abstractmethod
    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the network's device.
        """

    def step(self, batch: Tensor, optimizer: AdamW, learning_rate: float) -> None:
        """Learn from one batch.

        Args:
            batch: As for `backward`. All must have the same size.
            optimizer: Holds `parameters`. It must be the same each time.
            learning_rate: For this batch.
        """
        self.backward(batch)
        optimizer.step(learning_rate)

    def running(self) -> AbstractContextManager[object]:
        """Set torch up for a `with` block that holds the whole training."""
        return nullcontext()

    def turn(self) -> AbstractContextManager[object]:
        """Set torch up for a `with` block that holds one batch's work, while other networks may train in between."""
        return nullcontext()


EngineFactory: TypeAlias = Callable[[nn.Module, InputShape, int], Engine]
"""Called with a network, the sizes of its inputs, and the seed of its dropout."""


class EagerEngine(Engine):
    """Plain autograd, which works for any network on any device.

    Args:
        network: The network, on its device and in training mode.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.
    """

    def __init__(self, network: nn.Module, shape: InputShape, seed: int) -> None:
        self.network = network
        self.shape = shape
        self.seed = seed
        self.parameters = list(network.parameters())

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
        windows, context, labels, censored = Batch.unpack(batch, self.shape)
        squared_errors(self.network, windows, context, labels, censored).mean().backward()


class GraphEngine(EagerEngine):
    """A whole step that is captured once in a CUDA graph, and then replayed with no Python in between.

    Each engine queues its work on a CUDA stream of its own, so the GPU runs several networks' steps at the same time.
    Where capture fails, the same kernels are launched one by one, which gives the same result more slowly.

    Args:
        network: The network, on a GPU and in training mode.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.
        tf32: Whether to multiply matrices in TF32.
        must_capture: Whether to capture whatever the GPU's check said, and raise if that fails. The check sets this.
    """

    def __init__(
        self, network: nn.Module, shape: InputShape, seed: int, tf32: bool = False, must_capture: bool = False
    ) -> None:
        super().__init__(network, shape, seed)
        self._device = self.parameters[0].device
        self._tf32 = tf32
        self._must_capture = must_capture
        self._graph: torch.cuda.CUDAGraph | None = None
        # A graph always reads the same memory, so each batch and its rate are copied into these.
        self._batch: Tensor | None = None
        self._learning_rate = torch.zeros((), device=self._device)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take a stream for a `with` block of training. Afterwards, give back the stream and the graph's memory."""
        with super().running(), gpu_precision(self._tf32):  # Only one thread at a time gets past `seeded`.
            idle_streams = _idle_streams(self._device)
            self._stream = idle_streams.pop()
            callers_stream = torch.cuda.current_stream(self._device)
            self._stream.wait_stream(callers_stream)
            try:
                yield
            finally:
                idle_streams.append(self._stream)
                self._stream.synchronize()
                self.network.zero_grad()
                self._graph = self._batch = None
                torch.cuda.empty_cache()  # Torch never uses a dead graph's memory again until this is called.

    def turn(self) -> AbstractContextManager[object]:
        """Queue a `with` block's work on this engine's stream."""
        return torch.cuda.stream(self._stream)

    def step(self, batch: Tensor, optimizer: AdamW, learning_rate: float) -> None:
        """Learn from one batch. The first is run eagerly, which is also the warm-up that capture needs.

        Args:
            batch: A packed `Batch`, on the network's device. All must have the same size.
            optimizer: Holds `parameters`. It must be the same each time.
            learning_rate: For this batch.
        """
        is_first = self._batch is None
        self._batch = batch.clone() if self._batch is None else self._batch.copy_(batch)
        self._learning_rate.fill_(learning_rate)
        if self._graph is not None:
            self._graph.replay()
            return
        self._launch(self._batch, optimizer)
        if is_first and (self._must_capture or works_on_gpu(GRAPH, self._device)):
            self._graph = self._capture(self._batch, optimizer)

    def _launch(self, batch: Tensor, optimizer: AdamW) -> None:
        self.backward(batch)
        optimizer.step(self._learning_rate)

    def _capture(self, batch: Tensor, optimizer: AdamW) -> torch.cuda.CUDAGraph | None:
        graph = torch.cuda.CUDAGraph()
        self.network.zero_grad()
        try:
            graph.capture_begin(capture_error_mode="thread_local")  # Other threads may go on using CUDA.
            try:
                self._launch(batch, optimizer)
            finally:
                graph.capture_end()
        except RuntimeError as error:
            if self._must_capture or is_out_of_memory(error):
                raise
            reason = str(error).splitlines()[0]
            warnings.warn(f"training without a CUDA graph, which is slower: {reason}", RuntimeWarning, stacklevel=1)
            return None
        return graph


@cache
def _idle_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Return the streams that no engine has taken. They are used over and over, since cuBLAS keeps memory for each."""
    return [torch.cuda.Stream(device) for _ in range(_GPU_STREAMS)]


class TapeEngine(Engine):
    """The network's recorded arithmetic, played by a compiled kernel on one thread. See `kernels.tape`.

    It uses no global state, so several can train in threads at once.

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

    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the CPU.
        """
        dropout_draws = self._player.draw_dropout(len(batch), self._rng)
        self._player.compute_gradient(self._weights, batch.numpy(), dropout_draws, out=self._gradient)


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
    return _GPU_STREAMS if device.type == "cuda" and is_small(architecture) and has_no_dropout else 1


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
