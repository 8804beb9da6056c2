"""`Landscape`: the base reward of any point (L, M). The env walks over one; sweeps and searches use it directly."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

from rul_env.tuning import reward
from rul_env.tuning.evaluation import Evaluation
from rul_env.tuning.reward import Ratios, Weights
from rul_predictors.fleets import Lattice, Point

type ObjectiveFunction = Callable[[int, int], Evaluation]
"""Called with (L, M). An `Objective` is one."""


@runtime_checkable
class LatticeObjective(Protocol):
    """An objective that brings its own lattice: an `Objective`, or a `RecordedObjective`."""

    @property
    def name(self) -> str:
        """The fleet's name."""

    @property
    def lattice(self) -> Lattice:
        """The points that an agent can reach."""

    @property
    def untuned(self) -> Point:
        """The one that the others are measured against."""

    def __call__(self, window: int, n_neighbors: int) -> Evaluation:
        """Give a point's measures."""


# A measure is observed as tanh(sharpness · ln(ratio)). One that varies little over a lattice gets a higher sharpness.
_MSE_SHARPNESS = 1.0
_AIC_SHARPNESS = 0.5
_SIMILARITY_SHARPNESS = 4.0
_ALMOST_1 = 1 - 1e-6  # In float32, an extreme ratio is observed as exactly 1, which cannot be undone.


class ScoredPoint(NamedTuple):
    """All that the env needs to know about a point.

    Attributes:
        evaluation: Its measures, in their natural units.
        ratios: The same, divided by the untuned point's.
        observed: The same, as the agent observes them: MSE, AIC and similarity, each from -1 to 1.
        base_reward: Eq. 29.
        info: The point, its measures and its base reward, under their names in the env's `info`. Do not change it.
    """

    evaluation: Evaluation
    ratios: Ratios
    observed: tuple[float, float, float]
    base_reward: float
    info: dict[str, float]


class Landscape:
    """Scores points (L, M) by the env's base reward, without an env.

    Args:
        objective: An `Objective`, or any function (L, M) -> `Evaluation`.
        untuned: The point whose measures all the others are divided by, such as `objective.untuned`.
        weights: The reward's weights, as `Weights` or as a dict of some of them.

    Attributes:
        scored: Every point that has been scored so far.

    Example:
        >>> def objective(window, n_neighbors):
        ...     return Evaluation(mse=1000 / window, aic=window * n_neighbors, dtw_similarity=0.5)
        >>> landscape = Landscape(objective, untuned=(50, 10))
        >>> round(landscape.base_reward((50, 10)), 2), round(landscape.base_reward((100, 10)), 2)
        (-0.96, -0.47)
    """

    def __init__(
        self, objective: ObjectiveFunction, untuned: Point, weights: Weights | Mapping[str, float] | None = None
    ) -> None:
        self.objective = objective
        self.untuned = untuned
        self.weights = weights if isinstance(weights, Weights) else Weights(**(weights or {}))
        self.scored: dict[Point, ScoredPoint] = {}

    @cached_property
    def reference(self) -> Evaluation:
        """The untuned point's measures."""
        return self.objective(*self.untuned)

    def score(self, point: Point) -> ScoredPoint:
        """Score a point, evaluating it if it is new.

        Args:
            point: (L, M), with L in sampling steps.

        Returns:
            Its measures and base reward.
        """
        if point not in self.scored:
            self.scored[point] = self._score_anew(point)
        return self.scored[point]

    def base_reward(self, point: Point) -> float:
        """Score a point by its base reward alone.

        Args:
            point: (L, M), with L in sampling steps.

        Returns:
            The reward. Higher is better.
        """
        return self.score(point).base_reward

    def _score_anew(self, point: Point) -> ScoredPoint:
        window, n_neighbors = point
        evaluation = self.objective(window, n_neighbors)
        ratios = reward.ratios(evaluation, self.reference)
        base_reward = reward.base_reward(ratios, self.weights)
        observed = (
            _squash(ratios.mse, _MSE_SHARPNESS),
            _squash(ratios.aic, _AIC_SHARPNESS),
            _squash(ratios.similarity, _SIMILARITY_SHARPNESS),
        )
        measures = {name: value for name, value in vars(evaluation).items() if value is not None}
        info = {"window": window, "n_neighbors": n_neighbors, **measures, "reward_base": base_reward}
        return ScoredPoint(evaluation=evaluation, ratios=ratios, observed=observed, base_reward=base_reward, info=info)


def observed_base_reward(observed: Iterable[float]) -> float:
    """Work a point's base reward out from what an agent observes of it.

    Args:
        observed: The last three values of an observation: MSE, AIC and similarity.

    Returns:
        The base reward under the default weights.
    """
    sharpnesses = _MSE_SHARPNESS, _AIC_SHARPNESS, _SIMILARITY_SHARPNESS
    inside = [max(-_ALMOST_1, min(value, _ALMOST_1)) for value in observed]
    ratios = [math.exp(math.atanh(value) / sharpness) for value, sharpness in zip(inside, sharpnesses, strict=True)]
    return reward.base_reward(Ratios(*ratios), Weights())


def _squash(ratio: float, sharpness: float) -> float:
    """Map a ratio of 0 or more into [-1, 1], with 1 going to 0."""
    return math.tanh(sharpness * math.log(max(ratio, 1e-12)))
