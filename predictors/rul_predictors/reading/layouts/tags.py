"""A historian's rows of time, tag and value."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.clocks import Clock
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import distinct_names
from rul_predictors.reading.layouts.patterns import SENSOR, UNIT, take_apart
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import TEXT, Ledger, Table, as_labels
from rul_predictors.support.wording import counted, listing

_MOMENT = 0.25  # Tags that are logged within this share of their usual interval belong to one row.


class Tagged(NamedTuple):
    """What identifies each row of a table of tags.

    Attributes:
        machine: A number for each row's machine. Shape (rows,).
        clock: Each row's time.
        keys: The columns of the machine and the time.
    """

    machine: np.ndarray
    clock: Clock
    keys: tuple[str, ...]


def find_tag_columns(table: Table, request: Request) -> tuple[str, ...]:
    """Find the columns of the tag and its value.

    Args:
        table: The table, not yet parsed.
        request: What is settled.

    Returns:
        Both columns, or neither if this is not a table of tags.
    """
    if request.options.tags is not None:
        return table.find_all(request.options.tags)
    known = request.schema.tags
    if known is not None and all(table.find(name) for name in known):
        return table.find_all(known)

    columns = request.open_columns(table)
    values = names.matching(columns, names.VALUE)
    tags = [name for name in names.matching(columns, names.TAG) if 1 < table.cells[name].nunique() < len(table)]
    if not values or not tags:
        return ()
    if len(values) > 1 or len(tags) > 1:
        raise InputError(
            f"{table.source} looks like rows of time, tag and value, but the tag could be {listing(tags)} and the "
            f"value {listing(values)}. Name both with tags= (--tags TAG VALUE), or pass 'none'"
        )
    return tags[0], values[0]


def leave_out_tag_details(table: Table, tag: str, candidates: list[str], ledger: Ledger) -> Table:
    """Leave out the columns that only describe the tag, such as the unit that it is measured in.

    Args:
        table: The table of tags.
        tag: Its tag column.
        candidates: The columns that may be such.
        ledger: Is told of them.

    Returns:
        The table without them.
    """
    codes, _ = pd.factorize(table.cells[tag], use_na_sentinel=False)
    first_rows = np.unique(codes, return_index=True)[1]
    details = []
    for name in candidates:
        values, distinct = pd.factorize(table.cells[name], use_na_sentinel=False)
        if len(distinct) > 1 and (values == values[first_rows][codes]).all():
            ledger.left_out[name] = "it only describes the tag"
            details.append(name)
    return replace(table, cells=table.cells.drop(columns=details))


def split_tags(table: Table, tag: str, pattern: str, ledger: Ledger) -> Table:
    """Take the machine's name out of each tag, into a new column "unit".

    Args:
        table: The table of tags.
        tag: Its tag column.
        pattern: Such as "{unit}.{sensor}".
        ledger: Is told of rows whose tags do not match, which are dropped.

    Returns:
        The table, whose tags now name only the sensor.
    """
    codes, labels = pd.factorize(as_labels(table.cells[tag]), use_na_sentinel=False)
    fields = [take_apart(str(label), pattern) or {} for label in labels]
    unmatched = [label for label, found in zip(labels, fields, strict=True) if not found]
    if len(unmatched) == len(labels):
        raise InputError(f"{table.source}: no tag matches {pattern!r}; they are {listing(unmatched, 5)}")

    def by_row(field: str, default: str) -> pd.Categorical:
        return pd.Categorical([found.get(field, default) for found in fields]).take(codes)

    cells = table.cells.assign(**{tag: by_row(SENSOR, "value"), UNIT: by_row(UNIT, "")})
    matched = np.flatnonzero(np.array([bool(found) for found in fields])[codes])
    ledger.drop(len(table) - len(matched), f"their tags ({listing(unmatched, 3)}) do not match {pattern!r}")
    return replace(table, cells=cells).take(matched)


def spread_tags(table: Table, tag: str, value: str, tagged: Tagged, ledger: Ledger) -> Table:
    """Give each tag a column, and each moment of each machine a row.

    Args:
        table: The table of tags.
        tag: Its tag column.
        value: Its value column.
        tagged: Each row's machine and time.
        ledger: Is told of repeated and conflicting rows.

    Returns:
        The new table. A row has the time of its last tag, so that it holds nothing from later on.
    """
    sensor, sensors = pd.factorize(as_labels(table.cells[tag]))
    limits.check_size(table.source, 1, len(sensors))
    ledger.blame(table, np.flatnonzero(sensor < 0), lambda _: f"the tag ({tag!r}) is empty")
    rows = np.lexsort((tagged.clock.values, tagged.machine))
    rows = _without_repeats(table, rows, value, sensor, tagged, ledger)
    table, sensor = table.take(rows), sensor[rows]

    begins = _begins_moment(tagged.machine[rows], tagged.clock.values[rows], sensor, is_faulty=table.faults > 0)
    moment = np.cumsum(begins) - 1
    last_rows = np.flatnonzero(np.append(begins[1:], True))
    limits.check_size(table.source, len(last_rows), len(sensors))
    ledger.merged += len(table) - len(last_rows)
    ledger.note(
        f"{counted(len(table), 'row')} of tags and values became {len(last_rows):,}, with a column for each tag"
    )

    shared = []
    for name in table.cells.columns.drop([tag, value]):
        codes, _ = pd.factorize(table.cells[name])
        if name in tagged.keys or (codes == codes[last_rows][moment]).all():
            shared.append(name)
        else:
            ledger.left_out[name] = "it differs between the tags of one moment"

    source_row = np.full((len(sensors), len(last_rows)), -1)
    has_tag = np.flatnonzero(sensor >= 0)
    source_row[sensor[has_tag], moment[has_tag]] = has_tag
    values = table.cells[value].array
    spread = pd.DataFrame({n: values.take(rows, allow_fill=True) for n, rows in enumerate(source_row)})
    moments = table.take(last_rows)
    cells = pd.concat([moments.cells[shared], spread], axis=1)
    return replace(moments, cells=cells.set_axis(distinct_names([*shared, *sensors], table.source), axis=1))


def _without_repeats(
    table: Table, rows: np.ndarray, value: str, sensor: np.ndarray, tagged: Tagged, ledger: Ledger
) -> np.ndarray:
    """Return sorted rows without those that repeat another. Two different values for one tag and time are a fault."""
    times = tagged.clock.values
    order = rows[np.argsort(sensor[rows].astype(np.int16), kind="stable")]
    is_tied = (np.diff(tagged.machine[order]) == 0) & (np.diff(sensor[order]) == 0) & (np.diff(times[order]) == 0)
    earlier, later = order[:-1][is_tied], order[1:][is_tied]
    first_values, second_values = (table.cells[value].iloc[rows].astype(TEXT).fillna("") for rows in (earlier, later))
    is_repeat = first_values.to_numpy() == second_values.to_numpy()

    rival = dict(zip(later[~is_repeat], earlier[~is_repeat], strict=True))
    ledger.blame(
        table,
        later[~is_repeat],
        lambda row: (
            f"this tag already has a different value for this time, at {table.place(rival[row])}. Keep one, or if "
            "they are different machines, name their column with unit= (--unit)"
        ),
    )
    ledger.drop(is_repeat.sum(), "each repeats another")
    return rows[~np.isin(rows, later[is_repeat])]


def _begins_moment(machine: np.ndarray, times: np.ndarray, sensor: np.ndarray, is_faulty: np.ndarray) -> np.ndarray:
    """Tell which rows begin a moment. A logger polls its tags one after another, so their times differ a little."""
    rows = pd.DataFrame({"machine": machine, "sensor": sensor, "time": times})
    intervals = rows.groupby(["machine", "sensor"])["time"].diff().groupby([machine, sensor]).median()
    shortest_interval = intervals.groupby(level=0).min().reindex(machine).fillna(0).to_numpy()

    gaps = np.diff(times, prepend=np.nan)
    stands_apart = (np.diff(machine, prepend=-2) != 0) | is_faulty | np.append(True, is_faulty[:-1]) | np.isnan(gaps)
    begins = stands_apart | (gaps > _MOMENT * shortest_interval)

    # If a tag comes twice in one such stretch, it is no single moment, and its rows keep their own times.
    if not (gaps[~begins] > 0).any():
        return begins
    stretch = np.cumsum(begins)
    has_tag_twice = np.bincount(stretch, weights=rows.assign(stretch=stretch).duplicated(["stretch", "sensor"])) > 0
    return begins | (has_tag_twice[stretch] & (gaps > 0))
