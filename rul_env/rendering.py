"""The env as text and as a picture."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from rul_env.evaluation import Lattice, Point

if TYPE_CHECKING:
    from rul_predictors.plotting import Picture

    from rul_env.env import RULTuningEnv


def as_text(env: "RULTuningEnv") -> str:
    visit = env.visit(env.path[-1])
    template = "L = {window}, M = {n_neighbors}, MSE {mse:.4g}, AIC {aic:.4g}, similarity {dtw_similarity:.3f}"
    return f"{env.name}, step {len(env.path) - 1}: {template.format(**visit.info)}, base reward {visit.base_reward:.3f}"


def plot_landscape(axis: Any, lattice: Lattice, rmse: Mapping[Point, float], path: Sequence[Point] = ()) -> None:
    """The validation RMSE of each known point, with a path over it."""
    grid = np.array([[rmse.get((window, m), np.nan) for window in lattice.windows] for m in lattice.neighbors])
    image = axis.imshow(grid, origin="lower", aspect="auto", cmap="viridis_r", vmax=np.nanquantile(grid, 0.9))
    axis.figure.colorbar(image, ax=axis, label="validation RMSE", extend="max")
    for ticks, values in ((axis.set_xticks, lattice.windows), (axis.set_yticks, lattice.neighbors)):
        stride = len(values) // 8 + 1
        ticks(range(0, len(values), stride), values[::stride])
    if path:
        x, y = np.transpose([(lattice.windows.index(window), lattice.neighbors.index(m)) for window, m in path])
        axis.plot(x, y, ".-", color="crimson", linewidth=1.5)
        axis.plot(x[0], y[0], "o", color="crimson", markerfacecolor="white", clip_on=False)
        axis.plot(x[-1], y[-1], "*", color="crimson", markeredgecolor="white", markersize=16, clip_on=False)
    axis.set(xlabel="window length L", ylabel="neighbours M", facecolor="0.95")


def plot_episode(env: "RULTuningEnv") -> "Picture":
    """The points that the env has evaluated, this episode's path, and its error by step."""
    from rul_predictors.plotting import literal, new_figure

    figure, (left, right) = new_figure(2, width=4.8)
    rmse = {point: visit.info["mse"] ** 0.5 for point, visit in env.visits.items()}
    plot_landscape(left, env.lattice, rmse, env.path)
    left.set_title(literal(env.name)[-40:])
    right.plot([rmse[point] for point in env.path], ".-", color="crimson")
    right.set(xlabel="step", ylabel="validation RMSE", title="L = {}, M = {}".format(*env.path[-1]))
    right.xaxis.get_major_locator().set_params(integer=True)
    return figure


def as_image(env: "RULTuningEnv") -> np.ndarray:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(plot_episode(env))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()
