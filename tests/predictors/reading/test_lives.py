"""A machine has several lives, which flags, events or a clock that starts again tell apart."""

import numpy as np
import pandas as pd
import pytest

from rul_predictors import DataWarning, InputError, load_fleet
from rul_predictors.validation import split_units

UNITS = ("A (life 1)", "A (life 2)", "A", "B (life 1)", "B")


def events(*rows):
    return pd.DataFrame(rows, columns=["machine", "date", "kind"])


def assert_five_lives(fleet):
    assert (fleet.units, fleet.machines) == (UNITS, ("A", "A", "A", "B", "B"))
    assert fleet.lengths.tolist() == [30, 40, 5, 35, 25]
    assert fleet.failed.tolist() == [True, True, False, True, True]
    assert fleet.remaining[fleet.first_rows].tolist() == [29, 39, 4, 34, 24]
    assert fleet.current().units == ("A", "B")


@pytest.mark.parametrize("options", [{}, {"failure": "failure"}, {"failure": "failure > 0"}])
def test_a_flag_that_comes_up_again(options, repaired):
    table, end = repaired
    assert_five_lives(load_fleet(table.assign(failure=end.astype(int)), **options))


def test_a_foreign_flag_that_comes_up_again_is_asked_about(repaired):
    table, end = repaired
    with pytest.raises(InputError, match=r"like new after each mark.*'vika != 0'"):
        load_fleet(table.assign(vika=end.astype(int)))


def test_rows_while_a_machine_is_down_are_in_no_life(repaired):
    table, end = repaired
    table["status"] = np.where(end | table.index.isin([30, 31]), "broken", "normal")
    with pytest.raises(InputError, match=r"row 30: column 'status' marks several rows in a row.*--failure"):
        load_fleet(table)
    fleet = load_fleet(table, failure="status")
    assert fleet.lengths.tolist() == [30, 38, 5, 35, 25]
    assert sum(fleet.reading.dropped.values()) == 2


def test_a_log_that_merely_goes_on_after_its_flag_is_no_new_life(logs):
    rows_left = logs.groupby("unit").cumcount(ascending=False)
    fleet = load_fleet(logs.assign(failed=rows_left == 4))
    assert fleet.lengths.tolist() == [36, 51, 29, 57, 43, 48]


def test_a_clock_that_starts_again(logs):
    joined = logs.drop(columns="unit")
    with pytest.raises(InputError, match=r"row 41: time starts again.*--restarts"):
        load_fleet(joined)
    assert load_fleet(joined, restarts=True).fingerprint == load_fleet(logs).fingerprint
    two = load_fleet(logs.assign(unit=np.where(logs["unit"] < "P03", "A", "B")), restarts=True, running="B")
    assert two.machines == ("A", "A", "B", "B", "B", "B")
    assert two.failed.tolist() == [True] * 5 + [False]
    with pytest.raises(InputError, match="must be in order"):
        load_fleet(logs.sample(frac=1, random_state=0), restarts=True)


def test_events_without_kinds_are_failures(repaired):
    table, end = repaired
    fleet = load_fleet(table, events=table.loc[end, ["machine", "date"]].set_axis(["Asset", "When"], axis=1)[::-1])
    assert_five_lives(fleet)
    assert "each counts as a failure" in fleet.describe()


def test_each_kind_of_event(repaired):
    fleet = load_fleet(
        repaired[0],
        events=events(
            ("A", "2023-12-22", "Installed"),
            ("A", "2024-01-30", "Bearing failure"),
            ("A", "2024-01-30", "replacement"),  # The repair of that failure.
            ("A", "2024-03-10", "planned replacement"),
            ("B", "2023-11-02", "failure"),  # Before the log began.
            ("B", "2024-02-04", "failure"),
            ("B", "2024-02-07", "installation"),  # It was down for two days.
            ("B", "2024-03-03", "failure"),  # Three days after its last row.
            ("C", "2024-01-01", "failure"),
        ),
    )
    assert fleet.units == UNITS
    assert fleet.failed.tolist() == [True, False, False, True, True]
    assert fleet.replaced.tolist() == [False, True, False, False, False]
    assert fleet.time[fleet.first_rows].tolist() == [10, 0, 0, 60, 0]
    assert fleet.lengths.tolist() == [30, 40, 5, 35, 23]
    assert fleet.remaining[fleet.last_rows].tolist() == [0, 0, 0, 0, 3]
    assert "1 event of machines with no logs: C" in fleet.describe()


def test_an_event_with_only_a_date_takes_in_that_whole_day(repaired):
    table, end = repaired
    assert_five_lives(
        load_fleet(table.assign(date=table["date"] + pd.Timedelta("8h")), events=table.loc[end, ["machine", "date"]])
    )


def test_dated_events_cut_a_meter(repaired):
    table, end = repaired
    table["run_hours"] = 20_000 + 20 * table.groupby("machine").cumcount()
    failures = table.loc[end, ["machine", "date"]]
    assert load_fleet(table, events=failures).time_unit == "days"
    by_hours = load_fleet(table, events=failures, time="run_hours")
    assert by_hours.time[by_hours.last_rows].tolist() == [600, 800, 100, 700, 500]
    on_meter = load_fleet(table.drop(columns="date"), events=table.loc[end, ["machine", "run_hours"]])
    assert on_meter.fingerprint == by_hours.fingerprint


def test_unclear_kinds_are_asked_about(repaired):
    table = events(("A", "2024-01-30", "trip"), ("A", "2024-02-02", "greasing"), ("B", "2024-02-04", "failure"))
    with pytest.raises(InputError, match=r"row 1: is 'trip'.*'trip', 'greasing'.*--event-kinds"):
        load_fleet(repaired[0], events=table)
    fleet = load_fleet(repaired[0], events=table, event_kinds=["Trip=failure", "*=ignore"])
    assert fleet.lengths.tolist() == [30, 45, 35, 25]
    assert load_fleet(repaired[0], events=table, like=fleet.schema).fingerprint == fleet.fingerprint


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("a", "2024-01-30", "failure"), "is 'a' the logs' 'A'"),
        (("Z", "2024-01-30", "failure"), "none of its machines"),
        (("A", "soon", "failure"), "cannot tell which.*is the time|neither a number nor a date"),
        (("A", 30, "failure"), "events are timed in numbers, but the logs in dates"),
        (("A", "01/02/2024", "failure"), "two ways"),
    ],
)
def test_events_that_do_not_fit_the_logs_are_refused(row, message, repaired):
    with pytest.raises(InputError, match=message):
        load_fleet(repaired[0], events=events(row))


@pytest.mark.parametrize("seed", range(5))
def test_a_machines_lives_stay_together(seed, lives):
    table = lives([20 + n for n in range(18)], seed)
    fleet = load_fleet(table.assign(unit=pd.factorize(table["unit"])[0] // 3), restarts=True, running=range(6))
    assert (np.ptp(fleet.folds(4, seed).reshape(6, 3), axis=1) == 0).all()
    for training, validation in split_units(fleet, seed):
        assert not set(training.machines) & set(validation.machines)


def test_the_lives_of_a_lone_machine_are_split(logs):
    assert len(set(load_fleet(logs.assign(unit="A"), restarts=True).folds(3, seed=0))) == 3


def test_a_flag_that_flickers_is_one_failure(repaired):
    table, end = repaired
    fleet = load_fleet(table.assign(failure=end | end.shift(2, fill_value=False) & (table["machine"] == "A")))
    assert fleet.lengths.tolist() == [30, 38, 3, 35, 25]


def test_a_flag_on_whole_lives_is_refused_where_it_cannot_part_them(repaired):
    table, _ = repaired
    with pytest.raises(InputError, match="does not show where lives end"):
        load_fleet(table.assign(failed=~table.index.isin(range(70, 75))), failure="failed")


@pytest.mark.parametrize("dated", [False, True])
def test_rows_that_come_late_or_again_are_no_restart(dated, logs):
    table = logs.assign(unit="A")
    if dated:
        table["date"] = pd.date_range("2024-01-01", periods=len(table))
    last_life = table[-52:]
    untidy = pd.concat([table.drop(last_life.index[3:5]), last_life[3:5], last_life[:11]])
    assert load_fleet(untidy, restarts=True).fingerprint == load_fleet(table, restarts=True).fingerprint


def test_a_meter_may_stand_still_but_not_run_back(repaired):
    table, end = repaired
    failures = table.loc[end, ["machine", "date"]]
    meter = 20 * table.groupby("machine").cumcount()
    idle = load_fleet(table.assign(hours=meter.mask(table.index == 5, 80)), events=failures, time="hours")
    assert (idle.lengths[0], sum(idle.reading.dropped.values())) == (29, 1)
    with pytest.raises(InputError, match="row 7: the meter is lower than on the date before"):
        load_fleet(table.assign(hours=meter.mask(table.index == 5, 9000)), events=failures, time="hours")


@pytest.mark.parametrize(
    ("logs_zone", "event", "rows"),
    [
        ("", "2024-01-02 05:00", 30),
        ("+09:00", "2024-01-02 05:00", 30),
        ("+09:00", "2024-01-01 20:00Z", 30),
        ("", "2024-01-02 05:00-03:00", 30),
        ("+09:00", "2024-01-02", 48),
    ],
)
def test_events_without_a_zone_are_in_the_logs_local_time(logs_zone, event, rows, repaired):
    table = repaired[0][:75]
    hours = pd.date_range("2024-01-01", periods=75, freq="h").strftime(f"%Y-%m-%d %H:%M{logs_zone}")
    later = "2024-01-03 22:00" + event[16:]
    fleet = load_fleet(table.assign(date=hours), events=events(("A", event, "failure"), ("A", later, "failure")))
    assert fleet.lengths[0] == rows


def test_the_users_words_decide_in_any_column(repaired):
    table, end = repaired
    orders = table.loc[end, ["machine", "date"]].assign(cost=[1, 2, 3, 4])
    by_code = load_fleet(table, events=orders.assign(art=[1, 2, 1, 1]), event_kinds={1: "failure", 2: "replacement"})
    assert by_code.failed.tolist() == [True, False, False, True, True]

    orders = orders.assign(type="corrective", status=["Closed", "Cancelled", "Closed", "Closed"])
    with pytest.raises(InputError, match="'Cancelled=ignore'"):
        load_fleet(table, events=orders)
    assert load_fleet(table, events=orders, event_kinds="cancelled=ignore").lengths.tolist() == [30, 45, 35, 25]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "failure (false alarm)"}, "--event-kinds"),
        ({"kind": "replacement", "reason": "failure"}, "may disagree"),
        ({"reported": "2024-03-03"}, "--event-time"),
        ({"date": "1900-01-01"}, "unknown one"),
        ({"date": ["TBD", "2024-03-10", "2024-02-04", "2024-02-29"]}, "line 2: 'TBD'"),
    ],
)
def test_doubtful_events_are_asked_about(change, message, repaired, tmp_path):
    table, end = repaired
    table.loc[end, ["machine", "date"]].assign(kind="failure").assign(**change).to_csv(tmp_path / "e.csv", index=False)
    with pytest.raises(InputError, match=message):
        load_fleet(table, events=tmp_path / "e.csv")


def test_a_spreadsheets_day_numbers_are_not_set_against_a_meter(repaired):
    table = repaired[0].assign(run_hours=45_000 + 20 * repaired[0].groupby("machine").cumcount())
    with pytest.raises(InputError, match="Save it as dates"):
        load_fleet(table, events=events(("A", 45_321, "failure")))


def test_events_far_from_the_logs_teach_nothing(repaired):
    fleet = load_fleet(repaired[0], events=events(("A", "2025-06-01", "failure"), ("B", "2199-01-01", "preventive")))
    assert (fleet.failed.tolist(), fleet.running.tolist()) == ([False, False], [False, True])


def test_a_job_that_was_recorded_twice_is_pointed_out(repaired):
    with pytest.warns(DataWarning, match="recorded twice"):
        load_fleet(
            repaired[0],
            events=events(
                ("A", "2024-01-30", "failure"), ("A", "2024-01-31", "replaced"), ("B", "2024-02-04", "failure")
            ),
        )


def test_flags_beside_events(repaired):
    table, end = repaired
    a_day_later = table.loc[end, ["machine", "date"]].assign(date=lambda t: t["date"] + pd.Timedelta("1D"))
    flagged = table.assign(failed=end)
    with pytest.raises(InputError, match="marks a failure that the events lack"):
        load_fleet(flagged, events=a_day_later[1:2].assign(kind="preventive"))
    assert load_fleet(flagged, events=a_day_later, failure="failed").failed.tolist() == [True, True, False, True, True]
