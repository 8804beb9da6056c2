"""The `Fleet`, the built-in fleets, and the values of L and M that suit a fleet. Loads no torch.

The names below are those that the other two packages use, beside the public ones in `rul_predictors`.
"""

from rul_predictors.fleets.lattice import Lattice, Point, check_point, default_point
from rul_predictors.fleets.simulated import varied_fleet

__all__ = ["Lattice", "Point", "check_point", "default_point", "varied_fleet"]
