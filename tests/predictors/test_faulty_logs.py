"""Units that are dying, and logs that are spoilt, under the default settings."""

import numpy as np
import pandas as pd
import pytest

from rul_predictors import RULPredictor

pytestmark = pytest.mark.filterwarnings("ignore::rul_predictors.DataWarning")
SENSORS = ["vib", "temp", "flow"]


def pumps(count, seed):
    """Whole lives of about 120 days. Vibration and temperature rise with wear, and the flow falls."""
    rng, logs = np.random.default_rng(seed), []
    for unit in range(count):
        life = round(120 * rng.lognormal(0, 0.25))
        cycle = np.arange(1, life + 1)
        wear = np.expm1(3 * cycle / life) / np.expm1(3)
        readings = [1, 60, 30] + wear[:, None] * [2, 12, -6] + rng.normal(0, [0.06, 0.5, 0.4], (life, 3))
        date = pd.Timestamp("2022-01-01") + pd.to_timedelta(cycle + rng.integers(300), "D")
        logs.append(
            pd.DataFrame(readings, columns=SENSORS).assign(unit=unit, cycle=cycle, date=date, left=life - cycle)
        )
    return pd.concat(logs, ignore_index=True)


@pytest.fixture(scope="module")
def models():
    history = pumps(36, seed=0)
    return {clock: RULPredictor().fit(history[["unit", clock, *SENSORS]]) for clock in ("cycle", "date")}


@pytest.fixture(scope="module")
def logs():
    """Eighty other pumps, stopped at 40% to 95% of their lives. `back` counts the rows from each one's last."""
    whole = pumps(80, seed=1)
    stop = np.linspace(0.4, 0.95, 80)[whole["unit"]] * (whole["cycle"] + whole["left"])
    logs = whole[whole["cycle"] <= stop]
    return logs.assign(back=logs.groupby("unit").cumcount(ascending=False))


def predict(models, logs, clock="cycle"):
    table = models[clock].predict(logs[["unit", clock, *SENSORS]])
    truth = logs.groupby("unit")["left"].last().to_numpy()
    return table.assign(truth=truth, covered=(table["lower"] <= truth) & (truth <= table["upper"]))


def with_last(logs, rows, **values):
    return logs.assign(**{name: logs[name].mask(logs["back"] < rows, value) for name, value in values.items()})


@pytest.mark.parametrize("clock", ["cycle", "date"])
def test_sound_logs_are_ok(clock, models, logs):
    table = predict(models, logs, clock)
    assert table["covered"].mean() >= 0.85 and (table["status"] == "ok").mean() >= 0.9


def test_going_further_along_the_way_of_wear_never_lengthens_a_life(models, logs):
    young = logs[logs["unit"] < 10]
    tables = [predict(models, with_last(young, 5, vib=level)) for level in (1.5, 2, 2.5, 3, 4, 15, 40, 1e6)]
    lives = np.array([table["rul"] for table in tables])
    assert (np.diff(lives, axis=0) <= 1).all() and (lives[3:] <= 10).all()
    for table in tables[4:]:
        assert table["status"].str.contains("vib is past the training range").all()


def test_a_dying_unit_is_predicted_even_if_most_of_its_log_is_wild(models, logs):
    one = logs[(logs["unit"] == 0) & (logs["back"] < 12)]
    assert predict(models, with_last(one, 9, vib=40))["rul"][0] <= 10


@pytest.mark.parametrize("back", [0, 3])
def test_one_spike_is_set_aside(back, models, logs):
    table = predict(models, logs.assign(vib=logs["vib"].mask(logs["back"] == back, 40)))
    np.testing.assert_allclose(table["rul"], predict(models, logs)["rul"], rtol=0.15, atol=1)
    assert table["status"].str.contains("spike").all() == (back == 0)


def test_a_lasting_excursion_counts_in_training():
    """Each unit's only sign is a step in its last 4 rows, which are under 0.5% of all the rows."""
    rng = np.random.default_rng(0)
    lives = rng.integers(800, 1200, 12)
    left = np.concatenate([np.arange(life)[::-1] for life in lives])
    table = pd.DataFrame({"unit": np.repeat(range(12), lives), "vib": rng.normal(1 + 9 * (left < 4), 0.05)})
    model = RULPredictor().fit(table[table["unit"] < 9])
    assert (model.predict(table[(table["unit"] >= 9) & (left >= 1)])["rul"] <= 20).all()


def idle(logs):
    return logs.assign(date=logs["date"] + pd.to_timedelta(120 * (logs["back"] < 15), "D"))


def frozen(logs):
    readings = logs[SENSORS].mask(logs["back"] < 25).groupby(logs["unit"]).ffill()
    return logs.assign(**readings)


def blank(logs, back):
    return logs.assign(**logs[SENSORS].mask(logs["back"] == back))


FAULTS = {
    "a short export by cycle": ("cycle", lambda logs: logs[logs["back"] < 20], "mid-life"),
    "a short export by date": ("date", lambda logs: logs[logs["back"] < 30], "mid-life"),
    "an idle spell": ("date", idle, "gap"),
    "a counter that was not reset": ("cycle", lambda logs: logs.assign(cycle=logs["cycle"] + 500), "age is unknown"),
    "dead sensors": ("cycle", lambda logs: with_last(logs, 25, **dict.fromkeys(SENSORS, np.nan)), "stopped reporting"),
    "one dead sensor": ("cycle", lambda logs: with_last(logs, 25, vib=np.nan), "vib has stopped reporting"),
    "frozen sensors": ("cycle", frozen, "stuck"),
    "frozen sensors and a blank row": ("cycle", lambda logs: blank(frozen(logs), back=4), "stuck"),
    "a code for no reading": ("cycle", lambda logs: with_last(logs, 25, temp=-999), "temp"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_log_gets_a_status_and_an_interval_that_covers(fault, models, logs):
    clock, spoil, status = FAULTS[fault]
    table = predict(models, spoil(logs), clock)
    assert table["covered"].mean() >= 0.8
    assert table["status"].str.contains(status).mean() >= (0.9 if fault == "a short export by date" else 1)
    dying = table[table["truth"] <= 15]
    assert dying["rul"].mean() < 25


def test_a_worn_start_is_pointed_out_where_the_clock_cannot_show_it(models, logs):
    table = predict(models, logs[logs["back"] < 15], "date")
    assert table["status"][table["truth"] < 25].str.contains("seems to begin in mid-life").all()


def test_silence_widens_an_interval_and_never_lengthens_a_life(models, logs):
    before = predict(models, logs[logs["back"] >= 25])
    silent = predict(models, with_last(logs, 25, **dict.fromkeys(SENSORS, np.nan)))
    sound = predict(models, logs)
    assert (silent["rul"] <= before["rul"]).all()
    assert (silent["upper"] - silent["lower"]).mean() > 1.2 * (sound["upper"] - sound["lower"]).mean()


@pytest.mark.parametrize("blanks", [0, 1])
def test_a_unit_unlike_any_other_gets_a_status(blanks, models, logs):
    young = with_last(logs[logs["unit"] < 5], blanks, vib=np.nan)
    table = predict(models, young.assign(temp=young["temp"] + 9, flow=young["flow"] + 0.5))
    assert table["status"].str.contains("unlike any training unit|past the training range").all()


def test_a_blank_neither_doubles_one_worn_reading_nor_hides_several(models, logs):
    young = logs[logs["unit"] < 10]
    once, lasting = (with_last(with_last(young, rows, vib=3.0), 1, vib=np.nan) for rows in (2, 4))
    assert (predict(models, once)["rul"] > 20).all() and (predict(models, lasting)["rul"] <= 10).all()


def test_a_unit_with_an_empty_sensor_gets_the_same_answer_alone(models, logs):
    logs = logs.assign(vib=logs["vib"].mask(logs["unit"] == 3))
    alone = predict(models, logs[logs["unit"] == 3])
    pd.testing.assert_frame_equal(alone, predict(models, logs)[3:4].reset_index(drop=True))


STOPPED = {"vib": 0.0, "temp": 20.0, "flow": 0.0}


@pytest.mark.parametrize("rows", [1, 4])
def test_a_stopped_machine_keeps_its_life_though_training_logs_have_stops(rows, logs):
    history = pumps(36, seed=0)
    ends_stopped = (history["left"] < 2) & (history["unit"] % 3 == 0)
    history.loc[(history.index % 200 < 4) | ends_stopped, SENSORS] = list(STOPPED.values())
    models = {"cycle": RULPredictor().fit(history[["unit", "cycle", *SENSORS]])}
    table = predict(models, with_last(logs, rows, **STOPPED))
    np.testing.assert_allclose(table["rul"], predict(models, logs)["rul"], rtol=0.25, atol=5)
    assert table["status"].str.contains("far out of range").all()


@pytest.mark.parametrize("rows", [3, 25])
def test_the_time_of_a_silence_comes_off_a_dying_units_life(rows, models, logs):
    table = predict(models, with_last(logs, rows, **dict.fromkeys(SENSORS, np.nan)))
    dying = table[table["truth"] <= 15]
    assert (dying["rul"] - dying["truth"]).mean() < 2


def test_two_readings_are_enough_however_wild_they_are(models, logs):
    for level in (3.5, 40, 1e6):
        assert (predict(models, with_last(logs[logs["unit"] < 10], 2, vib=level))["rul"] <= 10).all()
