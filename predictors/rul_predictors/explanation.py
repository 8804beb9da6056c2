"""Evidence beside a prediction: the past *segments*, or windows of training units, that a unit resembles."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.training_set import MAX_CANDIDATES
from rul_predictors.model import Model
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import BINS_PER_POINT, cut_windows
from rul_predictors.similarity.attention import sensor_weights
from rul_predictors.similarity.retrieval import Segments, find_neighbors
from rul_predictors.support.indexing import spread_evenly
from rul_predictors.support.runtime import isolated

if TYPE_CHECKING:
    from rul_predictors.plotting import Picture

_LEAST_SHARE = 1e-6  # The farthest neighbour only sets the others' weights, and has less than this itself.
_SMOOTHING = 0.06  # A curve is drawn as a moving average over this share of its rows.


@dataclass(frozen=True)
class Explanation:
    """The past segments most like one unit's latest window. `RULPredictor.explain` makes it.

    Attributes:
        unit: The unit's name.
        neighbors: One row for each segment, nearest first: its `unit`, the `time` at which it ends, how long that unit
            `lasted` from then on, whether it then `failed` or is still running, and its Attention-DTW `distance`.
            `weight` is the share that its machine's segments had in correcting the prediction, or 0 in a model that
            makes no correction. Times are in the fleet's unit of time.
        weights: Each sensor's share of the distance (Eq. 21), averaged over the segments, by the sensor's name.
        courses: For each segment, its unit's scaled readings from the segment's start to the end of that life, with a
            column for each sensor. The index is the time from the segment's end, in the fleet's unit of time.
        own_course: The unit's own latest window, in the same form.
        time_unit: The fleet's unit of time.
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
    courses: list[pd.DataFrame]
    own_course: pd.DataFrame
    time_unit: str
    window: np.ndarray
    segments: np.ndarray
    readings: pd.DataFrame
    point_ages: np.ndarray
    smoothed: bool

    def plot(self, sensors: int = 3) -> "Picture":
        """Draw the sensor weights, and the unit's latest window among its neighbours, which run on to their ends.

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
            for course, neighbor in zip(self.courses, self.neighbors.itertuples(), strict=True):
                at_least = "" if neighbor.failed else "≥ "
                label = literal(f"unit {neighbor.unit}: {at_least}{neighbor.lasted:.4g} left")
                end_mark = "x" if neighbor.failed else ">"
                axis.plot(_smoothed(course, sensor), linewidth=1, marker=end_mark, markevery=[-1], label=label)
            axis.plot(_smoothed(self.own_course, sensor), "k", linewidth=2.5, label=literal(f"unit {self.unit}, now"))
            axis.axvline(0, color="0.7", linewidth=0.8)
            time_label = literal(f"time from now ({self.time_unit})")
            axis.set(title=literal(self.weights.index[sensor]), xlabel=time_label, ylabel="scaled value")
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


def _smoothed(course: pd.DataFrame, sensor: int) -> pd.Series:
    span = max(1, round(_SMOOTHING * len(course)))
    return course.iloc[:, sensor].rolling(span, center=True, min_periods=1).mean()


def explain(model: Model, one_unit: Fleet, count: int) -> Explanation:
    """Show the neighbours that corrected a unit's prediction, or in a model that makes no correction, the nearest.

    Args:
        model: The fitted model.
        one_unit: A fleet that holds only that unit.
        count: The most segments to show, each from a different training machine.

    Returns:
        The explanation.

    Raises:
        InputError: If `count` is below 1.
    """
    if count < 1:
        raise InputError(f"count must be at least 1; got {count}")
    ensemble = model.ensemble
    settings = ensemble.input_settings
    with isolated():
        scaled, past = model.scale(one_unit), model.scaled_histories()
        own_group = ensemble.groups_of(scaled, scaled.last_rows)  # It must not find its own machine.
        query = ensemble.matcher.describe(scaled, scaled.last_rows, model.window, own_group)
        rows, candidates = _candidates(model, past)
        shares = np.zeros(len(rows))
        for neighborhood in ensemble.neighborhoods:
            used = neighborhood.neighbors(ensemble.matcher, scaled, scaled.last_rows, own_group)
            shares += np.bincount(used.indices[0], used.weights()[0], len(rows)) / len(ensemble.neighborhoods)
        nearest, distances = _nearest_of_each_machine(query, candidates, shares, count)
        weights = np.zeros(scaled.n_sensors)
        weights[ensemble.matcher.sensors] = sensor_weights(query.keys, candidates.keys[nearest]).mean(dim=0).tolist()
        window = cut_windows(scaled, scaled.last_rows, model.window, settings).windows[0].cpu().numpy()
        segments = cut_windows(past, rows[nearest], model.window, settings).windows.cpu().numpy()

    neighbors = _describe(model, rows[nearest], past.unit_of_row[rows[nearest]], distances)
    neighbors["weight"] = np.bincount(candidates.groups, shares)[candidates.groups[nearest]]
    readings = _latest_readings(scaled, model)
    return Explanation(
        unit=one_unit.units[0],
        neighbors=neighbors,
        weights=pd.Series(weights, index=model.scaler.sensors, name="weight"),
        courses=[_course(past, row, model) for row in rows[nearest]],
        own_course=_course(scaled, scaled.last_rows[0], model),
        time_unit=one_unit.time_unit,
        window=window,
        segments=segments,
        readings=readings,
        point_ages=_point_ages(last_age=readings.index[-1], window=model.window, points=len(window)),
        smoothed=settings.smooth,
    )


def _candidates(model: Model, past: ScaledFleet) -> tuple[np.ndarray, Segments]:
    """Return the training rows that can be neighbours at the model's L, and their segments."""
    if model.ensemble.neighborhoods:
        best = model.ensemble.neighborhoods[0]
        return best.rows, best.candidates(model.device)
    rows = spread_evenly(np.arange(len(model.histories.time)), MAX_CANDIDATES)
    groups = model.histories.groups[past.unit_of_row[rows]]
    return rows, model.ensemble.matcher.describe(past, rows, model.window, groups)


def _nearest_of_each_machine(
    query: Segments, candidates: Segments, shares: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions and distances of the nearest candidates that had a share, or of any if none had one."""
    ranking = find_neighbors(query, candidates, count=len(candidates.groups))
    eligible = ranking.found & ((shares[ranking.indices] > _LEAST_SHARE) | (not shares.any()))
    positions, distances = ranking.indices[eligible], ranking.distances[eligible]
    _, best_rank_of_machine = np.unique(candidates.groups[positions], return_index=True)
    ranks = np.sort(best_rank_of_machine)[:count]
    return positions[ranks], distances[ranks]


def _course(scaled: ScaledFleet, row: int, model: Model) -> pd.DataFrame:
    """Return a unit's readings from one window before a row to its last, by the time from that row."""
    unit = scaled.unit_of_row[row]
    rows = np.arange(scaled.offsets[unit], scaled.offsets[unit + 1])
    steps_from_row = scaled.ages_at(rows) - scaled.ages_at(np.array([row]))
    shown = steps_from_row > -model.window
    values = scaled.values[rows[shown]].cpu().numpy()
    return pd.DataFrame(values, index=steps_from_row[shown] * model.scaler.step, columns=model.scaler.sensors)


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
