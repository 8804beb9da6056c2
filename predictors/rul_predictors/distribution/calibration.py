"""Learning, from held-out predictions of failed and running units alike, the curve that each prediction stands for."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy  # It loads `scipy.optimize` on first use, which a prediction never gets to.
from scipy.special import ndtri, stdtrit

from rul_predictors.distribution import logistic
from rul_predictors.distribution.curves import log_time

_KNOTS = 10
_MAX_FAILED_ROWS = 4096  # With more rows of failed units than this, all the rows are thinned.
_FORESEEN = 0.1  # A failure was foreseen if the estimate at its row is at most this share of the median life.
_WEIGHT_OF_A_LIFE = 5  # The rows of one life are far from independent. Together they count as this many observations.

# What is assumed before any data is seen: a curve's median is the prediction, and its scales are these.
_USUAL_SCALES = (0.25, 0.2)
_USUAL_EFFECT_OF_SPREAD = 0.5  # The scales grow with about the square root of the trees' disagreement.
_KNOTS_ALIKE = 3  # Knots this many apart move much as one.
_LOG_SCALE_RANGE = (-7, 2)
_NUDGE = 1e-6


class _Prior(NamedTuple):
    """How far the data is expected to move those assumptions, as standard deviations of logarithms."""

    together: float  # At all the knots together.
    apart: float  # At each knot apart.
    traits: tuple[float, float, float]


_MEDIAN_PRIOR = _Prior(together=0.04, apart=0.06, traits=(1e-3, 1e-3, 0.2))
_SCALE_PRIOR = _Prior(together=0.5, apart=0.5, traits=(0.3, 0.3, 0.5))


class Estimates(NamedTuple):
    """What the members say at N rows. Each array has shape (N,), and is in sampling steps.

    Attributes:
        rul: The remaining life, from 0 to the cap.
        spread: How far the trees disagree about it, or 0 if there are none.
        ages: The age that it was worked out from.
    """

    rul: np.ndarray
    spread: np.ndarray
    ages: np.ndarray

    def take(self, positions: np.ndarray) -> "Estimates":
        """Pick some of the rows.

        Args:
            positions: Which ones, by position or as booleans.

        Returns:
            Their estimates.
        """
        return Estimates(*(array[positions] for array in self))

    def at_most(self, ceilings: np.ndarray) -> "Estimates":
        """Hold the remaining life under a ceiling.

        Args:
            ceilings: In sampling steps, or infinity. Shape (N,).

        Returns:
            The estimates. Where one is lowered, its spread shrinks with it.
        """
        return self.moved_to(np.minimum(self.rul, ceilings))

    def moved_to(self, rul: np.ndarray) -> "Estimates":
        """Change the remaining life, and the spread in proportion.

        Args:
            rul: In sampling steps. Shape (N,).

        Returns:
            The estimates.
        """
        return self._replace(rul=rul, spread=self.spread * (rul + 1) / (self.rul + 1))


class Outcomes(NamedTuple):
    """What became of the units at N rows. Each array has shape (N,).

    Attributes:
        lasted: The time from the row to its unit's end, in sampling steps and uncapped.
        failed: Whether that end was a failure. If not, the remaining life is only known to be longer.
        weights: The share of an average life that the row stands for.
    """

    lasted: np.ndarray
    failed: np.ndarray
    weights: np.ndarray

    def take(self, positions: np.ndarray) -> "Outcomes":
        """Pick some of the rows.

        Args:
            positions: Which ones, by position or as booleans.

        Returns:
            Their outcomes.
        """
        return Outcomes(*(array[positions] for array in self))

    def within(self, horizon: float) -> "Outcomes":
        """Forget what happened after a time.

        Args:
            horizon: In sampling steps from each row.

        Returns:
            The outcomes as they stood then.
        """
        return self._replace(lasted=np.minimum(self.lasted, horizon), failed=self.failed & (self.lasted <= horizon))


@dataclass(frozen=True)
class Calibration:
    """A regression of log remaining life on the estimates, with two-piece logistic errors.

    The median's shift and the logarithms of both scales are each a broken line in the predicted log time, plus a term
    for each of three *traits*: the trees' disagreement, the age, and how near the prediction is to the cap.

    Each row is taken given that its unit was running then. So a log that begins in mid-life needs no correction.

    Attributes:
        life: The median life, in sampling steps.
        cap: The cap on remaining life, in sampling steps, or None.
        knots: The predicted log times at which the lines bend. Shape (knots,).
        usual_traits: The traits' means. Shape (3,).
        coefficients: For the median, the left scale and the right scale. Shape (3, knots + 3).
    """

    life: float
    cap: float | None
    knots: np.ndarray
    usual_traits: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def fit(cls, estimates: Estimates, outcomes: Outcomes, life: float, cap: float) -> Self:
        """Find the likeliest coefficients.

        Args:
            estimates: By members that never saw these units.
            outcomes: At the same rows.
            life: The median life, in sampling steps.
            cap: In sampling steps, or infinity.

        Returns:
            The calibration.
        """
        # A failure row that looks sound would teach that a sound unit may have failed already. One in service has not.
        is_unforeseen_end = (outcomes.lasted == 0) & (estimates.rul > _FORESEEN * life)
        outcomes = outcomes._replace(weights=np.where(is_unforeseen_end, 0, outcomes.weights))
        if outcomes.failed.sum() > _MAX_FAILED_ROWS:
            share_kept = _MAX_FAILED_ROWS / outcomes.failed.sum()
            kept = np.random.default_rng(0).random(len(estimates.rul)) < share_kept
            estimates = estimates.take(kept)
            outcomes = outcomes._replace(weights=outcomes.weights / share_kept).take(kept)

        knots = np.unique(np.quantile(log_time(estimates.rul), np.linspace(0.01, 0.99, _KNOTS)).round(3))
        assumed = np.zeros((3, len(knots) + 3))
        assumed[1:, : len(knots)] = np.log(_USUAL_SCALES)[:, None]
        assumed[1:, len(knots)] = _USUAL_EFFECT_OF_SPREAD
        finite_cap = cap if np.isfinite(cap) else None
        usual_traits = _traits(estimates, life, finite_cap).mean(axis=0)
        prior = cls(life=life, cap=finite_cap, knots=knots, usual_traits=usual_traits, coefficients=assumed)
        return replace(prior, coefficients=assumed + prior._likeliest_change(estimates, outcomes))

    def log_likelihood(self, estimates: Estimates, outcomes: Outcomes) -> float:
        """Measure how well the curves explain what became of some units.

        Args:
            estimates: At N rows.
            outcomes: At the same rows.

        Returns:
            The weighted sum over the rows. Higher is better.
        """
        median, left, right, _ = self.shapes(estimates, least_scale=np.zeros(len(estimates.rul))).T
        fits = logistic.log_likelihood(log_time(outcomes.lasted) - median, outcomes.failed, left, right)
        return float((outcomes.weights * fits).sum())

    def widened(self, left: float, right: float) -> Self:
        """Multiply the scales of every curve.

        Args:
            left: The factor on the side of short lives. Above 0.
            right: The factor on the side of long lives. Above 0.

        Returns:
            The new calibration.
        """
        coefficients = self.coefficients.copy()
        coefficients[1:, : len(self.knots)] += np.log([[left], [right]])
        return replace(self, coefficients=coefficients)

    def allowing_for_few(self, n_lives: int, n_failed: int) -> Self:
        """Widen the curves, because their own width is known from so few lives.

        Args:
            n_lives: The lives that they were calibrated on. Each shows how seldom failure comes early.
            n_failed: Those that ended in failure. Only they show how late it can come.

        Returns:
            The new calibration.
        """
        return self.widened(left=_allowance(n_lives), right=_allowance(n_failed))

    def shapes(self, estimates: Estimates, least_scale: np.ndarray) -> np.ndarray:
        """Describe the curves that some estimates stand for.

        Args:
            estimates: At N rows.
            least_scale: From `FollowUp`. Shape (N,).

        Returns:
            What `Curves.from_shapes` takes. Shape (N, 4).
        """
        shift, *log_scales = np.einsum("ct,nt->cn", self.coefficients, self._terms(estimates))
        left, right = np.exp(np.clip(log_scales, *_LOG_SCALE_RANGE))
        return np.column_stack([log_time(estimates.rul) + shift, left, right, least_scale])

    def _terms(self, estimates: Estimates) -> np.ndarray:
        """Return what the coefficients multiply: each knot's share of the broken line, then the traits."""
        shares = [np.interp(log_time(estimates.rul), self.knots, only_one) for only_one in np.eye(len(self.knots))]
        return np.column_stack([*shares, _traits(estimates, self.life, self.cap) - self.usual_traits])

    def _likeliest_change(self, estimates: Estimates, outcomes: Outcomes) -> np.ndarray:
        """Maximise the posterior over *moves*: changes of the coefficients, in units that make their prior N(0, 1)."""
        terms = self._terms(estimates)
        assumed = np.einsum("ct,nt->cn", self.coefficients, terms)
        priors = (_MEDIAN_PRIOR, _SCALE_PRIOR, _SCALE_PRIOR)
        moves_to_change = np.array([_prior_factor(len(self.knots), prior) for prior in priors])
        effects = np.einsum("nt,ctm->cmn", terms, moves_to_change, order="C")
        errors = log_time(outcomes.lasted) - log_time(estimates.rul)
        weights = _WEIGHT_OF_A_LIFE * outcomes.weights
        # Each row's three values as they are, and then with each nudged in turn, which gives the gradient.
        nudges = _NUDGE * np.column_stack([np.zeros(3), np.eye(3)])[..., None]

        def loss_and_gradient(flat_moves: np.ndarray) -> tuple[float, np.ndarray]:
            moves = flat_moves.reshape(3, -1)
            values = assumed + np.einsum("cm,cmn->cn", moves, effects)
            shift, *log_scales = values[:, None] + nudges
            left, right = np.exp(np.clip(log_scales, *_LOG_SCALE_RANGE))
            fits = weights * logistic.log_likelihood(errors - shift, outcomes.failed, left, right)
            slopes = (fits[1:] - fits[0]) / _NUDGE
            gradient = moves - np.einsum("cn,cmn->cm", slopes, effects)
            return (moves**2).sum() / 2 - fits[0].sum(), gradient.ravel()

        best = scipy.optimize.minimize(
            loss_and_gradient, np.zeros(self.coefficients.size), jac=True, method="L-BFGS-B", options={"ftol": 1e-5}
        )
        return np.einsum("ctm,cm->ct", moves_to_change, best.x.reshape(3, -1))


def _allowance(n_lives: int) -> float:
    """Return Student's 95th percentile over the normal one: 1.4 for up to 12 lives, 1.14 for 30, and 1.04 for 100."""
    degrees_of_freedom = max(n_lives / 4, 3)  # The blend, the median and both scales are all learnt from these lives.
    return float(stdtrit(degrees_of_freedom, 0.95) / ndtri(0.95))


def _traits(estimates: Estimates, life: float, cap: float | None) -> np.ndarray:
    """Return the three traits, as logarithms. The small constants keep each finite. Shape (N, 3)."""
    relative_spread = (estimates.spread + 1) / (estimates.rul + 1)
    relative_age = np.maximum(estimates.ages, 0) / life
    room_below_cap = 1 - estimates.rul / (cap or np.inf)
    return np.log(np.column_stack([relative_spread + 0.02, relative_age + 0.2, room_below_cap + 0.05]))


def _prior_factor(n_knots: int, prior: _Prior) -> np.ndarray:
    """Return the Cholesky factor of one row of coefficients' prior covariance."""
    distances = np.abs(np.subtract.outer(range(n_knots), range(n_knots)))
    of_knots = prior.together**2 + prior.apart**2 * np.exp(-distances / _KNOTS_ALIKE)
    return scipy.linalg.block_diag(np.linalg.cholesky(of_knots), np.diag(prior.traits))
