"""Evaluating whole lattices, on local processes or on a Ray cluster."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

import pandas as pd
from joblib import Parallel, cpu_count, delayed
from tqdm import tqdm

from rul_env import Evaluation, Landscape, Objective
from rul_predictors import InputError
from rul_predictors.fleets import Point
from rul_predictors.support import check_whole

_RAY_RETRIES = 3


class _Job(NamedTuple):
    """Points of one objective that share an L, and so share their search for neighbours."""

    objective_number: int
    points: list[Point]


class _Result(NamedTuple):
    objective_number: int
    evaluations: dict[Point, Evaluation]


def sweep(
    objectives: Sequence[Objective], *, workers: int | None = None, ray: str | None = None, progress: bool = False
) -> pd.DataFrame:
    """Evaluate every lattice point that is not yet known, so that every later env step is a look-up.

    Args:
        objectives: The objectives, such as one for each fleet and training seed.
        workers: The number of local processes. The default is one for each core, or one in all with a GPU.
        ray: The address of a Ray cluster to use in their place, such as "auto".
        progress: Whether to show a progress bar on standard error.

    Returns:
        One row for each point of each objective: the `fleet`, the training `seed`, the columns of the env's `info`
        after a reset, and the validation `rmse`, in the fleet's unit of time.

    Example:
        >>> from rul_predictors import simulate_fleet
        >>> objective = Objective(simulate_fleet(12, life=60), windows=[10, 30], neighbors=[20])
        >>> table = sweep([objective], workers=1)
        >>> table[["window", "n_neighbors"]].to_numpy().tolist()
        [[10, 20], [30, 20]]
    """
    if workers is not None:
        workers = check_whole("workers", workers, least=1)
    jobs = _jobs_left(objectives)
    if jobs:
        total = sum(len(objective.lattice.points) for objective in objectives)
        done = total - sum(len(job.points) for job in jobs)
        results = _run_on_ray(objectives, jobs, ray) if ray else _run_locally(objectives, jobs, workers)
        with tqdm(total=total, initial=done, desc="Sweeping", unit="point", disable=not progress) as bar:
            for result in results:
                # A worker on another machine cannot write to our store, so we keep its results here.
                for point, evaluation in result.evaluations.items():
                    objectives[result.objective_number].remember(point, evaluation)
                bar.update(len(result.evaluations))
    return pd.concat([_table(objective) for objective in objectives], ignore_index=True)


def _jobs_left(objectives: Sequence[Objective]) -> list[_Job]:
    jobs = []
    for number, objective in enumerate(objectives):
        known = objective.recall()
        for window in objective.lattice.windows:
            points = [(window, n_neighbors) for n_neighbors in objective.lattice.neighbors]
            unknown = [point for point in points if point not in known]
            if unknown:
                jobs.append(_Job(number, unknown))
    return jobs


def _table(objective: Objective) -> pd.DataFrame:
    landscape = Landscape(objective, objective.untuned)
    rows = []
    for point in objective.lattice.points:
        scored = landscape.score(point)
        rmse = scored.evaluation.mse**0.5
        rows.append({"fleet": objective.fleet.name, "seed": objective.training_seed, **scored.info, "rmse": rmse})
    return pd.DataFrame(rows)


# A worker gets a new copy of the objective with each job. It keeps its last one here, by key, so that the next job need
# not fit the scaling and the sensor weights again.
_last_objective: dict[str, Objective] = {}


def _run_job(objective: Objective, job: _Job) -> _Result:
    if objective.storable:
        if objective.key in _last_objective:
            objective.validator = _last_objective[objective.key].validator
        _last_objective.clear()
        _last_objective[objective.key] = objective
    evaluations = {point: objective(*point) for point in job.points}
    return _Result(job.objective_number, evaluations)


def _run_locally(objectives: Sequence[Objective], jobs: list[_Job], workers: int | None) -> Iterator[_Result]:
    if workers is None:
        on_gpu = any(objective.device.type == "cuda" for objective in objectives)
        workers = 1 if on_gpu else cpu_count()
    pool = Parallel(min(workers, len(jobs)), return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        yield from pool(delayed(_run_job)(objectives[job.objective_number], job) for job in jobs)
    finally:
        _last_objective.clear()  # With one worker, the jobs ran in this process.


def _run_on_ray(objectives: Sequence[Objective], jobs: list[_Job], address: str) -> Iterator[_Result]:
    if not find_spec("ray"):
        raise InputError("a sweep on Ray needs the extra: pip install '.[ray]' in the rul-env checkout")
    import ray

    already_connected = ray.is_initialized()
    if not already_connected:
        ray.init(address)
    try:
        references = [ray.put(objective) for objective in objectives]
        remote_job = ray.remote(_run_job)
        pending = []
        for job in jobs:
            gpus = 1 if objectives[job.objective_number].device.type == "cuda" else 0
            task = remote_job.options(max_retries=_RAY_RETRIES, num_gpus=gpus)
            pending.append(task.remote(references[job.objective_number], job))
        while pending:
            (finished,), pending = ray.wait(pending)
            yield ray.get(finished)
    finally:
        if not already_connected:
            ray.shutdown()
