"""Survival curves. `rul`, intervals and risks are all read from these, so they cannot disagree.

Times are in sampling steps. A curve is worked with as *log time*, log(time + half a step), in which a life of 0 has a
place, and *log odds*, log(chance / (1 - chance)), in which its tails are straight lines.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import expit, logit

from rul_predictors.distribution import logistic

_HALF_STEP = 0.5
_LOG_ODDS = np.linspace(-8, 8, 65)  # Of having failed, at the points at which every curve is held.
_CHANCES = expit(_LOG_ODDS)
_MASSES = np.diff((_CHANCES[1:] + _CHANCES[:-1]) / 2, prepend=0, append=1)  # The chance that each point stands for.
_MAX_LOG_TIME = 100
_LONG_LIFE = 0.95  # A ceiling on the median leaves a curve as it is from this quantile up.
_SURE = 0.95  # A unit that is this likely to outlast the cap is given the cap.
# On the side of short lives, a curve's least scale is at most this. Even a young fleet shows its early failures.
_WIDEST_LEFT_FLOOR = 0.36


def log_time(time: np.ndarray) -> np.ndarray:
    """Turn times into log times.

    Args:
        time: In sampling steps, from 0. Any shape.

    Returns:
        The same shape.
    """
    return np.log(time + _HALF_STEP)


@dataclass(frozen=True)
class Curves:
    """The survival curves of N units, each as the times by which it fails with a fixed set of chances.

    Attributes:
        log_times: Rising along each row. Shape (N, points).
    """

    log_times: np.ndarray

    @classmethod
    def from_shapes(cls, shapes: np.ndarray) -> Self:
        """Draw curves from the four numbers that describe each.

        Args:
            shapes: The median log time, the left and right scales of a two-piece logistic distribution, and the scale
                of a plain one, which a curve must be as wide as. Shape (N, 4).

        Returns:
            The curves.
        """
        median, left, right, least = shapes.astype(float).T[..., None]
        least = np.where(_LOG_ODDS < 0, np.minimum(least, _WIDEST_LEFT_FLOOR), least)
        distances = np.maximum(np.abs(logistic.quantile(_CHANCES, left, right)), least * np.abs(_LOG_ODDS))
        return cls(median + np.sign(_LOG_ODDS) * distances)

    @classmethod
    def empty(cls, count: int) -> Self:
        """Make room for curves, which `put` then fills in.

        Args:
            count: N.

        Returns:
            Curves that hold NaN.
        """
        return cls(np.full((count, len(_LOG_ODDS)), np.nan))

    def take(self, positions: np.ndarray) -> Self:
        """Pick some of the curves.

        Args:
            positions: Which ones, by position or as booleans.

        Returns:
            Those curves.
        """
        return type(self)(self.log_times[positions])

    def put(self, positions: np.ndarray, curves: Self) -> None:
        """Replace some of the curves.

        Args:
            positions: Which ones, by position or as booleans.
            curves: One for each.
        """
        self.log_times[positions] = curves.log_times

    def mix(self, other: Self, share: np.ndarray) -> Self:
        """Allow for a second account of each unit.

        Args:
            other: The curves under that account.
            share: The chance that it is the true one. Shape (N,).

        Returns:
            Curves whose chance of failure, at every time, is the weighted mean of the two.
        """
        log_times = np.sort(np.hstack([self.log_times, other.log_times]), axis=1)
        own, others = (expit(_interpolate(log_times, curves.log_times, _LOG_ODDS)) for curves in (self, other))
        chances = np.clip(own + share[:, None] * (others - own), 1e-12, 1 - 1e-12)
        return type(self)(_interpolate(_LOG_ODDS, logit(chances), log_times))

    def survival(self, times: np.ndarray) -> np.ndarray:
        """Find the chance of lasting at least some times.

        Args:
            times: From 0. Shape (times,), or (N, times).

        Returns:
            Shape (N, times). It is 1 at time 0.
        """
        log_odds = _interpolate(log_time(times), self.log_times, _LOG_ODDS)
        return np.where(times > 0, expit(-log_odds), 1)

    def quantiles(self, chances: np.ndarray) -> np.ndarray:
        """Find the times by which the units fail with some chances.

        Args:
            chances: Between 0 and 1. Shape (chances,), or (N, chances).

        Returns:
            Shape (N, chances).
        """
        return _time(_interpolate(logit(chances), _LOG_ODDS, self.log_times))

    def with_median_at_most(self, ceilings: np.ndarray) -> Self:
        """Shrink the times of each curve whose median is above a ceiling. Its longest lives stay as they are.

        Args:
            ceilings: From 0, or infinity. Shape (N,).

        Returns:
            The curves.
        """
        excess = self.log_times[:, _LOG_ODDS == 0] - log_time(ceilings)[:, None]
        share_of_excess = np.interp(_LOG_ODDS, [0, logit(_LONG_LIFE)], [1, 0])
        return type(self)(self.log_times - np.maximum(excess, 0) * share_of_excess)

    def median_left_after(self, elapsed: np.ndarray) -> np.ndarray:
        """Find the median life that is left, given that each unit has lasted some time.

        Args:
            elapsed: From 0. Shape (N,).

        Returns:
            Shape (N,).
        """
        survival = np.maximum(self.survival(elapsed[:, None]), 1e-9)
        return np.maximum(self.quantiles(1 - survival / 2)[:, 0] - elapsed, 0)

    def remaining_life(self, cap: float) -> np.ndarray:
        """Read off the median, or the mean of the capped life if that is less.

        So a long tail never adds to the remaining life, while a chance of early failure takes from it.

        Args:
            cap: The longest life worth telling apart, or infinity.

        Returns:
            From 0 to the cap. Shape (N,).
        """
        times = np.minimum(_time(self.log_times), cap)
        rul = np.minimum(times[:, _LOG_ODDS == 0].ravel(), np.einsum("np,p->n", times, _MASSES))
        return np.where(self.quantiles(np.array([1 - _SURE]))[:, 0] >= cap, cap, rul)

    def bounds(self, level: float, cap: float) -> np.ndarray:
        """Read off each unit's remaining life, and an interval around it.

        Args:
            level: The chance that the interval holds the capped life.
            cap: The longest life worth telling apart, or infinity.

        Returns:
            The remaining life, the interval's lower end and its upper end, all from 0 to the cap. Shape (3, N).
        """
        tail = (1 - level) / 2
        # An interval that ends at the cap cannot miss there, so up to all of its misses may fall below it.
        past_cap = self.survival(np.array([cap])) if np.isfinite(cap) else np.zeros((len(self.log_times), 1))
        (lower,) = self.quantiles(past_cap.clip(tail, 2 * tail)).T
        (upper,) = self.quantiles(np.array([1 - tail])).T
        rul = self.remaining_life(cap)
        return np.minimum([rul, np.minimum(lower, rul), upper], cap)


def _time(log_times: np.ndarray) -> np.ndarray:
    return np.maximum(np.exp(np.minimum(log_times, _MAX_LOG_TIME)) - _HALF_STEP, 0)


def _interpolate(x: np.ndarray, known_x: np.ndarray, known_y: np.ndarray) -> np.ndarray:
    """Interpolate along each of N rows, and continue the outer lines. An argument with one axis serves every row."""
    rows = max(len(array) for array in (x, known_x, known_y) if array.ndim == 2)
    x, known_x, known_y = (np.broadcast_to(array, (rows, array.shape[-1])) for array in (x, known_x, known_y))
    after = torch.searchsorted(torch.tensor(known_x), torch.tensor(x)).numpy().clip(1, known_x.shape[1] - 1)
    x0, x1, y0, y1 = (np.take_along_axis(known, at, 1) for known in (known_x, known_y) for at in (after - 1, after))
    return y0 + (x - x0) * (y1 - y0) / np.maximum(x1 - x0, 1e-12)
