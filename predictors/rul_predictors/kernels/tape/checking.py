"""Getting a tape for a network, and holding it to autograd before it is used."""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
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
_NOISE_FLOOR = 1e-6  # A share of the size of the whole gradient, for a parameter whose own is about 0.
# A ReLU's input that is almost 0 may be positive on the tape and negative in autograd, which is no fault. That is rare,
# so one mismatch is tried again on a new batch.
_ATTEMPTS = 2

_MAX_REMEMBERED = 8
_remembered: dict[Hashable, Tape] = {}  # Recording is slow, so networks of the same structure share a tape.


def record_checked(network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]) -> TapePlayer:
    """Record a network, or reuse a like one's tape, and check that it gives autograd's gradient for this network.

    The network's `forward` must do the same arithmetic on every batch. A tape cannot follow a Python branch that
    depends on chance or on a counter, and the check may miss one.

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
    try:
        _check_plain_training(network)
        return _reuse_or_record(network, loss, input_shapes)
    except UnsupportedNetworkError:
        raise
    except Exception as error:
        # Recording runs the network on one window, which an edit may not expect. If the network itself is at fault,
        # eager torch will raise the error again.
        raise UnsupportedNetworkError(f"the tape could not run the network ({error!r})") from error


def _check_plain_training(network: nn.Module) -> None:
    """Refuse what changes a gradient without showing in `forward`. Torch has no public way to list hooks."""
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad or parameter.dtype != torch.float32 or not parameter.is_contiguous():
            raise UnsupportedNetworkError(f"the tape takes only trainable, contiguous float32 parameters, not {name}")
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            raise UnsupportedNetworkError(f"the tape does not run gradient hooks, such as that on {name}")
    for module in network.modules():
        if module._backward_hooks or module._backward_pre_hooks:
            raise UnsupportedNetworkError(f"the tape does not run gradient hooks, such as that on {module!r}")


def _reuse_or_record(network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]) -> TapePlayer:
    key = _structure(network), loss, tuple(input_shapes)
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


def _structure(network: nn.Module) -> Hashable:
    """Describe all that `forward` can depend on, apart from the values of the weights.

    `repr(network)` would not do. It leaves out plain attributes, such as the number of attention heads.
    """
    modules = []
    for name, module in network.named_modules(remove_duplicate=False):
        attributes = {key: value for key, value in vars(module).items() if not key.startswith("_")}
        hooks = [*module._forward_pre_hooks.values(), *module._forward_hooks.values()]
        modules.append((name, type(module).forward, repr(attributes), tuple(hooks)))
    tensors = [(name, tensor.shape) for name, tensor in (*network.named_parameters(), *network.named_buffers())]
    return tuple(modules), tuple(tensors)


def _find_disagreement(
    player: TapePlayer, network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]
) -> str | None:
    """Compare the two gradients on random batches. Return the name of a parameter where they differ, if any."""
    rng = np.random.default_rng(0)
    columns = sum(math.prod(shape) for shape in input_shapes)
    for _ in range(_ATTEMPTS):
        batch = rng.standard_normal((_TEST_WINDOWS, columns), np.float32)
        dropout_draws = player.draw_dropout(_TEST_WINDOWS, rng)
        with _random_weights(network, rng) as parameters:
            taped = np.zeros_like(parameters)
            player.compute_gradient(parameters, batch, dropout_draws, out=taped)
            expected = _autograd_gradient(network, loss, _split_inputs(batch, input_shapes), dropout_draws)
        differing = _first_difference(network, taped, expected)
        if differing is None:
            break
    return differing


@contextmanager
def _random_weights(network: nn.Module, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Give a network other weights for a `with` block, and yield them as a flat vector.

    A network's first weights can hide a fault. For one, behind a layer that starts at 0, every gradient is 0.
    """
    parameters = list(network.parameters())
    originals = [parameter.data for parameter in parameters]
    flat = rng.standard_normal(sum(parameter.numel() for parameter in parameters), np.float32)
    try:
        nn.utils.vector_to_parameters(torch.from_numpy(flat), parameters)  # Each becomes a view of `flat`.
        for parameter in parameters:
            # This scale keeps a layer's outputs about as large as its inputs. A bias counts as having 16 inputs.
            inputs = math.prod(parameter.shape[1:]) if parameter.dim() > 1 else 16
            parameter.data /= math.sqrt(inputs)
        yield flat
    finally:
        for parameter, original in zip(parameters, originals, strict=True):
            parameter.data = original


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
    sizes = {name: parameter.numel() for name, parameter in network.named_parameters() if parameter.numel() > 0}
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
