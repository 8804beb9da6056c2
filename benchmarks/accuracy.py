"""Write the tables of docs/accuracy.md and docs/papers.md: `python benchmarks/accuracy.py [PART ...]`."""

import tempfile
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from harness import CMAPSS, REAL, baseline, fleet, fold_of, main, publish, run, spread
from papers import papers
from rul_agents import tune
from rul_predictors import Fleet, RULPredictor, load_fleet, metrics
from rul_predictors.lattice import default_point
from studies import ablations, fine_tuning, personalisation

SEEDS = range(3)
METHODS = {"rul": "**rul-env, default**", "alone": "rul-env, networks alone", "baseline": "LightGBM baseline"}


def predictions(training: Fleet, test: Fleet, seed: int) -> dict[str, Any]:
    """In sampling steps, with truth held at the cap."""
    predictor = RULPredictor(seed=seed).fit(training)
    table = predictor.compare(test).drop(columns="unit")
    predictor._model = replace(predictor.model, ensemble=predictor.model.ensemble._replace(forest=None))
    table = table.assign(alone=predictor.predict(test)["rul"], uncapped=table["truth"])
    return (table.assign(truth=table["truth"].clip(upper=training.rul_cap)) / training.step).to_dict("list")


def on_test_set(name: str, seed: int) -> dict[str, Any]:
    return predictions(fleet(name), load_fleet(name, split="test"), seed)


def on_fold(name: str, fold: int) -> dict[str, Any]:
    return predictions(*fold_of(fleet(name), fold), 0)


def baseline_on_test_set(name: str, seed: int) -> np.ndarray:
    failed, running, _ = baseline().cmapss(name)
    return baseline().predict(failed, running, baseline().CMAPSS_CAP, seed)


def baseline_on_fold(name: str, fold: int) -> tuple[np.ndarray, np.ndarray]:
    units = getattr(baseline(), name)()
    running, truth = baseline().cut_short(units[fold::5])
    return baseline().predict([unit for n, unit in enumerate(units) if n % 5 != fold], running), truth


def interval_row(label: str, table: pd.DataFrame) -> list[object]:
    inside, width = table["truth"].between(table["lower"], table["upper"]), table["upper"] - table["lower"]
    near = table["truth"] < 30
    close = [f"{inside[near].mean():.1%}", f"{width[near].mean():.1f}"] if near.any() else ["no such case", ""]
    return [label, f"{inside.mean():.1%}", f"{width.mean():.1f}", *close]


INTERVALS = ["Fleet", "Coverage", "Mean width", "Coverage, RUL under 30", "Width there"]


def cmapss() -> None:
    ours = run(on_test_set, product(CMAPSS, SEEDS))
    rival = run(baseline_on_test_set, ours, parallel=False)
    tables = {job: pd.DataFrame(ours[job]).assign(baseline=rival[job]) for job in ours}

    def measured(metric: Any, method: str, truth: str = "truth") -> np.ndarray:
        return np.array([[metric(tables[n, s][method], tables[n, s][truth]) for s in SEEDS] for n in CMAPSS])

    rows = []
    for method, label in METHODS.items():
        rmse, score = measured(metrics.rmse, method), measured(metrics.score, method)
        uncapped = measured(metrics.rmse, method, "uncapped").mean()
        rows.append([label, *map(spread, rmse), spread(rmse.mean(0)), spread(score.sum(0), 0), f"{uncapped:.1f}"])
    publish("accuracy.md", "cmapss", ["Method", *CMAPSS, "Mean", "Score", "Mean, truth uncapped"], rows)
    rows = [interval_row(name, pd.concat(tables[name, seed] for seed in SEEDS)) for name in CMAPSS]
    publish("accuracy.md", "intervals", INTERVALS, [*rows, interval_row("**All 707**", pd.concat(tables.values()))])


def others() -> None:
    names = ["batteries", "filters", "cracks"]
    found = run(on_fold, product(names, range(5)))
    for job, (rul, truth) in run(baseline_on_fold, product(names[:2], range(5)), parallel=False).items():
        assert np.allclose(truth, found[job]["truth"]), "the two must be scored on the same cases"
        found[job]["baseline"] = rul
    tables = {name: pd.concat(pd.DataFrame(found[name, fold]) for fold in range(5)) for name in names}
    rows = [
        [label, *(f"{metrics.rmse(t[method], t['truth']):.2f}" if method in t else "not run" for t in tables.values())]
        for method, label in METHODS.items()
    ]
    publish("accuracy.md", "others", ["Method", *names], rows)
    publish("accuracy.md", "other intervals", INTERVALS, [interval_row(*pair) for pair in tables.items()])


def with_tuning(name: str) -> list[object]:
    training, test = (fleet(name), load_fleet(name, split="test")) if name in CMAPSS else fold_of(fleet(name), 0)
    with tempfile.TemporaryDirectory() as folder:
        result = tune(training, folder, policy="pretrained", test=test)
    return [default_point(training), (result["window"], result["n_neighbors"]), result["test_rmse"] / training.step]


def tuned() -> None:
    untuned = run(on_test_set, product(CMAPSS, [0])) | run(on_fold, product(REAL[4:], [0]))
    rows = []
    for (name,), (before, after, rmse) in run(with_tuning, product(REAL)).items():
        usual = metrics.rmse(untuned[name, 0]["rul"], untuned[name, 0]["truth"])
        rows.append([name, tuple(before), f"{usual:.2f}", tuple(after), f"{rmse:.2f}"])
    publish("accuracy.md", "tuned", ["Fleet", "Untuned (L, M)", "RMSE", "Tuned (L, M)", "RMSE"], rows)


if __name__ == "__main__":
    main(cmapss, others, ablations, personalisation, fine_tuning, tuned, papers)
