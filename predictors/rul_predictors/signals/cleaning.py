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


class Readings(NamedTuple):
    """A fleet's sensors, before and after cleaning. Each array but the last has shape (rows, sensors).

    Attributes:
        standardised: As they were logged, with NaN where one is missing.
        credible: Whether each was there, and came from a working sensor on a running machine.
        usable: Whether each was credible, and not a spike.
        cleaned: Finite float32 values. One that is not usable takes its unit's last that was, or 0 if there is none.
        extremes: The low and high ends that the cleaned values are held within. Shape (2, sensors).
    """

    standardised: np.ndarray
    credible: np.ndarray
    usable: np.ndarray
    cleaned: np.ndarray
    extremes: np.ndarray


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
        credible: From `wear.credible_limits`. Shape (2, sensors).

    Returns:
        The readings.
    """
    is_credible = ~np.isnan(standardised)
    incredible = is_outside(standardised, credible)
    if incredible.any():
        is_credible &= ~incredible & ~find_stops(standardised, usual, credible)[:, None]

    usable = is_credible.copy()
    wild = is_outside(standardised, wild_limits(usual))
    for sensor in np.unique(np.nonzero(wild)[1]):
        rows = np.flatnonzero(usable[:, sensor])
        spikes = _find_spikes(standardised[rows, sensor], wild[rows, sensor], unit_of_row[rows])
        usable[rows[spikes], sensor] = False

    # A value may pass the usual range by half its width. If that has no width, as for a sensor that is nearly always at
    # rest, it may pass it by 4 standard deviations.
    low, high = usual
    extremes = usual + SIGN_OF_SIDE * np.where(high > low, (high - low) / 2, 4)
    cleaned = hold_within(standardised, extremes)
    if not usable.all():
        cleaned[~usable] = np.nan
        cleaned = pd.DataFrame(cleaned).groupby(unit_of_row).ffill().fillna(0).to_numpy().copy(order="C")
    return Readings(standardised=standardised, credible=is_credible, usable=usable, cleaned=cleaned, extremes=extremes)


def hold_within(values: np.ndarray, extremes: np.ndarray) -> np.ndarray:
    """Limit readings, and round them so that they are the same whether a sensor was logged in, say, °C or °F.

    Args:
        values: Shape (..., sensors).
        extremes: The low and high ends. Shape (2, sensors).

    Returns:
        float32, in the same shape.
    """
    held = np.clip(values, *extremes)
    return held.round(4, out=held).astype(np.float32)


def find_stops(standardised: np.ndarray, usual: np.ndarray, credible: np.ndarray) -> np.ndarray:
    """Find the rows in which a machine stood still. Then none of its sensors says anything of wear.

    Args:
        standardised: Shape (rows, sensors).
        usual: The usual range. Shape (2, sensors).
        credible: From `wear.credible_limits`. Shape (2, sensors).

    Returns:
        True where most of the sensors that wear lie beyond their usual range, against the way of wear, and at least
        one of them lies outside its credible limits. Shape (rows,).
    """
    is_against_wear = np.isfinite(credible)
    # Stops in the training logs can stretch the usual range past the credible limits, so we take the narrower end.
    nearer_end = np.array([np.maximum(usual[0], credible[0]), np.minimum(usual[1], credible[1])])
    newer_than_new = is_outside(standardised, np.where(is_against_wear, nearer_end, credible))
    are_most = newer_than_new.sum(axis=1) > max(is_against_wear.sum() / 2, 1)
    return are_most & is_outside(standardised, credible).any(axis=1)


def _find_spikes(values: np.ndarray, wild: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return the positions of one sensor's spikes. The first of several wild readings cannot yet be told from one."""
    positions = np.flatnonzero(wild)
    is_near = np.diff(positions) <= _NEARBY_READINGS
    same_unit = np.diff(units[positions]) == 0
    same_side = np.diff(np.sign(values[positions])) == 0
    follows_another = np.zeros(len(positions), bool)
    follows_another[1:] = is_near & same_unit & same_side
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
