"""Checks that units in service were logged as the training units were."""

import difflib
import warnings

import numpy as np

from rul_predictors.errors import DataWarning, InputError
from rul_predictors.fleets.fleet import DAYS, ROWS, Fleet
from rul_predictors.signals.scaling import Scaler, is_wild

# Time is taken to be in another unit, and refused, beyond either of these multiples.
_MAX_AGE = 10  # Of the longest training history.
_MAX_ROW_DENSITY = 20  # Of the training fleet's rows per unit of time.
# A sampling step outside this range, as a multiple of the training fleet's, gives a warning.
_MIN_STEP = 0.4
_MAX_STEP = 2.5
# A sensor is taken to be on another scale if it reads this many times less than in any training unit.
_MAX_SHRINKAGE = 8


def check_like_training(fleet: Fleet, scaler: Scaler) -> None:
    """Check a fleet's columns, clock and sensors against those of training.

    A doubt that concerns few units, or that may be harmless, gives a `DataWarning`.

    Args:
        fleet: The units to predict.
        scaler: What was learnt from the training units.

    Raises:
        InputError: If a column is missing, or the time or a sensor is clearly on another scale.
    """
    check_columns(fleet, scaler)
    _check_kind_of_clock(fleet, scaler)
    _check_scale_of_time(fleet, scaler)
    _check_sensors(fleet, scaler)


def check_columns(fleet: Fleet, scaler: Scaler) -> None:
    """Check that a fleet has every sensor and setting that training used.

    Args:
        fleet: The units to predict.
        scaler: What was learnt from the training units.

    Raises:
        InputError: If one is missing, or a sensor does not hold numbers.
    """
    needed = scaler.sensors + scaler.conditions.columns
    for name in needed:
        if name not in fleet.table:
            raise _unusable_column(fleet, name, needed)
        if name in scaler.sensors and fleet.table[name].dtype != float:
            raise _unusable_column(fleet, name, needed)


def _unusable_column(fleet: Fleet, name: str, needed: list[str]) -> InputError:
    if name in fleet.roles:  # The file has the column, but it was read as something else.
        role, reason = fleet.roles[name]
        return InputError(f"{fleet.name}: the model needs column {name!r}: {role} as {reason}")
    spare_columns = [column for column in fleet.table if column not in needed]
    similar = difflib.get_close_matches(name, spare_columns, n=1, cutoff=0.5)
    hint = f"was it renamed to {similar[0]!r}?" if similar else f"the file has {', '.join(fleet.table)}"
    return InputError(f"{fleet.name}: column {name!r}, which the model needs, is missing; {hint}")


def _check_kind_of_clock(fleet: Fleet, scaler: Scaler) -> None:
    """Refuse dates or row order where training had another kind of clock, and the other way round."""
    if fleet.time_unit == scaler.time_unit:
        return
    time_units = {fleet.time_unit, scaler.time_unit}
    # Row order is the same as any counter that goes up by 1. Two named columns may differ in their names alone.
    both_count_by_one = fleet.step == 1 and scaler.step == 1
    if DAYS in time_units or (ROWS in time_units and not both_count_by_one):
        raise InputError(f"{fleet.name}: time is in {fleet.time_unit}, but the model counts {scaler.time_unit}")


def _check_scale_of_time(fleet: Fleet, scaler: Scaler) -> None:
    """Refuse times that must be in another unit, and warn of those that may be."""
    ages = scaler.ages(fleet)
    has_steps = fleet.lengths.max() > 1
    far_too_old = ages.max() > _MAX_AGE * scaler.longest
    far_too_dense = has_steps and fleet.step < scaler.step / _MAX_ROW_DENSITY
    if far_too_old or far_too_dense:
        row = int(ages.argmax())
        unit = fleet.units[fleet.unit_of_row[row]]
        raise InputError(
            f"{fleet.name}: unit {unit!r} reaches time {fleet.time[row]:g} in steps of {fleet.step:g}; training lives "
            f"reached {scaler.longest * scaler.step:g} in steps of {scaler.step:g}. Is time in another unit?"
        )
    if has_steps and not _MIN_STEP < fleet.step / scaler.step < _MAX_STEP:
        warnings.warn(
            f"{fleet.name}: rows are {fleet.step:g} apart in time, but were {scaler.step:g} apart in training. "
            "If time is in another unit, convert it first",
            DataWarning,
            stacklevel=2,
        )


def _check_sensors(fleet: Fleet, scaler: Scaler) -> None:
    """Refuse a sensor that is unusable in most units, and warn of one that is in a few."""
    has_readings, unusable = _find_unusable_sensors(fleet, scaler)
    for sensor, name in enumerate(scaler.sensors):
        units = [fleet.units[unit] for unit in np.flatnonzero(unusable[:, sensor])]
        if not units:
            continue
        if not has_readings[:, sensor].any():
            raise InputError(f"{fleet.name}: sensor {name!r}, which the model needs, is empty")
        out_of_range = unusable[:, sensor] & has_readings[:, sensor]
        if out_of_range.sum() > len(fleet) / 2:
            low, high = scaler.magnitude[:, sensor]
            raise InputError(
                f"{fleet.name}: sensor {name!r} reads about {fleet.table[name].median():.4g}, but {low:.4g} to "
                f"{high:.4g} in training (see unit {units[0]!r}). Is it on another scale, or broken?"
            )
        warnings.warn(
            f"{fleet.name}: sensor {name!r} is empty or far out of range for unit {', '.join(units[:5])}; "
            "treat that prediction with care",
            DataWarning,
            stacklevel=2,
        )


def _find_unusable_sensors(fleet: Fleet, scaler: Scaler) -> tuple[np.ndarray, np.ndarray]:
    """Tell whether each unit has any reading of each sensor, and whether it is unusable. Both are (units, sensors)."""
    values = scaler.standardise(fleet)
    readings = np.add.reduceat(~np.isnan(values), fleet.first_rows, axis=0, dtype=int)
    wild_readings = np.add.reduceat(is_wild(values, scaler.limits), fleet.first_rows, axis=0, dtype=int)
    no_good_reading = wild_readings == readings
    mostly_wild = wild_readings > readings / 2

    # A sensor that starts near zero is small in any young unit. Only in an older unit does that show a fault.
    size = fleet.table[scaler.sensors].abs().groupby(fleet.unit_of_row).median().to_numpy()
    smallest_in_training = scaler.magnitude[0]
    never_near_zero = (np.abs(scaler.centre[:, 0]) > 3 * scaler.spread).all(axis=0)
    past_mid_life = readings > scaler.life / 2
    too_small = (size < smallest_in_training / _MAX_SHRINKAGE) & (never_near_zero | past_mid_life)

    enough_rows = (fleet.lengths > 2)[:, None]
    unusable = no_good_reading | (enough_rows & (mostly_wild | too_small))
    return readings > 0, unusable
