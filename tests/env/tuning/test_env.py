import random
import warnings
from dataclasses import replace
from statistics import pstdev

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_for_sb3

from rul_env import Evaluation
from rul_predictors import InputError


@pytest.mark.parametrize("several", [False, True])
def test_both_checkers_pass_without_warnings(several, small):
    env = (
        gym.make("RULTuningFleets-v0", fleets=[small.pop("data")], **small)
        if several
        else gym.make("RULTuning-v0", **small)
    )
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)
        check_for_sb3(env)


def play(env, seed):
    env.action_space.seed(seed)
    return repr([env.reset(seed=seed), *(env.step(env.action_space.sample()) for _ in range(8))])


def test_one_seed_gives_one_rollout_whatever_the_caller_does(small):
    first = play(gym.make("RULTuning-v0", store=False, **small), 3)
    with torch.inference_mode():
        assert play(gym.make("RULTuning-v0", store=False, **small), 3) == first
    assert play(gym.make("RULTuning-v0", **small), 4) != first


def dropout_network(sensors, points, context):
    class Network(torch.nn.Sequential):
        def forward(self, windows, context):
            return super().forward(windows.flatten(1))

    return Network(torch.nn.Dropout(), torch.nn.Linear(sensors * points, 1))


@pytest.mark.parametrize("own", [False, True])
def test_steps_leave_global_state_alone(own, small, tiny):
    def state():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist(), torch.get_num_threads()

    before = state()
    play(
        gym.make(
            "RULTuning-v0",
            store=False,
            **small | {"network": replace(tiny, architecture=dropout_network) if own else tiny},
        ),
        0,
    )
    assert state() == before


def test_the_reward_by_hand():
    table = {10: Evaluation(400, 1000, 0.4), 20: Evaluation(200, 2000, 0.5), 30: Evaluation(100, 6000, 0.75)}
    weights = {"mse": 1, "aic": 2, "similarity": 3, "mse_gain": 4, "aic_gain": 5, "similarity_gain": 6, "stability": 7}
    env = gym.make(
        "RULTuning-v0",
        objective=lambda w, m: table[w],
        windows=[10, 20, 30],
        neighbors=[5],
        weights=weights,
        max_move=1,
    )
    env.reset(options={"window": 10})
    observation, reward, _, _, info = env.step([1, 0])
    # Relative to the middle point, (MSE, AIC, similarity) go from (2, 0.5, 0.8) to (0.5, 3, 1.5).
    assert info["reward_base"] == pytest.approx(-0.5 - 2 * 3 + 3 * 1.5)
    assert info["reward_improve"] == pytest.approx(4 * 1.5 - 5 * 2.5 + 6 * 0.7)
    assert info["reward_stability"] == pytest.approx(-7 * 0.75)
    assert reward == pytest.approx(-2 - 2.3 - 5.25)
    assert (info["window"], info["mse"], info["aic"], info["dtw_similarity"]) == (30, 100, 6000, 0.75)
    assert observation[[0, 2]] == pytest.approx([1, -0.6])
    stability = [env.step([0, 0])[4]["reward_stability"] for _ in range(4)]
    assert stability[2:] == pytest.approx([-7 * pstdev([2, 0.5, 0.5, 0.5, 0.5]), 0])


def test_small_moves_add_up_and_the_episode_is_only_truncated(bowl):
    env = gym.make("RULTuning-v0", **bowl)
    _, info = env.reset(seed=0, options={"window": 75, "n_neighbors": 150})
    assert (info["window"], info["n_neighbors"]) == (75, 150)
    steps = [env.step(np.float32([0.05, -9])) for _ in range(20)]
    assert [(step[4]["window"], step[4]["n_neighbors"]) for step in (steps[0], steps[-1])] == [(75, 50), (110, 2)]
    assert [step[2:4] for step in steps] == [(False, False)] * 19 + [(False, True)]
    assert all(step[0] in env.observation_space for step in steps)


@pytest.mark.parametrize("action", [[np.nan, 0], [0, np.inf], [0], [[0, 0]]])
def test_a_bad_action_is_a_clear_error(action, bowl):
    env = gym.make("RULTuning-v0", **bowl).unwrapped
    env.reset()
    with pytest.raises(InputError, match="two finite numbers"):
        env.step(action)


@pytest.mark.parametrize("options", [{"window": 500}, {"window": np.nan}, {"L": 50}])
def test_a_bad_start_is_a_clear_error(options, bowl):
    with pytest.raises(InputError):
        gym.make("RULTuning-v0", **bowl).reset(options=options)


def test_imports_and_help_load_no_torch(python):
    program = """
import contextlib, sys, rul_env, rul_predictors
from rul_agents.cli import main
with contextlib.suppress(SystemExit):
    main(["--help"])
main(["inspect", "simulated"])
print("torch" in sys.modules)
"""
    assert python("-c", program).endswith("False\n")


@pytest.mark.slow
def test_vector_envs_work_after_the_parent_has_stepped(python, tmp_path):
    (tmp_path / "main.py").write_text("""
import gymnasium as gym, numpy as np, torch
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
from rul_predictors import Recipe, simulate_fleet

if __name__ == "__main__":
    name, actions = "rul_env:RULTuning-v0", np.ones((2, 2), "f")
    settings = dict(data=simulate_fleet(20, life=60), network=Recipe(quick_batches=5), store=False, device="cpu")
    torch.ones(900, 900) @ torch.ones(900, 900).exp()  # starts torch's own threads
    parent = gym.make(name, **settings)
    print([(parent.reset(seed=n), parent.step(actions[0]))[1][4]["mse"] for n in range(2)])
    for mode, options in [("sync", {}), ("async", {}), ("async", {"context": "fork"})]:
        envs = gym.make_vec(name, 2, mode, vector_kwargs=options, **settings)
        envs.reset(seed=0)
        print(envs.step(actions)[4]["mse"].tolist())
        envs.close()
    envs = make_vec_env(name, 2, seed=0, env_kwargs=settings, vec_env_cls=SubprocVecEnv)
    envs.reset()
    print([info["mse"] for info in envs.step(actions)[3]])
    envs.close()
""")
    lines = python(tmp_path / "main.py", timeout=240).splitlines()
    assert lines == lines[:1] * 5


def test_the_reward_can_be_any_function_of_the_info(small):
    usual, own = (
        gym.make("RULTuning-v0", **small),
        gym.make("RULTuning-v0", reward=lambda info: -info["score"], **small),
    )
    results = []
    for env in (usual, own):
        env.reset(seed=0)
        results.append(env.step([1, 1]))
    (observation, _, _, _, info), (own_observation, own_reward, _, _, own_info) = results
    assert own_reward == -info["score"] < 0
    assert (own_observation.tolist(), own_info) == (observation.tolist(), info)


@pytest.mark.parametrize("reward", [{"mse": 2}, lambda info: None, lambda info: float("nan")])
def test_a_reward_that_gives_no_number_is_a_clear_error(reward, bowl):
    with pytest.raises(InputError, match="reward"):
        env = gym.make("RULTuning-v0", reward=reward, **bowl)
        env.reset()
        env.step([0, 0])


@pytest.mark.parametrize("name", ["RULTuning-v0", "RULTuningFleets-v0"])
def test_an_option_for_reading_gets_a_hint(name):
    with pytest.raises(InputError, match=r"reading=\{'unit': 'serial'\}"):
        gym.make(name, unit="serial")
