"""Labelled windows, and the shuffled, noisy batches that a network is trained on."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors.settings import NetworkSettings
from rul_predictors.signals.windows import Inputs, InputShape

_NOISE_OFFSETS = 2048  # Drawing noise is slow, so each batch takes a random stretch of one table of it.


class Examples(NamedTuple):
    """N labelled windows.

    Attributes:
        inputs: What the network reads.
        labels: What it should give, as encoded by `Target`. float32, shape (N,).
        sensor_noise: The standard deviation of each sensor's own noise, in scaled units. Shape (sensors,).
    """

    inputs: Inputs
    labels: Tensor
    sensor_noise: np.ndarray


class Batch(NamedTuple):
    """B labelled windows, as the loss reads them.

    Batches travel *packed*, as one table with these parts side by side. One copy then gathers a batch, adds its noise,
    or hands it to a kernel.

    Attributes:
        windows: Shape (B, points, sensors).
        context: Shape (B, context).
        labels: Shape (B,).
    """

    windows: Tensor
    context: Tensor
    labels: Tensor

    @staticmethod
    def part_shapes(shape: InputShape) -> list[tuple[int, ...]]:
        """Give the shape of each part, for one window.

        Args:
            shape: The sizes of the network's inputs.

        Returns:
            The shapes, in the order of the attributes.
        """
        return [(shape.points, shape.sensors), (shape.context,), ()]

    def pack(self) -> Tensor:
        """Put the parts side by side.

        Returns:
            Shape (B, points * sensors + context + 1).
        """
        columns = [self.windows.flatten(1), self.context, self.labels[:, None]]
        return torch.cat(columns, dim=1)

    @classmethod
    def unpack(cls, packed: Tensor, shape: InputShape) -> Self:
        """Undo `pack`.

        Args:
            packed: The table.
            shape: The sizes of the network's inputs.

        Returns:
            Views of the table's parts.
        """
        widths = [math.prod(part) for part in cls.part_shapes(shape)]
        windows, context, labels = packed.split(widths, dim=1)
        return cls(
            windows=windows.unflatten(1, (shape.points, shape.sensors)),
            context=context,
            labels=labels[:, 0],
        )


def draw_batches(examples: Examples, settings: NetworkSettings, count: int, seed: int) -> Iterator[Tensor]:
    """Go through the examples in a new random order each epoch, adding noise to their inputs.

    Args:
        examples: What to train on.
        settings: The size of a batch, and of the noise.
        count: The number of batches.
        seed: Picks the order and the noise.

    Yields:
        Packed batches, on the examples' device.
    """
    inputs = examples.inputs
    table = Batch(inputs.windows, inputs.context, examples.labels).pack()
    size = settings.batch_size
    rng = np.random.default_rng(seed)

    standard_noise = _standard_noise(_NOISE_OFFSETS + size, table.shape[1])
    noise = (torch.from_numpy(standard_noise) * _noise_levels(examples, settings).pack()).to(table.device)
    noise_offsets = rng.integers(_NOISE_OFFSETS, size=count)

    epochs = math.ceil(count * size / len(table))
    shuffles = [rng.permutation(len(table)) for _ in range(epochs)]
    order = torch.as_tensor(np.concatenate(shuffles), device=table.device)

    for n, offset in enumerate(noise_offsets):
        batch = table.index_select(0, order[n * size : (n + 1) * size])
        batch += noise[offset : offset + size]
        yield batch


@lru_cache(2)
def _standard_noise(rows: int, columns: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((rows, columns), np.float32)


def _noise_levels(examples: Examples, settings: NetworkSettings) -> Batch:
    """Return the standard deviation of the noise on each value, as a batch of one window."""
    inputs = examples.inputs
    by_sensor = torch.as_tensor(settings.noise * examples.sensor_noise, dtype=torch.float32)
    levels = Inputs(
        windows=by_sensor.expand(1, inputs.shape.points, -1),
        age=torch.zeros(1, inputs.age.shape[1]),
        baseline=torch.full((1, inputs.baseline.shape[1]), float(settings.baseline_noise)),
        attributes=torch.full((1, inputs.attributes.shape[1]), float(settings.baseline_noise)),
        summaries=torch.zeros(1, inputs.summaries.shape[1]),
    )
    return Batch(windows=levels.windows, context=levels.context, labels=torch.zeros(1))
