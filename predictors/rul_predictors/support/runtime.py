"""Threads and random state: using them without disturbing the caller's."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from threading import RLock

import torch

from rul_predictors.support.arithmetic import repeatable

# While we have lowered torch's thread count, this remembers how many threads the caller allowed.
_ALLOWED_THREADS: ContextVar[int | None] = ContextVar("allowed threads", default=None)
# All threads share torch's global generators, so only one at a time may have them seeded.
_GENERATORS = RLock()


def allowed_threads() -> int:
    """Count the threads that our work may use.

    Returns:
        The caller's torch thread count, or 1 in a worker process, whose siblings have the other cores.
    """
    if remembered := _ALLOWED_THREADS.get():
        return remembered
    if multiprocessing.parent_process():
        return 1
    return torch.get_num_threads()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count for a `with` block, without changing what `allowed_threads` returns.

    Args:
        count: The threads that torch's own operations use within the block.
    """
    before = torch.get_num_threads()
    token = _ALLOWED_THREADS.set(allowed_threads())
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
        _ALLOWED_THREADS.reset(token)


@contextmanager
def isolated() -> Iterator[None]:
    """Run a `with` block as if the caller had left all of torch's modes alone, and with torch on one thread.

    Torch's own thread pool hangs in a forked child, and makes sums depend on the number of cores. We spread work over
    the cores with `in_threads` instead. Only eager training turns the pool back on, since a large network needs it, and
    in a worker process `allowed_threads` still keeps that to one thread.
    """
    with torch.inference_mode(False), torch.enable_grad(), repeatable(), torch_threads(1):
        yield


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch's global generators for a `with` block, and put them back afterwards.

    Args:
        seed: The seed.
        device: If this is a GPU, its generator is seeded as well as the CPU's.
    """
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _GENERATORS, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], parallel: bool = True
) -> list[Result]:
    """Call a function on each item, spread over the allowed threads.

    The pool lives for this call alone, so that no thread is left when the process forks.

    Args:
        function: What to call. If it calls `in_threads` itself, that inner call starts no further threads.
        items: Its arguments.
        parallel: False makes all the calls in this thread.

    Returns:
        The results, in the order of the items.
    """
    items = list(items)
    workers = min(allowed_threads(), len(items)) if parallel else 1
    if workers <= 1:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(workers, initializer=_ALLOWED_THREADS.set, initargs=(1,))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def call_both[Result, Other](
    first: Callable[[], Result], second: Callable[[], Other], parallel: bool
) -> tuple[Result, Other]:
    """Call two functions, each of which may use all the allowed threads.

    Args:
        first: It is called in this thread.
        second: It is called meanwhile in another.
        parallel: False calls the second after the first, in this thread.

    Returns:
        Both results.
    """
    if not parallel:
        return first(), second()
    with ThreadPoolExecutor(1, initializer=_ALLOWED_THREADS.set, initargs=(allowed_threads(),)) as pool:
        meanwhile = pool.submit(second)
        return first(), meanwhile.result()
