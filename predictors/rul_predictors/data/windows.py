"""Causal windows of any length, at a cost that does not depend on the length.

Each reading stands for the time since the one before. A window is cut into equal bins, whose means
come from running integrals, and FAR turns the bins into points. Uneven sampling and gaps need nothing
more. Time before a unit's first row is filled with its baseline: the mean of its first readings.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors.data.far import far_matrix
from rul_predictors.data.fleet import Fleet
from rul_predictors.data.scaling import Scaler
from rul_predictors.runtime import chunks, in_threads
from rul_predictors.settings import Recipe

BINS_PER_POINT = 3
BASELINE_SHARE = 0.1  # of the median life


class Inputs(NamedTuple):
    windows: Tensor  # (N, points, sensors)
    context: Tensor  # (N, context)


def input_shape(recipe: Recipe, sensors: int, window: int) -> tuple[int, int, int]:
    """What a network is built for: sensors, points and context values."""
    return sensors, recipe.points or window, 2 * recipe.age + sensors * recipe.baseline


@dataclass(frozen=True)
class Series:
    """A scaled fleet on a device. Time is each unit's age, in steps."""

    offsets: np.ndarray
    unit_of_row: np.ndarray
    life: float
    values: Tensor  # (rows, sensors)
    ages: Tensor
    shifts: Tensor  # added to a row's age, puts all the units on one rising axis
    axis: Tensor
    intercepts: Tensor  # the integral up to a time t within row r's reach is intercepts[r] + t * values[r]
    scaled: np.ndarray | None = None  # `values` before they became normal scores

    @classmethod
    def of(cls, fleet: Fleet, scaler: Scaler, device: torch.device) -> Self:
        scaled = scaler.values(fleet)
        series = cls.from_arrays(scaler.scores(scaled), scaler.ages(fleet), fleet.offsets, scaler.life, device)
        return replace(series, scaled=scaled)

    @classmethod
    def from_arrays(
        cls, values: np.ndarray, ages: np.ndarray, offsets: np.ndarray, life: float, device: torch.device
    ) -> Self:
        unit, starts = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), offsets[:-1]
        durations = np.diff(ages, prepend=0)
        durations[starts] = 1
        integral = values * durations[:, None]
        for part in np.split(integral, starts[1:]):
            np.cumsum(part, 0, out=part)
        integral -= values * ages[:, None]
        spans = ages[offsets[1:] - 1] - ages[starts] + 2
        shifts = np.ceil(np.cumsum(spans + 1) - spans - ages[starts])[unit]
        arrays = values, ages, shifts, ages + shifts, integral
        tensors: Any = (torch.as_tensor(np.ascontiguousarray(a), device=device) for a in arrays)
        return cls(offsets, unit, life, *tensors)

    @property
    def device(self) -> torch.device:
        return self.values.device

    @cached_property
    def linear(self) -> Self:
        """The same fleet on its sensors' own, linear scales."""
        assert self.scaled is not None
        return self.from_arrays(self.scaled, self.ages.cpu().numpy(), self.offsets, self.life, self.device)

    def twins(self, other: Self, rows: np.ndarray) -> np.ndarray:
        """For the unit of `other` at each of `rows`, the unit here that is the same one, or -1.

        Names can't tell, since another file may number its units afresh; the readings that both have can.
        """
        ours, theirs, by_opening = self.values.cpu().numpy(), other.values.cpu().numpy(), defaultdict(list)
        for unit, first in enumerate(self.offsets[:-1]):
            by_opening[ours[first].tobytes()].append(unit)
        found, lengths = np.full(len(rows), -1), np.diff(self.offsets)
        for n, (first, last) in enumerate(zip(other.offsets[other.unit_of_row[rows]], rows, strict=True)):
            if len(units := np.array(by_opening[theirs[first].tobytes()], int)):
                probes = np.linspace(0, np.minimum(lengths[units] - 1, last - first), 8).astype(int)
                same = (ours[self.offsets[units] + probes] == theirs[first + probes]).all((0, 2))
                found[n] = units[same.argmax()] if same.any() else -1
        return found

    def inputs(
        self,
        rows: np.ndarray,
        window: int,
        recipe: Recipe,
        stretch: np.ndarray | None = None,
        first: np.ndarray | None = None,
    ) -> Inputs:
        """The windows of `window` steps that end at `rows`.

        `stretch` reads each unit as if it had lived that many times as long; `first` hides its earlier rows.
        """
        sensors, points, context = input_shape(recipe, self.values.shape[1], window)
        first = self.offsets[self.unit_of_row[rows]] if first is None else first
        stretch = np.ones(len(rows)) if stretch is None else stretch
        places = [torch.as_tensor(a, device=self.device) for a in (rows, first, stretch)]
        out = Inputs(self.values.new_empty(len(rows), points, sensors), self.values.new_empty(len(rows), context))

        def fill(part: slice) -> None:
            last, start, factor = (a[part] for a in places)
            out.windows[part], out.context[part] = self._cut(last, start, factor[:, None], window, recipe)

        on_cpu = self.device.type == "cpu"
        in_threads(fill, chunks(len(rows), max(1, (2**17 if on_cpu else 2**24) // (points * sensors))), on_cpu)
        return out

    def _row_at(self, times: Tensor, first: Tensor, last: Tensor) -> Tensor:
        rows = torch.searchsorted(self.axis, times + self.shifts[last, None] - 1e-6)
        return rows.clamp(first[:, None], last[:, None])

    def _integral(self, times: Tensor, first: Tensor, last: Tensor) -> Tensor:
        rows = self._row_at(times, first, last).flatten()
        total = self.intercepts.index_select(0, rows).addcmul_(self.values.index_select(0, rows), times.reshape(-1, 1))
        return total.unflatten(0, times.shape)

    def _cut(self, last: Tensor, first: Tensor, stretch: Tensor, window: int, recipe: Recipe) -> tuple[Tensor, Tensor]:
        end, start, length = self.ages[last, None], self.ages[first, None] - 1, window / stretch
        early = torch.minimum(end, start + (BASELINE_SHARE * self.life / stretch).clamp(min=1))
        baseline = self._integral(torch.cat([start, early], 1), first, last).diff(dim=1) / (early - start)[..., None]
        points = recipe.points or window
        if recipe.smooth:
            bins = BINS_PER_POINT * points if recipe.points else window
            edges = end - length * torch.linspace(1, 0, bins + 1, dtype=torch.float64, device=self.device)
            matrix = torch.as_tensor(far_matrix(bins, points) @ np.diff(np.eye(bins + 1), axis=0), device=self.device)
            within = torch.maximum(edges, start)
            windows = matrix @ self._integral(within, first, last)
            windows.addcmul_(((edges - within) @ matrix.T)[..., None], baseline).mul_((bins / length)[..., None])
        else:
            times = end - (length - 1) * torch.linspace(1, 0, points, dtype=torch.float64, device=self.device)
            windows = self.values[self._row_at(times, first, last)]
        context = [end[:, :0]]
        if recipe.age:  # the unit's age, and how much of it passed before its log began
            context += [2 * end * stretch / self.life - 1, 2 * start * stretch / self.life]
        if recipe.baseline:
            context.append(baseline[:, 0])
        return windows.float(), torch.cat(context, 1).float()
