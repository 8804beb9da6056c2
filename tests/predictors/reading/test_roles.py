"""Answers never become sensors, and running units never count as failed."""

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


def test_ways_to_mark_running_units(fleet):
    table = fleet.to_frame()
    running, last = table["unit"].isin(["2", "5"]), table["unit"] != table["unit"].shift(-1)
    for loaded in (
        load_fleet(table, running=[2, 5]),
        load_fleet(table.assign(censored=running)),
        load_fleet(table.assign(failed=(last & ~running).astype(int))),
        load_fleet(table.assign(status=np.where(running, "running", "failed"))),
        load_fleet(table.assign(kaputt=last & ~running), failure="kaputt"),
    ):
        assert np.flatnonzero(~loaded.failed).tolist() == [1, 4]
        assert loaded.sensors == fleet.sensors
        np.testing.assert_array_equal(loaded.lengths, fleet.lengths)


@pytest.fixture
def cracks():
    return pd.DataFrame({"id": [1] * 4 + [2] * 3, "t": [1, 2, 3, 4, 1, 2, 3], "a (mm)": [1, 4, 31, 45, 2, 3, 9.0]})


def test_a_unit_ends_at_its_first_failure(cracks):
    fleet = load_fleet(cracks, failure="`a (mm)` > 30")
    assert fleet.failed.tolist() == [True, False]
    assert fleet.remaining[:3].tolist() == [2, 1, 0]
    assert load_fleet(cracks, like=fleet.reading).fingerprint == fleet.fingerprint


@pytest.mark.parametrize("condition", ["`a (mm)`.to_csv('ran') > 0", "@pd.DataFrame().to_csv('ran')", "a >"])
def test_a_condition_runs_no_code(condition, cracks, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="neither a column nor a condition"):
        load_fleet(cracks, failure=condition)
    assert not (tmp_path / "ran").exists()
