"""Which columns name the machine and tell the time, where neither the user nor the model has said."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.clocks import holds_dates, holds_durations
from rul_predictors.reading.table import TEXT, Table, is_text

_LEADING = 3  # A column with no telling name is taken only from among the first few.
_NOT_A_UNIT = f"{names.SETTING}|{names.MAY_TELL_OF_FAILURE}|{names.STATUS}|{names.ANSWER}"


def find_unit(table: Table, columns: list[str], time: tuple[str, ...] | None) -> str | None:
    """Find the column that names each row's machine.

    A clear name is enough. Any other column must also part the rows into histories, within which no time repeats.

    Args:
        table: The table, with its numbers parsed.
        columns: The columns that it may be.
        time: The time's columns, if they are settled.

    Returns:
        The column, or None if nothing suggests one.

    Raises:
        InputError: If it is unclear.
    """
    cells = table.cells
    if clear := names.matching(columns, names.CLEAR_UNIT):
        _ask_if_measured(table, _only(clear, "unit", table))
        return clear[0]

    clocks = list(time) if time is not None else _clocks_by_name(cells, columns) + _date_columns(cells, columns)
    likely = names.matching(columns, names.LIKELY_UNIT)
    likely = [name for name in likely if len(table) <= 20 or not cells[name].is_unique]  # Not an "id" of each row.
    if len(likely) == 1 and not clocks:
        return likely[0]
    if fitting := [name for name in likely if _parts_histories(cells, name, clocks)]:
        return _only(fitting, "unit", table)

    leading = [name for name in columns if name not in clocks][:_LEADING]
    labels = [name for name in leading if _holds_labels(cells[name]) and not names.is_named(name, _NOT_A_UNIT)]
    if len(table.parts) == 1:
        if any(cells[name].is_unique for name in clocks) and not likely:
            _ask_if_labels_are_units(table, [name for name in labels if is_text(cells[name])])
            return None
        fitting = [name for name in labels if _parts_histories(cells, name, clocks)]
        if fitting and fitting[0] == cells.columns[0] and _lies_in_blocks(cells[fitting[0]]):
            return fitting[0]
        if fitting:
            return _only(fitting, "unit", table)
    return _only(likely, "unit", table) if likely else None


def find_time(table: Table, columns: list[str], machine: np.ndarray, wants_dates: bool) -> tuple[str, ...]:
    """Find the columns that tell each row's time.

    Args:
        table: The table, with its numbers parsed.
        columns: The columns that they may be.
        machine: A number for each row's machine. Shape (rows,).
        wants_dates: Whether a column of dates comes before any other, as it does when the events are dated.

    Returns:
        One column, or a date and a time of day. None at all if row order is the only clock.

    Raises:
        InputError: If it is unclear.
    """
    cells = table.cells

    def changing(candidates: Iterable[str]) -> list[str]:
        return [name for name in candidates if _changes_within(cells[name], machine)]

    dates = _date_columns(cells, columns)
    named = changing(_clocks_by_name(cells, columns))
    if len(dates) == 1 and len(times_of_day := [name for name in named if holds_durations(cells[name])]) == 1:
        rows = pd.DataFrame({"machine": machine, "time": cells[times_of_day[0]]})
        if dates != times_of_day and rows.duplicated().any():
            return dates[0], times_of_day[0]

    dates = changing(dates)
    durations = changing(name for name in columns if holds_durations(cells[name]))
    dates_by_name = [name for name in named if name in dates]
    ranks = [names.matching(named, names.CLEAR_TIME), dates_by_name, named, dates, durations]
    for candidates in [dates_by_name, dates, *ranks] if wants_dates else ranks:
        if candidates:
            return (_only(candidates, "time", table),)

    for name in columns[:_LEADING]:
        if not names.is_named(name, names.ANSWER) and _counts_up(cells[name], machine):
            return (name,)
    if doubtful := changing(names.matching(columns, names.ANY_TIME)):
        name = doubtful[0]
        raise InputError(
            f"{table.source}: column {name!r} is named like a time, but does not run like one. If it is the time, pass "
            f"time={name!r} (--time); if the rows are simply in order, pass 'none'"
        )
    return ()


def _only(candidates: list[str], role: str, table: Table) -> str:
    if len(candidates) > 1:
        both = ", with both if only together they name a machine" if role == "unit" else ""
        raise InputError(
            f"{table.source}: cannot tell which column is the {role}; it could be {', '.join(map(repr, candidates))}. "
            f"Pass {role}= (--{role}){both}"
        )
    return candidates[0]


def _ask_if_measured(table: Table, name: str) -> None:
    """A column called "Motor (A)" or "battery" may be a sensor. Then it has fractions, which change from row to row."""
    head = table.cells[name].head(200).astype(TEXT).dropna()
    if head.str.fullmatch(r"-?\d+[.,]\d+").sum() > len(head) / 2 and (head != head.shift()).sum() > len(head) / 2:
        raise InputError(
            f"{table.source}: column {name!r} is named like a unit, but holds fractions like a sensor. Name the unit's "
            "column with unit= (--unit), or pass 'none'"
        )


def _ask_if_labels_are_units(table: Table, labels: list[str]) -> None:
    """No time repeats, so this may be one machine's log. But machines that are read in turn look just the same."""
    if labels:
        name = labels[0]
        raise InputError(
            f"{table.source}: cannot tell whether column {name!r} names the unit, since no time repeats. If it does, "
            f"pass unit={name!r} (--unit); if the table is one machine's log, pass 'none'"
        )


def _date_columns(cells: pd.DataFrame, columns: list[str]) -> list[str]:
    return [name for name in columns if holds_dates(cells[name])]


def _clocks_by_name(cells: pd.DataFrame, columns: list[str]) -> list[str]:
    """List the columns that are named like a time. A name such as "T" or "day" counts only if the values agree."""
    likely = [name for name in names.matching(columns, names.LIKELY_TIME) if _runs_like_a_clock(cells[name])]
    return names.matching(columns, names.CLEAR_TIME) + likely


def _runs_like_a_clock(column: pd.Series) -> bool:
    """Tell whether a column mostly moves one way, or else lies on an even grid, as shuffled counts do."""
    if column.dtype != float:
        return names.is_named(str(column.name), names.DATE) or holds_dates(column) or holds_durations(column)
    changes = np.diff(column.dropna())
    changes = changes[changes != 0]
    if len(changes) == 0 or not 0.3 < np.mean(changes > 0) < 0.7:
        return True
    distinct = np.unique(column.dropna())
    steps = np.diff(distinct)
    starts_at_zero = 0 <= distinct[0] <= 0.1 * distinct[-1]
    return bool(starts_at_zero and np.isclose(steps, np.median(steps)).mean() > 0.8)


def _changes_within(column: pd.Series, machine: np.ndarray) -> bool:
    """Tell whether a column changes within a machine. An age on arrival does not. Single rows show nothing."""
    if len(machine) == machine.max() + 1:
        return True
    first_machine = column[machine == machine[0]]
    if first_machine.nunique() > 1:
        return True
    codes, _ = pd.factorize(column)
    one_of_each = np.empty(machine.max() + 1, codes.dtype)
    one_of_each[machine] = codes
    return bool((codes != one_of_each[machine]).any())


def _holds_labels(column: pd.Series) -> bool:
    is_whole = column.dtype == float and (column % 1 == 0).all()
    if column.hasnans or not (is_text(column) or is_whole):
        return False
    return 1 < column.nunique() <= len(column) / 2 and not holds_dates(column)


def _lies_in_blocks(column: pd.Series) -> bool:
    codes, distinct = pd.factorize(column)
    return np.count_nonzero(np.diff(codes)) == len(distinct) - 1


def _parts_histories(cells: pd.DataFrame, name: str, clocks: list[str]) -> bool:
    """Tell whether a clock runs within each of a column's values."""
    if clocks:
        return any(cells.duplicated([name, clock]).mean() < 0.1 for clock in clocks if clock != name)
    groups, _ = pd.factorize(cells[name], use_na_sentinel=False)
    if any(_steps_evenly(cells[other], groups) for other in cells.columns[:_LEADING] if other != name):
        return True
    return name == cells.columns[0] and _lies_in_blocks(cells[name])


def _steps_evenly(column: pd.Series, groups: np.ndarray) -> bool:
    """Tell whether a column counts through each group's rows, in any order, in steps that are mostly the same."""
    if column.dtype != float or column.hasnans:
        return False
    order = np.lexsort((column.to_numpy(), groups))
    steps = np.diff(column.to_numpy()[order])[np.diff(groups[order]) == 0]
    if len(steps) == 0:
        return False
    usual = np.median(steps)
    return bool(usual > 0 and np.isclose(steps, usual).mean() > 0.8)


def _counts_up(column: pd.Series, machine: np.ndarray) -> bool:
    """Tell a counter from a countdown, and from a row number, which runs on from one machine to the next."""
    if not _steps_evenly(column, machine):
        return False
    by_machine = column.groupby(machine)
    rises = (by_machine.diff().dropna() > 0).mean() > 0.25
    starts = by_machine.min()
    return bool(rises and (len(starts) == 1 or starts.nunique() <= len(starts) / 2))
