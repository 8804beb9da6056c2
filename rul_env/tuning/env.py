"""`RULTuning-v0`."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from rul_env.tuning.landscape import Landscape, LatticeObjective, ObjectiveFunction
from rul_env.tuning.reward import STABILITY_STEPS, Weights, improvement_reward, stability_reward
from rul_predictors import InputError
from rul_predictors.fleets import Lattice, Point
from rul_predictors.reading import Data


class RULTuningEnv(gym.Env[np.ndarray, np.ndarray]):
    """Tune the window length L and the neighbour count M of a predictor of remaining useful life.

    The agent has a continuous position over a lattice of points (L, M), and each step evaluates the nearest point. That
    finds each validation window's M nearest training windows of length L, by dynamic time warping (DTW). It trains the
    members that the point would add to a model: a network, which those neighbours correct, and trees on the window. It
    measures their error by cross-validation. A point that was evaluated before is looked up. The *untuned point* is the
    one nearest to the L and M that `RULPredictor` would choose.

    Action: (ΔL, ΔM), each from -1 to 1. An action of 1 moves `max_move` of the way along that axis of the lattice.

    Observation: five values from -1 to 1. The first two are the continuous position along the axes of L and M. Then
    come the nearest point's mean squared error (MSE), Akaike's information criterion (AIC) and DTW similarity. Each of
    those is tanh(k · ln(value / the untuned point's)), with k = 1, 0.5 and 4, so 0 means "as at the untuned point".
    `info` has the point and its measures in natural units.

    Reward: base + improvement + stability (Eqs. 29-32), with each measure divided by its value at the untuned point.

    Start: a random position, unless `reset` is given options.

    End: `gym.make` truncates an episode after 20 steps. It never terminates.

    Args:
        data: A C-MAPSS name, a path, a DataFrame or a `Fleet`. The default is the simulated fleet.
        objective: In place of `data`, an `Objective`. Or any function (L, M) -> `Evaluation`, together with the
            settings `windows` and `neighbors`.
        weights: The reward's weights, as `Weights` or as a dict of some of them.
        reward: A function of your own in place of the composite reward. It is called with each step's `info`.
        max_move: The share of an axis that one step can cross.
        render_mode: "ansi" for a line of text, or "rgb_array" for a picture.
        **settings: Arguments of `Objective`, such as `network` or `windows`.

    Attributes:
        lattice: The points that the agent can reach.
        landscape: Scores those points, and holds the objective.
        path: The points of this episode so far.
        name: The fleet's name.

    Example:
        >>> from rul_predictors import simulate_fleet
        >>> env = gym.make("rul_env:RULTuning-v0", data=simulate_fleet(12, life=60), windows=[10, 20, 30, 40, 50])
        >>> observation, info = env.reset(options={"window": 10, "n_neighbors": 20})
        >>> observation, reward, terminated, truncated, info = env.step([1, 0])
        >>> info["window"], info["n_neighbors"], observation.shape
        (20, 20, (5,))
    """

    metadata = {"render_modes": ["ansi", "rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(
        self,
        data: Data = None,
        *,
        objective: ObjectiveFunction | None = None,
        weights: Weights | Mapping[str, float] | None = None,
        reward: Callable[[dict[str, Any]], float] | None = None,
        max_move: float = 0.25,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise InputError(f"render_mode must be 'ansi' or 'rgb_array'; got {render_mode!r}")
        if not 0 < max_move <= 1:
            raise InputError(f"max_move must be above 0 and at most 1; got {max_move}")
        if reward is not None and not callable(reward):
            raise InputError(f"reward must be a function of a step's info; got {reward!r}. For weights, pass weights=")
        if objective is None:
            from rul_env.tuning.objective import Objective  # It loads torch, which a recorded objective never needs.

            objective = Objective(data, **settings)
        else:
            _check_arguments_beside(objective, data, settings)

        if isinstance(objective, LatticeObjective):
            self.name = objective.name
            self.lattice = objective.lattice
            untuned = objective.untuned
        else:
            self.name = "custom objective"
            self.lattice = Lattice.of(settings["windows"], settings["neighbors"])
            untuned = self.lattice.nearest(0.5, 0.5)
        self.landscape = Landscape(objective, untuned, weights)

        self._own_reward = reward
        self.max_move = max_move
        self.render_mode = render_mode
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Box(-1, 1, (5,), np.float32)
        self.path: list[Point] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start an episode, and evaluate its first point.

        Args:
            seed: Picks the random start, and nothing else.
            options: `window` and `n_neighbors` set the start on their axes. `{"untuned": True}` starts at the untuned
                point.

        Returns:
            The observation, shape (5,). Then `info`, with `window`, `n_neighbors`, `mse`, `aic`, `dtw_similarity`,
            `diverged`, `score` and `reward_base`.

        Raises:
            InputError: If an option is unknown, or lies beyond the lattice.
        """
        super().reset(seed=seed)
        x, y = self._starting_position(options or {})
        self.path = []
        self._recent_mse: deque[float] = deque(maxlen=STABILITY_STEPS)
        observation = self._move_to(x, y)
        return observation, dict(self._current.info)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Move, and evaluate the nearest point.

        Args:
            action: (ΔL, ΔM). Each is clipped to lie from -1 to 1, and the position stops at the lattice's edges.

        Returns:
            The observation, the reward, False twice (terminated and truncated), and `info`. That is as after `reset`,
            with `reward_improve` and `reward_stability` too.

        Raises:
            InputError: If the action is not two finite numbers, or a reward of your own is not one.
        """
        move_x, move_y = _check_action(action)
        x, y = self._position
        x = _clip(x + self.max_move * _clip(move_x, -1, 1), 0, 1)
        y = _clip(y + self.max_move * _clip(move_y, -1, 1), 0, 1)

        before = self._current
        observation = self._move_to(x, y)
        now = self._current

        weights = self.landscape.weights
        improvement = improvement_reward(before.ratios, now.ratios, weights)
        stability = stability_reward(self._recent_mse, weights)
        total = float(now.base_reward + improvement + stability)
        info = now.info | {"reward_improve": improvement, "reward_stability": stability}
        if self._own_reward is not None:
            total = _check_reward(self._own_reward(dict(info)))
        return observation, total, False, False, info

    def _move_to(self, x: float, y: float) -> np.ndarray:
        """Go to a position, score the nearest point, and return the observation."""
        point = self.lattice.nearest(x, y)
        self._current = self.landscape.score(point)
        self._position = x, y
        self._recent_mse.append(self._current.ratios.mse)
        self.path.append(point)
        return np.array((2 * x - 1, 2 * y - 1, *self._current.observed), np.float32)

    def _starting_position(self, options: dict[str, Any]) -> tuple[float, float]:
        asked: dict[str, float] = {}
        if options.get("untuned"):
            asked["window"], asked["n_neighbors"] = self.landscape.untuned
        axes = {"window": self.lattice.windows, "n_neighbors": self.lattice.neighbors}
        for name, value in options.items():
            if name == "untuned":
                continue
            if name not in axes:
                raise InputError(f"unknown option {name!r}; reset takes window, n_neighbors and untuned")
            lowest, highest = axes[name][0], axes[name][-1]
            if not isinstance(value, Real) or not lowest <= float(value) <= highest:
                raise InputError(f"{name} must lie from {lowest} to {highest}; got {value!r}")
            asked[name] = float(value)

        # Both numbers are always drawn, so that an option does not change the starts of later episodes.
        x, y = self.np_random.random(2).tolist()
        asked_x, asked_y = self.lattice.position(asked.get("window", 0), asked.get("n_neighbors", 0))
        if "window" in asked:
            x = asked_x
        if "n_neighbors" in asked:
            y = asked_y
        return x, y

    @property
    def rmse_by_point(self) -> dict[Point, float]:
        """The validation RMSE at each point that this env has visited, in the fleet's unit of time."""
        return {point: scored.evaluation.mse**0.5 for point, scored in self.landscape.scored.items()}

    def render(self) -> str | np.ndarray | None:  # type: ignore[override]
        """Show the episode so far.

        Returns:
            For "ansi", a line about the current point. For "rgb_array", a picture of the points evaluated and the path
            over them, as uint8 of shape (height, width, 3). With no render mode, None.
        """
        if self.render_mode == "ansi":
            window, n_neighbors = self.path[-1]
            evaluation = self._current.evaluation
            return (
                f"{self.name}, step {len(self.path) - 1}: L = {window}, M = {n_neighbors}, MSE {evaluation.mse:.4g}, "
                f"AIC {evaluation.aic:.4g}, similarity {evaluation.dtw_similarity:.3f}, "
                f"base reward {self._current.base_reward:.3f}"
            )
        if self.render_mode == "rgb_array":
            from rul_env import rendering  # It loads matplotlib, which most runs never need.

            return rendering.to_pixels(rendering.plot_episode(self))
        return None


def _check_arguments_beside(objective: ObjectiveFunction, data: Data, settings: Mapping[str, object]) -> None:
    expected = set() if isinstance(objective, LatticeObjective) else {"windows", "neighbors"}
    if data is not None or set(settings) != expected:
        raise InputError("an Objective takes no data or settings beside it; a function takes windows and neighbors")


def _check_action(action: np.ndarray) -> list[float]:
    """Return the two moves as plain floats, whose arithmetic is far quicker than NumPy's."""
    action = np.asarray(action, float)
    moves = action.tolist()
    if action.shape != (2,) or not math.isfinite(moves[0]) or not math.isfinite(moves[1]):
        raise InputError(f"the action must be two finite numbers, (ΔL, ΔM); got {action}")
    return moves


def _check_reward(reward: object) -> float:
    if not isinstance(reward, Real) or not math.isfinite(reward):
        raise InputError(f"the reward function must return a finite number; got {reward!r}")
    return float(reward)


def _clip(value: float, low: float, high: float) -> float:
    if value < low:
        return low
    return high if value > high else value
