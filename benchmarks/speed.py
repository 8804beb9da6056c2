"""Write the ratios of docs/speed.md: `python benchmarks/speed.py [PART ...]`. Run nothing else meanwhile."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import product

import gymnasium as gym
import numpy as np
import torch
from dtaidistance import dtw as dtaidistance
from harness import fleet, main, publish, run, seconds
from rul_agents import sweep
from rul_predictors import PRESETS, Recipe, attention_dtw
from rul_predictors.data.windows import Inputs, input_shape
from rul_predictors.networks.build import build_network
from rul_predictors.runtime import find_device, isolated
from rul_predictors.similarity.attention import sensor_weights
from rul_predictors.similarity.retrieval import Neighbors, Segments, find_neighbors, keys_of
from rul_predictors.training.engines import Eager
from rul_predictors.training.loop import Examples, train
from scipy.stats import spearmanr

from rul_env import Objective
from rul_env.trial import Ranking, Trial


def plain_dtw(queries: np.ndarray, candidates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Eq. 22 with dtaidistance's C code, on all cores."""
    total, count = np.zeros((len(queries), len(candidates))), len(queries)
    for sensor in range(queries.shape[2]):
        series = np.concatenate([queries[:, :, sensor], candidates[:, :, sensor]]).astype(float)
        block = (0, count), (count, len(series))
        found = dtaidistance.distance_matrix_fast(series, block=block, compact=True, inner_dist="euclidean")
        total += np.reshape(found, total.shape) * weights[..., sensor]
    return total


def dtw() -> None:
    rng, rows = np.random.default_rng(0), []
    for points, count in ((12, 8192), (50, 1024), (150, 256)):
        arrays = *(rng.normal(size=(n, points, 14)).cumsum(1).astype("f") for n in (32, count)), rng.random(14, "f")
        np.testing.assert_allclose(attention_dtw(*arrays), plain_dtw(*arrays), rtol=1e-4)
        plain, ours = seconds(partial(plain_dtw, *arrays), 1), seconds(partial(attention_dtw, *arrays), 7)
        cells = 32 * count * 14 * points**2 / 1e9
        rows.append([points, f"{cells / plain:.2f}", f"{cells / ours:.1f}", f"**{plain / ours:.0f}×**"])
    publish("speed.md", "dtw", ["Points", "dtaidistance", "`attention_dtw`", "Ratio"], rows)


def timed_step(trial: Trial, window: int, plain: bool) -> tuple[Counter[str], float]:
    """`Trial.evaluate`, stage by stage. The plain step has dtaidistance and autograd in place of our kernels."""
    times, attention, recipe = Counter[str](), trial.pipeline.attention, trial.recipe

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times[name] += time.perf_counter() - start

    with stage("FAR"):
        queries, candidates = trial.windows(window)
    with stage("Attention"):
        keys = keys_of(queries.windows, attention), keys_of(candidates.windows, attention)
        weights = sensor_weights(keys[0][:, None], keys[1]).cpu().numpy() if plain else None
    with stage("DTW"):
        if plain:
            distances = plain_dtw(queries.windows.cpu().numpy(), candidates.windows.cpu().numpy(), weights)
            nearest = np.argsort(distances)[:, :400]
            found = Neighbors(nearest, np.take_along_axis(distances, nearest, 1))
        else:
            owners = np.zeros(len(candidates.windows), int)
            segments = Segments(queries.windows, np.full(len(trial.rows), -1)), Segments(candidates.windows, owners)
            found = find_neighbors(*segments, attention, 400)
    times["DTW"] -= 0 if plain else times["Attention"]  # `find_neighbors` works out the keys again
    with stage("Training"):
        network, examples = trial.network(window), trial.examples(Ranking(queries, candidates, found), 150)
        train(network, examples, recipe, recipe.quick_batches, 0, engine=Eager if plain else None)
    with stage("Validation"):
        mse, _ = trial.validate(network, queries)
    return times, mse**0.5


def step() -> None:
    rows = []
    for name in ("FD001", "FD004"):
        objective = Objective(fleet(name), store=False)
        with isolated():
            objective(70, 150)
            runs = sorted((timed_step(objective.trial, 75, False) for _ in range(5)), key=lambda r: r[0].total())
            (ours, rmse), (plain, plain_rmse) = runs[2], timed_step(objective.trial, 75, True)
        assert np.isclose(rmse**2, objective(75, 150).mse), "the stages must add up to the env's own step"
        for label, times, error in (("plain", plain, plain_rmse), ("ours", ours, rmse)):
            rows.append([name, label, *(f"{t:.3f}" for t in times.values()), f"{times.total():.2f}", f"{error:.2f}"])
        ratios = (f"{plain[stage] / ours[stage]:.0f}×" if stage in ("DTW", "Training") else "" for stage in ours)
        rows.append([name, "**ratio**", *ratios, f"**{plain.total() / ours.total():.0f}×**", ""])
    publish("speed.md", "step", ["Fleet", "Step", *ours, "Total", "RMSE"], rows)


def training() -> None:
    rows, device = [], find_device("auto")
    for preset, window, batches in (("hybrid", 75, 200), ("dual-attention", 35, 60), ("hybrid-paper", 75, 3)):
        recipe = PRESETS[preset]
        sensors, points, context = shape = input_shape(recipe, 14, window)
        inputs = Inputs(torch.randn(2048, points, sensors, device=device), torch.randn(2048, context, device=device))
        examples = Examples(inputs, torch.rand(2048, device=device), torch.zeros(2048, device=device), np.ones(14))
        rates = []
        for engine in (Eager, None):
            with isolated():
                action = partial(train, build_network(recipe, *shape, 0), examples, recipe, batches, 0, engine=engine)
                rates.append(batches * recipe.batch_size / seconds(action))
        rows.append([f"`{preset}`", *(f"{rate:,.0f}" for rate in rates), f"**{rates[1] / rates[0]:.1f}×**"])
    publish("speed.md", "training", ["Network", "Eager `torch.nn`", "Ours", "Ratio"], rows)


def known_step() -> None:
    def play(env: gym.Env, actions: list[np.ndarray]) -> None:
        env.reset(seed=0)
        for action in actions:
            if env.step(action)[3]:
                env.reset()

    sweep([Objective(fleet("FD001"))], progress=True)
    envs = gym.make("Pendulum-v1"), gym.make("RULTuning-v0", data=fleet("FD001"))
    rates = [20_000 / seconds(partial(play, e, [e.action_space.sample() for _ in range(20_000)])) for e in envs]
    row = [*(f"{rate:,.0f}" for rate in rates), f"**{rates[1] / rates[0]:.1f}×**"]
    publish("speed.md", "known step", ["`Pendulum-v1`", "`RULTuning-v0`", "Ratio"], [row])


def quick_and_full(name: str) -> float:
    quick = Objective(fleet(name))
    full = Objective(fleet(name), network=replace(Recipe(), quick_batches=Recipe().batches, quick_rate=1))
    points = list(product(quick.lattice.windows[::4], (5, 30, 150)))
    return spearmanr(*([objective(*point).mse for point in points] for objective in (quick, full))).statistic


def faithfulness() -> None:
    found = run(quick_and_full, product(["FD001", "FD004", "batteries", "filters"]))
    publish("speed.md", "faithfulness", [job[0] for job in found], [[f"{value:.2f}" for value in found.values()]])


if __name__ == "__main__":
    main(dtw, step, training, known_step, faithfulness)
