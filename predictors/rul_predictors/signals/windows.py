"""Cutting what a network reads out of a unit's history, using no row after the window's end.

A window is divided into equal bins, and FAR smooths the bins' means into points. For a fixed number of points, the
cost does not depend on the window's length. Time before a unit's first row is filled with its *baseline*: the mean of
its first readings. With `smooth=False`, each point is one raw reading, and the first row stands for earlier time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors.settings import InputSettings
from rul_predictors.signals.far import far_matrix
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.support.indexing import chunks
from rul_predictors.support.runtime import in_threads

BASELINE_SHARE = 0.1  # The baseline is the mean over this share of the median life.
BINS_PER_POINT = 3
_AGE_VALUES = 2
# The windows that are cut at once hold about this many values. On the CPU, that keeps them in its cache.
_CPU_CHUNK = 2**17
_GPU_CHUNK = 2**24


class InputShape(NamedTuple):
    """The sizes that a network is built for.

    Attributes:
        sensors: The number of sensors.
        points: The points in a window.
        context: The values that are read beside the window.
    """

    sensors: int
    points: int
    context: int


class Inputs(NamedTuple):
    """What a network reads, for N windows. All are float32, and a part that the settings turn off has no columns.

    Attributes:
        windows: The scaled sensors, oldest point first. Shape (N, points, sensors).
        age: The unit's age, from -1 when new to 1 at the median life. Then its age when its log began, from 0 when
            new to 2 at the median life. Shape (N, 2) or (N, 0).
        baseline: The mean of the unit's first readings. Shape (N, sensors) or (N, 0).
        attributes: The unit's attributes, as numbers. Shape (N, attribute values).
        summaries: The unit's standardised summaries, which the final fit adds. Shape (N, summaries) or (N, 0).
    """

    windows: Tensor
    age: Tensor
    baseline: Tensor
    attributes: Tensor
    summaries: Tensor

    @property
    def context(self) -> Tensor:
        """All but the windows, side by side. Shape (N, context)."""
        return torch.cat([self.age, self.baseline, self.attributes, self.summaries], dim=1)

    @property
    def shape(self) -> InputShape:
        """The sizes of one window's inputs."""
        _, points, sensors = self.windows.shape
        context = sum(part.shape[1] for part in (self.age, self.baseline, self.attributes, self.summaries))
        return InputShape(sensors=sensors, points=points, context=context)

    def take(self, positions: np.ndarray) -> "Inputs":
        """Pick some of the windows.

        Args:
            positions: Which ones, with repeats allowed. Shape (K,).

        Returns:
            The inputs of those K windows.
        """
        index = torch.as_tensor(positions, device=self.windows.device)
        return Inputs(
            windows=self.windows.index_select(0, index),
            age=self.age.index_select(0, index),
            baseline=self.baseline.index_select(0, index),
            attributes=self.attributes.index_select(0, index),
            summaries=self.summaries.index_select(0, index),
        )


def input_shape(settings: InputSettings, sensors: int, window: int, further_context: int = 0) -> InputShape:
    """Work out the sizes of what `cut_windows` gives, without cutting anything.

    Args:
        settings: What a network reads.
        sensors: The number of sensors.
        window: L, in sampling steps.
        further_context: The numbers that stand for a unit's attributes and summaries.

    Returns:
        The sizes.
    """
    context = further_context
    if settings.age:
        context += _AGE_VALUES
    if settings.baseline:
        context += sensors
    return InputShape(sensors=sensors, points=settings.points or window, context=context)


def cut_windows(
    scaled: ScaledFleet,
    rows: np.ndarray,
    window: int,
    settings: InputSettings,
    stretch_factor: np.ndarray | None = None,
    first_rows: np.ndarray | None = None,
) -> Inputs:
    """Cut the windows that end at given rows.

    Args:
        scaled: The units.
        rows: Each window's last row. Shape (N,).
        window: L, in sampling steps.
        settings: What a network reads.
        stretch_factor: Reads each window's unit as if it had lived this many times as long. Shape (N,).
        first_rows: Reads each window's unit as if its log began at this row. Shape (N,).

    Returns:
        The N windows and their context, on the fleet's device.
    """
    if stretch_factor is None:
        stretch_factor = np.ones(len(rows))
    if first_rows is None:
        first_rows = scaled.first_rows_of(rows)
    histories = _Histories(
        scaled=scaled,
        first_rows=torch.as_tensor(first_rows, device=scaled.device),
        last_rows=torch.as_tensor(rows, device=scaled.device),
        stretch_factor=torch.as_tensor(stretch_factor, device=scaled.device)[:, None],
    )

    sensors, points, _ = input_shape(settings, scaled.n_sensors, window)
    bins = BINS_PER_POINT * points if settings.points else window
    inputs = Inputs(
        windows=scaled.values.new_empty(len(rows), points, sensors),
        age=scaled.values.new_empty(len(rows), _AGE_VALUES if settings.age else 0),
        baseline=scaled.values.new_empty(len(rows), sensors if settings.baseline else 0),
        attributes=scaled.attributes[scaled.unit_of_row[rows]],
        summaries=scaled.values.new_empty(len(rows), 0),
    )

    def fill(chunk: slice) -> None:
        some = histories.take(chunk)
        if settings.smooth:
            inputs.windows[chunk] = some.smoothed_windows(window, bins, points)
        else:
            inputs.windows[chunk] = some.raw_windows(window, points)
        if settings.age:
            inputs.age[chunk] = some.age_context()
        if settings.baseline:
            inputs.baseline[chunk] = some.baseline[:, 0]

    on_cpu = scaled.device.type == "cpu"
    chunk_values = _CPU_CHUNK if on_cpu else _GPU_CHUNK
    chunk_size = max(1, chunk_values // (points * sensors))
    in_threads(fill, chunks(len(rows), chunk_size), parallel=on_cpu)
    return inputs


@dataclass(frozen=True)
class _Histories:
    """For each of N windows, the rows of its unit that it may read. Ages are in sampling steps."""

    scaled: ScaledFleet
    first_rows: Tensor  # (N,)
    last_rows: Tensor  # (N,)
    stretch_factor: Tensor  # (N, 1)

    def take(self, chunk: slice) -> Self:
        return type(self)(self.scaled, self.first_rows[chunk], self.last_rows[chunk], self.stretch_factor[chunk])

    @cached_property
    def start(self) -> Tensor:
        """The age at which the log begins, one step before its first row. Shape (N, 1)."""
        return self.scaled.ages[self.first_rows, None] - 1

    @cached_property
    def end(self) -> Tensor:
        """The age at the last row. Shape (N, 1)."""
        return self.scaled.ages[self.last_rows, None]

    @cached_property
    def baseline(self) -> Tensor:
        """The mean of the first readings. Shape (N, 1, sensors)."""
        duration = (BASELINE_SHARE * self.scaled.life / self.stretch_factor).clamp(min=1)
        stop = torch.minimum(self.end, self.start + duration)  # A young unit's baseline reads no later row.
        integrals = self.scaled.integral(torch.cat([self.start, stop], dim=1), self.first_rows, self.last_rows)
        return integrals.diff(dim=1) / (stop - self.start)[..., None]

    def age_context(self) -> Tensor:
        """Return `Inputs.age`. Shape (N, 2)."""
        age_now = 2 * self.end * self.stretch_factor / self.scaled.life - 1
        age_at_start = 2 * self.start * self.stretch_factor / self.scaled.life
        return torch.cat([age_now, age_at_start], dim=1)

    def smoothed_windows(self, window: int, bins: int, points: int) -> Tensor:
        """Apply FAR to the means of equal bins. Shape (N, points, sensors).

        In plain form, where the integral follows the baseline for any time before the log began:

            bin_means = diff(integral at the bins' edges) / bin_width
            windows = far_matrix @ bin_means

        All of that is linear. So the logged part and the baseline's part are smoothed apart and then added, and the
        division comes last, which spares two passes over the largest array.
        """
        length = window / self.stretch_factor  # (N, 1)
        edges = self._ages_before_end(length, bins + 1)  # (N, bins + 1)
        differences = np.diff(np.eye(bins + 1), axis=0)
        diff_then_far = far_matrix(bins, points) @ differences  # (points, bins + 1)
        edges_to_points = torch.as_tensor(diff_then_far, device=self.scaled.device)

        # The logged part. An edge before the log's start is moved up to it, so that earlier time adds nothing.
        logged_edges = torch.maximum(edges, self.start)
        integrals = self.scaled.integral(logged_edges, self.first_rows, self.last_rows)  # (N, bins + 1, sensors)
        windows = edges_to_points @ integrals

        # The baseline's part. Its integral at an edge is the baseline times the edge's distance from the log's start.
        before_start = edges - logged_edges  # (N, bins + 1), negative before the log and 0 within it
        weight_of_baseline = before_start @ edges_to_points.T  # (N, points)
        windows.addcmul_(weight_of_baseline[..., None], self.baseline)  # += weight * baseline, with no copy

        bins_per_step = bins / length  # 1 / bin_width
        return windows.mul_(bins_per_step[..., None])

    def raw_windows(self, window: int, points: int) -> Tensor:
        """Pick the readings at evenly spaced ages. Shape (N, points, sensors)."""
        length = window / self.stretch_factor
        ages = self._ages_before_end(length - 1, points)
        rows = self.scaled.rows_at(ages, self.first_rows, self.last_rows)
        return self.scaled.values[rows]

    def _ages_before_end(self, duration: Tensor, count: int) -> Tensor:
        """Return evenly spaced ages, from `duration` before the last row up to it. Shape (N, count)."""
        shares = torch.linspace(1, 0, count, dtype=torch.float64, device=self.scaled.device)
        return self.end - duration * shares
