"""The options for reading a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from rul_predictors.errors import InputError

NONE = "none"  # As the value of an option, it says that the table has no such thing.
UNITS, PARTS = FILES = "units", "parts"
FAILURE, REPLACEMENT, INSTALLATION, IGNORE = EVENT_KINDS = "failure", "replacement", "installation", "ignore"


def _option(meaning: str, takes: str = "one", shown_as: str = "NAME") -> Any:
    """Declare an option that is unset by default. It takes "one" value, "several" or "nothing"."""
    return field(default=None, metadata={"help": meaning, "takes": takes, "shown_as": shown_as})


@dataclass(frozen=True)
class ReadingOptions:
    """What the user says about a table. It always wins over what the reader would find.

    Each field is an argument of `load_fleet` and an option of the `rul` command. None leaves it to the reader.
    """

    # Columns.
    unit: Sequence[str] | None = _option("the column, or columns, that name each row's machine; or 'none'", "several")
    time: Sequence[str] | None = _option(
        "the column of cycles, hours or dates, or a date and a time of day; 'none' for row order", "several"
    )
    sensors: Sequence[str] | None = _option("use only these columns as sensors", "several")
    settings: Sequence[str] | None = _option("the columns that set the operating condition", "several")
    attributes: Sequence[str] | None = _option("the columns that are fixed for a unit, such as its model", "several")
    ignore: Sequence[str] | None = _option("columns to leave out", "several")

    # Lives.
    events: Any = _option(  # noqa: RUF009 (it gives a field)
        "a table of machine, time and optionally kind: failure, replacement or installation; or 'none'", shown_as="FILE"
    )
    event_kinds: Mapping[str, str] | None = _option(
        f"what the events' own words mean, such as trip=failure or '*=ignore'; the kinds are {', '.join(EVENT_KINDS)}",
        "several",
        "WORD=KIND",
    )
    event_time: str | None = _option("the events' column of time, if they have several")
    failure: str | None = _option(
        "a flag column, or a condition such as 'crack > 30'; a life fails where it becomes true", shown_as="MARK"
    )
    running: Sequence[str] | None = _option("machines that had not failed at their last row", "several")
    restarts: bool | None = _option("begin a new life wherever a machine's clock starts again", "nothing")

    # Layouts.
    tags: Sequence[str] | None = _option(
        "in a table of time, tag and value: the last two columns; or 'none'", "several"
    )
    name_pattern: str | None = _option(
        "how tags or headings name the machine: '{unit}.{sensor}', '{unit}' for one column to a unit, or 'none'",
        shown_as="PATTERN",
    )
    files: str | None = _option("whether several files are 'units', or 'parts' of one log", shown_as="KIND")
    file_pattern: str | None = _option(
        "make columns of the files' names, as in '{site}_{unit}_{}', where {} is passed over", shown_as="PATTERN"
    )
    sheet: str | None = _option("a workbook's sheet; '*' reads each visible one as a file")

    # Spelling.
    encoding: str | None = _option("the encoding of text that is not UTF-8, UTF-16 or Windows-1252, such as gbk")
    decimal: str | None = _option("the decimal mark, '.' or ','", shown_as="MARK")
    date_format: str | None = _option("how dates are written, such as %d/%m/%Y", shown_as="FORMAT")

    def __post_init__(self) -> None:
        for option in fields(self):
            value = getattr(self, option.name)
            if option.metadata["takes"] == "several" and value is not None:
                tidy = _as_event_kinds(value) if option.name == "event_kinds" else _as_names(option.name, value)
                object.__setattr__(self, option.name, tidy)  # The dataclass is frozen.
        for name in ("events", "failure", "name_pattern"):
            if isinstance(value := getattr(self, name), str) and value.lower() == NONE:
                object.__setattr__(self, name, NONE)
        if self.files == UNITS and self.unit:
            raise InputError("files='units' names the units by their files, so unit= cannot name them too; choose one")
        if (self.event_kinds or self.event_time) and self.events is None:
            raise InputError("event_kinds and event_time describe a table of events; pass it with events= (--events)")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {self.decimal!r}")
        if self.files not in (None, *FILES):
            raise InputError(f"files must be 'units' or 'parts'; got {self.files!r}")
        if self.tags and len(self.tags) != 2:
            raise InputError(f"tags must be two columns, of the tag and of its value; got {', '.join(self.tags)}")
        if self.time and len(self.time) > 2:
            raise InputError(f"time must be one column, or a date and a time of day; got {', '.join(self.time)}")

    def given(self) -> list[str]:
        """List the options that are set.

        Returns:
            Their names.
        """
        return [option.name for option in fields(self) if getattr(self, option.name) is not None]


def _as_names(option: str, value: Any) -> tuple[str, ...]:
    names = (str(value),) if isinstance(value, str | int) else tuple(str(name) for name in value)
    says_none = option != "running" and [name.lower() for name in names] == [NONE]
    return () if says_none else names


def _as_event_kinds(value: Mapping[str, str] | Sequence[str] | str) -> dict[str, str]:
    """Accept {"trip": "failure"} and ["trip=failure"] alike. Words are matched in any letter case."""
    if isinstance(value, Mapping):
        value = [f"{word}={kind}" for word, kind in value.items()]
    kinds = {}
    for entry in _as_names("event_kinds", value):
        word, equals, kind = entry.lower().rpartition("=")
        if not equals or kind.strip() not in EVENT_KINDS:
            raise InputError(f"event_kinds must be WORD=KIND, with a kind of {', '.join(EVENT_KINDS)}; got {entry!r}")
        kinds[word.strip()] = kind.strip()
    return kinds
