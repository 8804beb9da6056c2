"""Which of the remaining columns are sensors, settings and attributes, and which are left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.schema import LEFT_OUT, Role, Schema
from rul_predictors.reading import names
from rul_predictors.reading.clocks import holds_dates
from rul_predictors.reading.columns.answers import SHARE_OF_LIFE, Answers
from rul_predictors.reading.columns.settings import find_switching_setting, follows_wear
from rul_predictors.reading.table import is_text
from rul_predictors.settings import ReadingOptions

SENSOR, SETTING, ATTRIBUTE = "sensor", "setting", "attribute"


@dataclass(frozen=True)
class _Column:
    """One column of a fleet's table, and what is known of it."""

    fleet: Fleet
    name: str

    @property
    def cells(self) -> pd.Series:
        return self.fleet.table[self.name]

    @property
    def is_numeric(self) -> bool:
        return self.cells.dtype == float

    @cached_property
    def values(self) -> np.ndarray:
        """The numbers, or a code for each text. NaN where it is missing."""
        if self.is_numeric:
            return self.cells.to_numpy()
        codes, _ = pd.factorize(self.cells)
        return np.where(codes < 0, np.nan, codes)

    @cached_property
    def lowest(self) -> np.ndarray:
        """The lowest value in each life, or NaN if it has none."""
        return np.fmin.reduceat(self.values, self.fleet.first_rows)

    @cached_property
    def changes_in(self) -> np.ndarray:
        """Whether it changes within each life."""
        return np.fmax.reduceat(self.values, self.fleet.first_rows) > self.lowest

    @cached_property
    def changes(self) -> bool:
        """Whether it changes within any life. For most columns the first two rows settle that."""
        changes_at_once = self.fleet.lengths[0] > 1 and abs(self.values[1] - self.values[0]) > 0
        return bool(changes_at_once or self.changes_in.any())

    @cached_property
    def is_fixed(self) -> bool:
        """Whether each life has one value from its start. One that is measured once, later on, is a reading."""
        if self.changes:
            return False
        has_value = ~np.isnan(self.lowest)
        from_start = ~np.isnan(self.values[self.fleet.first_rows])
        has_histories = self.fleet.lengths.max() > 1
        return bool(has_histories and from_start.sum() >= 0.9 * has_value.sum())

    def answer(self, answers: Answers) -> str | None:
        """Say why its values show it to be an answer, if they do."""
        if not self.is_fixed:
            return answers.of_changing(self.values)
        return answers.of_fixed(self.lowest) if self.is_numeric else None


def assign_roles(fleet: Fleet, options: ReadingOptions, unfit: dict[str, Role]) -> dict[str, Role]:
    """Give each column of a training fleet its role.

    Args:
        fleet: The lives.
        options: What the user named.
        unfit: Columns that earlier steps found to be no inputs, each with its role unless the user named it.

    Returns:
        The role of each column of `fleet.table`.

    Raises:
        InputError: If a column cannot serve as the user named it.
    """
    named = _named_roles(options.sensors, options.settings, options.attributes)
    answers = Answers(fleet)
    hinted = names.matching(fleet.table, names.SETTING) if options.settings is None else []
    if options.sensors is None and len(hinted) > fleet.table.shape[1] / 2:  # Such as "param1" to "param9" for sensors.
        hinted = []

    roles = {}
    for name in fleet.table:
        column = _Column(fleet, name)
        if name in named:
            _check_named(column, named[name], answers)
            roles[name] = Role(named[name])
        elif name in unfit:
            roles[name] = unfit[name]
        elif reason := _why_useless(column, answers):
            roles[name] = Role(LEFT_OUT, reason)
        elif column.is_fixed:
            roles[name] = _role_if_fixed(column, options)
        else:
            roles[name] = _role_if_changing(column, name in hinted, answers, options)

    sensors = [name for name, role in roles.items() if role.role == SENSOR]
    is_open = options.settings is None and options.sensors is None and not hinted
    if is_open and (found := find_switching_setting(fleet, sensors)):
        roles[found] = Role(SETTING, "it switches between levels, and the sensors follow")
    return roles


def apply_roles(fleet: Fleet, schema: Schema, options: ReadingOptions, unfit: dict[str, Role]) -> dict[str, Role]:
    """Give each column of a fleet in service the role that it had in training.

    Args:
        fleet: The lives.
        schema: The training table's.
        options: What the user named for this table.
        unfit: As for `assign_roles`.

    Returns:
        The role of each column of `fleet.table`.
    """
    known = _named_roles(options.sensors, options.settings, options.attributes)
    known |= _named_roles(schema.sensors, schema.settings, schema.attributes)
    unused = Role(LEFT_OUT, "the model does not use it")
    return {name: Role(known[name]) if name in known else unfit.get(name, unused) for name in fleet.table}


def _named_roles(*columns_by_role: Sequence[str] | None) -> dict[str, str]:
    pairs = zip((SENSOR, SETTING, ATTRIBUTE), columns_by_role, strict=True)
    return {name: role for role, columns in pairs for name in columns or ()}


def _check_named(column: _Column, role: str, answers: Answers) -> None:
    fleet = column.fleet
    reason = None
    if role == SENSOR and not column.is_numeric:
        reason = "it does not hold numbers. Text can be an attribute or a setting"
    elif not column.is_numeric and holds_dates(column.cells):
        reason = "it holds dates"
    elif role == ATTRIBUTE and column.changes:
        reason = f"it changes within unit {fleet.units[column.changes_in.argmax()]!r}. It can be a sensor or a setting"
    elif (answer := column.answer(answers)) not in (None, SHARE_OF_LIFE):  # Exact wear is rare, but may be real.
        reason = f"{answer}, which is not known for a unit in service"
    if reason:
        raise InputError(f"{fleet.name}: column {column.name!r} cannot be one of the {role}s, since {reason}")


def _why_useless(column: _Column, answers: Answers) -> str | None:
    if not column.changes and np.isnan(column.lowest).all():
        return "it is empty"
    if not column.changes and np.nanmin(column.lowest) == np.nanmax(column.lowest):
        return "it never changes"
    if names.is_named(column.name, names.ANSWER) or (column.is_fixed and names.is_named(column.name, names.WHOLE_LIFE)):
        return "its name says that it is the answer"
    if not column.is_numeric and holds_dates(column.cells):
        return "it holds dates"
    return column.answer(answers)


def _role_if_fixed(column: _Column, options: ReadingOptions) -> Role:
    fleet = column.fleet
    has_value = ~np.isnan(column.lowest)
    pairs = pd.DataFrame({"machine": fleet.machine_of_unit, "value": column.lowest}).dropna().drop_duplicates()
    is_shared = pairs["value"].duplicated().any()
    if options.attributes is not None or options.sensors is not None:
        return Role(LEFT_OUT, "it is not among the sensors or attributes that you named")
    if names.is_named(column.name, names.MAY_TELL_OF_FAILURE) or (
        not has_value.all() and (has_value == fleet.failed).all()
    ):
        return Role(LEFT_OUT, "it may be known only after a failure")
    if not is_shared and (is_text(column.cells) or names.is_named(column.name, names.ANY_UNIT)):
        return Role(LEFT_OUT, "no two machines share a value, so it only names them")
    return Role(ATTRIBUTE)


def _role_if_changing(column: _Column, is_named_like_setting: bool, answers: Answers, options: ReadingOptions) -> Role:
    fleet = column.fleet
    if is_named_like_setting and not follows_wear(fleet, column.cells):
        return Role(SETTING)
    if not column.is_numeric:
        what = (
            "stages of wear, not operating conditions" if is_named_like_setting else "text that changes within a life"
        )
        return Role(LEFT_OUT, f"it holds {what}")
    if answers.steady_rate(column.values) or _is_meter(column):
        return Role(LEFT_OUT, "it is a second clock")
    if options.sensors is not None:
        return Role(LEFT_OUT, "it is not among the sensors or attributes that you named")
    return Role(SENSOR)


def _is_meter(column: _Column) -> bool:
    """Tell whether a column is named like a time and runs on through repairs, so that it tells nothing of a life."""
    fleet = column.fleet
    if not names.is_named(column.name, names.ANY_TIME):
        return False
    later_lives = fleet.first_rows[1:][np.diff(fleet.machine_of_unit) == 0]
    return len(later_lives) > 0 and bool(np.mean(column.values[later_lives] >= column.values[later_lives - 1]) > 0.9)
