"""Telling a fault in a reading from a fault in the machine.

A reading far outside the usual range is *wild*. One that stands alone is a *spike*, and is set aside. Wild readings
that last are believed, unless they run against the way in which the sensor moves as units wear. Those are what a broken
sensor or a stopped machine gives, and believing them would make a dying unit look new.

All the values here are standardised. A *side* is 0 for low values and 1 for high ones.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.support.indexing import spread_evenly

SIGN_OF_SIDE = np.array([[-1], [1]])
_NEARBY_READINGS = 3  # A wild reading is no spike if one of this many before it was wild on the same side.
_SAMPLE_ROWS = 16_384
# A sensor wears towards a side if the first share of failed units moved that way, and never if under the second did.
_WEARING_SHARE = 0.25
_STRAY_SHARE = 0.05


class Readings(NamedTuple):
    """A fleet's sensors, before and after cleaning. Each array has shape (rows, sensors).

    Attributes:
        standardised: As they were logged, with NaN where one is missing.
        usable: Whether each was there, and was believed.
        cleaned: Finite float32 values. One that is not usable takes its unit's last that was, or 0 if there is none.
    """

    standardised: np.ndarray
    usable: np.ndarray
    cleaned: np.ndarray


def usual_range(values: pd.DataFrame) -> np.ndarray:
    """Find each column's range without its outer 0.5% on either side.

    Args:
        values: Shape (rows, sensors).

    Returns:
        The low and high ends. Shape (2, sensors).
    """
    low = values.quantile(0.005, interpolation="higher").to_numpy()
    high = values.quantile(0.995, interpolation="lower").to_numpy()
    # With only two rows, rounding both ends inwards makes them change places.
    return np.array([np.minimum(low, high), np.maximum(low, high)])


def wild_limits(usual: np.ndarray) -> np.ndarray:
    """Find where wild values begin: outside the usual range by three times its width.

    Args:
        usual: The usual range. Shape (2, sensors).

    Returns:
        The same shape. They are infinite for a sensor whose usual range has no width.
    """
    low, high = usual
    return usual + SIGN_OF_SIDE * np.where(high > low, 3 * (high - low), np.inf)


def is_outside(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """Find the values that lie beyond their sensor's limits.

    Args:
        values: Shape (rows, sensors).
        limits: The low and high ends. Shape (2, sensors).

    Returns:
        Booleans, shape (rows, sensors).
    """
    return (values < limits[0]) | (values > limits[1])


def clean(standardised: np.ndarray, unit_of_row: np.ndarray, usual: np.ndarray, credible: np.ndarray) -> Readings:
    """Set aside the readings that cannot be believed, limit the extremes, and fill the gaps, using no later row.

    Args:
        standardised: Shape (rows, sensors).
        unit_of_row: Shape (rows,).
        usual: The usual range. Shape (2, sensors).
        credible: From `credible_limits`. Shape (2, sensors).

    Returns:
        The readings.
    """
    usable = ~np.isnan(standardised)
    wild = is_outside(standardised, wild_limits(usual))
    for sensor in np.unique(np.nonzero(wild)[1]):
        rows = np.flatnonzero(usable[:, sensor])
        spikes = _find_spikes(standardised[rows, sensor], wild[rows, sensor], unit_of_row[rows])
        usable[rows[spikes], sensor] = False

    incredible = is_outside(standardised, credible)
    if incredible.any():
        is_stopped = incredible.mean(axis=1) > 0.5  # Then the other sensors say nothing of wear either.
        usable &= ~incredible & ~is_stopped[:, None]

    # A value may pass the usual range by half its width. If that has no width, as for a sensor that is nearly always at
    # rest, it may pass it by 4 standard deviations.
    low, high = usual
    margin = np.where(high > low, (high - low) / 2, 4)
    values = np.clip(standardised, low - margin, high + margin)
    # Rounding makes the result exactly the same whether a sensor was logged in, say, °C or °F.
    cleaned = values.round(4, out=values).astype(np.float32)
    if not usable.all():
        cleaned[~usable] = np.nan
        cleaned = pd.DataFrame(cleaned).groupby(unit_of_row).ffill().fillna(0).to_numpy().copy(order="C")
    return Readings(standardised=standardised, usable=usable, cleaned=cleaned)


def _find_spikes(values: np.ndarray, wild: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the positions of one sensor's spikes. The first of several wild readings cannot yet be told from one."""
    positions = np.flatnonzero(wild)
    is_near = np.diff(positions) <= _NEARBY_READINGS
    same_unit = np.diff(units[positions]) == 0
    same_side = np.diff(np.sign(values[positions])) == 0
    follows_another = np.append(False, is_near & same_unit & same_side)
    return positions[~follows_another]


def sensor_noise(values: np.ndarray) -> np.ndarray:
    """Estimate the standard deviation of each sensor about its trend.

    Args:
        values: Finite readings. Shape (rows, sensors).

    Returns:
        Shape (sensors,).
    """
    rows = spread_evenly(np.arange(1, len(values)), _SAMPLE_ROWS)
    median_change = np.median(np.abs(values[rows] - values[rows - 1]), axis=0)
    # With Gaussian noise, the median change between two readings is 0.95 standard deviations.
    return median_change * 1.05


def find_wear(cleaned: np.ndarray, offsets: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """Measure which way each sensor moves between a unit's first readings and its failure.

    Args:
        cleaned: Shape (rows, sensors).
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        failed: Whether each unit ran to failure. Shape (units,).

    Returns:
        The share of the failed units in which it moved towards each side by more than its noise. Shape (2, sensors).
    """
    first_rows, last_rows = offsets[:-1][failed], offsets[1:][failed] - 1
    start = (cleaned[first_rows] + cleaned[np.minimum(first_rows + 1, last_rows)]) / 2
    end = (cleaned[last_rows] + cleaned[np.maximum(last_rows - 1, first_rows)]) / 2
    moved = SIGN_OF_SIDE[:, None] * (end - start) > 2 * sensor_noise(cleaned)
    return moved.mean(axis=1)


def wears_towards(wear: np.ndarray) -> np.ndarray:
    """Tell the ways of wear.

    Args:
        wear: From `find_wear`. Shape (2, sensors).

    Returns:
        Whether wear moves each sensor towards each side. With several kinds of fault, it may move one both ways.
    """
    return wear >= _WEARING_SHARE


def runs_against_wear(wear: np.ndarray) -> np.ndarray:
    """Tell the sides that are opposite to a way of wear, and towards which hardly any unit moved.

    Args:
        wear: From `find_wear`. Shape (2, sensors).

    Returns:
        Booleans of the same shape.
    """
    return wears_towards(wear)[::-1] & (wear < _STRAY_SHARE)


def credible_limits(cleaned: np.ndarray, usual: np.ndarray, wear: np.ndarray) -> np.ndarray:
    """Find how far a sensor can go against the way of wear, and still be believed.

    Args:
        cleaned: The training readings. Shape (rows, sensors).
        usual: Their usual range. Shape (2, sensors).
        wear: From `find_wear`. Shape (2, sensors).

    Returns:
        The low and high limits, shape (2, sensors). They are infinite on a side towards which a unit might wear.
    """
    middle = np.median(spread_evenly(cleaned, _SAMPLE_ROWS), axis=0)
    margin = np.maximum(2 * np.abs(usual - middle), 0.5)
    return usual + SIGN_OF_SIDE * np.where(runs_against_wear(wear), margin, np.inf)
