"""*Summaries*: a unit's history up to some row as one line of numbers, for the members that read no window."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import cut_windows

DRIFT_AND_LEVEL = [1, 2]  # Where `summarise_sensors` puts the drift, and the level over the shortest span.
_SPANS = (0.05, 0.15, 0.3, 0.5)  # The lengths of the trailing windows, as shares of the median life.
_RATE_HEAD_START = 0.2  # In median lives. It is added to the age, so that a new unit's rate of drift is not all noise.
_MOST_COPIES = 5
_MAX_DEVIATIONS = 3


def summarise(
    scaled: ScaledFleet,
    rows: np.ndarray,
    settings: InputSettings,
    stretch_factor: np.ndarray | None = None,
    first_rows: np.ndarray | None = None,
) -> np.ndarray:
    """Sum up units at given rows, from those rows and earlier ones alone.

    Stored trees name their features by position, so any change to the features needs a new model format.

    Args:
        scaled: The units.
        rows: Shape (N,).
        settings: Whether to smooth, and whether to read age.
        stretch_factor: Reads each row's unit as if it had lived this many times as long. Shape (N,).
        first_rows: Reads each row's unit as if its log began at this row. Shape (N,).

    Returns:
        The unit's age, then `summarise_sensors`, and then its attributes. float32, shape (N, features).
    """
    age, by_sensor = summarise_sensors(scaled, rows, settings, stretch_factor, first_rows)
    by_sensor = by_sensor.reshape(len(rows), -1)
    attributes = scaled.attributes.cpu().numpy()[scaled.unit_of_row[rows]]
    return np.hstack([age, by_sensor, repeat_among(attributes, by_sensor)])


def summarise_sensors(
    scaled: ScaledFleet,
    rows: np.ndarray,
    settings: InputSettings,
    stretch_factor: np.ndarray | None = None,
    first_rows: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Sum up each sensor apart.

    The figures are its baseline and its drift from that; its level and trend over several spans; its drift for each
    unit of age; its level and slope over the latter half of the log; its slope over all of it; and its latest reading.

    Args:
        scaled: As for `summarise`.
        rows: As for `summarise`.
        settings: As for `summarise`.
        stretch_factor: As for `summarise`.
        first_rows: As for `summarise`.

    Returns:
        `Inputs.age`, and the figures. float32, shape (N, figures, sensors).
    """
    linear = scaled.linear
    stretch_factor = np.ones(len(rows)) if stretch_factor is None else stretch_factor
    first_rows = scaled.first_rows_of(rows) if first_rows is None else first_rows
    four_points = replace(settings, points=4, baseline=True)

    by_span = []
    for span in _SPANS:
        window = max(2, round(span * scaled.life))
        by_span.append(cut_windows(linear, rows, window, four_points, stretch_factor, first_rows))
    shortest = by_span[0]
    drift = shortest.windows.mean(dim=1) - shortest.baseline
    figures = [shortest.baseline, drift]
    for inputs in by_span:
        figures += [inputs.windows.mean(dim=1), _trend(inputs.windows)]
    if settings.age:
        ages = np.maximum(scaled.ages_at(rows), 0) * stretch_factor / scaled.life
        figures.append(drift / (_column(ages, drift) + _RATE_HEAD_START))

    # `cut_windows` takes one length, but divides it by each window's stretch factor. So each has a length of its own.
    logged = scaled.ages_at(rows) - scaled.ages_at(first_rows) + 1
    lengths = [np.maximum(logged / 2, np.minimum(logged, 2)), logged]
    latter_half, whole = (cut_windows(linear, rows, 1, four_points, 1 / n, first_rows).windows for n in lengths)
    in_lives = _column(logged * stretch_factor / scaled.life, drift)
    figures += [
        latter_half.mean(dim=1) + _trend(latter_half),
        _trend(latter_half) / (in_lives + _SPANS[0]),
        _trend(whole) / (in_lives + _SPANS[0]),
        linear.values[rows],
    ]

    # Rounding keeps the last bits of a sum from deciding which side of a tree's split a row falls on.
    return shortest.age.cpu().numpy().round(4), torch.stack(figures, dim=1).cpu().numpy().round(4)


def _trend(windows: Tensor) -> Tensor:
    """Return the mean of the later half of four points, less that of the earlier half. Shape (N, sensors)."""
    return windows[:, 2:].mean(dim=1) - windows[:, :2].mean(dim=1)


def _column(values: np.ndarray, like: Tensor) -> Tensor:
    return torch.as_tensor(values[:, None], dtype=like.dtype, device=like.device)


def repeat_among(few: np.ndarray, many: np.ndarray) -> np.ndarray:
    """Copy a few features, so that they are not lost among many when a tree draws some at random.

    Args:
        few: Shape (N, few features).
        many: Shape (N, many features).

    Returns:
        One to five copies of `few`, side by side.
    """
    copies = many.shape[1] // (8 * max(few.shape[1], 1))
    return np.tile(few, min(max(copies, 1), _MOST_COPIES))


@dataclass(frozen=True)
class SummaryScaling:
    """Puts all the summaries on one scale, for networks and the Gaussian process. Each array has shape (features,).

    Attributes:
        mean: Each feature's mean in training.
        spread: Its standard deviation.
        low: Its lowest value. A feature is held within its range, beyond which the members know nothing.
        high: Its highest.
    """

    mean: np.ndarray
    spread: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, summaries: np.ndarray) -> Self:
        """Learn the scaling.

        Args:
            summaries: Of the training units. Shape (rows, features).

        Returns:
            The scaling.
        """
        return cls(
            mean=summaries.mean(axis=0),
            spread=summaries.std(axis=0) + 1e-3,
            low=summaries.min(axis=0),
            high=summaries.max(axis=0),
        )

    def apply(self, summaries: np.ndarray) -> np.ndarray:
        """Standardise summaries.

        Args:
            summaries: Shape (N, features).

        Returns:
            The same shape, from -3 to 3.
        """
        deviations = (summaries.clip(self.low, self.high) - self.mean) / self.spread
        return deviations.clip(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
