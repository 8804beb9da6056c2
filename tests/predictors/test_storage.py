import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rul_predictors import InputError, RULPredictor, simulate_fleet


@pytest.fixture
def folder(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    return tmp_path / "model"


def test_another_process_predicts_the_same(folder, fitted, split, python):
    split[1].to_frame().to_parquet(folder.parent / "units.parquet")
    program = "import rul_predictors as r; model = r.RULPredictor.load('model', device='cpu')\n"
    program += "print(model.predict('units.parquet').rul.tolist())"
    assert json.loads(python("-c", program, cwd=folder.parent)) == fitted.predict(split[1])["rul"].tolist()
    assert sorted(path.suffix for path in folder.glob("[!.]*")) == [".json", ".safetensors"]


def test_format_1_still_opens():
    stored = Path(__file__).parent / "format-1"
    predictions = RULPredictor.load(stored / "model").predict(stored / "units.csv")
    expected = pd.read_csv(stored / "predictions.csv", dtype={"unit": str})
    pd.testing.assert_frame_equal(predictions.iloc[:, :4], expected, check_dtype=False, rtol=1e-3)


def test_format_1_can_be_saved_again(tmp_path):
    stored = Path(__file__).parent / "format-1"
    old = RULPredictor.load(stored / "model")
    old.save(tmp_path / "model")
    again = RULPredictor.load(tmp_path / "model").predict(stored / "units.csv")
    pd.testing.assert_frame_equal(again, old.predict(stored / "units.csv"))


@pytest.mark.parametrize(
    "ask",
    [
        lambda model, units: model.predict(units, horizon=5),
        lambda model, units: model.predict(units, level=0.5),
        lambda model, units: model.survival(units, [5]),
        lambda model, units: model.held_out,
    ],
)
def test_format_1_says_to_fit_again_for_what_it_never_stored(ask):
    stored = Path(__file__).parent / "format-1"
    with pytest.raises(InputError, match="fit it again"):
        ask(RULPredictor.load(stored / "model"), stored / "units.csv")


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m, w: edit(w, lambda b: b[:-9]), "damaged"),
        (lambda m, w: edit(w, lambda b: b[:-1] + bytes([b[-1] ^ 1])), "damaged"),
        (lambda m, w: w.unlink(), "damaged"),
        (lambda m, w: edit(m, lambda b: b[:100]), "damaged"),
        (lambda m, w: edit(m, lambda b: b.replace(b'"level": 0.9', b'"level": 0.8')), "damaged"),
        (lambda m, w: edit(m, lambda b: b.replace(b'"format_version": 2', b'"format_version": 3')), "newer"),
        (lambda m, w: m.unlink(), "not a model"),
    ],
)
def test_damage_is_noticed(spoil, message, folder):
    spoil(folder / "model.json", next(folder.glob("*.safetensors")))
    with pytest.raises(InputError, match=message):
        RULPredictor.load(folder)


def test_a_failed_save_leaves_the_old_model(folder, tiny, monkeypatch):
    other, rename = RULPredictor(5, network=tiny).fit(simulate_fleet(6, life=20)), Path.replace
    with pytest.raises(InputError, match="already holds other work"):
        other.save(folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "replace", lambda old, new: 1 / 0 if new.name == "model.json" else rename(old, new))
        other.save(folder, overwrite=True)
    assert RULPredictor.load(folder).window_ != 5
    (folder / "notes.txt").write_text("mine")
    other.save(folder, overwrite=True)
    assert RULPredictor.load(folder).window_ == 5
    np.testing.assert_array_equal(sorted(p.suffix for p in folder.glob("[!.]*")), [".json", ".safetensors", ".txt"])
