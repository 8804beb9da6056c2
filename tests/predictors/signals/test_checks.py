import numpy as np
import pytest

from rul_predictors import DataWarning, InputError


@pytest.fixture
def table(in_service):
    return in_service.to_frame()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="sensor2"), "'sensor2', which the model needs, is missing"),
        (lambda t: t.rename(columns={"sensor2": "Sensor 2"}), "renamed to 'Sensor 2'"),
        (lambda t: t.assign(sensor2=t["sensor2"] * 1000), "'sensor2'.*another scale"),
        (lambda t: t.assign(sensor2=t["sensor2"] / 1000), "'sensor2'.*another scale"),
        (lambda t: t.assign(sensor2=np.nan), "'sensor2'.*is empty"),
        (lambda t: t.assign(setting=t["setting"].mask(t["time"] == 6, 30)), "unit '31' at time 6.*never seen"),
        (lambda t: t.assign(time=t["time"] * 60), "another unit"),
    ],
)
def test_data_unlike_the_training_data_is_refused(spoil, message, fitted, table):
    with pytest.raises(InputError, match=message):
        fitted.predict(spoil(table))


def test_another_sampling_step_is_pointed_out(fitted, table):
    with pytest.warns(DataWarning, match="4 apart in time, but were 1"):
        fitted.predict(table[table["time"] % 4 == 0])


def test_a_sensor_that_is_dead_in_one_unit_is_pointed_out(fitted, table):
    with pytest.warns(DataWarning, match="'sensor2' is empty or far out of range for unit 33;"):
        predicted = fitted.predict(table.assign(sensor2=table["sensor2"].mask(table["unit"] == "33")))
    assert predicted["status"][1:4].tolist() == ["ok", "sensor2 is empty", "ok"]


def test_an_unseen_condition_in_one_unit_costs_only_that_unit(fitted, table):
    with pytest.warns(DataWarning, match="unit '31' at time 6.*never seen"):
        predicted = fitted.predict(table.assign(setting=table["setting"].mask(table.index == 5, 30)))
    assert np.isnan(predicted["rul"][0]) and "never seen" in predicted["status"][0]
    np.testing.assert_allclose(predicted["rul"][1:], fitted.predict(table)["rul"][1:], rtol=1e-4)
