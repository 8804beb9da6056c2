"""Time whole jobs, from Python and from the command line: `python benchmarks/interfaces.py [PART ...]`."""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from fleets import many_units
from harness import main, publish, seconds
from release import release

from rul_agents import sweep, tune
from rul_env import Objective
from rul_predictors import Fleet, Recipe, RULPredictor, load_fleet, simulate_fleet


def command(folder: Path, *arguments: object) -> tuple[float, float]:
    """Return the seconds and peak gigabytes of a `rul` command that finds no remembered evaluation."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as output:
        start, line = time.perf_counter(), [sys.executable, "-m", "rul_agents", *map(str, arguments)]
        env = os.environ | {"RUL_CACHE_DIR": cache}
        child = subprocess.Popen(line, cwd=folder, env=env, stdout=output, stderr=output)
        peak = 0  # the kernel's figure at exit would include this process, from which the child was forked
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM:" in status else peak
            time.sleep(0.02)
        output.seek(0)
        assert child.returncode == 0, output.read()
    return time.perf_counter() - start, peak / 2**20


def unseen_fleets() -> dict[str, Fleet]:
    """Make a small fleet and a large one, of shapes that no default was chosen on."""
    return {
        "small": simulate_fleet(15, seed=31, life=130, sensors=3, useless_sensors=1),
        "large": simulate_fleet(600, seed=32, life=420, sensors=24, conditions=3),
    }


def jobs() -> None:
    """Time each command, and the same job from Python, on a small fleet and a large one."""
    columns = {}
    for label, whole in unseen_fleets().items():
        with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
            folder, many = Path(name), many_units(whole)
            for file, table in {"history": whole.to_frame(), "one": many[many["unit"] == 1], "many": many}.items():
                table.to_csv(folder / f"{file}.csv", index=False, float_format="%.6g")
            both = _jobs_in(folder)
            RULPredictor(network=Recipe(batches=2, folds=2, trees=2)).fit(whole)  # This loads the kernels.
            columns[f"Python, {label}"] = [f"{seconds(call, 1):.2f}" if call else "" for call, _ in both.values()]
            columns[f"Command, {label}"] = [f"{command(folder, *line)[0]:.1f}" for _, line in both.values()]
    publish("speed.md", "jobs", ["Job", *columns], zip(both, *columns.values(), strict=True))


def _jobs_in(folder: Path) -> dict[str, tuple[Callable[[], object] | None, list[object]]]:
    """Return each job's Python call, and its command line."""
    history, one, many = (folder / f"{name}.csv" for name in ("history", "one", "many"))
    predictor = RULPredictor()
    lattice = {"windows": [20, 40, 60, 80], "neighbors": [5, 20, 50, 150]}
    lattice_options = ["--windows", *lattice["windows"], "--neighbors", *lattice["neighbors"]]
    return {
        "inspect": (partial(load_fleet, history), ["inspect", history]),
        "fit": (partial(predictor.fit, history), ["fit", history, "--out", "model"]),
        "predict 1": (partial(predictor.predict, one), ["predict", "model", one]),
        "predict 10,000": (partial(predictor.predict, many), ["predict", "model", many]),
        "evaluate": (partial(predictor.evaluate, history), ["evaluate", "model", history]),
        "explain": (partial(predictor.explain, one, 1), ["explain", "model", one, 1]),
        "explain, with plots": (None, ["explain", "model", one, 1, "--plot", "plots"]),
        "tune": (
            partial(tune, history, folder / "run", policy="pretrained", store=False),
            ["tune", history, "--out", "other", "--policy", "pretrained"],
        ),
        "sweep": (
            lambda: sweep([Objective(history, store=False, **lattice)]),
            ["sweep", history, "--out", "swept", *lattice_options],
        ),
        "compare": (None, ["compare", history, "--out", "compared", "--budget", 8, *lattice_options]),
    }


def envs() -> None:
    """Time each env on a small fleet and a large one."""
    rows = []
    for label, whole in unseen_fleets().items():
        Objective(whole.select(range(8)), store=False)(10, 5)  # This loads the kernels.
        for name, data in {"RULTuning-v0": {"data": whole}, "RULTuningFleets-v0": {"fleets": [whole]}}.items():
            start = time.perf_counter()
            env = gym.make(name, store=False, **data)
            env.reset(options={"untuned": True})
            first = time.perf_counter() - start
            new_l, new_m = (seconds(partial(env.step, action)) for action in ([-0.4, 0], [0, -0.5]))
            known = 1 / seconds(partial(env.step, np.zeros(2, np.float32)), repeats=1000)
            rows.append([f"`{name}`", label, f"{first:.2f}", f"{new_l:.2f}", f"{new_m:.2f}", f"{known:,.0f}"])
    head = ["Env", "Fleet", "`make` and first `reset`", "A new L", "A new M", "Known steps a second"]
    publish("speed.md", "envs", head, rows)


def main_job() -> None:
    """Time `rul tune` with its defaults."""
    rows = []
    for name in ("simulated", "FD001", "FD004"):
        with tempfile.TemporaryDirectory() as folder:
            duration, peak = command(Path(folder), "tune", name, "--out", ".")
            result = json.loads(Path(folder, "result.json").read_text())
        error = f"{result['test_rmse']:.2f}" if "test_rmse" in result else "no test set"
        point = f"({result['window']}, {result['n_neighbors']})"
        rows.append([name, f"{duration:.0f}", f"{peak:.1f}", result["evaluations"], point, error])
        publish("speed.md", "main job", ["`rul tune`", "Seconds", "GB", "Evaluations", "(L, M)", "Test RMSE"], rows)


def reading() -> None:
    """Time `load_fleet` beside `pandas.read_csv`, which only parses, on files of about 600,000 rows."""
    wide = simulate_fleet(3000, life=200, sensors=18).to_frame()
    narrow = wide[["unit", "time", "sensor1", "sensor2", "sensor3"]]
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(narrow["time"], "h")
    number = narrow["unit"].astype(int)
    plant = narrow.assign(unit="P-" + narrow["unit"], time=dates, model=np.array(["AX200", "BX500"])[number % 2])
    with_word = wide["sensor1"].round(3).astype(str).mask(wide.index == 5000, "ERR")
    tables = {
        "21 sensors": (wide, {}),
        "The same, with semicolons and decimal commas": (wide, {"sep": ";", "decimal": ","}),
        "The same, with its rows shuffled": (wide.sample(frac=1, random_state=0), {}),
        "The same, with a stray word among its numbers": (wide.assign(sensor1=with_word), {}),
        "3 sensors": (narrow, {}),
        "3 sensors, dates and an attribute, in order of time": (plant.sort_values("time"), {}),
        "Time, tag and value": (plant.drop(columns="model")[:200_000].melt(["unit", "time"], var_name="tag"), {}),
    }
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "a.csv")
        for label, (table, dialect) in tables.items():
            table.to_csv(path, index=False, float_format="%.6g", **dialect)
            calls = partial(pd.read_csv, path, **dialect), partial(load_fleet, path)
            rows.append([label, *_beside_pandas(calls, path)])

        files = Path(folder, "units")
        files.mkdir()
        for unit, history in narrow.groupby("unit"):
            history.drop(columns="unit").to_csv(files / f"{unit}.csv", index=False, float_format="%.6g")
        calls = lambda: pd.concat(map(pd.read_csv, files.iterdir())), partial(load_fleet, files)
        rows.append(["3 sensors, in 3,000 files", *_beside_pandas(calls, files)])
    publish("speed.md", "reading", ["File", "`pandas.read_csv`", "`load_fleet`", "Ratio", "`rul inspect`"], rows)


def _beside_pandas(calls: tuple[Callable[[], object], Callable[[], object]], path: Path) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # Both warn of the stray word.
        theirs, ours = np.median([[seconds(call, 1) for call in calls] for _ in range(9)], axis=0)
    inspect, _ = command(path.parent, "inspect", path)
    return [f"{theirs:.2f}", f"{ours:.2f}", f"**{ours / theirs:.1f}×**", f"{inspect:.1f}"]


def scaling() -> None:
    """Measure time and memory as a fleet gets more units, or longer lives."""
    rows = []
    for units, life in ((300, 200), (3000, 200), (30, 2000), (30, 20_000)):
        whole = simulate_fleet(units, life=life, sensors=18)
        with tempfile.TemporaryDirectory() as name:
            whole.to_frame().to_csv(Path(name, "a.csv"), index=False, float_format="%.6g")
            lines = ["inspect", "a.csv"], ["fit", "a.csv", "--out", "m", "--batches", 20], ["predict", "m", "a.csv"]
            cells = ["{:.1f} s, {:.1f} GB".format(*command(Path(name), *line)) for line in lines]
        rows.append([f"{units:,}", f"{life:,}", f"{len(whole.time):,}", *cells])
    publish("speed.md", "scaling", ["Units", "Life", "Rows", "`inspect`", "`fit --batches 20`", "`predict`"], rows)


if __name__ == "__main__":
    main(main_job, jobs, envs, release, reading, scaling)
