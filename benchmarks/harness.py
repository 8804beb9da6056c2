"""What the benchmarks share: results that survive a restart, timing, and the tables in the docs."""

import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed

from rul_predictors import PRESETS
from rul_predictors.support import cache_dir, write_atomically

DOCS = Path(__file__).parents[1] / "docs"

Job = tuple[Any, ...]  # The arguments of one call.


def run(function: Callable[..., Any], jobs: Iterable[Job], parallel: bool = True) -> dict[Job, Any]:
    """Call a function for each job, with one process on each core, and return the results by job.

    Each result is kept as JSON under `RUL_CACHE_DIR`, and a job that has one is not run again.
    """
    jobs = list(jobs)
    pool = Parallel(cpu_count() if parallel else 1, batch_size=1)
    results = pool(delayed(_remembered)(function, job) for job in jobs)
    return dict(zip(jobs, results, strict=True))


def _remembered(function: Callable[..., Any], job: Job) -> Any:
    key = hashlib.sha256(repr((PRESETS, job)).encode()).hexdigest()[:16]
    path = cache_dir() / "benchmarks" / f"{function.__name__}-{key}.json"
    if not path.exists():
        start = time.perf_counter()
        result = function(*job)
        write_atomically(path, json.dumps(result, default=lambda array: array.tolist()))
        print(function.__name__, *job, f"{time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
    return json.loads(path.read_text())


def seconds(action: Callable[[], object], repeats: int = 3) -> float:
    """Return the median time of a call."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def spread(values: Sequence[float], digits: int = 2) -> str:
    """Format the mean of some values, ± their standard deviation if there are several."""
    mean = f"{np.mean(values):,.{digits}f}"
    if len(values) == 1:
        return mean
    return f"{mean} ± {np.std(values, ddof=1):.{digits}f}"


def publish(page: str, name: str, head: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a table, and write it between `<!-- name -->` and `<!-- end -->` in a page of the docs."""
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in (head, ["---"] * len(head), *rows)]
    table = "\n".join(lines)
    print(f"\n{table}\n", flush=True)

    path = DOCS / page
    before, opening, rest = path.read_text("utf-8").partition(f"<!-- {name} -->\n")
    if not opening:
        sys.exit(f"{path} has no place for the table {name!r}")
    _, closing, after = rest.partition("<!-- end -->")
    write_atomically(path, f"{before}{opening}{table}\n{closing}{after}")


def main(*parts: Callable[[], None]) -> None:
    """Run the parts that the command line names, or all of them."""
    by_name = {part.__name__: part for part in parts}
    names = sys.argv[1:] or list(by_name)
    for name in names:
        if name not in by_name:
            sys.exit(f"unknown part {name!r}; choose from {', '.join(by_name)}")
    for name in names:
        by_name[name]()
