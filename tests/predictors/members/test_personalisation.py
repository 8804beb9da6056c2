from dataclasses import replace

import numpy as np
import pytest
import torch
from tslearn.metrics import dtw_path_from_metric

from rul_predictors import Recipe, RULPredictor
from rul_predictors.members.personalisation import row_weights, training_queries
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import TrainingSetSettings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import cut_windows
from rul_predictors.similarity.retrieval import find_neighbors

CPU = torch.device("cpu")


@pytest.mark.parametrize("unit", [7, 2], ids=["a new unit", "a training unit"])
def test_the_rows_that_count_most_are_the_nearest_to_the_unit_in_service(unit, fleet):
    settings = Recipe(neighbors="equal", matching="full").settings_for(TrainingSetSettings)
    training_set = TrainingSet(fleet.select(range(5)), settings, rul_cap=None, device=CPU, seed=0)
    in_service = ScaledFleet.of(fleet.select([unit], lengths=[35]), training_set.scaler, CPU)
    neighbors = find_neighbors(training_queries(training_set, 15, in_service), training_set.candidates(15), count=12)
    weights = row_weights(training_set, neighbors, background=0.25)

    query = cut_windows(in_service, in_service.last_rows, 15, settings.inputs).windows[0].numpy()
    distances = np.zeros(len(weights))
    for row, candidate in enumerate(training_set.candidates(15).windows.numpy()):
        for sensor in range(query.shape[1]):
            distances[row] += dtw_path_from_metric(query[:, [sensor]], candidate[:, [sensor]], metric="cityblock")[1]
    distances[training_set.fleet.unit_of_row == unit] = np.inf
    expected = np.full(len(weights), 0.25)
    expected[np.argsort(distances)[:12]] = 1
    np.testing.assert_array_equal(weights, expected)


def test_near_neighbours_mend_a_poor_network_and_random_ones_do_not(split, tiny):
    errors = {}
    for kind in ("attention", "random", "all"):
        poor = replace(tiny, neighbors=kind, batches=3, trees=0)
        ensemble = (model := RULPredictor(n_neighbors=20, network=poor).fit(split[0]).model).ensemble
        cases = split[1].cut_short()
        predicted = ensemble.estimate(model.scale(cases), cases.last_rows).rul
        errors[kind] = np.sqrt(np.mean((predicted - cases.truth) ** 2))
    assert errors["attention"] < 0.9 * min(errors["random"], errors["all"])
