"""Write the tables of docs/accuracy.md and docs/papers.md: `python benchmarks/accuracy.py [PART ...]`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import rivals
from drives import drives
from fleets import CMAPSS, FOLDS, KEPT_APART, MEASURED, fleet, path_of, split_whole_lives
from harness import main, publish, run, spread
from papers import papers
from scipy.stats import gmean
from studies import ablations, fine_tuning
from trust import faulty, leak, young
from tuning import neighbors, tuned

from rul_predictors import Fleet, RULPredictor, load_fleet, metrics
from rul_predictors.ensemble.blending import NETWORKS_ALONE

SEEDS = range(3)
METHODS = {
    "rul": "**rul-env, default**",
    "networks": "rul-env, networks alone",
    "boosted": "LightGBM",
    "extra": "Extra trees",
}


def split(name: str, fold: int) -> tuple[Fleet, Fleet]:
    """Return the training units and the test cases: C-MAPSS's own, or one fold of a measured fleet."""
    if name in CMAPSS:
        return fleet(name), load_fleet(name, split="test")
    return split_whole_lives(fleet(name), fold)


def our_predictions(name: str, fold: int, seed: int) -> dict[str, list[float]]:
    """Fit with the default settings, and predict each test case with the whole model and with its networks alone."""
    training, cases = split(name, fold)
    predictor = RULPredictor(seed=seed).fit(training)
    table = predictor.compare(cases).drop(columns="unit")
    model = predictor.model
    networks = replace(model.ensemble, blend=NETWORKS_ALONE)
    table["networks"] = networks.estimate(model.scale(cases), cases.last_rows).rul * model.scaler.step
    return table.to_dict("list")


def rival_predictions(name: str, fold: int, seed: int) -> dict[str, np.ndarray]:
    """Predict the same cases with each rival."""
    training, cases = split(name, fold)
    return {"boosted": rivals.boosted_trees(training, cases, seed), "extra": rivals.extra_trees(training, cases, seed)}


def predictions(jobs: list[tuple[str, int, int]]) -> pd.DataFrame:
    """Return a row for each case of each (fleet, fold, seed), with every method's prediction and the truth."""
    ours = run(our_predictions, jobs)
    theirs = run(rival_predictions, jobs)
    tables = []
    for name, fold, seed in jobs:
        table = pd.DataFrame(ours[name, fold, seed] | theirs[name, fold, seed])
        capped = table["truth"].clip(upper=fleet(name).rul_cap)
        tables.append(table.assign(fleet=name, seed=seed, uncapped=table["truth"], truth=capped))
    return pd.concat(tables, ignore_index=True)


def coverage(cases: pd.DataFrame) -> str:
    """Format the share of true values that lie within their intervals."""
    return f"{cases['truth'].between(cases['lower'], cases['upper']).mean():.1%}"


def interval_row(label: str, cases: pd.DataFrame) -> list[str]:
    """Format the intervals' coverage and width, over all the cases and then near failure."""
    row = [label]
    for part in (cases, cases[cases["truth"] < 30]):
        row += [coverage(part), f"{(part['upper'] - part['lower']).mean():.1f}"]
    return row


def cmapss() -> None:
    """Measure every method on the four C-MAPSS test sets."""
    cases = predictions([(name, 0, seed) for name in CMAPSS for seed in SEEDS])

    def measure(metric: Callable[..., float], method: str, truth: str = "truth") -> np.ndarray:
        values = [metric(part[method], part[truth]) for _, part in cases.groupby(["fleet", "seed"])]
        return np.reshape(values, (len(CMAPSS), len(SEEDS)))

    rows = []
    for method, label in METHODS.items():
        rmse = measure(metrics.rmse, method)
        score = measure(metrics.score, method).sum(axis=0)
        uncapped = measure(metrics.rmse, method, "uncapped").mean()
        rows.append([label, *map(spread, rmse), spread(rmse.mean(axis=0)), spread(score, 0), f"{uncapped:.1f}"])
    publish("accuracy.md", "cmapss", ["Method", *CMAPSS, "Mean", "Score", "Mean, truth uncapped"], rows)

    rows = [interval_row(name, cases[cases["fleet"] == name]) for name in CMAPSS]
    rows.append(interval_row("**All 707**", cases))
    head = ["Fleet", "Coverage", "Mean width", "Coverage, RUL under 30", "Width there"]
    publish("accuracy.md", "intervals", head, rows)


def measured() -> None:
    """Measure every method over the whole lives of the measured fleets. One whose files are absent is passed over."""
    names = [name for name in MEASURED if path_of(name).exists()]
    cases = predictions([(name, fold, 0) for name in names for fold in range(FOLDS)])
    groups = {
        "the fleets that guided the defaults": [name for name in names if name not in KEPT_APART],
        "the fleets kept apart": [name for name in names if name in KEPT_APART],
    }
    rows = []
    for group, members in groups.items():
        ratios = []
        for name in members:
            own = cases[cases["fleet"] == name]
            rmse = {method: metrics.rmse(own[method], own["truth"]) for method in METHODS}
            ratios.append([rmse["rul"] / rmse["boosted"], rmse["rul"] / rmse["extra"]])
            errors = [f"{error:,.0f}" if error >= 1000 else f"{error:#.3g}".rstrip(".") for error in rmse.values()]
            rows.append([name, *errors, *(f"{ratio:.2f}" for ratio in ratios[-1]), coverage(own)])
        if ratios:
            means = [f"**{ratio:.2f}**" for ratio in gmean(ratios)]
            rows.append([f"**Geometric mean of {group}**", *[""] * len(METHODS), *means, ""])
    head = ["Fleet", "rul-env", "Networks alone", "LightGBM", "Extra trees", "Over LightGBM", "Over extra trees"]
    publish("accuracy.md", "measured", [*head, "Coverage"], rows)


def with_protocol(fold: int) -> dict[str, np.ndarray]:
    """Predict one fold of the batteries with each cell's charging protocol as an attribute, and by that alone."""
    whole = load_fleet(path_of("batteries"), file_pattern="{protocol}_battery-{}")
    training, cases = split_whole_lives(whole, fold)
    lives = training.time[training.last_rows]
    protocols = training.table["protocol"].to_numpy()[training.first_rows]
    by_protocol = []
    for age, protocol in zip(cases.time[cases.last_rows], cases.table["protocol"][cases.last_rows], strict=True):
        lasted = lives[(protocols == protocol) & (lives > age)]
        by_protocol.append(lasted.mean() - age if len(lasted) else 0)
    predicted = RULPredictor().fit(training).compare(cases)
    return {"rul": predicted["rul"].to_numpy(), "average": np.array(by_protocol), "truth": cases.truth}


def attributes() -> None:
    """Measure what the batteries' protocol is worth as an attribute."""
    told = pd.concat(map(pd.DataFrame, run(with_protocol, product(range(FOLDS))).values()))
    not_told = pd.concat(map(pd.DataFrame, run(our_predictions, [("batteries", n, 0) for n in range(FOLDS)]).values()))
    errors = [
        metrics.rmse(predicted, told["truth"].to_numpy())
        for predicted in (told["rul"], not_told["rul"], told["average"])
    ]
    head = ["rul-env, told the protocol", "rul-env, not told", "Average within each protocol"]
    publish("accuracy.md", "attributes", head, [[f"{error:.1f}" for error in errors]])


if __name__ == "__main__":
    main(
        cmapss,
        measured,
        young,
        drives,
        faulty,
        leak,
        attributes,
        ablations,
        neighbors,
        fine_tuning,
        tuned,
        papers,
    )
