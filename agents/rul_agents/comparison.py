"""Comparing ways of choosing (L, M), by their regret on a fresh training seed."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from rul_agents import searches
from rul_agents.searches import Search
from rul_agents.settings import find_algorithm
from rul_agents.sweeping import sweep
from rul_env import Landscape, Objective
from rul_env.tuning import LatticeObjective
from rul_predictors.fleets import Point
from rul_predictors.plotting import Picture, literal, new_figure
from rul_predictors.reading import Data
from rul_predictors.support import check_whole

_GRID = "grid"
_COLUMNS = ["method", "run", "evaluations", "window", "n_neighbors", "regret"]


class _Method(NamedTuple):
    name: str
    search: Search
    runs: int  # On each training seed.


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
    """Compare the pretrained policy with TPE, a Gaussian process, random search, the grid and fixed points.

    One fleet's lattice is swept with two training seeds. A method searches one, and chooses the point with the best
    base reward that it saw. Its *regret* is how far that point falls short of the best on the other seed, so a lucky
    evaluation earns nothing. Then the two seeds change places.

    Args:
        data: A C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        budget: The most distinct evaluations that a method may make.
        seeds: The runs of each random method, on each of the two training seeds.
        algos: The names of algorithms to add, as untrained agents.
        seed: The first training seed, and the first seed of the random methods.
        progress: Whether to show the sweep's progress on standard error.
        **settings: Arguments of `Objective`.

    Returns:
        One row for each `method`, `run` and number of `evaluations`, with the `window` and `n_neighbors` chosen by
        then, and their `regret`. A regret of 0.1 is about a tenth of the untuned point's mean squared error.
    """
    budget = check_whole("budget", budget, least=1)
    seeds = check_whole("seeds", seeds, least=1)
    algos = [find_algorithm(algo) for algo in algos]
    first = Objective(data, training_seed=seed, **settings)
    second = Objective(data, training_seed=seed + 1, **settings)
    sweep([first, second], progress=progress)
    return compare_on(first, second, budget=budget, seeds=seeds, algos=algos, seed=seed)


def compare_on(
    first: LatticeObjective,
    second: LatticeObjective,
    *,
    budget: int,
    seeds: int,
    algos: Sequence[str] = (),
    seed: int = 0,
) -> pd.DataFrame:
    """Do as `compare` does, on two landscapes that are at hand, such as those of `rul_env.load_landscapes`.

    Args:
        first: One fleet's objective, under one training seed.
        second: The same under another.
        budget: As for `compare`.
        seeds: As for `compare`.
        algos: As for `compare`.
        seed: The first seed of the random methods.

    Returns:
        What `compare` does.
    """
    methods = [
        _Method("fixed (75, 150)", searches.papers_point, runs=1),
        _Method("best fixed", searches.best_fixed_point, runs=1),
        _Method("best fixed list", searches.best_fixed_list, runs=1),
        _Method(_GRID, searches.grid_search, runs=1),
        _Method("pretrained", searches.pretrained_search, runs=1),
        _Method("random", searches.random_search, runs=seeds),
        _Method("TPE", searches.tpe_search, runs=seeds),
        _Method("Gaussian process", searches.gaussian_process_search, runs=seeds),
    ]
    methods += [_Method(algo, searches.agent_search(algo), runs=seeds) for algo in dict.fromkeys(algos)]

    rows = []
    for turn, (searched, judge) in enumerate([(first, second), (second, first)]):
        seen = Landscape(searched, searched.untuned)
        regrets = _regrets(judge)
        for method in methods:
            # The grid is scored only once it is whole. The others are scored after each evaluation.
            counts = [len(regrets)] if method.name == _GRID else range(1, budget + 1)
            for run in range(turn * method.runs, (turn + 1) * method.runs):
                tried = _first_distinct(method.search(searched, seed + run), counts[-1])
                for count in counts:
                    choice = max(tried[:count], key=seen.base_reward)
                    rows.append((method.name, run, count, *choice, regrets[choice]))
    return pd.DataFrame(rows, columns=_COLUMNS)


def _regrets(objective: LatticeObjective) -> dict[Point, float]:
    """Return how far each point's base reward falls short of the best on the lattice."""
    landscape = Landscape(objective, objective.untuned)
    rewards = {point: landscape.base_reward(point) for point in objective.lattice.points}
    best = max(rewards.values())
    return {point: best - reward for point, reward in rewards.items()}


def _first_distinct(points: Iterable[Point], count: int) -> list[Point]:
    distinct = []
    for point in points:
        if point not in distinct:
            distinct.append(point)
        if len(distinct) == count:
            break
    return distinct


def plot_regret(table: pd.DataFrame, title: str = "") -> Picture:
    """Plot each method's median regret against its evaluations, with a band between the quartiles.

    Args:
        table: From `compare`.
        title: The plot's title.

    Returns:
        A matplotlib figure.
    """
    figure, (axis,) = new_figure(width=8)
    for method, runs in table.groupby("method", sort=False):
        regrets = runs.groupby("evaluations")["regret"]
        median = regrets.quantile(0.5)
        if method == _GRID:
            axis.axhline(median.iloc[0], color="k", linestyle=":", label=f"grid ({median.index[0]} evaluations)")
            continue
        style = "--" if "fixed" in str(method) else "-"
        (line,) = axis.plot(median, style, label=method)
        low, high = regrets.quantile(0.25), regrets.quantile(0.75)
        axis.fill_between(median.index, low, high, color=line.get_color(), alpha=0.12, linewidth=0)
    axis.set(title=literal(title), xlabel="distinct evaluations", ylabel="regret on a fresh seed", ylim=(0, None))
    figure.legend(loc="outside right center", frameon=False)
    return figure
