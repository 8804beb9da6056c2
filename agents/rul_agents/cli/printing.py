"""How commands print."""

import sys
from collections.abc import Mapping


def print_note(text: str) -> None:
    """Print a remark that is not part of the result, on standard error.

    Args:
        text: The remark.
    """
    print(text, file=sys.stderr)


def print_table(values: Mapping[str, object]) -> None:
    """Print named values in two columns.

    Args:
        values: The values. A float is shown to 5 digits.
    """
    width = max(len(name) for name in values) + 2
    for name, value in values.items():
        shown = f"{value:.5g}" if isinstance(value, float) else value
        print(f"{name:<{width}}{shown}")
