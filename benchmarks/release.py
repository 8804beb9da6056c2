"""Time a fit and predictions beside release 0.1.0, which is taken from git. `interfaces.py` runs this."""

import json
import os
import subprocess
import sys
import tempfile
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


def _times(checkout: Path, folder: Path) -> list[float]:
    env = os.environ | {"PYTHONPATH": os.pathsep.join(str(checkout / part) for part in ("predictors", "agents", ""))}
    run = partial(subprocess.check_output, cwd=folder, env=env, stderr=subprocess.DEVNULL)
    in_python = json.loads(run([sys.executable, "-c", _TIMING]))
    return [*in_python, seconds(partial(run, [sys.executable, "-m", "rul_agents", "predict", "model", "one.csv"]))]


def release() -> None:
    """Alternate between the two releases, and take the medians."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        released = folder / "released"
        released.mkdir()
        archive = subprocess.check_output(["git", "archive", RELEASE, "predictors", "agents", "rul_env"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=released, check=True)
        fleets = {"20 units, 2,000 rows": simulate_fleet(20, seed=7, life=100), "FD004": fleet("FD004")}
        for label, whole in fleets.items():
            whole.to_frame().to_parquet(folder / "history.parquet")
            many = many_units(whole)
            many.to_parquet(folder / "many.parquet")
            many[many["unit"] == 1].to_csv(folder / "one.csv", index=False)
            before, now = np.median([[_times(released, folder), _times(ROOT, folder)] for _ in range(_ROUNDS)], axis=0)
            for job, old, new in zip(_JOBS, before, now, strict=True):
                rows.append([label, job, f"{old:.2f}", f"{new:.2f}", f"**{old / new:.1f}×**"])
    publish("speed.md", "release", ["Fleet", "Job", "0.1.0", "Now", "Ratio"], rows)
