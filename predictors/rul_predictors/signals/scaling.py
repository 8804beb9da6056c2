"""From a fleet in its own units to scaled sensors, on a time axis of sampling steps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rul_predictors import kernels
from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import ROWS, Fleet
from rul_predictors.settings import ScalerSettings
from rul_predictors.signals import cleaning
from rul_predictors.signals.attributes import AttributeCoding
from rul_predictors.signals.clock import find_origin
from rul_predictors.signals.conditions import Conditions
from rul_predictors.signals.wear import credible_limits, find_gradual_wear, find_wear
from rul_predictors.support.indexing import spread_evenly

_MIN_ROWS = 30  # A condition with fewer rows takes the spread of all the conditions together.
_QUANTILE_LEVELS = np.linspace(0.002, 0.998, 65)  # Normal scores are interpolated between these quantiles.
_SAMPLE_ROWS = 16_384
_KNEE = 4  # `soften` bends at this many usual departures from the median.


@dataclass(frozen=True)
class Scaler:
    """All that is learnt from the training units' raw readings and clocks.

    `clean` begins with `standardise`. Windows are cut from the `normal_scores` of what it gives, and summaries are made
    from that after `soften`. `ages` scales the time.

    Attributes:
        sensors: The sensors that vary in training. They are the last axis of each array here.
        conditions: The operating conditions.
        attributes: How the units' attributes become numbers.
        centre: What is subtracted from a reading. For each condition, an offset and then a slope for each continuous
            setting. Shape (conditions, 1 + continuous settings, sensors).
        spread: What the result is divided by. Shape (conditions, sensors).
        limits: The low and high ends of the usual standardised values. Shape (2, sensors).
        wear: The share of the failed units whose readings fell over their lives, and rose. Shape (2, sensors).
        credible: The standardised values beyond which a sensor is taken to be broken. Shape (2, sensors).
        softening: The median of the cleaned values, and how far from it `soften` bends. Shape (2, sensors), or empty.
        quantiles: Of the cleaned values, shape (levels, sensors). Empty unless the scaling is "ranks".
        magnitude: The least and greatest median size of a unit's raw readings. Shape (2, sensors).
        time_unit: The training fleet's unit of time.
        step: The sampling step, in that unit.
        life: The median life, in sampling steps.
        longest: The highest age, in sampling steps.
        origin: The time at which units count as new. A unit that starts earlier has ages below 1 at first. None if
            each unit is new at its own first row, unless an event says otherwise.
    """

    sensors: list[str]
    conditions: Conditions
    attributes: AttributeCoding
    centre: np.ndarray
    spread: np.ndarray
    limits: np.ndarray
    wear: np.ndarray
    credible: np.ndarray
    softening: np.ndarray
    quantiles: np.ndarray
    magnitude: np.ndarray
    time_unit: str
    step: float
    life: float
    longest: float
    origin: float | None

    @classmethod
    def fit(cls, fleet: Fleet, settings: ScalerSettings) -> Self:
        """Learn the scaling.

        Args:
            fleet: The training units.
            settings: The kind of scaling.

        Returns:
            The scaler.

        Raises:
            InputError: If no sensor varies.
        """
        if not settings.by_condition:
            fleet = replace(fleet, settings=())  # With no setting columns, all the rows are in one condition.
        readings = _without_wild(fleet.table[list(fleet.sensors)])
        conditions = Conditions.fit(fleet, readings)
        centre, residuals_by_condition = _fit_centres(fleet, readings, conditions)
        residuals = pd.concat(residuals_by_condition)

        rounding_error = 1e-9 * readings.abs().max().to_numpy()
        varies = (residuals.std().to_numpy() > rounding_error) & (readings.count() > 1).to_numpy()
        if not varies.any():
            raise InputError(f"{fleet.name}: no sensor varies, so there is nothing to learn from")

        spread = _fit_spreads(residuals_by_condition, residuals.std(), rounding_error)
        if settings.scaling == "minmax":
            centre[:, 0] += residuals.min().to_numpy()
            spread[:] = residuals.max() - residuals.min()

        size_by_unit = readings.abs().groupby(fleet.unit_of_row).median()
        magnitude = size_by_unit.agg(["min", "max"]).to_numpy()
        origin = find_origin(fleet)
        lives = fleet.remaining + (cls._since_start(fleet) if origin is None else fleet.time - origin)
        scaler = cls(
            sensors=list(readings.columns[varies]),
            conditions=conditions,
            attributes=AttributeCoding.fit(fleet),
            centre=centre[..., varies],
            spread=spread[:, varies],
            limits=np.empty(0),
            wear=np.empty(0),
            credible=np.empty(0),
            softening=np.empty(0),
            quantiles=np.empty(0),
            magnitude=magnitude[:, varies],
            time_unit=fleet.time_unit,
            step=fleet.step,
            life=fleet.life,
            longest=float(lives.max() / fleet.step + 1),
            origin=origin,
        )

        return scaler._with_ranges(fleet, settings)

    def _with_ranges(self, fleet: Fleet, settings: ScalerSettings) -> Self:
        """Measure what describes the standardised and cleaned values, which needs the rest of the scaler."""
        standardised = self.standardise(fleet)
        limits = cleaning.usual_range(pd.DataFrame(standardised))
        believe_all = cleaning.SIGN_OF_SIDE * np.full(len(self.sensors), np.inf)
        cleaned = cleaning.clean(standardised, fleet.unit_of_row, limits, believe_all).cleaned

        # Stops are taken out first, since a log that ends in one would seem to have worn the other way.
        gradual_wear = find_gradual_wear(cleaned, fleet.offsets, fleet.failed)
        credible = credible_limits(cleaned, fleet.unit_of_row, limits, gradual_wear)
        if (stops := cleaning.find_stops(standardised, limits, credible)).any():
            standardised[stops] = np.nan
            limits = cleaning.usual_range(pd.DataFrame(standardised))
            cleaned = cleaning.clean(standardised, fleet.unit_of_row, limits, believe_all).cleaned

        wear = find_wear(cleaned, fleet.offsets, fleet.failed)
        credible = credible_limits(cleaned, fleet.unit_of_row, limits, wear)
        if cleaning.is_outside(standardised, credible).any():
            is_credible = cleaning.clean(standardised, fleet.unit_of_row, limits, credible).credible
            limits = cleaning.usual_range(pd.DataFrame(standardised).where(is_credible))
            cleaned = cleaning.clean(standardised, fleet.unit_of_row, limits, credible).cleaned

        quantiles = np.empty(0)
        if settings.scaling == "ranks":
            quantiles = np.quantile(cleaned, _QUANTILE_LEVELS, axis=0, method="nearest")
        softening = _fit_softening(cleaned)
        return replace(self, limits=limits, wear=wear, credible=credible, softening=softening, quantiles=quantiles)

    @property
    def inputs(self) -> list[str]:
        """A name for each sensor and each attribute value, in the order in which networks read them."""
        categories = [f"{name} = {value}" for name, shares in self.attributes.categories.items() for value in shares]
        return [*self.sensors, *self.attributes.numbers, *categories]

    def standardise(self, fleet: Fleet) -> np.ndarray:
        """Take the operating condition out of a fleet's readings, and put all the sensors on one scale.

        Args:
            fleet: Any units with the training fleet's columns.

        Returns:
            Shape (rows, sensors). NaN where a reading is missing, or its condition is not yet known.
        """
        condition, continuous = self.conditions.assign(fleet)
        values = fleet.table[self.sensors].to_numpy(float) - self.centre[condition, 0]
        for n in range(continuous.shape[1]):
            slopes = self.centre[condition, 1 + n]
            values -= continuous[:, n, None] * slopes
        values /= self.spread[condition]
        values[condition < 0] = np.nan
        return values

    def clean(self, fleet: Fleet) -> cleaning.Readings:
        """Standardise a fleet's readings, set aside those that cannot be believed, and fill the gaps.

        Args:
            fleet: Any units with the training fleet's columns.

        Returns:
            The readings.
        """
        return cleaning.clean(self.standardise(fleet), fleet.unit_of_row, self.limits, self.credible)

    def soften(self, values: np.ndarray) -> np.ndarray:
        """Draw in long tails, so that a count of 10 errors stands out from 0 even if some units reach 10,000.

        Args:
            values: Cleaned. Shape (rows, sensors).

        Returns:
            The same shape. Usual values keep their spacing, so an even rate of wear is still a straight line.
        """
        if self.softening.size == 0:
            return values
        median, knee = self.softening
        departures = (values - median) / knee
        sizes = np.abs(departures)
        return np.copysign(np.log(sizes + np.sqrt(sizes**2 + 1)), departures) * _KNEE  # np.arcsinh is far slower.

    def normal_scores(self, values: np.ndarray) -> np.ndarray:
        """Map each sensor's ranks to a normal distribution, which spreads common values apart and draws rare ones in.

        Args:
            values: Cleaned. Shape (rows, sensors).

        Returns:
            The same shape. Unless the scaling is "ranks", the values themselves.
        """
        if self.quantiles.size == 0:
            return values
        scores = np.empty_like(values)
        for sensor, quantiles in enumerate(self.quantiles.T):
            distinct, which = np.unique(quantiles, return_inverse=True)
            if len(distinct) == 1:  # The sensor is nearly always at rest, so its ranks say nothing.
                scores[:, sensor] = values[:, sensor]
                continue
            # Quantiles that are equal share the mean of their levels.
            levels = np.bincount(which, weights=_QUANTILE_LEVELS) / np.bincount(which)
            scores[:, sensor] = kernels.interpolate(values[:, sensor], distinct.astype(float), ndtri(levels))
        return scores

    def ages(self, fleet: Fleet) -> np.ndarray:
        """Find the unit's age at each of a fleet's rows.

        Args:
            fleet: Any units with the training fleet's unit of time.

        Returns:
            In sampling steps, from 1 at a new unit's first row. Shape (rows,).
        """
        elapsed = self._since_start(fleet) if self.origin is None else fleet.time - self.origin
        return (elapsed / self.step + 1).round(4)

    def cap_in_steps(self, rul_cap: float | None) -> float:
        """Convert a cap on remaining life.

        Args:
            rul_cap: In the training fleet's unit of time, or None.

        Returns:
            In sampling steps, or infinity. Rounding makes it the same whether time was logged in, say, hours or days.
        """
        return round(rul_cap / self.step, 4) if rul_cap else np.inf

    def clock_tells_age(self, fleet: Fleet) -> np.ndarray:
        """Tell which units' ages are known, and not just counted from their first rows.

        Args:
            fleet: Any units with the training fleet's unit of time.

        Returns:
            True for a counter such as cycles or running hours, and after an event. Shape (units,).
        """
        is_counter = self.origin is not None and not fleet.has_dates and fleet.time_unit != ROWS
        return fleet.age_is_known | is_counter

    def logged_ages(self, fleet: Fleet) -> np.ndarray:
        """Give each unit's age at its last row, as users count it.

        Args:
            fleet: Any units with the training fleet's unit of time.

        Returns:
            In that unit of time. Shape (units,).
        """
        elapsed = self._since_start(fleet) if self.origin is None else fleet.time
        return elapsed[fleet.last_rows]

    @staticmethod
    def _since_start(fleet: Fleet) -> np.ndarray:
        starts = np.where(fleet.age_is_known, 0, fleet.time[fleet.first_rows])
        return fleet.time - starts[fleet.unit_of_row]


def _without_wild(readings: pd.DataFrame) -> pd.DataFrame:
    limits = cleaning.wild_limits(cleaning.usual_range(readings))
    return readings.mask(cleaning.is_outside(readings.to_numpy(), limits))


def _fit_softening(cleaned: np.ndarray) -> np.ndarray:
    """Return `Scaler.softening`. For a sensor that is mostly at rest, the usual departure is one of its smallest."""
    softening = []
    for values in spread_evenly(cleaned, _SAMPLE_ROWS).T:
        median = np.median(values)
        departures = np.abs(values - median)
        usual_departure = np.median(departures)
        if usual_departure == 0:
            usual_departure = np.quantile(departures[departures > 0], 0.1) / _KNEE if departures.any() else 1
        softening.append([median, _KNEE * usual_departure])
    return np.array(softening, np.float32).T


def _fit_centres(fleet: Fleet, readings: pd.DataFrame, conditions: Conditions) -> tuple[np.ndarray, list[pd.DataFrame]]:
    """Regress the sensors on the continuous settings, within each condition.

    Returns `Scaler.centre`, and for each condition what the regression leaves of its rows.
    """
    condition, continuous = conditions.assign(fleet)
    centres = []
    residuals = []
    for number in range(len(conditions.combinations)):
        in_condition = condition == number
        own_readings = _without_wild(readings[in_condition])
        own_settings = continuous[in_condition]
        mean_reading = own_readings.mean().fillna(readings.mean())
        mean_setting = own_settings.mean(axis=0)

        deviations = (own_readings - mean_reading).fillna(0).to_numpy()
        slopes = np.linalg.pinv(own_settings - mean_setting) @ deviations
        offset = mean_reading.to_numpy() - mean_setting @ slopes

        centres.append(np.vstack([offset, slopes]))
        residuals.append(own_readings - offset - own_settings @ slopes)
    return np.array(centres), residuals


def _fit_spreads(residuals_by_condition: list[pd.DataFrame], pooled: pd.Series, least: np.ndarray) -> np.ndarray:
    """Return each sensor's standard deviation in each condition, or the pooled one where that cannot be trusted."""
    spreads = []
    for residuals in residuals_by_condition:
        own = residuals.std()
        trusted = (residuals.count() >= _MIN_ROWS) & (own > least)
        spreads.append(own.where(trusted, pooled))
    return np.array(spreads)
