from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rul_predictors import InputError, RULPredictor
from rul_predictors.ensemble import examples


@pytest.fixture
def drawn_rows(monkeypatch):
    """The training rows of each network that is fitted during the test."""
    drawn, cut_windows = [], examples.cut_windows

    def spy(scaled, rows, *arguments):
        drawn.append(rows)
        return cut_windows(scaled, rows, *arguments)

    monkeypatch.setattr(examples, "cut_windows", spy)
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


def test_tuned_points_add_members_to_those_of_a_plain_fit(split, tiny, fitted, in_service, tmp_path):
    tuned = RULPredictor(tuned_points=[(12, 5), (44, 20)], network=tiny, device="cpu").fit(split[0])
    pd.testing.assert_frame_equal(tuned.untuned_.predict(in_service), fitted.predict(in_service))
    assert (tuned.predict(in_service)["rul"] != fitted.predict(in_service)["rul"]).all()

    ensemble = tuned.model.ensemble
    assert (tuned.window_, tuned.n_neighbors_) == (12, 5)
    assert [trees.window for trees in ensemble.window_forests] == [12, 44]
    assert [(own.window, own.n_neighbors) for own in ensemble.neighborhoods] == [(12, 5), (44, 20), fitted.model.point]
    further = ensemble.members[len(fitted.model.ensemble.members) :]
    assert [(own.window, own.baseline, own.held_out_fold) for own in further] == [
        (12, True, 0),
        (44, True, 1),
        (12, True, 2),
    ]

    tuned.save(tmp_path / "model")
    pd.testing.assert_frame_equal(RULPredictor.load(tmp_path / "model").predict(in_service), tuned.predict(in_service))


def test_a_bad_tuned_point_costs_little(split, tiny, fitted):
    unlucky = RULPredictor(tuned_points=[(2, 1)], network=tiny, device="cpu").fit(split[0])
    assert unlucky.evaluate(split[1])["rmse"] < 1.1 * fitted.evaluate(split[1])["rmse"]


@pytest.mark.parametrize("points", [(12, 5), [(12,)], [(1, 5)], [(12, "many")], None])
def test_tuned_points_that_are_not_pairs_in_range_are_a_clear_error(points, split):
    with pytest.raises(InputError, match=r"tuned_points|window|n_neighbors"):
        RULPredictor(tuned_points=points).fit(split[0])
