"""What a model of format 1 stores in place of a survival curve: an interval at one level."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class FixedIntervals:
    """How far the true remaining life may lie from a prediction, as a function of the prediction.

    Attributes:
        predicted: The *knots*: rising predicted values, in sampling steps. Shape (knots,).
        below: How far the interval reaches below each, in sampling steps. Shape (knots,).
        above: How far it reaches above each. Shape (knots,).
    """

    predicted: np.ndarray
    below: np.ndarray
    above: np.ndarray

    def bounds(self, predicted: np.ndarray, cap: float) -> np.ndarray:
        """Put intervals around predictions. Beyond the last knot, an interval grows in proportion to the prediction.

        Args:
            predicted: In sampling steps. Shape (N,).
            cap: In sampling steps, or infinity.

        Returns:
            The predictions, the lower bounds and the upper bounds, all from 0 to the cap. Shape (3, N).
        """
        predicted = np.clip(predicted, 0, cap)
        growth = np.maximum(1, predicted / max(self.predicted[-1], 1))
        below = np.interp(predicted, self.predicted, self.below) * growth
        above = np.interp(predicted, self.predicted, self.above) * growth
        return np.clip([predicted, predicted - below, predicted + above], 0, cap)


@dataclass(frozen=True)
class StoredIntervals:
    """The two sets of intervals that such a model has.

    Attributes:
        usual: For a unit whose log begins when it was new.
        late: For one whose log begins in mid-life.
    """

    usual: FixedIntervals
    late: FixedIntervals

    def bounds(self, predicted: np.ndarray, began_late: np.ndarray, cap: float) -> np.ndarray:
        """Put intervals around predictions.

        Args:
            predicted: In sampling steps. Shape (N,).
            began_late: Whether each log begins in mid-life. Shape (N,).
            cap: In sampling steps, or infinity.

        Returns:
            As from `FixedIntervals.bounds`.
        """
        return np.where(began_late, self.late.bounds(predicted, cap), self.usual.bounds(predicted, cap))
