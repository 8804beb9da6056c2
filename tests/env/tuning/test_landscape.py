import gymnasium as gym
import pytest

from rul_env import Evaluation, Landscape, Objective, Weights
from rul_env.tuning import observed_base_reward


def test_a_point_is_scored_by_hand_without_an_env():
    table = {10: Evaluation(400, 1000, 0.4), 20: Evaluation(200, 2000, 0.5)}
    landscape = Landscape(lambda window, _: table[window], untuned=(20, 5), weights=Weights(aic=2, similarity=3))
    assert landscape.base_reward((10, 5)) == pytest.approx(-2 - 2 * 0.5 + 3 * 0.8)


def test_the_env_gives_the_same_score(small):
    objective = Objective(**small)
    _, info = gym.make("RULTuning-v0", **small).reset(options={"window": 8, "n_neighbors": 3})
    assert Landscape(objective, objective.untuned).score((8, 3)).info == info


def test_the_base_reward_can_be_worked_out_from_an_observation(bowl):
    landscape = Landscape(bowl["objective"], untuned=(80, 50))
    for point in [(10, 2), (80, 50), (110, 20), (150, 400)]:
        assert observed_base_reward(landscape.score(point).observed) == pytest.approx(landscape.base_reward(point))
