"""A record of every point that an env visits."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import pandas as pd

Row = dict[str, Any]
COLUMNS = [
    *("episode", "step", "window", "n_neighbors", "mse", "aic", "dtw_similarity", "diverged"),
    *("reward", "reward_base", "reward_improve", "reward_stability"),
]


class Recorder(gym.Wrapper):
    """Keeps a row for each reset (step 0) and each step, and hands it to the listeners."""

    def __init__(self, env: gym.Env, listeners: Sequence[Callable[[Row], object]] = ()) -> None:
        super().__init__(env)
        self.listeners, self.episode, self.steps = listeners, -1, 0
        self.rows: list[Row] = []

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self.episode, self.steps = self.episode + 1, 0
        self._record(info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        result = self.env.step(action)
        self.steps += 1
        self._record(result[4] | {"reward": result[1]})
        return result

    def _record(self, info: Row) -> None:
        self.rows.append({"episode": self.episode, "step": self.steps} | info)
        for listener in self.listeners:
            listener(self.rows[-1])

    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.rows, columns=COLUMNS)
