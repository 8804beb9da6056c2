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

from rul_agents.settings import ALGORITHMS, OFF_POLICY, ON_POLICY, find_algorithm


def make_agent(algo: str | type[BaseAlgorithm], env: Any, seed: int = 0, **overrides: Any) -> BaseAlgorithm:
    """An agent by name, or of any SB3-compatible class. `overrides` go to its constructor."""
    if isinstance(algo, str):
        algo = getattr(stable_baselines3, find_algorithm(algo).upper())
    assert not isinstance(algo, str)
    usual = OFF_POLICY if issubclass(algo, OffPolicyAlgorithm) else ON_POLICY
    settings = dict(ALGORITHMS.get(algo.__name__.lower(), usual))
    del settings["n_timesteps"]
    if spread := settings.pop("noise_std", 0):
        settings["action_noise"] = NormalActionNoise(np.zeros(2), np.full(2, spread))
    accepted = inspect.signature(algo).parameters
    settings = {name: value for name, value in copy.deepcopy(settings).items() if name in accepted}
    # The policy is so small that a GPU only adds delay; the env's own training still uses one.
    return algo(**{"policy": "MlpPolicy", "env": env, "seed": seed, "device": "cpu", **settings, **overrides})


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
