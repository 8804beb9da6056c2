"""Patterns such as "{unit}.{sensor}", which take a tag, a heading or a file's name apart."""

import re
from collections.abc import Iterator, Sequence

from rul_predictors.errors import InputError
from rul_predictors.reading import names

UNIT, SENSOR = "unit", "sensor"
_SEPARATORS = [".", "/", "\\", ":", "|", " - ", "_", "-", " "]
_FIELD = re.compile(r"\{([^{}]*)\}")
_MOST_FIELDS = 6
_FULL = 0.75  # Machines have much the same sensors if this share of all their pairs is there.


def fields_of(pattern: str) -> list[str]:
    """List the names in a pattern's braces, in order. {} gives an empty one."""
    return _FIELD.findall(pattern)


def take_apart(text: str, pattern: str) -> dict[str, str] | None:
    """Match a text to a pattern. From the left, each name in braces takes as little as it can.

    Args:
        text: Such as "Leeds.P01.temp".
        pattern: Such as "{unit}.{unit}.{sensor}". A name that comes twice takes both pieces, and {} is passed over.

    Returns:
        Each name's text, such as {"unit": "Leeds.P01", "sensor": "temp"}. None if the text does not match.

    Raises:
        InputError: If the pattern names nothing.
    """
    between, fields = _FIELD.split(pattern)[::2], fields_of(pattern)
    if not any(fields) or len(fields) > _MOST_FIELDS:
        raise InputError(f"the pattern {pattern!r} must have 1 to {_MOST_FIELDS} names in braces, such as {{unit}}")
    match = re.fullmatch("(.+?)".join(map(re.escape, between)), text)
    if match is None:
        return None
    found: dict[str, str] = {}
    for name, before, piece in zip(fields, between, match.groups(), strict=False):
        if name:
            found[name] = found[name] + before + piece if name in found else piece
    return found


def split_name(text: str, pattern: str) -> tuple[str, str] | None:
    """Take a tag or a heading apart.

    Args:
        text: The tag or the heading.
        pattern: It has {unit}, and may have {sensor}.

    Returns:
        The machine and the sensor, which is "value" if the pattern has none. None if the text does not match.

    Raises:
        InputError: If the pattern has any other name.
    """
    if UNIT not in fields_of(pattern) or not set(fields_of(pattern)) <= {UNIT, SENSOR, ""}:
        raise InputError(f"name_pattern must have {{unit}}, and may have {{sensor}} and {{}}; got {pattern!r}")
    found = take_apart(text, pattern)
    return None if found is None else (found[UNIT], found.get(SENSOR, "value"))


def find_name_pattern(texts: Sequence[str], least_sensors: int = 1) -> str | None:
    """Find the pattern by which some tags or headings all name one of several machines, and one of its sensors.

    Args:
        texts: The distinct tags or headings.
        least_sensors: How many sensors the machines must have.

    Returns:
        The pattern, or None if none gives machines that are named like "P01" or "pump A".
    """
    for separator, pattern in _candidates():
        units, sensors = _as_grid(texts, pattern)
        # In "Line1.P01.temp", the machine's name has not ended while a numbered piece still comes before the last.
        inner_pieces = [piece for sensor in sensors for piece in sensor.split(separator)[:-1]]
        are_sensors = not any(sensor.isdigit() or names.is_named(sensor, names.THINGS) for sensor in sensors)
        are_machines = all(map(_is_like_a_machine, units)) and not any(map(_is_like_a_machine, inner_pieces))
        if len(sensors) >= least_sensors and are_machines and are_sensors:
            return pattern
    return None


def suggest_name_pattern(texts: Sequence[str]) -> str | None:
    """Find a pattern by which the numbered ones among some texts name several machines, each with several sensors."""
    return find_name_pattern([text for text in texts if re.search(r"\d", text)], least_sensors=2)


def have_two_parts(texts: Sequence[str]) -> bool:
    """Tell whether some tags are pairs of names, such as "north.temp", whatever the first of them are."""
    return any(_as_grid(texts, pattern)[0] for _, pattern in _candidates())


def _candidates() -> Iterator[tuple[str, str]]:
    for separator in _SEPARATORS:
        for pieces in range(1, 5):
            yield separator, separator.join([*["{unit}"] * pieces, "{sensor}"])
        yield separator, f"{{sensor}}{separator}{{unit}}"


def _as_grid(texts: Sequence[str], pattern: str) -> tuple[set[str], set[str]]:
    """Return the units and sensors that a pattern gives. Both are empty unless several units have much the same."""
    units, sensors = set(), set()
    for text in texts:
        pair = split_name(text, pattern)
        if pair is None:
            return set(), set()
        units.add(pair[0])
        sensors.add(pair[1])
    is_grid = len(units) > 1 and len(texts) >= _FULL * len(units) * len(sensors)
    return (units, sensors) if is_grid else (set(), set())


def _is_like_a_machine(name: str) -> bool:
    is_numbered = name[0].isalnum() and re.search(r"[^\W\d].*\d", name) is not None
    return is_numbered or names.is_named(name, rf"({names.THINGS}) \w")
