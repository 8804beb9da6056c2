import json
import shutil
import signal
import subprocess
import sys
import time
import warnings
from functools import partial
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from stable_baselines3 import TD3

from rul_agents import tune
from rul_agents.tuning.run import best_points
from rul_predictors import PRESETS, InputError, Recipe, RULPredictor, load_fleet
from rul_predictors.fleets import Lattice
from rul_predictors.validation import Validator

LATTICE = ["--windows", 8, 16, 30, "--neighbors", 3, 20]


def test_tune_writes_a_run_whose_report_escapes_names(rul, split, tmp_path):
    hostile = "<script>$_{</script>"
    for name, fleet in zip(("a.csv", "b.csv"), split, strict=True):
        table = fleet.to_frame().rename(columns={sensor: hostile + sensor for sensor in fleet.sensors})
        table.assign(unit=hostile + table["unit"]).to_csv(name, index=False)
    printed = rul("tune", "a.csv", "--test", "b.csv", "--out", "run", "--steps", 40, "--tensorboard", *LATTICE)
    result, steps = json.loads((tmp_path / "run/result.json").read_text()), pd.read_csv("run/steps.csv")
    best = steps.loc[steps["reward_base"].idxmax()]
    assert (result["window"], result["n_neighbors"]) == (best["window"], best["n_neighbors"])
    assert result["validation_rmse"] == pytest.approx(best["mse"] ** 0.5)
    assert result["test_rmse"] == json.loads(rul("evaluate", "run/model", "b.csv", "--json"))["rmse"]
    assert f"{result['test_rmse']:.5g}" in printed
    rul("fit", "a.csv", "--out", "plain")
    assert result["untuned_test_rmse"] == json.loads(rul("evaluate", "plain", "b.csv", "--json"))["rmse"]
    assert TD3.load("run/agent.zip").num_timesteps == 40
    assert b"tuning/reward" in next(tmp_path.glob("run/tensorboard/*")).read_bytes()
    tags, parser, page = [], HTMLParser(), (tmp_path / "run/report.html").read_text("utf-8")
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes).get("src", "")[:5]))
    parser.feed(page)
    assert [tag for tag in tags if tag[0] in ("script", "link", "img")] == [("img", "data:")] * 5
    assert "&lt;script&gt;" in page
    assert "already holds other work" in rul("tune", "b.csv", "--out", "run", status=2)


@pytest.mark.parametrize(
    ("path", "failure"),
    [
        ("battery-xjtu", None),
        ("filter-phme20", "`Upstream_Pressure(psi)` - `Downstream_Pressure(psi)` > 20"),
        ("crack-virkler/VirklerData.csv", "V3 > 30"),
    ],
)
@pytest.mark.filterwarnings("error:.*were in the training data")
def test_on_real_fleets_unseen_units_are_predicted_better_than_by_age(path, failure, rul, real_data):
    whole = load_fleet(real_data / path, failure=failure)
    held_out = whole.failed & (np.arange(len(whole)) % 4 == 0)
    training, test = whole.select(np.flatnonzero(~held_out)), whole.select(np.flatnonzero(held_out))
    training.to_frame().to_csv("training.csv", index=False)
    test.to_frame().to_csv("test.csv", index=False)
    rul("tune", "training.csv", "--out", "run", "--policy", "pretrained")
    error = json.loads(rul("evaluate", "run/model", "test.csv", "--json"))["rmse"]

    # The rival reads no sensor. It gives the mean time that was left to the training units that reached this age.
    cases = test.cut_short()
    lives = training.time[training.last_rows][training.failed]
    by_age = [np.mean(lives[lives > age] - age) if age < lives.max() else 0 for age in cases.time[cases.last_rows]]
    error_by_age = np.sqrt(np.mean((by_age - cases.truth) ** 2))
    assert error < 0.6 * error_by_age

    # The commands also read the files as they were published.
    options = ["--failure", failure] if failure else []
    summary = json.loads(rul("inspect", real_data / path, "--json", *options))
    assert (summary["units"], summary["failed_units"]) == (len(whole), whole.failed.sum())
    unit, time = (summary[column] or "none" for column in ("unit_column", "time_column"))
    assert (
        len(rul("predict", "run/model", real_data / path, "--unit", unit, "--time", time).splitlines())
        == len(whole) + 1
    )


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes_with_nothing_lost(stop, rul, tmp_path, monkeypatch):
    monkeypatch.setitem(PRESETS, "hybrid", type(PRESETS["hybrid"])())
    arguments = ["tune", "history.csv", "--steps", "40", "--batches", "20", "--out"]
    monkeypatch.setenv("RUL_CACHE_DIR", str(tmp_path / "a cache that is lost"))
    log, deadline = tmp_path / "run/steps.csv", time.monotonic() + 200
    with subprocess.Popen(
        [sys.executable, "-m", "rul_agents", *arguments, "run"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        while not log.exists() or log.read_text().count("\n") < 10:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1]
    assert not (tmp_path / "run/result.json").exists()
    finished = set(pd.read_csv(log).set_index(["window", "n_neighbors"]).index)
    trained, validate = [], Validator.validate
    monkeypatch.setenv("RUL_CACHE_DIR", str(tmp_path / "a new cache"))

    def spy(validator, window, n_neighbors, most_neighbors):
        trained.append((window, n_neighbors))
        return validate(validator, window, n_neighbors, most_neighbors)

    monkeypatch.setattr(Validator, "validate", spy)
    rul(*arguments, "run")
    assert trained and finished.isdisjoint(trained)
    if stop == signal.SIGKILL:
        rul(*arguments, "unbroken")
        assert (tmp_path / "run/result.json").read_text() == (tmp_path / "unbroken/result.json").read_text()


def test_a_stopped_run_of_format_1_resumes_without_training_a_point_again(rul, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    monkeypatch.setitem(PRESETS, "hybrid", Recipe())
    monkeypatch.setattr(Validator, "validate", None)
    lattice = ["--windows", 6, 12, "--neighbors", 3]
    rul("tune", "history.csv", "--out", "run", "--policy", "pretrained", "--batches", 5, "--device", "cpu", *lattice)
    assert json.loads((tmp_path / "run/result.json").read_text())["untuned_validation_rmse"] == pytest.approx(
        6.579052579565
    )


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_repeating_a_run_never_replaces_a_model_that_was_saved_there_later(small, fitted, tmp_path):
    out = tmp_path / "run"
    run = partial(tune, out=out, policy="pretrained", **small)
    result, own_model = run(), contents(out / "model")
    with warnings.catch_warnings(action="error"):
        assert run() == result

    fitted.save(out / "model", overwrite=True)
    before = contents(out)
    with pytest.warns(UserWarning, match="has changed since this run saved it"):
        assert run() == result
    assert contents(out) == before

    (out / "result.json").unlink()  # As if it had been stopped.
    with pytest.raises(InputError, match="model already holds other work"):
        run()
    assert RULPredictor.load(out / "model").n_neighbors_ == fitted.n_neighbors_

    assert run(overwrite=True) == result
    (out / "result.json").unlink()
    assert run() == result
    shutil.rmtree(out / "model")
    assert run() == result
    assert contents(out / "model") == own_model


def test_a_run_that_is_killed_just_as_its_model_is_in_place_resumes(small, tmp_path, monkeypatch):
    save = RULPredictor.save

    def save_and_die(predictor, path, overwrite=False):
        save(predictor, path, overwrite)
        if Path(path).name == "model":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RULPredictor, "save", save_and_die)
        tune(out=tmp_path / "run", policy="pretrained", **small)
    assert tune(out=tmp_path / "run", policy="pretrained", **small)["method"] == "pretrained"


@pytest.mark.parametrize("lattice", [["--windows", 6, 12, "--neighbors", 3], []], ids=["given", "default"])
def test_repeating_a_finished_run_of_format_1_changes_nothing(lattice, rul, tmp_path, monkeypatch, root):
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    shutil.copytree(root / "tests/predictors/format-1/model", tmp_path / "run/model")
    (tmp_path / "run/result.json").write_text('{"window": 12}')
    (tmp_path / "run/report.html").write_text("<html>")
    monkeypatch.setitem(PRESETS, "hybrid", Recipe())
    if not lattice:  # The default was the whole lattice then.
        manifest, whole = tmp_path / "run/run.json", Lattice.for_fleet(load_fleet("history.csv"))
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"lattice": vars(whole)}))
    before = contents(tmp_path / "run")
    options = ["--policy", "pretrained", "--batches", 5, *lattice]
    assert "window  12" in rul("tune", "history.csv", "--out", "run", *options)
    assert contents(tmp_path / "run") == before


def test_the_points_that_are_blended_are_the_best_with_unlike_windows():
    visits = [(40, 5, -0.9), (100, 5, -0.7), (100, 30, -0.6), (90, 30, -0.65), (70, 8, -0.8), (100, 30, -0.6)]
    history = pd.DataFrame(visits, columns=["window", "n_neighbors", "reward_base"])
    assert best_points(history) == [(100, 30), (70, 8), (40, 5)]
