"""A file as people save it gives the same fleet as a clean one, or a message that names the cause."""

import datetime
import gzip
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet
from scipy.io import savemat

from rul_predictors import DataWarning, InputError, load_fleet
from rul_predictors.reading.formats import limits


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
    "no-break space.csv": lambda t: csv(t).replace("pump é", "pump\u00a0é", 7).encode(),
    "padded.csv": lambda t: csv(t, quoting=2).replace(",", ", ").encode(),
    "spaces.txt": lambda t: csv(t, sep=" ").replace("\n", "  \n").encode(),
    "old mac.csv": lambda t: csv(t, lineterminator="\r").encode(),
    "units row.csv": lambda t: csv(t).replace("vib\n", "vib\n-,-,K,mm/s\n").encode(),
    "from R.csv": lambda t: t.to_csv(index_label=False).encode(),
    "remark.csv": lambda t: csv(t).replace("\n7,5,", ",checked\n7,5,").encode(),
    "long note.csv": lambda t: csv(t.assign(note=np.where(t.index == 3, "two\nlines", ""))).encode(),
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
        (
            lambda t: csv(t) + csv(t.drop(columns="unit"), header=False),
            "line 126: it has 3 cells where the header has 4",
        ),
        (lambda t: csv(t).replace("\n7,5,", "\n7,5,8,"), "line 37: it has 5 cells"),
        (lambda t: csv(t.assign(note="")).replace(",\n7,5,", ',"5 inch\n7,5,'), "line 36: a quote opens"),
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


def test_short_lines_that_only_lack_their_last_cells(table, tmp_path):
    (tmp_path / "a.csv").write_text(
        re.sub(",\n", "\n", csv(table.assign(oil=table["cycle"].where(table.index % 9 == 0) % 7)))
    )
    fleet = load_fleet(tmp_path / "a.csv", ignore="oil")
    assert_holds(fleet, table)
    assert "110 short lines" in fleet.describe()


@pytest.mark.parametrize("seed", range(6))
def test_the_quick_way_reads_what_the_general_way_does(seed, table, tmp_path):
    """A heading that comes again sends a file the general way. Arrow's own parser is not the oracle: `float` is."""
    rng = np.random.default_rng(seed)
    long = pd.concat([table.assign(unit=table["unit"] + f" {n}") for n in range(3)], ignore_index=True)
    words = np.array(
        [repr(float(x)) for x in rng.normal(size=len(long)) * 10.0 ** rng.integers(-9, 9, len(long))], object
    )
    words[rng.integers(len(long), size=20)] = rng.choice(["", "NA", "n/a", "NaN", "null", "-"], 20)
    long["x"] = [word.replace(".", "," if seed % 2 else ".") for word in words]
    text = csv(long, sep=";", decimal="," if seed % 2 else ".")
    (tmp_path / "quick.csv").write_text(text, "utf-8")
    (tmp_path / "general.csv").write_text(text + text.splitlines()[0], "utf-8")
    quick, general = (load_fleet(tmp_path / name) for name in ("quick.csv", "general.csv"))
    assert (quick.fingerprint, quick.units) == (general.fingerprint, general.units)
    expected = sorted(float(word) for word in words if re.search(r"\d", word))
    assert sorted(quick.table["x"].dropna()) == expected


@pytest.mark.parametrize(
    ("name", "saved_as", "named"),
    [
        ("泵 °1", "utf-8", None),
        ("泵 °1", "utf-8", "gbk"),
        ("Ã©1", "utf-8", None),
        ("Ä1€", "cp1252", None),
        ("泵1", "utf-16", None),
        ("泵1", "utf-16-le", "utf-16-le"),
        ("泵1", "gbk", "gbk"),
        ("Насос", "cp1251", "cp1251"),
    ],
)
def test_names_are_as_typed_in_each_encoding(name, saved_as, named, table, tmp_path):
    (tmp_path / "a.csv").write_bytes(csv(table.replace({"unit": {"pump é": name}})).encode(saved_as))
    fleet = load_fleet(tmp_path / "a.csv", encoding=named)
    assert name in fleet.units
    assert load_fleet(tmp_path / "a.csv", like=fleet.schema).units == fleet.units


@pytest.mark.parametrize(("named", "message"), [(None, "--encoding"), ("ascii", "--encoding"), ("klingon", "unknown")])
def test_bytes_in_no_allowed_encoding_are_refused(named, message, table, tmp_path):
    (tmp_path / "a.csv").write_bytes(csv(table).encode().replace(b"pump", b"\x81\x8d"))
    with pytest.raises(InputError, match=message):
        load_fleet(tmp_path / "a.csv", encoding=named)


def test_sheets(table, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        table.head(9).to_excel(book, sheet_name="Old", index=False)
        table.to_excel(book, sheet_name="Log", index=False)
        book.sheets["Old"].sheet_state = "hidden"
    assert_holds(load_fleet(tmp_path / "a.xlsx"), table)
    assert len(load_fleet(tmp_path / "a.xlsx", sheet="old").time) == 9

    with pd.ExcelWriter(tmp_path / "b.xlsx") as book:
        pd.DataFrame({"Channel": [8], "Schedule": ["demo"]}).to_excel(book, sheet_name="Info", index=False)
        table.to_excel(book, sheet_name="Log", index=False)
    with pytest.raises(InputError, match=r"Info, Log.*--sheet"):
        load_fleet(tmp_path / "b.xlsx")
    fleet = load_fleet(tmp_path / "b.xlsx", sheet="Log")
    assert_holds(load_fleet(tmp_path / "b.xlsx", like=fleet.schema), table)


def test_excel_durations_past_a_day(table, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["unit", "test time", "temp", "vib"])
    for unit, cycle, temp, vib in table.to_numpy():
        book.active.append([unit, datetime.timedelta(hours=6 * (cycle - 1)), temp, vib])
    book.save(tmp_path / "a.xlsx")
    fleet = load_fleet(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(fleet.time[:31], np.arange(31) / 4)
    assert fleet.time_unit == "days"


def test_a_date_and_a_time_of_day(table):
    moments = pd.Timestamp("2024-03-30") + pd.to_timedelta(6 * table["cycle"], "h")
    split = table.drop(columns="cycle").assign(date=moments.dt.strftime("%Y-%m-%d"), time=moments.dt.strftime("%H:%M"))
    np.testing.assert_array_equal(load_fleet(split).time[:31], np.arange(31) / 4)


def test_formats_that_are_not_read_are_named(table, tmp_path):
    savemat(tmp_path / "a.mat", {"temp": table["temp"].to_numpy()})
    with pytest.raises(InputError, match=r"MATLAB.*DataFrame"):
        load_fleet(tmp_path / "a.mat")
    for name in ("train_FD001.txt", "test_FD001.txt", "RUL_FD001.txt"):
        (tmp_path / name).write_text("1 1\n")
    with pytest.raises(InputError, match=r"C-MAPSS.*RUL_DATA_DIR"):
        load_fleet(tmp_path)


def one_text_in_every_row(path, **options):
    text = pa.DictionaryArray.from_arrays(np.zeros(3000, np.int32), ["x" * 2000]).dictionary_decode()
    parquet.write_table(pa.table({"cycle": np.arange(3000), "note": text}), path, **options)


def one_text_in_every_cell(path):
    book = openpyxl.Workbook()
    for _ in range(200):
        book.active.append([1, "x" * 30_000])
    book.save(path)


def one_far_cell(path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["ALL1000000"] = 1, 2
    book.save(path)


def zipped_rows(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", "unit,cycle\n" + "1,1\n" * 10**6)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", one_text_in_every_row),
        (
            "a.parquet",
            lambda path: one_text_in_every_row(
                path, use_dictionary=False, column_encoding={"note": "DELTA_BYTE_ARRAY"}
            ),
        ),
        ("a.parquet", lambda path: pd.DataFrame({"x": np.zeros(10**6)}).to_parquet(path)),
        ("a.xlsx", one_text_in_every_cell),
        ("a.xlsx", one_far_cell),
        ("a.zip", zipped_rows),
    ],
)
def test_a_small_file_that_stands_for_a_huge_table(name, write, tmp_path, monkeypatch):
    write(tmp_path / name)
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    assert (tmp_path / name).stat().st_size < 2**16
    with pytest.raises(InputError, match="past the limit"):
        load_fleet(tmp_path / name)


def test_parquet_text_that_is_not_utf_8_is_refused(table, tmp_path):
    note = pa.array([b"caf\xe9"] * len(table)).view(pa.string())
    parquet.write_table(pa.table(table).append_column("note", note), tmp_path / "a.parquet")
    with pytest.raises(InputError, match=r"cannot be read.*UTF8"):
        load_fleet(tmp_path / "a.parquet")


def test_parquet_columns_of_lists_or_bytes_are_left_out(table, tmp_path):
    table.assign(raw=b"\xff", spectrum=[[1, 2]] * len(table)).to_parquet(tmp_path / "a.parquet")
    fleet = load_fleet(tmp_path / "a.parquet")
    assert_holds(fleet, table)
    assert "left out raw, spectrum" in fleet.describe()


def test_a_truth_goes_by_its_index(table):
    truth = pd.Series({"NA": 4, "7": 2, "007": 1, "pump é": 3})
    assert load_fleet(table, truth=truth).truth.tolist() == [1, 2, 4, 3]
    assert load_fleet(table, truth=truth.set_axis([30, 55, 95, 123])).truth.tolist() == [4, 2, 3, 1]  # Rows' labels.
    with pytest.raises(InputError, match="no value for unit 'NA'"):
        load_fleet(table, truth=truth.rename({"NA": "EU"}))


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


def test_arrow_dates_periods_and_lists_in_a_frame(table):
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(table["cycle"], "D")
    frame = table.drop(columns="cycle")
    assert_holds(load_fleet(frame.assign(date=dates).convert_dtypes(dtype_backend="pyarrow")), table)
    assert_holds(load_fleet(frame.assign(date=dates.dt.to_period("D"), spectrum=[[1]] * len(frame))), table)


def test_names_stay_as_typed_far_down_a_file(lives, tmp_path):
    table = lives([250, 20, 30]).replace({"P01": "10", "P02": "007", "P03": "012"}).rename(columns={"unit": "rig"})
    (tmp_path / "a.csv").write_text(csv(table))
    assert load_fleet(tmp_path / "a.csv").units == ("007", "10", "012")


def test_numbers_that_read_two_ways_are_read_as_in_training(tmp_path):
    (tmp_path / "a.csv").write_text("unit;cycle;rpm\nA;1;1.690\nA;2;1.702\nB;1;1.688\nB;2;1.711\n")
    schema = load_fleet(tmp_path / "a.csv", decimal=",").schema
    assert load_fleet(tmp_path / "a.csv", like=schema).table["rpm"].tolist() == [1690, 1702, 1688, 1711]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text.rstrip().rpartition(",")[0], "line 125: the file ends in the middle"),
        (lambda text: text + "Total,124,9,9\n", "line 126: this looks like a row of totals"),
        (lambda text: text.replace("pump é,40", "Pump é,40"), "are 'Pump é' and 'pump é' one machine"),
        (lambda text: text.replace("unit,cycle,temp", "Anlage,cycle,Motor (A)"), "holds fractions like a sensor"),
    ],
)
def test_more_faults_are_named(spoil, message, table, tmp_path):
    (tmp_path / "a.csv").write_text(spoil(csv(table)), "utf-8")
    with pytest.raises(InputError, match=message):
        load_fleet(tmp_path / "a.csv")
