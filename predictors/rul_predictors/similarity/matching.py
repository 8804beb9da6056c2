"""What Attention-DTW compares of each window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import cut_windows
from rul_predictors.similarity.attention import SensorAttention, sensor_keys, sensor_weights
from rul_predictors.similarity.retrieval import Segments

BRIEF_POINTS = 6
_BRIEF_SENSORS = 4
_WEIGHT_OF_AGE = 0.25  # What it adds to the distance a point if one unit is e times as old as the other.
_AGE_HEAD_START = 0.1  # In median lives. It is added to both ages, so that all new units count as about equally old.
_TYPICAL_WINDOW = 0.4  # In median lives. The sensors are chosen at this length, once for every L.


@dataclass(frozen=True)
class Matcher:
    """Describes windows for the search of neighbours.

    *Full* matching is the paper's: it compares what the network reads. *Brief* matching compares 6 points of the 4
    weightiest sensors, without normal scores, and the units' ages. That finds neighbours which correct a prediction as
    well, and is quick enough to do for every unit.

    Attributes:
        inputs: What the networks read.
        attention: Gives the sensor weights. With None they are equal.
        sensors: The positions of the sensors that are compared. Shape (sensors compared,).
        brief: Whether the matching is brief.
    """

    inputs: InputSettings
    attention: SensorAttention | None
    sensors: np.ndarray
    brief: bool

    @classmethod
    def fit(
        cls,
        scaled: ScaledFleet,
        rows: np.ndarray,
        inputs: InputSettings,
        attention: SensorAttention | None,
        brief: bool,
    ) -> Self:
        """Choose the sensors to compare.

        Args:
            scaled: The training units.
            rows: Some of their rows, over which the sensors' weights are averaged.
            inputs: What the networks read.
            attention: The trained sensor weights. Without them there is nothing to choose by, so all are compared.
            brief: Whether the matching is brief.

        Returns:
            The matcher.
        """
        every_sensor = cls(inputs, attention, np.arange(scaled.n_sensors), brief)
        if not brief or attention is None:
            return every_sensor
        window = max(2, round(_TYPICAL_WINDOW * scaled.life))
        keys = every_sensor.describe(scaled, rows, window, groups=scaled.unit_of_row[rows]).keys
        weights = sensor_weights(keys, keys).mean(dim=0).cpu().numpy()
        return replace(every_sensor, sensors=np.argsort(-weights, kind="stable")[:_BRIEF_SENSORS])

    def describe(self, scaled: ScaledFleet, rows: np.ndarray, window: int, groups: np.ndarray) -> Segments:
        """Cut the windows that end at given rows, in the form that is compared.

        Args:
            scaled: The units.
            rows: Shape (N,).
            window: L, in sampling steps.
            groups: The training machine that each row belongs to, or `NO_GROUP`. Shape (N,).

        Returns:
            The segments, on the fleet's device.
        """
        settings = replace(self.inputs, age=False, baseline=False)
        stages = np.zeros(len(rows))
        if self.brief:
            scaled, settings = scaled.linear, replace(settings, points=BRIEF_POINTS)
        if self.brief and self.inputs.age:
            in_lives = np.maximum(scaled.ages_at(rows), 0) / scaled.life
            stages = _WEIGHT_OF_AGE * BRIEF_POINTS * np.log(in_lives + _AGE_HEAD_START)

        windows = cut_windows(scaled, rows, window, settings).windows
        sensors = torch.as_tensor(self.sensors, device=scaled.device)
        return Segments(
            windows=windows[:, :, sensors],
            keys=sensor_keys(windows, self.attention)[:, sensors],
            stages=stages.astype(np.float32),
            groups=groups,
        )
