"""Risk on Backblaze's hard drives, beside a Cox model. Most drives still run, and many fail without warning."""

import os
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from fleets import FOLDS
from harness import publish, run
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.metrics import brier_score, concordance_index_censored
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv

from rul_predictors import Fleet, RULPredictor, load_fleet

MODELS = ["ST3000DM001", "ST4000DM000"]
HORIZON = 180 * 24  # hours
_RECENT = 90 * 24  # The Cox model reads each counter's change over this many hours.


@cache
def drives_of(model: str) -> Fleet:
    """Load one model of drive."""
    return load_fleet(Path(os.environ["RUL_SHARED_DIR"]) / f"data/fleets/drive_backblaze_{model.lower()}.csv.gz")


def inspections(fleet: Fleet, interval: float) -> np.ndarray:
    """Return each drive's first row in each interval since its log began. No choice depends on what came later."""
    periods = (fleet.time - fleet.time[fleet.first_rows][fleet.unit_of_row]) // interval
    is_first = ~pd.DataFrame({"drive": fleet.unit_of_row, "period": periods}).duplicated().to_numpy()
    return np.flatnonzero(is_first & (fleet.remaining > 0))


def covariates(fleet: Fleet, rows: np.ndarray) -> np.ndarray:
    """Describe drives by their age, and by each counter's logarithm, recent rise, being above 0, and being missing."""
    counters = fleet.table[list(fleet.sensors)].groupby(fleet.unit_of_row).ffill().to_numpy()
    logarithms = np.log1p(np.nan_to_num(counters))
    timeline = fleet.time + fleet.unit_of_row * 2 * fleet.time.max()
    earlier = np.maximum(np.searchsorted(timeline, timeline[rows] - _RECENT), fleet.first_rows[fleet.unit_of_row[rows]])
    ages = fleet.time[rows]
    parts = [logarithms[rows], logarithms[rows] - logarithms[earlier], logarithms[rows] > 0, np.isnan(counters[rows])]
    return np.column_stack([ages, np.log1p(ages), *parts])


def outcomes(fleet: Fleet, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Follow drives from some rows to just past the horizon."""
    lasted = fleet.remaining[rows]
    failed = fleet.failed[fleet.unit_of_row[rows]] & (lasted <= HORIZON)
    return {"event": failed, "time": np.minimum(lasted, HORIZON + 1)}


def cox_risks(training: Fleet, held_out: Fleet, rows: np.ndarray) -> np.ndarray:
    """Predict the risk with a Cox model that is fitted for this very horizon, on an inspection every 45 days."""
    training_rows = inspections(training, HORIZON / 4)
    without_outliers = FunctionTransformer(lambda values: values.clip(-5, 5))  # They keep the fit from converging.
    model = make_pipeline(StandardScaler(), without_outliers, CoxPHSurvivalAnalysis(alpha=10))
    model.fit(covariates(training, training_rows), Surv.from_arrays(**outcomes(training, training_rows)))
    return 1 - np.array([curve(HORIZON) for curve in model.predict_survival_function(covariates(held_out, rows))])


def held_out_risks(model: str, fold: int) -> dict[str, np.ndarray]:
    """Predict one fold's drives every 180 days, from the other folds."""
    whole = drives_of(model)
    is_held_out = np.arange(len(whole)) % FOLDS == fold
    training, held_out = whole.select(np.flatnonzero(~is_held_out)), whole.select(np.flatnonzero(is_held_out))
    rows = inspections(held_out, HORIZON)
    survival = RULPredictor().fit(training).model.predict(held_out, rows, times=np.array([HORIZON])).survival
    return {"rul-env": 1 - survival[:, 0], "Cox": cox_risks(training, held_out, rows), **outcomes(held_out, rows)}


def score(cases: pd.DataFrame, method: str) -> list[str]:
    """Format the failures seen and expected, the Brier score and the concordance. Each allows for censoring."""
    truth = Surv.from_arrays(cases["event"], cases["time"])
    _, survival = kaplan_meier_estimator(cases["event"], cases["time"])
    seen = len(cases) * (1 - survival[-1])
    _, (brier,) = brier_score(truth, truth, 1 - cases[method], HORIZON)
    concordance, *_ = concordance_index_censored(cases["event"], cases["time"], cases[method])
    return [f"{seen:.0f}", f"{cases[method].sum():.0f}", f"{brier:.5f}", f"{concordance:.3f}"]


def drives() -> None:
    """Measure both methods on both models of drive."""
    results = run(held_out_risks, product(MODELS, range(FOLDS)))
    rows = []
    for model in MODELS:
        cases = pd.concat(pd.DataFrame(results[model, fold]) for fold in range(FOLDS))
        rows += [[model, method, *score(cases, method)] for method in ("rul-env", "Cox")]
    publish("accuracy.md", "drives", ["Drive", "Method", "Failures", "Expected", "Brier score", "Concordance"], rows)
