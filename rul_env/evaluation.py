"""What is known about one (L, M), and the lattice of points that can be evaluated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from rul_predictors.errors import InputError
from rul_predictors.settings import check_whole

Point = tuple[int, int]
ROUNDING_MSE = 1 / 12  # of a life that is known to the nearest step


@dataclass(frozen=True)
class Evaluation:
    mse: float  # on the validation units, in the fleet's unit of time, squared
    aic: float
    dtw_similarity: float  # in (0, 1]
    diverged: bool = False


def aic(parameters: int, sensors: int, window: int, n_neighbors: int, mse: float) -> float:
    """Eq. 28, with `mse` in squared sampling steps. Its floor keeps a larger L·M from ever counting as cheaper."""
    return 2 * parameters + sensors * window * n_neighbors * (math.log(2 * math.pi * max(mse, ROUNDING_MSE)) + 1)


@dataclass(frozen=True)
class Lattice:
    """The values of L and M. A position is a pair in [0, 1], on which each axis's values are evenly spaced."""

    windows: tuple[int, ...]
    neighbors: tuple[int, ...]

    @classmethod
    def of(cls, windows: Sequence[int], neighbors: Sequence[int]) -> Self:
        if not (len(windows) and len(neighbors)):
            raise InputError("windows and neighbors each need at least one value")
        return cls(
            tuple(sorted({check_whole("window", value, 2) for value in windows})),
            tuple(sorted({check_whole("n_neighbors", value, 1) for value in neighbors})),
        )

    @property
    def points(self) -> list[Point]:
        return list(product(self.windows, self.neighbors))

    def nearest(self, x: float, y: float) -> Point:
        return self.windows[round(x * (len(self.windows) - 1))], self.neighbors[round(y * (len(self.neighbors) - 1))]

    def position(self, window: float, n_neighbors: float) -> tuple[float, float]:
        """Values beyond the lattice go to its edge."""
        x, y = (
            float(np.interp(value, axis, np.linspace(0, 1, len(axis))))
            for value, axis in ((window, self.windows), (n_neighbors, self.neighbors))
        )
        return x, y
