"""Sharing machines out among the folds of a cross-validation."""

import numpy as np


def deal_into_folds(has_failed: np.ndarray, rows: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Give each fold a like share of the failures, and of short and long histories.

    Args:
        has_failed: Whether each machine has ever failed. Shape (machines,).
        rows: Each machine's number of rows. Shape (machines,).
        count: The number of folds. There are fewer if fewer machines have failed.
        seed: Picks the split.

    Returns:
        Each machine's fold, from 0. Shape (machines,).
    """
    count = min(count, int(has_failed.sum()))
    rng = np.random.default_rng(seed)

    # Line the machines up: failed before running, then short before long, with ties in random order.
    order = np.lexsort((rng.random(len(rows)), rows, ~has_failed))
    place_in_line = np.argsort(order)

    # Deal them out like cards. Each round gives one machine to each fold, in a new random order.
    rounds = np.tile(np.arange(count), (len(rows) // count + 1, 1))
    dealt = rng.permuted(rounds, axis=1).ravel()
    return dealt[place_in_line]
