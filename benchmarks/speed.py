"""Write the ratios of docs/speed.md: `python benchmarks/speed.py [PART ...]`. Run nothing else meanwhile."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import product
from unittest.mock import patch

import gymnasium as gym
import numpy as np
import torch
from fleets import fleet
from harness import main, publish, run, seconds
from plain import dtaidistance_dtw, eager_torch, numba_dtw
from scipy.stats import spearmanr

from rul_agents import sweep
from rul_env import Objective
from rul_predictors import PRESETS, Recipe, attention_dtw
from rul_predictors.ensemble import split
from rul_predictors.members.batches import Examples
from rul_predictors.members.engines import EagerEngine
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.training import Job, train_side_by_side
from rul_predictors.settings import InputSettings, NetworkSettings
from rul_predictors.signals.windows import Inputs, input_shape
from rul_predictors.similarity.attention import KEY_SIZE
from rul_predictors.similarity.retrieval import Neighbors, Segments
from rul_predictors.support import find_device
from rul_predictors.support.runtime import isolated

SENSORS = 14
FULL_BATCHES = 370  # The final fit's budget on 40 units.
WINDOW, N_NEIGHBORS = 75, 150


def dtw() -> None:
    """Time the distances between all pairs of random walks."""
    rng = np.random.default_rng(0)
    n_queries = 32
    rows = []
    for points, n_candidates in ((12, 8192), (50, 1024), (150, 256)):
        queries = rng.normal(size=(n_queries, points, SENSORS)).cumsum(axis=1).astype(np.float32)
        candidates = rng.normal(size=(n_candidates, points, SENSORS)).cumsum(axis=1).astype(np.float32)
        equal_keys = np.zeros((n_candidates, SENSORS, KEY_SIZE), np.float32)
        ours = partial(attention_dtw, queries, candidates, 1 / SENSORS)
        rivals = [
            partial(dtaidistance_dtw, queries, candidates),
            partial(numba_dtw, queries, equal_keys[:n_queries], candidates, equal_keys),
        ]
        for rival in rivals:
            np.testing.assert_allclose(ours(), rival(), rtol=1e-4)

        cells = n_queries * n_candidates * SENSORS * points**2
        rates = [cells / 1e9 / seconds(action, repeats=7) for action in (*rivals, ours)]
        rows.append([points, *(f"{rate:.1f}" for rate in rates), f"**{rates[2] / max(rates[:2]):.1f}×**"])
    head = ["Points", "dtaidistance", "Plain numba", "`attention_dtw`", "Ratio to the better"]
    publish("speed.md", "dtw", head, rows)


def plain_neighbors(queries: Segments, candidates: Segments, count: int) -> Neighbors:
    """Find the neighbours by a full scan in plain numba."""
    distances = numba_dtw(*(part.cpu().numpy() for own in (queries, candidates) for part in (own.windows, own.keys)))
    distances += np.abs(queries.stages[:, None] - candidates.stages)
    nearest = np.argpartition(distances, count, axis=1)[:, :count]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
    nearest = np.take_along_axis(nearest, order, axis=1)
    return Neighbors(nearest, np.take_along_axis(distances, nearest, axis=1) / queries.windows.shape[1])


@contextmanager
def plain_step() -> Iterator[None]:
    """Put a plain numba scan and eager torch in place of our kernels. The windows and the trees stay as they are."""
    one_at_a_time = threading.Lock()  # The scan uses all the cores itself.

    def scan(queries: Segments, candidates: Segments, count: int) -> Neighbors:
        with one_at_a_time:
            return plain_neighbors(queries, candidates, count)

    with patch.object(split, "find_neighbors", scan), eager_torch():
        yield


def step() -> None:
    """Time a step to a new L, beside a plain one. They take turns, over nine values of L."""
    rows = []
    for name in ("FD001", "FD004"):
        objectives = {label: Objective(fleet(name), store=False) for label in ("plain", "ours")}
        times = {label: [] for label in objectives}
        for window in (WINDOW, *range(30, 120, 10)):
            for label, objective in objectives.items():
                with plain_step() if label == "plain" else nullcontext():
                    times[label].append(seconds(partial(objective, window, N_NEIGHBORS), repeats=1))
        plain, ours = (np.median(own[1:]) for own in times.values())  # The first prepares the fleet.
        errors = [f"{objective(WINDOW, N_NEIGHBORS).mse ** 0.5:.2f}" for objective in objectives.values()]
        rows.append([name, f"{plain:.2f}", f"{ours:.2f}", f"**{plain / ours:.1f}×**", *errors])
    publish("speed.md", "step", ["Fleet", "Plain", "Ours", "Ratio", "Plain RMSE", "Our RMSE"], rows)


def random_examples(recipe: Recipe, window: int, count: int = 2048) -> Examples:
    """Make examples of the right shape for a recipe's network."""
    device = find_device("auto")
    shape = input_shape(recipe.settings_for(InputSettings), SENSORS, window)
    inputs = Inputs(
        windows=torch.randn(count, shape.points, shape.sensors, device=device),
        age=torch.randn(count, shape.context, device=device),
        baseline=torch.empty(count, 0, device=device),
        attributes=torch.empty(count, 0, device=device),
        summaries=torch.empty(count, 0, device=device),
    )
    labels = torch.rand(count, device=device)
    return Examples(inputs, labels, sensor_noise=np.ones(SENSORS))


def training() -> None:
    """Time the training of each built-in network, beside eager torch."""
    rows = []
    for preset, window, batches in (("hybrid", 75, 200), ("dual-attention", 35, 60), ("hybrid-paper", 75, 3)):
        settings = PRESETS[preset].settings_for(NetworkSettings)
        examples = random_examples(PRESETS[preset], window)
        rates = []
        for engine in (EagerEngine, None):
            with isolated():
                network = build_network(settings.architecture, examples.inputs.shape, seed=0)
                duration = seconds(
                    partial(train_side_by_side, [Job(network, examples, batches, seed=0)], settings, engine)
                )
            rates.append(batches * settings.batch_size / duration)
        rows.append([f"`{preset}`", *(f"{rate:,.0f}" for rate in rates), f"**{rates[1] / rates[0]:.1f}×**"])
    publish("speed.md", "training", ["Network", "Eager `torch.nn`", "Ours", "Ratio"], rows)


def steps_a_second(env: gym.Env, steps: int = 20_000) -> float:
    """Time random play."""
    actions = [env.action_space.sample() for _ in range(steps)]

    def play() -> None:
        env.reset(seed=0)
        for action in actions:
            _, _, _, truncated, _ = env.step(action)
            if truncated:
                env.reset()

    return steps / seconds(play)


def known_step() -> None:
    """Time steps to points that are all in the store, beside Gymnasium's Pendulum."""
    sweep([Objective(fleet("FD001"))], progress=True)
    pendulum = steps_a_second(gym.make("Pendulum-v1"))
    ours = steps_a_second(gym.make("RULTuning-v0", data=fleet("FD001")))
    row = [f"{pendulum:,.0f}", f"{ours:,.0f}", f"**{ours / pendulum:.1f}×**"]
    publish("speed.md", "known step", ["`Pendulum-v1`", "`RULTuning-v0`", "Ratio"], [row])


def quick_and_full(name: str) -> float:
    """Return the rank correlation of a step's MSE with that of the same network on the final fit's budget."""
    quick = Objective(fleet(name))
    full = Objective(
        fleet(name), network=replace(Recipe(), quick_batches=FULL_BATCHES, quick_batch_size=128, quick_rate=1)
    )
    points = list(product(quick.lattice.windows[::4], (5, 30, 150)))
    quick_errors = [quick(*point).mse for point in points]
    full_errors = [full(*point).mse for point in points]
    return spearmanr(quick_errors, full_errors).statistic


def faithfulness() -> None:
    """Measure whether the quick step ranks points as longer training does."""
    names = ["FD001", "batteries", "TJU batteries", "filters", "bearings", "coatings"]
    correlations = run(quick_and_full, product(names))
    publish("speed.md", "faithfulness", names, [[f"{value:.2f}" for value in correlations.values()]])


if __name__ == "__main__":
    main(dtw, step, training, known_step, faithfulness)
