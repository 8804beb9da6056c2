"""The values of L and M that are worth trying on a fleet."""

import numpy as np

from rul_predictors.data.fleet import Fleet
from rul_predictors.settings import check_whole

MAX_VALUE = 10_000_000
_NEIGHBORS = (2, 3, 5, 8, 12, 20, 30, 50, 75, 100, 150, 250, 400)


def window_choices(fleet: Fleet) -> tuple[int, ...]:
    """About 30 lengths, in round steps, up to at least 70% of the median life: 10, 15 ... 150 for FD001."""
    round_steps = np.outer(10 ** np.arange(8), [1, 2, 3, 5, 7]).ravel()
    step = int(round_steps[np.argmin(np.abs(np.log(round_steps * 40 / fleet.life)))])
    top = max(3, min(max(30, round(0.7 * fleet.life / step)), int(fleet.life / step)))
    return tuple(range(2 * step, top * step + 1, step))


def neighbor_choices(fleet: Fleet) -> tuple[int, ...]:
    """Roughly geometric, up to a tenth of the rows."""
    return tuple(m for m in _NEIGHBORS if m <= max(3, len(fleet.time) / 10))


def default_point(fleet: Fleet) -> tuple[int, int]:
    """(L, M) where nothing is tuned: the paper's (75, 150) on FD001, and the same share of life elsewhere."""
    windows = window_choices(fleet)
    return windows[max(0, len(windows) // 2 - 1)], min(150, neighbor_choices(fleet)[-1])


def check_point(fleet: Fleet, window: int | None, n_neighbors: int | None) -> tuple[int, int]:
    """(L, M) as plain integers, with the default for either that is None."""
    usual = default_point(fleet)
    return (
        check_whole("window", usual[0] if window is None else window, 2, MAX_VALUE),
        check_whole("n_neighbors", usual[1] if n_neighbors is None else n_neighbors, 1, MAX_VALUE),
    )
