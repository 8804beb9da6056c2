from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from rul_predictors import PRESETS, DataWarning, InputError, RULPredictor, load_fleet, simulate_fleet
from rul_predictors.pipeline import Pipeline

BOUNDS = ["rul", "lower", "upper"]


@pytest.fixture(scope="module")
def in_service(split):
    return split[1].select(range(8), split[1].lengths[:8] * 2 // 3)


@pytest.fixture
def table(in_service):
    return in_service.to_frame()


def test_it_learns_and_its_intervals_cover_and_narrow(fitted, split):
    figures, cases = fitted.evaluate(split[1]), fitted.compare(split[1])
    assert figures["r2"] > 0.4
    assert 0.8 < figures["coverage"] < 0.99
    width = cases["upper"] - cases["lower"]
    assert width[cases["truth"] < 10].mean() < 0.5 * width[cases["truth"] > 30].mean()
    assert cases["rul"].between(cases["lower"], cases["upper"]).all()


def test_a_prediction_ignores_the_other_units_in_the_call(fitted, in_service):
    alone = pd.concat(fitted.predict(in_service.select([n])) for n in range(8))
    np.testing.assert_allclose(alone[BOUNDS], fitted.predict(in_service)[BOUNDS], rtol=1e-4)


def test_history_is_what_would_have_been_predicted_then(fitted, split):
    history = fitted.history(split[1], split[1].units[2])
    then = fitted.predict(split[1].select([2] * 4, [1, 2, 9, 30]))
    np.testing.assert_allclose(history[BOUNDS].iloc[[0, 1, 8, 29]], then[BOUNDS], rtol=1e-4)


def test_units_of_time_and_scale_leave_no_trace(fitted, split, table, tiny):
    def convert(frame):
        return frame.assign(
            time=frame["time"] * 0.37, sensor1=frame["sensor1"] * 1.8 + 32, sensor2=frame["sensor2"] / 1e6
        )

    converted = RULPredictor(network=tiny, device="cpu").fit(convert(split[0].to_frame())).predict(convert(table))
    np.testing.assert_allclose(converted[BOUNDS] / 0.37, fitted.predict(table)[BOUNDS], rtol=1e-4)


def test_column_order_and_extra_columns_do_not_matter(fitted, table):
    pd.testing.assert_frame_equal(fitted.predict(table[table.columns[::-1]].assign(note="x")), fitted.predict(table))


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e9])
def test_a_bad_cell_takes_the_last_good_value(value, fitted, in_service, table):
    spoilt = load_fleet(table.assign(sensor1=table["sensor1"].mask(table.index.isin(in_service.last_rows), value)))
    expected = fitted.model.scaler.values(in_service)
    expected[in_service.last_rows, 0] = expected[in_service.last_rows - 1, 0]
    np.testing.assert_array_equal(fitted.model.scaler.values(spoilt), expected)
    assert np.isfinite(fitted.predict(spoilt)[BOUNDS]).all(axis=None)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="sensor2"), "'sensor2', which the model needs, is missing"),
        (lambda t: t.rename(columns={"sensor2": "Sensor 2"}), "renamed to 'Sensor 2'"),
        (lambda t: t.assign(sensor2=t["sensor2"] * 1000), "'sensor2'.*another scale"),
        (lambda t: t.assign(sensor2=t["sensor2"] / 1000), "'sensor2'.*another scale"),
        (lambda t: t.assign(sensor2=np.nan), "'sensor2'.*is empty"),
        (lambda t: t.assign(setting=t["setting"].mask(t.index == 5, 30)), "unit '31' at time 6.*never seen"),
        (lambda t: t.assign(time=t["time"] * 60), "another unit"),
    ],
)
def test_data_unlike_the_training_data_is_refused(spoil, message, fitted, table):
    with pytest.raises(InputError, match=message):
        fitted.predict(spoil(table))


def test_another_sampling_step_is_pointed_out(fitted, table):
    with pytest.warns(DataWarning, match="4 apart in time, but were 1"):
        fitted.predict(table[table["time"] % 4 == 0])


def test_one_sensor_and_units_far_shorter_than_the_window(tiny):
    fleet = simulate_fleet(9, life=12, sensors=1, useless_sensors=0, conditions=1)
    predictor = RULPredictor(500, 10_000, network=tiny).fit(fleet.select(range(6), [1, *fleet.lengths[1:6]]))
    assert np.isfinite(predictor.predict(fleet.select([6, 7, 8], [1, 2, 5]))[BOUNDS]).all(axis=None)


def test_too_few_units(fleet, tiny):
    with pytest.raises(InputError, match="too few units"):
        RULPredictor(network=tiny).fit(fleet.select([0, 1]))


def test_running_units_give_bounds_not_failures(fitted, split, tiny):
    training, test = split
    lengths = np.where(np.arange(30) % 2, training.lengths // 2, training.lengths)
    censored = training.select(range(30), lengths)
    pipeline = Pipeline(censored, tiny, None, torch.device("cpu"), 0)
    assert pipeline.label(censored.last_rows, None).censored.tolist() == [0, 1] * 15
    mislabelled = replace(censored, failed=np.ones(30, bool))
    models = fitted, *(RULPredictor(network=tiny).fit(f) for f in (censored, mislabelled))
    whole, right, wrong = (model.compare(test)["rul"].mean() for model in models)
    assert wrong < whole - 5 < right < whole + 5


def test_the_cap(split, tiny):
    predictions = RULPredictor(network=tiny, rul_cap=25).fit(split[0]).predict(split[1].select(range(9), [5] * 9))
    assert (predictions["upper"] == 25).all()
    assert 20 < predictions["rul"].mean() < predictions["rul"].max() <= 25


def test_for_units_steers_training(fitted, split, in_service, tiny):
    personal = RULPredictor(network=tiny, device="cpu").fit(split[0], for_units=in_service.select([0]))
    assert not personal.predict(in_service).equals(fitted.predict(in_service))
    assert personal.evaluate(split[1])["rmse"] < 1.15 * fitted.evaluate(split[1])["rmse"]


def test_evaluating_on_training_units_warns(fitted, split):
    with pytest.warns(DataWarning, match="30 of 30 units were in the training data"):
        fitted.evaluate(split[0])


def test_explanations(fitted, split):
    training = split[0]
    found = fitted.explain(training.select([4], [40]), "5", count=29)
    assert sorted(found.neighbors["unit"]) == sorted(set(training.units) - {"5"})
    lives = [training.lengths[training.index(unit)] for unit in found.neighbors["unit"]]
    assert (found.neighbors["time"] + found.neighbors["lasted"]).tolist() == lives
    assert found.neighbors["distance"].is_monotonic_increasing
    assert found.weights.sum() == pytest.approx(1)
    assert found.plot().axes[1].get_title() == found.weights.idxmax()


@pytest.mark.parametrize("name", [name for name in PRESETS if name not in ("hybrid", "hybrid-alone")])
def test_the_papers_presets_fit_and_reload(name, split, in_service, tmp_path):
    predictor = RULPredictor(8, network=replace(PRESETS[name], epochs=None, batches=2)).fit(split[0])
    predictor.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        RULPredictor.load(tmp_path / "model").predict(in_service), predictor.predict(in_service)
    )


class Perceptron(torch.nn.Sequential):
    def __init__(self, sensors, points, context):
        super().__init__(torch.nn.Linear(sensors * points + context, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))

    def forward(self, windows, context):
        return super().forward(torch.cat([windows.flatten(1), context], 1))


def test_a_users_own_network(split, tiny, tmp_path):
    RULPredictor(network=replace(tiny, architecture=Perceptron, trees=0, batches=200)).fit(split[0]).save(
        tmp_path / "m"
    )
    with pytest.raises(InputError, match="pass its factory"):
        RULPredictor.load(tmp_path / "m")
    assert RULPredictor.load(tmp_path / "m", network=Perceptron).evaluate(split[1])["r2"] > 0.2


def test_fine_tuning_starts_from_the_fitted_weights(fitted, split, in_service, tiny):
    brief, before = replace(tiny, batches=1, trees=0), fitted.predict(in_service)
    few, test = split[1].select(range(6)), split[1].select(range(6, 40))
    tuned, scratch = fitted.fine_tune(few, network=brief), RULPredictor(network=brief).fit(few)
    assert tuned.evaluate(test)["rmse"] < 0.7 * scratch.evaluate(test)["rmse"]
    other = simulate_fleet(24, seed=5, life=40, sensors=2, useless_sensors=0, fault_modes=1, noise=0.1)
    assert fitted.fine_tune(other.select(range(10))).evaluate(other.select(range(10, 24)))["r2"] > 0.3
    pd.testing.assert_frame_equal(fitted.predict(in_service), before)


def test_a_model_reads_new_tables_as_it_read_its_own(split, table, tiny):
    def disguise(frame):
        return frame.rename(columns={"unit": "Nr", "time": "Laufzeit"}).assign(machine="same", hours=1)

    predictor = RULPredictor(network=tiny).fit(load_fleet(disguise(split[0].to_frame()), unit="Nr", time="Laufzeit"))
    assert predictor.predict(disguise(table))["unit"].tolist() == [str(n) for n in range(31, 39)]


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA device")
def test_asking_for_cuda_without_it():
    with pytest.raises(InputError, match="no such CUDA device"):
        RULPredictor(device="cuda")
