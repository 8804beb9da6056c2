"""The composite reward (Eqs. 29-32): base + improvement + stability."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

from rul_env.tuning.evaluation import Evaluation
from rul_predictors import InputError

STABILITY_STEPS = 5  # The stability term reads the MSE of this many latest steps.


@dataclass(frozen=True)
class Weights:
    """The weights of the reward's terms. Each measure is first divided by its value at the untuned point.

    Args:
        mse: The cost of the mean squared error (the paper's alpha 1).
        aic: The cost of the AIC (alpha 2).
        similarity: The worth of the DTW similarity (alpha 3).
        mse_gain: The worth of a fall in the MSE since the last step (beta 1).
        aic_gain: The worth of a fall in the AIC (beta 2).
        similarity_gain: The worth of a rise in the similarity (beta 3).
        stability: The cost of the standard deviation of the last five MSEs (gamma 1).

    Raises:
        InputError: If a weight is not a finite number of 0 or more.
    """

    mse: float = 1.0
    aic: float = 0.01
    similarity: float = 0.05
    mse_gain: float = 0.1
    aic_gain: float = 0.001
    similarity_gain: float = 0.005
    stability: float = 0.1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"the reward's weight {name!r} must be a number of 0 or more; got {value!r}")


class Ratios(NamedTuple):
    """A point's measures, each divided by its value at the untuned point.

    Attributes:
        mse: Below 1 is better.
        aic: Below 1 is better.
        similarity: Above 1 is better.
    """

    mse: float
    aic: float
    similarity: float


def ratios(evaluation: Evaluation, reference: Evaluation) -> Ratios:
    """Put a point's measures on one scale. As they stand, the AIC is thousands of times the MSE.

    Args:
        evaluation: The point's.
        reference: The untuned point's.

    Returns:
        The ratios. If the reference has no error at all, the MSE's is 1 + the point's MSE.
    """
    return Ratios(
        mse=evaluation.mse / reference.mse if reference.mse else 1 + evaluation.mse,
        aic=evaluation.aic / reference.aic,
        similarity=evaluation.dtw_similarity / reference.dtw_similarity,
    )


def base_reward(now: Ratios, weights: Weights) -> float:
    """Reward being at a good point (Eq. 29).

    Args:
        now: The point's measures.
        weights: The reward's weights.

    Returns:
        The reward. With the default weights, it is -0.96 at the untuned point.
    """
    return -weights.mse * now.mse - weights.aic * now.aic + weights.similarity * now.similarity


def improvement_reward(before: Ratios, now: Ratios, weights: Weights) -> float:
    """Reward moving to a better point (Eq. 30).

    Args:
        before: The measures of the point that the step left.
        now: Those of the point that it reached.
        weights: The reward's weights.

    Returns:
        The reward, which is negative for a move to a worse point.
    """
    return (
        weights.mse_gain * (before.mse - now.mse)
        + weights.aic_gain * (before.aic - now.aic)
        + weights.similarity_gain * (now.similarity - before.similarity)
    )


def stability_reward(recent_mse: Sequence[float], weights: Weights) -> float:
    """Reward settling down (Eq. 31).

    Args:
        recent_mse: The MSE ratios of the latest steps, this one included.
        weights: The reward's weights.

    Returns:
        0 or less, in proportion to their standard deviation as a population.
    """
    # This runs at every step, and `math.dist` is many times quicker than NumPy or `statistics` on five values.
    count = len(recent_mse)
    mean = sum(recent_mse) / count
    distance_from_mean = math.dist(recent_mse, [mean] * count)
    return -weights.stability * distance_from_mean / math.sqrt(count)
