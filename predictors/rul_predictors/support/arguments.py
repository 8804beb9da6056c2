"""Checks of the numbers that users pass."""

from numbers import Real

from rul_predictors.errors import InputError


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
