import gymnasium as gym
import numpy as np
import pytest
import yaml
from sb3_contrib import TQC

from rul_agents import make_agent, rollout
from rul_agents.settings import ALGORITHMS
from rul_predictors import InputError
from rul_predictors.support import torch_threads


def share_better(env, info):
    """The share of the lattice with a higher base reward."""
    env = env.unwrapped
    return np.mean([env.landscape.base_reward(point) > info["reward_base"] for point in env.lattice.points])


@pytest.mark.parametrize(
    ("algo", "steps"), [("ddpg", 400), ("td3", 400), ("sac", 500), (TQC, 500), ("ppo", 4000), ("a2c", 20_000)]
)
def test_agents_learn(algo, steps, bowl):
    env = gym.make("RULTuning-v0", **bowl)
    with torch_threads(1):
        agent = make_agent(algo, env).learn(steps)
    ranks = [share_better(env, rollout(agent, env, seed).iloc[-1]) for seed in range(5)]
    assert np.median(ranks) < 0.2  # an untrained agent ends near 0.5; benchmarks/agents.py has the real figures


def test_an_unknown_name(bowl):
    with pytest.raises(InputError, match="choose from ddpg, td3"):
        make_agent("dqn", gym.make("RULTuning-v0", **bowl))


@pytest.mark.slow
def test_rl_zoo3_trains_with_our_config(root, python, tmp_path):
    python(
        *("-m", "rl_zoo3.train", "--algo", "td3", "--env", "RULTuning-v0", "--gym-packages", "rul_env"),
        *("--conf-file", root / "examples/rl_zoo3_td3.yml", "-n", 120, "--eval-freq", -1, "-f", tmp_path),
        *("--env-kwargs", "windows:[30,90]", "neighbors:[20]"),
    )
    assert (tmp_path / "td3/RULTuning-v0_1/RULTuning-v0.zip").is_file()
    config = yaml.safe_load((root / "examples/rl_zoo3_td3.yml").read_text())["RULTuning-v0"]
    assert config == ALGORITHMS["td3"] | {"policy": "MlpPolicy", "noise_type": "normal"}
