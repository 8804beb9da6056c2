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
from fleets import fleet
from harness import main, publish, run, seconds
from plain import dtaidistance_dtw, numba_dtw
from scipy.stats import spearmanr

from rul_agents import sweep
from rul_env import Objective
from rul_predictors import PRESETS, Recipe, attention_dtw
from rul_predictors.members.batches import Examples
from rul_predictors.members.engines import EagerEngine
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.training import Job, train_side_by_side
from rul_predictors.settings import InputSettings, NetworkSettings
from rul_predictors.signals.windows import Inputs, input_shape
from rul_predictors.similarity.attention import KEY_SIZE, sensor_keys
from rul_predictors.similarity.retrieval import NO_UNIT, Neighbors, UnitWindows
from rul_predictors.support import find_device
from rul_predictors.support.runtime import isolated
from rul_predictors.validation import Validator

SENSORS = 14
FULL_BATCHES = 700  # The final fit's budget on a large fleet.
WINDOW, N_NEIGHBORS, MOST_NEIGHBORS = 75, 150, 400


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


def plain_neighbors(validator: Validator, queries: Inputs, candidates: Inputs) -> Neighbors:
    """Find the neighbours by a full scan in plain numba."""
    attention = validator.training_set.attention
    distances = numba_dtw(
        queries.windows.cpu().numpy(),
        sensor_keys(queries.windows, attention).cpu().numpy(),
        candidates.windows.cpu().numpy(),
        sensor_keys(candidates.windows, attention).cpu().numpy(),
    )
    nearest = np.argpartition(distances, MOST_NEIGHBORS, axis=1)[:, :MOST_NEIGHBORS]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1), axis=1)
    nearest = np.take_along_axis(nearest, order, axis=1)
    return Neighbors(nearest, np.take_along_axis(distances, nearest, axis=1))


def timed_step(validator: Validator, plain: bool) -> tuple[Counter[str], float]:
    """Do `Validator.validate` stage by stage, and return each stage's seconds and the RMSE.

    The plain step has a plain numba scan and eager torch in place of our kernels.
    """
    times: Counter[str] = Counter()

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        times[name] += time.perf_counter() - start

    with stage("Windows"):
        queries = validator.queries(WINDOW)
        candidates = validator.training_set.candidates(WINDOW)
    with stage("Neighbours"):
        if plain:
            neighbors = plain_neighbors(validator, queries, candidates)
        else:
            segments = UnitWindows(queries.windows, np.full(len(queries.windows), NO_UNIT))
            neighbors = validator.training_set.find_neighbors(segments, candidates, MOST_NEIGHBORS)
    with stage("Training"):
        job = validator.make_job(candidates, neighbors.nearest(N_NEIGHBORS))
        train_side_by_side([job], validator.network_settings, EagerEngine if plain else None)
    with stage("Validation"):
        mse, _ = validator.measure_error(job.network, queries)
    return times, mse**0.5


def step() -> None:
    """Time a step to a new L, beside a plain one."""
    rows = []
    for name in ("FD001", "FD004"):
        objective = Objective(fleet(name), store=False)
        expected = objective(WINDOW, N_NEIGHBORS)
        median_times = {}
        for label in ("plain", "ours"):
            with isolated():
                runs = [timed_step(objective.validator, plain=label == "plain") for _ in range(7)]
            times, rmse = sorted(runs, key=lambda run: run[0].total())[len(runs) // 2]
            median_times[label] = times
            stages = [f"{duration:.3f}" for duration in times.values()]
            rows.append([name, label, *stages, f"{times.total():.2f}", f"{rmse:.2f}"])
        assert np.isclose(rmse**2, expected.mse), "the stages must add up to the env's own step"

        plain, ours = median_times["plain"], median_times["ours"]
        ratios = [f"{plain[stage] / ours[stage]:.1f}×" if stage in ("Neighbours", "Training") else "" for stage in ours]
        rows.append([name, "**ratio**", *ratios, f"**{plain.total() / ours.total():.1f}×**", ""])
    publish("speed.md", "step", ["Fleet", "Step", *ours, "Total", "RMSE"], rows)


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
    return Examples(inputs, labels, censored=torch.zeros(count, device=device), sensor_noise=np.ones(SENSORS))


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
    full = Objective(fleet(name), network=replace(Recipe(), quick_batches=FULL_BATCHES, quick_rate=1))
    points = list(product(quick.lattice.windows[::4], (5, 30, 150)))
    quick_errors = [quick(*point).mse for point in points]
    full_errors = [full(*point).mse for point in points]
    return spearmanr(quick_errors, full_errors).statistic


def faithfulness() -> None:
    """Measure whether the quick step ranks points as longer training does."""
    names = ["FD001", "FD004", "batteries", "filters"]
    correlations = run(quick_and_full, product(names))
    publish("speed.md", "faithfulness", names, [[f"{value:.2f}" for value in correlations.values()]])


if __name__ == "__main__":
    main(dtw, step, training, known_step, faithfulness)
