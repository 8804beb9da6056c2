"""Running units never count as failed, and a doubt about a failure is asked, with an option that settles it."""

import re

import numpy as np
import pandas as pd
import pytest

from rul_predictors import InputError, load_fleet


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


def follow_the_advice(table):
    """Read a table with the mark of failure that its error suggests."""
    with pytest.raises(InputError, match="--failure") as question:
        load_fleet(table)
    return load_fleet(table, failure=re.search("as '(.*?)'[.;]", str(question.value))[1])


@pytest.mark.parametrize(
    ("name", "rows", "values"),
    [
        ("machine_failure", "last", (1, 0)),
        ("machine_status", "last", ("BROKEN", "NORMAL")),
        ("Status", "all", ("Failed", "In service")),
        ("state", "all", ("failed", "replaced")),
        ("is_running", "all", ("no", "yes")),
    ],
)
def test_clear_marks_are_understood(name, rows, values, half_failed):
    table, marked = half_failed
    fleet = load_fleet(table.assign(**{name: np.where(marked[rows], *values)}))
    assert fleet.failed.tolist() == [True] * 6 + [False] * 6
    assert fleet.replaced.sum() == 6 * ("replaced" in values)
    assert (fleet.sensors, fleet.attributes, len(fleet.time)) == (("temp", "vib"), (), len(table))


@pytest.mark.parametrize(
    ("name", "rows", "values"),
    [
        ("censor", "all", (0, 1)),
        ("status", "all", (1, 0)),
        ("status", "all", (2, 1)),
        ("failure", "last", ("comp2", "none")),
        ("Falla", "last", (1, 0)),
        ("vika", "last", (1, 0)),
        ("vika", "last", ("x", "")),
        ("vika", "all", (1, 0)),
        ("สถานะ", "all", ("เสีย", "ปกติ")),
        ("end of test", "last", (True, False)),
    ],
)
def test_unclear_marks_are_asked_about_in_any_language(name, rows, values, half_failed):
    table, marked = half_failed
    fleet = follow_the_advice(table.assign(**{name: np.where(marked[rows], *values)}))
    assert fleet.failed.tolist() == [True] * 6 + [False] * 6
    assert (fleet.sensors, fleet.attributes, len(fleet.time)) == (("temp", "vib"), (), len(table))


def test_a_doubtful_column_can_be_named_as_something_else(half_failed):
    table, marked = half_failed
    table = table.assign(vika=marked["all"].astype(int))
    assert load_fleet(table, attributes="vika").attributes == ("vika",)
    assert load_fleet(table, ignore="vika").failed.all()


def test_an_alarm_is_no_mark(logs):
    alarm = (np.random.default_rng(0).random(len(logs)) < 0.04).astype(int)
    fleet = load_fleet(logs.assign(alarm=alarm, vib=logs["vib"] + 3 * alarm))
    assert fleet.sensors == ("temp", "vib", "alarm")


def test_marks_that_disagree_are_asked_about(half_failed):
    table, marked = half_failed
    with pytest.raises(InputError, match="'failed' and 'status' disagree"):
        load_fleet(table.assign(failed=marked["all"], status="ok"))


def test_a_warning_of_failure_cuts_nothing(half_failed):
    table, marked = half_failed
    soon = marked["all"] & (table.groupby("unit").cumcount(ascending=False) < 10)
    fleet = load_fleet(table.assign(failure=soon))
    assert (fleet.failed.sum(), len(fleet.time)) == (6, len(table))


@pytest.mark.parametrize("name", ["RUL", "Restzeit"])
def test_a_rul_column_that_disagrees_is_asked_about(name, half_failed):
    table, marked = half_failed
    rows_left = table.groupby("unit").cumcount(ascending=False)
    ends_above_zero = follow_the_advice(table.assign(**{name: rows_left + 30 * ~marked["all"]}))
    assert ends_above_zero.failed.tolist() == [True] * 6 + [False] * 6
    goes_below_zero = follow_the_advice(table.assign(**{name: rows_left - 7}))
    assert len(goes_below_zero.time) == len(table) - 7 * 12
    assert ends_above_zero.sensors == goes_below_zero.sensors == ("temp", "vib")
    assert load_fleet(table.assign(**{name: rows_left + 1})).failed.all()


@pytest.fixture
def growing():
    """Two cracks that pass 30 at cycles 46 and 55, with some noise, and are logged for 50 and 60 cycles."""
    cycle = np.r_[1:51, 1:61]
    crack = 36 * (cycle / np.repeat([50, 60], [50, 60])) ** 2 + np.random.default_rng(0).normal(0, 0.02, 110)
    return pd.DataFrame({"unit": np.repeat(["a", "b"], [50, 60]), "cycle": cycle, "crack": crack})


@pytest.mark.parametrize("rows", [[10], [10, 11], [0], [30]])
@pytest.mark.parametrize("value", [35, 999])
def test_a_glitch_is_no_failure(rows, value, growing):
    growing.loc[rows, "crack"] = value
    fleet = load_fleet(growing, failure="crack > 30")
    assert fleet.lengths.tolist() == [46, 55]
    assert np.flatnonzero(fleet.table["crack"].isna()).tolist() == rows
    assert "glitch" in fleet.describe()


def test_noise_about_a_threshold_is_neither_a_glitch_nor_a_repair(growing):
    growing.loc[45:49, "crack"] = [30.2, 29.1, 28.5, 31, 29]
    assert load_fleet(growing, failure="crack > 30").lengths.tolist() == [46, 55]


def test_a_fall_back_to_new_is_a_repair(growing):
    fleet = load_fleet(growing.assign(unit="a", cycle=range(110)), failure="crack > 30")
    assert (fleet.units, fleet.lengths.tolist()) == (("a (life 1)", "a"), [46, 55])


def test_a_rig_that_is_switched_off_is_no_repair(growing):
    growing.loc[[48, 49, 108, 109], "crack"] = 0
    assert load_fleet(growing, failure="crack > 30").lengths.tolist() == [46, 55]


def test_a_gauge_that_dies_is_no_repair(growing):
    table = growing[:50].assign(temp=60 + growing["crack"] + np.random.default_rng(0).normal(0, 0.3, 110))
    schema = load_fleet(table, failure="crack > 30").schema
    table.loc[47:, "crack"] = 0
    assert load_fleet(table, like=schema).failed.tolist() == [True]
    table.loc[47:, "temp"] = 60
    assert load_fleet(table, like=schema).failed.tolist() == [True, False]


@pytest.mark.parametrize("name", ["failed", "censored"])
def test_a_blank_or_a_word_among_flags_changes_nothing(name, half_failed):
    table, marked = half_failed
    flags = (marked["all"] == (name == "failed")).astype(int).astype(object)
    flags[[20, 57, len(table) - 1]] = None
    flags[[5, len(table) - 5]] = flags[[5, len(table) - 5]].map({1: "yes", 0: "no"})
    fleet = load_fleet(table.assign(**{name: flags}))
    assert (fleet.failed.tolist(), len(fleet.time)) == ([True] * 6 + [False] * 6, len(table))


def test_a_rul_column_that_is_empty_for_running_units_is_asked_about(half_failed):
    table, marked = half_failed
    rul = table.groupby("unit").cumcount(ascending=False).where(marked["all"])
    assert follow_the_advice(table.assign(RUL=rul)).failed.sum() == 6
