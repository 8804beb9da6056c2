"""From a unit's attributes, such as its model or its load, to numbers that networks and trees read."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet

MAX_CATEGORIES = 32  # Of one attribute. The rarer ones are taken as unknown.
_MARGIN = 0.1  # A number may pass the training range by this share of its width, and still count as seen.


@dataclass(frozen=True)
class AttributeCoding:
    """How attributes become numbers. An unknown value gives 0, which is the mean of the training units.

    A number is scaled to a standard deviation of 1. Text has a column for each category: 1 or 0, less its share.

    Attributes:
        numbers: The mean, standard deviation, lowest and highest value of each numeric attribute, by name.
        categories: For each attribute that holds text, the share of the training units in each category.
    """

    numbers: dict[str, list[float]] = field(default_factory=dict)
    categories: dict[str, dict[str, float]] = field(default_factory=dict)

    @classmethod
    def fit(cls, fleet: Fleet) -> Self:
        """Learn the coding.

        Args:
            fleet: The training units.

        Returns:
            The coding of the attributes that differ between them.
        """
        numbers = {}
        categories = {}
        for name, values in _by_unit(fleet, list(fleet.attributes)).items():
            if values.nunique(dropna=False) < 2 or values.isna().all():
                continue
            if values.dtype != float:
                shares = values.value_counts().sort_index().nlargest(MAX_CATEGORIES) / len(values)
                categories[name] = {str(category): float(share) for category, share in shares.items()}
            elif values.nunique() > 1:
                numbers[name] = values.agg(["mean", "std", "min", "max"]).tolist()
        return cls(numbers=numbers, categories=categories)

    @property
    def columns(self) -> list[str]:
        """The attributes that a fleet must have, for `encode`."""
        return [*self.numbers, *self.categories]

    @property
    def width(self) -> int:
        """The values that `encode` gives for each unit."""
        return len(self.numbers) + sum(len(shares) for shares in self.categories.values())

    def encode(self, fleet: Fleet) -> np.ndarray:
        """Turn each unit's attributes into numbers. A number is held within the training range.

        Args:
            fleet: Any units that have `columns`.

        Returns:
            float32, shape (units, width).
        """
        by_unit = _by_unit(fleet, self.columns)
        columns = [np.empty((len(fleet), 0))]
        for name, (mean, spread, low, high) in self.numbers.items():
            values = by_unit[name].to_numpy(float).clip(low, high)
            columns.append(np.nan_to_num((values - mean) / spread)[:, None])
        for name, shares in self.categories.items():
            codes = pd.Index(list(shares)).get_indexer(by_unit[name])
            is_category = codes[:, None] == np.arange(len(shares))
            columns.append(np.where(codes[:, None] >= 0, is_category - np.array(list(shares.values())), 0))
        return np.hstack(columns).round(4).astype(np.float32)

    def doubts(self, fleet: Fleet) -> list[tuple[int, str]]:
        """Find the units whose attributes training did not show.

        Args:
            fleet: Any units that have `columns`.

        Returns:
            Each such unit's position, with a few words on why. A unit may come more than once.
        """
        doubts = []
        for name, values in _by_unit(fleet, self.columns).items():
            if name in self.numbers:
                _, _, low, high = self.numbers[name]
                margin = _MARGIN * (high - low)
                is_seen = values.between(low - margin, high + margin)
            else:
                is_seen = values.isin(list(self.categories[name]))
            for unit in np.flatnonzero(~is_seen.to_numpy(bool)):
                value = values.iloc[unit]
                shown = f"{value:g}" if isinstance(value, float) else repr(value)
                doubts.append((int(unit), f"{name} is missing" if pd.isna(value) else f"unseen {name} {shown}"))
        return doubts


def _by_unit(fleet: Fleet, names: list[str]) -> pd.DataFrame:
    """Return each unit's latest value of some columns."""
    if not names:
        return pd.DataFrame(index=range(len(fleet)))
    latest = fleet.table[names].groupby(fleet.unit_of_row).last()
    return latest.astype({name: object for name in names if latest[name].dtype != float})
