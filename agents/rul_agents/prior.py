"""What landscapes tend to look like, as a Gaussian process, and where that says a search should look next.

A point's *value* is -ln(-base reward), so a difference of 0.1 is about a tenth of the error. An evaluation is the sum
of the fleet's own value there and the *luck* of the training seed. Landscapes with two seeds tell the two apart.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

GRID = np.array(list(product(np.linspace(0, 1, 11), np.linspace(0, 1, 7))))
"""The positions (x, y) that a prior describes. Shape (G, 2)."""

# These were chosen by leaving out each training fleet of RULTuningBench-v0 in turn. Widths are along (x, y).
_SMOOTHING_WIDTHS = (0.1, 0.17)
_UNSEEN_SHARE, _UNSEEN_WIDTHS = 0.3, (0.25, 0.5)  # Of a fleet's variance, for shapes that no training fleet had.
_LUCK = {(1e-3, 1e-3): 0.4, (0.04, 0.5): 0.35, (0.2, 0.5): 0.25}  # Its shares: of one point, of one L, of a region.
_OPTIMISM = 1.0  # In standard deviations.
_LEAST_VARIANCE = 1e-6


def to_value(base_reward: np.ndarray) -> np.ndarray:
    """Turn base rewards into values.

    Args:
        base_reward: Under the default weights. Any shape.

    Returns:
        The same shape.
    """
    return -np.log(np.maximum(-base_reward, 1e-3))


def _closeness(widths: tuple[float, float]) -> np.ndarray:
    """Return a Gaussian kernel between all the positions. Shape (G, G)."""
    return np.exp(-0.5 * np.sum(((GRID[:, None] - GRID) / widths) ** 2, axis=2))


@dataclass(frozen=True)
class Prior:
    """The distribution of a new fleet's values at the G positions of `GRID`.

    Attributes:
        mean: Shape (G,).
        covariance: Among fleets. Shape (G, G).
        luck: The covariance among one fleet's training seeds. Shape (G, G).
    """

    mean: np.ndarray
    covariance: np.ndarray
    luck: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        """Learn from whole landscapes.

        Args:
            values: Shape (fleets, seeds, G), with at least two fleets and two seeds.

        Returns:
            The prior.
        """
        values = values - values.mean(axis=2, keepdims=True)
        among_fleets = np.cov(values.mean(axis=1), rowvar=False)
        smoothing = _closeness(_SMOOTHING_WIDTHS)
        smoothing /= smoothing.sum(axis=1, keepdims=True)
        seen = smoothing @ among_fleets @ smoothing.T
        unseen = among_fleets.diagonal().mean() * _closeness(_UNSEEN_WIDTHS)
        level = 1  # Only differences between a fleet's values matter, so their common level is left free.

        variance_of_luck = values.var(axis=1, ddof=1).mean() + _LEAST_VARIANCE
        return cls(
            mean=values.mean(axis=(0, 1)),
            covariance=(1 - _UNSEEN_SHARE) * seen + _UNSEEN_SHARE * unseen + level,
            luck=variance_of_luck * np.sum([share * _closeness(widths) for widths, share in _LUCK.items()], axis=0),
        )

    def next_position(self, positions: np.ndarray, values: np.ndarray, reach: float) -> np.ndarray:
        """Choose the untried position whose value may well be the highest, by its upper confidence bound.

        Args:
            positions: Those tried so far, with the current one last. Shape (N, 2).
            values: What was found there. Shape (N,).
            reach: How far a step can go along each axis.

        Returns:
            Shape (2,).
        """
        nearest = np.abs(positions[:, None] - GRID).sum(axis=2).argmin(axis=1)
        tried, first = np.unique(nearest, return_index=True)
        among_tried = (self.covariance + self.luck)[np.ix_(tried, tried)]
        weights = np.linalg.solve(among_tried, self.covariance[tried])
        expected = self.mean + (values[first] - self.mean[tried]) @ weights
        variance = self.covariance.diagonal() - np.sum(weights * self.covariance[tried], axis=0)

        promise = expected + _OPTIMISM * np.sqrt(np.maximum(variance, 0))
        promise[tried] = -np.inf
        promise[np.abs(GRID - positions[-1]).max(axis=1) > reach + 1e-4] = -np.inf
        return GRID[promise.argmax()]
