"""`ScaledFleet`: a fleet's scaled readings on a device, ready to be averaged over any stretch of time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from rul_predictors import kernels
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.signals.cleaning import Readings
from rul_predictors.signals.scaling import Scaler
from rul_predictors.support.indexing import latest_marked

_PROBES = 8  # The rows that are compared to tell whether two units are the same one.


@dataclass(frozen=True)
class ScaledFleet:
    """A fleet's scaled readings on a device. Time is each unit's age, in sampling steps.

    Each reading holds from the time of the row before until its own, so a sensor is a step function of age. We keep
    that function's running integral. A mean over any stretch then takes two look-ups, however long the stretch is and
    however unevenly it was sampled.

    Attributes:
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        unit_of_row: Each row's unit. Shape (rows,).
        life: The training units' median life, in sampling steps.
        values: The scaled readings, as networks and DTW read them. Shape (rows, sensors).
        ages: Shape (rows,).
        age_shifts: What to add to each row's age so that all the units lie one after another in time. Shape (rows,).
        timeline: `ages + age_shifts`. It only rises, so one binary search serves all the units. Shape (rows,).
        intercepts: While row r's reading holds, the integral up to age t is `intercepts[r] + t * values[r]`. Shape
            (rows, sensors).
        attributes: Each unit's attributes, as numbers. Shape (units, attribute values).
        linear_values: The cleaned readings after `Scaler.soften`, or None if they are not known.
    """

    offsets: np.ndarray
    unit_of_row: np.ndarray
    life: float
    values: Tensor
    ages: Tensor
    age_shifts: Tensor
    timeline: Tensor
    intercepts: Tensor
    attributes: Tensor
    linear_values: np.ndarray | None = None

    @classmethod
    def of(cls, fleet: Fleet, scaler: Scaler, device: torch.device, readings: Readings | None = None) -> Self:
        """Scale a fleet.

        Args:
            fleet: Any units with the training fleet's columns.
            scaler: What was learnt from the training units.
            device: Where the tensors go.
            readings: `scaler.clean(fleet)`, if that is already at hand.

        Returns:
            The scaled fleet, with the same rows.
        """
        cleaned = (readings or scaler.clean(fleet)).cleaned
        scaled = cls.from_arrays(
            values=scaler.normal_scores(cleaned),
            ages=scaler.ages(fleet),
            offsets=fleet.offsets,
            life=scaler.life,
            device=device,
        )
        attributes = torch.as_tensor(scaler.attributes.encode(fleet), device=device)
        return replace(scaled, attributes=attributes, linear_values=scaler.soften(cleaned))

    @classmethod
    def from_arrays(
        cls, values: np.ndarray, ages: np.ndarray, offsets: np.ndarray, life: float, device: torch.device
    ) -> Self:
        """Prepare readings that are already scaled.

        Args:
            values: float32, shape (rows, sensors).
            ages: In sampling steps, rising within each unit. Shape (rows,).
            offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
            life: The training units' median life, in sampling steps.
            device: Where the tensors go.

        Returns:
            The scaled fleet, which has no attributes.
        """
        lengths = np.diff(offsets)
        unit_of_row = np.repeat(np.arange(len(lengths)), lengths)
        age_shifts = _age_shifts(ages, offsets)[unit_of_row]

        def on_device(array: np.ndarray) -> Tensor:
            return torch.as_tensor(np.ascontiguousarray(array), device=device)

        return cls(
            offsets=offsets,
            unit_of_row=unit_of_row,
            life=life,
            values=on_device(values),
            ages=on_device(ages),
            age_shifts=on_device(age_shifts),
            timeline=on_device(ages + age_shifts),
            intercepts=on_device(kernels.integral_intercepts(values, ages, offsets)),
            attributes=on_device(np.empty((len(lengths), 0), np.float32)),
        )

    @property
    def device(self) -> torch.device:
        """Where the tensors are."""
        return self.values.device

    @property
    def n_sensors(self) -> int:
        """The number of sensors."""
        return self.values.shape[1]

    @property
    def n_attribute_values(self) -> int:
        """The numbers that stand for a unit's attributes."""
        return self.attributes.shape[1]

    @property
    def last_rows(self) -> np.ndarray:
        """Each unit's last row. Shape (units,)."""
        return self.offsets[1:] - 1

    @cached_property
    def linear(self) -> Self:
        """The same fleet without normal scores, so that an even rate of wear is a straight line. Summaries read it."""
        assert self.linear_values is not None, "only ScaledFleet.of() keeps the linear values"
        linear = self.from_arrays(self.linear_values, self.ages.cpu().numpy(), self.offsets, self.life, self.device)
        return replace(linear, attributes=self.attributes)

    def ages_at(self, rows: np.ndarray) -> np.ndarray:
        """Look up the ages at some rows.

        Args:
            rows: Any shape.

        Returns:
            The same shape, in sampling steps.
        """
        return self.ages[torch.as_tensor(rows, device=self.device)].cpu().numpy()

    def first_rows_of(self, rows: np.ndarray) -> np.ndarray:
        """Find where the units of some rows begin.

        Args:
            rows: Shape (N,).

        Returns:
            The first row of each one's unit. Shape (N,).
        """
        return self.offsets[self.unit_of_row[rows]]

    def latest_rows(self, rows: np.ndarray, count: int) -> np.ndarray:
        """List some rows with those just before them. A unit's first row stands in for any earlier one.

        Args:
            rows: Shape (N,).
            count: How many to list for each.

        Returns:
            Shape (N, count).
        """
        return np.maximum(rows[:, None] - np.arange(count), self.first_rows_of(rows)[:, None])

    def latest_two(self, values: np.ndarray, counts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Look up each sensor's latest two readings that count. Where it has only one, that is given twice.

        Args:
            values: Shape (all rows, sensors).
            counts: Whether each counts. Shape (all rows, sensors).
            rows: The rows to look back from. Shape (N,).

        Returns:
            Shape (N, 2, sensors), with NaN where it has none.
        """
        own_rows = self.latest_rows(rows, 2)
        found = values[own_rows]
        first_rows = self.first_rows_of(rows)
        for sensor in np.flatnonzero(~counts[own_rows].all(axis=(0, 1))):
            latest = latest_marked(counts[:, sensor])
            last = latest[rows]
            before = latest[np.maximum(last - 1, 0)]
            pairs = np.column_stack([last, np.where(before >= first_rows, before, last)])
            found[:, :, sensor] = np.where(pairs >= first_rows[:, None], values[pairs, sensor], np.nan)
        return found

    def rows_at(self, ages: Tensor, first_rows: Tensor, last_rows: Tensor) -> Tensor:
        """Find the rows whose readings hold at given ages, in N stretches of history.

        Args:
            ages: In sampling steps. Shape (N, ages).
            first_rows: Each stretch's first row, which also serves for any earlier age. Shape (N,).
            last_rows: Each stretch's last row, in the same unit. No later row is ever given. Shape (N,).

        Returns:
            Shape (N, ages).
        """
        # A row's own age must find that row and not the next, even after rounding.
        times = ages + self.age_shifts[last_rows, None] - 1e-6
        if self.device.type == "cpu":
            arrays = (tensor.numpy() for tensor in (self.timeline, times, first_rows, last_rows))
            return torch.from_numpy(kernels.find_rows(*arrays))
        rows = torch.searchsorted(self.timeline, times)
        return rows.clamp(first_rows[:, None], last_rows[:, None])

    def integral(self, ages: Tensor, first_rows: Tensor, last_rows: Tensor) -> Tensor:
        """Integrate each sensor over time, from the start of a unit's log up to given ages.

        Args:
            ages: In sampling steps. Shape (N, ages).
            first_rows: As for `rows_at`. Shape (N,).
            last_rows: As for `rows_at`. Shape (N,).

        Returns:
            float64, shape (N, ages, sensors).
        """
        rows = self.rows_at(ages, first_rows, last_rows).flatten()
        integrals = self.intercepts.index_select(0, rows)
        integrals.addcmul_(self.values.index_select(0, rows), ages.reshape(-1, 1))  # += values * ages, with no copy
        return integrals.unflatten(0, ages.shape)


def _age_shifts(ages: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return a whole number for each unit, which moves its ages past the shifted ages of all the units before it."""
    first_ages = ages[offsets[:-1]]
    last_ages = ages[offsets[1:] - 1]
    room = last_ages - first_ages + 2  # Its log, the step before its first row, and a step for rounding the shift up.
    ends = np.cumsum(room + 1)  # One more step lies between each two units.
    starts = ends - room
    return np.ceil(starts - first_ages)


class KnownUnits(NamedTuple):
    """The training units' readings, by which one of them is known when it comes again.

    Attributes:
        values: As in `ScaledFleet`. Shape (rows, sensors).
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        groups: Each unit's machine, as in `Fleet.groups`. Shape (units,).
    """

    values: np.ndarray
    offsets: np.ndarray
    groups: np.ndarray

    def groups_of(self, other: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        """Find which training machines some other units really are.

        Args:
            other: Any units, under the same scaler.
            rows: The last known row of each unit to look for. Shape (N,).

        Returns:
            Each one's machine, or -1. Shape (N,).
        """
        duplicates = duplicate_units(self, other, rows)
        return np.where(duplicates >= 0, self.groups[duplicates], duplicates)


def duplicate_units(training: KnownUnits, other: ScaledFleet, rows: np.ndarray) -> np.ndarray:
    """Find which units of another fleet are really training units.

    Names cannot tell, since another file may number its units afresh. We compare the readings that both have.

    Args:
        training: The training units.
        other: Any units, under the same scaler.
        rows: The last known row of each unit of `other` to look for. Shape (N,).

    Returns:
        For each of them, the training unit that is the same one, or -1. Shape (N,).
    """
    training_values = training.values
    other_values = other.values.cpu().numpy()
    training_lengths = np.diff(training.offsets)

    units_by_first_reading = defaultdict(list)
    for unit, first_row in enumerate(training.offsets[:-1]):
        units_by_first_reading[training_values[first_row].tobytes()].append(unit)

    duplicates = np.full(len(rows), -1)
    for n, (first_row, last_row) in enumerate(zip(other.first_rows_of(rows), rows, strict=True)):
        first_reading = other_values[first_row].tobytes()
        if first_reading not in units_by_first_reading:
            continue
        suspects = np.array(units_by_first_reading[first_reading])
        last_shared = np.minimum(training_lengths[suspects] - 1, last_row - first_row)
        probes = np.linspace(0, last_shared, _PROBES).astype(int)  # (probes, suspects)
        equal = training_values[training.offsets[suspects] + probes] == other_values[first_row + probes]
        same_unit = equal.all(axis=(0, 2))
        if same_unit.any():
            duplicates[n] = suspects[same_unit.argmax()]
    return duplicates
