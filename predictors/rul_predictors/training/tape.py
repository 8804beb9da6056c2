"""Record what a `torch.nn` module computes, as a tape for the kernels in `replay`.

In a network this small, torch spends its time on dispatch. The module is therefore run once on
tensors that hold slot numbers in place of values. Views and concatenations just move the numbers
about, and each arithmetic call appends operations to the tape. The module stays the only
definition of the network.
"""

import math
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from rul_predictors.training import replay
from rul_predictors.training.replay import TILE

ZERO, ONE, FIRST_INPUT = 0, 1, 2
_VIEWS = {
    *("__get__", "__getitem__", "dim", "size", "cat", "stack", "chunk", "unbind", "transpose"),
    *("flatten", "unflatten", "unsqueeze", "squeeze", "expand", "zeros", "_has_compatible_shallow_copy_type"),
}


class Tape(NamedTuple):
    program: tuple[np.ndarray, np.ndarray, np.ndarray, int, int]  # what `replay.gradient` reads
    initial: np.ndarray  # each slot's starting value
    dropout: np.ndarray  # the drop rate of each mask; masks follow the inputs in a batch


def record(module: nn.Module, function: Callable[..., Tensor], shapes: Sequence[tuple[int, ...]]) -> Tape:
    """The tape of `function`, which maps inputs of these per-window shapes to one loss a window."""
    recorder = _Recorder(module, sum(map(math.prod, shapes)))
    numbers = torch.arange(FIRST_INPUT, recorder.size, dtype=torch.float32).split([math.prod(s) for s in shapes])
    inputs = [part.reshape(1, *shape) for part, shape in zip(numbers, shapes, strict=True)]
    with recorder:
        loss = function(*inputs)
    return recorder.finish(int(loss))


class _Recorder(TorchFunctionMode):
    """Each public method stands in for the torch function of its name."""

    def __init__(self, module: nn.Module, inputs: int) -> None:
        self.size = self.inputs_end = FIRST_INPUT + inputs
        self.constants = {0.0: ZERO, 1.0: ONE}
        self.masks: dict[int, float] = {}
        self.steps: list[tuple[int, Tensor, int]] = []  # kind, table, matrix key
        self.matrices: dict[int, Tensor] = {}
        self.scalars: list[int] = []
        self.positions: dict[int, Tensor] = {}  # where each parameter lies in the flat vector
        start = 0
        for parameter in module.parameters():
            self.positions[id(parameter)] = torch.arange(start, start + parameter.numel()).view(parameter.shape)
            start += parameter.numel()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in _VIEWS:
            return func(*args, **kwargs or {})
        return getattr(self, func.__name__)(*args, **kwargs or {})

    def _new(self, *shape: int) -> Tensor:
        start, self.size = self.size, self.size + math.prod(shape)
        return torch.arange(start, self.size, dtype=torch.float32).view(shape)

    def _slots(self, x: Tensor | float) -> Tensor:
        if not isinstance(x, Tensor):
            if x not in self.constants:
                self.constants[x] = int(self._new())
            return torch.tensor(float(self.constants[x]))
        if id(x) not in self.positions:
            return x
        first = len(self.scalars)
        self.scalars += self.positions[id(x)].flatten().tolist()
        return self._emit(replay.PARAMETER, torch.arange(first, len(self.scalars)).view(*x.shape, 1))

    def _emit(self, kind: int, arguments: Tensor) -> Tensor:
        out = self._new(*arguments.shape[:-1])
        self.steps.append((kind, torch.cat([out[..., None], arguments], -1).reshape(out.numel(), -1), -1))
        return out

    def _dot(self, a: Tensor, b: Tensor) -> Tensor:
        return self._emit(replay.DOT, torch.stack(torch.broadcast_tensors(a, b), -1).flatten(-2))

    def _products(self, *factors: Tensor | float) -> Tensor:
        """factors[0] * factors[1] + factors[2] * factors[3] + ..."""
        return self._emit(replay.DOT, torch.stack(torch.broadcast_tensors(*map(self._slots, factors)), -1))

    def _matrix(self, *parts: Tensor | None) -> int:
        """Register weight and bias parameters, side by side, as one matrix. -1 marks padding."""
        if id(parts[0]) not in self.matrices:
            matrix = torch.cat([self.positions[id(p)].view(len(p), -1) for p in parts if p is not None], 1)
            padding = 0, -matrix.shape[1] % TILE, 0, -len(matrix) % TILE
            self.matrices[id(parts[0])] = functional.pad(matrix, padding, value=-1)
        return id(parts[0])

    def _apply(self, matrix: int, x: Tensor, outputs: int) -> Tensor:
        width, depth = self.matrices[matrix].shape
        out = self._new(*x.shape[:-1], width)
        x = functional.pad(x, (0, depth - x.shape[-1]), value=ONE)
        self.steps.append((replay.LINEAR, torch.cat([x, out], -1).reshape(-1, depth + width), matrix))
        return out[..., :outputs]

    def _unary(self, kind: int, x: Tensor, inplace: bool = False) -> Tensor:
        return self._emit(kind, self._slots(x)[..., None])

    relu = partialmethod(_unary, replay.RELU)
    silu = partialmethod(_unary, replay.SILU)
    sigmoid = partialmethod(_unary, replay.SIGMOID)
    tanh = partialmethod(_unary, replay.TANH)
    exp = partialmethod(_unary, replay.EXP)
    reciprocal = partialmethod(_unary, replay.RECIPROCAL)

    def add(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._products(a, 1, b, 1)

    def sub(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._products(a, 1, b, -1)

    def mul(self, a: Tensor, b: Tensor | float) -> Tensor:
        return self._products(a, b)

    def div(self, a: Tensor, b: Tensor) -> Tensor:
        return self._products(a, self.reciprocal(b))

    def sum(self, x: Tensor, dim: int) -> Tensor:
        return self._dot(x.movedim(dim, -1), self._slots(1))

    def mean(self, x: Tensor, dim: int) -> Tensor:
        return self._dot(x.movedim(dim, -1), self._slots(1 / x.shape[dim]))

    def amax(self, x: Tensor, dim: int) -> Tensor:
        return self._emit(replay.MAX, x.movedim(dim, -1))

    def softmax(self, x: Tensor, dim: int) -> Tensor:
        powers = self.exp(self.sub(x, self.amax(x, dim).unsqueeze(dim)))
        return self.div(powers, self.sum(powers, dim).unsqueeze(dim))

    def matmul(self, a: Tensor, b: Tensor) -> Tensor:
        return self._dot(a.unsqueeze(-2), b.transpose(-1, -2).unsqueeze(-3))

    def dropout(self, x: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
        if not (training and p):
            return x
        mask = self._new(*x.shape)
        self.masks |= dict.fromkeys(mask.long().flatten().tolist(), p)
        return self.mul(x, mask)

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return self._apply(self._matrix(weight, bias), x, len(weight))

    def conv1d(self, x: Tensor, weight: Tensor, bias: Tensor | None, _: Any, padding: Any, __: Any, groups: int) -> Any:
        """Stride and dilation 1; either dense, or depthwise without bias."""
        patches = functional.pad(x, padding * 2, value=ZERO).unfold(-1, weight.shape[-1], 1)
        if groups > 1:
            return self._dot(patches, self._slots(weight))
        return self.linear(patches.transpose(1, 2).flatten(2), weight, bias).transpose(1, 2)

    def lstm(self, x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor], *_: Any) -> tuple[Tensor, ...]:
        """One layer, one direction, batch first."""
        matrix, h, c, outputs = self._matrix(*weights), state[0][0], state[1][0], []
        for step in x.unbind(1):
            i, f, g, o = self._apply(matrix, torch.cat([step, h], -1), len(weights[0])).chunk(4, -1)
            i, f, o = self.sigmoid(torch.stack([i, f, o]))
            c = self._products(f, c, i, self.tanh(g))
            h = self.mul(o, self.tanh(c))
            outputs.append(h)
        return torch.stack(outputs, 1), h[None], c[None]

    def finish(self, loss: int) -> Tape:
        # Renumber the slots so that the dropout masks come straight after the inputs.
        leading = [*range(self.inputs_end), *self.masks]
        number = np.argsort(np.concatenate([leading, np.setdiff1d(np.arange(self.size), leading)]))
        ops = np.zeros((len(self.steps), 8), np.int64)
        tables: list[np.ndarray] = []

        def place(table: np.ndarray) -> int:
            tables.append(table.ravel())
            return sum(map(len, tables)) - table.size

        for n, (kind, table, _) in enumerate(self.steps):
            if kind != replay.LINEAR:
                slots = table.long().numpy()
                renumbered = 1 if kind == replay.PARAMETER else slots.shape[1]
                slots[:, :renumbered] = number[slots[:, :renumbered]]
                ops[n, :4] = kind, place(slots), *slots.shape
        packing = [np.array(self.scalars, np.int64)]
        for m, matrix in self.matrices.items():
            uses = {n: table for n, (_, table, used) in enumerate(self.steps) if used == m}
            slots = number[torch.cat(list(uses.values())).long().numpy()]
            width, depth = matrix.shape
            at, to, w = place(slots[:, :depth]), place(slots[:, depth:]), sum(map(len, packing))
            for n, table in uses.items():
                ops[n] = replay.LINEAR, at, len(table), depth, to, width, w, len(slots) * (n == min(uses))
                at, to = at + len(table) * depth, to + len(table) * width
            packing += [side.unflatten(0, (-1, TILE)).transpose(1, 2).flatten().numpy() for side in (matrix, matrix.T)]
        initial = np.zeros(self.size, np.float32)
        initial[number[list(self.constants.values())]] = list(self.constants)
        program = ops, np.concatenate(tables).astype(np.int32), np.concatenate(packing), FIRST_INPUT, int(number[loss])
        return Tape(program, initial, np.array(list(self.masks.values()), np.float32))
