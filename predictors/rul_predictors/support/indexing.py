"""Taking a part of a long array."""

import numpy as np


def spread_evenly(items: np.ndarray, most: int) -> np.ndarray:
    """Thin an array to evenly spaced items, from its first to its last.

    Args:
        items: The array, shape (N,).
        most: How many to keep.

    Returns:
        Shape (min(N, most),), in the same order.
    """
    if len(items) <= most:
        return items
    positions = np.linspace(0, len(items) - 1, most).round().astype(int)
    return items[positions]


def chunks(count: int, size: int) -> list[slice]:
    """Cut `range(count)` into consecutive slices.

    Args:
        count: The number of items.
        size: The items in each slice. The last may have fewer.

    Returns:
        The slices, in order.
    """
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def every_nth(length: int, wanted: int) -> slice:
    """Thin a long column to about a given size. The stride is odd, so that rows which alternate are not half missed.

    Args:
        length: Its number of rows.
        wanted: About how many to keep.

    Returns:
        The slice that does so.
    """
    stride = length // wanted
    return slice(0, length, stride if stride % 2 else stride + 1)


def latest_marked(marked: np.ndarray) -> np.ndarray:
    """Find, for each row, the latest marked row up to it.

    Args:
        marked: Booleans, shape (rows,).

    Returns:
        Shape (rows,). It is -1 before the first marked row.
    """
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))
