"""DTW on the CPU. A block holds WIDTH candidates as (sensors, points, WIDTH), one in each lane."""

from typing import Any

import numpy as np

from rul_predictors.lanes import (
    WIDTH,
    absolute,
    add_to,
    any_at_most,
    exp,
    fma,
    inlined,
    kernel,
    load,
    maximum,
    minimum,
    splat,
    store,
)

_SLACK = np.float32(1.0001)  # bounds and distances round differently; this keeps the pruning exact


@inlined
def _cell(point: Any, candidate: Any, diagonal: Any, above: Any, left: Any) -> Any:
    return absolute(point - candidate) + minimum(minimum(diagonal, left), above)


@kernel
def _warp(query: Any, candidates: Any, row: Any) -> None:
    """Fill `row` with the last row of one sensor's DTW table, four query points a pass."""
    far, count = splat(np.inf), len(candidates)
    for j in range(count):
        store(row, j, far)
    tiled = len(query) // 4 * 4
    for i in range(0, tiled, 4):
        p0, p1, p2, p3 = splat(query[i]), splat(query[i + 1]), splat(query[i + 2]), splat(query[i + 3])
        corner, l0, l1, l2, l3 = splat(0 if i == 0 else np.inf), far, far, far, far
        for j in range(count):
            c, above = load(candidates, j), load(row, j)
            n0 = _cell(p0, c, corner, above, l0)
            n1 = _cell(p1, c, l0, n0, l1)
            n2 = _cell(p2, c, l1, n1, l2)
            n3 = _cell(p3, c, l2, n2, l3)
            corner, l0, l1, l2, l3 = above, n0, n1, n2, n3
            store(row, j, n3)
    for i in range(tiled, len(query)):
        p0, corner, l0 = splat(query[i]), splat(0 if i == 0 else np.inf), far
        for j in range(count):
            above = load(row, j)
            corner, l0 = above, _cell(p0, load(candidates, j), corner, l0, above)
            store(row, j, l0)


@kernel
def scan(queries: Any, blocks: Any, weights: Any, out: Any, first_block: int) -> None:
    """out[q, n] = Σ_u weights[q, n, u] · DTW(queries[q, u], candidate n's sensor u), for these blocks."""
    points = blocks.shape[2]
    row = np.empty((points, WIDTH), np.float32)
    for b in range(len(blocks)):
        start = (first_block + b) * WIDTH
        used = min(WIDTH, out.shape[1] - start)
        for q in range(len(queries)):
            for u in range(queries.shape[1]):
                _warp(queries[q, u], blocks[b, u], row)
                for lane in range(used):
                    out[q, start + lane] += weights[q, start + lane, u] * row[points - 1, lane]


@inlined
def _weigh(keys: Any, block_keys: Any, weights: Any) -> Any:
    """Eq. 21 for one query and one block: the numerators go to `weights`, and 1 / the denominator is returned."""
    total = splat(0)
    for u in range(len(keys)):
        score = splat(0)
        for k in range(keys.shape[1]):
            score = fma(splat(keys[u, k]), load(block_keys, u * keys.shape[1] + k), score)
        store(weights, u, exp(score))
        total = total + load(weights, u)
    return splat(1) / total


@inlined
def _lower_bound(query: Any, low: Any, high: Any, candidates: Any) -> Any:
    """A path joins the first points and the last, and takes each other candidate point to one within [low, high]."""
    last = len(candidates) - 1
    bound = absolute(splat(query[0]) - load(candidates, 0)) + absolute(splat(query[-1]) - load(candidates, last))
    for j in range(1, last):
        c = load(candidates, j)
        bound = bound + absolute(c - minimum(maximum(c, low), high))
    return bound


@kernel
def _offer(distances: Any, indices: Any, distance: Any, index: int) -> None:
    """Put a candidate in the max-heap of the nearest so far, if it beats the root. Ties go to the lower index."""
    if (distance, index) >= (distances[0], indices[0]):
        return
    at = 0
    while 2 * at + 1 < len(distances):
        child = 2 * at + 1
        if child + 1 < len(distances) and (distances[child + 1], indices[child + 1]) > (
            distances[child],
            indices[child],
        ):
            child += 1
        if (distances[child], indices[child]) <= (distance, index):
            break
        distances[at], indices[at], at = distances[child], indices[child], child
    distances[at], indices[at] = distance, index


@kernel
def nearest(queries: Any, keys: Any, units: Any, candidates: Any, distances: Any, indices: Any) -> None:
    """Fill each query's heap with its nearest candidates from other units, exactly as a full scan would.

    Blocks are visited in order of their lower bound. A block is dropped as soon as, in every lane, the
    sensors done plus the bounds of the rest exceed the worst neighbour kept.
    """
    blocks, block_keys, owners = candidates
    sensors, points = blocks.shape[1:3]
    weights, bounds = np.empty((sensors, WIDTH), np.float32), np.empty((sensors + 1, WIDTH), np.float32)
    row, lanes = np.empty((points, WIDTH), np.float32), np.empty(WIDTH, np.float32)
    low, high = np.empty((len(queries), sensors), np.float32), np.empty((len(queries), sensors), np.float32)
    for q in range(len(queries)):
        for u in range(sensors):
            low[q, u], high[q, u] = queries[q, u].min(), queries[q, u].max()
    least = np.empty((len(queries), len(blocks)), np.float32)
    for b in range(len(blocks)):  # blocks outermost, so that each is read from memory once
        for q in range(len(queries)):
            scale = _bound_block(queries[q], keys[q], low[q], high[q], blocks[b], block_keys[b], weights, bounds)
            store(lanes, 0, load(bounds, 0) * scale)
            least[q, b] = lanes.min()
    for q in range(len(queries)):
        for b in np.argsort(least[q]):
            limit = distances[q, 0] * _SLACK
            if least[q, b] > limit:
                break
            scale = _bound_block(queries[q], keys[q], low[q], high[q], blocks[b], block_keys[b], weights, bounds)
            store(lanes, 0, splat(0))
            for u in range(sensors):
                _warp(queries[q, u], blocks[b, u], row)
                add_to(lanes, 0, load(weights, u) * load(row, points - 1))
                if not any_at_most((load(lanes, 0) + load(bounds, u + 1)) * scale, splat(limit)):
                    break
            else:
                store(lanes, 0, load(lanes, 0) * scale)
                for n in range(b * WIDTH, min((b + 1) * WIDTH, len(owners))):
                    if lanes[n % WIDTH] <= limit and owners[n] != units[q]:
                        _offer(distances[q], indices[q], lanes[n % WIDTH], n)


@inlined
def _bound_block(
    query: Any, keys: Any, low: Any, high: Any, block: Any, block_keys: Any, weights: Any, bounds: Any
) -> Any:
    """Fill `weights`, and `bounds[u]` with the weighted lower bound of sensors u and later; return their divisor."""
    scale, rest = _weigh(keys, block_keys, weights), splat(0)
    store(bounds, len(query), rest)
    for u in range(len(query) - 1, -1, -1):
        rest = fma(load(weights, u), _lower_bound(query[u], splat(low[u]), splat(high[u]), block[u]), rest)
        store(bounds, u, rest)
    return scale
