import io
import json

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
    assert list(table) == ["unit", "rul", "lower", "upper"]
    assert table["unit"].tolist() == ["007", "'=1+1", "'@SUM(A1)"]
    figures = json.loads(rul("evaluate", "model", "now.csv", "--truth", "truth.txt", "--json"))
    assert figures["mae"] == pytest.approx((table["rul"] - in_service.truth[[1, 0, 2]].clip(max=40)).abs().mean(), 1e-4)
    assert f"RUL {table['rul'][0]:.4g}" in rul("explain", "model", "now.csv", "007", "--plot", "plots").replace(
        "at least ", ""
    )
    assert len(list(tmp_path.glob("plots/*.png"))) == 2
    rul("fit", "others.csv", "--out", "second", "--start-from", "model", "--window", 9)
    assert RULPredictor.load("second").window_ == 9
