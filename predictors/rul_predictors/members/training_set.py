"""`TrainingSet`: the training units, prepared once for any number of networks. The env and the final fit share it."""

from functools import cached_property

import numpy as np
import torch

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.settings import InputSettings, TrainingSetSettings
from rul_predictors.signals.cleaning import sensor_noise
from rul_predictors.signals.scaled import KnownUnits, ScaledFleet
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.windows import cut_windows
from rul_predictors.similarity.attention import SensorAttention, train_attention
from rul_predictors.similarity.matching import Matcher
from rul_predictors.similarity.retrieval import Segments
from rul_predictors.support.indexing import spread_evenly

MAX_CANDIDATES = 16_384  # A fleet with more rows offers evenly spaced ones as neighbours.
_MAX_BRIEF_CANDIDATES = 2048  # Fewer, since they are searched for every prediction.
MAX_QUERIES = 256
_SAMPLE_ROWS = 16_384  # The sensors' weights are estimated from at most this many evenly spaced rows.
_MAX_VALUES = 2**25  # In one set of windows, which is 128 MiB of float32.
_MIN_WINDOWS = 1024
# With `points=None` a window has L points. The candidates must be the same for every L, so we size them for this.
_TYPICAL_POINTS = 64

# The sensor weights are learnt on windows of one form, whatever the networks read.
_ATTENTION_INPUTS = InputSettings(points=12, smooth=True, age=False, baseline=False)
_ATTENTION_GROUPS = 16
_ATTENTION_GROUP_SIZE = 128


def sample_failed_rows(fleet: Fleet, most: int) -> np.ndarray:
    """Pick evenly spaced rows of the units that ran to failure, whose remaining life is known.

    Args:
        fleet: The units.
        most: How many rows at most.

    Returns:
        The rows, in order.
    """
    return spread_evenly(np.flatnonzero(fleet.in_failed_unit), most)


class TrainingSet:
    """Everything that is fitted on the training units before any network is, and that does not depend on L or M.

    Args:
        fleet: The training units.
        settings: How to scale them, cut their windows and choose neighbours.
        rul_cap: The longest remaining useful life (RUL) worth telling apart, in the fleet's unit of time, or None.
        device: Where windows are cut, and networks trained.
        seed: Seeds the sensor weights, and all that is later drawn from this set.

    Attributes:
        scaler: The scaling, fitted on these units.
        readings: Their readings, before and after cleaning.
        scaled: The units under that scaling.
        cap: The cap on RUL in sampling steps, or infinity.
        remaining: The time from each row to its unit's end, in sampling steps and uncapped. Shape (rows,).
        group_of_row: Each row's machine, as in `Fleet.groups`. A query never retrieves from its own. Shape (rows,).
        candidate_rows: The rows whose windows can be retrieved as neighbours, in order. Shape (candidates,).
    """

    def __init__(
        self, fleet: Fleet, settings: TrainingSetSettings, rul_cap: float | None, device: torch.device, seed: int
    ) -> None:
        self.fleet = fleet
        self.settings = settings
        self.seed = seed
        self.scaler = Scaler.fit(fleet, settings.scaler)
        self.readings = self.scaler.clean(fleet)
        self.scaled = ScaledFleet.of(fleet, self.scaler, device, self.readings)

        self.cap = self.scaler.cap_in_steps(rul_cap)
        # Rounding makes this exactly the same whether time was logged in, say, hours or days.
        self.remaining = (fleet.remaining / self.scaler.step).round(4)

        self.group_of_row = fleet.groups[fleet.unit_of_row]
        candidates = self.limit_windows(MAX_CANDIDATES, settings.inputs.points or _TYPICAL_POINTS)
        if self.corrects:
            candidates = _MAX_BRIEF_CANDIDATES
        self.candidate_rows = spread_evenly(np.arange(len(fleet.time)), candidates)

    @property
    def corrects(self) -> bool:
        """Whether each query's neighbours are to correct its prediction."""
        return self.settings.matching == "brief" and self.settings.neighbors != "all"

    @cached_property
    def known(self) -> KnownUnits:
        """What tells a unit in service that is also a training unit, which must not be its own neighbour."""
        return KnownUnits(self.scaled.values.cpu().numpy(), self.fleet.offsets, self.fleet.groups)

    @cached_property
    def matcher(self) -> Matcher:
        """What describes windows for the search of neighbours."""
        return Matcher.fit(self.scaled, self.candidate_rows, self.settings.inputs, self.attention, brief=self.corrects)

    @cached_property
    def sensor_noise(self) -> np.ndarray:
        """The standard deviation of each sensor about its trend, in scaled units. Shape (sensors,)."""
        return sensor_noise(self.scaled.values.cpu().numpy())

    @cached_property
    def attention(self) -> SensorAttention | None:
        """The sensor weights of Attention-DTW, or None for equal ones. The first use trains them, once for every L."""
        if self.settings.neighbors == "equal":
            return None
        rng = np.random.default_rng(self.seed)
        groups = rng.choice(sample_failed_rows(self.fleet, _SAMPLE_ROWS), (_ATTENTION_GROUPS, _ATTENTION_GROUP_SIZE))

        # Each group has its own window length, from 10% to 75% of the median life. `cut_windows` takes only one length,
        # but it divides that by each window's stretch factor. So we ask for a whole life, and a factor of 1 / share.
        shares_of_life = rng.uniform(0.1, 0.75, _ATTENTION_GROUPS)
        stretch_factor = 1 / np.repeat(shares_of_life, _ATTENTION_GROUP_SIZE)
        whole_life = max(2, round(self.scaler.life))
        inputs = cut_windows(self.scaled, groups.ravel(), whole_life, _ATTENTION_INPUTS, stretch_factor=stretch_factor)

        return train_attention(
            windows=inputs.windows.unflatten(0, groups.shape),
            rul=torch.as_tensor(self.capped_rul(groups)),
            units=self.group_of_row[groups],
        )

    def capped_rul(self, rows: np.ndarray) -> np.ndarray:
        """Look up the RUL at some rows.

        Args:
            rows: Any shape.

        Returns:
            The same shape, in sampling steps and at most the cap. For a running unit it is a lower bound.
        """
        return np.minimum(self.remaining[rows], self.cap)

    def limit_windows(self, wanted: int, points: int) -> int:
        """Limit a set of windows to what fits in memory.

        Args:
            wanted: The number of windows.
            points: The points in each.

        Returns:
            `wanted`, or fewer if the windows are long or have many sensors.
        """
        fit_in_memory = _MAX_VALUES // (points * self.scaled.n_sensors)
        return min(wanted, max(_MIN_WINDOWS, fit_in_memory))

    def candidates(self, window: int) -> Segments:
        """Describe the windows that can be retrieved as neighbours.

        Args:
            window: L, in sampling steps.

        Returns:
            One segment for each of `candidate_rows`. For random neighbours, each row has another row's window.
        """
        rows = self.candidate_rows
        if self.settings.neighbors == "random":
            rows = np.random.default_rng(self.seed).permutation(rows)
        return self.matcher.describe(self.scaled, rows, window, self.group_of_row[self.candidate_rows])

    def draw_late_starts(self, rows: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
        """Pretend that some windows come from logs that began in mid-life.

        Args:
            rows: Each window's last row. Shape (N,).
            share: The chance that a window's log begins at a random row, and not at its unit's first.
            rng: The source of chance.

        Returns:
            The first row that each window may read. Shape (N,).
        """
        first_rows = self.scaled.first_rows_of(rows)
        starts_late = rng.random(len(rows)) < share
        later_rows = rng.integers(first_rows, rows + 1)
        return np.where(starts_late, later_rows, first_rows)
