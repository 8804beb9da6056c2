"""The composite reward (Eqs. 29-32). Each measure is first divided by its value at a reference point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Real

from rul_predictors.errors import InputError

from rul_env.evaluation import Evaluation

RECENT = 5  # the evaluations whose MSE the stability term reads
Measures = tuple[float, float, float]  # MSE, AIC and DTW similarity, relative to the reference


@dataclass(frozen=True)
class Weights:
    mse: float = 1.0  # alpha 1
    aic: float = 0.01  # alpha 2
    similarity: float = 0.05  # alpha 3
    mse_gain: float = 0.1  # beta 1
    aic_gain: float = 0.001  # beta 2
    similarity_gain: float = 0.005  # beta 3
    stability: float = 0.1  # gamma 1

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if not (isinstance(value := getattr(self, name), Real) and 0 <= float(value) < math.inf):
                raise InputError(f"the reward's weight {name!r} must be a number of 0 or more; got {value!r}")


def relative(evaluation: Evaluation, reference: Evaluation) -> Measures:
    return (
        evaluation.mse / reference.mse if reference.mse else 1 + evaluation.mse,
        evaluation.aic / reference.aic,
        evaluation.dtw_similarity / reference.dtw_similarity,
    )


def base_reward(now: Measures, weights: Weights) -> float:
    """Eq. 29."""
    return -weights.mse * now[0] - weights.aic * now[1] + weights.similarity * now[2]


def improvement_reward(before: Measures, now: Measures, weights: Weights) -> float:
    """Eq. 30."""
    return (
        weights.mse_gain * (before[0] - now[0])
        + weights.aic_gain * (before[1] - now[1])
        + weights.similarity_gain * (now[2] - before[2])
    )


def stability_reward(recent_mse: Sequence[float], weights: Weights) -> float:
    """Eq. 31, with the population's standard deviation."""
    mean = sum(recent_mse) / len(recent_mse)
    return -weights.stability * math.dist(recent_mse, [mean] * len(recent_mse)) / math.sqrt(len(recent_mse))
