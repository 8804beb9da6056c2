"""The `rul` command. Results go to standard output, and progress and notes to standard error.

`parser` declares the commands and their options. Each command is the function of its name in `predicting` or
`searching`. Those import torch only when they need it, so that `rul --help` and `rul inspect` are quick.
"""

import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from rul_agents.cli.parser import COMMANDS, parse
from rul_predictors import DataWarning, InputError
from rul_predictors.support import is_out_of_memory

# Exit statuses. A shell reports death by a signal as 128 plus the signal's number.
_OUT_OF_MEMORY = 1
_BAD_INPUT = 2
_INTERRUPTED = 130
_BROKEN_PIPE = 141

# By default, Python searches torch's and pandas' objects for garbage over and over while it imports them.
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def run_and_exit() -> NoReturn:
    """Be the `rul` program: run this process's command, and end the process with its status."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    status = None

    # Python would spend half a second taking torch's objects apart. Exit handlers run in reverse order, so those of the
    # libraries that the command loads still run before this one.
    @atexit.register
    def skip_teardown() -> None:
        if status is not None:
            with suppress(OSError):  # `main` has reported any failure to write a result.
                sys.stderr.flush()
                sys.stdout.flush()
            os._exit(status)

    status = main()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command.

    Args:
        arguments: The words after `rul`. The default is those of this process.

    Returns:
        The exit status: 0 for success, 1 if memory ran out, or 2 for bad input. Either is reported in one line.
    """
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # On Windows, output to a file would be in the local code page.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    options = parse(arguments)
    command = COMMANDS[options.command]
    try:
        module = import_module(f"rul_agents.cli.{command.module}")
        run = getattr(module, options.command)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", DataWarning)
            run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # As in `rul predict ... | head`.
        return _BROKEN_PIPE
    except (InputError, OSError) as error:
        print(f"rul: error: {error}", file=sys.stderr)
        return _BAD_INPUT
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        on_gpu = any(library in str(error) for library in ("CUDA", "CUBLAS", "CUDNN"))
        problem = "the GPU ran out of memory; free some, or pass --device cpu" if on_gpu else "ran out of memory"
        print(f"rul: error: {problem}", file=sys.stderr)
        return _OUT_OF_MEMORY
    except KeyboardInterrupt:
        advice = "; run the same command to resume" if command.resumable else ""
        print(f"\nrul: stopped{advice}", file=sys.stderr)
        return _INTERRUPTED
    return 0


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    """Print a warning without the line of our source that gave it."""
    print(f"rul: warning: {message}", file=sys.stderr)
