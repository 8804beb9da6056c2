"""The chance that a log began in mid-life, where the clock cannot say.

Dates and row numbers do not tell a unit's age. Its first row may be its first day, or only the start of an export. The
evidence is how worn its first readings are, and how long the log is: a long one leaves little room for more before it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # It loads `scipy.optimize` on first use, which a prediction never gets to.
from scipy.special import expit, log_expit, logit

from rul_predictors.ensemble.sample import Sample
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import InputSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import BASELINE_SHARE, cut_windows
from rul_predictors.support.indexing import spread_evenly

_SHARE_LATE = 0.25  # The share of logs that are taken to begin late, before any is looked at.
_MAX_EXAMPLES = 2048
_MOST_DEVIATIONS = 8
_BASELINE_ALONE = InputSettings(points=2, smooth=False, age=False, baseline=True)


@dataclass(frozen=True)
class HiddenStart:
    """A logistic regression on the wear in a log's first readings, and its length.

    Attributes:
        new: The mean baseline of the training units. Shape (sensors,).
        direction: Turns a departure from that into wear, in standard deviations among new units. Shape (sensors,).
        coefficients: Of the terms that `_terms` gives.
    """

    new: np.ndarray
    direction: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, training_set: TrainingSet, sample: Sample) -> Self:
        """Learn to tell training logs from the same logs with their starts cut off.

        Args:
            training_set: The training units.
            sample: Their sampled rows.

        Returns:
            The regression.
        """
        scaled = training_set.scaled
        rows = spread_evenly(sample.rows, _MAX_EXAMPLES)
        true_starts = scaled.first_rows_of(rows)
        late_starts = training_set.draw_late_starts(rows, share=1, rng=np.random.default_rng(training_set.seed))
        is_late = scaled.ages_at(late_starts) - scaled.ages_at(true_starts) > BASELINE_SHARE * scaled.life
        first_rows = np.concatenate([true_starts, late_starts])
        rows = np.concatenate([rows, rows])
        is_late = np.concatenate([np.zeros_like(is_late), is_late])

        baselines = _baselines(scaled, rows, first_rows)
        of_new, of_late = np.split(baselines, 2)
        new = of_new.mean(axis=0)
        direction = (of_late.mean(axis=0) - new) / (of_new.var(axis=0) + 1e-2)
        direction /= np.einsum("ns,s->n", of_new, direction).std() + 1e-6
        terms = _terms(np.einsum("ns,s->n", baselines - new, direction), scaled, rows, first_rows)

        def loss_and_gradient(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
            log_odds = np.einsum("nt,t->n", terms, coefficients)
            loss = -log_expit(np.where(is_late, log_odds, -log_odds)).sum() + (coefficients**2).sum()
            return loss, np.einsum("nt,n->t", terms, expit(log_odds) - is_late) + 2 * coefficients

        start = np.zeros(terms.shape[1])
        coefficients = scipy.optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
        coefficients[0] += logit(_SHARE_LATE)  # Half of the examples began late.
        return cls(new=new, direction=direction, coefficients=coefficients)

    def chance(self, scaled: ScaledFleet, rows: np.ndarray) -> np.ndarray:
        """Judge some logs.

        Args:
            scaled: The units.
            rows: The last row that is known of each. Shape (N,).

        Returns:
            The chance that each began in mid-life. Shape (N,).
        """
        first_rows = scaled.first_rows_of(rows)
        wear = np.einsum("ns,s->n", _baselines(scaled, rows, first_rows) - self.new, self.direction)
        return expit(np.einsum("nt,t->n", _terms(wear, scaled, rows, first_rows), self.coefficients))


def _baselines(scaled: ScaledFleet, rows: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    inputs = cut_windows(scaled.linear, rows, 2, _BASELINE_ALONE, first_rows=first_rows)
    return inputs.baseline.double().cpu().numpy()


def _terms(wear: np.ndarray, scaled: ScaledFleet, rows: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """Return a constant, the wear, the wear beyond what new units show, and the log's length. Shape (N, 4)."""
    wear = wear.clip(-2, _MOST_DEVIATIONS)
    length = (scaled.ages_at(rows) - scaled.ages_at(first_rows)) / scaled.life
    return np.column_stack([np.ones(len(rows)), wear, np.maximum(wear - 1.5, 0), length])
