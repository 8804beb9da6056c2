"""A sweep's pieces of work, and what a worker does with one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from joblib import Parallel, cpu_count, delayed

from rul_env import Evaluation, Objective
from rul_predictors.fleets import Point

_MOST_POINTS_IN_THREADS = 64  # Processes take seconds to start, so this process's threads finish a short sweep sooner.


class Job(NamedTuple):
    """Points of one objective that share an L. They share their search for neighbours, and train side by side.

    Attributes:
        objective_number: The objective's position in the sweep.
        window: L.
        neighbor_counts: The values of M.
    """

    objective_number: int
    window: int
    neighbor_counts: list[int]


class Result(NamedTuple):
    """A finished job.

    Attributes:
        objective_number: As in the job.
        evaluations: By (L, M).
        key: The objective's `key` on the worker.
        kind_of_device: "cpu" or "cuda", as the worker used.
    """

    objective_number: int
    evaluations: dict[Point, Evaluation]
    key: str
    kind_of_device: str


# A worker gets a new copy of the objective with each job. It keeps its last one here, by key, so that the next job need
# not fit the scaling and the sensor weights again.
_last_objective: dict[str, Objective] = {}


def run_job(objective: Objective, job: Job) -> Result:
    """Evaluate a job's points in this process.

    Args:
        objective: The job's objective.
        job: The job.

    Returns:
        The result.
    """
    if objective.storable:
        objective = _last_objective.get(objective.key, objective)
        _last_objective.clear()
        _last_objective[objective.key] = objective
    objective.evaluate_together(job.window, job.neighbor_counts)
    evaluations = {(job.window, count): objective(job.window, count) for count in job.neighbor_counts}
    return Result(job.objective_number, evaluations, objective.key, objective.device.type)


def run_locally(objectives: Sequence[Objective], jobs: list[Job], workers: int | None) -> Iterator[Result]:
    """Run jobs on this machine.

    Args:
        objectives: The sweep's objectives.
        jobs: The jobs.
        workers: The number of processes. None gives one for each core, or just this one for a GPU or a short sweep.

    Yields:
        The results, as they arrive.
    """
    if workers is None:
        on_gpu = any(objective.device.type == "cuda" for objective in objectives)
        is_short = sum(len(job.neighbor_counts) for job in jobs) <= _MOST_POINTS_IN_THREADS
        workers = 1 if on_gpu or is_short else cpu_count()
    pool = Parallel(min(workers, len(jobs)), return_as="generator_unordered", batch_size=1, max_nbytes=None)
    try:
        yield from pool(delayed(run_job)(objectives[job.objective_number], job) for job in jobs)
    finally:
        _last_objective.clear()  # With one worker, the jobs ran in this process.
