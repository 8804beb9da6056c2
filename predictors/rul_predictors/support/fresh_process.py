"""Objects that live in a new Python process, away from a CUDA that may crash or that a fork has spoilt.

`multiprocessing` would not do. A vector env's workers may not start processes through it, and its "spawn" runs the
user's script a second time.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import IO, Any, cast

import cloudpickle

_A_MONTH = 30 * 24 * 3600  # In seconds. It stands for no limit, and is within what Windows' timers accept.


class FreshProcess:
    """Stands for an object in a new process. Calling a method on this calls it there, and returns or raises the same.

    The process has one thread, and ends when this is dropped. If it dies sooner, a call raises `ChildProcessError`.

    Args:
        make: Makes the object. It is pickled, as are all arguments and results.
        timeout: The seconds that a call may take before the process is killed.
        quiet: Whether to drop what it prints. Otherwise that goes to standard error.
    """

    def __init__(self, make: Callable[[], object], timeout: float = _A_MONTH, quiet: bool = False) -> None:
        variables = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-P", "-m", __name__]  # With -P, a file in the working folder can shadow no module.
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL if quiet else None,
            env=variables,
        )
        self._timeout = timeout
        weakref.finalize(self, _stop, self._process, owner=os.getpid())
        self._ask(make)

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)

    def _call(self, method: str, *args: object, **kwargs: object) -> Any:
        return self._ask((method, args, kwargs))

    def _ask(self, request: object) -> Any:
        watchdog = threading.Timer(self._timeout, self._process.kill)
        deadline = time.monotonic() + self._timeout
        watchdog.start()
        try:
            _send(request, cast(IO[bytes], self._process.stdin))
            result, error = pickle.load(cast(IO[bytes], self._process.stdout))
        except (EOFError, BrokenPipeError):
            cause = "took too long" if time.monotonic() >= deadline else f"died with status {self._process.wait()}"
            raise ChildProcessError(f"the process that ran it {cause}") from None
        except BaseException:  # After Ctrl-C, this call's reply must not be taken for the next one's.
            self._process.kill()
            raise
        finally:
            watchdog.cancel()
        if error is None:
            return result
        try:
            raise error
        finally:
            del error  # Its traceback holds this frame, and such a cycle would keep the process alive.


def _send(message: object, pipe: IO[bytes]) -> None:
    pipe.write(cloudpickle.dumps(message))
    pipe.flush()


def _stop(process: "subprocess.Popen[bytes]", owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave its parent's process alone.
        process.kill()
        process.communicate()


def _serve() -> None:
    """Make the object, and then call its methods until the other side goes away."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What the object prints must not mix with the replies.
    served = None
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        try:
            request = pickle.load(sys.stdin.buffer)
            if served is None:
                served, result = request(), None
            else:
                method, args, kwargs = request
                result = getattr(served, method)(*args, **kwargs)
            _send((result, None), replies)
        except Exception as error:
            _send((None, error), replies)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the other side, which then ends this process.
    _serve()
