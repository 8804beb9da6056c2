"""Collecting a tape's operations, and packing them for the kernels in `replay`.

Slot numbers are kept in float32 tensors, so that the recorder can hand them to a module as if they were its values.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rul_predictors.kernels.tape.replay import LINEAR, PADDING, PARAMETER, TILE, Operation, Program

ZERO = 0  # The slot that always holds 0. A tensor of zeros is therefore already a tensor of the right slots.
ONE = 1  # The slot that always holds 1.
MAX_SLOTS = 2**24  # float32 cannot count beyond this.
_FIRST_INPUT = 2

type _MatrixKey = tuple[int, ...]  # The ids of the parameters that make up a matrix.


class Tape(NamedTuple):
    """A recorded network.

    Attributes:
        program: What the kernels read.
        initial_values: Each slot's value before the first batch, which sets the constants. Shape (slots,).
        dropout_rates: The chance of being dropped, for each value that dropout acts on. A window's dropout masks are
            further inputs, straight after its own. Shape (masks,).
    """

    program: Program
    initial_values: np.ndarray
    dropout_rates: np.ndarray


class _Note(NamedTuple):
    """An operation before packing. Each table has one row for each result."""

    kind: int
    arguments: np.ndarray
    results: np.ndarray
    matrix: _MatrixKey | None = None


class TapeBuilder:
    """Hands out slots, and notes the operations on them.

    Args:
        parameters: The network's parameters, in the order of its flat vector.
        input_shapes: The shape of each input, for one window.

    Attributes:
        inputs: The slots of each input, as a batch of one window.
        slot_count: The slots handed out so far.
    """

    def __init__(self, parameters: Iterable[nn.Parameter], input_shapes: Sequence[tuple[int, ...]]) -> None:
        self.slot_count = _FIRST_INPUT
        self.inputs = [self._new_slots(1, *shape) for shape in input_shapes]
        self._end_of_inputs = self.slot_count
        self._slot_of_constant = {0.0: ZERO, 1.0: ONE}
        self._rate_of_mask: dict[int, float] = {}
        self._notes: list[_Note] = []

        # Weights are noted by their positions in the flat vector of parameters.
        self._matrices: dict[_MatrixKey, Tensor] = {}
        self._single_weights: list[int] = []
        self._positions: dict[int, Tensor] = {}
        start = 0
        for parameter in parameters:
            stop = start + parameter.numel()
            self._positions[id(parameter)] = torch.arange(start, stop).view(parameter.shape)
            start = stop

    def _new_slots(self, *shape: int) -> Tensor:
        start = self.slot_count
        self.slot_count += math.prod(shape)
        return torch.arange(start, self.slot_count, dtype=torch.float32).view(shape)

    def is_parameter(self, tensor: Tensor) -> bool:
        """Tell whether a tensor is one of the network's parameters."""
        return id(tensor) in self._positions

    def constant(self, value: float) -> Tensor:
        """Return the slot that holds a number, as a tensor with no axes."""
        if value not in self._slot_of_constant:
            self._slot_of_constant[value] = int(self._new_slots())
        return torch.tensor(float(self._slot_of_constant[value]))

    def parameter(self, parameter: Tensor) -> Tensor:
        """Copy a parameter into slots of the same shape, for any use but as a matrix."""
        first = len(self._single_weights)
        self._single_weights += self._positions[id(parameter)].flatten().tolist()
        packed_positions = torch.arange(first, len(self._single_weights))
        return self.apply(PARAMETER, packed_positions.view(*parameter.shape, 1))

    def dropout_mask(self, shape: Sequence[int], rate: float) -> Tensor:
        """Return slots that each batch fills with 0, at this rate, or else with 1 / (1 - rate)."""
        mask = self._new_slots(*shape)
        for slot in mask.long().flatten().tolist():
            self._rate_of_mask[slot] = rate
        return mask

    def apply(self, kind: int, arguments: Tensor) -> Tensor:
        """Note any operation but LINEAR. Slots of shape (..., arguments) give new slots of shape (...)."""
        results = self._new_slots(*arguments.shape[:-1])
        self._notes.append(_Note(kind, arguments=_as_table(arguments), results=_as_table(results[..., None])))
        return results

    def linear(self, inputs: Tensor, parameters: Sequence[Tensor]) -> Tensor:
        """Note a matrix product.

        Args:
            inputs: Slots of shape (..., inputs).
            parameters: Weights and then biases, each with one row for each output. Side by side they are the matrix.

        Returns:
            New slots of shape (..., outputs).
        """
        key = tuple(id(parameter) for parameter in parameters)
        if key not in self._matrices:
            parts = [self._positions[id(parameter)].view(len(parameter), -1) for parameter in parameters]
            matrix = torch.cat(parts, dim=1)
            spare_rows = -matrix.shape[0] % TILE
            spare_columns = -matrix.shape[1] % TILE
            self._matrices[key] = functional.pad(matrix, (0, spare_columns, 0, spare_rows), value=PADDING)
        padded_outputs, padded_inputs = self._matrices[key].shape

        # The columns after the inputs are biases or padding, so they are multiplied by 1.
        arguments = functional.pad(inputs, (0, padded_inputs - inputs.shape[-1]), value=ONE)
        results = self._new_slots(*inputs.shape[:-1], padded_outputs)
        self._notes.append(_Note(LINEAR, arguments=_as_table(arguments), results=_as_table(results), matrix=key))
        outputs = len(parameters[0])
        return results[..., :outputs]

    def finish(self, loss_slot: int) -> Tape:
        """Pack all that was noted into a tape, whose loss for each window ends up in this slot."""
        renumbered = self._renumbering()
        tables = _FlatArray()
        packing = _FlatArray()
        packing.append(np.array(self._single_weights, np.int64))

        operations = {}
        for n, note in enumerate(self._notes):
            if note.kind != LINEAR:
                arguments = note.arguments if note.kind == PARAMETER else renumbered[note.arguments]
                table = np.hstack([renumbered[note.results], arguments])
                rows, columns = table.shape
                operations[n] = Operation(note.kind, tables.append(table), rows, columns)
        for key in self._matrices:
            operations |= self._pack_uses_of_matrix(key, renumbered, tables, packing)

        initial_values = np.zeros(self.slot_count, np.float32)
        for value, slot in self._slot_of_constant.items():
            initial_values[renumbered[slot]] = value
        program = Program(
            operations=np.array([operations[n] for n in range(len(self._notes))], np.int64),
            tables=tables.joined().astype(np.int32),
            packing=packing.joined(),
            first_input=_FIRST_INPUT,
            loss_slot=int(renumbered[loss_slot]),
        )
        return Tape(program, initial_values, dropout_rates=np.array(list(self._rate_of_mask.values()), np.float32))

    def _renumbering(self) -> np.ndarray:
        """Return a new number for each slot, such that the dropout masks come straight after the inputs."""
        leading = np.array([*range(self._end_of_inputs), *self._rate_of_mask])
        others = np.setdiff1d(np.arange(self.slot_count), leading)
        old_numbers_in_new_order = np.concatenate([leading, others])
        return np.argsort(old_numbers_in_new_order)  # Sorting a permutation inverts it.

    def _pack_uses_of_matrix(
        self, key: _MatrixKey, renumbered: np.ndarray, tables: "_FlatArray", packing: "_FlatArray"
    ) -> dict[int, Operation]:
        """Pack a matrix and the tables of all its uses. Return each use's operation, by its place on the tape."""
        matrix = self._matrices[key]
        outputs, columns = matrix.shape
        weights_start = packing.append(_in_tiles(matrix))
        packing.append(_in_tiles(matrix.T))

        uses = {n: note for n, note in enumerate(self._notes) if note.matrix == key}
        table_starts = {n: tables.append(renumbered[note.arguments]) for n, note in uses.items()}
        outputs_starts = {n: tables.append(renumbered[note.results]) for n, note in uses.items()}
        rows_of_all_uses = sum(len(note.arguments) for note in uses.values())
        first_use = min(uses)

        operations = {}
        for n, note in uses.items():
            operations[n] = Operation(
                kind=LINEAR,
                table_start=table_starts[n],
                rows=len(note.arguments),
                columns=columns,
                outputs_start=outputs_starts[n],
                n_outputs=outputs,
                weights_start=weights_start,
                rows_of_all_uses=rows_of_all_uses if n == first_use else 0,
            )
        return operations


class _FlatArray:
    """Arrays laid end to end."""

    def __init__(self) -> None:
        self._parts: list[np.ndarray] = []
        self._size = 0

    def append(self, array: np.ndarray) -> int:
        """Add an array, and return where it starts."""
        start = self._size
        self._parts.append(array.ravel())
        self._size += array.size
        return start

    def joined(self) -> np.ndarray:
        return np.concatenate(self._parts)


def _as_table(slots: Tensor) -> np.ndarray:
    """Turn slots of shape (..., columns) into integers of shape (rows, columns)."""
    return slots.reshape(-1, slots.shape[-1]).long().numpy()


def _in_tiles(matrix: Tensor) -> np.ndarray:
    """Turn (outputs, inputs) into (outputs / TILE, inputs, TILE)."""
    return matrix.unflatten(0, (-1, TILE)).transpose(1, 2).numpy()
