"""Both papers' own settings, beside their published figures. `accuracy.py` runs this."""

import time
from dataclasses import replace

import numpy as np
import torch
from fleets import CMAPSS, fleet
from harness import publish, run, spread

from rul_predictors import PRESETS, RULPredictor

PUBLISHED = {  # RMSE on FD001 to FD004, and the summed Score
    "hybrid-paper": ([12.48, 19.45, 14.92, 22.97], "6,214"),
    "dual-attention": ([13.03, 15.41, 12.21, 16.43], "2,231"),
    "dual-attention-no-cam": ([15.81, 17.37, 14.48, 21.79], ""),
    "dual-attention-no-sam": ([14.18, 16.54, 13.12, 20.51], ""),
}
DUAL_WINDOWS = dict(zip(CMAPSS, (35, 60, 55, 60), strict=True))
CPU_BATCHES = 600  # For the paper-size network. With a GPU it runs its 200 epochs.


def as_published(preset: str, name: str, seed: int) -> dict[str, float]:
    """Fit a paper's preset on one subset, and return its test figures and the fit's `minutes`."""
    recipe, window = PRESETS[preset], DUAL_WINDOWS[name]
    if preset == "hybrid-paper":
        window = 75
        if not torch.cuda.is_available():
            recipe = replace(recipe, epochs=None, batches=CPU_BATCHES)
    start = time.perf_counter()
    predictor = RULPredictor(window, 150, network=recipe, seed=seed).fit(fleet(name), for_units=name)
    return {"minutes": (time.perf_counter() - start) / 60, **predictor.evaluate(name)}


def seeds(preset: str, name: str) -> range:
    """Return the seeds that two cores can run in about ten minutes, or three of each with a GPU."""
    if torch.cuda.is_available():
        return range(3)
    if preset == "hybrid-paper":
        return range(1)
    return range(2 if name == "FD001" else 1 if preset == "dual-attention" else 0)


def papers() -> None:
    """Set our runs of the papers' presets beside their published figures."""
    jobs = [(preset, name, seed) for preset in PUBLISHED for name in CMAPSS[::-1] for seed in seeds(preset, name)]
    # The large network uses all the cores itself.
    found = run(as_published, [job for job in jobs if job[0] == "hybrid-paper"], parallel=False)
    found |= run(as_published, [job for job in jobs if job not in found])
    rows = []
    for preset, (rmse, score) in PUBLISHED.items():
        runs = [[found[preset, name, seed] for seed in seeds(preset, name)] for name in CMAPSS]
        cells = [spread([one["rmse"] for one in subset]) if subset else "not run" for subset in runs]
        total = f"{sum(np.mean([one['score'] for one in subset]) for subset in runs):,.0f}" if all(runs) else ""
        longest = max(one["minutes"] for subset in runs for one in subset)
        rows += [[f"`{preset}`", "published", *rmse, score, ""], ["", "ours", *cells, total, f"{longest:.1f}"]]
    publish("papers.md", "papers", ["Preset", "Source", *CMAPSS, "Score", "Longest fit, in minutes"], rows)
