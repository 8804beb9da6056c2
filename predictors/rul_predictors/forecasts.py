"""The table that `predict` gives: a row for each unit, with its status, whether or not it can be predicted."""

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.model import Model
from rul_predictors.reading.lives.ordering import by_name
from rul_predictors.signals.checks import check_like_training

OK, FAILED, RENEWED, NOT_PREDICTED = "ok", "failed", "replaced, with no readings since", "not predicted"


def forecast(
    model: Model, fleet: Fleet, level: float | None = None, times: np.ndarray | None = None
) -> tuple[pd.DataFrame, np.ndarray]:
    """Predict each unit at its last row.

    Args:
        model: The fitted model.
        fleet: The units, each in its current life.
        level: As for `Model.predict`.
        times: As for `Model.predict`.

    Returns:
        The table that `RULPredictor.predict` describes, and each of its units' chance of lasting each of the times.

    Raises:
        InputError: If the units were not logged as the training units were.
    """
    checked = check_like_training(fleet, model.scaler)
    predicted = model.predict(checked.usable, checked.usable.last_rows, level, times)
    figures = predicted.table.join(pd.DataFrame(predicted.survival))  # The chances' columns are named 0, 1 and so on.
    table = figures.set_axis(checked.positions).reindex(range(len(fleet)))

    doubts = {int(checked.positions[case]): own for case, own in predicted.doubts.items()}
    for unit, own in checked.doubts.items():
        doubts[unit] = doubts.get(unit, []) + own
    status = np.full(len(fleet), OK, object)
    for unit, own in doubts.items():
        status[unit] = "; ".join(own)
    for unit, fault in checked.refused.items():
        status[unit] = f"{NOT_PREDICTED}: {fault}"

    # A life that has ended has nothing left to predict. A failure that was only assumed of the last row is not one.
    has_failed = fleet.failed & fleet.reading.schema.records_failures
    failed_then_renewed = fleet.failed & np.isin(fleet.units, fleet.reading.renewed)
    is_renewed = fleet.replaced | failed_then_renewed
    status[has_failed] = FAILED
    status[is_renewed] = RENEWED
    table.loc[has_failed] = 0.0
    table.loc[is_renewed] = np.nan

    table.insert(0, "unit", fleet.units)
    table["status"] = status
    table["age"] = np.where(is_renewed, np.nan, model.scaler.logged_ages(fleet) + fleet.unlogged)
    table["last_reading"] = _last_readings(fleet, has_failed)
    table = _with_unread(table, fleet.reading.unread)
    chances = list(range(predicted.survival.shape[1]))
    return table.drop(columns=chances), table[chances].to_numpy(float)


def _last_readings(fleet: Fleet, has_failed: np.ndarray) -> pd.Series:
    clock = pd.Index(fleet.time) if fleet.clock is None else fleet.clock
    times = pd.Series(clock[fleet.last_rows])
    for unit in np.flatnonzero(has_failed):  # Its log may go on after its life.
        times.iloc[unit] = fleet.reading.last_seen.get(fleet.units[unit], times.iloc[unit])
    return times


def _with_unread(table: pd.DataFrame, unread: dict[str, str]) -> pd.DataFrame:
    """Add a row for each machine that the reader set aside, in its place by name."""
    if not unread:
        return table
    added = np.arange(len(table), len(table) + len(unread))
    table = table.reindex(range(len(table) + len(unread)))
    table.loc[added, "unit"] = list(unread)
    table.loc[added, "status"] = [f"{NOT_PREDICTED}: {fault}" for fault in unread.values()]
    return table.iloc[by_name(list(table["unit"]))].reset_index(drop=True)
