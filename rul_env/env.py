"""`RULTuning-v0`."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from rul_predictors.data.loading import Data
from rul_predictors.errors import InputError

from rul_env import reward
from rul_env.evaluation import Evaluation, Lattice, Point
from rul_env.objective import Objective

_SHARPNESS = 1.0, 0.5, 4.0  # MSE, AIC and similarity are observed as tanh(sharpness · log(value / reference))


class Visit(NamedTuple):
    """All that a step needs to know about a lattice point."""

    measures: reward.Measures
    scaled: tuple[float, ...]
    info: dict[str, Any]

    @property
    def base_reward(self) -> float:
        return self.info["reward_base"]


class RULTuningEnv(gym.Env[np.ndarray, np.ndarray]):
    """Tune the window length L and the neighbour count M of a remaining-useful-life predictor.

    A step moves a continuous position, and evaluates the nearest lattice point: it builds the personalised data set,
    trains the network on it and validates on held-out units. A point that was evaluated before is looked up.

    Action: (ΔL, ΔM) in [-1, 1]². 1 moves `max_move` of the way along the lattice's axis.

    Observation: (L, M, MSE, AIC, DTW similarity), each scaled into [-1, 1]. `info` has them in natural units.

    Reward: base + improvement + stability (Eqs. 29-32), with each measure divided by its value at the untuned point.

    Start: a random position, or `options={"window": 75, "n_neighbors": 150}`, or `options={"untuned": True}`.

    End: truncation after 20 steps. An episode never terminates.

    Args:
        data: a C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        objective: in place of `data`, an `Objective`, or any function (L, M) → `Evaluation` with `windows` and
            `neighbors`.
        weights: the reward's, as `Weights` or a dict of some of them.
        max_move: the share of an axis that one step can cross.
        settings: those of `Objective`.
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        data: Data = None,
        *,
        objective: Callable[[int, int], Evaluation] | None = None,
        weights: reward.Weights | Mapping[str, float] | None = None,
        max_move: float = 0.25,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'ansi' or 'rgb_array'; got {render_mode!r}")
        if not 0 < max_move <= 1:
            raise InputError(f"max_move must be above 0 and at most 1; got {max_move}")
        if objective is None:
            objective = Objective(data, **settings)
        elif data is not None or set(settings) != (
            set() if isinstance(objective, Objective) else {"windows", "neighbors"}
        ):
            raise InputError("an Objective takes no data or settings beside it; a function takes windows and neighbors")
        if isinstance(objective, Objective):
            self.lattice, self.untuned, self.name = objective.lattice, objective.untuned, objective.fleet.name
        else:
            self.lattice = Lattice.of(**settings)
            self.untuned, self.name = self.lattice.nearest(0.5, 0.5), "custom objective"
        self.objective, self.max_move, self.render_mode = objective, max_move, render_mode
        self.weights = weights if isinstance(weights, reward.Weights) else reward.Weights(**weights or {})
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Box(-1, 1, (5,), np.float32)
        self.visits: dict[Point, Visit] = {}
        self.path: list[Point] = []  # this episode's

    @cached_property
    def reference(self) -> Evaluation:
        return self.objective(*self.untuned)

    def visit(self, point: Point) -> Visit:
        """Evaluate a point, without moving there."""
        if point not in self.visits:
            found = self.objective(*point)
            measures = reward.relative(found, self.reference)
            scaled = (math.tanh(k * math.log(max(m, 1e-12))) for k, m in zip(_SHARPNESS, measures, strict=True))
            info = {"window": point[0], "n_neighbors": point[1], **vars(found)}
            info["reward_base"] = reward.base_reward(measures, self.weights)
            self.visits[point] = Visit(measures, tuple(scaled), info)
        return self.visits[point]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        x, y = self._start(dict(options or {}))
        self.path, self._recent = [], deque[float](maxlen=reward.RECENT)
        return self._move(x, y), dict(self._now.info)

    def _start(self, options: dict[str, Any]) -> list[float]:
        axes = {"window": self.lattice.windows, "n_neighbors": self.lattice.neighbors}
        if options.pop("untuned", False):
            options = dict(zip(axes, self.untuned, strict=True)) | options
        for name, value in options.items():
            if name not in axes:
                raise InputError(f"unknown option {name!r}; reset takes window, n_neighbors and untuned")
            if not (isinstance(value, Real) and axes[name][0] <= float(value) <= axes[name][-1]):
                raise InputError(f"{name} must lie from {axes[name][0]} to {axes[name][-1]}; got {value!r}")
        asked = self.lattice.position(*(options.get(name, 0) for name in axes))
        drawn = self.np_random.random(2).tolist()
        return [asked[n] if name in options else drawn[n] for n, name in enumerate(axes)]

    def _move(self, x: float, y: float) -> np.ndarray:
        point = self.lattice.nearest(x, y)
        self._now, self._position = self.visit(point), (x, y)
        self.path.append(point)
        self._recent.append(self._now.measures[0])
        return np.array((2 * x - 1, 2 * y - 1, *self._now.scaled), np.float32)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, float)
        if action.shape != (2,) or not math.isfinite(sum(moves := action.tolist())):
            raise InputError(f"the action must be two finite numbers, (ΔL, ΔM); got {action}")
        before = self._now.measures
        x, y = (
            min(max(p + self.max_move * min(max(a, -1), 1), 0), 1) for p, a in zip(self._position, moves, strict=True)
        )
        observation = self._move(x, y)
        improve = reward.improvement_reward(before, self._now.measures, self.weights)
        stability = reward.stability_reward(self._recent, self.weights)
        info = self._now.info | {"reward_improve": improve, "reward_stability": stability}
        return observation, float(info["reward_base"] + improve + stability), False, False, info

    def render(self) -> Any:
        from rul_env import rendering

        if self.render_mode is None:
            return None
        return (rendering.as_text if self.render_mode == "ansi" else rendering.as_image)(self)
