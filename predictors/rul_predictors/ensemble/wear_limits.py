"""A ceiling on remaining life, from how worn each sensor says that a unit is.

The members have only seen wear arrive in the usual way. A sensor that leaps to the level at which units fail, while the
age and the other sensors say otherwise, may leave them undecided. The ceiling is not: it is the longest that any
training unit lasted once it had read so much. It only falls as a reading goes further along the way of wear.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rul_predictors.ensemble.labels import Labels
from rul_predictors.signals.cleaning import SIGN_OF_SIDE, Readings, hold_within
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.wear import wears_towards

_LEVELS = 12
# A level sets a ceiling only if this many units, and this share of those that failed, have reached it.
_LEAST_UNITS = 3
_LEAST_SHARE = 0.25
_LONGEST_CEILING = 0.2  # In median lives. The members judge a unit that is less worn than that.
_SHARE_BELOW_CEILING = 0.95  # In a large fleet, the few units that lasted longest are passed over.


@dataclass(frozen=True)
class WearLimits:
    """The ceilings, for each *way* of wear: a sensor, and a side towards which it moves.

    Attributes:
        sensors: Each way's sensor. Shape (ways,).
        signs: 1 if the sensor rises with wear, and -1 if it falls. Shape (ways,).
        levels: Rising values of the sign times the cleaned reading. Shape (ways, levels).
        ceilings: The remaining life from each level on, in sampling steps, or infinity. Shape (ways, levels).
    """

    sensors: np.ndarray
    signs: np.ndarray
    levels: np.ndarray
    ceilings: np.ndarray

    def ceiling(self, readings: Readings, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        """Find the longest that units can be expected to last.

        Args:
            readings: Their readings.
            scaled: The same units, scaled.
            rows: Shape (N,).

        Returns:
            In sampling steps, or infinity. Shape (N,).
        """
        reached = _wear(readings, scaled, rows, self.sensors, self.signs)[..., None] >= self.levels
        return np.where(reached, self.ceilings, np.inf).min(axis=(1, 2), initial=np.inf)


@dataclass(frozen=True)
class Crossings:
    """How long each training unit lasted after it first reached each level of wear.

    Attributes:
        sensors: As in `WearLimits`.
        signs: As in `WearLimits`.
        levels: As in `WearLimits`.
        lasted: In sampling steps, or NaN if it never did. Shape (units, ways, levels).
        failed: Whether each unit failed. Shape (units,).
        life: The median life, in sampling steps.
    """

    sensors: np.ndarray
    signs: np.ndarray
    levels: np.ndarray
    lasted: np.ndarray
    failed: np.ndarray
    life: float

    @classmethod
    def find(cls, labels: Labels) -> Self:
        """Follow each training unit.

        Args:
            labels: The training units, with the running ones' lives filled in.

        Returns:
            The crossings.
        """
        training_set = labels.training_set
        fleet = training_set.fleet
        sides, sensors = np.nonzero(wears_towards(training_set.scaler.wear))
        signs = SIGN_OF_SIDE[sides, 0].astype(np.float32)
        rows = np.arange(len(fleet.time))
        remaining = np.append(labels.remaining(rows), np.nan)

        levels = np.empty((len(sensors), _LEVELS))
        lasted = np.empty((len(fleet), len(sensors), _LEVELS))
        for way, wear in enumerate(_wear(training_set.readings, training_set.scaled, rows, sensors, signs).T):
            peaks = np.maximum.reduceat(wear, fleet.first_rows)[fleet.failed]
            highest = np.quantile(peaks, 1 - _LEAST_SHARE, method="lower")
            levels[way] = np.linspace(min(np.median(wear), highest), highest, _LEVELS + 1)[1:]
            for n, level in enumerate(levels[way]):
                first_rows = np.minimum.reduceat(np.where(wear >= level, rows, len(rows)), fleet.first_rows)
                lasted[:, way, n] = remaining[first_rows]
        life = training_set.scaler.life
        return cls(sensors=sensors, signs=signs, levels=levels, lasted=lasted, failed=fleet.failed, life=life)

    def limits(self, kept: np.ndarray) -> WearLimits:
        """Set the ceilings.

        Args:
            kept: Whether each unit has a part in them. Shape (units,).

        Returns:
            The limits.
        """
        in_order = np.sort(self.lasted[kept], axis=0)  # NaN comes last.
        counts = np.isfinite(in_order).sum(axis=0)
        ranks = np.ceil(_SHARE_BELOW_CEILING * (counts - 1)).astype(int)
        ceilings = np.take_along_axis(in_order, ranks[None], axis=0)[0]
        is_known = counts >= max(_LEAST_UNITS, _LEAST_SHARE * self.failed[kept].sum())
        ceilings = np.where(is_known & (ceilings <= _LONGEST_CEILING * self.life), ceilings, np.inf)
        return WearLimits(sensors=self.sensors, signs=self.signs, levels=self.levels, ceilings=ceilings)


def _wear(
    readings: Readings, scaled: ScaledFleet, rows: np.ndarray, sensors: np.ndarray, signs: np.ndarray
) -> np.ndarray:
    """Return the wear that the latest two readings both show, since one alone may be noise. Shape (N, ways)."""
    latest_two = np.nan_to_num(scaled.latest_two(readings.standardised, readings.credible, rows))
    return (hold_within(latest_two, readings.extremes)[..., sensors] * signs).min(axis=1)
