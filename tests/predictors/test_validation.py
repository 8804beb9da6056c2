from dataclasses import replace

import numpy as np
import pytest
import torch

from rul_predictors.settings import StepSettings
from rul_predictors.validation import Validator, split_units


@pytest.fixture
def make_validator(tiny):
    def make(fleet, rul_cap=None, **changes):
        settings = replace(tiny, **changes).settings_for(StepSettings)
        return Validator(fleet, settings, rul_cap, torch.device("cpu"), training_seed=0, split_seed=0)

    return make


def test_nothing_is_fitted_on_validation_units(make_validator, fleet):
    training, validation = split_units(fleet, 0)
    assert sorted(training.units + validation.units) == sorted(fleet.units)
    table = fleet.table.copy()
    table.loc[np.isin(fleet.unit_of_row, [fleet.index(u) for u in validation.units]), list(fleet.sensors)] *= 1.02
    plain, altered = make_validator(fleet), make_validator(replace(fleet, table=table))
    assert not torch.equal(plain.validation_units.values, altered.validation_units.values)
    assert torch.equal(plain.training_set.scaled.values, altered.training_set.scaled.values)
    torch.testing.assert_close(plain.training_set.attention.state_dict(), altered.training_set.attention.state_dict())


def test_every_point_is_scored_on_the_same_queries(make_validator, fleet, monkeypatch):
    validator = make_validator(fleet, rul_cap=30)
    monkeypatch.setattr("rul_predictors.validation.predict", lambda _, queries: np.full(len(queries.windows), 0.5))
    errors = {validator.validate(*point, most_neighbors=20).mse for point in [(2, 1), (16, 20), (5000, 3)]}
    assert len(errors) == 1
    assert validator.truth.max() == 30


def test_diverged_training_scores_as_predicting_zero(make_validator, fleet):
    validator = make_validator(fleet, learning_rate=1e30)
    result = validator.validate(16, 20, most_neighbors=20)
    assert result.diverged
    assert result.mse == pytest.approx(np.mean(validator.truth**2))
