import io
import json
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser

import pandas as pd
import pytest
from rul_agents.cli import main
from rul_predictors import PRESETS, RULPredictor
from stable_baselines3 import TD3

from rul_env import Objective
from rul_env.trial import Trial

LATTICE = ["--windows", 8, 16, 30, "--neighbors", 3, 20]


@pytest.fixture
def rul(capsys, tmp_path, monkeypatch, split, tiny):
    """Run a command in a folder with history.csv and others.csv, on a small training budget."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "hybrid", tiny)
    for name, fleet in zip(("history.csv", "others.csv"), split, strict=True):
        fleet.to_frame().to_csv(name, index=False)

    def run(*arguments, status=0):
        found, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run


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
    assert RULPredictor.load("second").window == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect missing.csv", "no such file"),
        ("inspect history.csv --unit serial", "no column 'serial'"),
        ("fit history.csv --out others.csv --force", "is a file"),
        ("fit history.csv --out others.csv/model", "cannot be made"),
        ("fit history.csv --out .", "already holds other work"),
        ("fit history.csv --out m --window 0", "window must be"),
        ("fit history.csv --out m --rul-cap -1", "rul_cap must be"),
        ("fit history.csv --out m --seed -1", "seed must be"),
        ("fit history.csv --out m --device tpu", "device must be"),
        ("fit history.csv --out m --failure sensor1>1e9", "no unit has failed"),
        ("predict . history.csv", "not a model"),
        ("tune history.csv --out .", "already holds other work"),
        ("tune history.csv --out r --steps 0", "steps must be"),
        ("tune history.csv --out r --policy others.csv", "not a policy"),
        ("sweep history.csv --out r --workers 0", "workers must be"),
    ],
)
def test_bad_input_gives_one_line(arguments, message, rul, tmp_path):
    (line,) = rul(*arguments.split(), status=2).splitlines()
    assert message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["history.csv", "others.csv"]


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
    assert TD3.load("run/agent.zip").num_timesteps == 40
    assert b"tuning/reward" in next(tmp_path.glob("run/tensorboard/*")).read_bytes()
    tags, parser, page = [], HTMLParser(), (tmp_path / "run/report.html").read_text("utf-8")
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes).get("src", "")[:5]))
    parser.feed(page)
    assert [tag for tag in tags if tag[0] in ("script", "link", "img")] == [("img", "data:")] * 5
    assert "&lt;script&gt;" in page
    assert "already holds other work" in rul("tune", "b.csv", "--out", "run", status=2)


def test_sweep_and_compare(rul):
    rul("sweep", "history.csv", "--out", "run", "--workers", 1, "--seeds", 2, *LATTICE)
    table = pd.read_csv("run/sweep.csv").set_index(["seed", "window", "n_neighbors"])
    assert len(table) == 12
    assert table.loc[(1, 16, 3), "mse"] == pytest.approx(
        Objective("history.csv", training_seed=1, store=False)(16, 3).mse
    )
    assert "TPE" in rul(
        "compare", "history.csv", "--out", "run", "--budget", 4, "--seeds", 1, "--algos", "a2c", *LATTICE
    )
    assert pd.read_csv("run/regret.csv")["regret"].min() >= 0


@pytest.mark.parametrize(
    ("path", "options", "ceiling"),
    [
        ("battery-xjtu", [], 90),
        ("filter-phme20", ["--failure", "`Upstream_Pressure(psi)` - `Downstream_Pressure(psi)` > 20"], 20),
        ("crack-virkler/VirklerData.csv", ["--failure", "V3 > 30"], 12),
    ],
)
@pytest.mark.filterwarnings("ignore::rul_predictors.DataWarning")
def test_real_fleets_go_through(path, options, ceiling, rul, real_data, tmp_path):
    rul("tune", real_data / path, "--out", "run", "--policy", "pretrained", *options)
    assert json.loads((tmp_path / "run/result.json").read_text())["cross_validation_rmse"] < 1.5 * ceiling
    units = json.loads(rul("inspect", real_data / path, "--json"))["units"]
    assert len(rul("predict", "run/model", real_data / path).splitlines()) == units + 1
    assert json.loads(rul("evaluate", "run/model", real_data / path, "--json"))["rmse"] < ceiling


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
    finished, trained, evaluate = set(pd.read_csv(log).set_index(["window", "n_neighbors"]).index), [], Trial.evaluate
    monkeypatch.setenv("RUL_CACHE_DIR", str(tmp_path / "a new cache"))
    monkeypatch.setattr(Trial, "evaluate", lambda self, *point: trained.append(point[:2]) or evaluate(self, *point))
    rul(*arguments, "run")
    assert finished.isdisjoint(trained)
    if stop == signal.SIGKILL:
        rul(*arguments, "unbroken")
        assert (tmp_path / "run/result.json").read_text() == (tmp_path / "unbroken/result.json").read_text()
