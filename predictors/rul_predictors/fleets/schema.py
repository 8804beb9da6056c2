"""What reading a table decided, and what it did. A model stores the `Schema`, and reads later tables by it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from rul_predictors.errors import InputError
from rul_predictors.support.wording import counted

LEFT_OUT = "left out"
FLAG, THRESHOLD, LABEL = "flag", "threshold", "label"


class Role(NamedTuple):
    """What a column of the user's table is used for.

    Attributes:
        role: "unit", "time", "sensor", "setting", "attribute", "status" or "left out".
        reason: Why, where that is not plain.
    """

    role: str
    reason: str = ""


@dataclass(frozen=True)
class Schema:
    """How to turn a table into lives. Each field is either what the user named, or what clear evidence showed.

    None means that the table had no such thing, and that the user did not say so either. A later table may have it.

    Attributes:
        unit: The columns that name a row's machine. Empty if the user said that none does.
        time: The column of the clock, or those of a date and a time of day. Empty if the user asked for row order.
        sensors: The columns of readings.
        settings: The columns that set the operating condition.
        attributes: The columns that are fixed for a life.
        text: Those of the settings and attributes that hold text.
        ignored: The columns that the user said to leave out. They are not even parsed.
        left_out: The columns that turned out to have no use.
        failure: The mark of failure: a column, or a condition.
        failure_kind: "flag" if the mark is logged at a failure, "threshold" if it compares a measurement with a limit,
            or "label" if it says "fails soon" on a life's last rows.
        failure_is_named: Whether the user named it. If so, nothing has failed in a later table that lacks it.
        repairs: Whether the rows after a flagged failure are a new life. If not, the log merely went on.
        events: Whether a table of events tells where lives begin and end.
        event_kinds: What the user said that the events' words mean.
        event_time: The events' column of time, if the user named it.
        event_date_format: How the events' dates were written.
        restarts: Whether a life begins wherever the clock starts again.
        several_lives: Whether any machine had more than one life.
        first_age: If a numeric clock runs on from one life to the next, the age given to a life's first row.
        tags: In a table of time, tag and value, the last two columns.
        name_pattern: How tags or headings name the machine, such as "{unit}.{sensor}".
        files: Whether several files are "units", or "parts" of one log.
        file_pattern: How the files' names become columns.
        sheet: The workbook's sheet.
        encoding: The encoding of text that is not UTF-8 or UTF-16, if it is not Windows-1252.
        decimal: The decimal mark. It decides for a later table whose numbers read both ways.
        date_format: How dates were written. It decides likewise.
    """

    unit: tuple[str, ...] | None = None
    time: tuple[str, ...] | None = None
    sensors: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()

    failure: str | None = None
    failure_kind: str | None = None
    failure_is_named: bool = False
    repairs: bool = True
    events: bool = False
    event_kinds: dict[str, str] = field(default_factory=dict)
    event_time: str | None = None
    event_date_format: str | None = None
    restarts: bool = False
    several_lives: bool = False
    first_age: float | None = None

    tags: tuple[str, ...] | None = None
    name_pattern: str | None = None
    files: str | None = None
    file_pattern: str | None = None
    sheet: str | None = None

    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that a model may learn from."""
        return (*self.sensors, *self.settings, *self.attributes)

    @property
    def records_failures(self) -> bool:
        """Whether the data itself says that a life has failed. If not, that is only assumed of its last row."""
        return self.events or self.failure_kind in (FLAG, THRESHOLD)


@dataclass(frozen=True)
class Reading:
    """How a fleet was read. `Fleet.describe` puts it into words.

    Attributes:
        schema: What was decided.
        rows: The rows of data that were read. With one column to a unit, a row counts once for each unit in it.
        dropped: How many of them are in no life, by reason.
        merged: How many of them share a row with another, as the tags of one moment do.
        notes: Whatever else was done to the data, or assumed of it.
        warnings: Those of the notes that were also given as a `DataWarning`.
        unread: For units in service, the machines that were set aside, each with the fault in its rows.
        doubt: For units in service, why it is unclear which have failed. That matters only for measuring errors.
        last_seen: For a machine whose log goes on after its last failure, the time of its last row, as logged.
        renewed: The machines that were replaced or installed after their last row, so that their current life has none.
    """

    schema: Schema = field(default_factory=Schema)
    rows: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    merged: int = 0
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    unread: dict[str, str] = field(default_factory=dict)
    doubt: str = ""
    last_seen: dict[str, object] = field(default_factory=dict)
    renewed: tuple[str, ...] = ()

    def check_all_were_read(self) -> None:
        """Raise an `InputError` with the first fault, if any machine was set aside."""
        if self.unread:
            raise InputError(next(iter(self.unread.values())))

    def changes(self, warned_of: bool = True) -> list[str]:
        """Say what was done to the data.

        Args:
            warned_of: Whether to include what a warning has already said.

        Returns:
            A line for each kind of dropped row, and for each note.
        """
        dropped = [f"dropped {counted(count, 'row')}: {reason}" for reason, count in self.dropped.items()]
        return [*dropped, *(note for note in self.notes if warned_of or note not in self.warnings)]
