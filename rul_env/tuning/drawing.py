"""What the envs over several fleets share: each episode is played on one that is drawn at random."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rul_env.tuning.env import RULTuningEnv
from rul_predictors import InputError


class DrawingEnv(gym.Env[np.ndarray, np.ndarray]):
    """Plays each episode on one of several `RULTuning-v0`, which is drawn at the reset.

    Args:
        envs: The envs to draw from, under "train" and "test". There is at least one under `split`.
        split: Where `reset` draws from, unless its options say otherwise.
        render_mode: That of the envs.

    Attributes:
        current: The env that is being played.
        index: Its place in its list, which is also `info["fleet"]`.
    """

    metadata = RULTuningEnv.metadata

    def __init__(self, envs: Mapping[str, Sequence[RULTuningEnv]], split: str, render_mode: str | None) -> None:
        self.envs = envs
        self.split = split
        self.index = 0
        self.current = envs[split][0]
        self.render_mode = render_mode
        self.action_space = self.current.action_space
        self.observation_space = self.current.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Draw a fleet, and start an episode on it.

        Args:
            seed: Picks the fleet and the start.
            options: Those of `RULTuning-v0`. Also `split`, which is "train" or "test", and `fleet`, which takes the
                one with that index and draws none.

        Returns:
            The observation, shape (5,), and `info`, which also has `fleet`.

        Raises:
            InputError: If the split has no fleets, or none with that index.
        """
        super().reset(seed=seed)
        options = dict(options or {})
        split = options.pop("split", self.split)
        envs = self.envs.get(split)
        if not envs:
            raise InputError(f"this env has no {split!r} fleets; split must be 'train', or 'test' if it was given some")
        index = options.pop("fleet", int(self.np_random.integers(len(envs))))
        if index not in range(len(envs)):
            raise InputError(f"fleet must be a whole number from 0 to {len(envs) - 1}; got {index!r}")
        self.index = int(index)
        self.current = envs[self.index]
        self.current.np_random = self.np_random  # One seed then decides everything.
        observation, info = self.current.reset(options=options)
        return observation, info | {"fleet": self.index}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take a step on the current fleet.

        Args:
            action: (ΔL, ΔM), each from -1 to 1.

        Returns:
            What `RULTuning-v0` returns, with `fleet` in `info`.
        """
        observation, reward, terminated, truncated, info = self.current.step(action)
        info["fleet"] = self.index
        return observation, reward, terminated, truncated, info

    def render(self) -> str | np.ndarray | None:  # type: ignore[override]
        """Show the current fleet's episode.

        Returns:
            What `RULTuning-v0` returns.
        """
        return self.current.render()
