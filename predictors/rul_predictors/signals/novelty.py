"""Telling when a unit in service is unlike any that the model has seen."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rul_predictors.signals.cleaning import SIGN_OF_SIDE, Readings
from rul_predictors.signals.faults import LogView
from rul_predictors.signals.scaled import ScaledFleet

_RANGE_MARGIN = 0.1  # A reading may pass the training range by this share of its width.
_AGE_MARGIN = 1.25  # An age may be this many times the oldest in training.
_DISTANCE_MARGIN = 1.5  # A unit may be this many times as far out as the furthest held-out training unit.
_RIDGE = 0.05  # It is added to each variance, so that sensors which move as one may part a little.
_RECENT_ROWS = 3


class Novelty(NamedTuple):
    """How N units differ from all the training units.

    Attributes:
        is_past_range: Whether each sensor's latest two readings are both beyond its range. Shape (N, sensors).
        is_too_old: Whether the unit is far older. Shape (N,).
        is_odd: Whether its sensors, taken together, read as no training unit's did. Shape (N,).
    """

    is_past_range: np.ndarray
    is_too_old: np.ndarray
    is_odd: np.ndarray

    @property
    def is_unfamiliar(self) -> np.ndarray:
        """Whether each unit differs in any of these ways. Shape (N,)."""
        return self.is_past_range.any(axis=1) | self.is_too_old | self.is_odd


@dataclass(frozen=True)
class Experience:
    """What the training units have shown.

    Attributes:
        reach: The lowest and highest standardised readings that are still familiar. Shape (2, sensors).
        oldest: The highest age that is, in sampling steps.
        centre: The mean of the recent readings. Shape (sensors,).
        whitening: Turns a departure from that into a vector whose length is at most 1 if the readings are familiar. It
            is a scaled Mahalanobis distance. Shape (sensors, sensors).
    """

    reach: np.ndarray
    oldest: float
    centre: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, readings: Readings, scaled: ScaledFleet, rows: np.ndarray, folds: np.ndarray) -> Self:
        """Sum up the training units.

        Args:
            readings: Their readings.
            scaled: The same units, scaled.
            rows: A sample of their rows, with each unit's last. Shape (N,).
            folds: Each of those rows' folds. Shape (N,).

        Returns:
            The experience.
        """
        low = readings.standardised.min(axis=0, where=readings.usable, initial=0)
        high = readings.standardised.max(axis=0, where=readings.usable, initial=0)
        recent = _recent_readings(readings, scaled, rows)
        furthest = 1.0
        for fold in np.unique(folds):
            others = recent[folds != fold]
            furthest = max(furthest, _distances(recent[folds == fold], others.mean(axis=0), _whitening(others)).max())
        return cls(
            reach=np.array([low, high]) + SIGN_OF_SIDE * _RANGE_MARGIN * (high - low),
            oldest=_AGE_MARGIN * float(scaled.ages_at(rows).max()),
            centre=recent.mean(axis=0),
            whitening=_whitening(recent) / (_DISTANCE_MARGIN * furthest),
        )

    def judge(self, readings: Readings, scaled: ScaledFleet, view: LogView) -> Novelty:
        """Compare units with the training units.

        Args:
            readings: Their readings.
            scaled: The same units, scaled.
            view: What can be relied on at N rows. A sensor that is silent or broken is not held against a unit.

        Returns:
            How they differ at those rows.
        """
        rows = view.rows
        is_logged = ~np.isnan(readings.standardised)
        is_doubted = view.is_silent | (is_logged[rows] & ~readings.usable[rows])
        latest_two = scaled.latest_two(readings.standardised, is_logged, rows)
        is_past_range = (latest_two.max(axis=1) < self.reach[0]) | (latest_two.min(axis=1) > self.reach[1])
        distances = _distances(_recent_readings(readings, scaled, rows), self.centre, self.whitening)
        return Novelty(
            is_past_range=is_past_range & ~is_doubted,
            is_too_old=scaled.ages_at(rows) > self.oldest,
            is_odd=(distances > 1) & ~is_doubted.any(axis=1),
        )


def _recent_readings(readings: Readings, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
    return np.median(readings.cleaned[scaled.latest_rows(rows, _RECENT_ROWS)], axis=1).astype(float)


def _whitening(recent: np.ndarray) -> np.ndarray:
    departures = recent - recent.mean(axis=0)
    covariance = np.einsum("ni,nj->ij", departures, departures) / len(recent) + _RIDGE * np.eye(recent.shape[1])
    return np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)))


def _distances(recent: np.ndarray, centre: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    return np.linalg.norm(np.einsum("ij,nj->ni", whitening, recent - centre), axis=1)
