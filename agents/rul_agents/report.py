"""A run's plots, and its self-contained HTML report."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from rul_predictors.data.fleet import Fleet
from rul_predictors.data.windows import Series
from rul_predictors.estimator import RULPredictor
from rul_predictors.files import write_atomically
from rul_predictors.pipeline import spread_evenly
from rul_predictors.plotting import Picture, literal, new_figure, plot_comparison, plot_weights

from rul_env.env import RULTuningEnv
from rul_env.rendering import plot_landscape


def plot_episodes(history: pd.DataFrame) -> Picture:
    """L, M and reward at the end of each episode, or at each step of a single one."""
    steps = history[history["step"] > 0]
    if steps["episode"].nunique() == 1:
        table, label = history.set_index("step").assign(reward=history["reward_base"].to_numpy()), "step"
    else:
        table = steps.groupby("episode").agg({"window": "last", "n_neighbors": "last", "reward": "mean"})
        label = "episode"
    figure, axes = new_figure(3, width=3.2)
    titles = {"window": "Window length L", "n_neighbors": "Neighbours M"}
    titles["reward"] = "Base reward" if label == "step" else "Mean reward"
    for axis, (column, title) in zip(axes, titles.items(), strict=True):
        axis.plot(table[column], ".-", linewidth=1)
        axis.set(title=title, xlabel=label)
        axis.xaxis.get_major_locator().set_params(integer=True, nbins=6)
    seen = spread_evenly(np.unique(table["n_neighbors"]), 7)
    axes[1].set_yscale("log")
    axes[1].set_yticks(seen, seen)
    axes[1].minorticks_off()
    return figure


def plot_far(predictor: RULPredictor, fleet: Fleet, sensors: list[str]) -> Picture:
    """One unit's last window: its scaled readings, and the points that the network reads."""
    model = predictor.model
    series = Series.of(fleet, model.scaler, predictor.device)
    ages, values = series.ages.cpu().numpy(), series.values.cpu().numpy()
    window = series.inputs(fleet.last_rows, model.window, model.recipe).windows[0].cpu().numpy()
    within, margin = ages > ages[-1] - model.window, max(0.5, model.window / len(window) / 6)
    places = ages[-1] + 0.5 - np.linspace(model.window - margin, margin, len(window))
    figure, axes = new_figure(len(sensors), width=3.2)
    for axis, name in zip(axes, sensors, strict=True):
        column = model.scaler.sensors.index(name)
        axis.plot(ages[within], values[within, column], color="0.7", linewidth=0.8, label="raw")
        axis.plot(places, window[:, column], ".-", label="FAR" if model.recipe.smooth else "as read")
        axis.set(title=literal(name), xlabel="age, in steps")
    axes[0].set_ylabel("scaled value")
    axes[0].legend(frameon=False)
    return figure


def write_report(
    out: Path,
    result: dict[str, Any],
    env: RULTuningEnv,
    history: pd.DataFrame,
    path: pd.DataFrame,
    predictor: RULPredictor,
    test: Fleet | None,
) -> None:
    """`history` has all the run's steps, and `path` the final policy's episode."""
    objective: Any = env.objective
    fleet = objective.fleet
    failed = np.flatnonzero(fleet.failed)
    typical = fleet.select([failed[np.argsort(fleet.lengths[failed])[len(failed) // 2]]])
    weights = predictor.explain(typical, typical.units[0], 20).weights
    heaviest = list(weights.nlargest(3).index)
    landscape, (axis,) = new_figure(width=8)
    rmse = {point: visit.info["mse"] ** 0.5 for point, visit in env.visits.items()}
    plot_landscape(axis, env.lattice, rmse, list(zip(path["window"], path["n_neighbors"], strict=True)))
    chosen = env.lattice.windows.index(result["window"]), env.lattice.neighbors.index(result["n_neighbors"])
    axis.plot(*chosen, "ks", markerfacecolor="none", markersize=13, markeredgewidth=2, clip_on=False)
    by_sensor, (axis,) = new_figure(width=6)
    plot_weights(axis, weights)
    held_out = predictor.held_out
    cases = held_out.iloc[spread_evenly(np.arange(len(held_out)), 200)] if test is None else predictor.compare(test)
    figures = {
        "predictions": plot_comparison(cases, predictor.model.rul_cap),
        "episodes": plot_episodes(history),
        "landscape": landscape,
        "far": plot_far(predictor, typical, heaviest),
        "weights": by_sensor,
    }
    images = {name: figure.png() for name, figure in figures.items()}
    for name, image in images.items():
        write_atomically(out / "plots" / f"{name}.png", image)
    template = (files("rul_agents") / "report.html").read_text("utf-8")
    page = jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        result=result,
        model=predictor.model,
        fleet=fleet,
        unit=typical.units[0],
        heaviest=heaviest,
        images={name: base64.b64encode(image).decode() for name, image in images.items()},
    )
    write_atomically(out / "report.html", page)
