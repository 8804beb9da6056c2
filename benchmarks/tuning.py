"""What tuning and the neighbours are worth in the predictor that ships. `accuracy.py` runs these."""

import tempfile
import time
from itertools import product
from pathlib import Path

import numpy as np
from fleets import CMAPSS, FOLDS, KEPT_APART, SUITE, fleet, split_whole_lives
from harness import publish, run
from scipy.stats import gmean

from rul_agents import tune
from rul_predictors import Fleet, Recipe, RULPredictor

SEARCHES = {"Pretrained policy": "pretrained", "TD3": None}
LARGE = ["batteries", "MIT batteries", "TJU batteries", "LEDs", *CMAPSS]  # They have 50 units or more.
NEIGHBOR_SEEDS = range(3)


def squared_error(predictor: RULPredictor, cases: Fleet) -> float:
    """Return the sum of the squared errors, with the truth capped if the fleet has a cap."""
    return predictor.evaluate(cases)["rmse"] ** 2 * len(cases)


def tuned_errors(name: str, fold: int, policy: str | None) -> list[float]:
    """Return one fold's squared errors: of a plain fit, after tuning, and of a plain fit that takes as long."""
    training, cases = split_whole_lives(fleet(name), fold)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        tune(training, folder, policy=policy, store=False)
        tuning_time = time.perf_counter() - start
        tuned_predictor = RULPredictor.load(Path(folder, "model"))

    start = time.perf_counter()
    plain = RULPredictor().fit(training)
    times_as_long = round(tuning_time / (time.perf_counter() - start))
    larger = Recipe(networks_a_fold=times_as_long, trees=Recipe().trees * times_as_long)
    predictors = plain, tuned_predictor, RULPredictor(network=larger).fit(training)
    return [squared_error(predictor, cases) for predictor in predictors]


def tuned() -> None:
    """Compare `rul tune` with `rul fit` over the suite, with the tuning inside each fold."""
    columns = []
    for policy in SEARCHES.values():
        found = run(tuned_errors, product(SUITE, range(FOLDS), [policy]))
        plain, *others = np.sqrt(np.reshape(list(found.values()), (len(SUITE), FOLDS, -1)).sum(axis=1)).T
        columns += [errors / plain for errors in others]
    ratios = np.transpose(columns)
    rows = [[name, *(f"{ratio:.3f}" for ratio in own)] for name, own in zip(SUITE, ratios, strict=True)]
    for label, members in {"all nine": SUITE, "the three kept apart": KEPT_APART}.items():
        rows.append([f"**Mean of {label}**", *(f"**{ratio:.3f}**" for ratio in gmean(ratios[np.isin(SUITE, members)]))])
    head = [heading for search in SEARCHES for heading in (search, "A plain fit in that time")]
    publish("accuracy.md", "tuned", ["Fleet", *head], rows)


def error_with(name: str, kind: str, seed: int, fold: int) -> float:
    """Return one fold's squared error when the default predictor chooses neighbours in this way."""
    training, cases = split_whole_lives(fleet(name), fold)
    return squared_error(RULPredictor(network=Recipe(neighbors=kind), seed=seed).fit(training), cases)


def neighbors() -> None:
    """Compare Attention-DTW's neighbours with random ones and with none, on the larger fleets."""
    kinds = ["attention", "random", "all"]
    found = run(error_with, product(LARGE, kinds, NEIGHBOR_SEEDS, range(FOLDS)))
    rmse = np.sqrt(np.reshape(list(found.values()), (len(LARGE), len(kinds), -1, FOLDS)).sum(axis=3))
    changes = 100 * np.log(rmse[:, :1] / rmse[:, 1:])  # (fleets, rivals, seeds)

    def cells(by_seed: np.ndarray) -> list[str]:
        return [f"{own.mean():+.1f}% ± {own.std(ddof=1) / len(own) ** 0.5:.1f}" for own in by_seed]

    rows = [[name, *cells(own)] for name, own in zip(LARGE, changes, strict=True)]
    rows.append(["**Mean**", *(f"**{cell}**" for cell in cells(changes.mean(axis=0)))])
    publish("accuracy.md", "neighbors", ["Fleet", "Beside random neighbours", "Beside none"], rows)
