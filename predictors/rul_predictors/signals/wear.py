"""Which way each sensor moves as units wear, and how far it can believably go the other way.

All the values here are standardised. A *side* is 0 for low values and 1 for high ones.
"""

import numpy as np
import pandas as pd

from rul_predictors.signals.cleaning import SIGN_OF_SIDE, sensor_noise

_NOISE_DEVIATIONS = 3
# A sensor wears towards a side if the first share of failed units moved that way, and never if under the second did.
_WEARING_SHARE = 0.25
_STRAY_SHARE = 0.05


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


def find_gradual_wear(cleaned: np.ndarray, offsets: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """Do as `find_wear` does, but with medians over the first and last third of a log, which a stop does not move.

    Args:
        cleaned: As for `find_wear`.
        offsets: As for `find_wear`.
        failed: As for `find_wear`.

    Returns:
        As for `find_wear`.
    """
    changes = []
    for first_row, stop in zip(offsets[:-1][failed], offsets[1:][failed], strict=True):
        third = max((stop - first_row) // 3, 1)
        start, end = np.median([cleaned[first_row : first_row + third], cleaned[stop - third : stop]], axis=1)
        changes.append(end - start)
    return (SIGN_OF_SIDE[:, None] * np.array(changes) > sensor_noise(cleaned)).mean(axis=1)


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


def credible_limits(cleaned: np.ndarray, unit_of_row: np.ndarray, usual: np.ndarray, wear: np.ndarray) -> np.ndarray:
    """Find how far a sensor can go against the way of wear, and still be believed.

    Args:
        cleaned: The training readings. Shape (rows, sensors).
        unit_of_row: Shape (rows,).
        usual: Their usual range. Shape (2, sensors).
        wear: From `find_wear`. Shape (2, sensors).

    Returns:
        The low and high limits, shape (2, sensors). They are infinite on a side towards which a unit might wear.
    """
    # Stops and error codes in the training logs stretch the usual range. They do not move the levels at which a unit
    # spends a quarter of its time, or at which one unit in seven begins.
    by_unit = pd.DataFrame(cleaned).groupby(unit_of_row)
    low_start, usual_start, high_start = by_unit.first().quantile([0.15, 0.5, 0.85]).to_numpy()
    noise = _NOISE_DEVIATIONS * sensor_noise(cleaned)
    low = np.minimum(by_unit.quantile(0.25).min(), low_start) - noise
    high = np.maximum(by_unit.quantile(0.75).max(), high_start) + noise
    in_service = np.array([np.maximum(usual[0], low), np.minimum(usual[1], high)])

    margin = np.maximum(2 * np.abs(in_service - usual_start), 0.5)
    return in_service + SIGN_OF_SIDE * np.where(runs_against_wear(wear), margin, np.inf)
