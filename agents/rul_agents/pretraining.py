"""Training a policy like the one that ships."""

from pathlib import Path

import gymnasium as gym
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv
from torch import nn

from rul_agents.algorithms import keep_off_gpu
from rul_agents.pretrained import MAX_MOVE, Layer, PretrainedPolicy, save_policy
from rul_agents.sweeping import sweep
from rul_env import Objective
from rul_env.tuning import FleetsEnv
from rul_predictors.fleets import Lattice, varied_fleet
from rul_predictors.support import spread_evenly, torch_threads

DEFAULT_FLEETS = 48
DEFAULT_STEPS = 200_000
# Each fleet is swept on a coarse lattice, with this many values of L and of M.
_WINDOWS = 7
_NEIGHBORS = 4
_ENVS = 32


def pretrain(
    path: Path, fleets: int = DEFAULT_FLEETS, steps: int = DEFAULT_STEPS, seed: int = 0, progress: bool = False
) -> None:
    """Sweep many simulated fleets, and train PPO to search them all.

    Args:
        path: The file to write, for `PretrainedPolicy`.
        fleets: The number of simulated fleets.
        steps: The env steps that PPO learns for.
        seed: PPO's seed.
        progress: Whether to show the sweep's progress on standard error.
    """
    objectives = [_coarse_objective(fleet_seed) for fleet_seed in range(fleets)]
    table = sweep(objectives, progress=progress)
    layers = _train_policy(objectives, steps, seed)

    rewards = table["reward_base"].to_numpy().reshape(fleets, _WINDOWS, _NEIGHBORS)
    column, row = np.unravel_index(rewards.mean(axis=0).argmax(), (_WINDOWS, _NEIGHBORS))
    best_fixed_position = [int(column) / (_WINDOWS - 1), int(row) / (_NEIGHBORS - 1)]
    save_policy(path, layers, about={"fleets": fleets, "steps": steps, "best_fixed_position": best_fixed_position})


def _coarse_objective(fleet_seed: int) -> Objective:
    fleet = varied_fleet(fleet_seed)
    full = Lattice.for_fleet(fleet)
    windows = spread_evenly(np.array(full.windows), _WINDOWS)
    neighbors = spread_evenly(np.array(full.neighbors), _NEIGHBORS)
    return Objective(fleet, windows=windows.tolist(), neighbors=neighbors.tolist())


def _train_policy(objectives: list[Objective], steps: int, seed: int) -> list[Layer]:
    def make_env() -> gym.Env:
        return PretrainedPolicy.wrap(FleetsEnv(objectives, max_move=MAX_MOVE))

    with torch_threads(1):  # The policy is too small to gain from more.
        agent = PPO(
            "MlpPolicy",
            DummyVecEnv([make_env] * _ENVS),
            n_steps=56,  # Eight whole episodes.
            batch_size=448,
            gamma=1,  # Only the best point of a search counts, however late it is found.
            learning_rate=1e-3,
            ent_coef=0.01,
            seed=seed,
            device="cpu",
        )
        keep_off_gpu(agent).learn(steps)

    layers = []
    for module in [*agent.policy.mlp_extractor.policy_net, agent.policy.action_net]:
        if isinstance(module, nn.Linear):
            layers.append(Layer(weight=module.weight.detach().numpy(), bias=module.bias.detach().numpy()))
    return layers
