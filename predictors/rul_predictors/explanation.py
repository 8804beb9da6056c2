"""Why a unit is predicted as it is: the past segments that it resembles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rul_predictors.data.windows import Series
from rul_predictors.errors import InputError
from rul_predictors.model import Model
from rul_predictors.pipeline import MAX_CANDIDATES, spread_evenly
from rul_predictors.similarity.attention import sensor_weights
from rul_predictors.similarity.retrieval import Segments, find_neighbors, keys_of

if TYPE_CHECKING:
    from rul_predictors.plotting import Picture


@dataclass(frozen=True)
class Explanation:
    unit: str
    neighbors: pd.DataFrame  # unit, time (the segment's end), lasted (from then on), failed, distance
    weights: pd.Series  # Eq. 21, by sensor, averaged over the neighbours
    window: np.ndarray  # the unit's own, (points, sensors), scaled
    segments: np.ndarray  # the neighbours', (neighbors, points, sensors)

    def plot(self, sensors: int = 3) -> "Picture":
        """The sensor weights, and the weightiest sensors' curves warped onto the unit's window."""
        from tslearn.metrics import dtw_path_from_metric

        from rul_predictors.plotting import literal, new_figure, plot_weights

        top = np.argsort(-self.weights.to_numpy())[:sensors]
        figure, (first, *axes) = new_figure(1 + len(top))
        plot_weights(first, self.weights)
        for axis, sensor in zip(axes, top, strict=True):
            own = self.window[:, sensor]
            for segment, row in zip(self.segments[:, :, sensor], self.neighbors.itertuples(), strict=True):
                here, there = np.transpose(dtw_path_from_metric(own[:, None], segment[:, None], metric="cityblock")[0])
                label = literal(f"unit {row.unit}: {'' if row.failed else '≥ '}{row.lasted:.4g} left")
                axis.plot(np.bincount(here, segment[there]) / np.bincount(here), linewidth=1, label=label)
            axis.plot(own, "k", linewidth=2.5, label=literal(f"unit {self.unit}, now"))
            axis.set(title=literal(self.weights.index[sensor]), xlabel="point in the window", ylabel="scaled value")
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
        return figure


def explain(model: Model, unit: str, series: Series, count: int) -> Explanation:
    """`series` holds the one unit."""
    if count < 1:
        raise InputError(f"count must be at least 1; got {count}")
    library, last = model.library, series.offsets[1:] - 1
    past = library.series(series.life, series.device)
    rows = spread_evenly(np.arange(len(library.time)), MAX_CANDIDATES)
    query = Segments(series.inputs(last, model.window, model.recipe).windows, past.twins(series, last))
    candidates = Segments(past.inputs(rows, model.window, model.recipe).windows, past.unit_of_row[rows])
    indices, distances = (a[0] for a in find_neighbors(query, candidates, model.attention, len(rows)))
    indices = indices[np.isfinite(distances)]
    ranks = np.sort(np.unique(candidates.units[indices], return_index=True)[1])[:count]
    rows, owners, segments = rows[indices[ranks]], candidates.units[indices[ranks]], candidates.windows[indices[ranks]]
    neighbors = {
        "unit": [library.units[n] for n in owners],
        "time": library.time[rows],
        "lasted": library.time[library.offsets[owners + 1] - 1] - library.time[rows],
        "failed": library.failed[owners],
        "distance": distances[ranks],
    }
    weights = sensor_weights(keys_of(query.windows, model.attention), keys_of(segments, model.attention)).mean(0)
    by_name = pd.Series(weights.cpu().numpy(), model.scaler.sensors, name="weight")
    return Explanation(unit, pd.DataFrame(neighbors), by_name, query.windows[0].cpu().numpy(), segments.cpu().numpy())
