"""Plots of predictions. Figures are made without pyplot, so they need no screen and leave no global state."""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure


class Picture(Figure):
    """A figure that a notebook shows even when pyplot was never imported."""

    def png(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    _repr_png_ = png


def new_figure(columns: int = 1, width: float = 3.8) -> tuple[Picture, list[Any]]:
    figure = Picture((width * columns, 3.4), dpi=100, layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object) -> str:
    """A user's text, kept from matplotlib's formula parser."""
    return str(text).replace("$", r"\$")


def plot_weights(axis: Axes, weights: pd.Series) -> None:
    top = weights.sort_values().tail(15)
    axis.barh(range(len(top)), top.to_numpy(), tick_label=[literal(name)[:28] for name in top.index])
    axis.set(title="Sensor weights", xlabel="share of the distance")


def plot_history(history: pd.DataFrame, truth: np.ndarray | None = None) -> Picture:
    """The table from `RULPredictor.history`."""
    figure, (axis,) = new_figure(width=7)
    axis.fill_between(history["time"], history["lower"], history["upper"], alpha=0.25, label="interval")
    axis.plot(history["time"], history["rul"], label="predicted")
    if truth is not None:
        axis.plot(history["time"], truth, "k--", label="true")
    axis.set(xlabel="time", ylabel="remaining life", ylim=(0, None))
    axis.legend(frameon=False)
    return figure


def plot_comparison(comparison: pd.DataFrame, cap: float | None = None) -> Picture:
    """The table from `RULPredictor.compare`, in order of true RUL."""
    table = comparison.sort_values("truth")
    figure, (axis,) = new_figure(width=9)
    places = np.arange(len(table))
    axis.vlines(places, table["lower"], table["upper"], alpha=0.35, label="interval")
    axis.plot(places, table["rul"], ".", label="predicted")
    axis.plot(places, table["truth"].clip(upper=cap), "k", label="true")
    axis.set(xlabel="cases, by true remaining life", ylabel="remaining life", ylim=(0, None))
    axis.legend(frameon=False)
    return figure
