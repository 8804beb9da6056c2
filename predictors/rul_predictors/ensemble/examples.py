"""The pool of examples that networks are trained on. An env step and the final fit draw from it alike."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from rul_predictors.ensemble.labels import Labels
from rul_predictors.ensemble.prediction import with_summaries
from rul_predictors.ensemble.sample import Sample
from rul_predictors.errors import InputError
from rul_predictors.members.batches import Examples
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import InputSettings, MemberSettings
from rul_predictors.signals.summaries import SummaryScaling, summarise
from rul_predictors.signals.windows import cut_windows

MAX_EXAMPLES = 32_768
# With fewer units, a network may memorise each unit by its summaries. It then reads them only if trees are blended in,
# since the blend can give a poor network little weight.
_LEAST_UNITS_FOR_SUMMARIES = 10


def should_read_summaries(settings: MemberSettings, training_set: TrainingSet) -> bool:
    """Tell whether new networks are to read summaries beside their window.

    Args:
        settings: The recipe's.
        training_set: The training units.

    Returns:
        Whether they are. A network of the user's own never does.
    """
    if not settings.summaries or callable(settings.network.architecture):
        return False
    return settings.trees > 0 or len(training_set.fleet) >= _LEAST_UNITS_FOR_SUMMARIES


@dataclass(frozen=True)
class Pool:
    """N training rows, with their lives stretched at random and some of their logs begun late. It serves any L and M.

    Attributes:
        labels: The training units, and what to learn of them.
        rows: In order, with repeats. Shape (N,).
        stretch_factor: Each row's unit is read as if it had lived this many times as long. Shape (N,).
        first_rows: And as if its log began at this row. Shape (N,).
        summaries: Standardised. Shape (N, features), or (N, 0) if the networks read none.
    """

    labels: Labels
    rows: np.ndarray
    stretch_factor: np.ndarray
    first_rows: np.ndarray
    summaries: np.ndarray

    @classmethod
    def draw(
        cls,
        labels: Labels,
        sample: Sample,
        settings: MemberSettings,
        count: int,
        scaling: SummaryScaling | None,
        weights: np.ndarray | float = 1,
    ) -> Self:
        """Draw the rows, so that the units count as much as they do for the trees.

        Args:
            labels: The training units, and what to learn of them.
            sample: The rows that the trees learn from.
            settings: How much to stretch, and how many logs begin late.
            count: N, unless it is above `MAX_EXAMPLES`.
            scaling: How summaries are standardised, or None if the networks read none.
            weights: A further weight for each training row. 0 leaves it out. Shape (all training rows,).

        Returns:
            The pool.
        """
        training_set = labels.training_set
        fleet = training_set.fleet
        rng = np.random.default_rng(training_set.seed)
        density_of_unit = np.bincount(sample.units) / fleet.lengths
        count = min(count, MAX_EXAMPLES)
        rows = _sample_by_weight(weights * density_of_unit[fleet.unit_of_row], count, start=rng.random())

        stretch_factor = (1 + settings.stretch) ** rng.uniform(-1, 1, count)
        first_rows = training_set.draw_late_starts(rows, settings.late_starts, rng)
        summaries = np.empty((count, 0), np.float32)
        if scaling is not None:
            inputs = training_set.settings.inputs
            summaries = scaling.apply(summarise(training_set.scaled, rows, inputs, stretch_factor, first_rows))
        return cls(labels, rows, stretch_factor, first_rows, summaries)

    def examples(self, window: int, settings: InputSettings, weights: np.ndarray) -> Examples:
        """Cut and label one network's examples.

        Args:
            window: L, in sampling steps.
            settings: What the network reads.
            weights: How often to draw each training row. 0 leaves it out. Shape (all training rows,).

        Returns:
            As many examples as the pool has rows with a weight, or as fit in memory.

        Raises:
            InputError: If it has none.
        """
        training_set = self.labels.training_set
        own_weights = weights[self.rows]
        if not own_weights.any():
            raise InputError("all the neighbours lie in held-out units; ask for more, with n_neighbors")
        count = training_set.limit_windows(int(np.count_nonzero(own_weights)), settings.points or window)
        drawn = _sample_by_weight(own_weights, count, start=0.5)

        rows, stretch_factor = self.rows[drawn], self.stretch_factor[drawn]
        scaled = training_set.scaled
        inputs = cut_windows(scaled, rows, window, settings, stretch_factor, self.first_rows[drawn])
        return Examples(
            inputs=with_summaries(inputs, self.summaries[drawn]),
            labels=torch.as_tensor(self.labels.at(rows, stretch_factor), dtype=torch.float32, device=scaled.device),
            sensor_noise=training_set.sensor_noise,
        )


def _sample_by_weight(weights: np.ndarray, count: int, start: float) -> np.ndarray:
    """Draw `count` positions by systematic sampling, so that each is drawn as often as its weight says, to within one.

    `start`, from 0 to 1, says where the first draw falls within its share of the total weight.
    """
    running_total = np.cumsum(weights)
    marks = (np.arange(count) + start) * running_total[-1] / count
    marks *= 1 - 1e-12  # Rounding must not carry the last mark past the total.
    return np.searchsorted(running_total, marks)
