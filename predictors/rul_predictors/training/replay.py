"""The kernels that play a recorded tape forwards and backwards, on one block of windows at a time.

A *slot* is one scalar of the network, held for all the windows of the block. An operation is a row
(kind, at, count, depth, to, width, w, uses) of `ops`, whose (count, depth) table of slot numbers starts
at `slots[at]`. LINEAR also has a (count, width) table of results at `slots[to]`, and its matrix, then
the transpose, at `weights[w]`. The tables of all uses of one matrix are adjacent; the first use
carries their total row count in `uses`, and takes the matrix's whole gradient in one pass.
"""

from typing import Any

import numpy as np

from rul_predictors.lanes import (
    WIDTH,
    add_to,
    exp,
    fma,
    inlined,
    kernel,
    load,
    maximum,
    splat,
    store,
    total,
    where_less,
)

LINEAR, DOT, MAX, PARAMETER, RELU, SILU, SIGMOID, TANH, EXP, RECIPROCAL = range(10)
TILE = 4


@kernel
def _multiply(source: Any, inputs: Any, weights: Any, target: Any, outputs: Any, accumulate: bool) -> None:
    """target[outputs[n, o]] (+)= Σ_k weights[o // 4, k, o % 4] · source[inputs[n, k]], two n at a time."""
    count, depth = inputs.shape
    for tile in range(outputs.shape[1] // TILE):
        for n in range(0, count, 2):
            m = min(n + 1, count - 1)
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
            for k in range(depth):
                x, y = load(source, inputs[n, k]), load(source, inputs[m, k])
                w0, w1 = splat(weights[tile, k, 0]), splat(weights[tile, k, 1])
                w2, w3 = splat(weights[tile, k, 2]), splat(weights[tile, k, 3])
                a0, a1, a2, a3 = fma(w0, x, a0), fma(w1, x, a1), fma(w2, x, a2), fma(w3, x, a3)
                b0, b1, b2, b3 = fma(w0, y, b0), fma(w1, y, b1), fma(w2, y, b2), fma(w3, y, b3)
            o = tile * TILE
            _put(target, outputs, n, o, a0, a1, a2, a3, accumulate)
            if m > n:
                _put(target, outputs, m, o, b0, b1, b2, b3, accumulate)


@inlined
def _put(target: Any, outputs: Any, n: int, o: int, a: Any, b: Any, c: Any, d: Any, accumulate: bool) -> None:
    if accumulate:
        add_to(target, outputs[n, o], a)
        add_to(target, outputs[n, o + 1], b)
        add_to(target, outputs[n, o + 2], c)
        add_to(target, outputs[n, o + 3], d)
    else:
        store(target, outputs[n, o], a)
        store(target, outputs[n, o + 1], b)
        store(target, outputs[n, o + 2], c)
        store(target, outputs[n, o + 3], d)


@kernel
def _weight_gradient(values: Any, inputs: Any, slopes: Any, outputs: Any, gradient: Any) -> None:
    """gradient[o // 4, k, o % 4] += Σ_n Σ_lanes slopes[outputs[n, o]] · values[inputs[n, k]]."""
    for tile in range(len(gradient)):
        o = tile * TILE
        for k in range(0, inputs.shape[1], 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = splat(0)
            for n in range(len(inputs)):
                x, y = load(values, inputs[n, k]), load(values, inputs[n, k + 1])
                g0, g1 = load(slopes, outputs[n, o]), load(slopes, outputs[n, o + 1])
                g2, g3 = load(slopes, outputs[n, o + 2]), load(slopes, outputs[n, o + 3])
                a0, a1, a2, a3 = fma(g0, x, a0), fma(g1, x, a1), fma(g2, x, a2), fma(g3, x, a3)
                b0, b1, b2, b3 = fma(g0, y, b0), fma(g1, y, b1), fma(g2, y, b2), fma(g3, y, b3)
            sums = (total(a0), total(a1), total(a2), total(a3), total(b0), total(b1), total(b2), total(b3))
            for i in range(TILE):
                gradient[tile, k, i] += sums[i]
                gradient[tile, k + 1, i] += sums[TILE + i]


@kernel
def _forward(kind: int, table: Any, values: Any, weights: Any) -> None:
    """Any operation but LINEAR. Each row of `table` is a result's slot, then its arguments' slots."""
    one = splat(1)
    for n in range(len(table)):
        if kind == PARAMETER:
            store(values, table[n, 0], splat(weights[table[n, 1]]))
            continue
        x = load(values, table[n, 1])
        if kind == DOT:
            x = x * load(values, table[n, 2])
            for k in range(3, table.shape[1], 2):
                x = fma(load(values, table[n, k]), load(values, table[n, k + 1]), x)
        elif kind == MAX:
            for k in range(2, table.shape[1]):
                x = maximum(load(values, table[n, k]), x)
        elif kind == RELU:
            x = maximum(splat(0), x)
        elif kind == SILU:
            x = x / (one + exp(splat(0) - x))
        elif kind == SIGMOID:
            x = one / (one + exp(splat(0) - x))
        elif kind == TANH:
            x = one - splat(2) / (one + exp(x + x))
        elif kind == EXP:
            x = exp(x)
        else:
            x = one / x
        store(values, table[n, 0], x)


@kernel
def _backward(kind: int, table: Any, values: Any, slopes: Any, gradient: Any) -> None:
    zero, one = splat(0), splat(1)
    for n in range(len(table)):
        g, y = load(slopes, table[n, 0]), load(values, table[n, 0])
        if kind == PARAMETER:
            gradient[table[n, 1]] += total(g)
        elif kind == DOT:
            for k in range(1, table.shape[1], 2):
                a, b = table[n, k], table[n, k + 1]
                add_to(slopes, a, g * load(values, b))
                add_to(slopes, b, g * load(values, a))
        elif kind == MAX:
            for k in range(1, table.shape[1]):
                share = where_less(load(values, table[n, k]), y, zero, g)
                add_to(slopes, table[n, k], share)
                g = g - share
        else:
            if kind == RELU:
                slope = where_less(zero, y, one, zero)
            elif kind == SILU:
                gate = one / (one + exp(zero - load(values, table[n, 1])))
                slope = fma(y, one - gate, gate)
            elif kind == SIGMOID:
                slope = y - y * y
            elif kind == TANH:
                slope = one - y * y
            elif kind == EXP:
                slope = y
            else:
                slope = zero - y * y
            add_to(slopes, table[n, 1], g * slope)


@inlined
def _view(slots: Any, start: int, count: int, width: int) -> Any:
    return slots[start : start + count * width].reshape(count, width)


@kernel
def gradient(tape: Any, parameters: Any, batch: Any, values: Any, slopes: Any, out: Any) -> float:
    """The mean loss over `batch` (windows, inputs). Its gradient goes to `out`, shaped like `parameters`."""
    ops, slots, packing, first_input, loss_slot = tape
    weights, packed = np.zeros(len(packing), np.float32), np.zeros(len(packing), np.float32)
    for i in range(len(packing)):
        if packing[i] >= 0:
            weights[i] = parameters[packing[i]]
    loss = 0.0
    for start in range(0, len(batch), WIDTH):
        used = min(WIDTH, len(batch) - start)
        for i in range(batch.shape[1]):
            for lane in range(used):
                values[first_input + i, lane] = batch[start + lane, i]
        for op in range(len(ops)):
            kind, at, count, depth, to, width, w, _ = ops[op]
            if kind == LINEAR:
                matrix = weights[w : w + width * depth].reshape(width // TILE, depth, TILE)
                _multiply(values, _view(slots, at, count, depth), matrix, values, _view(slots, to, count, width), False)
            else:
                _forward(kind, _view(slots, at, count, depth), values, weights)
        for i in range(len(slopes)):
            store(slopes, i, splat(0))
        slopes[loss_slot, :used] = 1 / len(batch)
        loss += values[loss_slot, :used].sum()
        for op in range(len(ops) - 1, -1, -1):
            kind, at, count, depth, to, width, w, uses = ops[op]
            if kind != LINEAR:
                _backward(kind, _view(slots, at, count, depth), values, slopes, packed)
                continue
            size = width * depth
            transposed = weights[w + size : w + 2 * size].reshape(depth // TILE, width, TILE)
            _multiply(slopes, _view(slots, to, count, width), transposed, slopes, _view(slots, at, count, depth), True)
            if uses:
                into = packed[w : w + size].reshape(width // TILE, depth, TILE)
                _weight_gradient(values, _view(slots, at, uses, depth), slopes, _view(slots, to, uses, width), into)
    out[:] = 0
    for i in range(len(packing)):
        if packing[i] >= 0:
            out[packing[i]] += packed[i]
    return loss / len(batch)
