"""Giving each row of a table its machine and its time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rul_predictors.fleets.schema import Schema
from rul_predictors.reading import names
from rul_predictors.reading.clocks import NUMBERS, Clock, read_clock
from rul_predictors.reading.columns.keys import find_time, find_unit
from rul_predictors.reading.layouts.files import files_name_units, what_files_are
from rul_predictors.reading.log import Log, name_machines
from rul_predictors.reading.request import Request
from rul_predictors.reading.table import Ledger, Table
from rul_predictors.settings.reading import PARTS, UNITS
from rul_predictors.support.wording import listing

_TOTALS = r"(grand )?totals?|sum|average|mean"


def identify_rows(table: Table, saved: Table, request: Request, found: Schema, ledger: Ledger) -> Log:
    """Find each row's machine and time.

    Args:
        table: The table, with its numbers parsed.
        saved: The same before they were, in which 007 is not 7.
        request: What is settled.
        found: What has been decided of this table so far.
        ledger: Is told of rows that lack either.

    Returns:
        The log, in the table's order of rows.
    """
    columns = request.open_columns(table)
    time = request.key_columns("time", table)
    unit = _settled_unit(table, request)
    found_unit = find_unit(table, columns, time) if unit is None else None
    if found_unit:
        unit = (found_unit,)

    # Until the times show what several files are, each is taken as a machine.
    machine, machines = name_machines(saved, unit) if unit else (table.part, table.parts)
    if time is None:
        others = [name for name in columns if name != found_unit]
        time = find_time(table, others, np.maximum(machine, 0), request.events_are_dated) or None
    clock = read_clock(table, time, request.date_formats, ledger) if time else None

    files = request.options.files
    if len(table.parts) > 1 and not unit:
        files = files or what_files_are(table, clock, request.schema.files)
        if files == PARTS:
            machine, machines = np.zeros(len(table), int), [Path(table.source).stem]
    elif len(table.parts) > 1 and found_unit and files_name_units(table, machine, clock, request):
        ledger.left_out[found_unit] = "the files' names name the units"
        table = replace(table, cells=table.cells.drop(columns=found_unit))
        unit, files, machine, machines = None, UNITS, table.part, table.parts

    if clock is None:
        clock = Clock(NUMBERS, pd.Series(machine).groupby(machine).cumcount().to_numpy(float) + 1)
    found = replace(found, unit=unit, time=time, files=files, date_format=clock.date_format)
    log = Log(table=table, machines=list(machines), machine=machine, clock=clock, schema=found)
    if unit:
        _check_names(log, ledger)
    return log


def _settled_unit(table: Table, request: Request) -> tuple[str, ...] | None:
    """Return the unit's columns, as `Request.key_columns` does. In a folder, the files' names may stand in for them."""
    trained = request.schema.unit
    lacks_them = trained and not any(table.find(name) for name in trained)
    has_rival = names.matching(request.open_columns(table), names.ANY_UNIT)
    if lacks_them and request.options.unit is None and len(table.parts) > 1 and not has_rival:
        return ()
    return request.key_columns("unit", table)


def _check_names(log: Log, ledger: Ledger) -> None:
    """Blame rows with no machine, a last row of totals, and one machine under two spellings."""
    table, machine = log.table, log.machine
    ledger.blame(table, np.flatnonzero(machine < 0), f"the unit ({listing(log.schema.unit or ())}) is empty")

    last = len(log) - 1
    if machine[last] >= 0 and names.is_named(log.machine_at(last), _TOTALS) and (machine == machine[last]).sum() == 1:
        ledger.blame(table, np.array([last]), "this looks like a row of totals; remove it")

    first_spelling: dict[str, int] = {}
    for number, name in enumerate(log.machines):
        twin = first_spelling.setdefault(name.casefold(), number)
        if twin == number:
            continue
        rows, twin_rows = np.flatnonzero(machine == number), np.flatnonzero(machine == twin)
        if not np.isin(log.clock.values[rows], log.clock.values[twin_rows]).any():
            question = f"are {name!r} and {log.machines[twin]!r} one machine? Spell them alike, or further apart"
            ledger.blame(table, np.array([rows[0], twin_rows[0]]), question)
