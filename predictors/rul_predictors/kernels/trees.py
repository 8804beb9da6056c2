"""Growing extremely randomised regression trees, and predicting with them.

A forest is four arrays. Its nodes lie in depth-first order, tree after tree.

    roots    Each tree's first node.
    feature  The feature that each node splits on.
    value    A split's threshold, or a leaf's prediction.
    skip     How many nodes on a split's right child lies, or 0 at a leaf. Its left child is the next node.
"""

import numpy as np
from numba import njit

_LEAST_GAIN = 1e-9  # Below this, the labels differ by rounding alone.


# Bounds are checked because the arrays may come from a model file.
@njit(nogil=True, cache=True, boundscheck=True)
def run_trees(
    features: np.ndarray, roots: np.ndarray, feature: np.ndarray, value: np.ndarray, skip: np.ndarray
) -> np.ndarray:
    """Take each row down every tree.

    Args:
        features: Shape (rows, features).
        roots: Shape (trees,).
        feature: Shape (nodes,).
        value: Shape (nodes,).
        skip: Shape (nodes,).

    Returns:
        The leaf that each row reaches in each tree. Shape (trees, rows).
    """
    leaves = np.empty((len(roots), len(features)))
    for tree, root in enumerate(roots):
        for row in range(len(features)):
            node = root
            while skip[node] > 0:
                goes_left = features[row, feature[node]] <= value[node]
                node += 1 if goes_left else skip[node]
            leaves[tree, row] = value[node]
    return leaves


@njit(nogil=True, cache=True)
def grow_trees(
    columns: np.ndarray, labels: np.ndarray, rows: np.ndarray, n_trees: int, tries: int, least_leaf: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grow trees (Geurts, Ernst and Wehenkel, 2006). Each split is the best of a few that are drawn at random.

    Args:
        columns: The features. float32, shape (features, all rows).
        labels: float32, shape (all rows,).
        rows: The rows to grow on. uint32, shape (rows,).
        n_trees: How many trees.
        tries: The random splits to choose each one from.
        least_leaf: The fewest rows in a leaf.
        seed: Picks the splits.

    Returns:
        `roots`, `feature`, `value` and `skip`, and then the squared error that the splits on each feature took away.
    """
    np.random.seed(seed)  # noqa: NPY002 (in numba this seeds a generator of this thread's own, not NumPy's)
    most_nodes = n_trees * 2 * (len(rows) // least_leaf + 1)
    roots = np.zeros(n_trees, np.int64)
    feature = np.zeros(most_nodes, np.int16)
    value = np.zeros(most_nodes, np.float32)
    skip = np.zeros(most_nodes, np.int16)
    gains = np.zeros(len(columns))

    rows = rows.copy()  # Each node owns a stretch of these, which its split puts in order.
    spare_rows = np.empty_like(rows)
    errors = np.empty(len(rows), np.float32)
    spare_values = np.empty(len(rows), np.float32)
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
            best, threshold, gain = _best_split(columns, own_rows, errors, tries, least_leaf, spare_values)
            if gain > _LEAST_GAIN:
                feature[node] = best
                value[node] = threshold
                gains[best] += gain
                middle = start + _partition(columns[best], threshold, own_rows, spare_rows)
                waiting.append((middle, stop, node))
                waiting.append((start, middle, -1))
            node += 1
    return roots, feature[:node].copy(), value[:node].copy(), skip[:node].copy(), gains


@njit(nogil=True, cache=True)
def _centre(labels: np.ndarray, rows: np.ndarray, errors: np.ndarray) -> float:
    """Return the mean label of some rows, and write each one's difference from it at the start of `errors`."""
    total = 0.0
    for row in rows:
        total += labels[row]
    mean = total / len(rows)
    for n, row in enumerate(rows):
        errors[n] = labels[row] - mean
    return mean


@njit(nogil=True, cache=True, fastmath=True)
def _best_split(
    columns: np.ndarray, rows: np.ndarray, errors: np.ndarray, tries: int, least_leaf: int, values: np.ndarray
) -> tuple[int, np.float32, float]:
    """Return the feature, the threshold and the fall in squared error of the best of some random splits."""
    count = len(rows)
    best_feature, best_threshold, best_gain = 0, np.float32(0), 0.0
    if count < 2 * least_leaf:
        return best_feature, best_threshold, best_gain

    for _ in range(tries):
        # One draw gives both: its whole part is the feature, and its fraction places the threshold.
        draw = np.random.random() * len(columns)  # noqa: NPY002
        feature = int(draw)
        column = columns[feature]
        low = high = column[rows[0]]
        for n in range(count):
            values[n] = column[rows[n]]
            low = min(low, values[n])
            high = max(high, values[n])
        threshold = np.float32(low + (draw - feature) * (high - low))

        left_count = left_error = np.float32(0)
        for n in range(count):
            goes_left = np.float32(values[n] <= threshold)
            left_count += goes_left
            left_error += goes_left * errors[n]
        if least_leaf <= left_count <= count - least_leaf:
            gain = left_error**2 * count / (left_count * (count - left_count))
            if gain > best_gain:
                best_feature, best_threshold, best_gain = feature, threshold, gain
    return best_feature, best_threshold, best_gain


@njit(nogil=True, cache=True)
def _partition(column: np.ndarray, threshold: float, rows: np.ndarray, right_rows: np.ndarray) -> int:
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
