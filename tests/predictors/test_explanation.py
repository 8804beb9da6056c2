from dataclasses import replace

import numpy as np
import pytest

from rul_predictors import RULPredictor
from rul_predictors.ensemble.blending import NEIGHBORS


def test_explanations(fitted, split):
    training = split[0]
    found = fitted.explain(training.select([4], [40]), "5", count=29)
    assert found.neighbors["unit"].is_unique
    assert "5" not in found.neighbors["unit"].tolist()
    assert found.neighbors["weight"].min() > 0
    assert found.neighbors["weight"].sum() == pytest.approx(1)
    lives = [training.lengths[training.index(unit)] for unit in found.neighbors["unit"]]
    assert (found.neighbors["time"] + found.neighbors["lasted"]).tolist() == lives
    assert [course.index[-1] for course in found.courses] == found.neighbors["lasted"].tolist()
    assert found.neighbors["distance"].is_monotonic_increasing
    assert found.weights.sum() == pytest.approx(1)
    assert found.plot().axes[1].get_title() == found.weights.idxmax()


def test_the_machines_that_are_shown_are_those_that_correct_the_prediction(fitted, in_service):
    model, unit = fitted.model, in_service.select([0])
    (neighborhood,) = model.ensemble.neighborhoods
    for shown in fitted.explain(unit, unit.units[0], count=3).neighbors.itertuples():
        # With an error of 1 on one machine and 0 on the others, the correction is that machine's weight.
        errors = (neighborhood.groups == model.histories.units.index(shown.unit)).astype(float)
        ensemble = replace(model.ensemble, neighborhoods=[replace(neighborhood, errors=errors)])
        assert ensemble.run(model.scale(unit), unit.last_rows).by_kind[0, NEIGHBORS] == pytest.approx(shown.weight)


def test_a_model_that_makes_no_correction_shows_the_nearest_of_every_other_machine(split, tiny):
    training = split[0]
    predictor = RULPredictor(network=replace(tiny, neighbors="all", batches=2)).fit(training)
    found = predictor.explain(training.select([4], [40]), "5", count=99).neighbors
    assert sorted(found["unit"]) == sorted(set(training.units) - {"5"})
    assert np.all(found["weight"] == 0)
