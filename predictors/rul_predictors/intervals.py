"""Conformal prediction intervals, from the errors on held-out units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_KNOTS = 13  # The predicted values at which the errors are measured.
_LAST_KNOT_QUANTILE = 0.99  # Not the largest prediction, since one wild value would leave most knots with no errors.
_MIN_REACH = 0.002  # As a share of the last knot. Errors are divided by the reach, so it must be above 0.

# A knot's quantiles rest on the errors within this many knot spacings of it. Where those are few, the range grows until
# it holds at least 30 errors, and a fiftieth of them all.
_NEARBY_SPACINGS = 0.75
_MIN_NEARBY = 30
_MIN_NEARBY_DIVISOR = 50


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
        sample counts units. With too few units, 10 at a level of 0.9, that correction is cut short, and the intervals
        may cover less than they should.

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

        knots = np.linspace(0, np.quantile(predicted, _LAST_KNOT_QUANTILE), _KNOTS)
        below = np.empty(_KNOTS)
        above = np.empty(_KNOTS)
        for n, knot in enumerate(knots):
            near = _near(predicted, knot, spacing=knots[1])
            above[n] = _weighted_quantile(errors[near], weights[near], 1 - tail)
            # An interval that ends at the cap cannot miss there, so all its misses may fall below it.
            lower_tail = 2 * tail if knot + above[n] >= cap else tail
            below[n] = -_weighted_quantile(errors[near], weights[near], lower_tail)
        least_reach = _MIN_REACH * max(knots[-1], 1)
        draft = cls(predicted=knots, below=np.maximum(below, least_reach), above=np.maximum(above, least_reach))

        # For each error, the factor by which that draft would have to grow to cover it.
        reach_below, reach_above = draft._reach(predicted)
        factors_needed = np.maximum(-errors / reach_below, errors / reach_above)
        corrected_level = level * (1 + 1 / len(np.unique(units)))
        # With few units that passes 1. It stops a little short, so that the one worst error does not set every width.
        corrected_level = min(corrected_level, 1 - tail / 4)
        factor = _weighted_quantile(factors_needed, weights, corrected_level)
        return cls(predicted=knots, below=draft.below * factor, above=draft.above * factor)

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
    enough = max(_MIN_NEARBY, len(predicted) // _MIN_NEARBY_DIVISOR)
    radius_for_enough = np.sort(distances)[:enough][-1]
    return distances <= max(_NEARBY_SPACINGS * spacing, radius_for_enough)


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    running_share = np.cumsum(weights[order]) / weights.sum()
    position = min(int(np.searchsorted(running_share, share)), len(values) - 1)
    return float(values[order[position]])
