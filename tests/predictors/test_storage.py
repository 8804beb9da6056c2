import json
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from rul_predictors import InputError, RULPredictor, simulate_fleet
from rul_predictors.support import model_folder
from rul_predictors.support.model_folder import read_model_files, write_model_files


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
        (lambda m, w: m.write_text("[" * 10**5), "damaged"),
        (lambda m, w: m.write_text("null"), "damaged"),
        (lambda m, w: edit(m, lambda b: b.replace(w.name.encode(), b"")), "damaged"),
        (lambda m, w: edit(m, lambda b: b.replace(w.name.encode(), b"w" * 300)), "damaged"),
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


@pytest.mark.parametrize("wrong", [None, [], {}, "text", -1, [[]]])
def test_any_wrong_entry_under_a_right_checksum_gives_an_error_or_a_model(wrong, folder):
    manifest, weights = read_model_files(folder, newest_format=2)
    refused = 0
    for name in manifest:
        write_model_files(folder, manifest | {name: wrong}, weights, overwrite=True)
        try:
            RULPredictor.load(folder)
        except InputError as error:
            assert "\n" not in str(error)
            refused += 1
    assert refused > len(manifest) / 3
    write_model_files(folder, manifest, b"not safetensors", overwrite=True)
    with pytest.raises(InputError, match="damaged"):
        RULPredictor.load(folder)


@pytest.mark.parametrize("step", ["to", "load_state_dict"])
def test_running_out_of_memory_is_not_taken_for_damage(step, folder, monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.")

    monkeypatch.setattr(torch.nn.Module, step, run_out)
    with pytest.raises(torch.OutOfMemoryError):
        RULPredictor.load(folder)


@pytest.mark.parametrize("overwrite", [True, False])
def test_saves_at_the_same_time_leave_one_whole_model(overwrite, tmp_path, monkeypatch):
    write = model_folder.write_atomically
    monkeypatch.setattr(model_folder, "write_atomically", lambda *arguments: (write(*arguments), time.sleep(0.05)))
    with ThreadPoolExecutor(4) as pool:
        saves = [
            pool.submit(write_model_files, tmp_path, {"format_version": 2, "n": n}, bytes([n]), overwrite)
            for n in range(4)
        ]
    succeeded = [n for n, save in enumerate(saves) if not isinstance(save.exception(), InputError)]
    assert len(succeeded) == (4 if overwrite else 1)
    manifest, weights = read_model_files(tmp_path, newest_format=2)
    assert manifest["n"] in succeeded and weights == bytes([manifest["n"]])


def test_a_load_that_a_save_overtakes_gets_the_new_model(tmp_path, monkeypatch):
    write_model_files(tmp_path, {"format_version": 2}, b"old", overwrite=False)
    read_bytes = Path.read_bytes

    def save_first(path):
        monkeypatch.setattr(Path, "read_bytes", read_bytes)
        write_model_files(tmp_path, {"format_version": 2}, b"new", overwrite=True)
        return read_bytes(path)

    monkeypatch.setattr(Path, "read_bytes", save_first)
    assert read_model_files(tmp_path, newest_format=2)[1] == b"new"


@pytest.mark.parametrize("renames", [0, 1])
def test_a_first_save_that_is_killed_can_be_repeated(renames, fitted, tmp_path, python):
    program = f"""
import itertools, os, pathlib
from rul_predictors.support.model_folder import write_model_files
rename, count = pathlib.Path.replace, itertools.count()
pathlib.Path.replace = lambda *paths: os._exit(0) if next(count) == {renames} else rename(*paths)
write_model_files(pathlib.Path("model"), {{}}, b"weights", overwrite=False)
"""
    python("-c", program, cwd=tmp_path)
    assert any(tmp_path.glob("model/.*.partial"))
    fitted.save(tmp_path / "model")
    assert RULPredictor.load(tmp_path / "model").window_ == fitted.window_
    assert len(list(tmp_path.glob("model/*"))) == 3  # The manifest, the weights and the lock.


def test_all_who_share_a_folder_can_take_its_lock(fitted, tmp_path):
    tmp_path.chmod(0o775)
    fitted.save(tmp_path)
    assert (tmp_path / ".lock").stat().st_mode & 0o777 == 0o664


def test_a_folder_that_cannot_be_written_to_is_refused_up_front(folder, monkeypatch):
    monkeypatch.setattr("rul_predictors.support.files.can_write", lambda _: False)
    with pytest.raises(InputError, match="cannot be written to"):
        model_folder.check_model_folder(folder, overwrite=True)
