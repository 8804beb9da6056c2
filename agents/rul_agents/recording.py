"""A record of every point that an env visits."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import pandas as pd

from rul_predictors.fleets import Point

type Row = dict[str, float]
type Listener = Callable[[Row], object]

MEASURES = [
    "window",
    "n_neighbors",
    "mse",
    "aic",
    "dtw_similarity",
    "diverged",
    "score",
    "reward",
    "reward_base",
    "reward_improve",
    "reward_stability",
]
COLUMNS = ["episode", "step", *MEASURES]


class Recorder(gym.Wrapper):
    """Keeps a row for each reset, which is step 0, and for each step.

    Args:
        env: A `RULTuning-v0`.
        listeners: Each is called with every new row.
    """

    def __init__(self, env: gym.Env, listeners: Sequence[Listener] = ()) -> None:
        super().__init__(env)
        self._listeners = listeners
        self._rows: list[Row] = []
        self._episode = -1
        self._step = 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Reset the env, and record its start."""
        observation, info = self.env.reset(seed=seed, options=options)
        self._episode += 1
        self._step = 0
        self._record(info)
        return observation, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the env, and record where it went."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._step += 1
        self._record(info | {"reward": reward})
        return observation, reward, terminated, truncated, info

    def _record(self, info: dict[str, Any]) -> None:
        row = {"episode": self._episode, "step": self._step, **info}
        self._rows.append(row)
        for listener in self._listeners:
            listener(row)

    def table(self) -> pd.DataFrame:
        """Gather the rows.

        Returns:
            A table with `COLUMNS`. At step 0, the rewards other than `reward_base` are NaN.
        """
        return pd.DataFrame(self._rows, columns=COLUMNS)


def visited_points(table: pd.DataFrame) -> list[Point]:
    """Read the points out of a record of steps.

    Args:
        table: From `Recorder.table` or `rollout`.

    Returns:
        Each row's (L, M), in order.
    """
    return list(zip(table["window"].tolist(), table["n_neighbors"].tolist(), strict=True))
