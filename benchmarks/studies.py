"""What each part of the predictor is worth. `accuracy.py` runs these."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
from fleets import fleet
from harness import publish, run, spread

from rul_predictors import Recipe, RULPredictor, load_fleet
from rul_predictors.settings import HybridSize

ONE_NETWORK = Recipe(batches=700, folds=10, trained_folds=1, baseline_scales=(), trees=0, summaries=False)
ABLATIONS = {
    "Reference": {},
    "No FAR: 12 raw readings": {"smooth": False},
    "Equal sensor weights": {"neighbors": "equal"},
    "Random neighbours": {"neighbors": "random"},
    "The whole fleet": {"neighbors": "all"},
    "CNN branch alone": {"architecture": HybridSize(branches=("cnn",))},
    "LSTM branch alone": {"architecture": HybridSize(branches=("lstm",))},
    "Concatenation, not Bayesian fusion": {"architecture": HybridSize(bayesian=False)},
    "With summaries": {"summaries": True},
    "No age": {"age": False},
}


def ablated(variant: str, name: str, seed: int) -> float:
    """Return the test RMSE of one network with one part changed."""
    recipe, test = replace(ONE_NETWORK, background=0, **ABLATIONS[variant]), load_fleet(name, split="test")
    return RULPredictor(network=recipe, seed=seed).fit(fleet(name), for_units=test).evaluate(test)["rmse"]


def ablations() -> None:
    """Measure what each part of the network and its training is worth."""
    names = "FD001", "FD003"
    found = np.reshape(list(run(ablated, product(ABLATIONS, names, range(3))).values()), (-1, 2, 3))
    rows = [
        [variant, *(f"{v:.2f}" for v in rmse.mean(1)), spread(rmse.mean(0)), f"{rmse.mean() - found[0].mean():+.2f}"]
        for variant, rmse in zip(ABLATIONS, found, strict=True)
    ]
    publish("accuracy.md", "ablations", ["Variant", *names, "Mean", "Change"], rows)


TRANSFER = Recipe(trees=0)


@cache
def source() -> RULPredictor:
    """Fit the model that fine-tuning starts from."""
    return RULPredictor(network=TRANSFER).fit(fleet("FD002"))


def transferred(name: str, batches: int, seed: int) -> list[float]:
    """Return the RMSE in rows after fitting on six units: from scratch, and then fine-tuned."""
    order = np.random.default_rng(seed).permutation(len(fleet(name)))
    few, rest, recipe = fleet(name).select(order[:6]), fleet(name).select(order[6:]), replace(TRANSFER, batches=batches)
    models = RULPredictor(network=recipe, seed=seed).fit(few), source().fine_tune(few, network=recipe, seed=seed)
    return [model.evaluate(rest)["rmse"] / few.step for model in models]


def fine_tuning() -> None:
    """Measure what starting from another fleet's model is worth."""
    cases = list(product(["FD001", "filters"], [70, 700]))
    found = np.reshape(
        list(run(transferred, [(*case, seed) for case in cases for seed in range(3)]).values()), (-1, 3, 2)
    )
    rows = [[*case, *(spread(column, 1) for column in rmse.T)] for case, rmse in zip(cases, found, strict=True)]
    publish("accuracy.md", "fine-tuning", ["Six units of", "Batches", "From scratch", "Fine-tuned from FD002"], rows)
