"""Checks that units in service were logged as the training units were."""

import difflib
import warnings
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import DataWarning, InputError
from rul_predictors.fleets.fleet import DAYS, ROWS, Fleet
from rul_predictors.signals.cleaning import is_outside, wild_limits
from rul_predictors.signals.scaling import Scaler

# Time is taken to be in another unit, and refused, beyond either of these multiples.
_MAX_AGE = 10  # Of the longest training history.
_MAX_ROW_DENSITY = 20  # Of the training fleet's rows per unit of time.
# A sampling step outside this range, as a multiple of the training fleet's, gives a warning.
_MIN_STEP = 0.4
_MAX_STEP = 2.5
# A sensor is taken to be on another scale if it reads this many times less than in any training unit.
_MAX_SHRINKAGE = 8


class Checked(NamedTuple):
    """What was found of a fleet's units, each by its position.

    Attributes:
        usable: The units that can be predicted, as a fleet.
        positions: Where those are in the whole fleet. Shape (usable units,).
        refused: Why each of the others cannot be.
        doubts: For some of the usable ones, why their figures need care, in a few words each.
    """

    usable: Fleet
    positions: np.ndarray
    refused: dict[int, str]
    doubts: dict[int, list[str]]


def check_like_training(fleet: Fleet, scaler: Scaler) -> Checked:
    """Check a fleet's columns, clock and sensors against those of training.

    A fault in a few units costs only those their predictions, and gives a `DataWarning`.

    Args:
        fleet: The units to predict.
        scaler: What was learnt from the training units.

    Returns:
        The units that can be predicted, and what is wrong with each of the others.

    Raises:
        InputError: If a column is missing, the time or a sensor is clearly on another scale, or no unit is usable.
    """
    check_columns(fleet, scaler)
    _check_kind_of_clock(fleet, scaler)
    refused = scaler.conditions.find_unseen(fleet) | _check_scale_of_time(fleet, scaler)
    if refused:
        fault = next(iter(refused.values()))
        if len(refused) == len(fleet):
            raise InputError(f"{fleet.name}: {fault}")
        warnings.warn(f"{fleet.name}: {fault}", DataWarning, stacklevel=2)

    positions = np.setdiff1d(np.arange(len(fleet)), list(refused))
    usable = fleet.select(positions) if refused else fleet
    doubts = defaultdict(list)
    for unit, doubt in [*_check_sensors(usable, scaler), *scaler.attributes.doubts(usable)]:
        doubts[int(positions[unit])].append(doubt)
    return Checked(usable=usable, positions=positions, refused=refused, doubts=dict(doubts))


def check_columns(fleet: Fleet, scaler: Scaler) -> None:
    """Check that a fleet has every sensor, setting and attribute that training used.

    Args:
        fleet: The units to predict.
        scaler: What was learnt from the training units.

    Raises:
        InputError: If one is missing, or holds text where training had numbers.
    """
    numeric = [*scaler.sensors, *scaler.attributes.numbers]
    needed = [*scaler.sensors, *scaler.conditions.columns, *scaler.attributes.columns]
    for name in needed:
        if name not in fleet.table or (name in numeric and fleet.table[name].dtype != float):
            raise _unusable_column(fleet, name, needed)


def _unusable_column(fleet: Fleet, name: str, needed: list[str]) -> InputError:
    if name in fleet.roles:  # The file has the column, but it was read as something else.
        role, reason = fleet.roles[name]
        return InputError(
            f"{fleet.name}: the model needs column {name!r}, but here it is {role}: {reason}".rstrip(": ")
        )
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


def _check_scale_of_time(fleet: Fleet, scaler: Scaler) -> dict[int, str]:
    """Find the units whose times must be in another unit, or mistyped. Warn if the whole fleet's may be."""
    gaps = pd.Series(fleet.time).diff().mask(np.diff(fleet.unit_of_row, prepend=-1) > 0)
    steps = gaps.groupby(fleet.unit_of_row).median().to_numpy()
    far_too_old = scaler.ages(fleet)[fleet.last_rows] > _MAX_AGE * scaler.longest
    # Rows may come in a burst now and then, so only a fleet that is dense as a whole is refused for that.
    far_too_dense = (steps < scaler.step / _MAX_ROW_DENSITY) & (fleet.step < scaler.step / _MAX_ROW_DENSITY)
    refused = {
        int(unit): (
            f"unit {fleet.units[unit]!r} reaches time {fleet.time[fleet.last_rows[unit]]:g} in steps of "
            f"{np.nan_to_num(steps[unit]):g}; training lives reached {scaler.longest * scaler.step:g} in steps of "
            f"{scaler.step:g}. Is time in another unit?"
        )
        for unit in np.flatnonzero(far_too_old | far_too_dense)
    }
    if len(refused) > len(fleet) / 2:  # Then the younger units are most likely wrong too.
        raise InputError(f"{fleet.name}: {next(iter(refused.values()))}")

    has_steps = fleet.lengths.max() > 1
    if has_steps and not _MIN_STEP < fleet.step / scaler.step < _MAX_STEP:
        warnings.warn(
            f"{fleet.name}: rows are {fleet.step:g} apart in time, but were {scaler.step:g} apart in training. "
            "If time is in another unit, convert it first",
            DataWarning,
            stacklevel=2,
        )
    return refused


def _check_sensors(fleet: Fleet, scaler: Scaler) -> list[tuple[int, str]]:
    """Refuse a sensor that is unusable in most units. If it is in a few, warn, and return a doubt about each."""
    faults = np.zeros((3, len(fleet), len(scaler.sensors)), bool)
    if len(suspects := _find_suspects(fleet, scaler)):
        faults[:, suspects] = _find_unusable_sensors(fleet.select(suspects), scaler)
    is_empty, always_wild, too_small = faults
    unusable = is_empty | always_wild | too_small
    doubts = []
    for sensor, name in enumerate(scaler.sensors):
        units = [fleet.units[unit] for unit in np.flatnonzero(unusable[:, sensor])]
        if not units:
            continue
        if is_empty[:, sensor].all() and len(fleet) > 1:
            raise InputError(f"{fleet.name}: sensor {name!r}, which the model needs, is empty")
        out_of_range = unusable[:, sensor] & ~is_empty[:, sensor]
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
        # The model itself points out readings that are missing or wild.
        for unit in np.flatnonzero(too_small[:, sensor] & ~always_wild[:, sensor]):
            doubts.append((int(unit), f"{name} reads far less than in any training unit"))
    return doubts


def _find_suspects(fleet: Fleet, scaler: Scaler) -> np.ndarray:
    """Return the units that need a closer look: those with a missing or wild first reading, or any small one."""
    first_readings = scaler.standardise(fleet.select(range(len(fleet)), lengths=np.ones(len(fleet), int)))
    is_suspect = (np.isnan(first_readings) | is_outside(first_readings, wild_limits(scaler.limits))).any(axis=1)
    return np.flatnonzero(is_suspect | _count_small_readings(fleet, scaler).any(axis=1))


def _count_small_readings(fleet: Fleet, scaler: Scaler) -> np.ndarray:
    """Count each unit's readings that are far smaller than any training unit's. Shape (units, sensors)."""
    counts = []
    for name, smallest_in_training in zip(scaler.sensors, scaler.magnitude[0], strict=True):
        is_small = np.abs(fleet.table[name].to_numpy(float)) < smallest_in_training / _MAX_SHRINKAGE
        counts.append(np.bincount(fleet.unit_of_row[is_small], minlength=len(fleet)))
    return np.column_stack(counts)


def _find_unusable_sensors(fleet: Fleet, scaler: Scaler) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tell whether each unit's sensors are empty, whether all their readings are wild, and whether they are too small.

    Each answer has shape (units, sensors). Readings that turn wild in the course of a log may be a unit that is dying.
    """
    values = scaler.standardise(fleet)
    readings = np.add.reduceat(~np.isnan(values), fleet.first_rows, axis=0, dtype=int)
    wild_readings = np.add.reduceat(is_outside(values, wild_limits(scaler.limits)), fleet.first_rows, axis=0, dtype=int)
    always_wild = (wild_readings == readings) & (readings > 0)

    # A sensor that starts near zero is small in any young unit. Only in an older unit does that show a fault.
    small_readings = _count_small_readings(fleet, scaler)
    never_near_zero = (np.abs(scaler.centre[:, 0]) > 3 * scaler.spread).all(axis=0)
    past_mid_life = readings > scaler.life / 2
    too_small = (small_readings > readings / 2) & (never_near_zero | past_mid_life) & (fleet.lengths > 2)[:, None]
    return readings == 0, always_wild, too_small
