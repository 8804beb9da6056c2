"""Time several jobs beside release 0.1.0, which is taken from git. `interfaces.py` runs this."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from fleets import fleet, many_units
from harness import publish, seconds

from rul_predictors import simulate_fleet

RELEASE = "0da99c0"
ROOT = Path(__file__).parents[1]
_ROUNDS = 3
_JOBS = ("fit", "predict 10,000", "`rul predict` of one unit")
_TUNING_JOBS = ("a step to a new L", "`rul tune`")

# Both releases run this. The first fit and prediction are not timed, since they compile or load the kernels.
_TIMING = """
import json, time
import pandas as pd
from rul_predictors import Recipe, RULPredictor
history, many = pd.read_parquet("history.parquet"), pd.read_parquet("many.parquet")
RULPredictor(network=Recipe(batches=2, folds=2, trees=2)).fit(history).predict(many.head(100))
start = time.perf_counter()
model = RULPredictor().fit(history)
fitted = time.perf_counter()
model.predict(many)
print(json.dumps([fitted - start, time.perf_counter() - fitted]))
model.save("model", overwrite=True)
"""


# The median time of a step to a new L. The first step prepares the fleet.
_STEP_TIMING = """
import statistics, time
from rul_env import Objective
objective, times = Objective("FD001", store=False), []
for window in (75, *range(30, 120, 10)):
    start = time.perf_counter()
    objective(window, 150)
    times.append(time.perf_counter() - start)
print(statistics.median(times[1:]))
"""


def _python(checkout: Path, folder: Path, *arguments: str) -> bytes:
    """Run Python with a checkout's packages and an empty store, and return what it prints."""
    packages = os.pathsep.join(str(checkout / part) for part in ("predictors", "agents", ""))
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"PYTHONPATH": packages, "RUL_CACHE_DIR": cache}
        return subprocess.check_output([sys.executable, *arguments], cwd=folder, env=env, stderr=subprocess.DEVNULL)


def _times(checkout: Path, folder: Path) -> list[float]:
    run = partial(_python, checkout, folder)
    return [*json.loads(run("-c", _TIMING)), seconds(partial(run, "-m", "rul_agents", "predict", "model", "one.csv"))]


def _tuning_times(checkout: Path, folder: Path) -> list[float]:
    run = partial(_python, checkout, folder)
    step = float(run("-c", _STEP_TIMING))
    with tempfile.TemporaryDirectory() as out:
        return [step, seconds(partial(run, "-m", "rul_agents", "tune", "FD001", "--out", out), repeats=1)]


def release() -> None:
    """Alternate between the two releases, and take the medians."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        released = folder / "released"
        released.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "predictors", "agents", "rul_env"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)

        def compare(label: str, jobs: tuple[str, ...], measure: Callable[[Path, Path], list[float]]) -> None:
            rounds = [[measure(released, folder), measure(ROOT, folder)] for _ in range(_ROUNDS)]
            for job, old, new in zip(jobs, *np.median(rounds, axis=0), strict=True):
                rows.append([label, job, f"{old:.2f}", f"{new:.2f}", f"**{old / new:.1f}×**"])

        fleets = {"20 units, 2,000 rows": simulate_fleet(20, seed=7, life=100), "FD004": fleet("FD004")}
        for label, whole in fleets.items():
            whole.to_frame().to_parquet(folder / "history.parquet")
            many = many_units(whole)
            many.to_parquet(folder / "many.parquet")
            many[many["unit"] == 1].to_csv(folder / "one.csv", index=False)
            compare(label, _JOBS, _times)
        compare("FD001", _TUNING_JOBS, _tuning_times)
    publish("speed.md", "release", ["Fleet", "Job", "0.1.0", "Now", "Ratio"], rows)
