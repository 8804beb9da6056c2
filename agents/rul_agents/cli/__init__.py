"""The `rul` command."""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

from rul_predictors.errors import DataWarning, InputError

from rul_agents.cli.parser import build_parser


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"rul: warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    try:
        from rul_agents.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            warnings.simplefilter("default", DataWarning)
            getattr(commands, options.command)(options)
    except BrokenPipeError:  # as in `rul predict ... | head`
        return 141
    except (InputError, OSError) as error:
        print(f"rul: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        resumable = options.command in ("tune", "sweep", "compare", "pretrain")
        print("\nrul: stopped" + "; run the same command to resume" * resumable, file=sys.stderr)
        return 130
    return 0
