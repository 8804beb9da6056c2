"""A policy that was trained once, on simulated fleets, and tunes a new fleet in a few evaluations."""

import json
import os
from importlib.resources import files
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import safetensors.numpy
import torch
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TimeLimit
from rul_predictors.data.simulated import varied_fleet
from rul_predictors.errors import InputError
from rul_predictors.files import write_atomically
from rul_predictors.lattice import neighbor_choices, window_choices
from rul_predictors.pipeline import spread_evenly
from rul_predictors.runtime import torch_threads
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from rul_agents.sweeping import sweep
from rul_env.fleets import FleetsEnv
from rul_env.objective import Objective

EVALUATIONS = 8  # the untuned point, then 7 steps
MAX_MOVE = 0.5
FORMAT_VERSION = 1


class _Search(gym.Wrapper):
    """Episodes start at the untuned point, and pay only for bettering the best base reward so far."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options or {"untuned": True})
        self.best = info["reward_base"]
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, _, truncated, info = self.env.step(action)
        gain, self.best = max(0, info["reward_base"] - self.best), max(self.best, info["reward_base"])
        return observation, 10 * gain, truncated, False, info  # the search is over, so nothing is bootstrapped


class PretrainedPolicy:
    """The package's own policy, or one that `pretrain` wrote to `path`. Loading runs no code."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = str(path or files("rul_agents") / "policy.safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                self.about = json.loads(file.metadata()["rul-env policy"])
                if self.about["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{path} is from a newer release; upgrade rul-env")
                self.layers = [(file.get_tensor(f"{n}.weight"), file.get_tensor(f"{n}.bias")) for n in range(3)]
        except (safetensors.SafetensorError, OSError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a policy from `rul pretrain` ({error})") from None

    @staticmethod
    def wrap(env: gym.Env, evaluations: int = EVALUATIONS) -> gym.Env:
        """The env as the policy sees it: the last 8 observations side by side. Make it with `max_move=0.5`."""
        searching = _Search(TimeLimit(env, evaluations - 1))
        return FlattenObservation(FrameStackObservation(searching, EVALUATIONS, padding_type="zero"))

    def predict(self, observation: np.ndarray, state: None = None, **_: Any) -> tuple[np.ndarray, None]:
        """Like an SB3 agent's, and always deterministic."""
        *hidden, (weight, bias) = self.layers
        for layer, offset in hidden:
            observation = np.tanh(observation @ layer.T + offset)
        return np.clip(observation @ weight.T + bias, -1, 1), state


def _coarse_objective(seed: int) -> Objective:
    fleet = varied_fleet(seed)
    windows, neighbors = np.array(window_choices(fleet)), np.array(neighbor_choices(fleet))
    return Objective(fleet, windows=spread_evenly(windows, 7).tolist(), neighbors=spread_evenly(neighbors, 4).tolist())


def pretrain(path: Path, fleets: int = 48, steps: int = 200_000, seed: int = 0, progress: bool = False) -> None:
    """Sweep a coarse lattice on each of many simulated fleets, and train PPO over them all."""
    objectives = [_coarse_objective(n) for n in range(fleets)]
    rewards = sweep(objectives, progress=progress)["reward_base"].to_numpy().reshape(fleets, 7, 4).mean(0)
    envs = DummyVecEnv([lambda: PretrainedPolicy.wrap(FleetsEnv(objectives, max_move=MAX_MOVE))] * 32)
    with torch_threads(1):
        settings: Any = {"n_steps": 56, "batch_size": 448, "gamma": 1, "learning_rate": 1e-3, "ent_coef": 0.01}
        policy: Any = PPO("MlpPolicy", envs, seed=seed, device="cpu", **settings).learn(steps).policy
    layers = torch.nn.Sequential(*policy.mlp_extractor.policy_net[::2], policy.action_net).state_dict()
    best_fixed = np.divide(np.unravel_index(rewards.argmax(), rewards.shape), np.subtract(rewards.shape, 1)).tolist()
    about = {"format_version": FORMAT_VERSION, "fleets": fleets, "steps": steps, "best_fixed_position": best_fixed}
    tensors = {name: value.numpy() for name, value in layers.items()}
    write_atomically(path, safetensors.numpy.save(tensors, {"rul-env policy": json.dumps(about)}))
