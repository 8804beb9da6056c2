"""A file as people save it gives the same fleet as a clean one, or a message that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest

from rul_predictors import DataWarning, InputError, load_fleet
from rul_predictors.reading.formats import limits


@pytest.fixture
def table():
    rng, lives = np.random.default_rng(0), {"007": 31, "7": 25, "pump é": 40, "NA": 28}
    frame = pd.DataFrame(
        [(unit, n + 1) for unit, life in lives.items() for n in range(life)], columns=["unit", "cycle"]
    )
    return frame.assign(temp=rng.normal(1500, 9, len(frame)).round(3), vib=rng.normal(0, 1, len(frame)).round(4))


def assert_holds(fleet, table):
    expected = table.sort_values(["unit", "cycle"])
    assert fleet.units == ("007", "7", "NA", "pump é")
    assert fleet.sensors == ("temp", "vib")
    np.testing.assert_array_equal(fleet.table[["temp", "vib"]], expected[["temp", "vib"]])
    np.testing.assert_allclose(fleet.remaining, expected.groupby("unit")["cycle"].transform("max") - expected["cycle"])


def csv(table, **options):
    return table.to_csv(index=False, **options)


SAVED = {
    "plain.csv": lambda t: csv(t).encode(),
    "tabs.tsv": lambda t: csv(t, sep="\t").encode(),
    "zipped.csv.gz": lambda t: gzip.compress(csv(t).encode()),
    "german.csv": lambda t: csv(t, sep=";", decimal=",").encode("cp1252"),
    "quoted commas.csv": lambda t: csv(t, decimal=",").encode(),
    "bom.csv": lambda t: csv(t, lineterminator="\r\n").encode("utf-8-sig"),
    "utf16.txt": lambda t: csv(t, sep="\t").encode("utf-16"),
    "titled.csv": lambda t: f"Fleet export, 2024\n\n{csv(t)}\n,,,\n".encode(),
    "excel hint.csv": lambda t: f"sep=;\n{csv(t, sep=';')}".encode(),
    "empty rows.csv": lambda t: csv(t).replace("\n", "\n\n").encode(),
    "with index.csv": lambda t: t.to_csv().encode(),
    "shuffled.csv": lambda t: csv(t.sample(frac=1, random_state=0)).encode(),
    "interleaved.csv": lambda t: csv(t.sort_values("cycle")).encode(),
    "newest first.csv": lambda t: csv(t[::-1]).encode(),
    "repeats.csv": lambda t: csv(pd.concat([t, t[10:50]])).encode(),
    "joined.csv": lambda t: (csv(t[:56]) + csv(t[56:])).encode(),
    "upper case.csv": lambda t: csv(t.rename(columns={"unit": "Engine_ID", "cycle": "CYCLE"})).encode(),
    "thousands.csv": lambda t: csv(t.assign(temp=t["temp"].map("{:,}".format))).encode(),
    "brackets.csv": lambda t: re.sub(r"-([\d.]+)", r"(\1)", csv(t)).encode(),
    "minus last.csv": lambda t: re.sub(r"-([\d.]+)", r"\1-", csv(t)).encode(),
    "notes.csv": lambda t: csv(t.assign(note="all, well", stuck=3.5)).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_as_saved(name, table, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name](table))
    assert_holds(load_fleet(tmp_path / name), table)


def test_other_containers(table, tmp_path):
    table.to_parquet(tmp_path / "a.parquet")
    table.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    (tmp_path / "units").mkdir()
    for unit, rows in table.groupby("unit"):
        rows[["temp", "vib"]].to_csv(tmp_path / "units" / f"{unit}.csv", index=False)
    for data in (table, table.set_index(["unit", "cycle"]), *(tmp_path / n for n in ("a.parquet", "a.xlsx", "units"))):
        assert_holds(load_fleet(data), table)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d.%m.%y", "%d %b %Y", "%Y%m%d"])
def test_dates_become_days(spelling, table, tmp_path):
    dates = (pd.Timestamp("2023-12-30") + pd.to_timedelta(table["cycle"], "D")).dt.strftime(spelling)
    table.drop(columns="cycle").assign(date=dates).to_csv(tmp_path / "a.csv", index=False)
    fleet = load_fleet(tmp_path / "a.csv")
    assert fleet.time_unit == "days"
    assert_holds(fleet, table)


def test_dates_that_read_two_ways_are_refused():
    table = pd.DataFrame({"unit": 1, "date": [f"{n:02}/03/2024" for n in range(1, 9)], "x": np.sin(np.arange(8))})
    with pytest.raises(InputError, match=r"two ways.*date_format"):
        load_fleet(table)
    assert load_fleet(table, date_format="%d/%m/%Y").time[-1] == 7


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: "", "a.csv is empty"),
        (lambda t: "unit,cycle,x\n", "no rows"),
        (
            lambda t: csv(pd.concat([t, t[3:4].assign(vib=9)])),
            r"line 126: unit '007' already has a different row.*line 5",
        ),
        (lambda t: csv(t.replace({"unit": {"7": "007"}})), "line 33: time starts again within unit '007'"),
        (lambda t: csv(t.assign(machine=t["unit"])), "'unit', 'machine'.*--unit"),
        (lambda t: csv(t.assign(hours=t["cycle"] * 2)), "'cycle', 'hours'.*--time"),
        (lambda t: csv(t.assign(cycle=t["cycle"].mask(t.index == 4))), "line 6: the time"),
        (lambda t: csv(t).replace("vib", "temp"), "2 columns are named 'temp'"),
    ],
)
def test_faults_are_named(spoil, message, table, tmp_path):
    (tmp_path / "a.csv").write_text(spoil(table), "utf-8")
    with pytest.raises(InputError, match=message):
        load_fleet(tmp_path / "a.csv")


def test_a_stray_word_counts_as_missing(table):
    with pytest.warns(DataWarning, match="row 3: 'ERR' in column 'vib'"):
        fleet = load_fleet(table.assign(vib=table["vib"].astype(str).mask(table.index == 2, "ERR")))
    assert np.flatnonzero(fleet.table["vib"].isna()).tolist() == [2]


@pytest.mark.parametrize(("limit", "value"), [("MAX_BYTES", 1000), ("MAX_CELLS", 100), ("MAX_COLUMNS", 3)])
def test_limits_hold_after_unzipping(limit, value, tmp_path, monkeypatch):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"unit,cycle,x,y\n" + b"1,1,0,0\n" * 1000))
    monkeypatch.setattr(limits, limit, value)
    with pytest.raises(InputError, match="past the limit"):
        load_fleet(tmp_path / "a.csv.gz")


def test_truth(table, tmp_path):
    (tmp_path / "truth.txt").write_text("1\n2\n3\n4\n")
    fleet = load_fleet(table, truth=tmp_path / "truth.txt")
    assert dict(zip(fleet.units, fleet.truth, strict=True)) == {"007": 1, "7": 2, "pump é": 3, "NA": 4}
    (tmp_path / "truth.txt").write_text("1\n2\n3\n")
    with pytest.raises(InputError, match=r"truth.txt has 3 values.*4 units"):
        load_fleet(table, truth=tmp_path / "truth.txt")


def test_files_as_other_projects_saved_them(real_data, cmapss_dir):
    raw = np.loadtxt(cmapss_dir / "train_FD001.txt")[:1116, 5:]
    paths = sorted((real_data / "as-saved").iterdir())
    assert len(paths) >= 4
    for path in paths:
        fleet = load_fleet(path)
        assert fleet.lengths.tolist() == [192, 287, 179, 189, 269]
        assert len(fleet.sensors) >= 14
        for name in fleet.sensors:
            assert np.isclose(raw, fleet.table[[name]], rtol=1e-7).all(0).any(), (path.name, name)
