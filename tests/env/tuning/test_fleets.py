import gymnasium as gym
import pytest

from rul_env import Objective
from rul_predictors import InputError, simulate_fleet


def test_training_and_test_fleets_are_kept_apart(small):
    del small["data"]
    a, b, c = (Objective(simulate_fleet(8, seed=seed, life=40), **small) for seed in range(3))
    env = gym.make("RULTuningFleets-v0", fleets=[a, b], test_fleets=[c])
    assert {env.reset(seed=seed)[1]["fleet"] for seed in range(8)} == {0, 1}
    assert not c.known
    _, info = env.reset(options={"split": "test"})
    assert info["mse"] == c.known[info["window"], info["n_neighbors"]].mse
    with pytest.raises(InputError, match="both a training fleet and a test fleet"):
        gym.make("RULTuningFleets-v0", fleets=[a, b], test_fleets=[b.fleet.to_frame()])
