"""Whether the figures can be trusted on young fleets and on faulty logs. `accuracy.py` runs these."""

import warnings
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import rivals
from fleets import MEASURED, fleet, path_of, split_young
from harness import publish, run, spread
from scipy.stats import gmean

from rul_predictors import Recipe, RULPredictor, load_fleet, metrics
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import TrainingSetSettings
from rul_predictors.signals.scaling import Scaler
from rul_predictors.support import find_device


def _covered(table: pd.DataFrame, truth: np.ndarray) -> float:
    return float(np.mean((table["lower"] <= truth) & (truth <= table["upper"])))


def young_figures(name: str) -> dict[str, float]:
    """Fit on a fleet in which two thirds of the units still run, and predict those."""
    history, running = split_young(fleet(name))
    predictor = RULPredictor().fit(history)
    table = predictor.predict(running)
    of_trees = rivals.extra_trees(history.select(np.flatnonzero(history.failed)), running, seed=0)
    return {
        "ours": metrics.rmse(table["rul"].to_numpy(), running.truth),
        "extra": metrics.rmse(of_trees, running.truth),
        "reported": predictor.model.validation["rmse"],
        "coverage": _covered(table, running.truth),
    }


def young() -> None:
    """Measure the error and the coverage on young fleets."""
    names = [name for name in MEASURED if path_of(name).exists()]
    found = pd.DataFrame(run(young_figures, product(names)).values(), index=names)
    found["ratio"] = found["ours"] / found["extra"]
    rows = []
    for name, own in found.iterrows():
        errors = [f"{error:,.1f}" for error in own[["ours", "reported", "extra"]]]
        rows.append([name, *errors, f"{own['ratio']:.2f}", f"{own['coverage']:.0%}"])
    rows.append(["**Mean**", "", "", "", f"**{gmean(found['ratio']):.2f}**", f"**{found['coverage'].mean():.0%}**"])
    head = ["Fleet", "rul-env", "As `fit` reports it", "Extra trees", "Over extra trees", "Coverage"]
    publish("accuracy.md", "young", head, rows)


def _by_date(name: str, split: str) -> pd.DataFrame:
    """Return a C-MAPSS set with a cycle a day, and dates in place of the cycle count."""
    engines = load_fleet(name, split=split)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(engines.time + 3 * engines.unit_of_row, "D")
    return engines.table[list(engines.sensors)].assign(unit=engines.unit_of_row, date=dates)


def faulty_figures(name: str) -> dict[str, list[float]]:
    """Predict the test engines from logs that are spoilt in several ways."""
    predictor = RULPredictor(rul_cap=125).fit(_by_date(name, "train"))
    logs, truth = _by_date(name, "test"), np.minimum(load_fleet(name, split="test").truth, 125)
    sensors = logs.drop(columns=["unit", "date"])
    is_recent = logs.groupby("unit").cumcount(ascending=False) < 30
    spoilt = {
        "Sound": logs,
        "An export of the last 40 days": logs.groupby("unit").tail(40),
        "Idle for 120 days, 30 days ago": logs.assign(date=logs["date"] + pd.to_timedelta(120 * is_recent, "D")),
        "All sensors dead for 30 days": logs.assign(**sensors.mask(is_recent)),
        "Half the sensors dead for 30 days": logs.assign(**sensors.iloc[:, ::2].mask(is_recent)),
        "All sensors frozen for 30 days": logs.assign(**sensors.mask(is_recent).ffill()),
    }
    figures = {}
    for fault, table in spoilt.items():
        with warnings.catch_warnings(action="ignore"):
            predicted = predictor.predict(table)
        width, flagged = (predicted["upper"] - predicted["lower"]).mean(), (predicted["status"] != "ok").mean()
        figures[fault] = [metrics.rmse(predicted["rul"].to_numpy(), truth), _covered(predicted, truth), width, flagged]
    return figures


def faulty() -> None:
    """Measure what faults in a log cost, on FD003."""
    (figures,) = run(faulty_figures, [("FD003",)]).values()
    rows = [
        [fault, f"{rmse:.1f}", f"{coverage:.0%}", f"{width:.0f}", f"{flagged:.0%}"]
        for fault, (rmse, coverage, width, flagged) in figures.items()
    ]
    publish("accuracy.md", "faulty", ["Log", "RMSE", "Coverage", "Mean width", "With a status"], rows)


def held_out_error(name: str, seed: int, within_folds: bool) -> float:
    """Return the RMSE of `held_out`, with the scaling and the sensor weights fitted on all the units or by fold."""
    whole = fleet(name)
    table = RULPredictor(seed=seed).fit(whole).held_out
    if within_folds:
        parts = []
        for fold, own in table.groupby("fold"):
            others = whole.select(np.flatnonzero(~np.isin(whole.units, own["unit"])))
            settings = Recipe().settings_for(TrainingSetSettings)
            blind = TrainingSet(others, settings, whole.rul_cap, find_device("auto"), seed)
            with (
                patch.object(Scaler, "fit", return_value=blind.scaler),
                patch.object(TrainingSet, "attention", blind.attention),
            ):
                refitted = RULPredictor(seed=seed).fit(whole).held_out
            parts.append(refitted[refitted["fold"] == fold])
        table = pd.concat(parts)
    return metrics.rmse(table["rul"].to_numpy(), table["truth"].to_numpy())


def leak() -> None:
    """Measure what it changes that the scaling and the sensor weights have seen every fold."""
    names = ["FD001", "batteries", "filters", "bearings"]
    errors = np.reshape(list(run(held_out_error, product(names, range(3), (False, True))).values()), (-1, 3, 2))
    rows = [[name, *(spread(column) for column in own.T)] for name, own in zip(names, errors, strict=True)]
    publish("accuracy.md", "leak", ["Fleet", "Fitted once", "Fitted within each fold"], rows)
