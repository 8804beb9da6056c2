import numpy as np
import torch

from rul_predictors import Recipe, simulate_fleet
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import StepSettings, TrainingSetSettings
from rul_predictors.similarity.attention import sensor_weights
from rul_predictors.validation import Validator


def test_learnt_weights_beat_equal_ones_and_pass_over_noise():
    fleet = simulate_fleet(60, life=100, sensors=3, useless_sensors=3, fault_modes=1)
    errors = {}
    for kind in ("equal", "attention"):
        settings = Recipe(neighbors=kind, matching="full").settings_for(StepSettings)
        validator = Validator(fleet, settings, rul_cap=60, device=torch.device("cpu"), training_seed=0, split_seed=0)
        split = validator.splits[0]
        training_set = split.training_set
        neighbors = split.retrieve(window=30, most_neighbors=30).neighbors
        neighbors_rul = training_set.capped_rul(training_set.candidate_rows[neighbors.indices])
        errors[kind] = np.mean((neighbors_rul.mean(1) - split.truth) ** 2)
    assert errors["attention"] < errors["equal"]

    keys = training_set.candidates(30).keys
    weights_of_noise = sensor_weights(keys, keys).mean(0)[3:]
    assert weights_of_noise.max() < 0.5 / 6


def test_brief_matching_keeps_the_sensors_that_show_wear():
    fleet = simulate_fleet(40, life=80, sensors=4, useless_sensors=4, fault_modes=1, seed=3)
    settings = Recipe().settings_for(TrainingSetSettings)
    training_set = TrainingSet(fleet, settings, rul_cap=50, device=torch.device("cpu"), seed=0)
    values = training_set.scaled.values.numpy()
    shows_wear = np.abs([np.corrcoef(column, np.minimum(fleet.remaining, 50))[0, 1] for column in values.T]) > 0.3
    assert 0 < shows_wear.sum() <= 4
    assert set(np.flatnonzero(shows_wear)) <= set(training_set.matcher.sensors)
