from itertools import product
from pathlib import Path

import numpy as np
import pytest

from rul_agents import PretrainedPolicy, rollout
from rul_agents.pretrained import MAX_MOVE
from rul_env import Evaluation
from rul_env.tuning import RULTuningEnv
from rul_predictors import InputError

ACTIONS_OF_FORMAT_1 = [[-0.77358, 1.0], [-0.709937, 0.980083]]  # From release 0.1.0.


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


class RandomWalk:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    wrap = staticmethod(PretrainedPolicy.wrap)

    def predict(self, observation, state, deterministic):
        return self.rng.uniform(-1, 1, 2), state


def test_the_shipped_policy_searches_better_than_95_of_100_random_walks():
    # The best points lie on both sides of the start, so no fixed direction does well.
    envs = [bowl_env(*best) for best in product([10, 40, 110, 150], [5, 150])]
    shipped = mean_regret(PretrainedPolicy(), envs)
    by_chance = np.array([mean_regret(RandomWalk(seed), envs) for seed in range(100)])
    assert np.sum(shipped < by_chance) >= 95
    assert shipped < np.median(by_chance) / 3


def test_a_policy_of_format_1_acts_as_it_did():
    policy = PretrainedPolicy(Path(__file__).parent / "format-1/policy.safetensors")
    observations = np.sin(np.arange(80, dtype=np.float32)).reshape(2, 40) / 10
    np.testing.assert_allclose(policy.predict(observations)[0], ACTIONS_OF_FORMAT_1, atol=1e-5)
    assert len(rollout(policy, policy.wrap(bowl_env(110, 5)))) == 8


def test_a_batch_of_observations_gets_each_ones_action():
    policy = PretrainedPolicy()
    observations = np.random.default_rng(0).uniform(-1, 1, (3, 40)).astype(np.float32)
    observations[0, 2:5] = 1  # An error so large that its observation is at the limit.
    actions, _ = policy.predict(observations)
    np.testing.assert_array_equal(actions, [policy.predict(one)[0] for one in observations])
    assert np.abs(actions).max() <= 1


def test_an_option_for_one_axis_leaves_the_other_at_the_untuned_point():
    env = PretrainedPolicy.wrap(bowl_env(110, 5))
    starts = [env.reset(seed=seed, options={"n_neighbors": 150})[1] for seed in range(4)]
    assert {(info["window"], info["n_neighbors"]) for info in starts} == {(80, 150)}


def test_another_kind_of_file_is_a_clear_error(tmp_path):
    (tmp_path / "policy").write_text("something else")
    with pytest.raises(InputError, match="not a policy"):
        PretrainedPolicy(tmp_path / "policy")


def test_a_longer_search_keeps_finding_new_points():
    policy = PretrainedPolicy()
    search = rollout(policy, policy.wrap(bowl_env(110, 5), evaluations=30))
    assert len(search.drop_duplicates(["window", "n_neighbors"])) == 30
