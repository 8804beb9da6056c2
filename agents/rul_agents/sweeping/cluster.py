"""Running a sweep's jobs on a Ray cluster. Importing this module needs Ray."""

import os
import socket
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError

from rul_agents.sweeping.jobs import Job, Result, run_job
from rul_env import Objective
from rul_predictors import InputError

_WORKERS_A_GPU = 4  # One leaves the GPU idle while it prepares its next networks.
_MOST_DEATHS = 3  # Of workers on one job, or of workers as they start.
_CONNECTION_TIMEOUT = 15  # seconds
_PATIENCE = 300  # The seconds to wait for a worker while no job is running. A new node can take minutes.


class _Worker:
    """A Ray actor. It keeps its share of a GPU for the whole sweep, so CUDA starts only once in it."""

    def start(self) -> None:
        """Return once the cluster has found room for this worker."""

    def run(self, objective: Objective, job: Job) -> Result:
        return run_job(objective, job)


def run_on_ray(objectives: Sequence[Objective], jobs: list[Job], address: str) -> Iterator[Result]:
    """Run jobs on a cluster's own devices. Under `device="auto"`, those are its GPUs if it has any.

    Args:
        objectives: The sweep's objectives.
        jobs: The jobs.
        address: The cluster's. It is passed over if this process has already joined one.

    Yields:
        The results, as they arrive.

    Raises:
        InputError: If the cluster does not answer, lacks a GPU that was asked for, has no room for a worker, or its
            workers keep dying.
    """
    already_connected = ray.is_initialized()
    if not already_connected:
        _check_reachable(os.environ.get("RAY_ADDRESS", address) if address == "auto" else address)
        try:
            ray.init(address)
        except (RuntimeError, ValueError) as error:  # The address is not one that Ray can read.
            raise InputError(f"Ray could not join {address!r}: {' '.join(str(error).split())}") from error
    try:
        has_gpu = ray.cluster_resources().get("GPU", 0) > 0
        placed = [_for_cluster(objective, has_gpu) for objective in objectives]
        references = [ray.put(objective) for objective in placed]
        for on_gpu in (True, False):
            own_jobs = [job for job in jobs if (placed[job.objective_number].device_name != "cpu") == on_gpu]
            yield from _Crew(references, own_jobs, on_gpu).work()
    finally:
        if not already_connected:
            ray.shutdown()


def _check_reachable(address: str) -> None:
    """Refuse a host and port at which nothing answers. Ray itself would keep trying for a quarter of an hour."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not port.isdigit():
        return
    if host in ("localhost", "127.0.0.1") and not address.startswith("ray://"):
        host = ray.util.get_node_ip_address()  # Ray takes it to mean this.
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECTION_TIMEOUT).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address} ({error})") from None


def _for_cluster(objective: Objective, has_gpu: bool) -> Objective:
    kind = objective.device_name.partition(":")[0]  # Ray numbers each worker's GPU 0.
    if kind == "cuda" and not has_gpu:
        raise InputError("device 'cuda' was asked for, but the Ray cluster has no GPU; use 'auto' or 'cpu'")
    return objective.on_device(kind if has_gpu else "cpu")


class _Crew:
    """Workers that take jobs in turn. Only one that has started is given a job, so no job waits on a full cluster."""

    def __init__(self, references: list[Any], jobs: list[Job], on_gpu: bool) -> None:
        self._references = references
        self._waiting = deque(jobs)
        self._on_gpu = on_gpu
        self._calls: dict[Any, tuple[Any, Job | None]] = {}  # Each worker and its job, or None while it is starting.
        self._deaths: Counter[str] = Counter()

    def work(self) -> Iterator[Result]:
        resources = ray.cluster_resources()
        room = resources.get("GPU", 0) * _WORKERS_A_GPU if self._on_gpu else resources.get("CPU", 0)
        try:
            for _ in range(min(len(self._waiting), max(1, int(room)))):
                self._add_worker()
            while self._waiting or self._is_busy():
                if result := self._attend_to(self._next_finished_call()):
                    yield result
        finally:
            for worker, _ in self._calls.values():
                ray.kill(worker)

    def _add_worker(self) -> None:
        share_of_gpu = 1 / _WORKERS_A_GPU if self._on_gpu else 0
        worker: Any = ray.remote(_Worker).options(num_cpus=1, num_gpus=share_of_gpu).remote()
        self._calls[worker.start.remote()] = worker, None

    def _is_busy(self) -> bool:
        return any(job is not None for _, job in self._calls.values())

    def _next_finished_call(self) -> Any:
        finished, _ = ray.wait(list(self._calls), timeout=None if self._is_busy() else _PATIENCE)
        if not finished:
            needed = "a free CPU and a share of a GPU" if self._on_gpu else "a free CPU"
            raise InputError(
                f"no node of the Ray cluster had {needed} within {_PATIENCE} seconds; the sweep resumes when run again"
            )
        return finished[0]

    def _attend_to(self, call: Any) -> Result | None:
        """Take a call's result, and give its worker the next job. A worker that died is replaced."""
        worker, job = self._calls.pop(call)
        try:
            result = ray.get(call)
        except RayTaskError as error:
            raise error.cause from error
        except RayActorError as error:
            self._deaths[repr(job)] += 1
            if self._deaths[repr(job)] > _MOST_DEATHS:
                raise InputError(f"the Ray cluster's workers keep dying: {' '.join(str(error).split())}") from error
            if job is not None:
                self._waiting.append(job)
            self._add_worker()
            return None
        if self._waiting:
            job = self._waiting.popleft()
            self._calls[worker.run.remote(self._references[job.objective_number], job)] = worker, job
        return result
