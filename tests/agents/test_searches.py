from itertools import islice

import numpy as np

from rul_agents.searches import tpe_search
from rul_env import Evaluation
from rul_predictors.fleets import Lattice


class Slope:
    """An objective whose error falls towards one value of L."""

    lattice = Lattice.of(range(10, 151, 5), [5, 50])
    untuned = 80, 50

    def __init__(self, best_window):
        self.best_window = best_window

    def __call__(self, window, n_neighbors):
        return Evaluation(mse=10 + abs(window - self.best_window), aic=1, dtw_similarity=1)


def test_tpe_follows_the_objective_within_eight_evaluations():
    def mean_window(best_window):
        searches = [list(islice(tpe_search(Slope(best_window), seed), 8)) for seed in range(10)]
        return np.mean([window for points in searches for window, _ in points])

    # A search that is still in its random start tries the same points on both.
    assert mean_window(150) > mean_window(10) + 10
