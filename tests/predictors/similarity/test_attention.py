import numpy as np
import torch

from rul_predictors import Recipe, simulate_fleet
from rul_predictors.settings import StepSettings
from rul_predictors.similarity.attention import sensor_keys, sensor_weights
from rul_predictors.validation import Validator


def test_learnt_weights_beat_equal_ones_and_pass_over_noise():
    fleet = simulate_fleet(60, life=100, sensors=3, useless_sensors=3, fault_modes=1)
    errors = {}
    for kind in ("equal", "attention"):
        settings = Recipe(neighbors=kind).settings_for(StepSettings)
        validator = Validator(fleet, settings, rul_cap=60, device=torch.device("cpu"), training_seed=0, split_seed=0)
        training_set = validator.training_set
        queries, candidates, neighbors = validator.retrieve(window=30, count=30)
        neighbors_rul = training_set.capped_rul(training_set.candidate_rows[neighbors.indices])
        errors[kind] = np.mean((neighbors_rul.mean(1) - validator.truth) ** 2)
    assert errors["attention"] < errors["equal"]

    query_keys = sensor_keys(queries.windows, training_set.attention)
    nearest_keys = sensor_keys(candidates.windows[neighbors.indices[:, 0]], training_set.attention)
    weights_of_noise = sensor_weights(query_keys, nearest_keys).mean(0)[3:]
    assert weights_of_noise.max() < 0.5 / 6
