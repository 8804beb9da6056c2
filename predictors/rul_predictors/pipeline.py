"""The stages that the env and the estimator share: windows → neighbours → personalised set → labelled examples."""

from functools import cached_property

import numpy as np
import torch

from rul_predictors.data.fleet import Fleet
from rul_predictors.data.scaling import Scaler
from rul_predictors.data.windows import Inputs, Series
from rul_predictors.settings import Recipe
from rul_predictors.similarity.attention import SensorAttention, train_attention
from rul_predictors.similarity.retrieval import Neighbors, Segments, find_neighbors
from rul_predictors.target import Target
from rul_predictors.training.loop import Examples

MAX_CANDIDATES = 16_384  # a larger fleet offers evenly spaced windows
MAX_QUERIES = 256
MAX_VALUES = 2**25  # in one set of windows


def spread_evenly(items: np.ndarray, most: int) -> np.ndarray:
    return items if len(items) <= most else items[np.linspace(0, len(items) - 1, most).round().astype(int)]


def sample_rows(fleet: Fleet, most: int) -> np.ndarray:
    """Evenly spaced rows of the failed units."""
    return spread_evenly(np.flatnonzero(fleet.failed[fleet.unit_of_row]), most)


class Pipeline:
    """Everything that is fitted on the training units before any network is."""

    def __init__(self, fleet: Fleet, recipe: Recipe, rul_cap: float | None, device: torch.device, seed: int) -> None:
        self.fleet, self.recipe, self.seed = fleet, recipe, seed
        self.scaler = Scaler.fit(fleet, recipe)
        self.series = Series.of(fleet, self.scaler, device)
        self.cap = round(rul_cap / self.scaler.step, 4) if rul_cap else np.inf  # in steps, like `remaining`
        self.target = Target(recipe.age, min(self.cap, self.scaler.life))
        self.remaining = (fleet.remaining / self.scaler.step).round(4)
        self.candidates = spread_evenly(
            np.arange(len(fleet.time)), self.affordable(MAX_CANDIDATES, recipe.points or 64)
        )

    @cached_property
    def noise(self) -> np.ndarray:
        """Each sensor's standard deviation about its trend, from the usual change between readings."""
        rows = spread_evenly(np.arange(1, len(self.fleet.time)), MAX_CANDIDATES)
        return np.median((self.series.values[rows] - self.series.values[rows - 1]).abs().cpu().numpy(), 0) * 1.05

    def affordable(self, windows: int, points: int) -> int:
        return min(windows, max(1024, MAX_VALUES // (points * len(self.scaler.sensors))))

    @cached_property
    def attention(self) -> SensorAttention | None:
        """Trained once, on windows of mixed lengths, so that it serves every L."""
        if self.recipe.neighbors == "equal":
            return None
        rng = np.random.default_rng(self.seed)
        rows = rng.choice(sample_rows(self.fleet, MAX_CANDIDATES), (16, 128))
        lengths = np.repeat(rng.uniform(0.1, 0.75, len(rows)), rows.shape[1])
        windows = self.series.inputs(
            rows.ravel(), max(2, round(self.scaler.life)), Recipe(), stretch=1 / lengths
        ).windows
        labels = torch.as_tensor(np.minimum(self.remaining[rows], self.cap))
        return train_attention(windows.unflatten(0, rows.shape), labels, self.fleet.unit_of_row[rows])

    def neighbors(self, queries: Segments, candidates: Inputs, count: int) -> Neighbors:
        """Rank `candidates`, the windows at `self.candidates`, for each query. It serves any smaller count too."""
        pool = Segments(candidates.windows, self.fleet.unit_of_row[self.candidates])
        return find_neighbors(queries, pool, self.attention, count)

    def personalised(self, neighbors: Neighbors, count: int) -> np.ndarray:
        """Eq. 25: the union of the queries' `count` nearest, as positions in `self.candidates`."""
        if self.recipe.neighbors == "all":
            return np.arange(len(self.candidates))
        union = np.unique(neighbors.indices[:, :count][np.isfinite(neighbors.distances[:, :count])])
        if self.recipe.neighbors == "random":
            return np.sort(np.random.default_rng(self.seed).permutation(len(self.candidates))[: len(union)])
        return union

    def draw(self, neighbors: Neighbors, count: int, size: int) -> np.ndarray:
        """`size` members of the personalised set, taking the queries in turn.

        Draw n has the same query and relative rank whatever L and M are, so nearby points train on like batches.
        """
        ranks = np.random.default_rng(self.seed).random(size)
        if self.recipe.neighbors in ("all", "random"):
            chosen = self.personalised(neighbors, count)
            return chosen[(ranks * len(chosen)).astype(int)]
        queries, found = np.arange(size) % len(neighbors.indices), np.isfinite(neighbors.distances[:, :count]).sum(1)
        return neighbors.indices[queries, (ranks * found[queries]).astype(int)]

    def label(self, rows: np.ndarray, inputs: Inputs, stretch: np.ndarray | float = 1) -> Examples:
        """Eq. 24: the RUL at each window's last row. A running unit's label is a bound, unless it reaches the cap."""
        remaining = self.remaining[rows] * stretch
        censored = ~self.fleet.failed[self.fleet.unit_of_row[rows]] & (remaining < self.cap)
        arrays = self.target.encode(np.minimum(remaining, self.cap), self.series, rows, stretch), censored
        labels, flags = (torch.as_tensor(a, dtype=torch.float32, device=self.series.device) for a in arrays)
        return Examples(inputs, labels, flags, self.noise)

    def late_starts(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """A first visible row for each window: its unit's first, or for this share of them a later one."""
        first = self.fleet.offsets[self.fleet.unit_of_row[rows]]
        return np.where(rng.random(len(rows)) < share, rng.integers(first, rows + 1), first)

    def augmented(self, rows: np.ndarray, window: int, recipe: Recipe, rng: np.random.Generator) -> Examples:
        """The examples at `rows`, with lives stretched and early rows hidden as the recipe says."""
        stretch = (1 + recipe.stretch) ** rng.uniform(-1, 1, len(rows))
        first = self.late_starts(rows, recipe.late_starts, rng)
        return self.label(rows, self.series.inputs(rows, window, recipe, stretch, first), stretch)
