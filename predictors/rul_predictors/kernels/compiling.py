"""When numba compiles a function, and where it keeps the result. Importing this module does not load numba."""

from collections.abc import Callable
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

from rul_predictors.support.files import cache_dir, can_write

Function = TypeVar("Function", bound=Callable[..., Any])
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_MAX_PLAIN_STEPS = 100_000  # Python takes about a tenth of a second over these. Loading numba takes five times that.


def compile_cached(function: Function, **options: Any) -> Function:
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
    if not users_folder and not can_write(Path(function.__code__.co_filename).with_name("__pycache__")):
        numba_settings["CACHE_DIR"] = str(cache_dir() / "kernels")
    try:
        return cast(Function, njit(nogil=True, cache=True, **options)(function))
    except RuntimeError:  # numba found no folder that it can write to.
        return cast(Function, njit(nogil=True, **options)(function))
    finally:
        numba_settings["CACHE_DIR"] = users_folder


def compiled_when_busy(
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
