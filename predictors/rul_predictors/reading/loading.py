"""`load_fleet`: the one way in for logs."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets import cmapss
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.schema import Reading, Schema
from rul_predictors.fleets.simulated import default_fleet
from rul_predictors.reading.building import build_fleet
from rul_predictors.reading.formats.regular import Spelling
from rul_predictors.reading.formats.sources import Source
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table, as_text
from rul_predictors.reading.truth import with_truth
from rul_predictors.settings import ReadingOptions

type OneTable = pd.DataFrame | str | os.PathLike[str]
type Data = Fleet | OneTable | Sequence[OneTable] | Mapping[Any, OneTable] | None


def load_fleet(
    data: Data = None, *, split: str = "train", truth: Any = None, like: Schema | Reading | None = None, **options: Any
) -> Fleet:
    """Read a fleet's logs. docs/own-data.md describes the layouts, and how each column's role is found.

    Args:
        data: A DataFrame, a file, a folder, a zip, a list or dict of DataFrames, a C-MAPSS name ("FD001" to "FD004")
            or a `Fleet`. None or "simulated" is the built-in simulated fleet.
        split: Whether a C-MAPSS name means its "train" set or its "test" set.
        truth: For a test set, each machine's remaining useful life at its last row, in the fleet's unit of time. It is
            a file, a dict or Series by name, or a sequence in the order in which the data first lists the machines.
        like: For units in service, the training fleet's `schema` or `reading`. The table is then read by it, and a
            machine with faulty rows is set aside in `reading.unread`, with a `DataWarning`.
        **options: What you know of the table, which always wins. For columns: `unit`, `time`, `sensors`, `settings`,
            `attributes` and `ignore`. For lives: `events`, `event_kinds`, `event_time`, `failure`, `running` and
            `restarts`. For layouts: `tags`, `name_pattern`, `files`, `file_pattern` and `sheet`. For spelling:
            `encoding`, `decimal` and `date_format`. `rul inspect --help` gives each one's meaning.

    Returns:
        The fleet, with one unit for each life. They are sorted by the machine's name, and then by time.

    Raises:
        InputError: If the data cannot be read, or can be read in two ways. The message says where and why.

    Example:
        >>> logs = pd.DataFrame({"pump": ["A"] * 5 + ["B"] * 2, "hours": [8, 16, 24, 32, 40, 8, 16]})
        >>> logs["vibration"] = [0.2, 0.5, 1.4, 0.2, 0.3, 0.3, 0.4]
        >>> fleet = load_fleet(logs, events=pd.DataFrame({"pump": ["A"], "hours": [24], "kind": ["failure"]}))
        >>> fleet.units
        ('A (life 1)', 'A', 'B')
        >>> print(fleet.describe())
        the DataFrame: 3 lives of 2 machines (1 failed, 2 running), 7 rows
          unit: pump; time: hours
          sensors: vibration
    """
    known_options = [option.name for option in fields(ReadingOptions)]
    if unknown := options.keys() - known_options:
        raise TypeError(f"load_fleet has no option {min(unknown)!r}; it has {', '.join(known_options)}")
    if split not in ("train", "test"):
        raise InputError(f"split must be 'train' or 'test'; got {split!r}")
    schema = like.schema if isinstance(like, Reading) else like
    request = Request(ReadingOptions(**options), schema or Schema())
    ledger = Ledger(in_service=like is not None, has_truth=truth is not None)

    if data is None or (isinstance(data, str) and data == "simulated"):
        data = default_fleet()
    if isinstance(data, Fleet):
        if given := request.options.given():
            raise InputError(f"options for reading ({', '.join(given)}) apply to files and DataFrames, not to a Fleet")
        fleet = data
    elif is_cmapss(data):
        name = str(data).upper()
        fleet = replace(_read(cmapss.locate(f"{split}_{name}.txt"), request, ledger), name=name)
        if split == "test" and truth is None:
            truth = cmapss.locate(f"RUL_{name}.txt")
    elif isinstance(data, str | os.PathLike) and not Path(data).exists():
        built_in = ", ".join(["simulated", *cmapss.NAMES])
        raise InputError(f"{data}: no such file or folder (the built-in names are {built_in})")
    else:
        fleet = _read(data, request, ledger)
    return fleet if truth is None else with_truth(fleet, truth, request.options.encoding or request.schema.encoding)


def is_cmapss(data: Any) -> bool:
    """Tell whether `data` is one of the names FD001 to FD004, in any letter case."""
    return isinstance(data, str) and data.upper() in cmapss.NAMES


def _read(data: Any, request: Request, ledger: Ledger) -> Fleet:
    options, known = request.options, request.schema
    if known.events and options.events is None:
        raise InputError(
            "the model was fitted with a table of events, so it needs one to find each machine's current life. Pass "
            "events= (--events), or 'none' if each log is one life from new"
        )
    encoding = options.encoding or known.encoding
    sheet = options.sheet or (known.sheet if known.sheet == "*" and str(data).lower().endswith(".xlsx") else None)
    likely_sheet = re.escape(known.sheet) if known.sheet else None
    spelling = Spelling(request.may_hold_names, options.decimal, known.decimal, options.date_format)
    table = Source(ledger, encoding, sheet, likely_sheet, other_input=options.events, spelling=spelling).read(data)
    events = None
    if request.wants_events:
        events = Source(ledger, encoding, likely_sheet=".*event.*").read(options.events, "the events")

    if not _has_cmapss_layout(table, options):
        return build_fleet(table, events, request, ledger)
    table = replace(table, cells=table.cells.set_axis(cmapss.COLUMNS, axis=1))
    official = re.match(r"(train|test)_FD00[1-4]\b", table.parts[0], re.IGNORECASE)
    if official is None:
        return build_fleet(table, events, request, ledger)

    # NASA's own files are the benchmark, which has its own choice of sensors and a cap. Its test engines are cut short.
    if options.sensors is None:
        taken = {name.lower() for name in (*(options.ignore or ()), *(options.settings or ()))}
        sensors = [name for name in cmapss.SENSORS if name not in taken]
        request = replace(request, options=replace(options, sensors=sensors))
    fleet = build_fleet(table, events, request, ledger)
    return replace(fleet, rul_cap=cmapss.RUL_CAP, failed=fleet.failed & (official[1].lower() == "train"))


def _has_cmapss_layout(table: Table, options: ReadingOptions) -> bool:
    if table.has_header or not table.from_text or len(table.parts) > 1 or options.unit or options.time:
        return False
    if table.cells.shape[1] != len(cmapss.COLUMNS):
        return False
    return all(as_text(table.cells[name]).str.fullmatch(r"\d+").all() for name in table.names[:2])
