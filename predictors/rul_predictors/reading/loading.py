"""`load_fleet`: the one way in for logs."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets import cmapss
from rul_predictors.fleets.fleet import DAYS, ROWS, Fleet, Role
from rul_predictors.fleets.simulated import simulate_fleet
from rul_predictors.reading import columns, failures, files, histories
from rul_predictors.reading.cells import Place, as_text, parse_cells, parse_time
from rul_predictors.reading.roles import assign_roles
from rul_predictors.settings import Reading

Data: TypeAlias = Fleet | pd.DataFrame | str | os.PathLike[str] | None


def load_fleet(
    data: Data = None, *, split: str = "train", truth: Any = None, like: Mapping[str, str] | None = None, **options: Any
) -> Fleet:
    """Read a fleet's logs. docs/own-data.md describes the formats, and how each column's role is found.

    Args:
        data: A DataFrame, a file, a folder with one file for each unit, a C-MAPSS name ("FD001" to "FD004") or a
            `Fleet`. None or "simulated" is the built-in simulated fleet.
        split: Whether a C-MAPSS name means its "train" set or its "test" set.
        truth: For a test set, each unit's remaining useful life at its last row, in the fleet's unit of time. It is a
            file, a dict by unit name, or a sequence in the order in which the data first lists the units.
        like: Another fleet's `reading`. Its unit column, time column and mark of failure are used where they fit.
        **options: How to read the table: `unit`, `time`, `sensors`, `settings`, `failure`, `running`, `decimal` and
            `date_format`. `rul inspect --help` gives each one's meaning.

    Returns:
        The fleet, with its units sorted by name and each unit's rows by time.

    Raises:
        InputError: If the data cannot be read, or can be read in two ways. The message says where and why.

    Example:
        >>> logs = pd.DataFrame(
        ...     {"pump": ["A", "A", "A", "B", "B"], "hours": [0, 8, 16, 0, 8], "vibration": [0.2, 0.5, 1.4, 0.3, 0.4]}
        ... )
        >>> fleet = load_fleet(logs, running=["B"])
        >>> fleet.units, fleet.sensors, fleet.time_unit
        (('A', 'B'), ('vibration',), 'hours')
        >>> fleet.failed.tolist()
        [True, False]
    """
    reading, like = Reading(**options), like or {}
    if split not in ("train", "test"):
        raise InputError(f"split must be 'train' or 'test'; got {split!r}")
    if data is None or (isinstance(data, str) and data == "simulated"):
        data = simulate_fleet()
    if isinstance(data, Fleet):
        if reading != Reading():
            raise InputError("options for reading apply to files and DataFrames, not to a Fleet or the simulated one")
        fleet = data
    elif isinstance(data, pd.DataFrame):
        table = files.from_frame(data, "the DataFrame")
        fleet = _build(
            table, "the DataFrame", lambda row: f"the DataFrame, row {table.cells.index[row]}", reading, like
        )
    elif is_cmapss(data):
        name = str(data).upper()
        fleet = replace(_from_file(cmapss.locate(f"{split}_{name}.txt"), reading, like), name=name)
        if split == "test" and truth is None:
            truth = cmapss.locate(f"RUL_{name}.txt")
    elif not isinstance(data, str | os.PathLike):
        raise InputError(f"data must be a path, a C-MAPSS name, a DataFrame or a Fleet, not {type(data).__name__}")
    elif not Path(data).exists():
        raise InputError(
            f"{data}: no such file or folder (the built-in names are simulated, {', '.join(cmapss.NAMES)})"
        )
    else:
        fleet = (_from_folder if Path(data).is_dir() else _from_file)(Path(data), reading, like)
    if truth is not None:
        fleet = replace(fleet, truth=_read_truth(truth, fleet), failed=np.zeros(len(fleet), bool))
    return fleet


def is_cmapss(data: Any) -> bool:
    """Whether `data` is one of the names FD001 to FD004, in any letter case."""
    return isinstance(data, str) and data.upper() in cmapss.NAMES


def _from_file(path: Path, reading: Reading, like: Mapping[str, str]) -> Fleet:
    table, cap = files.read_table(path), None
    if not table.has_header and table.cells.shape[1] == len(cmapss.COLUMNS) and not (reading.unit or reading.time):
        counts = table.cells.iloc[:, :2].astype("string")
        if all(counts[name].str.fullmatch(r"\d+").all() for name in counts):
            table = files.Table(table.cells.set_axis(cmapss.COLUMNS, axis=1))
            if re.match(r"(train|test)_FD00[1-4]\b", path.name, re.IGNORECASE):
                reading, cap = replace(reading, sensors=reading.sensors or cmapss.SENSORS), cmapss.RUL_CAP
    fleet = _build(table, str(path), lambda row: f"{path}, line {table.cells.index[row]}", reading, like)
    cut_short = cap is not None and path.name.lower().startswith("test")
    return replace(fleet, rul_cap=cap, failed=fleet.failed & (not cut_short))


def _from_folder(folder: Path, reading: Reading, like: Mapping[str, str]) -> Fleet:
    tables = files.read_folder(folder)
    cells = pd.concat({name: table.cells for name, table in tables.items()})
    stems = {name: Path(name.removesuffix(".gz")).stem for name in tables}
    if len(set(stems.values())) < len(stems):
        twins = [name for name, stem in stems.items() if list(stems.values()).count(stem) > 1]
        raise InputError(f"{folder}: {' and '.join(twins)} would be the same unit; keep one")
    units = pd.Series(cells.index.get_level_values(0).map(stems))
    return _build(
        files.Table(cells),
        str(folder),
        lambda row: "{}/{}, line {}".format(folder, *cells.index[row]),
        reading,
        like,
        units,
    )


def _name_units(cells: pd.DataFrame, source: str, reading: Reading, file_names: pd.Series | None) -> str | None:
    """The unit column, if one is named as such. In a folder it counts only if a file holds several units."""
    if reading.unit:
        return columns.find(list(cells), reading.unit, source)
    named = columns.by_name(list(cells), columns.UNIT, "unit", source)
    if named and len(cells) > 20 and cells[named].is_unique and not columns.matching([named], columns.UNIT[0]):
        return None  # an "id" that numbers the rows
    if named and file_names is not None and cells[named].groupby(file_names.to_numpy()).nunique().max() == 1:
        return None
    return named


def _build(
    table: files.Table,
    source: str,
    place: Place,
    reading: Reading,
    like: Mapping[str, str],
    file_names: pd.Series | None = None,
) -> Fleet:
    cells = table.cells
    if cells.empty:
        raise InputError(f"{source} has no rows")
    fitting = {name: like[name] for name in ("unit", "time") if like.get(name) in (*cells, "none")}
    reading = replace(reading, unit=reading.unit or fitting.get("unit"), time=reading.time or fitting.get("time"))
    unit_column = _name_units(cells, source, reading, file_names)
    if reading.time and reading.time.lower() != "none":
        time_column: str | None = columns.find(list(cells), reading.time, source)
    else:
        time_column = None if reading.time else columns.by_name(list(cells), columns.TIME, "time", source)
    frame = parse_cells(cells, place, reading.decimal, [unit_column] if unit_column else [])
    if not unit_column and file_names is None:
        unit_column = columns.unit_by_content(frame, time_column, source)
    labels = as_text(cells[unit_column]) if unit_column else file_names
    unit, found = pd.factorize(pd.Series(Path(source).stem, frame.index) if labels is None else labels)
    names = list(map(str, found))
    if "" in names:
        raise InputError(f"{place(int((unit == names.index('')).argmax()))}: the unit ({unit_column!r}) is empty")
    others = frame.drop(columns=[unit_column] if unit_column else [])
    if not time_column and not reading.time:
        time_column = columns.time_by_content(others, unit, source)
    if time_column:
        time, dated = parse_time(frame[time_column], place, reading.date_format)
        time = (time - pd.Series(time).groupby(unit).transform("min").to_numpy()) / 86_400 if dated else time
        others = others.drop(columns=time_column, errors="ignore")
    else:
        time, dated = histories.count_rows(others, unit, place), False
    rows = histories.order_rows(others.drop(columns=_row_numbers(others)), unit, time, names, place)
    if all(name.isdecimal() for name in names):  # numbered units go in order, however the rows were saved
        ranking = sorted(range(len(names)), key=lambda n: (len(names[n].lstrip("0")), names[n].lstrip("0")))
    else:
        ranking = sorted(range(len(names)), key=names.__getitem__)
    rank = np.argsort(ranking)[unit]
    rows = rows[np.argsort(rank[rows], kind="stable")]
    fleet = Fleet(
        units=tuple(names[n] for n in ranking),
        offsets=np.concatenate([[0], np.cumsum(np.bincount(rank[rows]))]),
        time=time[rows],
        table=others.iloc[rows].reset_index(drop=True),
        sensors=(),
        failed=np.ones(len(names), bool),
        name=source,
        time_unit=DAYS if dated else time_column or ROWS,
        listed=tuple(names),
    )
    roles = {name: Role(role) for name, role in ((unit_column, "unit"), (time_column, "time")) if name}
    if not reading.failure and "failure" in like:
        try:
            failures.flags_of(like["failure"], fleet.table, source)
            reading = replace(reading, failure=like["failure"])
        except InputError:  # the table lacks the mark, as one of units in service may, so nothing says that any failed
            fleet = replace(fleet, failed=~fleet.failed)
    used = {"unit": unit_column, "time": time_column or reading.time, "failure": reading.failure}
    fleet, status = failures.mark(
        replace(fleet, reading={name: value for name, value in used.items() if value}), reading
    )
    return _with_roles(fleet, reading, roles | status, list(cells))


def _row_numbers(frame: pd.DataFrame) -> list[str]:
    """Columns that number the file's rows, and so differ even between repeats of a row."""
    return [name for name in frame.columns[:2] if frame[name].dtype == float and (frame[name].diff()[1:] == 1).all()]


def _with_roles(fleet: Fleet, reading: Reading, roles: dict[str, Role], order: list[str]) -> Fleet:
    sensors, settings = (
        None if names is None else [columns.find(list(fleet.table), name, fleet.name) for name in names]
        for names in (reading.sensors, reading.settings)
    )
    roles |= assign_roles(fleet, sensors, settings)
    chosen = {kind: tuple(name for name in order if roles[name].role == kind) for kind in ("sensor", "setting")}
    return replace(
        fleet, sensors=chosen["sensor"], settings=chosen["setting"], roles={name: roles[name] for name in order}
    )


def _read_truth(truth: Any, fleet: Fleet) -> np.ndarray:
    """One RUL a unit: beside its name, or alone, in the order in which the data first lists the units."""
    source, units = "truth", set(fleet.units)
    order = tuple(unit for unit in fleet.listed if unit in units) or fleet.units
    if isinstance(truth, str | os.PathLike):
        source, cells = str(truth), files.read_table(Path(truth)).cells
        if cells.shape[1] > 2:
            raise InputError(f"{source}: expected one column of RUL, or the unit and its RUL; got {', '.join(cells)}")
        truth = parse_cells(cells, lambda row: f"{source}, line {cells.index[row]}", None, list(cells)[:-1]).iloc[:, -1]
        order = tuple(as_text(cells.iloc[:, 0])) if cells.shape[1] == 2 else order
    if isinstance(truth, dict):
        order, truth = tuple(map(str, truth)), list(truth.values())
    values = pd.to_numeric(pd.Series(np.asarray(truth)), errors="coerce").to_numpy(float)
    if len(values) != len(fleet):
        raise InputError(f"{source} has {len(values)} values, but {fleet.name} has {len(fleet)} units")
    if not (good := np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{source}: value {int(good.argmin()) + 1} is not a remaining life of 0 or more")
    by_unit = dict(zip(order, values, strict=True))
    if missing := [unit for unit in fleet.units if unit not in by_unit]:
        raise InputError(f"{source} has no value for unit {missing[0]!r}")
    return np.array([by_unit[unit] for unit in fleet.units])
