"""`rul`, intervals, `risk` and `survival` as views of one curve, and the held-out table behind them."""

import numpy as np
import pandas as pd
import pytest

from rul_predictors import DataWarning, InputError, RULPredictor, simulate_fleet


def test_risk_survival_and_intervals_agree(fitted, in_service):
    table = fitted.predict(in_service, level=0.8, horizon=15)
    assert list(table) == ["unit", "rul", "lower", "upper", "status", "age", "last_reading", "risk"]
    np.testing.assert_allclose(table["risk"], 1 - fitted.survival(in_service, 15)[15])
    for unit in table.itertuples():
        curve = fitted.survival(in_service, [0, unit.lower, unit.rul, unit.upper]).loc[unit.unit]
        np.testing.assert_allclose(curve, [1, 0.9, 0.5, 0.1], atol=0.02)


def test_risks_come_true_as_often_as_they_say(fitted, split):
    cases = split[1].cases()
    risk, failed = fitted.predict(cases, horizon=20)["risk"], cases.truth <= 20
    assert risk.sum() == pytest.approx(failed.sum(), rel=0.15)
    assert failed[risk > 0.9].mean() > 0.85 and failed[risk < 0.1].mean() < 0.1


@pytest.mark.parametrize("level", [0.5, 0.8, 0.97])
def test_intervals_cover_at_any_level(level, fitted, split):
    cases = split[1].cases()
    table = fitted.predict(cases, level=level)
    assert np.mean((table["lower"] <= cases.truth) & (cases.truth <= table["upper"])) == pytest.approx(level, abs=0.1)


def test_a_failed_unit_has_all_the_risk_and_an_unusable_one_has_nan(split, in_service, tiny):
    model = RULPredictor(network=tiny).fit(split[0].to_frame().assign(failed=1))
    logs = in_service.to_frame()
    logs = logs.assign(
        failed=(logs["unit"] == "31").astype(int), setting=logs["setting"].mask(logs["unit"] == "32", 30)
    )
    with pytest.warns(DataWarning, match="never seen"):
        table, survival = model.predict(logs, horizon=5), model.survival(logs, [1, 5])
    np.testing.assert_array_equal(table["risk"][:2], [1, np.nan])
    np.testing.assert_array_equal(survival[:2], [[0, 0], [np.nan, np.nan]])


@pytest.mark.parametrize("horizon", [-1, np.nan, np.inf, "soon", [1, 2], True])
def test_a_bad_horizon_is_refused(horizon, fitted, in_service):
    with pytest.raises(InputError, match="horizon must be a number from 0 up"):
        fitted.predict(in_service, horizon=horizon)


@pytest.mark.parametrize("times", [[], [[1, 2]], [3, -1], range(10**6)])
def test_bad_times_are_refused(times, fitted, in_service):
    with pytest.raises(InputError, match="times must be"):
        fitted.survival(in_service, times)


def test_held_out_covers_whole_lives_and_is_saved(fitted, split, tmp_path):
    training, table = split[0], fitted.held_out
    ends = table.groupby("unit", sort=False)["truth"].agg(["first", "last"])
    assert ends.index.tolist() == list(training.units)
    np.testing.assert_array_equal(ends, np.column_stack([training.lengths - 1, np.zeros(30)]))
    assert (table.groupby("unit")["fold"].nunique() == 1).all()
    assert fitted.model.validation["rmse"] == pytest.approx(np.sqrt(np.mean((table.rul - table.truth) ** 2)), rel=0.02)
    fitted.save(tmp_path / "model")
    pd.testing.assert_frame_equal(RULPredictor.load(tmp_path / "model").held_out, table)


def test_held_out_predictions_cannot_know_lives_that_are_pure_chance(tiny):
    rng = np.random.default_rng(0)
    lives = 5 + rng.exponential(40, 30).astype(int)
    marks = np.repeat(rng.normal(size=(30, 2)), lives, axis=0)  # They tell the units apart, and say nothing else.
    logs = pd.DataFrame(marks + rng.normal(0, 0.01, marks.shape), columns=["a", "b"])
    logs["unit"] = np.repeat(np.arange(30), lives)
    assert RULPredictor(network=tiny).fit(logs).model.validation["r2"] < 0.1


@pytest.fixture(scope="module", params=[0, 1])
def young(request):
    """A fleet in which a fifth of the units have failed, its model, and the running units with their true lives."""
    whole = simulate_fleet(90, seed=request.param, life=70, sensors=3, useless_sensors=0, conditions=1)
    entry = np.random.default_rng(0).uniform(0.2, 1, 90)
    ages = np.minimum(np.ceil(entry * np.quantile(whole.lengths / entry, 0.2)).astype(int), whole.lengths)
    history = whole.select(range(90), ages)
    running = np.flatnonzero(~history.failed)
    return history, RULPredictor().fit(history), whole.select(running, ages[running])


def test_intervals_cover_when_most_units_still_run(young):
    _, model, running = young
    table = model.predict(running)
    assert np.mean((table["lower"] <= running.truth) & (running.truth <= table["upper"])) >= 0.85


def test_the_reported_error_allows_for_the_running_units(young):
    history, model, running = young
    table = model.held_out
    assert table["truth"].isna().equals(~table["failed"])
    still_to_come = table["unit"].map(dict(zip(np.array(history.units)[~history.failed], running.truth, strict=True)))
    real = np.sqrt(np.mean((table["rul"] - table["lasted"] - still_to_come.fillna(0)) ** 2))
    assert 0.6 * real < model.model.validation["rmse"] < 2 * real


def test_a_fleet_that_is_predicted_in_parts_gets_the_same_answers(fitted, in_service, monkeypatch):
    logs = in_service.to_frame()
    logs = logs[(logs["unit"] != "37") | (logs["time"] > 20)]
    together = fitted.predict(logs, horizon=10, time="time")
    assert together["status"].nunique() > 1
    monkeypatch.setattr("rul_predictors.model._ROWS_A_PART", 70)
    pd.testing.assert_frame_equal(fitted.predict(logs, horizon=10, time="time"), together, rtol=1e-4)
