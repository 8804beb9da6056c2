"""Inputs are used, answers never are, and what the user names wins or is refused with the reason."""

import numpy as np
import pandas as pd
import pytest

from rul_predictors import InputError, load_fleet

ANSWERS = {
    "countdown": lambda left, life: left,
    "capped": lambda left, life: left.clip(upper=20),
    "in other units": lambda left, life: left * 7.5 + 3,
    "fails soon": lambda left, life: (left <= 15).astype(int),
    "classes": lambda left, life: np.digitize(left, [5, 15, 30]),
    "logarithm": lambda left, life: np.log1p(left),
    "share of life": lambda left, life: left / life,
    "whole life": lambda left, life: life,
}


@pytest.mark.parametrize("kind", ANSWERS)
def test_an_answer_under_any_name_is_left_out(kind, fleet):
    table = fleet.to_frame()
    life = table.groupby("unit")["time"].transform("max")
    loaded = load_fleet(table.assign(x9=ANSWERS[kind](life - table["time"], life)))
    assert loaded.sensors == fleet.sensors
    assert loaded.roles["x9"].role == "left out"
    assert loaded.roles["x9"].reason


def test_settings_are_found_without_a_telling_name(fleet):
    assert load_fleet(fleet.to_frame().rename(columns={"setting": "x0"})).settings == ("x0",)


def test_inputs_that_predict_life_well_are_used(lives):
    table = lives([40, 40, 55, 55, 70, 70, 85, 85])
    life, rng = table.groupby("unit")["cycle"].transform("max"), np.random.default_rng(0)
    table["load"] = life.map({40: 12, 55: 9, 70: 6, 85: 4})
    table["gauge"] = (table["cycle"] / life * rng.uniform(0.3, 0.33, 8)[pd.factorize(table["unit"])[0]]).round(2)
    table["errors"] = pd.Series(rng.random(len(table)) < 0.3).groupby(table["unit"]).cumsum()
    fleet = load_fleet(table)
    assert (fleet.sensors, fleet.attributes) == (("temp", "vib", "gauge", "errors"), ("load",))
    named = load_fleet(table, sensors=["load", "gauge"])
    assert (named.sensors, named.attributes) == (("load", "gauge"), ())


def test_a_crack_that_is_logged_at_set_lengths_is_a_sensor():
    rng = np.random.default_rng(0)
    cycles = rng.uniform(5, 15, (6, 20)).cumsum(axis=1)
    table = pd.DataFrame(
        {"unit": np.repeat(range(6), 20), "cycles": cycles.ravel(), "crack": [*np.geomspace(9, 50, 20)] * 6}
    )
    assert load_fleet(table).sensors == ("crack",)


@pytest.mark.parametrize(
    "make",
    [
        lambda table, life: life,
        lambda table, life: life + np.arange(6)[pd.factorize(table["unit"])[0]] % 2,  # It failed after its last row.
        lambda table, life: life * 24.0,
        lambda table, life: table["cycle"].rank(method="first"),  # Rows were numbered as they were logged.
    ],
)
def test_lifetimes_and_row_numbers_under_any_name_are_left_out(make, logs):
    life = logs.groupby("unit")["cycle"].transform("max")
    assert load_fleet(logs.assign(x9=make(logs, life))).roles["x9"].role == "left out"


def test_attributes(logs):
    number = pd.factorize(logs["unit"])[0]
    table = logs.assign(
        region=np.array(["NA", "EU"])[number % 2],
        coated=number % 2,
        plate="X" + logs["unit"],
        bought=np.array(["2020-01-05", "2021-03-09"])[number // 3],
        teardown=np.where(logs["unit"] != logs["unit"].shift(-1), number * 1.5, np.nan),
    )
    fleet = load_fleet(table)
    assert fleet.attributes == ("region", "coated")
    assert fleet.table["region"].iloc[0] == "NA"
    assert [fleet.roles[name].role for name in ("plate", "bought", "teardown")] == ["left out", "left out", "sensor"]
    assert load_fleet(table, attributes="plate").attributes == ("plate",)


@pytest.mark.parametrize("stages", [["good", "worn", "bad"], [0, 1, 2]])
def test_stages_of_wear_are_no_setting(stages, logs):
    table = logs.assign(condition=np.array(stages)[np.digitize(logs["temp"], [64, 70])])
    assert load_fleet(table).settings == ()
    assert load_fleet(table, settings="condition").settings == ("condition",)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": ["temp", "left"]}, "'left' cannot be one of the sensors, since it restates the time left"),
        ({"sensors": "note"}, "does not hold numbers"),
        ({"attributes": "temp"}, "changes within unit 'P01'"),
        ({"sensors": "temp", "ignore": "temp"}, "named both"),
        ({"sensors": "temp", "settings": "TEMP"}, "named both"),
        ({"ignore": "oil"}, "no column 'oil'"),
    ],
)
def test_what_cannot_be_as_named_is_refused_with_the_reason(options, message, logs):
    left = logs.groupby("unit")["cycle"].transform("max") - logs["cycle"]
    with pytest.raises(InputError, match=message):
        load_fleet(logs.assign(left=left, note="fine"), **options)


def test_a_named_column_wins_over_its_name(logs):
    table = logs.rename(columns={"temp": "target", "vib": "hours"})
    assert load_fleet(table, sensors=["target", "hours"]).sensors == ("target", "hours")
    assert load_fleet(logs, ignore="TEMP").sensors == ("vib",)


@pytest.mark.parametrize(
    ("disguise", "unit", "time"),
    [
        (lambda t: t.rename(columns={"unit": "case", "cycle": "time"}).assign(run=t["cycle"]), "case", "time"),
        (lambda t: t.rename(columns={"cycle": "day"}).assign(age=pd.factorize(t["unit"])[0] + 20.5), "unit", "day"),
        (lambda t: t.set_axis(["Maschine", "Zyklus", "T (K)", "s1"], axis=1), "Maschine", "Zyklus"),
    ],
)
def test_a_telling_name_needs_values_to_match(disguise, unit, time, logs):
    fleet = load_fleet(disguise(logs))
    assert (fleet.schema.unit, fleet.schema.time) == ((unit,), (time,))
    assert fleet.lengths.tolist() == [40, 55, 33, 61, 47, 52]


def test_doubts_about_the_unit_or_the_time_are_asked(logs):
    no_clock = logs.drop(columns="cycle").rename(columns={"temp": "T"})
    with pytest.raises(InputError, match=r"'T' is named like a time.*--time"):
        load_fleet(no_clock)
    assert load_fleet(no_clock, time="none").sensors == ("T", "vib")

    in_turn = logs.rename(columns={"unit": "Anlage"}).assign(cycle=np.arange(len(logs)))
    with pytest.raises(InputError, match=r"whether column 'Anlage' names the unit.*--unit"):
        load_fleet(in_turn)
    assert [len(load_fleet(in_turn, unit=unit)) for unit in ("Anlage", "none")] == [6, 1]


def test_an_error_about_rows_names_the_columns_that_were_guessed(logs):
    by_site = logs.assign(
        unit=logs["unit"].replace({"P04": "P01"}), site=np.where(logs["unit"] < "P04", "Hull", "York")
    )
    with pytest.raises(InputError, match=r"The unit was taken to be 'unit', and the time 'cycle'.*--unit"):
        load_fleet(by_site)
    fleet = load_fleet(by_site, unit=["site", "unit"], attributes="site")
    assert fleet.units[2:4] == ("Hull/P03", "York/P01")
    assert fleet.attributes == ("site",)


@pytest.mark.parametrize("options", [{}, {"failure": "broken"}])
@pytest.mark.parametrize("columns", [["lifetime", "broken", "oil"], ["unit", "lifetime", "broken"], ["time", "broken"]])
def test_lifetimes_are_not_histories(columns, options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"unit": range(60), "lifetime": rng.integers(40, 90, 60), "broken": rng.integers(2, size=60)})
    with pytest.raises(InputError, match="lifetimes, not histories"):
        load_fleet(table.assign(oil=rng.normal(size=60), time=table["lifetime"])[columns], **options)
