import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rul_predictors import RULPredictor


def test_inspect(rul, split):
    split[0].to_frame().assign(RUL=split[0].remaining).to_csv("a.csv")
    summary = json.loads(rul("inspect", "a.csv", "--json"))
    expected = {"units": 30, "rows": len(split[0].time), "unit_column": "unit", "time_column": "time"}
    assert summary.items() >= (expected | {"sensors": list(split[0].sensors), "operating_conditions": 2}).items()
    assert "left out: its name says that it is the answer" in rul("inspect", "a.csv")


def test_fit_predict_evaluate_explain(rul, split, tmp_path):
    names = {"31": "=1+1", "32": "007", "33": "@SUM(A1)"}
    in_service = split[1].select(range(3), [20, 30, 40])
    in_service.to_frame().replace({"unit": names}).to_csv("now.csv", index=False)
    (tmp_path / "truth.txt").write_text("\n".join(map(str, in_service.truth)))
    rul("fit", "history.csv", "--out", "model", "--for-units", "now.csv", "--rul-cap", 40)
    table = pd.read_csv(io.StringIO(rul("predict", "model", "now.csv")), dtype={"unit": str})
    assert list(table) == ["unit", "rul", "lower", "upper", "status", "age", "last_reading"]
    assert table["unit"].tolist() == ["007", "'=1+1", "'@SUM(A1)"]
    figures = json.loads(rul("evaluate", "model", "now.csv", "--truth", "truth.txt", "--json"))
    assert figures["mae"] == pytest.approx((table["rul"] - in_service.truth[[1, 0, 2]].clip(max=40)).abs().mean(), 1e-4)
    assert f"RUL {table['rul'][0]:.4g}" in rul("explain", "model", "now.csv", "007", "--plot", "plots").replace(
        "at least ", ""
    )
    assert len(list(tmp_path.glob("plots/*.png"))) == 2
    rul("fit", "others.csv", "--out", "second", "--start-from", "model", "--window", 9)
    assert RULPredictor.load("second").window_ == 9


def test_risk_and_level_are_those_of_python(rul, fitted, in_service):
    fitted.save("model")
    in_service.to_frame().rename(columns={"time": "cycle"}).to_csv("now.csv", index=False)
    expected = fitted.predict(in_service, horizon=15, level=0.5)[["lower", "upper", "risk"]]
    words = "predict", "model", "now.csv", "--horizon", 15, "--level", 0.5
    np.testing.assert_allclose(pd.read_csv(io.StringIO(rul(*words)))[list(expected)], expected, rtol=1e-3)
    answer = json.loads(rul(*words, "--json"))
    assert (answer["horizon"], answer["level"]) == (15, 0.5)
    np.testing.assert_allclose(pd.DataFrame(answer["units"])[list(expected)], expected, rtol=1e-3)


def test_from_a_plants_two_files_to_a_prediction_for_each_machine(rul, plant):
    plant.logs.to_csv("telemetry.csv", index=False)
    plant.events.to_csv("events.csv", index=False)
    data = "telemetry.csv", "--events", "events.csv"
    failed, planned = plant.events["kind"].value_counts()
    summary = json.loads(rul("inspect", *data, "--json"))
    assert (summary["machines"], summary["units"], summary["attributes"]) == (10, failed + planned + 10, ["model"])
    reading = f"({failed} failed, {planned} replaced as planned, 10 running)"
    assert reading in rul("fit", *data, "--out", "model", "--for-units", "telemetry.csv")
    assert reading in rul("tune", *data, "--out", "run", "--policy", "pretrained", "--steps", 2)

    table = pd.read_csv(io.StringIO(rul("predict", "model", *data)))
    assert table["unit"].tolist() == plant.now.index.tolist()
    assert (table["last_reading"] == "2024-07-18").all()
    with Path("telemetry.csv").open("a") as file:
        file.write("never,M01,light,60,1\n")
    first, *others = json.loads(rul("predict", "model", *data, "--json"))["units"]
    assert (first["rul"], first["last_reading"]) == (None, None) and "line 2002" in first["status"]
    pd.testing.assert_frame_equal(pd.DataFrame(others), table[1:].reset_index(drop=True), check_dtype=False, rtol=1e-4)


@pytest.mark.parametrize(
    ("words", "units"),
    [("--unit unit a.csv", 30), ("a.csv --unit site unit", 30), ("--unit site --unit unit --time time a.csv", 30)],
)
def test_one_column_or_several_name_the_unit(words, units, rul, split):
    split[0].to_frame().assign(site="Hull").to_csv("a.csv", index=False)
    summary = json.loads(rul("inspect", *words.split(), "--json"))
    assert (summary["units"], summary["unit_column"]) == (units, "site, unit" if "site" in words else "unit")


def test_output_is_utf_8_whatever_the_code_page(split, python, tmp_path):
    split[0].to_frame().rename(columns={"sensor1": "温度"}).to_csv(tmp_path / "a.csv", index=False)
    assert "温度" in python("-m", "rul_agents", "inspect", tmp_path / "a.csv", PYTHONIOENCODING="cp1252")
