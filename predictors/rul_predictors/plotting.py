"""Plots of predictions. Figures are made without pyplot, so they need no screen and leave no global state."""

import io

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MAX_BARS = 15
_MAX_LABEL_LENGTH = 28


class Picture(Figure):
    """A matplotlib figure that a notebook shows even when pyplot was never imported."""

    def png(self) -> bytes:
        """Draw the figure.

        Returns:
            The content of a PNG file.
        """
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()

    def _repr_png_(self) -> bytes:
        return self.png()


def new_figure(columns: int = 1, width: float = 3.8) -> tuple[Picture, list[Axes]]:
    """Start a figure in the project's style.

    Args:
        columns: The number of plots, side by side.
        width: The width of each, in inches.

    Returns:
        The figure, and its plots from left to right.
    """
    figure = Picture(figsize=(width * columns, 3.4), dpi=100, layout="constrained")
    axes = list(figure.subplots(1, columns, squeeze=False)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def literal(text: object) -> str:
    """Keep a user's text from being read as a formula by matplotlib.

    Args:
        text: A name, such as a unit's or a sensor's.

    Returns:
        Text that is drawn as it was typed.
    """
    return str(text).replace("$", r"\$")


def draw_weights(axis: Axes, weights: pd.Series) -> None:
    """Draw the weightiest sensors as bars.

    Args:
        axis: The plot to draw on.
        weights: Each sensor's share of the distance, by name, as in `Explanation.weights`.
    """
    weightiest = weights.sort_values().tail(_MAX_BARS)
    labels = [literal(name)[:_MAX_LABEL_LENGTH] for name in weightiest.index]
    axis.barh(range(len(weightiest)), weightiest.to_numpy(), tick_label=labels)
    axis.set(title="Sensor weights", xlabel="share of the distance")


def plot_history(history: pd.DataFrame, truth: np.ndarray | None = None) -> Picture:
    """Plot one unit's predicted remaining life over time, with its interval.

    Args:
        history: The table from `RULPredictor.history`.
        truth: The true remaining life at each of its rows, in the fleet's unit of time. Shape (rows,).

    Returns:
        A matplotlib figure.
    """
    figure, (axis,) = new_figure(width=7)
    axis.fill_between(history["time"], history["lower"], history["upper"], alpha=0.25, label="interval")
    axis.plot(history["time"], history["rul"], label="predicted")
    if truth is not None:
        axis.plot(history["time"], truth, "k--", label="true")
    axis.set(xlabel="time", ylabel="remaining life", ylim=(0, None))
    axis.legend(frameon=False)
    return figure


def plot_comparison(comparison: pd.DataFrame, cap: float | None = None) -> Picture:
    """Plot predictions and their intervals beside the truth, in order of true remaining life.

    Args:
        comparison: The table from `RULPredictor.compare`, or `RULPredictor.held_out`. Rows whose truth is not yet
            known are left out.
        cap: If given, the truth is drawn no higher than this. In the fleet's unit of time.

    Returns:
        A matplotlib figure.
    """
    cases = comparison.dropna(subset="truth").sort_values("truth")
    places = np.arange(len(cases))
    figure, (axis,) = new_figure(width=9)
    axis.vlines(places, cases["lower"], cases["upper"], alpha=0.35, label="interval")
    axis.plot(places, cases["rul"], ".", label="predicted")
    axis.plot(places, cases["truth"].clip(upper=cap), "k", label="true")
    axis.set(xlabel="cases, by true remaining life", ylabel="remaining life", ylim=(0, None))
    axis.legend(frameon=False)
    return figure
