"""How long the training units were watched for, and so which predicted lives nothing has yet borne out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy  # It loads `scipy.optimize` on first use, which a prediction never gets to.

from rul_predictors.distribution import logistic
from rul_predictors.support.indexing import spread_evenly

_MAX_AGES = 256
# The scale of log life in a usual fleet, and that of a curve which nothing bears out in such a fleet.
_USUAL_SPREAD = 0.25
_USUAL_DOUBT = 0.36
_SPREAD_POWER = 0.7  # Below 1, since a young fleet shows its own spread only roughly.
_SPREAD_RANGE = (0.01, 1.0)


@dataclass(frozen=True)
class FollowUp:
    """Says how wide a curve must be at the least.

    Held-out errors show how well the lives that have ended were foreseen. In a young fleet those are the short ones,
    and say little about the error in a long one. So the less often a life of the predicted length was watched to its
    end, the nearer a curve comes to the width that the spread of the fleet's lives allows.

    Attributes:
        ages: Rising, in sampling steps. Shape (ages,).
        share_lost: The chance that a unit is no longer watched at each, by Kaplan and Meier's estimate. Shape (ages,).
        widest: The least scale of log time, for a life that nothing bears out.
    """

    ages: np.ndarray
    share_lost: np.ndarray
    widest: float

    @classmethod
    def fit(cls, first_ages: np.ndarray, last_ages: np.ndarray, failed: np.ndarray) -> Self:
        """Learn from the training units' lifetimes alone.

        Args:
            first_ages: Each unit's age when its log began, in sampling steps. Shape (units,).
            last_ages: Its age when it failed, or was last seen. Shape (units,).
            failed: Whether it failed. Shape (units,).

        Returns:
            The follow-up.
        """
        order = np.lexsort((~failed, last_ages))
        still_watched = np.arange(len(order), 0, -1)
        share_lost = 1 - np.cumprod(1 - ~failed[order] / still_watched)
        kept = spread_evenly(np.arange(len(order)), _MAX_AGES)

        spread = _spread_of_lives(first_ages, last_ages, failed)
        widest = _USUAL_DOUBT * (spread / _USUAL_SPREAD) ** _SPREAD_POWER
        return cls(ages=last_ages[order][kept], share_lost=share_lost[kept], widest=widest)

    def least_scale(self, lives: np.ndarray, is_unfamiliar: np.ndarray | bool = False) -> np.ndarray:
        """Find how wide curves must be.

        Args:
            lives: Each unit's age plus its predicted remaining life, in sampling steps. Shape (N,).
            is_unfamiliar: Whether it is unlike any training unit. Nothing bears its prediction out then. Shape (N,).

        Returns:
            A scale of log time. Shape (N,).
        """
        share_lost = np.interp(lives, self.ages, self.share_lost, left=0)
        return self.widest * np.sqrt(np.where(is_unfamiliar, 1, share_lost))


def _spread_of_lives(first_ages: np.ndarray, last_ages: np.ndarray, failed: np.ndarray) -> float:
    """Return the scale of the log-logistic distribution that fits the lifetimes best."""
    log_starts, log_ends = np.log(np.maximum([first_ages, last_ages], 1))

    def misfit(parameters: np.ndarray) -> float:
        median, scale = parameters[0], np.exp(parameters[1])
        seen = logistic.log_likelihood(log_ends - median, failed, scale, scale)
        # A unit whose log begins in mid-life is only among the data because it lasted that long.
        given = logistic.log_likelihood(log_starts - median, np.zeros_like(failed), scale, scale)
        return float((given - seen).sum())

    start = [log_ends.mean(), np.log(_USUAL_SPREAD)]
    best = scipy.optimize.minimize(misfit, start, method="L-BFGS-B", bounds=[(0, None), np.log(_SPREAD_RANGE)])
    return round(float(np.exp(best.x[1])), 3)
