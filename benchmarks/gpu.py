"""Write the CUDA tables of docs/speed.md: `python benchmarks/gpu.py [PART ...]`. It needs a GPU."""

import sys
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from fleets import CMAPSS, fleet
from harness import main, publish, seconds
from joblib import cpu_count
from plain import eager_torch

from rul_env import Objective
from rul_predictors import Fleet, RULPredictor, simulate_fleet
from rul_predictors.members.training import EarlyStopping


def new_step(whole: Fleet, device: str) -> float:
    """Return the median seconds of a step to a new L."""
    objective = Objective(whole, device=device, store=False)
    objective(*objective.untuned)
    windows = [window for window in objective.lattice.windows if window != objective.untuned[0]][::4]
    return float(np.median([seconds(partial(objective, window, objective.untuned[1]), 1) for window in windows]))


def swept_point(whole: Fleet, device: str) -> float:
    """Return the seconds for each point of a sweep over one L, in this process."""
    objective = Objective(whole, device=device, store=False)
    objective(*objective.untuned)
    counts = objective.lattice.neighbors
    return seconds(partial(objective.evaluate_together, objective.lattice.windows[5], counts), 1) / len(counts)


def fit(whole: Fleet, device: str) -> float:
    """Return the median seconds of a fit."""
    return seconds(partial(RULPredictor(device=device).fit, whole), repeats=3)


def cuda_jobs() -> None:
    """Time each job on the GPU, beside eager torch on that GPU and beside this machine's CPU."""
    jobs: dict[str, Callable[[Fleet, str], float]] = {
        "A new L": new_step,
        "A point of a sweep": swept_point,
        "Fit": fit,
    }
    fleets = {"20 units, 2,000 rows": simulate_fleet(20, seed=7, life=100), "FD004": fleet("FD004")}
    rows = []
    for label, whole in fleets.items():
        for name, job in jobs.items():
            on_cpu, ours = job(whole, "cpu"), job(whole, "cuda")
            with eager_torch():
                eager = job(whole, "cuda")
            rows.append([label, name, *(f"{one:.3f}" for one in (on_cpu, eager, ours)), f"**{eager / ours:.1f}×**"])
    head = [
        "Fleet",
        "Job",
        f"CPU, {cpu_count()} cores",
        "Eager torch on the GPU",
        torch.cuda.get_device_name(),
        "Ratio",
    ]
    publish("speed.md", "cuda", head, rows)


def cuda_paper() -> None:
    """Train `hybrid-paper` in full on each subset: until its patience runs out, or for all 200 epochs."""
    rows = []
    for name in CMAPSS:
        predictor = RULPredictor(75, 150, network="hybrid-paper", device="cuda")
        start = time.perf_counter()
        with patch.object(EarlyStopping, "should_stop", autospec=True, side_effect=EarlyStopping.should_stop) as checks:
            predictor.fit(fleet(name), for_units=name)
        duration = time.perf_counter() - start
        figures = predictor.evaluate(name)
        rows.append([name, checks.call_count, f"{duration:.0f}", f"{figures['rmse']:.2f}", f"{figures['score']:,.0f}"])
        publish("speed.md", "cuda paper", ["Subset", "Passes", "Seconds", "Test RMSE", "Score"], rows)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("torch finds no CUDA device")
    main(cuda_jobs, cuda_paper)
