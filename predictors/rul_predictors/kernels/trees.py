"""Growing extremely randomised regression trees. `loops.run_trees` predicts with them.

A forest is four arrays. Its nodes lie in depth-first order, tree after tree.

    roots    Each tree's first node.
    feature  The feature that each node splits on.
    value    A split's threshold, or a leaf's prediction.
    skip     How many nodes on a split's right child lies, or 0 at a leaf. Its left child is the next node.
"""

import math

import numpy as np

from rul_predictors.kernels import lanes
from rul_predictors.kernels.lanes import WIDTH, fma, kernel, load, maximum, minimum, splat, store, where_less

_LEAST_GAIN = 1e-9  # Below this, the labels differ by rounding alone.
# The features are dealt into *groups*. A split is chosen within one group, whose features are all tried side by side.
_GROUP = 32
_LEAST_GROUPS = 8  # Where features are few, each is dealt into several groups.
_PARTS = _GROUP // WIDTH  # The `Lanes` in a group. So the trees are the same on every processor.
_SHARE_TRIED = 0.3  # Each split is the best of as many random ones as this share of the features, up to two groups.
_PLACES = 1024  # Drawing is slow, so the thresholds' places in their ranges come from a table with this many rows.


def grow_trees(
    features: np.ndarray, labels: np.ndarray, n_trees: int, least_leaf: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grow trees (Geurts, Ernst and Wehenkel, 2006). Each split is the best of a few that are drawn at random.

    Args:
        features: float32, shape (rows, features).
        labels: Shape (rows,).
        n_trees: How many trees.
        least_leaf: The fewest rows in a leaf.
        seed: Picks the splits.

    Returns:
        `roots`, `feature`, `value` and `skip`, and then the squared error that the splits on each feature took away.
    """
    rng = np.random.default_rng(seed)
    n_rows, n_features = features.shape
    tries = min(math.ceil(_SHARE_TRIED * n_features), 2 * _GROUP)
    size = min(tries, _GROUP)
    n_groups = max(_LEAST_GROUPS, math.ceil(n_features / size))
    deals = [rng.permutation(n_features) for _ in range(math.ceil(n_groups * size / n_features))]
    groups = np.zeros((n_groups, _GROUP), np.int16)  # The places beyond a group's size are never chosen.
    groups[:, :size] = np.concatenate(deals)[: n_groups * size].reshape(n_groups, size)
    table = lanes.zeros(n_groups, n_rows, _PARTS).reshape(n_groups, n_rows, _GROUP)
    for group, own_table in zip(groups, table, strict=True):
        features.take(group, axis=1, out=own_table, mode="clip")  # The default mode would write through a buffer.

    places = rng.random((_PLACES, _GROUP), np.float32)
    labels = labels.astype(np.float32)
    roots, column, value, skip, gains = _grow(table, labels, places, n_trees, tries, least_leaf, seed)
    return roots, groups.ravel()[column], value, skip, np.bincount(groups.ravel(), weights=gains)


@kernel
def _grow(
    table: np.ndarray, labels: np.ndarray, places: np.ndarray, n_trees: int, tries: int, least_leaf: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Do the work of `grow_trees` on a table of shape (groups, rows, _GROUP). A *column* is a place in a group."""
    np.random.seed(seed)  # noqa: NPY002 (in numba this seeds a generator of this thread's own, not NumPy's)
    most_nodes = n_trees * 2 * (len(labels) // least_leaf + 1)
    roots = np.zeros(n_trees, np.int64)
    column = np.zeros(most_nodes, np.int16)
    value = np.zeros(most_nodes, np.float32)
    skip = np.zeros(most_nodes, np.int16)
    gains = np.zeros(len(table) * _GROUP)

    rows = np.arange(len(labels), dtype=np.uint32)  # Each node owns a stretch of these, which its split puts in order.
    spare_rows = np.empty_like(rows)
    errors = np.empty(len(rows), np.float32)
    spare = np.empty((2, _GROUP), np.float32)
    node = 0
    for tree in range(n_trees):
        roots[tree] = node
        waiting = [(0, len(rows), -1)]  # The start and stop of a stretch, and the node whose right child it is.
        while waiting:
            start, stop, parent = waiting.pop()
            if parent >= 0:
                skip[parent] = node - parent
            own_rows = rows[start:stop]
            value[node] = _centre(labels, own_rows, errors)
            if len(own_rows) >= 2 * least_leaf:
                best_column, threshold, gain = _best_split(table, own_rows, errors, places, tries, least_leaf, spare)
                if gain > _LEAST_GAIN:
                    column[node] = best_column
                    value[node] = threshold
                    gains[best_column] += gain
                    values = table[best_column // _GROUP, :, best_column % _GROUP]
                    middle = start + _partition(values, threshold, own_rows, spare_rows)
                    waiting.append((middle, stop, node))
                    waiting.append((start, middle, -1))
            node += 1
    return roots, column[:node].copy(), value[:node].copy(), skip[:node].copy(), gains


@kernel
def _centre(labels: np.ndarray, rows: np.ndarray, errors: np.ndarray) -> float:
    """Return the mean label of some rows, and write each one's difference from it at the start of `errors`."""
    total = 0.0
    for row in rows:
        total += labels[row]
    mean = total / len(rows)
    for n, row in enumerate(rows):
        errors[n] = labels[row] - mean
    return mean


@kernel
def _best_split(
    table: np.ndarray,
    rows: np.ndarray,
    errors: np.ndarray,
    places: np.ndarray,
    tries: int,
    least_leaf: int,
    spare: np.ndarray,
) -> tuple[int, np.float32, np.float32]:
    """Return the column, the threshold and the fall in squared error of the best of some random splits."""
    thresholds, gains = spare[0], spare[1]
    best_column, best_threshold, best_gain = 0, np.float32(0), np.float32(0)
    for tried in range(0, tries, _GROUP):
        group, place = np.random.randint(len(table)), np.random.randint(_PLACES)  # noqa: NPY002
        _try_splits(table[group], rows, errors, places[place], least_leaf, thresholds, gains)
        for n in range(min(tries - tried, _GROUP)):
            if gains[n] > best_gain:
                best_column, best_threshold, best_gain = group * _GROUP + n, thresholds[n], gains[n]
    return best_column, best_threshold, best_gain


@kernel
def _try_splits(
    group: np.ndarray,
    rows: np.ndarray,
    errors: np.ndarray,
    places: np.ndarray,
    least_leaf: int,
    thresholds: np.ndarray,
    gains: np.ndarray,
) -> None:
    """Write a threshold for each of a group's features, and the fall in squared error of a split there."""
    zero, one, count = splat(0), splat(1), splat(len(rows))
    for part in range(_PARTS):
        low = high = load(group, rows[0] * _PARTS + part)
        for row in rows:
            values = load(group, row * _PARTS + part)
            low, high = minimum(low, values), maximum(high, values)
        threshold = fma(load(places, part), high - low, low)

        right_count = right_error = zero
        for n, row in enumerate(rows):
            goes_right = where_less(threshold, load(group, row * _PARTS + part), one, zero)
            right_count = right_count + goes_right
            right_error = fma(goes_right, splat(errors[n]), right_error)

        left_count = count - right_count
        gain = right_error * right_error * count / (left_count * right_count)
        store(thresholds, part, threshold)
        store(gains, part, where_less(minimum(left_count, right_count), splat(least_leaf), zero, gain))


@kernel
def _partition(column: np.ndarray, threshold: np.float32, rows: np.ndarray, right_rows: np.ndarray) -> int:
    """Move the rows that go left to the front, and return how many they are."""
    left = right = 0
    for row in rows:
        # Writing each row to both sides spares a branch that the processor could not foresee.
        rows[left] = right_rows[right] = row
        goes_left = column[row] <= threshold
        left += goes_left
        right += 1 - goes_left
    rows[left:] = right_rows[:right]
    return left
