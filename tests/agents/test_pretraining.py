import numpy as np
import pytest
from stable_baselines3 import PPO

from rul_agents import PretrainedPolicy, pretraining


@pytest.mark.slow
def test_a_rebuilt_policy_acts_as_the_agent_that_was_trained(tmp_path, monkeypatch):
    agents = []

    def remembered_ppo(*arguments, **settings):
        agents.append(PPO(*arguments, **settings))
        return agents[-1]

    monkeypatch.setattr(pretraining, "PPO", remembered_ppo)
    pretraining.pretrain(tmp_path / "policy", fleets=1, steps=10)
    policy = PretrainedPolicy(tmp_path / "policy")
    observations = np.random.default_rng(0).uniform(-1, 1, (20, 40)).astype(np.float32)
    expected, _ = agents[0].predict(observations, deterministic=True)
    np.testing.assert_allclose(policy.predict(observations)[0], expected, atol=1e-6)
    assert policy.about["fleets"] == 1
