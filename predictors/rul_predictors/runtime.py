"""Devices, threads and random state: using them without disturbing the caller's."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

from rul_predictors.errors import InputError

A = TypeVar("A")
B = TypeVar("B")
_BUDGET: ContextVar[int | None] = ContextVar("threads", default=None)


def find_device(name: str) -> torch.device:
    """`auto` takes CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if name != "cpu" and not (kind == "cuda" and (number or "0").isdigit()):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N; got {name!r}")
    if kind == "cuda" and int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"device {name!r} was asked for, but torch finds no such CUDA device; use 'auto' or 'cpu'")
    return torch.device(name)


def threads() -> int:
    """The caller's torch thread count. A worker process takes one: its siblings have the other cores."""
    return _BUDGET.get() or (1 if multiprocessing.parent_process() else torch.get_num_threads())


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before, token = torch.get_num_threads(), _BUDGET.set(threads())
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        _BUDGET.reset(token)


@contextmanager
def isolated() -> Iterator[None]:
    """Run as if the caller had no `no_grad` or `inference_mode` open, with torch's own thread pool off.

    That pool hangs in a forked child, and makes sums depend on the core count. `in_threads` takes its place.
    """
    with torch.inference_mode(False), torch.enable_grad(), torch_threads(1):
        yield


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators, and put them back afterwards."""
    on_gpu = [device] if device is not None and device.type == "cuda" else []
    with torch.random.fork_rng(on_gpu):
        torch.default_generator.manual_seed(seed)
        for gpu in on_gpu:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def in_threads(function: Callable[[A], B], items: Iterable[A], parallel: bool = True) -> list[B]:
    """`map` over a pool that lives for this call alone, so that no thread is left at a fork."""
    items = list(items)
    workers = min(threads(), len(items)) if parallel else 1
    if workers <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(workers, initializer=_BUDGET.set, initargs=(1,))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def chunks(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
