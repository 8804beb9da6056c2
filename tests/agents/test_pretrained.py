from itertools import product

import numpy as np
import pytest

from rul_agents import PretrainedPolicy, rollout
from rul_agents.pretrained import MAX_MOVE, Layer
from rul_env import Evaluation
from rul_env.tuning import RULTuningEnv
from rul_predictors import InputError


def bowl_env(best_window, best_neighbors):
    def objective(window, n_neighbors):
        misfit = ((window - best_window) / 140) ** 2 + 0.01 * np.log(n_neighbors / best_neighbors) ** 2
        return Evaluation(100 * (1 + misfit), 26_000 + 60.0 * window * n_neighbors, 1 / (1.2 + n_neighbors / 4000))

    neighbors = [2, 5, 12, 30, 75, 150, 400]
    return RULTuningEnv(objective=objective, windows=range(10, 151, 10), neighbors=neighbors, max_move=MAX_MOVE)


def mean_regret(policy, envs):
    regrets = []
    for env in envs:
        search = rollout(policy, policy.wrap(env))
        assert len(search) == 8
        regrets.append(max(map(env.landscape.base_reward, env.lattice.points)) - search["reward_base"].max())
    return np.mean(regrets)


def random_policy(seed):
    """An untrained policy, with weights large enough that it roams the lattice."""
    policy, rng = PretrainedPolicy(), np.random.default_rng(seed)
    for n, (weight, bias) in enumerate(policy.layers):
        scale = 2 / np.sqrt(weight.shape[1])
        policy.layers[n] = Layer(rng.normal(0, scale, weight.shape), rng.normal(0, 0.1, bias.shape))
    return policy


def test_the_shipped_policy_searches_better_than_95_of_100_random_ones():
    # The best points lie on both sides of the start, so no fixed direction does well.
    envs = [bowl_env(*best) for best in product([10, 40, 110, 150], [5, 150])]
    shipped = mean_regret(PretrainedPolicy(), envs)
    by_chance = np.array([mean_regret(random_policy(seed), envs) for seed in range(100)])
    assert np.sum(shipped < by_chance) >= 95
    assert shipped < np.median(by_chance) / 3


def test_an_option_for_one_axis_leaves_the_other_at_the_untuned_point():
    env = PretrainedPolicy.wrap(bowl_env(110, 5))
    starts = [env.reset(seed=seed, options={"n_neighbors": 150})[1] for seed in range(4)]
    assert {(info["window"], info["n_neighbors"]) for info in starts} == {(80, 150)}


def test_another_kind_of_file_is_a_clear_error(tmp_path):
    (tmp_path / "policy").write_text("something else")
    with pytest.raises(InputError, match="not a policy"):
        PretrainedPolicy(tmp_path / "policy")
