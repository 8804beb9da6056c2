"""What tuning and the neighbours are worth in the predictor that ships. `accuracy.py` runs these."""

import tempfile
import time
from collections.abc import Callable, Iterable
from itertools import product, repeat
from pathlib import Path

import numpy as np
from fleets import CMAPSS, FOLDS, KEPT_APART, SUITE, fleet, split_whole_lives
from harness import publish, run
from scipy.stats import gmean

from rul_agents import tune
from rul_predictors import Fleet, Recipe, RULPredictor

LARGE = ["batteries", "MIT batteries", "TJU batteries", "LEDs", *CMAPSS]  # They have 50 units or more.
NEIGHBOR_SEEDS = range(3)


def squared_error(predictor: RULPredictor, cases: Fleet) -> float:
    """Return the sum of the squared errors, with the truth capped if the fleet has a cap."""
    return predictor.evaluate(cases)["rmse"] ** 2 * len(cases)


def tuned_error(name: str, fold: int, policy: str | None) -> tuple[float, float]:
    """Return one fold's squared error after tuning, and the seconds that the tuning took."""
    training, cases = split_whole_lives(fleet(name), fold)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        tune(training, folder, policy=policy, store=False)
        duration = time.perf_counter() - start
        return squared_error(RULPredictor.load(Path(folder, "model")), cases), duration


def plain_error(name: str, fold: int, size: int) -> tuple[float, float]:
    """Return the same for a plain fit, with `size` times the usual networks and trees."""
    training, cases = split_whole_lives(fleet(name), fold)
    start = time.perf_counter()
    predictor = RULPredictor(network=Recipe(networks_a_fold=size, trees=size * Recipe().trees)).fit(training)
    duration = time.perf_counter() - start
    return squared_error(predictor, cases), duration


def tuned() -> None:
    """Compare `rul tune` with `rul fit` over the suite, with the tuning inside each fold."""
    folds = list(product(SUITE, range(FOLDS)))

    def measure(function: Callable[..., tuple[float, float]], settings: Iterable[object]) -> tuple[np.ndarray, ...]:
        found = run(function, [(*fold, setting) for fold, setting in zip(folds, settings, strict=False)])
        errors, durations = np.transpose(list(found.values()))
        return np.sqrt(errors.reshape(len(SUITE), FOLDS).sum(axis=1)), durations

    plain, plain_durations = measure(plain_error, repeat(1))
    by_policy, durations = measure(tuned_error, repeat("pretrained"))
    as_long, _ = measure(plain_error, np.ceil(durations / plain_durations).astype(int).tolist())
    by_td3, _ = measure(tuned_error, repeat(None))

    ratios = np.transpose([by_td3, by_policy, as_long] / plain)
    rows = [[name, *(f"{ratio:.3f}" for ratio in own)] for name, own in zip(SUITE, ratios, strict=True)]
    for label, members in {"all nine": SUITE, "the three kept apart": KEPT_APART}.items():
        rows.append([f"**Mean of {label}**", *(f"**{ratio:.3f}**" for ratio in gmean(ratios[np.isin(SUITE, members)]))])
    publish("accuracy.md", "tuned", ["Fleet", "TD3", "Pretrained policy", "A plain fit in the policy's time"], rows)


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
