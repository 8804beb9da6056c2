"""One fleet gives the same `Fleet` in every layout, and nothing is lost without being counted."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from rul_predictors import InputError, load_fleet


def dated(lives, seed):
    """A random fleet that is logged daily, and whose units entered service on different days."""
    rng = np.random.default_rng(seed)
    table = lives(rng.choice(np.arange(8, 30), rng.integers(3, 7), replace=False), seed)
    days = table.pop("cycle") + rng.integers(0, 5, 7)[pd.factorize(table["unit"])[0]]
    table.insert(1, "date", pd.Timestamp("2024-02-20") + pd.to_timedelta(days, "D"))
    return table


def tags(table):
    return table.melt(["unit", "date"], var_name="tag").rename(columns={"unit": "asset"})


def by_unit(table):
    return {unit: rows.drop(columns="unit") for unit, rows in table.groupby("unit")}


def write_files(frames, folder):
    for name, frame in frames.items():
        (folder / f"{name}.csv").parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(folder / f"{name}.csv", index=False)
    return folder


def write_zip(frames, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("__MACOSX/._logs.csv", b"\0\5")
        for name, frame in frames.items():
            archive.writestr(f"export/{name}.csv", frame.to_csv(index=False))
    return path


def write_sheets(frames, path):
    with pd.ExcelWriter(path) as book:
        for name, frame in frames.items():
            frame.to_excel(book, sheet_name=name, index=False)
    return path


def write_parquet(frame, path):
    frame.to_parquet(path)
    return path


def as_csv(frame, folder):
    return write_files({"a": frame}, folder) / "a.csv"


def by_day(table):
    return {f"{date:%Y-%m-%d}": rows for date, rows in table.groupby("date")}


def staggered(table):
    long = tags(table)
    return long.assign(date=long["date"] + pd.to_timedelta(7 * (long["tag"] == "vib"), "s"), quality="Good")


def in_tags(table):
    long = tags(table)
    measure = long["tag"].map({"temp": "°C", "vib": "mm/s"})
    return long.assign(tag=long.pop("asset") + "." + long["tag"], unit=measure)


def side_by_side(table):
    wide = table.pivot(index="date", columns="unit")
    return wide.set_axis([f"{unit}_{sensor}" for sensor, unit in wide.columns], axis=1).reset_index()


LAYOUTS = {
    "csv": lambda t, p: (as_csv(t, p), {}),
    "parquet": lambda t, p: (write_parquet(t, p / "a.parquet"), {}),
    "a chosen sheet": lambda t, p: (write_sheets({"Info": t.head(2), "Log": t}, p / "a.xlsx"), {"sheet": "Log"}),
    "a sheet a unit": lambda t, p: (write_sheets(by_unit(t), p / "a.xlsx"), {"sheet": "*"}),
    "tags": lambda t, p: (as_csv(tags(t), p), {}),
    "staggered tags": lambda t, p: (as_csv(staggered(t), p), {}),
    "machines in tags": lambda t, p: (as_csv(in_tags(t), p), {}),
    "named tags": lambda t, p: (tags(t).rename(columns={"tag": "was", "value": "Wert"}), {"tags": ["was", "Wert"]}),
    "tags, a file a day": lambda t, p: (write_files(by_day(in_tags(t)), p), {}),
    "side by side": lambda t, p: (as_csv(side_by_side(t), p), {}),
    "a file a unit": lambda t, p: (write_files(by_unit(t), p), {}),
    "a file a day": lambda t, p: (write_files(by_day(t), p), {}),
    "a file a unit and day": lambda t, p: (
        write_files({f"{u}/{day}": r for u, rows in by_unit(t).items() for day, r in by_day(rows).items()}, p),
        {"file_pattern": "{unit}/{}"},
    ),
    "zip": lambda t, p: (write_zip({"logs": t}, p / "a.zip"), {}),
    "zip of units": lambda t, p: (write_zip(by_unit(t), p / "a.zip"), {}),
    "dict": lambda t, p: (by_unit(t), {}),
    "concat": lambda t, p: (pd.concat(by_unit(t)), {}),
    "list": lambda t, p: ([rows for _, rows in t.groupby("unit")], {}),
    "index": lambda t, p: (t.set_index(["unit", "date"]), {}),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_fleet_in_every_layout(layout, seed, lives, tmp_path):
    table = dated(lives, seed)
    data, options = LAYOUTS[layout](table.sample(frac=1, random_state=seed) if seed else table, tmp_path)
    fleet = load_fleet(data, **options)

    assert fleet.units == tuple(table["unit"].unique())
    assert (sorted(fleet.sensors), fleet.time_unit, fleet.failed.all()) == (["temp", "vib"], "days", True)
    np.testing.assert_array_equal(fleet.table[["temp", "vib"]], table[["temp", "vib"]])
    np.testing.assert_array_equal(fleet.time, table.groupby("unit").cumcount())
    reading = fleet.reading
    assert reading.rows == len(fleet.time) + reading.merged + sum(reading.dropped.values())
    assert load_fleet(data, like=fleet.schema).fingerprint == fleet.fingerprint


@pytest.mark.parametrize("seed", range(5))
def test_one_fleet_in_every_way_to_tell_its_lives(seed, lives):
    rng = np.random.default_rng(seed)
    table = lives(rng.integers(15, 40, 9), seed)
    life = pd.factorize(table["unit"])[0]
    end = np.diff(life, append=99) > 0
    restarting = table.assign(unit=life // 3)
    running_on = restarting.assign(cycle=restarting.groupby("unit").cumcount() + 1)
    fleets = [
        load_fleet(restarting, restarts=True),
        load_fleet(restarting.assign(failed=end), restarts=True),
        load_fleet(running_on.assign(failed=end).sample(frac=1, random_state=seed)),
        load_fleet(running_on, events=running_on.loc[end, ["unit", "cycle"]]),
        load_fleet(running_on.assign(RUL=table.groupby("unit").cumcount(ascending=False)), failure="RUL <= 0"),
    ]
    assert len({(fleet.fingerprint, fleet.units) for fleet in fleets}) == 1
    np.testing.assert_array_equal(fleets[0].time, table["cycle"])


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.filterwarnings("ignore::rul_predictors.DataWarning")
def test_no_row_or_column_is_lost_without_being_counted(seed, lives, tmp_path):
    rng = np.random.default_rng(seed)
    table = lives(rng.integers(20, 50, 6), seed)
    rows_left = table.groupby("unit").cumcount(ascending=False)
    extras = {
        "RUL": rows_left,
        "note": rng.choice(["oiled", "", "checked"], len(table)),
        "stuck": 1,
        "empty": np.nan,
        "site": table["unit"] < "P03",
        "minutes": 60 * table["cycle"],
        "oil": rng.normal(size=len(table)),
    }
    table = table.assign(**{name: extras[name] for name in rng.choice(list(extras), 4, replace=False)})
    options = {"failure": "vib > 2.6"} if rng.random() < 0.5 else {}
    options |= {"ignore": "temp"} if rng.random() < 0.3 else {}
    if rng.random() < 0.5:  # Units in service may have faulty rows too.
        options["like"] = load_fleet(table, **options).schema
        table.loc[rng.integers(60), "cycle"] = np.nan
        table.loc[60 + rng.integers(30), "unit"] = None
    table = pd.concat([table, table.sample(rng.integers(10), random_state=seed)]).sample(frac=1, random_state=seed)

    fleet = load_fleet(as_csv(table, tmp_path), **options)
    assert len(fleet.time) + sum(fleet.reading.dropped.values()) == fleet.reading.rows == len(table)
    assert set(fleet.roles) == set(table)
    described = fleet.describe()
    for name, (role, reason) in fleet.roles.items():
        assert name in described
        assert role != "left out" or (reason and reason in described)
    for reason, count in fleet.reading.dropped.items():
        assert f"{count} row{'s' * (count > 1)}: {reason}" in described


def test_one_column_to_a_unit(logs):
    wide = logs.pivot(index="cycle", columns="unit", values="vib")
    fleet = load_fleet(wide.add_prefix("Bearing "))
    assert fleet.units[0] == "Bearing P01"
    np.testing.assert_array_equal(fleet.table["value"], logs["vib"])

    named_freely = wide.set_axis(["Anna", "Bert", "Cleo", "Dora", "Emil", "Finn"], axis=1)
    for unclear in (named_freely, wide.add_prefix("Bearing ").dropna()):
        with pytest.raises(InputError, match="--name-pattern"):
            load_fleet(unclear)
        assert [len(load_fleet(unclear, name_pattern=pattern)) for pattern in ("{unit}", "none")] == [6, 1]


def test_tags_that_may_name_machines_are_asked_about(lives):
    long = in_tags(dated(lives, 0).query("unit < 'P03'").replace({"P01": "north", "P02": "south"}))
    with pytest.raises(InputError, match="--name-pattern"):
        load_fleet(long)
    assert load_fleet(long, name_pattern="{unit}.{sensor}").units == ("north", "south")
    assert len(load_fleet(long, name_pattern="none").sensors) == 4


def test_two_values_for_one_tag_and_time_are_refused(lives):
    long = tags(dated(lives, 0))
    with pytest.raises(InputError, match=r"already has a different value for this time, at the DataFrame, row 4\b"):
        load_fleet(pd.concat([long, long[3:4].assign(value=0)]))


def test_the_files_of_one_machine(lives, tmp_path):
    log = (
        lives([96]).assign(timestamp=pd.date_range("2024-03-01", periods=96, freq="2h")).drop(columns=["unit", "cycle"])
    )
    days = {f"day_{n + 1}": log[12 * n : 12 * n + 12] for n in range(8)}
    fleet = load_fleet(write_files(days, tmp_path / "pump"))
    assert (fleet.units, len(fleet.time)) == (("pump",), 96)

    tools = {name.replace("day", "tool"): rows for name, rows in days.items()}
    with pytest.raises(InputError, match="--files"):
        load_fleet(tools)
    assert [len(load_fleet(tools, files=files)) for files in ("parts", "units")] == [1, 8]


def test_an_attribute_from_the_files_names(logs, tmp_path):
    frames = {f"{'fast' if unit < 'P04' else 'slow'}_{unit}": rows for unit, rows in by_unit(logs).items()}
    fleet = load_fleet(write_files(frames, tmp_path), file_pattern="{protocol}_{}")
    assert (fleet.units[0], fleet.attributes) == ("fast_P01", ("protocol",))
    assert load_fleet(tmp_path / "slow_P05.csv", like=fleet.schema).table["protocol"].iloc[0] == "slow"


@pytest.mark.parametrize(
    ("spelling", "unit", "sensor"),
    [
        ("{}.{}.PV", "P01", "temp.PV"),
        ("{}_de_{}", "P01", "de_temp"),
        ("Line1/{}/{}", "Line1/P01", "temp"),
        ("{1}:{0}", "P01", "temp"),
    ],
)
def test_tags_of_several_pieces(spelling, unit, sensor, lives):
    long = tags(dated(lives, 0))
    long["tag"] = [spelling.format(*pair) for pair in zip(long.pop("asset"), long["tag"], strict=True)]
    fleet = load_fleet(long.assign(id=range(len(long))))
    assert (fleet.units[0], fleet.sensors[0], len(fleet.sensors)) == (unit, sensor, 2)


def test_tags_under_unknown_headings_are_not_taken_for_units(lives):
    long = in_tags(dated(lives, 0)).drop(columns="unit").set_axis(["date", "Messstelle", "Wert"], axis=1)
    with pytest.raises(InputError, match="--tags Messstelle Wert"):
        load_fleet(long)


def test_units_under_a_heading_like_a_tags_are_still_units(logs):
    assert len(load_fleet(logs.rename(columns={"unit": "name", "temp": "value"}))) == 6


def test_a_flag_on_one_tags_row_is_kept(lives):
    long = tags(dated(lives, 0))
    last_row = long.index[(long["asset"] == "P02") & (long["tag"] == "temp")][-1]
    assert np.flatnonzero(load_fleet(long.assign(failed=long.index == last_row)).failed).tolist() == [1]


@pytest.mark.parametrize(("good", "bad"), [("Good", "Bad_NoCommunication"), (192, 24)])
def test_a_value_of_bad_quality_is_missing(good, bad, lives):
    long = tags(dated(lives, 0))
    fleet = load_fleet(long.assign(quality=[bad if row == 3 else good for row in long.index]))
    assert np.flatnonzero(fleet.table["temp"].isna()).tolist() == [3]


def test_a_tag_that_the_model_does_not_use_is_no_reading(lives):
    long = tags(dated(lives, 0))
    fleet = load_fleet(long)
    heartbeat = long[:1].assign(tag="battery", date=pd.Timestamp("2024-06-01"))
    assert load_fleet(pd.concat([long, heartbeat]), like=fleet.schema).fingerprint == fleet.fingerprint


def test_tests_on_one_rig_stay_apart(lives):
    runs = by_unit(dated(lives, 0))
    in_turn = {
        f"bearing_{n}": rows.assign(machine="RIG1", date=rows["date"] + pd.Timedelta(days=60 * n))
        for n, rows in enumerate(runs.values())
    }
    assert load_fleet(in_turn).units == tuple(in_turn)


def test_numbers_as_headings(logs, tmp_path):
    logs.pivot(index="cycle", columns="unit", values="vib").set_axis(range(101, 107), axis=1).to_csv(tmp_path / "a.csv")
    fleet = load_fleet(tmp_path / "a.csv", name_pattern="{unit}")
    assert (fleet.units[0], fleet.lengths.tolist()) == ("101", [40, 55, 33, 61, 47, 52])


@pytest.mark.parametrize("title", ["", "Export\n"])
def test_a_fault_in_one_of_many_files_has_its_own_line(title, logs, tmp_path):
    logs.loc[logs["unit"].eq("P03") & logs["cycle"].eq(7), "cycle"] = np.nan
    for unit, rows in by_unit(logs).items():
        (tmp_path / f"{unit}.csv").write_text(title + rows.to_csv(index=False))
    with pytest.raises(InputError, match=f"P03.csv, line {9 if title else 8}: the time"):
        load_fleet(tmp_path)
