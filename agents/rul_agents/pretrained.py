"""A policy that was trained once, on simulated fleets, and tunes a new fleet in a few evaluations."""

import json
import os
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
import safetensors.numpy
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TimeLimit

from rul_agents.algorithms import AgentState
from rul_predictors import InputError
from rul_predictors.support import write_atomically

EVALUATIONS = 8  # The untuned point, and then 7 steps.
MAX_MOVE = 0.5  # The env's `max_move` that a policy is trained for.
FORMAT_VERSION = 1
_LAYERS = 3
_METADATA_KEY = "rul-env policy"
_REWARD_SCALE = 10  # A gain in base reward is about 0.1, and PPO learns best from rewards of about 1.


class Layer(NamedTuple):
    """One linear layer of a policy.

    Attributes:
        weight: Shape (outputs, inputs).
        bias: Shape (outputs,).
    """

    weight: np.ndarray
    bias: np.ndarray


class PretrainedPolicy:
    """A small perceptron that searches a lattice in 8 evaluations. Loading one runs no code.

    Args:
        path: A file that `rul pretrain` wrote. The default is the package's own policy.

    Attributes:
        layers: The perceptron's three layers.
        about: How it was trained: `format_version`, `fleets`, `steps`, and the `best_fixed_position` on those fleets.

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
                self.layers = [
                    Layer(weight=file.get_tensor(f"{n}.weight"), bias=file.get_tensor(f"{n}.bias"))
                    for n in range(_LAYERS)
                ]
        except (safetensors.SafetensorError, OSError, KeyError, TypeError) as error:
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
            state: Returned as it is.
            deterministic: Ignored, since the policy never explores.
            **unused: Stable-Baselines3's other arguments, such as `episode_start`, which are ignored too.

        Returns:
            The action (ΔL, ΔM), each from -1 to 1, and the state.
        """
        *hidden_layers, output_layer = self.layers
        x = observation
        for layer in hidden_layers:
            x = np.tanh(x @ layer.weight.T + layer.bias)
        action = x @ output_layer.weight.T + output_layer.bias
        return np.clip(action, -1, 1), state


def save_policy(path: Path, layers: Sequence[Layer], about: Mapping[str, object]) -> None:
    """Write a file that `PretrainedPolicy` reads.

    Args:
        path: The file.
        layers: The perceptron's three layers.
        about: How it was trained.
    """
    tensors = {}
    for n, layer in enumerate(layers):
        tensors[f"{n}.weight"] = layer.weight
        tensors[f"{n}.bias"] = layer.bias
    metadata = {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **about})}
    write_atomically(path, safetensors.numpy.save(tensors, metadata))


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
