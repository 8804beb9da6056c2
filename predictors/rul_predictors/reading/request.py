"""What is settled before a table is looked at: the user's options, over the schema of the model that it is read for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import Schema
from rul_predictors.reading import names
from rul_predictors.reading.clocks import DateFormats
from rul_predictors.reading.table import Table
from rul_predictors.settings import ReadingOptions
from rul_predictors.settings.reading import NONE
from rul_predictors.support.wording import listing

_ROLES = ("unit", "time", "sensors", "settings", "attributes")


@dataclass(frozen=True)
class Request:
    """How the user wants a table read.

    Attributes:
        options: What the user named for this table, and what its layout has since settled. It wins over the schema.
        schema: For units in service, how the training table was read. It is empty for a training table.
        events_are_dated: Whether events can be placed only by date, so that dates come before any other clock.
    """

    options: ReadingOptions
    schema: Schema
    events_are_dated: bool = False

    def settle(self, **options: Any) -> Self:
        """Fix some options that the layout has decided, such as the column of names that reshaping made."""
        return replace(self, options=replace(self.options, **options))

    @property
    def mark(self) -> str | None:
        """The mark of failure that the user named, or else the model's."""
        mark = self.options.failure or self.schema.failure
        return None if mark == NONE else mark

    def is_read_by_mark(self, column: str) -> bool:
        """Tell whether a column is that mark, or stands in its condition."""
        mark = self.mark or ""
        return mark.lower() == column.lower() or re.search(rf"(?<!\w){re.escape(column)}(?!\w)", mark) is not None

    @property
    def date_formats(self) -> DateFormats:
        """What is known of how dates are written."""
        return DateFormats(named=self.options.date_format, usual=self.schema.date_format)

    @property
    def named_inputs(self) -> tuple[str, ...]:
        """The columns that the user named as sensors, settings or attributes."""
        options = self.options
        return (*(options.sensors or ()), *(options.settings or ()), *(options.attributes or ()))

    @property
    def wants_events(self) -> bool:
        """Whether the user passed a table of events."""
        events = self.options.events
        return events is not None and not (isinstance(events, str) and events == NONE)

    def may_hold_names(self, column: str) -> bool:
        """Tell by a column's name whether it may hold names, which must stay as typed: 007 is not 7, nor 1.10 1.1."""
        labels = (*(self.options.unit or ()), *(self.schema.unit or ()), *self.schema.text)
        is_named_so = names.is_named(column, f"{names.ANY_UNIT}|{names.TAG}")
        return is_named_so or column.lower() in [label.lower() for label in labels]

    def for_table(self, table: Table) -> Self:
        """Spell the named columns as a table does.

        Args:
            table: The table, in its final layout.

        Returns:
            The same request.

        Raises:
            InputError: If a column is missing, or is named for two roles.
        """
        found: dict[str, Any] = {}
        role_of: dict[str, str] = {}
        for role in _ROLES:
            if (columns := getattr(self.options, role)) is None:
                continue
            found[role] = table.find_all(columns)
            for name in found[role]:
                other = role_of.setdefault(name, role)
                # One of several columns that name the machine, such as its site, may be an attribute too.
                if other != role and (other, role) != ("unit", "attributes"):
                    raise InputError(f"column {name!r} is named both as {other} and as {role}; choose one")
        return self.settle(**found)

    def ignored(self, table: Table) -> list[str]:
        """List a table's columns that the user said to leave out, now or in training.

        Args:
            table: The table.

        Returns:
            Their names.

        Raises:
            InputError: If one is named for another role too.
        """
        named = {name.lower(): role for role in _ROLES for name in getattr(self.options, role) or ()}
        for name in self.options.ignore or ():
            if name.lower() in named:
                raise InputError(f"column {name!r} is named both as {named[name.lower()]} and to ignore; choose one")
        wanted = [*(self.options.ignore or ()), *(name for name in self.schema.ignored if name.lower() not in named)]
        return [column for name in wanted if (column := table.find(name))]

    def open_columns(self, table: Table) -> list[str]:
        """List the columns whose use is not yet settled. Only those can be found to be the unit, time or a mark.

        Args:
            table: The table.

        Returns:
            Their names.
        """
        options, schema = self.options, self.schema
        named = (*self.named_inputs, *(options.unit or ()), *(options.time or ()), *(options.ignore or ()))
        known = (*schema.inputs, *schema.left_out, *schema.ignored, *(schema.unit or ()), *(schema.time or ()))
        settled = {name.lower() for name in (*named, *known)}
        return [name for name in table.names if name.lower() not in settled]

    def key_columns(self, role: str, table: Table) -> tuple[str, ...] | None:
        """Find the unit's or the time's columns, if the user or the schema has settled them.

        Args:
            role: "unit" or "time".
            table: The table.

        Returns:
            The columns, which may be none at all. None if that is still open.

        Raises:
            InputError: If the table lacks one of them.
        """
        if (named := getattr(self.options, role)) is not None:
            return table.find_all(named)
        known: Sequence[str] | None = getattr(self.schema, role)
        for name in known or ():
            if table.find(name) is None:
                without = "each file is one machine" if role == "unit" else "rows count as steps"
                raise InputError(
                    f"{table.source} has no column {name!r}, which was the {role} in training; its columns are "
                    f"{listing(table.names)}. Name the column with {role}= (--{role}), or pass 'none' if {without}"
                )
        return None if known is None else table.find_all(known)
