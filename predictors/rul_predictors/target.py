"""What networks and trees are trained to predict, and the way back to RUL."""

from dataclasses import dataclass

import numpy as np

from rul_predictors.data.windows import Series

HEAD_START = 0.2  # of the median life; added to age, so that a new unit's share of life left stays well below 1


@dataclass(frozen=True)
class Target:
    """With age, twice the share of life left, which carries over between slow and fast units. Without, RUL / scale."""

    by_age: bool
    scale: float

    def encode(self, rul: np.ndarray, series: Series, rows: np.ndarray, stretch: np.ndarray | float = 1) -> np.ndarray:
        return 2 * rul / (rul + _lived(series, rows, stretch)) if self.by_age else rul / self.scale

    def decode(self, output: np.ndarray, series: Series, rows: np.ndarray) -> np.ndarray:
        """The RUL at `rows`, in steps."""
        if not self.by_age:
            return output * self.scale
        share = np.clip(output / 2, -1, 0.95)
        return _lived(series, rows, 1) * share / (1 - share)


def _lived(series: Series, rows: np.ndarray, stretch: np.ndarray | float) -> np.ndarray:
    return series.ages[rows].clamp(min=0).cpu().numpy() * stretch + HEAD_START * series.life
