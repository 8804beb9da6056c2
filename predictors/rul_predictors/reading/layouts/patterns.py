"""Patterns such as "{unit}.{sensor}", which take a tag, a heading or a file's name apart."""

import re
from collections.abc import Sequence

from rul_predictors.errors import InputError
from rul_predictors.reading import names

UNIT, SENSOR = "unit", "sensor"
_SEPARATORS = [".", "/", "\\", ":", "|", " - ", "_", "-", " "]
_FIELD = re.compile(r"\{([^{}]*)\}")
_MOST_FIELDS = 6


def take_apart(text: str, pattern: str) -> dict[str, str] | None:
    """Match a text to a pattern. Each name in braces takes as much as it can, from the left, and {} is passed over.

    Args:
        text: Such as "Leeds.P01.temp".
        pattern: Such as "{unit}.{sensor}".

    Returns:
        Each name's text, such as {"unit": "Leeds.P01", "sensor": "temp"}. None if the text does not match.

    Raises:
        InputError: If the pattern names nothing.
    """
    pieces = _FIELD.split(pattern)
    fixed, fields = pieces[::2], pieces[1::2]
    if not any(fields) or len(fields) > _MOST_FIELDS:
        raise InputError(f"the pattern {pattern!r} must have 1 to {_MOST_FIELDS} names in braces, such as {{unit}}")
    match = re.fullmatch("(.+)".join(map(re.escape, fixed)), text)
    if match is None:
        return None
    return {name: value for name, value in zip(fields, match.groups(), strict=True) if name}


def check_name_pattern(pattern: str) -> None:
    """Refuse a pattern for tags or headings that has no {unit}, or has any name but that and {sensor}."""
    fields = set(_FIELD.findall(pattern))
    if UNIT not in fields or not fields <= {UNIT, SENSOR, ""}:
        raise InputError(f"name_pattern must have {{unit}}, and may have {{sensor}} and {{}}; got {pattern!r}")


def find_name_pattern(labels: Sequence[str]) -> str | None:
    """Find the pattern by which some tags or headings all name one of several machines, and one of its sensors.

    Args:
        labels: The distinct tags or headings.

    Returns:
        The pattern, or None if no one pattern is clear.
    """
    for separator in _SEPARATORS:
        orders = (f"{{unit}}{separator}{{sensor}}", f"{{sensor}}{separator}{{unit}}")
        fitting = [pattern for pattern in orders if _names_machines(labels, pattern)]
        if len(fitting) == 1:
            return fitting[0]
    return None


def may_name_machines(labels: Sequence[str]) -> bool:
    """Tell whether some tags might name several machines: they are all numbered, or are made of two parts."""
    are_numbered = all(re.search(r"\d", label) for label in labels)
    return are_numbered or any(_as_grid(labels, f"{{unit}}{separator}{{sensor}}") for separator in _SEPARATORS)


def _as_grid(labels: Sequence[str], pattern: str) -> tuple[set[str], set[str]] | None:
    """Return the units and sensors that a pattern gives, if there are several units with much the same sensors."""
    parts = [take_apart(label, pattern) for label in labels]
    units = {fields[UNIT] for fields in parts if fields}
    sensors = {fields[SENSOR] for fields in parts if fields}
    is_grid = all(parts) and len(units) > 1 and len(labels) >= 0.75 * len(units) * len(sensors)
    return (units, sensors) if is_grid else None


def _names_machines(labels: Sequence[str], pattern: str) -> bool:
    """Tell whether a pattern gives a grid whose units are named like "P01" or "pump A", and its sensors are not."""
    grid = _as_grid(labels, pattern)
    if grid is None:
        return False
    units, sensors = grid
    are_machines = all(
        re.search(r"[^\W\d].*\d", unit) or names.is_named(unit, rf"({names.THINGS}) \w") for unit in units
    )
    return are_machines and not any(sensor.isdigit() or names.is_named(sensor, names.THINGS) for sensor in sensors)
