"""A test set's true remaining life."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.reading.formats.sources import Source
from rul_predictors.reading.numbers import parse_numbers
from rul_predictors.reading.table import Ledger, as_text


def with_truth(fleet: Fleet, truth: Any, encoding: str | None) -> Fleet:
    """Give each machine's current life its true remaining useful life (RUL).

    Args:
        fleet: The test set.
        truth: As for `load_fleet`.
        encoding: That of a file, if it is not UTF-8, UTF-16 or Windows-1252.

    Returns:
        The current lives, none of which has failed.

    Raises:
        InputError: If a value is missing, spare, or no remaining life.
    """
    fleet.reading.check_all_were_read()
    fleet = fleet.current()
    source = str(truth) if isinstance(truth, str | os.PathLike) else "truth"
    names, values = _names_and_values(truth, source, fleet, encoding)

    numbers = pd.to_numeric(pd.Series(np.asarray(values).ravel()), errors="coerce").to_numpy(float)
    if len(numbers) != len(fleet):
        raise InputError(f"{source} has {len(numbers)} values, but {fleet.name} has {len(fleet)} units")
    is_life = np.isfinite(numbers) & (numbers >= 0)
    if not is_life.all():
        raise InputError(f"{source}: value {int(is_life.argmin()) + 1} is not a remaining life of 0 or more")

    units = set(fleet.units)
    names = names or [unit for unit in fleet.listed if unit in units] or list(fleet.units)
    by_unit = dict(zip(names, numbers, strict=True))
    for unit in fleet.units:
        if unit not in by_unit:
            raise InputError(f"{source} has no value for unit {unit!r}")
    none = np.zeros(len(fleet), bool)
    true_rul = np.array([by_unit[unit] for unit in fleet.units])
    return replace(fleet, truth=true_rul, failed=none, replaced=none, unlogged=np.zeros(len(fleet)))


def _names_and_values(truth: Any, source: str, fleet: Fleet, encoding: str | None) -> tuple[list[str], Any]:
    """Return the units' names, or none if the values go by order, and the values."""
    if isinstance(truth, Mapping):
        return [str(name) for name in truth], list(truth.values())
    if isinstance(truth, pd.Series):
        names = list(as_text(truth.index.to_series()).fillna(""))
        # Numbers that are not the units' names only label rows, as they do in any Series that was cut from a table.
        only_labels_rows = pd.api.types.is_integer_dtype(truth.index) and truth.index.name is None
        return [] if only_labels_rows and set(names) != set(fleet.units) else names, truth.to_numpy()
    if not isinstance(truth, str | os.PathLike | pd.DataFrame):
        return [], truth

    ledger = Ledger()
    table = Source(ledger, encoding).read(truth, source)
    if table.cells.shape[1] > 2:
        raise InputError(f"{source}: expected one column of RUL, or the unit and its RUL; got {', '.join(table.names)}")
    cells = parse_numbers(table, ledger, text=table.names[:-1]).cells
    return list(as_text(cells.iloc[:, 0]).fillna("")) if cells.shape[1] == 2 else [], cells.iloc[:, -1]
