"""What networks and trees are trained to predict, and the way back from it to remaining useful life (RUL)."""

from dataclasses import dataclass

import numpy as np

from rul_predictors.signals.scaled import ScaledFleet

# This share of the median life is added to every age. Otherwise a new unit would have all of its life left, however
# long that is, and its RUL could not be recovered.
HEAD_START = 0.2
_MAX_SHARE_LEFT = 0.95  # The RUL grows without bound as the share nears 1.
_MIN_SHARE_LEFT = -1  # Any share below 0 means that failure is overdue. This only keeps a wild output in bounds.


@dataclass(frozen=True)
class Target:
    """The value that is learnt in place of RUL.

    Attributes:
        by_age: If true, the target is twice the share of life left, 2 · RUL / (RUL + age + head start), which carries
            over between slow and fast units. If false, it is RUL / scale.
        scale: A typical RUL, in sampling steps.
    """

    by_age: bool
    scale: float

    def encode(
        self, rul: np.ndarray, scaled: ScaledFleet, rows: np.ndarray, stretch_factor: np.ndarray | float = 1
    ) -> np.ndarray:
        """Turn RUL into the target.

        Args:
            rul: In sampling steps. Shape (N,).
            scaled: The units, for their ages.
            rows: The row that each RUL belongs to. Shape (N,).
            stretch_factor: Takes each unit to be this many times as old.

        Returns:
            Shape (N,).
        """
        if not self.by_age:
            return rul / self.scale
        lived = _time_lived(scaled, rows, stretch_factor)
        return 2 * rul / (rul + lived)

    def decode(self, output: np.ndarray, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        """Turn a predicted target into RUL.

        Args:
            output: From networks or trees. Shape (N,).
            scaled: The units, for their ages.
            rows: The row that each output belongs to. Shape (N,).

        Returns:
            In sampling steps, and possibly below 0. Shape (N,).
        """
        if not self.by_age:
            return output * self.scale
        share_left = np.clip(output / 2, _MIN_SHARE_LEFT, _MAX_SHARE_LEFT)
        lived = _time_lived(scaled, rows, stretch_factor=1)
        return lived * share_left / (1 - share_left)


def _time_lived(scaled: ScaledFleet, rows: np.ndarray, stretch_factor: np.ndarray | float) -> np.ndarray:
    ages = scaled.ages[rows].clamp(min=0).cpu().numpy()  # A log may begin before the scaler's origin.
    return ages * stretch_factor + HEAD_START * scaled.life
