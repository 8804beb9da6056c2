"""Stable-Baselines3's algorithms, set up for short, costly episodes."""

import copy
import inspect
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import pandas as pd
import stable_baselines3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv
from torch.optim import Optimizer

from rul_agents.settings import ALGORITHMS, find_algorithm

type Algorithm = str | type[BaseAlgorithm]
"""The name "ddpg", "td3", "sac", "ppo" or "a2c", or any class that is compatible with Stable-Baselines3."""

type AgentState = tuple[np.ndarray, ...] | None
"""What a recurrent policy carries from one step to the next."""


class Agent(Protocol):
    """Anything that chooses actions as a Stable-Baselines3 agent does."""

    def predict(
        self, observation: np.ndarray, state: AgentState = None, *, deterministic: bool = False
    ) -> tuple[np.ndarray, AgentState]:
        """Return the action for an observation, and the state for the next call."""


def _find_class(algo: Algorithm) -> type[BaseAlgorithm]:
    if isinstance(algo, str):
        return getattr(stable_baselines3, find_algorithm(algo).upper())
    return algo


def _find_settings(agent_class: type[BaseAlgorithm]) -> dict[str, Any]:
    """Return a copy of a class's settings. One that is not in the table gets those of SAC or PPO."""
    name = agent_class.__name__.lower()
    if name not in ALGORITHMS:
        name = "sac" if issubclass(agent_class, OffPolicyAlgorithm) else "ppo"
    return copy.deepcopy(ALGORITHMS[name])


def default_steps(algo: Algorithm) -> int:
    """Look up how long an algorithm needs to learn this env.

    Args:
        algo: A name or a class, as for `make_agent`.

    Returns:
        The number of env steps.

    Example:
        >>> default_steps("td3")
        600
    """
    return int(_find_settings(_find_class(algo))["n_timesteps"])


def make_agent(algo: Algorithm, env: gym.Env | VecEnv, seed: int = 0, **overrides: Any) -> BaseAlgorithm:
    """Make an untrained Stable-Baselines3 agent, with settings that suit this env.

    Args:
        algo: "ddpg", "td3", "sac", "ppo" or "a2c", or any compatible class. A class that has no settings of its own in
            `rul_agents.settings` gets those of SAC or PPO that it accepts.
        env: The env to learn in.
        seed: The agent's seed.
        **overrides: Arguments for the class's constructor, in place of ours.

    Returns:
        The agent. Call its `learn` to train it.

    Raises:
        InputError: If the name is unknown.

    Example:
        >>> from rul_env import Evaluation
        >>> def objective(window, n_neighbors):  # A stand-in that trains nothing. Longer windows are better.
        ...     return Evaluation(mse=1000 / window, aic=1, dtw_similarity=1)
        >>> env = gym.make("RULTuning-v0", objective=objective, windows=[10, 20, 30], neighbors=[5])
        >>> agent = make_agent("td3", env).learn(160)
        >>> episode = rollout(agent, env, options={"window": 10})
        >>> len(episode), int(episode["window"].iloc[-1])
        (21, 30)
    """
    agent_class = _find_class(algo)
    settings = _find_settings(agent_class)
    if "noise_std" in settings:
        settings["action_noise"] = NormalActionNoise(mean=np.zeros(2), sigma=np.full(2, settings["noise_std"]))
    accepted = inspect.signature(agent_class).parameters
    arguments = {name: value for name, value in settings.items() if name in accepted}
    # The policy is so small that a GPU would only add delay. The env's own training still uses one.
    arguments |= {"policy": "MlpPolicy", "env": env, "seed": seed, "device": "cpu"}
    arguments |= overrides
    return keep_off_gpu(agent_class(**arguments))


def keep_off_gpu[AnyAlgorithm: BaseAlgorithm](agent: AnyAlgorithm) -> AnyAlgorithm:
    """Stop an agent that learns on the CPU from initialising CUDA, which takes seconds and some of the GPU's memory.

    At each step, torch's optimisers ask any GPU whether it is capturing a graph. There is no setting for that.

    Args:
        agent: If it is on the CPU, its optimisers are changed in place.

    Returns:
        The agent.
    """
    if agent.device.type == "cpu":
        for owner in (agent, *agent.policy.modules()):
            for value in vars(owner).values():
                if isinstance(value, Optimizer):
                    vars(value)["_accelerator_graph_capture_health_check"] = lambda: None
    return agent


def rollout(agent: Agent, env: gym.Env, seed: int | None = None, options: dict[str, Any] | None = None) -> pd.DataFrame:
    """Play one episode, without exploration. `make_agent` has an example.

    Args:
        agent: A Stable-Baselines3 agent, or a `PretrainedPolicy`.
        env: An env whose episodes end, as those from `gym.make` do.
        seed: For `env.reset`.
        options: For `env.reset`, such as `{"window": 75}`.

    Returns:
        One row for the start (step 0) and one for each step, with the columns of `info`, and `reward`.
    """
    observation, info = env.reset(seed=seed, options=options)
    rows = [info]
    state: AgentState = None
    over = False
    while not over:
        action, state = agent.predict(observation, state, deterministic=True)
        observation, reward, terminated, truncated, info = env.step(action)
        rows.append(info | {"reward": reward})
        over = terminated or truncated
    return pd.DataFrame(rows).rename_axis("step")
