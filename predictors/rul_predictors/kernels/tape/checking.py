"""Getting a tape for a network, and holding it to autograd before it is used."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rul_predictors.kernels.tape.builder import Tape
from rul_predictors.kernels.tape.player import TapePlayer
from rul_predictors.kernels.tape.recorder import Loss, UnsupportedNetworkError, record

_TEST_WINDOWS = 4  # With more than one, a network that mixes the windows of a batch is caught.
_TOLERANCE = 1e-3  # A share of the size of each parameter's gradient.
_NOISE_FLOOR = 1e-5  # A share of the size of the whole gradient, for a parameter whose own is about 0.
# A ReLU's input that is almost 0 may be positive on the tape and negative in autograd, which is no fault. That is rare,
# so one mismatch is tried again on a new batch.
_ATTEMPTS = 2

_MAX_REMEMBERED = 8
_remembered: dict[Hashable, Tape] = {}  # Recording is slow, so networks that look alike share a tape.


def record_checked(network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]) -> TapePlayer:
    """Record a network, or reuse a like one's tape, and check that it gives autograd's gradient for this network.

    Args:
        network: The module, on the CPU and in training mode. It is not changed.
        loss: Called with the network and then a batch of each input. Gives one loss for each window.
        input_shapes: The shape of each of those inputs, for one window.

    Returns:
        A player for the tape.

    Raises:
        UnsupportedNetworkError: If the network does something that the tape does not implement, or the two gradients
            differ on a test batch. Such a network must be left to eager torch.
    """
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad or parameter.dtype != torch.float32:
            raise UnsupportedNetworkError(f"the tape trains every parameter in float32, and so cannot take {name}")

    tensor_shapes = [(name, tensor.shape) for name, tensor in (*network.named_parameters(), *network.named_buffers())]
    key = repr(network), tuple(tensor_shapes), loss, tuple(input_shapes)
    if tape := _remembered.get(key):
        player = TapePlayer(tape)
        if not _find_disagreement(player, network, loss, input_shapes):
            return player

    tape = record(network, loss, input_shapes)
    player = TapePlayer(tape)
    if parameter_name := _find_disagreement(player, network, loss, input_shapes):
        raise UnsupportedNetworkError(f"the tape's gradient for {parameter_name} differs from autograd's")
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    _remembered[key] = tape
    return player


def _find_disagreement(
    player: TapePlayer, network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]
) -> str | None:
    """Compare the two gradients on random batches. Return the name of a parameter where they differ, if any."""
    rng = np.random.default_rng(0)
    parameters = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    columns = sum(math.prod(shape) for shape in input_shapes)
    taped = np.zeros_like(parameters)
    for _ in range(_ATTEMPTS):
        batch = rng.standard_normal((_TEST_WINDOWS, columns), np.float32)
        dropout_draws = player.draw_dropout(_TEST_WINDOWS, rng)
        player.compute_gradient(parameters, batch, dropout_draws, out=taped)
        expected = _autograd_gradient(network, loss, _split_inputs(batch, input_shapes), dropout_draws)
        differing = _first_difference(network, taped, expected)
        if differing is None:
            break
    return differing


def _split_inputs(batch: np.ndarray, input_shapes: Sequence[tuple[int, ...]]) -> list[Tensor]:
    parts = torch.from_numpy(batch).split([math.prod(shape) for shape in input_shapes], dim=1)
    return [part.reshape(len(batch), *shape) for part, shape in zip(parts, input_shapes, strict=True)]


def _autograd_gradient(network: nn.Module, loss: Loss, inputs: list[Tensor], dropout_draws: np.ndarray) -> np.ndarray:
    with torch.enable_grad():
        with _GivenDropout(torch.from_numpy(dropout_draws)):
            losses = loss(network, *inputs)
        gradients = torch.autograd.grad(losses.mean(), list(network.parameters()), materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in gradients]).numpy()


def _first_difference(network: nn.Module, found: np.ndarray, expected: np.ndarray) -> str | None:
    """Return the name of the first parameter whose part of two flat gradients differs, if any."""
    sizes = {name: parameter.numel() for name, parameter in network.named_parameters()}
    starts = np.cumsum([0, *sizes.values()])[:-1]

    def norm_by_parameter(flat: np.ndarray) -> np.ndarray:
        return np.sqrt(np.add.reduceat(flat**2, starts))

    allowed = _TOLERANCE * norm_by_parameter(expected) + _NOISE_FLOOR * np.linalg.norm(expected)
    agrees = norm_by_parameter(found - expected) <= allowed  # NaN does not agree.
    return None if agrees.all() else list(sizes)[agrees.argmin()]


class _GivenDropout(TorchFunctionMode):
    """Within a `with` block, dropout takes its random numbers from the tape's, so that both drop the same values."""

    def __init__(self, draws: Tensor) -> None:
        self._unused_draws = draws

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function is functional.dropout:
            function = self._dropout
        return function(*args, **(kwargs or {}))

    def _dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not training or p == 0:
            return x
        count = x[0].numel()
        draws = self._unused_draws[:, :count]
        self._unused_draws = self._unused_draws[:, count:]
        if draws.numel() != x.numel():
            raise UnsupportedNetworkError("the network's dropout does not match the tape's")
        kept = draws.reshape(x.shape) >= p
        return x * kept / (1 - p)
