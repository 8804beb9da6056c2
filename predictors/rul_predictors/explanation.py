"""Evidence beside a prediction: the past *segments*, or windows of training units, that a unit resembles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rul_predictors import kernels
from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.training_set import MAX_CANDIDATES
from rul_predictors.model import Model
from rul_predictors.signals.scaled import ScaledFleet, duplicate_units
from rul_predictors.signals.windows import BINS_PER_POINT, cut_windows
from rul_predictors.similarity.attention import sensor_keys, sensor_weights
from rul_predictors.similarity.retrieval import UnitWindows, find_neighbors
from rul_predictors.support.indexing import spread_evenly
from rul_predictors.support.runtime import isolated

if TYPE_CHECKING:
    from rul_predictors.plotting import Picture


@dataclass(frozen=True)
class Explanation:
    """The past segments most like one unit's latest window. `RULPredictor.explain` makes it.

    Attributes:
        unit: The unit's name.
        neighbors: One row for each segment, nearest first: its `unit`, the `time` at which it ends, how long that unit
            `lasted` from then on, whether it then `failed` or is still running, and its Attention-DTW `distance`.
            Times are in the fleet's unit of time.
        weights: Each sensor's share of the distance (Eq. 21), averaged over the segments, by the sensor's name.
        window: The unit's own scaled window. Shape (points, sensors).
        segments: The neighbours' windows. Shape (neighbors, points, sensors).
        readings: The scaled readings that `window` was made from, with one column for each sensor. The index is the
            unit's age, in sampling steps.
        point_ages: The age that each point of `window` stands for. Shape (points,).
        smoothed: Whether the window was smoothed, or has raw readings.
    """

    unit: str
    neighbors: pd.DataFrame
    weights: pd.Series
    window: np.ndarray
    segments: np.ndarray
    readings: pd.DataFrame
    point_ages: np.ndarray
    smoothed: bool

    def plot(self, sensors: int = 3) -> "Picture":
        """Draw the sensor weights, and the neighbours' curves warped onto the unit's own.

        Args:
            sensors: How many of the weightiest sensors to draw curves for.

        Returns:
            A matplotlib figure.
        """
        from rul_predictors.plotting import draw_weights, literal, new_figure

        weightiest = self._weightiest(sensors)
        figure, (weights_axis, *curve_axes) = new_figure(1 + len(weightiest))
        draw_weights(weights_axis, self.weights)
        for axis, sensor in zip(curve_axes, weightiest, strict=True):
            own_curve = self.window[:, sensor]
            for curve, neighbor in zip(self.segments[:, :, sensor], self.neighbors.itertuples(), strict=True):
                at_least = "" if neighbor.failed else "≥ "
                label = f"unit {neighbor.unit}: {at_least}{neighbor.lasted:.4g} left"
                axis.plot(_warp_onto(own_curve, curve), linewidth=1, label=literal(label))
            axis.plot(own_curve, "k", linewidth=2.5, label=literal(f"unit {self.unit}, now"))
            axis.set(title=literal(self.weights.index[sensor]), xlabel="point in the window", ylabel="scaled value")
        lines, labels = curve_axes[0].get_legend_handles_labels()
        figure.legend(lines, labels, loc="outside right center", frameon=False)
        return figure

    def plot_smoothing(self, sensors: int = 3) -> "Picture":
        """Draw the unit's latest readings, and the points that a network reads in their place.

        Args:
            sensors: How many of the weightiest sensors to draw.

        Returns:
            A matplotlib figure.
        """
        from rul_predictors.plotting import literal, new_figure

        weightiest = self._weightiest(sensors)
        figure, axes = new_figure(len(weightiest), width=3.2)
        for axis, sensor in zip(axes, weightiest, strict=True):
            axis.plot(self.readings.iloc[:, sensor], color="0.7", linewidth=0.8, label="raw")
            axis.plot(self.point_ages, self.window[:, sensor], ".-", label="FAR" if self.smoothed else "as read")
            axis.set(title=literal(self.weights.index[sensor]), xlabel="age, in steps")
        axes[0].set_ylabel("scaled value")
        axes[0].legend(frameon=False)
        return figure

    def _weightiest(self, count: int) -> np.ndarray:
        return np.argsort(-self.weights.to_numpy(), kind="stable")[:count]


def _warp_onto(own_curve: np.ndarray, other_curve: np.ndarray) -> np.ndarray:
    """Return, for each point of one curve, the mean of the other curve's points that DTW pairs with it."""
    own_points, other_points = kernels.warping_path(own_curve.astype(float), other_curve.astype(float)).T
    return np.bincount(own_points, weights=other_curve[other_points]) / np.bincount(own_points)


def explain(model: Model, one_unit: Fleet, count: int) -> Explanation:
    """Search a model's training histories for segments like a unit's latest window.

    Args:
        model: The fitted model.
        one_unit: A fleet that holds only that unit.
        count: How many segments, each from a different training machine.

    Returns:
        The explanation.

    Raises:
        InputError: If `count` is below 1.
    """
    if count < 1:
        raise InputError(f"count must be at least 1; got {count}")
    settings = model.ensemble.input_settings
    with isolated():
        scaled = model.scale(one_unit)
        past = model.scaled_histories()
        groups = model.histories.groups
        duplicates = duplicate_units(past, scaled, scaled.last_rows)
        query = UnitWindows(
            windows=cut_windows(scaled, scaled.last_rows, model.window, settings).windows,
            units=np.where(duplicates >= 0, groups[duplicates], duplicates),  # It must not find its own machine.
        )
        candidate_rows = spread_evenly(np.arange(len(model.histories.time)), MAX_CANDIDATES)
        candidates = UnitWindows(
            windows=cut_windows(past, candidate_rows, model.window, settings).windows,
            units=groups[past.unit_of_row[candidate_rows]],
        )
        nearest, distances = _nearest_of_each_unit(query, candidates, model, count)
        segments = candidates.windows[nearest]
        weights = sensor_weights(sensor_keys(query.windows, model.attention), sensor_keys(segments, model.attention))

    window = query.windows[0].cpu().numpy()
    readings = _latest_readings(scaled, model)
    return Explanation(
        unit=one_unit.units[0],
        neighbors=_describe(model, candidate_rows[nearest], past.unit_of_row[candidate_rows[nearest]], distances),
        weights=pd.Series(weights.mean(dim=0).cpu().numpy(), index=model.scaler.sensors, name="weight"),
        window=window,
        segments=segments.cpu().numpy(),
        readings=readings,
        point_ages=_point_ages(last_age=readings.index[-1], window=model.window, points=len(window)),
        smoothed=settings.smooth,
    )


def _nearest_of_each_unit(
    query: UnitWindows, candidates: UnitWindows, model: Model, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and distances of the `count` nearest candidates, with no two from the same machine."""
    ranking = find_neighbors(query, candidates, model.attention, count=len(candidates.units))
    positions = ranking.indices[ranking.found]
    distances = ranking.distances[ranking.found]
    _, best_rank_of_unit = np.unique(candidates.units[positions], return_index=True)
    ranks = np.sort(best_rank_of_unit)[:count]
    return positions[ranks], distances[ranks]


def _describe(model: Model, rows: np.ndarray, units: np.ndarray, distances: np.ndarray) -> pd.DataFrame:
    histories = model.histories
    last_rows = histories.offsets[units + 1] - 1
    return pd.DataFrame(
        {
            "unit": [histories.units[unit] for unit in units],
            "time": histories.time[rows],
            "lasted": histories.time[last_rows] + histories.unlogged[units] - histories.time[rows],
            "failed": histories.failed[units],
            "distance": distances,
        }
    )


def _latest_readings(scaled: ScaledFleet, model: Model) -> pd.DataFrame:
    ages = scaled.ages.cpu().numpy()
    in_window = ages > ages[-1] - model.window
    return pd.DataFrame(scaled.values.cpu().numpy()[in_window], index=ages[in_window], columns=model.scaler.sensors)


def _point_ages(last_age: float, window: int, points: int) -> np.ndarray:
    # The outer points lie at the middles of the outer bins.
    half_a_bin = max(0.5, window / points / (2 * BINS_PER_POINT))
    end_of_window = last_age + 0.5  # A reading is drawn at the middle of its step.
    return end_of_window - np.linspace(window - half_a_bin, half_a_bin, points)
