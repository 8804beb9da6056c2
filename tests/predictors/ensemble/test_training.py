from dataclasses import replace

import numpy as np
import pytest

from rul_predictors import RULPredictor
from rul_predictors.ensemble.networks import NetworkTrainer


@pytest.fixture
def drawn_rows(monkeypatch):
    """The training rows of each network that is fitted during the test."""
    drawn, examples = [], NetworkTrainer._examples

    def spy(trainer, pool, plan):
        drawn.append(pool.rows)
        return examples(trainer, pool, plan)

    monkeypatch.setattr(NetworkTrainer, "_examples", spy)
    return drawn


def test_each_network_is_trained_without_one_fold(split, tiny, drawn_rows):
    training = split[0]
    RULPredictor(network=replace(tiny, networks_a_fold=1)).fit(training)
    unseen = {frozenset(range(30)) - set(training.unit_of_row[rows]) for rows in drawn_rows}
    folds = training.folds(3, seed=0)
    assert unseen == {frozenset(np.flatnonzero(folds == fold)) for fold in range(3)}


def test_the_neighbours_of_the_units_in_service_are_drawn_twice_as_often(split, tiny, drawn_rows):
    training, others = split
    dying = others.select([0], lengths=[others.lengths[0] - 2])
    predictor = RULPredictor(n_neighbors=1, network=tiny).fit(training, for_units=dying)
    nearest = predictor.explain(dying, dying.units[0]).neighbors.iloc[0]
    row = training.first_rows[training.index(nearest["unit"])] + int(nearest["time"]) - 1
    draws = np.bincount(np.concatenate(drawn_rows))
    assert draws.argmax() == row
    assert draws[row] == pytest.approx(2 * draws.mean(), rel=0.15)
