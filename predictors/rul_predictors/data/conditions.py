"""Operating conditions, found from the settings columns."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from rul_predictors.data.fleet import Fleet
from rul_predictors.errors import InputError

MAX_LEVELS = 32


def find_levels(column: pd.Series) -> list[Any] | None:
    """A setting's distinct texts, or the [low, high] of each tight cluster of numbers. None if it is continuous."""
    values = np.sort(column.dropna().unique())
    if not pd.api.types.is_numeric_dtype(column):
        return [str(v) for v in values] if len(values) <= MAX_LEVELS else None
    if len(values) < 2:
        return [[float(v)] * 2 for v in values]
    breaks = np.flatnonzero(np.diff(values) > (values[-1] - values[0]) / (2 * MAX_LEVELS))
    low, high = values[np.append(0, breaks + 1)], values[np.append(breaks, -1)]
    if not 0 < len(breaks) < MAX_LEVELS or (high - low).max() > (margin := np.min(low[1:] - high[:-1])):
        return None
    return np.column_stack([low - margin / 4, high + margin / 4]).tolist()


def level_codes(column: pd.Series, levels: list[Any]) -> np.ndarray:
    """Each value's level, or -1."""
    if isinstance(levels[0], str):
        return pd.Index(levels).get_indexer(column.astype(str))
    values, (low, high) = pd.to_numeric(column, errors="coerce").to_numpy(float), np.transpose(levels)
    codes = np.searchsorted(low, values, "right") - 1
    return np.where(values <= high[codes], codes, -1)


def explained(values: pd.DataFrame, groups: np.ndarray) -> np.ndarray:
    """For each column that varies, the share of its variance that the groups' means account for."""
    values = values.loc[:, values.max() > values.min()]
    within = ((values - values.groupby(groups).transform("mean")) ** 2).sum()
    return np.nan_to_num((1 - within / (values.count() - len(np.unique(groups))) / values.var()).to_numpy())


def _filled(fleet: Fleet, name: str) -> pd.Series:
    return fleet.table[name].groupby(fleet.unit_of_row).ffill()


@dataclass(frozen=True)
class Conditions:
    """The settings that move the sensors. Each combination of the discrete ones' levels is one condition."""

    levels: dict[str, list[Any]]
    combinations: list[list[int]]
    continuous: dict[str, list[float]]  # each one's mean, spread, lowest and highest value

    @classmethod
    def fit(cls, fleet: Fleet, values: pd.DataFrame) -> Self:
        """`values` are the sensors. A setting counts if it explains a tenth of one of them."""
        levels, continuous, codes = {}, {}, [np.zeros(len(values), int)]
        for name in fleet.settings:
            column = _filled(fleet, name)
            found = find_levels(column)
            if found and explained(values, code := level_codes(column, found)).max(initial=0) > 0.1:
                levels[name] = found
                codes.append(code)
        table = pd.DataFrame(np.column_stack(codes))
        residual = values - values.groupby([table[c] for c in table]).transform("mean")
        for name in fleet.settings:
            column = _filled(fleet, name)
            if name not in levels and pd.api.types.is_numeric_dtype(column) and column.nunique() > 1:
                with np.errstate(invalid="ignore", divide="ignore"):
                    if residual.corrwith(column).pow(2).max() > 0.1:
                        continuous[name] = column.agg(["mean", "std", "min", "max"]).tolist()
        seen = table[(table >= 0).all(axis=1)].drop_duplicates().to_numpy()[:, 1:]
        return cls(levels, sorted(seen.tolist()), continuous)

    @property
    def columns(self) -> list[str]:
        return [*self.levels, *self.continuous]

    def assign(self, fleet: Fleet) -> tuple[np.ndarray, np.ndarray]:
        """Each row's condition (-1 while its unit has logged none), and the continuous settings in standard units."""
        settings = pd.DataFrame({name: _filled(fleet, name) for name in self.columns}, index=fleet.table.index)
        condition = np.zeros(len(settings), int)
        if self.levels:
            codes = [level_codes(settings[name], levels) for name, levels in self.levels.items()]
            condition = pd.MultiIndex.from_tuples(self.combinations).get_indexer(pd.MultiIndex.from_arrays(codes))
        unseen = (condition < 0) & settings[list(self.levels)].notna().all(axis=1).to_numpy()
        drivers = np.zeros((len(settings), len(self.continuous)))
        for n, (name, (mean, spread, low, high)) in enumerate(self.continuous.items()):
            values = settings[name].to_numpy(float)
            unseen |= (values < 2 * low - high) | (values > 2 * high - low)
            drivers[:, n] = np.nan_to_num((values - mean) / spread)
        if unseen.any():
            row = int(unseen.argmax())
            described = ", ".join(f"{name} = {value}" for name, value in settings.iloc[row].items())
            raise InputError(
                f"{fleet.name}: unit {fleet.units[fleet.unit_of_row[row]]!r} at time {fleet.time[row]:g} is in an "
                f"operating condition never seen in training ({described}). Remove such rows ({unseen.sum()} in "
                "all), or fit on units that ran in that condition"
            )
        return condition, drivers
