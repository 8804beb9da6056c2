"""Cells that hold bytes or lists, as databases export them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from rul_predictors import DataWarning, load_fleet


def test_text_that_was_stored_as_bytes_is_read_as_text(table, tmp_path):
    names = "Pumpe-ä" + table["unit"].astype(str)
    table.assign(unit=names.str.encode("utf-8").astype(object)).to_parquet(tmp_path / "a.parquet")
    assert load_fleet(tmp_path / "a.parquet").fingerprint == load_fleet(table.assign(unit=names)).fingerprint
    assert set(load_fleet(tmp_path / "a.parquet").units) == set(names)


@pytest.mark.parametrize(
    "make",
    [list, pd.Categorical, lambda cells: pd.array(cells, pd.ArrowDtype(pa.binary())), lambda cells: [*cells[:-1], [1]]],
)
def test_a_frames_column_of_raw_bytes_is_left_out(make, table):
    fleet = load_fleet(table.assign(raw=make([b"text"] + [b"\xff"] * (len(table) - 1))))
    assert fleet.roles["raw"].reason == "it holds lists or raw bytes"


@pytest.mark.parametrize("cell", [[], {}, b"\xff", bytearray(2), [1, 2]])
def test_one_such_cell_in_a_sensor_counts_as_missing(cell, fleet):
    frame = fleet.to_frame().astype({"sensor1": object})
    frame.at[7, "sensor1"] = cell
    with pytest.warns(DataWarning, match="count as missing"):
        found = load_fleet(frame).table["sensor1"]
    np.testing.assert_allclose(found, fleet.table["sensor1"].mask(np.arange(len(found)) == 7))


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda n: bytes([200 + n]) * 16, pa.uuid()),
        (lambda n: bytes([200 + n]) * 16, pa.binary(16)),
        (lambda n: f"P{n}".encode().ljust(5, b"\0"), pa.binary(5)),
        (lambda n: f"Pumpe-ä{n}".encode("latin1"), pa.binary()),
    ],
)
def test_machines_and_failures_in_a_databases_bytes_are_kept_apart(write, kind, fleet, tmp_path):
    frame = fleet.to_frame()
    number = frame.pop("unit").astype(int)
    flags = pa.array([bytes([n % 2]) for n in number])
    cells = pa.table(frame.drop(columns=["time", "failed"], errors="ignore"))
    cells = cells.append_column("unit", pa.array(map(write, number), kind)).append_column("failed", flags)
    parquet.write_table(cells, tmp_path / "a.parquet")
    found = load_fleet(tmp_path / "a.parquet")
    assert sorted(found.lengths) == sorted(fleet.lengths)
    assert found.failed.sum() == len(fleet) // 2
