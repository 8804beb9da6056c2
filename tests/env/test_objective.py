import math
import shutil
from dataclasses import astuple, fields, replace

import numpy as np
import pytest
import torch
from rul_predictors import Recipe, simulate_fleet

from rul_env import Objective
from rul_env.evaluation import aic
from rul_env.trial import split_units


def test_aic_by_hand():
    assert aic(1000, 14, 75, 150, 100) == pytest.approx(2000 + 157_500 * 7.443047)


@pytest.mark.parametrize("mse", [0, 1e-9, 0.05, 1, 1e6])
def test_a_larger_set_is_never_cheaper(mse):
    assert aic(10, 3, 20, 50, mse) > aic(10, 3, 20, 49, mse) > aic(10, 3, 19, 49, mse)


def test_values_belong_to_the_algorithms_version(small):
    """If this fails on purpose, raise ALGORITHM_VERSION with the new values, so that stores drop the old ones."""
    assert astuple(Objective(**small, store=False)(16, 20)) == pytest.approx(
        (378.69, 40663.4, 0.76711, False), rel=2e-3
    )


def test_the_order_of_calls_and_the_lattice_do_not_matter(small):
    busy = Objective(**small, store=False)
    for point in busy.lattice.points[::-1]:
        busy(*point)
    assert Objective(**small | {"neighbors": [3]}, store=False)(16, 3) == busy(16, 3)
    assert len({found.mse for found in busy.known.values()}) == 6
    assert 0 < busy(16, 20).dtw_similarity < busy(16, 3).dtw_similarity <= 1


def test_the_unit_of_time_changes_the_mse_alone(small, fleet):
    cycles = Objective(**small, rul_cap=40)(16, 20)
    hours = Objective(**small | {"data": replace(fleet, time=fleet.time / 1000)}, rul_cap=0.04)(16, 20)
    assert astuple(hours) == pytest.approx(astuple(replace(cycles, mse=cycles.mse / 1e6)))


def test_nothing_is_fitted_on_validation_units(small, fleet):
    training, validation = split_units(fleet, 0)
    assert sorted(training.units + validation.units) == sorted(fleet.units)
    table = fleet.table.copy()
    table.loc[np.isin(fleet.unit_of_row, [fleet.index(u) for u in validation.units]), list(fleet.sensors)] *= 1.02
    plain, altered = (Objective(**small | {"data": f}).trial for f in (fleet, replace(fleet, table=table)))
    assert not torch.equal(plain.series.values, altered.series.values)
    assert torch.equal(plain.pipeline.series.values, altered.pipeline.series.values)
    torch.testing.assert_close(plain.pipeline.attention.state_dict(), altered.pipeline.attention.state_dict())


def test_every_point_is_scored_on_the_same_queries(small, monkeypatch):
    objective = Objective(**small, rul_cap=30, store=False)
    monkeypatch.setattr("rul_env.trial.predict", lambda _, queries: np.full(len(queries.windows), 0.5))
    assert objective(2, 1).mse == objective(16, 20).mse == objective(5000, 3).mse
    assert objective.trial.truth.max() == 30


def test_the_objective_needs_no_test_set(cmapss_dir, tmp_path, monkeypatch):
    shutil.copy(cmapss_dir / "train_FD001.txt", tmp_path)
    monkeypatch.setenv("RUL_DATA_DIR", str(tmp_path))
    objective = Objective("FD001", store=False)
    assert objective.untuned == (75, 150)
    assert objective.lattice.windows[-1] == 150
    assert objective(150, 150).mse < 13**2 < objective(10, 150).mse


def test_diverged_training_scores_as_predicting_zero(small, tiny):
    objective = Objective(**small | {"network": replace(tiny, learning_rate=1e30)})
    found = objective(16, 20)
    assert found.diverged
    assert found.mse == pytest.approx(np.mean(objective.trial.truth**2))
    assert math.isfinite(found.aic)


def test_the_key_covers_data_and_settings(small, fleet, monkeypatch):
    table = fleet.table.copy()
    table.iloc[700, 0] += 1e-6
    changes = [{}, {"training_seed": 1}, {"split_seed": 1}, {"rul_cap": 30}, {"network": "dual-attention"}]
    changes += [
        {"data": replace(fleet, **c)}
        for c in ({"table": table}, {"time": fleet.time * 2}, {"failed": fleet.lengths > 50})
    ]
    keys = [Objective(**small | change).key for change in changes]
    assert Objective(**small | {"data": replace(fleet, name="renamed")}).key == keys[0]
    monkeypatch.setattr("rul_env.objective.ALGORITHM_VERSION", -1)
    assert len({*keys, Objective(**small).key}) == len(changes) + 1
    assert not Objective(fleet, network=lambda *_: None).stores


def test_settings_outside_the_key_change_no_value():
    settings = {"data": simulate_fleet(8, life=30), "store": False}
    base, checked = Objective(network=(recipe := Recipe(quick_batches=12)), **settings), 0
    for field in fields(Recipe):
        if not isinstance(value := getattr(recipe, field.name), str) and field.name != "architecture":
            changed = (0.2,) if isinstance(value, tuple) else 2 if value is None else type(value)(value + 1)
            other = Objective(network=replace(recipe, **{field.name: changed}), **settings)
            if other.key == base.key and changed != value:
                assert other(9, 5) == base(9, 5), field.name
                checked += 1
    assert checked > 5
