import gymnasium as gym
import numpy as np
import pytest
import yaml
from rul_agents import PretrainedPolicy, compare, make_agent, rollout
from rul_agents.pretrained import MAX_MOVE, pretrain
from rul_agents.settings import ALGORITHMS
from rul_predictors import InputError
from rul_predictors.runtime import torch_threads
from sb3_contrib import TQC

from rul_env import Objective


def share_better(env, info):
    """The share of the lattice with a higher base reward."""
    env = env.unwrapped
    return np.mean([env.visit(point).base_reward > info["reward_base"] for point in env.lattice.points])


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


def test_the_shipped_policy_searches_in_eight_evaluations(bowl):
    env, policy = gym.make("RULTuning-v0", max_move=MAX_MOVE, **bowl), PretrainedPolicy()
    path = rollout(policy, policy.wrap(env))
    assert len(path) == 8
    assert path["reward_base"].max() > path["reward_base"][0]


@pytest.mark.slow
def test_a_policy_can_be_rebuilt(tmp_path):
    pretrain(tmp_path / "policy", fleets=1, steps=10)
    policy = PretrainedPolicy(tmp_path / "policy")
    assert (policy.about["fleets"], policy.predict(np.ones(40))[0].shape) == (1, (2,))
    (tmp_path / "policy").write_text("something else")
    with pytest.raises(InputError, match="not a policy"):
        PretrainedPolicy(tmp_path / "policy")


def test_regret_is_judged_on_the_other_seed(small):
    table = compare(budget=6, seeds=2, **small)
    searched, judge = (
        gym.make("RULTuning-v0", objective=Objective(training_seed=n, **small)).unwrapped for n in (0, 1)
    )
    choice = max(searched.lattice.points, key=lambda point: searched.visit(point).base_reward)
    regret = max(judge.visit(point).base_reward for point in judge.lattice.points) - judge.visit(choice).base_reward
    for method in ("grid", "random", "TPE"):  # with 6 evaluations, each has seen the whole lattice
        row = table.query("method == @method and run == 0 and evaluations == 6").iloc[0]
        assert (row["window"], row["n_neighbors"], row["regret"]) == (*choice, pytest.approx(regret)), method
    assert set(table["method"]) == {"fixed (75, 150)", "best fixed", "grid", "pretrained", "random", "TPE"}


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
