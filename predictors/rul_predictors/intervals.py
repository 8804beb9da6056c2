"""Conformal prediction intervals, from the errors on held-out units."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_BINS = 12


@dataclass(frozen=True)
class Calibration:
    """How far below and above a prediction the truth may lie, as a function of the prediction. All in steps."""

    predicted: np.ndarray
    below: np.ndarray
    above: np.ndarray

    @classmethod
    def fit(cls, predicted: np.ndarray, truth: np.ndarray, units: np.ndarray, cap: float, level: float) -> Self:
        """The errors' quantiles near each predicted value give the shape; one conformal factor then sets the size.

        Rows of one unit are not independent, so each unit has the same weight, and the finite-sample
        correction counts units.
        """
        predicted = np.clip(predicted, 0, cap)
        errors, weights = truth - predicted, 1 / np.bincount(units)[units]
        knots = np.linspace(0, np.quantile(predicted, 0.99), _BINS + 1)
        tail, reach = (1 - level) / 2, []
        for knot in knots:
            distance = np.abs(predicted - knot)
            near = distance <= max(knots[1] * 0.75, np.sort(distance)[: max(30, len(errors) // 50)][-1])
            reach.append(_shortest(errors[near], weights[near], knot, cap, tail))
        floor = 0.002 * max(knots[-1], 1)
        shape = cls(knots, *np.maximum(np.transpose(reach), floor))
        below, above = shape._reach(predicted)
        scores = np.maximum(-errors / below, errors / above)
        factor = _quantile(scores, weights, min(level * (1 + 1 / len(np.unique(units))), 1 - tail / 4))
        return cls(knots, shape.below * factor, shape.above * factor)

    def _reach(self, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        growth = np.maximum(1, predicted / max(self.predicted[-1], 1))  # beyond the last knot, in proportion
        below, above = (np.interp(predicted, self.predicted, side) * growth for side in (self.below, self.above))
        return below, above

    def bounds(self, predicted: np.ndarray, cap: float) -> np.ndarray:
        """(3, N): the prediction, and its lower and upper bounds, all within [0, cap]."""
        predicted = np.clip(predicted, 0, cap)
        below, above = self._reach(predicted)
        return np.clip([predicted, predicted - below, predicted + above], 0, cap)


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    return float(values[order][min(int(np.searchsorted(shares, share)), len(values) - 1)])


def _shortest(errors: np.ndarray, weights: np.ndarray, knot: float, cap: float, tail: float) -> tuple[float, float]:
    """The reach below and above. An interval that ends at the cap cannot miss there, so it spends both tails below."""
    above = _quantile(errors, weights, 1 - tail)
    return -_quantile(errors, weights, tail * (2 if knot + above >= cap else 1)), above
