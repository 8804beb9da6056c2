"""Pictures of an env's landscape, and of an agent's path over it."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from rul_predictors.fleets import Lattice, Point
from rul_predictors.plotting import Picture, literal, new_figure

_MAX_TICKS = 8
_MAX_TITLE_LENGTH = 40


class Episode(Protocol):
    """What `plot_episode` reads of a `RULTuningEnv`. The env imports this module, so it cannot be named here."""

    name: str
    lattice: Lattice
    path: list[Point]

    @property
    def rmse_by_point(self) -> dict[Point, float]:
        """The validation RMSE at each point that has been visited."""


def plot_episode(env: Episode) -> Picture:
    """Plot the points that an env has evaluated, this episode's path over them, and its error at each step.

    Args:
        env: A `RULTuning-v0` that has been reset, as `env.unwrapped`.

    Returns:
        A matplotlib figure. Errors are in the fleet's unit of time.
    """
    rmse = env.rmse_by_point
    figure, (landscape_axis, error_axis) = new_figure(2, width=4.8)
    draw_landscape(landscape_axis, env.lattice, rmse, env.path)
    landscape_axis.set_title(literal(env.name)[-_MAX_TITLE_LENGTH:])

    window, n_neighbors = env.path[-1]
    error_axis.plot([rmse[point] for point in env.path], ".-", color="crimson")
    error_axis.set(xlabel="step", ylabel="validation RMSE", title=f"L = {window}, M = {n_neighbors}")
    error_axis.locator_params(axis="x", integer=True)
    return figure


def draw_landscape(axis: Axes, lattice: Lattice, rmse: Mapping[Point, float], path: Sequence[Point]) -> None:
    """Draw a lattice as coloured cells, with a path from a circle to a star.

    Args:
        axis: The plot to draw on. The cell of the i-th L and the j-th M is at (i, j).
        lattice: The values of L and M.
        rmse: The validation RMSE of the points that are known. The others stay grey.
        path: At least one point (L, M) of the lattice.
    """
    cells = np.full((len(lattice.neighbors), len(lattice.windows)), np.nan)
    for row, n_neighbors in enumerate(lattice.neighbors):
        for column, window in enumerate(lattice.windows):
            cells[row, column] = rmse.get((window, n_neighbors), np.nan)
    # The worst tenth share one colour, so that the good points can be told apart.
    image = axis.imshow(cells, origin="lower", aspect="auto", cmap="viridis_r", vmax=np.nanquantile(cells, 0.9))
    axis.figure.colorbar(image, ax=axis, label="validation RMSE", extend="max")
    axis.set_xticks(*_ticks(lattice.windows))
    axis.set_yticks(*_ticks(lattice.neighbors))
    axis.set(xlabel="window length L", ylabel="neighbours M", facecolor="0.95")

    x = [lattice.windows.index(window) for window, _ in path]
    y = [lattice.neighbors.index(n_neighbors) for _, n_neighbors in path]
    axis.plot(x, y, ".-", color="crimson", linewidth=1.5)
    axis.plot(x[0], y[0], "o", color="crimson", markerfacecolor="white", clip_on=False)
    axis.plot(x[-1], y[-1], "*", color="crimson", markeredgecolor="white", markersize=16, clip_on=False)


def _ticks(values: Sequence[int]) -> tuple[range, list[str]]:
    """Return the places and labels of a few ticks along one axis of the lattice."""
    stride = len(values) // _MAX_TICKS + 1
    places = range(0, len(values), stride)
    return places, [str(values[place]) for place in places]


def to_pixels(figure: Figure) -> np.ndarray:
    """Draw a figure into an array.

    Args:
        figure: The figure.

    Returns:
        Red, green and blue, as uint8 of shape (height, width, 3).
    """
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
