"""Operating conditions, found from the settings columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet

type Levels = list[str] | list[list[float]]
"""The levels of a discrete setting: its distinct texts, or the [low, high] of each cluster of its numbers."""

MAX_LEVELS = 32
_MIN_EXPLAINED = 0.1  # A setting counts if it explains this share of some sensor's variance.


def find_levels(column: pd.Series) -> Levels | None:
    """Find the few levels that a setting switches between.

    Args:
        column: The setting's value on each row.

    Returns:
        Its levels, or None if it is continuous or has more than `MAX_LEVELS`.
    """
    values = np.sort(column.dropna().unique())
    if not pd.api.types.is_numeric_dtype(column):
        return [str(value) for value in values] if len(values) <= MAX_LEVELS else None
    if len(values) < 2:
        return [[float(value), float(value)] for value in values]

    # A new cluster begins after each wide gap between the sorted values.
    wide_gap = (values[-1] - values[0]) / (2 * MAX_LEVELS)
    before_gaps = np.flatnonzero(np.diff(values) > wide_gap)
    if not 0 < len(before_gaps) < MAX_LEVELS:
        return None
    lows = values[np.append(0, before_gaps + 1)]
    highs = values[np.append(before_gaps, -1)]

    # Clusters that are wider than the gaps between them are not levels.
    narrowest_gap = np.min(lows[1:] - highs[:-1])
    if (highs - lows).max() > narrowest_gap:
        return None
    margin = narrowest_gap / 4  # Units in service may stray a little beyond what training saw.
    return np.column_stack([lows - margin, highs + margin]).tolist()


def level_codes(column: pd.Series, levels: Levels) -> np.ndarray:
    """Find the level of each value of a setting.

    Args:
        column: The setting's value on each row.
        levels: From `find_levels`.

    Returns:
        Each row's position in `levels`, or -1 if it is in none. Shape (rows,).
    """
    if isinstance(levels[0], str):
        return pd.Index(levels).get_indexer(column.astype(str))
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    lows, highs = np.transpose(levels)
    codes = np.searchsorted(lows, values, side="right") - 1
    return np.where(values <= highs[codes], codes, -1)


def explained_variance(readings: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """Measure how much of each column's variance lies between groups of rows (the adjusted R² of the groups' means).

    Args:
        readings: Shape (rows, columns).
        groups: Each row's group. Shape (rows,).

    Returns:
        A share of at most 1 for each column that varies. Constant columns are left out.
    """
    groups, distinct = pd.factorize(groups)
    shares = []
    for _, column in readings.items():
        values, own_groups = column.to_numpy(float), groups
        if column.hasnans:
            values, own_groups = values[column.notna()], groups[column.notna()]
        if len(values) == 0 or np.ptp(values) == 0:
            continue
        deviations = values - values.mean()
        total = np.einsum("i,i", deviations, deviations)
        counts = np.maximum(np.bincount(own_groups), 1)
        within = total - (np.bincount(own_groups, weights=deviations) ** 2 / counts).sum()
        degrees_of_freedom = len(values) - len(distinct)
        shares.append(1 - (within / degrees_of_freedom) / (total / (len(values) - 1)) if degrees_of_freedom > 0 else 0)
    return np.array(shares)


@dataclass(frozen=True)
class Conditions:
    """The settings that move the sensors. Each combination of the discrete settings' levels is one *condition*.

    Attributes:
        levels: The levels of each discrete setting, by name.
        combinations: For each condition that training saw, the level code of each discrete setting. A fleet with no
            discrete setting has one condition, whose list is empty.
        continuous: The mean, standard deviation, lowest and highest value of each continuous setting, by name.
    """

    levels: dict[str, Levels]
    combinations: list[list[int]]
    continuous: dict[str, list[float]]

    @classmethod
    def fit(cls, fleet: Fleet, readings: pd.DataFrame) -> Self:
        """Find which of a fleet's settings matter, and the conditions that they make.

        Args:
            fleet: The training units.
            readings: Their sensors. Shape (rows, sensors).

        Returns:
            The conditions.
        """
        settings = _filled_settings(fleet, list(fleet.settings))

        discrete = {}
        # The first column puts all the rows in one group, for a fleet with no discrete setting.
        code_columns = [np.zeros(len(readings), int)]
        for name, column in settings.items():
            levels = find_levels(column)
            if not levels:
                continue
            codes = level_codes(column, levels)
            if explained_variance(readings, codes).max(initial=0) > _MIN_EXPLAINED:
                discrete[name] = levels
                code_columns.append(codes)

        # A continuous setting must explain some of what the discrete ones leave.
        others = settings.drop(columns=list(discrete))
        continuous = {}
        if others.shape[1] > 0:
            residuals = readings - readings.groupby(code_columns).transform("mean")
            for name, column in others.items():
                if _moves_a_sensor(column, residuals):
                    continuous[name] = column.agg(["mean", "std", "min", "max"]).tolist()

        seen = pd.DataFrame(np.column_stack(code_columns)).drop_duplicates().to_numpy()
        complete = (seen >= 0).all(axis=1)
        combinations = sorted(seen[complete, 1:].tolist())
        return cls(levels=discrete, combinations=combinations, continuous=continuous)

    @property
    def columns(self) -> list[str]:
        """The settings that a fleet must have, for `assign`."""
        return [*self.levels, *self.continuous]

    def assign(self, fleet: Fleet) -> tuple[np.ndarray, np.ndarray]:
        """Find the operating condition of each of a fleet's rows.

        Args:
            fleet: Any units that have the settings in `columns`.

        Returns:
            Each row's position in `combinations`, shape (rows,), which is -1 until its unit has logged its settings.
            Then the continuous settings, in standard deviations from their means, shape (rows, continuous settings).

        Raises:
            InputError: If a row is in a condition that training never saw.
        """
        condition, continuous, unseen = self._place(fleet)
        if unseen.any():
            raise InputError(f"{fleet.name}: {next(iter(self.find_unseen(fleet).values()))}")
        return condition, continuous

    def find_unseen(self, fleet: Fleet) -> dict[int, str]:
        """Find the units that ran in a condition that training never saw.

        Args:
            fleet: Any units that have the settings in `columns`.

        Returns:
            What was seen of each, by its position.
        """
        rows = np.flatnonzero(self._place(fleet)[2])
        units, firsts, counts = np.unique(fleet.unit_of_row[rows], return_index=True, return_counts=True)
        settings = _filled_settings(fleet, self.columns if len(rows) else [])
        faults = {}
        for unit, row, count in zip(units, rows[firsts], counts, strict=True):
            described = ", ".join(f"{name} = {value}" for name, value in settings.iloc[row].items())
            faults[int(unit)] = (
                f"unit {fleet.units[unit]!r} at time {fleet.time[row]:g} is in an operating condition never seen in "
                f"training ({described}). Remove such rows ({count} in all), or fit on units that ran in that condition"
            )
        return faults

    def _place(self, fleet: Fleet) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what `assign` does, and whether each row is in a condition that training never saw."""
        settings = _filled_settings(fleet, self.columns)

        condition = np.zeros(len(settings), int)
        if self.levels:
            codes = [level_codes(settings[name], levels) for name, levels in self.levels.items()]
            possible = [range(len(levels)) for levels in self.levels.values()]
            known = pd.MultiIndex(levels=possible, codes=np.transpose(self.combinations))
            condition = known.get_indexer(pd.MultiIndex(levels=possible, codes=codes))
        logged = settings[list(self.levels)].notna().all(axis=1).to_numpy()
        unseen = logged & (condition < 0)

        continuous = np.zeros((len(settings), len(self.continuous)))
        for n, (name, (mean, spread, low, high)) in enumerate(self.continuous.items()):
            values = settings[name].to_numpy(float)
            continuous[:, n] = np.nan_to_num((values - mean) / spread)
            # We extrapolate by at most the width of the training range.
            unseen |= (values < 2 * low - high) | (values > 2 * high - low)
        return condition, continuous, unseen


def _filled_settings(fleet: Fleet, names: list[str]) -> pd.DataFrame:
    """Return these settings, with each gap filled by the unit's last logged value."""
    settings = fleet.table[names]
    return settings.groupby(fleet.unit_of_row).ffill() if settings.isna().any(axis=None) else settings


def _moves_a_sensor(setting: pd.Series, readings: pd.DataFrame) -> bool:
    """Tell whether some sensor follows a numeric setting along a straight line."""
    if not pd.api.types.is_numeric_dtype(setting) or setting.nunique() <= 1:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):  # A constant sensor has no correlation.
        correlations = readings.corrwith(setting)
    return bool(correlations.pow(2).max() > _MIN_EXPLAINED)
