"""When a function is compiled, and where its code is kept. Importing this module does not load numba."""

import os
from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, cast

from rul_predictors.support.files import cache_dir, can_write

_MAX_PLAIN_STEPS = 100_000  # Python takes about a tenth of a second over these. Loading numba takes five times that.


def compile_cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a function on first use, and keep its code on disk.

    The code goes beside the source. In a read-only install it goes to `cache_dir`, and failing that it is not kept.

    Args:
        function: It runs on one thread and releases the GIL.
        **options: Further options of `numba.njit`.

    Returns:
        What to call in its place.
    """
    from numba import njit
    from numba.core import config

    numba_settings = vars(config)
    users_folder = numba_settings["CACHE_DIR"]
    beside_source = Path(function.__code__.co_filename).with_name("__pycache__")
    has_folder = can_write(beside_source) or (bool(users_folder) and can_write(Path(users_folder)))
    try:
        if not has_folder:
            numba_settings["CACHE_DIR"] = str(cache_dir() / "kernels")
            has_folder = can_write(cache_dir() / "kernels")
        return cast(Function, njit(nogil=True, cache=has_folder, **options)(function))
    finally:
        numba_settings["CACHE_DIR"] = users_folder


def give_triton_a_folder() -> None:
    """Send Triton's compiled code to `cache_dir`, unless it has a folder of its own. It cannot run without one."""
    usual = Path(os.environ.get("TRITON_HOME") or os.path.expanduser("~"), ".triton")  # noqa: PTH111 (it never raises)
    if not (usual.is_absolute() and can_write(usual)):
        os.environ.setdefault("TRITON_CACHE_DIR", str(cache_dir() / "triton"))


def compiled_when_busy[**Arguments, Result](
    count_steps: Callable[..., int],
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Make a decorator that runs a function as plain Python, until it has had enough work to be worth compiling.

    A prediction for a few units then never loads numba. The function must give the very same result either way. Both
    ways check the bounds of arrays, which may come from a model file.

    Args:
        count_steps: Given the function's arguments, says about how often its innermost loop will run.

    Returns:
        The decorator.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        compiled = cache(lambda: compile_cached(function, boundscheck=True))
        steps_so_far = 0

        @wraps(function)
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            nonlocal steps_so_far
            steps_so_far += count_steps(*args, **kwargs)
            chosen = function if steps_so_far <= _MAX_PLAIN_STEPS else compiled()
            return chosen(*args, **kwargs)

        return call

    return decorate
