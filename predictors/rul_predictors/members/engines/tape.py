"""The engine for a small network on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors import kernels
from rul_predictors.members.batches import Batch
from rul_predictors.members.engines.eager import Engine, squared_errors
from rul_predictors.signals.windows import InputShape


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
