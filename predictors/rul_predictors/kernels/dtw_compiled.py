"""The CPU kernels of dynamic time warping (DTW).

A *curve* is one sensor of one window. The DTW distance between two curves is the last cell of a table, in which

    table[i, j] = |query[i] - candidate[j]| + min(table[i - 1, j - 1], table[i - 1, j], table[i, j - 1]).

One query is compared with a block of `WIDTH` candidates at once, one in each lane.
"""

from typing import NamedTuple

import numpy as np

from rul_predictors.kernels.lanes import (
    WIDTH,
    Lanes,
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

# Bounds and distances round differently. We prune only beyond this factor, so that no true neighbour is lost.
_SLACK = np.float32(1.0001)
NO_ENTRY = 0x7F800000 << 32  # An infinite distance, at position 0.


class Queries(NamedTuple):
    """The windows whose neighbours are sought."""

    curves: np.ndarray  # (Q, sensors, points)
    keys: np.ndarray  # (Q, sensors, key size)
    stages: np.ndarray  # (Q,)
    units: np.ndarray  # (Q,)


class Candidates(NamedTuple):
    """The windows that are searched."""

    blocks: np.ndarray  # (blocks, sensors, points, WIDTH)
    keys: np.ndarray  # (blocks, sensors, key size, WIDTH)
    stages: np.ndarray  # (blocks, WIDTH)
    units: np.ndarray  # (N,)
    positions: np.ndarray  # (N,), where each stood before they were put in order of their stage


@inlined
def _cell(query: Lanes, candidate: Lanes, diagonal: Lanes, above: Lanes, left: Lanes) -> Lanes:
    return absolute(query - candidate) + minimum(minimum(diagonal, left), above)


@kernel
def _fill_table(query: np.ndarray, candidates: np.ndarray, row: np.ndarray) -> None:
    """Work down the table of a curve (points,) and a block's curves (points, WIDTH). Its last row is left in `row`."""
    infinite = splat(np.inf)
    for j in range(len(candidates)):
        store(row, j, infinite)

    # Each cell waits for the one to its left. Filling four rows in one pass gives the processor work meanwhile.
    rows_in_fours = len(query) // 4 * 4
    for i in range(0, rows_in_fours, 4):
        query0 = splat(query[i])
        query1 = splat(query[i + 1])
        query2 = splat(query[i + 2])
        query3 = splat(query[i + 3])
        diagonal = splat(0 if i == 0 else np.inf)
        left0 = left1 = left2 = left3 = infinite
        for j in range(len(candidates)):
            candidate = load(candidates, j)
            above = load(row, j)
            cell0 = _cell(query0, candidate, diagonal, above, left0)
            cell1 = _cell(query1, candidate, left0, cell0, left1)
            cell2 = _cell(query2, candidate, left1, cell1, left2)
            cell3 = _cell(query3, candidate, left2, cell2, left3)
            store(row, j, cell3)
            diagonal = above
            left0, left1, left2, left3 = cell0, cell1, cell2, cell3

    for i in range(rows_in_fours, len(query)):
        point = splat(query[i])
        diagonal = splat(0 if i == 0 else np.inf)
        left = infinite
        for j in range(len(candidates)):
            above = load(row, j)
            left = _cell(point, load(candidates, j), diagonal, above, left)
            store(row, j, left)
            diagonal = above


@kernel
def scan(queries: np.ndarray, blocks: np.ndarray, weights: np.ndarray, distances: np.ndarray, first: int) -> None:
    """Compute the weighted distance from every query to each candidate in some blocks.

    Args:
        queries: Shape (Q, sensors, points).
        blocks: Shape (blocks, sensors, other points, WIDTH).
        weights: For all the candidates. Shape (Q, N, sensors).
        distances: Zeros, which the results are added to. Shape (Q, N).
        first: The position, among all N, of these blocks' first candidate.
    """
    points = blocks.shape[2]
    row = np.empty((points, WIDTH), np.float32)
    for block in range(len(blocks)):
        start = first + block * WIDTH
        lanes_used = min(WIDTH, distances.shape[1] - start)
        for query in range(len(queries)):
            for sensor in range(queries.shape[1]):
                _fill_table(queries[query, sensor], blocks[block, sensor], row)
                for lane in range(lanes_used):
                    weight = weights[query, start + lane, sensor]
                    distances[query, start + lane] += weight * row[points - 1, lane]


@inlined
def _fill_weights(query_keys: np.ndarray, block_keys: np.ndarray, weights: np.ndarray) -> Lanes:
    """Put the numerators of Eq. 21's softmax in `weights` (sensors, WIDTH), and return 1 over its denominator.

    This repeats `sensor_weights` in `similarity/attention.py`. Keys are bounded there, so `exp` cannot overflow.
    """
    sensors, key_size = query_keys.shape
    denominator = splat(0)
    for sensor in range(sensors):
        score = splat(0)
        for k in range(key_size):
            score = fma(splat(query_keys[sensor, k]), load(block_keys, sensor * key_size + k), score)
        numerator = exp(score)
        store(weights, sensor, numerator)
        denominator = denominator + numerator
    return splat(1) / denominator


@inlined
def _lower_bound(query: np.ndarray, low: Lanes, high: Lanes, candidates: np.ndarray) -> Lanes:
    """Bound the distance from a curve, whose values lie from `low` to `high`, to a block's curves.

    Every warping path pairs the two first points, and the two last. It pairs each other point of the candidate with
    some point of the query, which costs at least that point's distance from the query's range.
    """
    last = len(candidates) - 1
    first_pair = absolute(splat(query[0]) - load(candidates, 0))
    last_pair = absolute(splat(query[-1]) - load(candidates, last))
    bound = first_pair + last_pair
    for j in range(1, last):
        candidate = load(candidates, j)
        nearest_in_range = minimum(maximum(candidate, low), high)
        bound = bound + absolute(candidate - nearest_in_range)
    return bound


@inlined
def _fill_bounds(
    query: np.ndarray, query_range: np.ndarray, block: np.ndarray, weights: np.ndarray, bounds: np.ndarray
) -> None:
    """Set `bounds[s]` to the weighted sum of the lower bounds of sensor s and all later ones."""
    sensors = len(query)
    rest = splat(0)
    store(bounds, sensors, rest)
    for sensor in range(sensors - 1, -1, -1):
        low = splat(query_range[sensor, 0])
        high = splat(query_range[sensor, 1])
        bound = _lower_bound(query[sensor], low, high, block[sensor])
        rest = fma(load(weights, sensor), bound, rest)
        store(bounds, sensor, rest)


@kernel
def _ranges(curves: np.ndarray) -> np.ndarray:
    """Return the lowest and highest value of each curve. Shape (Q, sensors, 2)."""
    queries, sensors, _ = curves.shape
    ranges = np.empty((queries, sensors, 2), np.float32)
    for query in range(queries):
        for sensor in range(sensors):
            ranges[query, sensor, 0] = curves[query, sensor].min()
            ranges[query, sensor, 1] = curves[query, sensor].max()
    return ranges


@kernel
def _least_bounds(queries: Queries, ranges: np.ndarray, candidates: Candidates) -> np.ndarray:
    """Return, for each query and block, a distance that no candidate in the block is below. Shape (Q, blocks)."""
    curves, query_keys, query_stages, _ = queries
    blocks, block_keys, block_stages, _, _ = candidates
    sensors = curves.shape[1]
    weights = np.empty((sensors, WIDTH), np.float32)
    bounds = np.empty((sensors + 1, WIDTH), np.float32)
    by_lane = np.empty(WIDTH, np.float32)
    least = np.empty((len(curves), len(blocks)), np.float32)
    for block in range(len(blocks)):  # Blocks are outermost, so that each is read from memory once.
        for query in range(len(curves)):
            normaliser = _fill_weights(query_keys[query], block_keys[block], weights)
            _fill_bounds(curves[query], ranges[query], blocks[block], weights, bounds)
            stage_gap = absolute(splat(query_stages[query]) - load(block_stages, block))
            store(by_lane, 0, fma(load(bounds, 0), normaliser, stage_gap))
            least[query, block] = by_lane.min()
    return least


@inlined
def _entry(distance_bits: int, position: int) -> np.int64:
    """Pack a candidate into one integer that sorts by its distance, and then by its position."""
    return (np.int64(distance_bits) << 32) | position


@kernel
def _keep_nearest(entries: np.ndarray, filled: int, count: int) -> np.float32:
    """Move the `count` nearest of the first `filled` entries to the front, and return the farthest one's distance."""
    entries[:filled] = np.partition(entries[:filled], count - 1)
    return np.uint32(entries[count - 1] >> 32).view(np.float32)


@kernel
def nearest(queries: Queries, candidates: Candidates, count: int, entries: np.ndarray) -> None:
    """Find each query's nearest candidates from other units, exactly as a full scan would.

    Blocks are visited from the least lower bound up. A block is abandoned as soon as, in every lane, the sensors done
    so far and the bounds of the rest add up to more than the farthest neighbour kept. Nearer candidates are gathered
    until their row is full, and only then thinned out, which is much quicker than keeping a heap.

    Args:
        queries: Q windows.
        candidates: The windows to search.
        count: How many to find for each query.
        entries: Filled with `NO_ENTRY`, and wider than `count` by at least `WIDTH`. Each query's nearest end up among
            the least in its row, as `_entry` packs them. Shape (Q, width).
    """
    curves, query_keys, query_stages, query_units = queries
    blocks, block_keys, block_stages, candidate_units, positions = candidates
    _, sensors, points, _ = blocks.shape
    weights = np.empty((sensors, WIDTH), np.float32)
    bounds = np.empty((sensors + 1, WIDTH), np.float32)
    row = np.empty((points, WIDTH), np.float32)
    totals = np.empty(WIDTH, np.float32)
    bits_of_totals = totals.view(np.uint32)  # These sort as the distances do, since none is negative.

    ranges = _ranges(curves)
    least = _least_bounds(queries, ranges, candidates)
    for query in range(len(curves)):
        filled, limit = 0, np.float32(np.inf)
        for block in np.argsort(least[query]):
            if filled + WIDTH > entries.shape[1] or (filled >= count and limit == np.inf):
                limit = _keep_nearest(entries[query], filled, count) * _SLACK
                entries[query, count:filled] = NO_ENTRY
                filled = count
            if least[query, block] > limit:
                break  # Every later block has a higher bound still.

            normaliser = _fill_weights(query_keys[query], block_keys[block], weights)
            _fill_bounds(curves[query], ranges[query], blocks[block], weights, bounds)
            stage_gap = absolute(splat(query_stages[query]) - load(block_stages, block))
            store(totals, 0, splat(0))
            abandoned = False
            for sensor in range(sensors):
                _fill_table(curves[query, sensor], blocks[block, sensor], row)
                add_to(totals, 0, load(weights, sensor) * load(row, points - 1))
                best_case = fma(load(totals, 0) + load(bounds, sensor + 1), normaliser, stage_gap)
                if not any_at_most(best_case, splat(limit)):
                    abandoned = True
                    break
            if abandoned:
                continue

            store(totals, 0, fma(load(totals, 0), normaliser, stage_gap))
            start = block * WIDTH
            for lane in range(min(WIDTH, len(candidate_units) - start)):
                if totals[lane] <= limit and candidate_units[start + lane] != query_units[query]:
                    entries[query, filled] = _entry(bits_of_totals[lane], positions[start + lane])
                    filled += 1
