"""Evaluate whole lattices, on local processes or on a Ray cluster."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import pandas as pd
from joblib import Parallel, cpu_count, delayed
from rul_predictors.errors import InputError
from rul_predictors.settings import check_whole
from tqdm import tqdm

from rul_env.env import RULTuningEnv
from rul_env.evaluation import Evaluation, Point
from rul_env.objective import Objective

Job = tuple[int, list[Point]]  # an objective's place in the list, and points that share one L
Done = tuple[int, dict[Point, Evaluation]]

_warm: dict[str, Objective] = {}  # a worker keeps its last objective, with the scaling and sensor weights


def _work(objective: Objective, job: Job) -> Done:
    if objective.storable:
        previous = _warm.pop(objective.key, None)
        _warm.clear()
        _warm[objective.key] = objective
        if previous:
            objective.trial = previous.trial
    return job[0], {point: objective(*point) for point in job[1]}


def _locally(objectives: Sequence[Objective], jobs: list[Job], workers: int | None) -> Iterator[Done]:
    on_gpu = any(objective.device.type == "cuda" for objective in objectives)
    workers = min(workers or (1 if on_gpu else cpu_count()), len(jobs))
    try:
        yield from Parallel(workers, return_as="generator_unordered", batch_size=1, max_nbytes=None)(
            delayed(_work)(objectives[job[0]], job) for job in jobs
        )
    finally:
        _warm.clear()


def _on_ray(objectives: Sequence[Objective], jobs: list[Job], address: str) -> Iterator[Done]:
    if not find_spec("ray"):
        raise InputError("a sweep on Ray needs the extra: pip install '.[ray]' in the rul-env checkout")
    import ray

    ours = not ray.is_initialized()
    if ours:
        ray.init(address)
    try:
        shared, work = [ray.put(objective) for objective in objectives], ray.remote(_work)
        gpus = [int(objective.device.type == "cuda") for objective in objectives]
        pending = [work.options(max_retries=3, num_gpus=gpus[job[0]]).remote(shared[job[0]], job) for job in jobs]
        while pending:
            (finished,), pending = ray.wait(pending)
            yield ray.get(finished)
    finally:
        if ours:
            ray.shutdown()


def sweep(
    objectives: Sequence[Objective], *, workers: int | None = None, ray: str | None = None, progress: bool = False
) -> pd.DataFrame:
    """Evaluate every lattice point that is not yet known, and return a row for each point of each objective.

    `workers` local processes do it (one for each core by default), or the Ray cluster at the address `ray`.
    """
    workers = None if workers is None else check_whole("workers", workers, 1)
    jobs: list[Job] = []
    for n, objective in enumerate(objectives):
        known, lattice = objective.recall(), objective.lattice
        rows = ([(window, m) for m in lattice.neighbors if (window, m) not in known] for window in lattice.windows)
        jobs += [(n, points) for points in rows if points]
    total, missing = sum(len(o.lattice.points) for o in objectives), sum(len(points) for _, points in jobs)
    if jobs:
        with tqdm(total=total, initial=total - missing, desc="Sweeping", unit="point", disable=not progress) as bar:
            for n, found in _on_ray(objectives, jobs, ray) if ray else _locally(objectives, jobs, workers):
                for point, evaluation in found.items():  # a worker on another machine has no store of ours
                    objectives[n].remember(point, evaluation)
                bar.update(len(found))
    return pd.concat(map(_landscape, objectives), ignore_index=True)


def _landscape(objective: Objective) -> pd.DataFrame:
    visits = map(RULTuningEnv(objective=objective).visit, objective.lattice.points)
    head = {"fleet": objective.fleet.name, "seed": objective.seeds[0]}
    return pd.DataFrame(head | v.info | {"rmse": v.info["mse"] ** 0.5} for v in visits)
