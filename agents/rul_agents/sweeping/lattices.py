"""`sweep`: finding the points that are left, gathering their results, and the table of them all."""

import warnings
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

import pandas as pd
from tqdm import tqdm

from rul_agents.sweeping.jobs import Job, Result, run_locally
from rul_env import Landscape, Objective
from rul_predictors import InputError
from rul_predictors.support import cache_dir, check_whole


def sweep(
    objectives: Sequence[Objective],
    *,
    workers: int | None = None,
    ray: str | None = None,
    ray_device: str | None = None,
    progress: bool = False,
) -> pd.DataFrame:
    """Evaluate every lattice point that is not yet known, so that every later env step is a look-up.

    Args:
        objectives: The objectives, such as one for each fleet and training seed.
        workers: The number of local processes. The default is one for each core, or one for a GPU or a short sweep.
        ray: The address of a Ray cluster to use in their place, such as "auto". Each objective's `device` then
            means the cluster's devices, so its default takes the cluster's GPUs if there are any.
        ray_device: Replaces that `device`. With "cuda", a machine that has no GPU can insist on the cluster's.
        progress: Whether to show a progress bar on standard error.

    Returns:
        One row for each point of each objective: the `fleet`, the training `seed`, the columns of the env's `info`
        after a reset, and the validation `rmse`, in the fleet's unit of time.

    Raises:
        InputError: If the cluster does not answer, lacks a GPU that was asked for, has no room for a worker, or its
            workers keep dying.

    Example:
        >>> from rul_predictors import simulate_fleet
        >>> objective = Objective(simulate_fleet(12, life=60), windows=[10, 30], neighbors=[20])
        >>> table = sweep([objective], workers=1)
        >>> table[["window", "n_neighbors"]].to_numpy().tolist()
        [[10, 20], [30, 20]]
    """
    objectives = list(objectives)
    if workers is not None:
        workers = check_whole("workers", workers, least=1)
    if not objectives:
        raise InputError("a sweep needs at least one objective")
    jobs = _jobs_left(objectives)
    if jobs:
        if any(objective.store_is_read_only for objective in objectives):
            message = f"{cache_dir()} cannot be written to, so this sweep is not stored; set RUL_CACHE_DIR to keep it"
            warnings.warn(message, stacklevel=2)
        total = sum(len(objective.lattice.points) for objective in objectives)
        done = total - sum(len(job.neighbor_counts) for job in jobs)
        results = _run_on_ray(objectives, jobs, ray, ray_device) if ray else run_locally(objectives, jobs, workers)
        with tqdm(total=total, initial=done, desc="Sweeping", unit="point", disable=not progress) as bar:
            for result in results:
                # A worker on another machine cannot write to our store, so we keep its results here.
                objectives[result.objective_number].adopt(result.evaluations, result.key, result.kind_of_device)
                bar.update(len(result.evaluations))
    return pd.concat([_table(objective) for objective in objectives], ignore_index=True)


def _jobs_left(objectives: Sequence[Objective]) -> list[Job]:
    jobs = []
    for number, objective in enumerate(objectives):
        known = objective.recall()
        for window in objective.lattice.windows:
            unknown = [count for count in objective.lattice.neighbors if (window, count) not in known]
            if unknown:
                jobs.append(Job(number, window, unknown))
    return jobs


def _table(objective: Objective) -> pd.DataFrame:
    landscape = Landscape(objective, objective.untuned)
    rows = []
    for point in objective.lattice.points:
        scored = landscape.score(point)
        rmse = scored.evaluation.mse**0.5
        rows.append({"fleet": objective.fleet.name, "seed": objective.training_seed, **scored.info, "rmse": rmse})
    return pd.DataFrame(rows)


def _run_on_ray(objectives: Sequence[Objective], jobs: list[Job], address: str, device: str | None) -> Iterator[Result]:
    if not find_spec("ray"):
        raise InputError("Ray needs the extra: pip install '.[ray]' in the rul-env checkout, on Python 3.14 or older")
    from rul_agents.sweeping.cluster import run_on_ray

    return run_on_ray([objective.on_device(device or objective.device_name) for objective in objectives], jobs, address)
