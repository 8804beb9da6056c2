"""The plots of a tuning run."""

import numpy as np
import pandas as pd

from rul_env.rendering import draw_landscape
from rul_env.tuning import RULTuningEnv
from rul_predictors.fleets import Point
from rul_predictors.plotting import Picture, draw_weights, new_figure
from rul_predictors.support import spread_evenly

_MAX_TICKS = 7


def plot_episodes(history: pd.DataFrame) -> Picture:
    """Plot L, M and the reward as a search went on.

    Args:
        history: From `Recorder.table`.

    Returns:
        A figure with the end of each episode and its mean reward. If there was only one episode, it has each step.
    """
    steps = history[history["step"] > 0]
    if steps["episode"].nunique() == 1:
        table = history.set_index("step")
        rewards, reward_title = table["reward_base"], "Base reward"
    else:
        table = steps.groupby("episode").agg({"window": "last", "n_neighbors": "last", "reward": "mean"})
        rewards, reward_title = table["reward"], "Mean reward"

    curves = {"Window length L": table["window"], "Neighbours M": table["n_neighbors"], reward_title: rewards}
    figure, axes = new_figure(len(curves), width=3.2)
    for axis, (title, curve) in zip(axes, curves.items(), strict=True):
        axis.plot(curve, ".-", linewidth=1)
        axis.set(title=title, xlabel=table.index.name)
        axis.locator_params(axis="x", integer=True, nbins=6)

    # The values of M go up in ratios.
    neighbors_axis = axes[1]
    ticks = spread_evenly(np.unique(table["n_neighbors"]), _MAX_TICKS)
    neighbors_axis.set_yscale("log")
    neighbors_axis.set_yticks(ticks, labels=ticks)
    neighbors_axis.minorticks_off()
    return figure


def plot_choice(env: RULTuningEnv, choice: Point) -> Picture:
    """Plot the points that a search evaluated, its last episode's path, and a square around its choice.

    Args:
        env: The env after the search.
        choice: The chosen (L, M).

    Returns:
        The figure.
    """
    figure, (axis,) = new_figure(width=8)
    draw_landscape(axis, env.lattice, env.rmse_by_point, env.path)
    window, n_neighbors = choice
    x = env.lattice.windows.index(window)
    y = env.lattice.neighbors.index(n_neighbors)
    axis.plot(x, y, "ks", markerfacecolor="none", markersize=13, markeredgewidth=2, clip_on=False)
    return figure


def plot_weights(weights: pd.Series) -> Picture:
    """Plot the weightiest sensors.

    Args:
        weights: Each sensor's share of the distance, by name.

    Returns:
        The figure.
    """
    figure, (axis,) = new_figure(width=6)
    draw_weights(axis, weights)
    return figure
