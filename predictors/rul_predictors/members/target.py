"""What the members are trained to predict, and the way back from it to remaining useful life (RUL)."""

from dataclasses import dataclass

import numpy as np

_MAX_SHARE_LEFT = 0.95  # The RUL grows without bound as the share nears 1.
_MIN_SHARE_LEFT = -1  # Any share below 0 means that failure is overdue. This only keeps a wild output in bounds.


@dataclass(frozen=True)
class Target:
    """The value that is learnt in place of RUL. All times are in sampling steps.

    Attributes:
        by_age: If true, the target is twice the share of life left, 2 · RUL / (RUL + age + head start), which carries
            over between slow and fast units. If false, it is RUL / scale.
        scale: A typical RUL.
        head_start: What is added to every age. Without it a new unit would have all of its life left, however long that
            is, and its RUL could not be recovered.
    """

    by_age: bool
    scale: float
    head_start: float

    def encode(self, rul: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Turn RUL into the target.

        Args:
            rul: Shape (N,).
            ages: The unit's age at each. Shape (N,).

        Returns:
            Shape (N,).
        """
        if not self.by_age:
            return rul / self.scale
        return 2 * rul / (rul + self._time_lived(ages))

    def decode(self, output: np.ndarray, ages: np.ndarray) -> np.ndarray:
        """Turn a predicted target into RUL.

        Args:
            output: From the members. Shape (N,).
            ages: The unit's age at each. Shape (N,).

        Returns:
            Possibly below 0. Shape (N,).
        """
        if not self.by_age:
            return output * self.scale
        share_left = np.clip(output / 2, _MIN_SHARE_LEFT, _MAX_SHARE_LEFT)
        return self._time_lived(ages) * share_left / (1 - share_left)

    def _time_lived(self, ages: np.ndarray) -> np.ndarray:
        return np.maximum(ages, 0) + self.head_start  # A log may begin before the scaler's origin.
