"""From a fleet in its own units to scaled sensors on a time axis of sampling steps."""

import difflib
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from rul_predictors.data.conditions import Conditions
from rul_predictors.data.fleet import DAYS, ROWS, Fleet
from rul_predictors.errors import DataWarning, InputError
from rul_predictors.settings import Recipe

_MIN_ROWS = 30  # a condition with fewer rows borrows the others' spread
_LEVELS = np.linspace(0.002, 0.998, 65)  # of the quantiles that normal scores are interpolated between


def _usual_range(values: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range without its outer 0.5%."""
    low, high = values.quantile(0.005, interpolation="higher"), values.quantile(0.995, interpolation="lower")
    return np.minimum(low, high).to_numpy(), np.maximum(low, high).to_numpy()


def _is_wild(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    reach = 3 * (high - low)
    return (reach > 0) & ((values < low - reach) | (values > high + reach))


def _normal_scores(values: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Spread each sensor's common values apart and draw its rare ones in. Tied quantiles share their mean level."""
    scores = np.empty_like(values)
    for sensor, column in enumerate(quantiles.T):
        knots, tie = np.unique(column, return_inverse=True)
        if len(knots) == 1:  # a sensor that is nearly always at rest
            scores[:, sensor] = values[:, sensor]
        else:
            scores[:, sensor] = np.interp(values[:, sensor], knots, ndtri(np.bincount(tie, _LEVELS) / np.bincount(tie)))
    return scores


@dataclass(frozen=True)
class Scaler:
    """All that is learnt from the training units' raw values. The arrays' last axis is the sensor."""

    sensors: list[str]
    conditions: Conditions
    centre: np.ndarray  # (conditions, 1 + continuous settings, sensors): the offset, then the slopes
    spread: np.ndarray  # (conditions, sensors)
    limits: np.ndarray  # (2, sensors): the usual range of scaled values
    quantiles: np.ndarray  # (levels, sensors) of the scaled values; empty unless they become normal scores
    magnitude: np.ndarray  # (2, sensors): the least and the greatest median size of a unit's raw values
    time_unit: str
    step: float  # in the user's unit of time
    life: float  # in steps, like `longest`
    longest: float
    origin: float | None  # the time at which units are new; None if it is each unit's first row

    @classmethod
    def fit(cls, fleet: Fleet, recipe: Recipe) -> Self:
        raw = fleet.table[list(fleet.sensors)]
        raw = raw.mask(_is_wild(raw.to_numpy(), *_usual_range(raw)))
        conditions = Conditions.fit(fleet if recipe.by_condition else replace(fleet, settings=()), raw)
        condition, drivers = conditions.assign(fleet)
        centres, residuals = [], []
        for number in range(len(conditions.combinations)):
            own = raw[condition == number]
            own = own.mask(_is_wild(own.to_numpy(), *_usual_range(own)))
            mean, inputs = own.mean().fillna(raw.mean()), drivers[condition == number]
            slopes = np.linalg.pinv(inputs - inputs.mean(0)) @ (own - mean).fillna(0).to_numpy()
            centres.append(np.vstack([mean.to_numpy() - inputs.mean(0) @ slopes, slopes]))
            residuals.append(own - centres[-1][0] - inputs @ slopes)
        pooled = pd.concat(residuals)
        floor = 1e-9 * raw.abs().max().to_numpy()
        keep = (pooled.std().to_numpy() > floor) & (raw.count() > 1).to_numpy()
        if not keep.any():
            raise InputError(f"{fleet.name}: no sensor varies, so there is nothing to learn from")
        spread = np.array(
            [r.std().where((r.count() >= _MIN_ROWS) & (r.std() > floor), pooled.std()) for r in residuals]
        )
        centre = np.array(centres)
        if recipe.scaling == "minmax":
            centre[:, 0] += pooled.min().to_numpy()
            spread[:] = pooled.max() - pooled.min()
        sizes = raw.abs().groupby(fleet.unit_of_row).median().agg(["min", "max"]).to_numpy()
        starts = fleet.time[fleet.offsets[:-1]]
        # A clock tells age if a good share of the units start near its zero, as cycle counts and running hours do.
        origin = float(np.quantile(starts, 0.25, method="lower"))
        scaler = cls(
            sensors=list(raw.columns[keep]),
            conditions=conditions,
            centre=centre[..., keep],
            spread=spread[:, keep],
            limits=np.empty(0),
            quantiles=np.empty(0),
            magnitude=sizes[:, keep],
            time_unit=fleet.time_unit,
            step=fleet.step,
            life=fleet.life,
            longest=float(fleet.remaining.max() / fleet.step + 1),
            origin=origin if abs(origin) <= 0.25 * fleet.life * fleet.step else None,
        )
        scaler = replace(scaler, limits=np.array(_usual_range(pd.DataFrame(scaler._standardise(fleet)))))
        if recipe.scaling != "ranks":
            return scaler
        return replace(scaler, quantiles=np.quantile(scaler.values(fleet), _LEVELS, axis=0, method="nearest"))

    def _standardise(self, fleet: Fleet) -> np.ndarray:
        condition, drivers = self.conditions.assign(fleet)
        values = fleet.table[self.sensors].to_numpy(float) - self.centre[condition, 0]
        for n in range(drivers.shape[1]):
            values -= drivers[:, n, None] * self.centre[condition, n + 1]
        values /= self.spread[condition]
        values[condition < 0] = np.nan
        return values

    def values(self, fleet: Fleet) -> np.ndarray:
        """Scaled sensors (rows, sensors). A missing or wild value takes its unit's last good one, or the mean."""
        values = self._standardise(fleet)
        values[_is_wild(values, *self.limits)] = np.nan
        reach = np.where(self.limits[1] > self.limits[0], (self.limits[1] - self.limits[0]) / 2, 4)
        values = np.clip(values, self.limits[0] - reach, self.limits[1] + reach)
        if np.isnan(values).any():
            values = pd.DataFrame(values).groupby(fleet.unit_of_row).ffill().fillna(0).to_numpy()
        return values.round(4).astype(np.float32)  # rounded, so that a sensor's unit leaves no trace

    def scores(self, values: np.ndarray) -> np.ndarray:
        """`values` as networks and DTW read them."""
        return _normal_scores(values, self.quantiles) if self.quantiles.size else values

    def ages(self, fleet: Fleet) -> np.ndarray:
        """Each row's age in steps; 1 at a new unit's first row."""
        origin = fleet.time[fleet.offsets[:-1]][fleet.unit_of_row] if self.origin is None else self.origin
        return ((fleet.time - origin) / self.step + 1).round(4)

    def check(self, fleet: Fleet) -> None:
        """Refuse a fleet that was not logged as the training fleet was."""
        self.check_columns(fleet)
        self._check_time(fleet)
        raw, values = fleet.table[self.sensors], self._standardise(fleet)
        present, wild = np.add.reduceat([~np.isnan(values), _is_wild(values, *self.limits)], fleet.offsets[:-1], 1, int)
        size = raw.abs().groupby(fleet.unit_of_row).median().to_numpy()
        # A sensor that starts near zero is small in any young unit, so only one that never is can be too small.
        never_small = (np.abs(self.centre[:, 0]) > 3 * self.spread).all(0)
        lost = (2 * wild > present) | ((size < self.magnitude[0] / 8) & (never_small | (present > self.life / 2)))
        lost = (lost & (fleet.lengths > 2)[:, None]) | (wild == present)
        for sensor in np.flatnonzero(lost.any(0)):
            name, units = self.sensors[sensor], [fleet.units[i] for i in np.flatnonzero(lost[:, sensor])]
            if not present[:, sensor].any():
                raise InputError(f"{fleet.name}: sensor {name!r}, which the model needs, is empty")
            if 2 * (lost & (present > 0))[:, sensor].sum() > len(fleet):
                low, high = self.magnitude[:, sensor]
                raise InputError(
                    f"{fleet.name}: sensor {name!r} reads about {raw[name].median():.4g}, but {low:.4g} to {high:.4g} "
                    f"in training (see unit {units[0]!r}). Is it on another scale, or broken?"
                )
            message = f"{fleet.name}: sensor {name!r} is empty or far out of range for unit {', '.join(units[:5])}"
            warnings.warn(f"{message}; treat that prediction with care", DataWarning, stacklevel=3)

    def check_columns(self, fleet: Fleet) -> None:
        needed = self.sensors + self.conditions.columns
        for name in needed:
            if name not in fleet.table or (name in self.sensors and fleet.table[name].dtype != float):
                if name in fleet.roles:
                    raise InputError(f"{fleet.name}: the model needs column {name!r}: {' as '.join(fleet.roles[name])}")
                others = [c for c in fleet.table if c not in needed]
                close = difflib.get_close_matches(name, others, 1, 0.5)
                hint = f"; was it renamed to {close[0]!r}?" if close else f"; the file has {', '.join(fleet.table)}"
                raise InputError(f"{fleet.name}: column {name!r}, which the model needs, is missing{hint}")

    def _check_time(self, fleet: Fleet) -> None:
        kinds = {self.time_unit, fleet.time_unit}
        counts_rows = DAYS not in kinds and self.step == fleet.step == 1
        if len(kinds) > 1 and kinds & {ROWS, DAYS} and not counts_rows:
            raise InputError(f"{fleet.name}: time is in {fleet.time_unit}, but the model counts {self.time_unit}")
        ages = self.ages(fleet)
        if ages.max() > 10 * self.longest or (fleet.lengths.max() > 1 and fleet.step < self.step / 20):
            row = int(ages.argmax())
            raise InputError(
                f"{fleet.name}: unit {fleet.units[fleet.unit_of_row[row]]!r} reaches time {fleet.time[row]:g} in steps "
                f"of {fleet.step:g}; training lives reached {self.longest * self.step:g} in steps of {self.step:g}. "
                "Is time in another unit?"
            )
        if fleet.lengths.max() > 1 and not 0.4 < fleet.step / self.step < 2.5:
            message = f"{fleet.name}: rows are {fleet.step:g} apart in time, but were {self.step:g} apart in training"
            warnings.warn(f"{message}. If time is in another unit, convert it first", DataWarning, stacklevel=4)
