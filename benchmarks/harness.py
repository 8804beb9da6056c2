"""What the benchmarks share: the real fleets, results that survive a restart, and the tables in the docs."""

import hashlib
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed
from rul_predictors import PRESETS, Fleet, load_fleet
from rul_predictors.files import cache_dir, write_atomically

DOCS = Path(__file__).parents[1] / "docs"
CMAPSS = ["FD001", "FD002", "FD003", "FD004"]
REAL = [*CMAPSS, "batteries", "filters"]
_OTHERS = {
    "batteries": ("battery-xjtu", None),
    "filters": ("filter-phme20", "`Upstream_Pressure(psi)` - `Downstream_Pressure(psi)` > 20"),
    "cracks": ("crack-virkler/VirklerData.csv", "V3 > 30"),
}


def shared() -> Path:
    if "RUL_SHARED_DIR" not in os.environ:
        sys.exit("Set RUL_SHARED_DIR to the folder with data/ and baselines/; see docs/development.md")
    return Path(os.environ["RUL_SHARED_DIR"])


@cache
def fleet(name: str) -> Fleet:
    if name not in _OTHERS:
        return load_fleet(name)
    path, failure = _OTHERS[name]
    return load_fleet(shared() / "data" / path, failure=failure)


@cache
def baseline() -> ModuleType:
    spec = importlib.util.spec_from_file_location("boosted_trees", shared() / "baselines" / "boosted_trees.py")
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def fold_of(whole: Fleet, fold: int, folds: int = 5) -> tuple[Fleet, Fleet]:
    """The baseline's protocol: unit i is held out in fold i mod 5, and cut at 30%, 40% ... 90% of its life."""
    held_out = np.arange(len(whole)) % folds == fold
    return whole.select(np.flatnonzero(~held_out)), whole.select(np.flatnonzero(held_out)).cut_short()


def _remembered(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    key = hashlib.sha256(repr((PRESETS, arguments)).encode()).hexdigest()[:16]
    path = cache_dir() / "benchmarks" / f"{function.__name__}-{key}.json"
    if not path.exists():
        start = time.perf_counter()
        write_atomically(path, json.dumps(function(*arguments), default=lambda array: array.tolist()))
        print(function.__name__, *arguments, f"{time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def run(
    function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]], parallel: bool = True
) -> dict[tuple[Any, ...], Any]:
    """Each job's result, one process to a core. Finished jobs are kept under `RUL_CACHE_DIR`, and not run again."""
    jobs = list(jobs)
    results = Parallel(cpu_count() if parallel else 1, batch_size=1)(
        delayed(_remembered)(function, job) for job in jobs
    )
    return dict(zip(jobs, results, strict=True))


def spread(values: Sequence[float], digits: int = 2) -> str:
    mean = f"{np.mean(values):,.{digits}f}"
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else mean


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """The median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def publish(page: str, name: str, head: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and write it between `<!-- name -->` and `<!-- end -->` in a page of the docs."""
    table = "\n".join("| " + " | ".join(map(str, row)) + " |" for row in (head, ["---"] * len(head), *rows))
    print(f"\n{table}\n", flush=True)
    path = DOCS / page
    before, marker, rest = path.read_text("utf-8").partition(f"<!-- {name} -->\n")
    if not marker:
        sys.exit(f"{path} has no place for the table {name!r}")
    write_atomically(path, f"{before}{marker}{table}\n{rest[rest.index('<!-- end -->') :]}")


def main(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        sys.exit(f"unknown part {min(unknown)!r}; choose from {', '.join(by_name)}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
