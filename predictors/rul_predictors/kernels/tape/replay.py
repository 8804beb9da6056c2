"""The kernels that play a tape forwards and backwards, on one block of `WIDTH` windows at a time.

`values[slot]` holds a slot's value for each window of the block, and `gradients[slot]` the gradient of the loss with
respect to it. Each operation works through a table of slot numbers, with one row for each result.

The network's `parameters` are one flat vector. For each batch they are copied into `weights`, in the order that suits
the matrix products. Their gradients are summed in `weight_gradients`, and copied back to `parameter_gradients`.
"""

from typing import NamedTuple

import numpy as np

from rul_predictors.kernels.lanes import (
    WIDTH,
    Lanes,
    add_to,
    exp,
    fma,
    inlined,
    kernel,
    load,
    maximum,
    splat,
    store,
    sum_lanes,
    where_less,
)

# The kinds of operation, and what a row of each one's table holds.
LINEAR = 0  # A matrix product. It has a table of inputs and a table of outputs.
DOT = 1  # result, a, b, c, d ...: the result is a * b + c * d + ...
MAX = 2  # result, a, b ...
PARAMETER = 3  # result, a position in the packed weights
RELU = 4  # result, argument; and so for all the rest
SILU = 5
SIGMOID = 6
TANH = 7
EXP = 8
RECIPROCAL = 9

# A matrix product computes this many outputs at once, so both sides of a matrix are padded to a multiple of it. The
# kernels below are written out for exactly 4.
TILE = 4
PADDING = -1  # In `Program.packing`, a weight that is always 0.


class Operation(NamedTuple):
    """One row of `Program.operations`. The last four fields are for LINEAR alone.

    Attributes:
        kind: LINEAR, DOT and so on.
        table_start: Where its table begins in `Program.tables`. For LINEAR, its table of inputs.
        rows: The table's rows.
        columns: The table's columns.
        outputs_start: Where its table of outputs begins.
        n_outputs: That table's columns.
        weights_start: Where its matrix begins in the packed weights. The transpose follows it.
        rows_of_all_uses: A matrix may be used many times, as in an LSTM, and the tables of its uses lie one after
            another. Its first use has their total rows here, and computes its whole gradient. The others have 0.
    """

    kind: int
    table_start: int
    rows: int
    columns: int
    outputs_start: int = 0
    n_outputs: int = 0
    weights_start: int = 0
    rows_of_all_uses: int = 0


class Program(NamedTuple):
    """A tape as the kernels read it.

    Attributes:
        operations: One `Operation` in each row, in the order of the forward pass.
        tables: All the operations' tables, flattened and end to end.
        packing: For each packed weight, its position among the network's flat parameters, or `PADDING`. A matrix is
            packed as (outputs / TILE, inputs, TILE), the order in which `_multiply` reads it.
        first_input: The slot of a window's first input. Its other inputs follow.
        loss_slot: The slot of a window's loss.
    """

    operations: np.ndarray
    tables: np.ndarray
    packing: np.ndarray
    first_input: int
    loss_slot: int


@inlined
def _table(tables: np.ndarray, start: int, rows: int, columns: int) -> np.ndarray:
    return tables[start : start + rows * columns].reshape(rows, columns)


@inlined
def _matrix(weights: np.ndarray, start: int, n_inputs: int, n_outputs: int) -> np.ndarray:
    return weights[start : start + n_inputs * n_outputs].reshape(n_outputs // TILE, n_inputs, TILE)


@inlined
def _write_tile(
    slots: np.ndarray, outputs: np.ndarray, row: int, column: int, sums: tuple[Lanes, Lanes, Lanes, Lanes], add: bool
) -> None:
    if add:
        add_to(slots, outputs[row, column], sums[0])
        add_to(slots, outputs[row, column + 1], sums[1])
        add_to(slots, outputs[row, column + 2], sums[2])
        add_to(slots, outputs[row, column + 3], sums[3])
    else:
        store(slots, outputs[row, column], sums[0])
        store(slots, outputs[row, column + 1], sums[1])
        store(slots, outputs[row, column + 2], sums[2])
        store(slots, outputs[row, column + 3], sums[3])


@kernel
def _multiply(slots: np.ndarray, inputs: np.ndarray, matrix: np.ndarray, outputs: np.ndarray, add: bool) -> None:
    """Multiply the slots in each row of `inputs` by a matrix, and write or add them to those in that row of `outputs`.

    Two rows, a and b, go through four outputs at once. The eight sums are separate variables so that they stay in
    registers.
    """
    rows, columns = inputs.shape
    for tile in range(len(matrix)):
        for row_a in range(0, rows, 2):
            row_b = min(row_a + 1, rows - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
            for column in range(columns):
                input_a = load(slots, inputs[row_a, column])
                input_b = load(slots, inputs[row_b, column])
                weight0 = splat(matrix[tile, column, 0])
                weight1 = splat(matrix[tile, column, 1])
                weight2 = splat(matrix[tile, column, 2])
                weight3 = splat(matrix[tile, column, 3])
                a0 = fma(weight0, input_a, a0)
                a1 = fma(weight1, input_a, a1)
                a2 = fma(weight2, input_a, a2)
                a3 = fma(weight3, input_a, a3)
                b0 = fma(weight0, input_b, b0)
                b1 = fma(weight1, input_b, b1)
                b2 = fma(weight2, input_b, b2)
                b3 = fma(weight3, input_b, b3)
            _write_tile(slots, outputs, row_a, tile * TILE, (a0, a1, a2, a3), add)
            if row_b != row_a:  # An odd last row has no partner.
                _write_tile(slots, outputs, row_b, tile * TILE, (b0, b1, b2, b3), add)


@kernel
def _add_matrix_gradient(
    values: np.ndarray, inputs: np.ndarray, gradients: np.ndarray, outputs: np.ndarray, matrix_gradient: np.ndarray
) -> None:
    """Add to each weight's gradient its input times its output's gradient, summed over the rows and the lanes.

    Two inputs, a and b, go through four outputs at once.
    """
    rows, columns = inputs.shape
    for tile in range(len(matrix_gradient)):
        output = tile * TILE
        for column in range(0, columns, 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
            for row in range(rows):
                input_a = load(values, inputs[row, column])
                input_b = load(values, inputs[row, column + 1])
                gradient0 = load(gradients, outputs[row, output])
                gradient1 = load(gradients, outputs[row, output + 1])
                gradient2 = load(gradients, outputs[row, output + 2])
                gradient3 = load(gradients, outputs[row, output + 3])
                a0 = fma(gradient0, input_a, a0)
                a1 = fma(gradient1, input_a, a1)
                a2 = fma(gradient2, input_a, a2)
                a3 = fma(gradient3, input_a, a3)
                b0 = fma(gradient0, input_b, b0)
                b1 = fma(gradient1, input_b, b1)
                b2 = fma(gradient2, input_b, b2)
                b3 = fma(gradient3, input_b, b3)
            sums_a = (sum_lanes(a0), sum_lanes(a1), sum_lanes(a2), sum_lanes(a3))
            sums_b = (sum_lanes(b0), sum_lanes(b1), sum_lanes(b2), sum_lanes(b3))
            for i in range(TILE):
                matrix_gradient[tile, column, i] += sums_a[i]
                matrix_gradient[tile, column + 1, i] += sums_b[i]


@kernel
def _forward_operation(kind: int, table: np.ndarray, values: np.ndarray, weights: np.ndarray) -> None:
    """Compute the results of any operation but LINEAR."""
    zero = splat(0)
    one = splat(1)
    rows, columns = table.shape
    for row in range(rows):
        if kind == PARAMETER:
            store(values, table[row, 0], splat(weights[table[row, 1]]))
            continue
        x = load(values, table[row, 1])
        if kind == DOT:
            result = x * load(values, table[row, 2])
            for column in range(3, columns, 2):
                result = fma(load(values, table[row, column]), load(values, table[row, column + 1]), result)
        elif kind == MAX:
            result = x
            for column in range(2, columns):
                result = maximum(load(values, table[row, column]), result)
        elif kind == RELU:
            result = maximum(zero, x)
        elif kind == SILU:
            result = x / (one + exp(zero - x))
        elif kind == SIGMOID:
            result = one / (one + exp(zero - x))
        elif kind == TANH:
            result = one - splat(2) / (one + exp(x + x))
        elif kind == EXP:
            result = exp(x)
        else:  # RECIPROCAL
            result = one / x
        store(values, table[row, 0], result)


@kernel
def _backward_operation(
    kind: int, table: np.ndarray, values: np.ndarray, gradients: np.ndarray, weight_gradients: np.ndarray
) -> None:
    """Pass the gradients of the results of any operation but LINEAR back to its arguments."""
    zero = splat(0)
    one = splat(1)
    rows, columns = table.shape
    for row in range(rows):
        result = load(values, table[row, 0])
        gradient = load(gradients, table[row, 0])
        if kind == PARAMETER:
            weight_gradients[table[row, 1]] += sum_lanes(gradient)
        elif kind == DOT:
            for column in range(1, columns, 2):
                slot_a = table[row, column]
                slot_b = table[row, column + 1]
                add_to(gradients, slot_a, gradient * load(values, slot_b))
                add_to(gradients, slot_b, gradient * load(values, slot_a))
        elif kind == MAX:
            # The first argument that equals the maximum takes the whole gradient.
            for column in range(1, columns):
                taken = where_less(load(values, table[row, column]), result, zero, gradient)
                add_to(gradients, table[row, column], taken)
                gradient = gradient - taken
        else:
            if kind == RELU:
                derivative = where_less(zero, result, one, zero)
            elif kind == SILU:
                sigmoid = one / (one + exp(zero - load(values, table[row, 1])))
                derivative = fma(result, one - sigmoid, sigmoid)
            elif kind == SIGMOID:
                derivative = result - result * result
            elif kind == TANH:
                derivative = one - result * result
            elif kind == EXP:
                derivative = result
            else:  # RECIPROCAL
                derivative = zero - result * result
            add_to(gradients, table[row, 1], gradient * derivative)


@kernel
def _forward(operations: np.ndarray, tables: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    for n in range(len(operations)):
        kind, table_start, rows, columns, outputs_start, n_outputs, weights_start, _ = operations[n]
        table = _table(tables, table_start, rows, columns)
        if kind == LINEAR:
            matrix = _matrix(weights, weights_start, columns, n_outputs)
            output_table = _table(tables, outputs_start, rows, n_outputs)
            _multiply(values, table, matrix, output_table, add=False)
        else:
            _forward_operation(kind, table, values, weights)


@kernel
def _backward(
    operations: np.ndarray,
    tables: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    weight_gradients: np.ndarray,
) -> None:
    for n in range(len(operations) - 1, -1, -1):
        kind, table_start, rows, columns, outputs_start, n_outputs, weights_start, rows_of_all_uses = operations[n]
        table = _table(tables, table_start, rows, columns)
        if kind != LINEAR:
            _backward_operation(kind, table, values, gradients, weight_gradients)
            continue
        transpose = _matrix(weights, weights_start + columns * n_outputs, n_outputs, columns)
        output_table = _table(tables, outputs_start, rows, n_outputs)
        _multiply(gradients, output_table, transpose, table, add=True)
        if rows_of_all_uses:  # Going backwards, the first use comes last, so all the uses' gradients are ready.
            all_inputs = _table(tables, table_start, rows_of_all_uses, columns)
            all_outputs = _table(tables, outputs_start, rows_of_all_uses, n_outputs)
            matrix_gradient = _matrix(weight_gradients, weights_start, columns, n_outputs)
            _add_matrix_gradient(values, all_inputs, gradients, all_outputs, matrix_gradient)


@kernel
def mean_loss_gradient(
    program: Program,
    parameters: np.ndarray,
    batch: np.ndarray,
    values: np.ndarray,
    gradients: np.ndarray,
    parameter_gradients: np.ndarray,
) -> None:
    """Compute the gradient of a batch's mean loss.

    Args:
        program: The tape.
        parameters: The network's parameters, flat. Shape (parameters,).
        batch: Each window's inputs, flat. Shape (windows, inputs).
        values: Working space, with the tape's constants in place. Shape (slots, WIDTH).
        gradients: Working space. Shape (slots, WIDTH).
        parameter_gradients: Where the result is written. Shape (parameters,).
    """
    operations, tables, packing, first_input, loss_slot = program
    weights = np.zeros(len(packing), np.float32)
    weight_gradients = np.zeros(len(packing), np.float32)
    for packed in range(len(packing)):
        if packing[packed] != PADDING:
            weights[packed] = parameters[packing[packed]]

    for start in range(0, len(batch), WIDTH):
        lanes_used = min(WIDTH, len(batch) - start)
        for column in range(batch.shape[1]):
            for lane in range(lanes_used):
                values[first_input + column, lane] = batch[start + lane, column]
        _forward(operations, tables, weights, values)

        for slot in range(len(gradients)):
            store(gradients, slot, splat(0))
        gradients[loss_slot, :lanes_used] = 1 / len(batch)  # Spare lanes keep 0, so they add nothing.
        _backward(operations, tables, weights, values, gradients, weight_gradients)

    parameter_gradients[:] = 0
    for packed in range(len(packing)):
        if packing[packed] != PADDING:
            parameter_gradients[packing[packed]] += weight_gradients[packed]
