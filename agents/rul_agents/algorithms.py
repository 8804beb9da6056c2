"""Stable-Baselines3's algorithms, set up for short, costly episodes."""

import copy
import inspect
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from rul_agents.settings import ALGORITHMS, find_algorithm


def _look_up(algo: str | type[BaseAlgorithm]) -> tuple[Any, dict[str, Any]]:
    """The class and its settings. One that is not in the table gets those of its family."""
    kind: Any = getattr(stable_baselines3, find_algorithm(algo).upper()) if isinstance(algo, str) else algo
    family = ALGORITHMS["sac"] if issubclass(kind, OffPolicyAlgorithm) else ALGORITHMS["ppo"]
    return kind, copy.deepcopy(ALGORITHMS.get(kind.__name__.lower(), family))


def default_steps(algo: str | type[BaseAlgorithm]) -> int:
    return int(_look_up(algo)[1]["n_timesteps"])


def make_agent(algo: str | type[BaseAlgorithm], env: Any, seed: int = 0, **overrides: Any) -> BaseAlgorithm:
    """An agent by name, or of any SB3-compatible class. `overrides` go to its constructor."""
    kind, settings = _look_up(algo)
    if spread := settings.get("noise_std"):
        settings["action_noise"] = NormalActionNoise(np.zeros(2), np.full(2, spread))
    accepted = {name: value for name, value in settings.items() if name in inspect.signature(kind).parameters}
    # The policy is so small that a GPU only adds delay; the env's own training still uses one.
    return kind(**{"policy": "MlpPolicy", "env": env, "seed": seed, "device": "cpu", **accepted, **overrides})


def rollout(agent: Any, env: gym.Env, seed: int | None = None, options: dict[str, Any] | None = None) -> pd.DataFrame:
    """One episode without exploration: a row for the start and for each step, with `info` and the reward."""
    observation, info = env.reset(seed=seed, options=options)
    rows, state, over = [info], None, False
    while not over:
        action, state = agent.predict(observation, state, deterministic=True)
        observation, reward, terminated, truncated, info = env.step(action)
        rows.append(info | {"reward": reward})
        over = terminated or truncated
    return pd.DataFrame(rows).rename_axis("step")
