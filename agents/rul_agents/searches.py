"""Agents and other ways of choosing (L, M), behind one interface.

A *search* is called with an objective and a seed. It gives the points that it tries, in order, and may repeat some.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import optuna
from gymnasium.wrappers import TimeLimit

from rul_agents.algorithms import default_steps, make_agent, rollout
from rul_agents.pretrained import MAX_MOVE, PretrainedPolicy
from rul_agents.recording import Recorder, visited_points
from rul_env import EPISODE_STEPS, Landscape
from rul_env.tuning import LatticeObjective, RULTuningEnv
from rul_predictors.fleets import Point
from rul_predictors.support import torch_threads

type Search = Callable[[LatticeObjective, int], Iterable[Point]]

_PAPERS_POINT = (75, 150)
# Agents stop after this many steps, repeats included. A comparison reads only their first few distinct points.
_MAX_STEPS = 300
# Optuna draws its first trials at random. With its default of 10, a budget of 8 would be a random search.
_STARTUP_TRIALS = 3
_MOST_REPEATS = 2


def papers_point(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try only the paper's own (75, 150), or the lattice's nearest point. The seed is not used."""
    return [objective.lattice.snap(_PAPERS_POINT)]


def best_fixed_point(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try only the position that did best on the pretrained policy's training fleets. The seed is not used."""
    x, y = PretrainedPolicy().about["best_fixed_position"]
    return [objective.lattice.nearest(x, y)]


def best_fixed_list(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try the 8 positions that did best together on the pretrained policy's training fleets. The seed is not used."""
    return [objective.lattice.nearest(x, y) for x, y in PretrainedPolicy().about["best_fixed_list"]]


def grid_search(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try every point of the lattice. The seed is not used."""
    return objective.lattice.points


def pretrained_search(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try the 8 points of one episode of the pretrained policy. The seed is not used."""
    policy = PretrainedPolicy()
    env = policy.wrap(RULTuningEnv(objective=objective, max_move=MAX_MOVE))
    return visited_points(rollout(policy, env))


def random_search(objective: LatticeObjective, seed: int) -> list[Point]:
    """Try the lattice's points in a random order, which the seed picks."""
    points = objective.lattice.points
    order = np.random.default_rng(seed).permutation(len(points))
    return [points[position] for position in order]


def tpe_search(objective: LatticeObjective, seed: int) -> Iterator[Point]:
    """Try the points that Optuna's tree-structured Parzen estimator (TPE) asks for, with this seed."""
    return _optuna_search(objective, optuna.samplers.TPESampler(n_startup_trials=_STARTUP_TRIALS, seed=seed), seed)


def gaussian_process_search(objective: LatticeObjective, seed: int) -> Iterator[Point]:
    """Try the points that Optuna's Gaussian process asks for, with this seed."""
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.GPSampler(n_startup_trials=_STARTUP_TRIALS, seed=seed)
    return _optuna_search(objective, sampler, seed)


def _optuna_search(objective: LatticeObjective, sampler: optuna.samplers.BaseSampler, seed: int) -> Iterator[Point]:
    """Follow a sampler until it has tried every point. One that keeps repeating itself is given a random new point."""
    lattice = objective.lattice
    landscape = Landscape(objective, objective.untuned)
    study = _quiet_study(sampler)
    untried = random_search(objective, seed)
    repeats = 0
    while untried:
        if repeats >= _MOST_REPEATS:
            window, n_neighbors = untried[0]
            study.enqueue_trial({"L": lattice.windows.index(window), "M": lattice.neighbors.index(n_neighbors)})
        trial = study.ask()
        window = lattice.windows[trial.suggest_int("L", 0, len(lattice.windows) - 1)]
        n_neighbors = lattice.neighbors[trial.suggest_int("M", 0, len(lattice.neighbors) - 1)]
        study.tell(trial, landscape.base_reward((window, n_neighbors)))
        repeats += 1
        if (window, n_neighbors) in untried:
            untried.remove((window, n_neighbors))
            repeats = 0
            yield window, n_neighbors


def _quiet_study(sampler: optuna.samplers.BaseSampler) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(direction="maximize", sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


def agent_search(algo: str) -> Search:
    """Make a search out of an untrained agent.

    DDPG, TD3 and SAC act at random for their first 100 steps, which already visit dozens of distinct points. Within
    such a budget they are a random walk. That is the price of starting untrained.

    Args:
        algo: An algorithm's name, as for `make_agent`.

    Returns:
        A search that tries the points which the agent visits as it learns.
    """

    def search(objective: LatticeObjective, seed: int) -> list[Point]:
        recorder = Recorder(TimeLimit(RULTuningEnv(objective=objective), EPISODE_STEPS))
        with torch_threads(1):  # The policy is too small to gain from more.
            agent = make_agent(algo, recorder, seed)
            agent.learn(min(default_steps(algo), _MAX_STEPS))
        return visited_points(recorder.table())

    return search
