"""Conformal prediction intervals, from the errors on held-out units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_KNOTS = 13  # The predicted values at which the errors are measured.
_MIN_NEARBY = 30  # The fewest errors that a knot's quantiles may rest on.


@dataclass(frozen=True)
class Calibration:
    """How far the true remaining life may lie from a prediction, as a function of the prediction.

    Attributes:
        predicted: The *knots*: rising predicted values, in sampling steps. Shape (knots,).
        below: How far the interval reaches below each, in sampling steps. Shape (knots,).
        above: How far it reaches above each. Shape (knots,).
    """

    predicted: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def fit(cls, predicted: np.ndarray, truth: np.ndarray, units: np.ndarray, cap: float, level: float) -> Self:
        """Learn the intervals. The errors near each knot give their shape, and one conformal factor gives their size.

        The rows of one unit are not independent. So each unit has the same weight, and the correction for a finite
        sample counts units.

        Args:
            predicted: Out-of-fold predictions, in sampling steps. Shape (N,).
            truth: The true remaining life, in sampling steps and at most the cap. Shape (N,).
            units: Each prediction's unit, as a whole number. Shape (N,).
            cap: In sampling steps, or infinity.
            level: The share of true values to cover.

        Returns:
            The calibration.
        """
        predicted = np.clip(predicted, 0, cap)
        errors = truth - predicted
        rows_of_unit = np.bincount(units)
        weights = 1 / rows_of_unit[units]
        tail = (1 - level) / 2

        knots = np.linspace(0, np.quantile(predicted, 0.99), _KNOTS)
        below = np.empty(_KNOTS)
        above = np.empty(_KNOTS)
        for n, knot in enumerate(knots):
            near = _near(predicted, knot, spacing=knots[1])
            above[n] = _weighted_quantile(errors[near], weights[near], 1 - tail)
            # An interval that ends at the cap cannot miss there, so all its misses may fall below it.
            lower_tail = 2 * tail if knot + above[n] >= cap else tail
            below[n] = -_weighted_quantile(errors[near], weights[near], lower_tail)
        least_reach = 0.002 * max(knots[-1], 1)
        shape = cls(predicted=knots, below=np.maximum(below, least_reach), above=np.maximum(above, least_reach))

        # For each error, the factor by which that shape would have to grow to cover it.
        reach_below, reach_above = shape._reach(predicted)
        factors_needed = np.maximum(-errors / reach_below, errors / reach_above)
        corrected_level = level * (1 + 1 / len(np.unique(units)))
        corrected_level = min(corrected_level, 1 - tail / 4)  # With few units it would pass 1.
        factor = _weighted_quantile(factors_needed, weights, corrected_level)
        return cls(predicted=knots, below=shape.below * factor, above=shape.above * factor)

    def bounds(self, predicted: np.ndarray, cap: float) -> np.ndarray:
        """Put intervals around predictions.

        Args:
            predicted: In sampling steps. Shape (N,).
            cap: In sampling steps, or infinity.

        Returns:
            The predictions, the lower bounds and the upper bounds, all from 0 to the cap. Shape (3, N).
        """
        predicted = np.clip(predicted, 0, cap)
        below, above = self._reach(predicted)
        return np.clip([predicted, predicted - below, predicted + above], 0, cap)

    def _reach(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Interpolate between the knots. Beyond the last, an interval grows in proportion to the prediction."""
        last_knot = max(self.predicted[-1], 1)
        growth = np.maximum(1, predicted / last_knot)
        below = np.interp(predicted, self.predicted, self.below) * growth
        above = np.interp(predicted, self.predicted, self.above) * growth
        return below, above


def _near(predicted: np.ndarray, knot: float, spacing: float) -> np.ndarray:
    """Mark the predictions near a knot, looking further where they are sparse."""
    distances = np.abs(predicted - knot)
    enough = max(_MIN_NEARBY, len(predicted) // 50)
    radius_for_enough = np.sort(distances)[:enough][-1]
    return distances <= max(0.75 * spacing, radius_for_enough)


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    running_share = np.cumsum(weights[order]) / weights.sum()
    position = min(int(np.searchsorted(running_share, share)), len(values) - 1)
    return float(values[order[position]])
