"""From a historian's rows of time, tag and value to a column for each tag."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import distinct_names
from rul_predictors.reading.layouts.patterns import UNIT, split_name
from rul_predictors.reading.log import Log, drop_repeats
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_labels
from rul_predictors.support.wording import counted, listing

_MOMENT = 0.25  # Tags that are logged within this share of their usual interval belong to one row.
_RARE = 0.05  # A mark of failure is on fewer of the rows than this.
_OPC_GOOD, _OPC_UNCERTAIN = 192, 64  # The quality codes of the OPC standard. Any below the second is bad.


def without_bad_values(table: Table, value: str, ledger: Ledger) -> Table:
    """Make the values missing whose quality, in a column of that name, is "Bad" or a bad OPC code.

    Args:
        table: The table of tags.
        value: Its value column.
        ledger: Is told of them.

    Returns:
        The table without that column.
    """
    cells = table.cells
    for name in names.matching(table.names, "(data |opc )?quality"):
        quality = as_labels(cells[name]).cat
        codes = pd.to_numeric(quality.categories, errors="coerce")
        is_bad = quality.categories.str.lower().str.startswith("bad") | (
            (codes < _OPC_UNCERTAIN) & (_OPC_GOOD in codes)
        )
        bad_rows = np.append(np.asarray(is_bad, bool), False)[quality.codes]
        if bad_rows.any():
            ledger.note(f"{counted(bad_rows.sum(), 'value')} of bad quality count as missing")
        ledger.left_out[name] = "it only tells which values are bad"
        cells = cells.assign(**{value: cells[value].mask(bad_rows)}).drop(columns=name)
    return replace(table, cells=cells)


def split_tags(table: Table, tag: str, pattern: str, ledger: Ledger) -> Table:
    """Take the machine's name out of each tag, into a new column "unit".

    Args:
        table: The table of tags.
        tag: Its tag column.
        pattern: Such as "{unit}.{sensor}".
        ledger: Is told of the rows of tags that are no machine's, which are dropped.

    Returns:
        The table, whose tags now name only the sensor.
    """
    codes, tags = pd.factorize(as_labels(table.cells[tag]), use_na_sentinel=False)
    pairs = [split_name(str(text), pattern) or ("", "") for text in tags]

    # "Site.ambient" matches too, but a machine has a sensor in common with another.
    machines_with = Counter(sensor for unit, sensor in pairs if unit)
    machines = {unit for unit, sensor in pairs if machines_with[sensor] > 1} or {unit for unit, _ in pairs if unit}
    if not machines:
        raise InputError(f"{table.source}: no tag matches {pattern!r}; they are {listing(list(tags), 5)}")
    is_kept = np.array([unit in machines for unit, _ in pairs])
    rows = np.flatnonzero(is_kept[codes])
    ledger.drop(len(table) - len(rows), f"their tags ({listing(list(tags[~is_kept]), 3)}) are no machine's")

    if UNIT in table.cells:
        ledger.note(f"the column {UNIT!r} gave way to the machines' names from the tags")
    units, sensors = (pd.Categorical(part).take(codes) for part in zip(*pairs, strict=True))
    return replace(table, cells=table.cells.assign(**{tag: sensors, UNIT: units})).take(rows)


def without_unused_tags(table: Table, tag: str, request: Request, ledger: Ledger) -> Table:
    """Drop the tags that a model does not use, or that the user said to ignore. Their times would count as readings.

    Args:
        table: The table of tags.
        tag: Its tag column.
        request: What is settled.
        ledger: Is told of their rows.

    Returns:
        The other rows.
    """
    tags = as_labels(table.cells[tag])
    ignored = {name.lower() for name in request.options.ignore or ()}
    inputs = request.schema.inputs
    unused = []
    for name in tags.dropna().unique():
        may_mark = request.is_read_by_mark(name) or (
            name.lower() not in ignored and names.is_named(name, names.CLEAR_FLAG)
        )
        if not may_mark and (name.lower() in ignored or (inputs and name not in inputs)):
            unused.append(name)
    rows = np.flatnonzero(~tags.isin(unused))
    if len(rows) == 0:  # The model's check will name the tag that is missing.
        return table
    ledger.left_out |= dict.fromkeys(unused, "the tag is not used")
    ledger.drop(len(table) - len(rows), f"their tags ({listing(unused, 3)}) are not used")
    return table.take(rows)


def spread_tags(table: Table, tag: str, value: str, keys: Log, request: Request, ledger: Ledger) -> Table:
    """Give each tag a column, and each moment of each machine a row.

    Args:
        table: The table of tags.
        tag: Its tag column.
        value: Its value column.
        keys: Each row's machine and time.
        request: What is settled.
        ledger: Is told of repeated and conflicting rows.

    Returns:
        The new table. A row has the time of its last tag, so that it holds nothing from later on.
    """
    sensor, sensors = pd.factorize(as_labels(table.cells[tag]))
    limits.check_size(table.source, 1, len(sensors))
    ledger.blame(table, np.flatnonzero(sensor < 0), f"the tag ({tag!r}) is empty")
    rows = _sort_without_repeats(table, value, sensor, keys, ledger)
    table, keys, sensor = table.take(rows), keys.take(rows), sensor[rows]

    begins = _begins_moment(keys.machine, keys.clock.values, sensor, is_faulty=table.faults > 0)
    moment = np.cumsum(begins) - 1
    last_rows = np.flatnonzero(np.append(begins[1:], True))
    limits.check_size(table.source, len(last_rows), len(sensors))
    ledger.merged += len(table) - len(last_rows)
    ledger.note(f"{counted(len(table), 'row')} of tags and values became {len(last_rows):,}, with tags as columns")

    source_rows = {}  # For each new column, the column that it comes from and the row to take for each moment.
    for name in table.cells.columns.drop([tag, value]):
        is_mark = request.is_read_by_mark(name) or names.is_named(name, names.MAY_TELL_OF_FAILURE)
        taken = last_rows if name in keys.keys else _row_for_each_moment(table.cells[name], moment, last_rows, is_mark)
        if taken is None:
            ledger.left_out[name] = "it differs between the tags of one moment"
        else:
            source_rows[name] = name, taken
    headings = distinct_names([*source_rows, *sensors], table.source)

    by_sensor = np.full((len(sensors), len(last_rows)), -1)
    has_tag = np.flatnonzero(sensor >= 0)
    by_sensor[sensor[has_tag], moment[has_tag]] = has_tag
    sources = [*source_rows.values(), *((value, taken) for taken in by_sensor)]
    columns = [table.cells[name].array.take(taken, allow_fill=True) for name, taken in sources]
    return replace(table.take(last_rows), cells=pd.DataFrame(dict(zip(headings, columns, strict=True))))


def _row_for_each_moment(
    column: pd.Series, moment: np.ndarray, last_rows: np.ndarray, is_mark: bool
) -> np.ndarray | None:
    """Choose whose cell stands for each moment. A rare value may mark a failure on one tag's row alone, so it wins."""
    codes, _ = pd.factorize(column, use_na_sentinel=False)
    if (codes == codes[last_rows][moment]).all():
        return last_rows
    unusual_rows = np.flatnonzero(codes != np.bincount(codes).argmax())
    if not is_mark and len(unusual_rows) > _RARE * len(codes):
        return None
    rows = last_rows.copy()
    rows[moment[unusual_rows]] = unusual_rows
    return rows


def _sort_without_repeats(table: Table, value: str, sensor: np.ndarray, keys: Log, ledger: Ledger) -> np.ndarray:
    """Return the rows by machine and time. Two different values for one tag and time are a fault."""
    rows = np.lexsort((keys.clock.values, keys.machine))
    by_tag = rows[np.argsort(sensor[rows].astype(np.int16), kind="stable")]
    series = keys.machine * (sensor.max() + 2) + sensor
    repeats, rivals = drop_repeats(by_tag, series, keys.clock.values, table.cells[[value]], ledger)
    ledger.blame(
        table,
        np.array(list(rivals), int),
        lambda row: (
            f"this tag already has a different value for this time, at {table.place(rivals[row])}. Keep one, or if "
            "they are different machines, name their column with unit= (--unit)"
        ),
    )
    return rows[~np.isin(rows, repeats)]


def _begins_moment(machine: np.ndarray, times: np.ndarray, sensor: np.ndarray, is_faulty: np.ndarray) -> np.ndarray:
    """Tell which rows begin a moment. A logger polls its tags one after another, so their times differ a little."""
    gaps = np.diff(times, prepend=np.nan)
    stands_apart = (np.diff(machine, prepend=-2) != 0) | is_faulty | np.append(True, is_faulty[:-1]) | np.isnan(gaps)
    at_new_time = stands_apart | (gaps > 0)
    if at_new_time.sum() * (sensor.max() + 1) == len(times):  # Every time has every tag, as in most exports.
        return at_new_time

    rows = pd.DataFrame({"machine": machine, "sensor": sensor, "time": times})
    intervals = rows.groupby(["machine", "sensor"])["time"].diff().groupby([machine, sensor]).median()
    shortest_interval = intervals.groupby(level=0).min().reindex(machine).fillna(0).to_numpy()
    begins = stands_apart | (gaps > _MOMENT * shortest_interval)

    # If a tag comes twice in one such stretch, it is no single moment, and its rows keep their own times.
    stretch = np.cumsum(begins)
    has_tag_twice = np.bincount(stretch, weights=rows.assign(stretch=stretch).duplicated(["stretch", "sensor"])) > 0
    return begins | (has_tag_twice[stretch] & (gaps > 0))
