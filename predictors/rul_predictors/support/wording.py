"""Counts and lists in messages."""

from collections.abc import Sequence
from typing import SupportsIndex

_NAMES_SHOWN = 12


def counted(count: SupportsIndex, one: str, several: str | None = None) -> str:
    """Put a number before a noun, as in "1 row" and "2,000 rows".

    Args:
        count: The number.
        one: The noun's singular.
        several: Its plural, if that is not made with an "s".

    Returns:
        The phrase.
    """
    noun = one if count == 1 else several or f"{one}s"
    return f"{count:,} {noun}"


def listing(names: Sequence[object], most: int = _NAMES_SHOWN) -> str:
    """Join names with commas, and cut a long list short.

    Args:
        names: The names.
        most: How many to show.

    Returns:
        Such as "a, b and 3 more".
    """
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
