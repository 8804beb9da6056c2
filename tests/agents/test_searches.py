from itertools import islice

import numpy as np
import pytest

from rul_agents.searches import gaussian_process_search, tpe_search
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


@pytest.mark.parametrize("search", [tpe_search, gaussian_process_search])
def test_a_rival_follows_the_objective_within_eight_evaluations(search):
    def mean_window(best_window):
        searches = [list(islice(search(Slope(best_window), seed), 8)) for seed in range(10)]
        return np.mean([window for points in searches for window, _ in points])

    # A search that is still in its random start tries the same points on both.
    assert mean_window(150) > mean_window(10) + 10
