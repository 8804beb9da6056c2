"""A policy that learnt once, from many fleets' landscapes, and tunes a new fleet in a few evaluations."""

import json
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import safetensors.numpy
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TimeLimit

from rul_agents.algorithms import AgentState
from rul_agents.prior import GRID, Prior, to_value
from rul_env.tuning import observed_base_reward
from rul_predictors import InputError
from rul_predictors.support import write_atomically

EVALUATIONS = 8  # The untuned point, and then 7 steps.
MAX_MOVE = 0.5  # The env's `max_move` that a policy is made for.
FORMAT_VERSION = 2
_METADATA_KEY = "rul-env policy"
_FRAME = 5  # The values in one observation of the env itself.
_LAYERS_OF_FORMAT_1 = 3
_REWARD_SCALE = 10  # A gain in base reward is about 0.1, and agents learn best from rewards of about 1.


class PretrainedPolicy:
    """Searches a lattice in 8 evaluations, by what it has learnt of other fleets' landscapes. Loading runs no code.

    It holds a Gaussian process over whole landscapes, and steps to the most promising point given those that it has
    seen. A file of format 1 holds a small perceptron in its place, which acts as it always did.

    Args:
        path: A file that `rul pretrain` wrote. The default is the package's own policy.

    Attributes:
        about: How it was trained: `format_version`, the number of `fleets`, and the `best_fixed_position` on those.
            From format 2 on it also has `best_fixed_list`, the 8 positions that did best together.

    Raises:
        InputError: If the file is not a policy, or is from a newer release.

    Example:
        >>> from rul_agents import rollout
        >>> from rul_env import Evaluation
        >>> def objective(window, n_neighbors):  # A stand-in that trains nothing.
        ...     return Evaluation(mse=1000 / window, aic=1, dtw_similarity=1)
        >>> env = gym.make("RULTuning-v0", objective=objective, windows=[10, 20, 30], neighbors=[5], max_move=0.5)
        >>> policy = PretrainedPolicy()
        >>> search = rollout(policy, policy.wrap(env))
        >>> len(search), int(search["window"].max())
        (8, 30)
    """

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        path = str(path or files("rul_agents") / "policy.safetensors")
        try:
            with safetensors.safe_open(path, "np") as file:
                self.about = json.loads(file.metadata()[_METADATA_KEY])
                if self.about["format_version"] > FORMAT_VERSION:
                    raise InputError(f"{path} is from a newer release; upgrade rul-env")
                if self.about["format_version"] == 1:
                    self._act = _read_perceptron(file)
                else:
                    self._act = _read_prior(file)
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(f"{path} is not a policy from `rul pretrain` ({error})") from None

    @staticmethod
    def wrap(env: gym.Env, evaluations: int = EVALUATIONS) -> gym.Env:
        """Make an env look as it did in the policy's training.

        Args:
            env: A `RULTuning-v0` that was made with `max_move=0.5`.
            evaluations: The length of an episode, counting its start.

        Returns:
            An env that starts at the untuned point, and shows its last 8 observations side by side, shape (40,).
        """
        env = TimeLimit(env, max_episode_steps=evaluations - 1)
        env = _RewardNewBest(env)
        env = FrameStackObservation(env, stack_size=EVALUATIONS, padding_type="zero")
        return FlattenObservation(env)

    def predict(
        self, observation: np.ndarray, state: AgentState = None, deterministic: bool = True, **unused: object
    ) -> tuple[np.ndarray, AgentState]:
        """Choose an action, as a Stable-Baselines3 agent does.

        Args:
            observation: From an env that `wrap` made. Shape (40,), or (envs, 40).
            state: What the last call returned. For a single env it holds the whole search, however long.
            deterministic: Ignored, since the policy never explores.
            **unused: Stable-Baselines3's other arguments, such as `episode_start`, which are ignored too.

        Returns:
            The action (ΔL, ΔM), each from -1 to 1, and the state.
        """
        if observation.ndim == 1 and self.about["format_version"] > 1:
            has_just_begun = not observation[:_FRAME].any()
            if state is not None and not has_just_begun:
                observation = np.concatenate([state[0], observation[-_FRAME:]])
            state = (observation,)
        return np.clip(np.apply_along_axis(self._act, -1, observation), -1, 1), state


def _read_prior(file: safetensors.safe_open) -> Callable[[np.ndarray], np.ndarray]:
    prior = Prior(mean=file.get_tensor("mean"), covariance=file.get_tensor("covariance"), luck=file.get_tensor("luck"))
    if prior.mean.shape != (len(GRID),) or {prior.covariance.shape, prior.luck.shape} != {(len(GRID), len(GRID))}:
        raise TypeError("its tensors have the wrong shapes")
    return partial(_act_by_prior, prior)


def _act_by_prior(prior: Prior, observation: np.ndarray) -> np.ndarray:
    frames = observation.reshape(-1, _FRAME).astype(float)
    # Frames of zeros stand for the time before the start. The start is the untuned point, whose measures are 0, so it
    # is the frame before the first that has any, even if it lies in the very middle and is all zeros itself.
    comes_before_a_measure = np.append(frames[1:, 2:].any(axis=1), True)
    frames = frames[frames.any(axis=1) | comes_before_a_measure]
    positions = (frames[:, :2] + 1) / 2
    values = to_value(np.array([observed_base_reward(frame[2:]) for frame in frames]))
    return (prior.next_position(positions, values, reach=MAX_MOVE) - positions[-1]) / MAX_MOVE


def _read_perceptron(file: safetensors.safe_open) -> Callable[[np.ndarray], np.ndarray]:
    layers = [(file.get_tensor(f"{n}.weight"), file.get_tensor(f"{n}.bias")) for n in range(_LAYERS_OF_FORMAT_1)]
    return partial(_act_by_perceptron, layers)


def _act_by_perceptron(layers: list[tuple[np.ndarray, np.ndarray]], observation: np.ndarray) -> np.ndarray:
    *hidden_layers, (output_weight, output_bias) = layers
    for weight, bias in hidden_layers:
        observation = np.tanh(weight @ observation + bias)
    return output_weight @ observation + output_bias


def save_policy(path: Path, prior: Prior, about: Mapping[str, object]) -> None:
    """Write a file that `PretrainedPolicy` reads.

    Args:
        path: The file.
        prior: What the policy has learnt.
        about: How it was trained.
    """
    metadata = {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about})}
    write_atomically(path, safetensors.numpy.save(vars(prior), metadata))


class _RewardNewBest(gym.Wrapper):
    """Turns an episode into a search. It starts at the untuned point, and pays only for a new best base reward."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options={"untuned": True} | (options or {}))
        self._best = info["reward_base"]
        return observation, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, _, _, out_of_evaluations, info = self.env.step(action)
        gain = max(0, info["reward_base"] - self._best)
        self._best = max(self._best, info["reward_base"])
        # The last evaluation really ends the search. It is reported as termination, so that no later gain is counted.
        terminated, truncated = out_of_evaluations, False
        return observation, _REWARD_SCALE * gain, terminated, truncated, info
