"""What is known about one point (L, M)."""

import math
from dataclasses import dataclass

_ROUNDING_MSE = 1 / 12  # The error of a life that is known only to the nearest step.


@dataclass(frozen=True)
class Evaluation:
    """The three measures of one window length L and neighbour count M. An objective returns it.

    Args:
        mse: The mean squared error of remaining life on the validation units, in the fleet's unit of time, squared.
        aic: Akaike's information criterion (Eq. 28), which grows with L, M and the error. Lower is better.
        dtw_similarity: How alike the queries and their neighbours are, from above 0 up to 1 for exact matches.
        diverged: Whether training diverged. If so, `mse` is that of always predicting 0.
        score: The mean Score of a validation case (Eq. 35), which punishes a late prediction more than an early one. 0
            is best. Errors count in sampling steps. An objective of your own may leave it out.
    """

    mse: float
    aic: float
    dtw_similarity: float
    diverged: bool = False
    score: float | None = None


def aic(n_parameters: int, n_sensors: int, window: int, n_neighbors: int, mse: float) -> float:
    """Compute Akaike's information criterion (Eq. 28).

    Args:
        n_parameters: The network's size.
        n_sensors: The sensors that it reads.
        window: L, in sampling steps.
        n_neighbors: M.
        mse: In squared sampling steps. It counts as at least 1/12, so that a larger L or M never looks cheaper.

    Returns:
        2 · parameters + sensors · L · M · (ln(2π · mse) + 1).
    """
    n_readings = n_sensors * window * n_neighbors
    cost_per_reading = math.log(2 * math.pi * max(mse, _ROUNDING_MSE)) + 1
    return 2 * n_parameters + n_readings * cost_per_reading
