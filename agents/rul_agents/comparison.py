"""Ways of choosing (L, M), compared on one objective by their regret on a fresh training seed."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import optuna
import pandas as pd
from gymnasium.wrappers import TimeLimit
from rul_predictors.data.loading import Data
from rul_predictors.plotting import Picture, literal, new_figure
from rul_predictors.runtime import torch_threads
from rul_predictors.settings import check_whole

from rul_agents.algorithms import default_steps, make_agent, rollout
from rul_agents.pretrained import MAX_MOVE, PretrainedPolicy
from rul_agents.recording import Recorder
from rul_agents.settings import find_algorithm
from rul_agents.sweeping import sweep
from rul_env import EPISODE_STEPS
from rul_env.env import RULTuningEnv
from rul_env.evaluation import Point
from rul_env.objective import Objective

PAPERS_POINT = 75, 150


def tpe_search(env: RULTuningEnv, seed: int) -> Iterator[Point]:
    """Optuna's TPE with its default settings, over the lattice's two axes."""
    windows, neighbors = env.lattice.windows, env.lattice.neighbors
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    optuna.logging.set_verbosity(verbosity)
    for _ in range(300):
        trial = study.ask()
        point = (
            windows[trial.suggest_int("L", 0, len(windows) - 1)],
            neighbors[trial.suggest_int("M", 0, len(neighbors) - 1)],
        )
        study.tell(trial, env.visit(point).base_reward)
        yield point


def _points(table: pd.DataFrame) -> list[Point]:
    return list(zip(table["window"].tolist(), table["n_neighbors"].tolist(), strict=True))


def agent_search(env: RULTuningEnv, algo: str, seed: int) -> list[Point]:
    """The points that a fresh agent visits as it learns."""
    recorder = Recorder(TimeLimit(env, EPISODE_STEPS))
    with torch_threads(1):
        make_agent(algo, recorder, seed).learn(min(default_steps(algo), 300))
    return _points(recorder.table())


def _distinct(points: Any) -> Iterator[Point]:
    seen = set()
    for point in points:
        if point not in seen:
            seen.add(point)
            yield point


def compare(
    data: Data = None,
    *,
    budget: int = 32,
    seeds: int = 10,
    algos: Sequence[str] = (),
    seed: int = 0,
    progress: bool = False,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each method, run and number of distinct evaluations, with the choice by then and its regret.

    The lattice is swept with two training seeds. A method searches one, and takes the point with the best base reward
    that it saw. Its regret is how far that point falls short of the best on the other. Then the two change places.
    `algos` adds fresh agents, `seeds` is the number of runs of each random method, and `settings` are `Objective`'s.
    """
    budget, seeds, algos = (
        check_whole("budget", budget, 1),
        check_whole("seeds", seeds, 1),
        list(map(find_algorithm, algos)),
    )
    objectives = [Objective(data, training_seed=seed + n, **settings) for n in range(2)]
    sweep(objectives, progress=progress)
    envs, policy, rows = [RULTuningEnv(objective=o) for o in objectives], PretrainedPolicy(), []
    for side, (env, judge) in enumerate((envs, envs[::-1])):
        lattice = env.lattice
        best = max(judge.visit(point).base_reward for point in lattice.points)
        searches: dict[str, list[Any]] = {
            "fixed (75, 150)": [[lattice.nearest(*lattice.position(*PAPERS_POINT))]],
            "best fixed": [[lattice.nearest(*policy.about["best_fixed_position"])]],
            "grid": [[max(lattice.points, key=lambda point: env.visit(point).base_reward)]],
            "pretrained": [
                _points(rollout(policy, policy.wrap(RULTuningEnv(objective=env.objective, max_move=MAX_MOVE))))
            ],
        }
        runs = range(seed + side * seeds, seed + (side + 1) * seeds)
        searches["random"] = [map(tuple, np.random.default_rng(n).permutation(lattice.points).tolist()) for n in runs]
        searches["TPE"] = [tpe_search(env, n) for n in runs]
        searches |= {algo: [agent_search(env, algo, n) for n in runs] for algo in algos}
        for method, found in searches.items():
            for run, search in enumerate(found, side * len(found)):
                points = list(islice(_distinct(search), budget))
                for count in [len(lattice.points)] if method == "grid" else range(1, budget + 1):
                    choice = max(points[:count], key=lambda point: env.visit(point).base_reward)
                    rows.append((method, run, count, *choice, best - judge.visit(choice).base_reward))
    return pd.DataFrame(rows, columns=["method", "run", "evaluations", "window", "n_neighbors", "regret"])


def plot_regret(table: pd.DataFrame, title: str = "") -> Picture:
    """The table from `compare`: each method's median, with a band between its quartiles."""
    figure, (axis,) = new_figure(width=8)
    for method, runs in table.groupby("method", sort=False):
        low, median, high = (runs.groupby("evaluations")["regret"].quantile(q) for q in (0.25, 0.5, 0.75))
        if method == "grid":
            axis.axhline(median.iloc[0], color="k", linestyle=":", label=f"grid ({median.index[0]} evaluations)")
        else:
            (line,) = axis.plot(median, "--" if "fixed" in str(method) else "-", label=method)
            axis.fill_between(median.index, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axis.set(title=literal(title), xlabel="distinct evaluations", ylabel="regret on a fresh seed", ylim=(0, None))
    figure.legend(loc="outside right center", frameon=False)
    return figure
