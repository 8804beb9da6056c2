"""The loss, what every engine does with it, and the plainest engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from torch import Tensor, nn

from rul_predictors.members.batches import Batch
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.optimizer import AdamW
from rul_predictors.support.runtime import allowed_threads, seeded, torch_threads


def squared_errors(network: nn.Module, windows: Tensor, context: Tensor, labels: Tensor) -> Tensor:
    """Compute each window's loss.

    Args:
        network: The network.
        windows: Shape (B, points, sensors).
        context: Shape (B, context).
        labels: The target. Shape (B,).

    Returns:
        Shape (B,).
    """
    predicted = network(windows, context).flatten()  # A user's network may give (B, 1).
    errors = predicted - labels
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


type EngineFactory = Callable[[nn.Module, InputShape, int], Engine]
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
        """Seed dropout for a `with` block of training, for one thread at a time. On a CPU, use all allowed threads."""
        device = self.parameters[0].device
        # While a GPU trains, other threads fit the Gaussian process. They inherit torch's thread count, which changes
        # how their sums round. So with a GPU it stays at 1, and the fit repeats exactly.
        threads = allowed_threads() if device.type == "cpu" else 1
        with seeded(self.seed, device), torch_threads(threads):
            yield

    def backward(self, batch: Tensor) -> None:
        """Compute the gradient of a batch's mean loss.

        Args:
            batch: A packed `Batch`, on the network's device.
        """
        self.network.zero_grad()
        windows, context, labels = Batch.unpack(batch, self.shape)
        squared_errors(self.network, windows, context, labels).mean().backward()
