from dataclasses import replace

import numpy as np
import pytest
import torch

from rul_predictors import simulate_fleet
from rul_predictors.settings import StepSettings
from rul_predictors.validation import Validator, split_units


@pytest.fixture
def make_validator(tiny):
    def make(fleet, rul_cap=None, **changes):
        settings = replace(tiny, **changes).settings_for(StepSettings)
        return Validator(fleet, settings, rul_cap, torch.device("cpu"), training_seed=0, split_seed=0)

    return make


@pytest.mark.parametrize(("units", "n_splits", "n_validated"), [(3, 3, 3), (24, 4, 24), (100, 2, 50)])
def test_a_small_fleet_is_validated_on_all_its_units(units, n_splits, n_validated):
    fleet = simulate_fleet(units, life=20)
    splits = split_units(fleet, 0)
    validated = [unit for _, validation in splits for unit in validation.units]
    assert (len(splits), len(validated), len(set(validated))) == (n_splits, n_validated, n_validated)
    for training, validation in splits:
        assert sorted(training.units + validation.units) == sorted(fleet.units)


def test_nothing_is_fitted_on_validation_units(make_validator, fleet):
    _, validation = split_units(fleet, 0)[0]
    table = fleet.table.copy()
    table.loc[np.isin(fleet.unit_of_row, [fleet.index(u) for u in validation.units]), list(fleet.sensors)] *= 1.02
    plain, altered = make_validator(fleet).splits[0], make_validator(replace(fleet, table=table)).splits[0]
    assert not torch.equal(plain.validation_units.values, altered.validation_units.values)
    assert torch.equal(plain.training_set.scaled.values, altered.training_set.scaled.values)
    torch.testing.assert_close(plain.training_set.attention.state_dict(), altered.training_set.attention.state_dict())


def test_every_point_is_scored_on_the_same_queries(make_validator, fleet, monkeypatch):
    validator = make_validator(fleet, rul_cap=30, trees=0, neighbors="all")
    monkeypatch.setattr("rul_predictors.ensemble.split.predict", lambda _, queries: np.full(len(queries.windows), 0.5))
    errors = {validator.validate(*point, most_neighbors=20).mse for point in [(2, 1), (16, 20), (5000, 3)]}
    assert len(errors) == 1
    assert {split.truth.max() for split in validator.splits} == {30}


def test_the_largest_m_that_a_search_serves_changes_no_result(make_validator, fleet):
    validator = make_validator(fleet)
    assert validator.validate(16, 5, most_neighbors=5) == validator.validate(16, 5, most_neighbors=200)


def test_diverged_training_scores_as_predicting_zero(make_validator, fleet):
    validator = make_validator(fleet, learning_rate=1e30)
    result = validator.validate(16, 20, most_neighbors=20)
    truth = np.concatenate([split.truth for split in validator.splits])
    assert result.diverged
    assert result.mse == pytest.approx(np.mean(truth**2))
    assert result.score == pytest.approx(np.mean(np.expm1(truth / 13)))  # Every prediction is early.


def test_a_network_that_trains_on_neighbours_alone_gets_all_of_them(make_validator, fleet):
    split = make_validator(fleet, background=0, stretch=0, late_starts=0).splits[0]
    retrieval = split.retrieve(16, most_neighbors=1)
    examples = split.make_job(retrieval, n_neighbors=1).examples
    n_distinct = len(examples.inputs.windows.flatten(1).unique(dim=0))
    assert n_distinct == len(np.unique(retrieval.neighbors.indices[:, 0]))
