"""The options for reading a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from rul_predictors.errors import InputError


def _option(meaning: str, several: bool = False) -> Any:
    """Declare an option that is unset by default. The command line shows its meaning as help."""
    return field(default=None, metadata={"help": meaning, "several": several})


@dataclass(frozen=True)
class Reading:
    """How to read a table, where its contents do not say.

    Each field is an argument of `load_fleet` and an option of the `rul` command. None leaves it to the reader.
    """

    unit: str | None = _option("the column that names each row's unit")
    time: str | None = _option("the column of cycles, hours or dates; 'none' for row order")
    sensors: Sequence[str] | None = _option("use only these columns as sensors", several=True)
    settings: Sequence[str] | None = _option("the columns that set the operating condition", several=True)
    failure: str | None = _option(
        "a flag column, or a condition such as 'crack > 30'; a unit fails at its first true row, else is running"
    )
    running: Sequence[str] | None = _option("units that had not failed at their last row", several=True)
    decimal: str | None = _option("the decimal mark, '.' or ','")
    date_format: str | None = _option("how dates are written, such as %d/%m/%Y")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata["several"] and value is not None:
                names = [value] if isinstance(value, str) else [str(name) for name in value]
                object.__setattr__(self, option.name, names)  # The dataclass is frozen.
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {self.decimal!r}")
