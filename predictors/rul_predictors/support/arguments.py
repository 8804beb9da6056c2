"""Checks of the numbers that users pass."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from rul_predictors.errors import InputError

_MAX_TIMES = 10_000


def check_whole(name: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    """Check that an argument is a whole number within a range.

    Args:
        name: The argument's name, for the message.
        value: What the user passed. A NumPy integer or a float such as 3.0 is fine.
        least: The smallest value allowed.
        most: The largest value allowed.

    Returns:
        The value as a plain `int`.

    Raises:
        InputError: If it is anything else.
    """
    if isinstance(value, Real):
        number = float(value)
        if number.is_integer() and least <= number <= most:
            return int(number)
    raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}")


def check_cap(rul_cap: object) -> float:
    """Check a cap on remaining useful life.

    Args:
        rul_cap: What the user passed, in the fleet's unit of time. Infinity means no cap.

    Returns:
        The cap as a plain `float`.

    Raises:
        InputError: If it is not a number above 0.
    """
    if isinstance(rul_cap, Real) and float(rul_cap) > 0:
        return float(rul_cap)
    raise InputError(f"rul_cap must be above 0; got {rul_cap!r}")


def check_level(level: object) -> float:
    """Check the share of true values that intervals should cover.

    Args:
        level: What the user passed.

    Returns:
        It, as a float.

    Raises:
        InputError: If it is not a number between 0 and 1.
    """
    if isinstance(level, Real) and 0 < float(level) < 1:
        return float(level)
    raise InputError(f"level must lie between 0 and 1, such as 0.9; got {level!r}")


def check_times(name: str, times: ArrayLike, most: int = _MAX_TIMES) -> np.ndarray:
    """Check one or more times ahead.

    Args:
        name: The argument's name, for the message.
        times: What the user passed.
        most: How many there may be.

    Returns:
        float64, shape (times,).

    Raises:
        InputError: If they are too many, or one is not a finite number from 0 up.
    """
    array = np.atleast_1d(times)
    is_numbers = array.dtype.kind in "iuf" and array.ndim == 1 and 0 < len(array) <= most
    if is_numbers and np.isfinite(array).all() and (array >= 0).all():
        return array.astype(float)
    wanted = "a number" if most == 1 else f"1 to {most:,} numbers"
    raise InputError(f"{name} must be {wanted} from 0 up, in the fleet's unit of time; got {times!r:.60}")
