"""Recording what a `torch.nn` module computes.

The module runs once, on tensors that hold slot numbers in place of values. A view or a concatenation only moves the
numbers about, so torch does that itself. Each arithmetic call goes to the method of its name in `_StandIns`, which
notes operations on the tape. Any other function, argument or tensor is refused.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rul_predictors.kernels.tape import replay
from rul_predictors.kernels.tape.builder import MAX_SLOTS, ZERO, Tape, TapeBuilder

type Loss = Callable[..., Tensor]
"""Called with a network and then a batch of each input. Gives one loss for each window."""

# Functions that describe a tensor without reading its values. `__get__` is any attribute, such as `shape`.
_METADATA_FUNCTIONS = {"__get__", "dim", "size"}
# Functions that give the right slots when torch simply runs them on slot numbers. All but one only rearrange values.
# `zeros` works because slot 0 is the slot that always holds 0.
_VIEWS = {
    "__getitem__",
    "cat",
    "chunk",
    "expand",
    "flatten",
    "squeeze",
    "stack",
    "transpose",
    "unbind",
    "unflatten",
    "unsqueeze",
    "zeros",
}


class UnsupportedNetworkError(Exception):
    """The tape cannot give this network's gradient. The message says why."""


def record(network: nn.Module, loss: Loss, input_shapes: Sequence[tuple[int, ...]]) -> Tape:
    """Record a network's loss. Use `record_checked`, which also checks the result.

    Args:
        network: The module, in training mode.
        loss: What to record.
        input_shapes: The shape of each input of `loss`, for one window.

    Returns:
        The tape.

    Raises:
        UnsupportedNetworkError: If the network does anything that the tape does not implement.
    """
    builder = TapeBuilder(network.parameters(), input_shapes)
    with _Recorder(builder):
        loss_slot = loss(network, *builder.inputs)
    return builder.finish(int(loss_slot))


def _require(condition: bool, unsupported: str) -> None:
    if not condition:
        raise UnsupportedNetworkError(f"the tape does not implement {unsupported}")


def _tensors_in(value: object) -> Iterator[Tensor]:
    """Yield every tensor in a function's arguments or result."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


class _Recorder(TorchFunctionMode):
    """Within a `with` block, torch sends each of its calls to `__torch_function__`.

    Torch turns the mode off while that method runs, so the stand-ins' own torch calls are ordinary ones.
    """

    def __init__(self, builder: TapeBuilder) -> None:
        self._builder = builder
        self._stand_ins = _StandIns(builder)
        # Every tensor that holds slot numbers. Keeping them alive means that no other tensor gets the same id.
        self._slot_tensors = {id(tensor): tensor for tensor in builder.inputs}

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        name = function.__name__
        kwargs = kwargs or {}
        if name in _METADATA_FUNCTIONS:
            answer = function(*args, **kwargs)
            _require(not isinstance(answer, Tensor), "attributes that are tensors, such as .T or .data")
            return answer

        for tensor in _tensors_in([args, list(kwargs.values())]):
            if self._builder.is_parameter(tensor):
                _require(name not in _VIEWS, f"{name}() of a parameter")
            else:
                _require(id(tensor) in self._slot_tensors, "buffers, or other tensors that are not parameters")

        result = function(*args, **kwargs) if name in _VIEWS else self._call_stand_in(name, args, kwargs)

        _require(self._builder.slot_count <= MAX_SLOTS, "a network this large")
        for tensor in _tensors_in(result):
            _require(tensor.dtype == torch.float32, f"tensors of {tensor.dtype}")
            self._slot_tensors[id(tensor)] = tensor
        return result

    def _call_stand_in(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> object:
        _require(not name.startswith("_") and hasattr(self._stand_ins, name), f"{name}()")
        try:
            return getattr(self._stand_ins, name)(*args, **kwargs)
        except (TypeError, IndexError, RuntimeError) as error:
            # A stand-in takes only the arguments that it implements, so any other, such as `keepdim`, ends up here.
            raise UnsupportedNetworkError(f"the tape does not implement this call of {name}() ({error})") from error


class _StandIns:
    """Each public method takes the place of the torch function of its name. Tensors in and out hold slots."""

    def __init__(self, builder: TapeBuilder) -> None:
        self._builder = builder

    def _slots(self, operand: Tensor | float) -> Tensor:
        """Return the slots of an operand, which may also be a number or a parameter."""
        if not isinstance(operand, Tensor):
            return self._builder.constant(operand)
        if self._builder.is_parameter(operand):
            return self._builder.parameter(operand)
        return operand

    def _along(self, x: Tensor, dim: int) -> Tensor:
        """Return the slots of `x`, with the axis that is to be reduced moved last."""
        _require(isinstance(dim, int), "reducing several axes at once")
        return self._slots(x).movedim(dim, -1)

    def _dot(self, a: Tensor, b: Tensor) -> Tensor:
        """Sum a * b over the last axis."""
        pairs = torch.stack(torch.broadcast_tensors(a, b), dim=-1)
        return self._builder.apply(replay.DOT, pairs.flatten(-2))

    def _sum_of_products(self, *pairs: tuple[Tensor | float, Tensor | float]) -> Tensor:
        factors = [self._slots(factor) for pair in pairs for factor in pair]
        return self._builder.apply(replay.DOT, torch.stack(torch.broadcast_tensors(*factors), dim=-1))

    def _elementwise(self, kind: int, x: Tensor) -> Tensor:
        return self._builder.apply(kind, self._slots(x)[..., None])

    def _linear(self, x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        _require(all(map(self._builder.is_parameter, parameters)), "weights that are computed")
        return self._builder.linear(self._slots(x), parameters)

    # Functions of one value.

    def relu(self, x: Tensor, inplace: bool = False) -> Tensor:
        _require(not inplace, "operations in place")
        return self._elementwise(replay.RELU, x)

    def silu(self, x: Tensor, inplace: bool = False) -> Tensor:
        _require(not inplace, "operations in place")
        return self._elementwise(replay.SILU, x)

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._elementwise(replay.SIGMOID, x)

    def tanh(self, x: Tensor) -> Tensor:
        return self._elementwise(replay.TANH, x)

    def exp(self, x: Tensor) -> Tensor:
        return self._elementwise(replay.EXP, x)

    def reciprocal(self, x: Tensor) -> Tensor:
        return self._elementwise(replay.RECIPROCAL, x)

    # Arithmetic.

    def add(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._sum_of_products((a, 1), (b, 1))

    def sub(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._sum_of_products((a, 1), (b, -1))

    def mul(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._sum_of_products((a, b))

    def div(self, a: Tensor, b: Tensor) -> Tensor:
        return self.mul(a, self.reciprocal(b))

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        _require(a.dim() >= 2 and b.dim() >= 2, "matmul() of a vector")
        rows = self._slots(a).unsqueeze(-2)
        columns = self._slots(b).transpose(-1, -2).unsqueeze(-3)
        return self._dot(rows, columns)

    # Reductions.

    def sum(self, x: Tensor, dim: int) -> Tensor:
        return self._dot(self._along(x, dim), self._builder.constant(1))

    def mean(self, x: Tensor, dim: int) -> Tensor:
        terms = self._along(x, dim)
        return self._dot(terms, self._builder.constant(1 / terms.shape[-1]))

    def amax(self, x: Tensor, dim: int) -> Tensor:
        return self._builder.apply(replay.MAX, self._along(x, dim))

    def softmax(self, x: Tensor, dim: int) -> Tensor:
        largest = self.amax(x, dim).unsqueeze(dim)
        powers = self.exp(self.sub(x, largest))
        total = self.sum(powers, dim).unsqueeze(dim)
        return self.div(powers, total)

    # Layers.

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        _require(not inplace, "operations in place")
        _require(p < 1, "dropping everything")
        if not training or p == 0:
            return x
        return self.mul(x, self._builder.dropout_mask(x.shape, p))

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return self._linear(x, [weight] if bias is None else [weight, bias])

    def conv1d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        stride: tuple[int],
        padding: tuple[int],
        dilation: tuple[int],
        groups: int,
    ) -> Tensor:
        _require(stride == (1,), "a convolution with a stride")
        _require(dilation == (1,), "a convolution with dilation")
        _require(isinstance(padding, tuple), f"a convolution with padding={padding!r}")
        padded = functional.pad(self._slots(x), (padding[0], padding[0]), value=ZERO)
        patches = padded.unfold(-1, weight.shape[-1], 1)  # (1, channels, points, kernel)
        if groups == 1:
            by_point = patches.transpose(1, 2).flatten(2)  # (1, points, channels * kernel)
            return self.linear(by_point, weight, bias).transpose(1, 2)

        is_depthwise = groups == x.shape[1] == len(weight)
        _require(is_depthwise, "a convolution in groups, unless it is depthwise")
        _require(bias is None, "a depthwise convolution with a bias")
        return self._dot(patches, self._slots(weight))

    def lstm(
        self,
        x: Tensor,
        state: Sequence[Tensor],
        parameters: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,  # It acts only between layers, so with one layer it does nothing.
        training: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        _require(num_layers == 1, "an LSTM with several layers")
        _require(not bidirectional, "a bidirectional LSTM")
        _require(batch_first, "an LSTM without batch_first")
        _require(len(parameters) == (4 if has_biases else 2), "an LSTM with a projection")
        hidden = self._slots(state[0])[0]
        cell = self._slots(state[1])[0]
        outputs = []
        for point in self._slots(x).unbind(1):
            gates = self._linear(torch.cat([point, hidden], dim=-1), parameters)
            input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=-1)
            # One operation on all three gates is quicker to play than three.
            input_gate, forget_gate, output_gate = self.sigmoid(torch.stack([input_gate, forget_gate, output_gate]))
            cell = self._sum_of_products((forget_gate, cell), (input_gate, self.tanh(candidate)))
            hidden = self.mul(output_gate, self.tanh(cell))
            outputs.append(hidden)
        return torch.stack(outputs, dim=1), hidden[None], cell[None]
