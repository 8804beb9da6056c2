"""The commands and their options. Loads nothing heavy."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from rul_agents.settings import ALGORITHMS
from rul_predictors.settings import PRESETS, ReadingOptions


class Option:
    """One option or positional argument, which several commands may share.

    Args:
        name: Such as "--seed" or "data".
        **settings: The other arguments of argparse's `add_argument`.
    """

    def __init__(self, name: str, **settings: Any) -> None:
        self.name = name
        self.settings = settings


class Command(NamedTuple):
    """One command of `rul`.

    Attributes:
        summary: Its line in the help.
        module: The module of this package whose function of the command's name runs it.
        options: What it takes. One that takes data also gets the options for reading it.
        resumable: Whether running it again carries on where it was stopped.
    """

    summary: str
    module: str
    options: list[Option]
    resumable: bool = False


_DATA_HELP = "a table, a folder or zip of them, FD001 to FD004, or 'simulated'"
_DATA = Option("data", help=_DATA_HELP)
_OPTIONAL_DATA = Option("data", nargs="?", help=f"{_DATA_HELP} (the default)")
_MODEL = Option("model", type=Path, help="a model's folder")
_OUT = Option("--out", type=Path, required=True, metavar="PATH", help="where to write")
_FORCE = Option("--force", action="store_true", help="write even if the path holds other work")
_JSON = Option("--json", action="store_true", help="print JSON")
_SEED = Option("--seed", type=int, default=0, help="(default: 0)")
_SEEDS = Option("--seeds", type=int, metavar="N", help="repeat with this many seeds")
_STEPS = Option("--steps", type=int, metavar="N", help="env steps (default: what the method needs)")
_DEVICE = Option("--device", default="auto", help="auto (the default), cpu or cuda")
_TRUTH = Option("--truth", metavar="FILE", help="each test unit's RUL at its last row")

_TRAINING_OPTIONS = [
    _OUT,
    _FORCE,
    _SEED,
    Option("--rul-cap", type=float, metavar="X", help="the longest RUL worth telling apart (C-MAPSS: 125, else none)"),
    Option("--network", choices=list(PRESETS), default="hybrid", metavar="NAME", help=", ".join(PRESETS)),
    Option("--batches", type=int, metavar="N", help="train each network for this many batches"),
    _DEVICE,
]
_SEARCH_OPTIONS = [
    _OPTIONAL_DATA,
    *_TRAINING_OPTIONS,
    Option("--windows", type=int, nargs="+", metavar="L", help="the lattice's window lengths, in sampling steps"),
    Option("--neighbors", type=int, nargs="+", metavar="M", help="the lattice's neighbour counts"),
]

COMMANDS = {
    "inspect": Command("show how a fleet's file is read", module="predicting", options=[_DATA, _JSON]),
    "fit": Command(
        "fit a predictor on machines' histories",
        module="predicting",
        options=[
            _DATA,
            *_TRAINING_OPTIONS,
            Option("--for-units", metavar="DATA", help="the units in service; segments like theirs count for more"),
            Option("--window", type=int, metavar="L", help="in sampling steps (default: by the median life)"),
            Option("--n-neighbors", type=int, metavar="M", help="similar segments for each query (default: 150)"),
            Option("--level", type=float, default=0.9, help="the share that intervals should cover (default: 0.9)"),
            Option(
                "--start-from",
                type=Path,
                metavar="MODEL",
                help="fine-tune this model, which may have other sensors; its network replaces --network",
            ),
        ],
    ),
    "predict": Command(
        "print each machine's remaining life, as CSV",
        module="predicting",
        options=[
            _MODEL,
            _DATA,
            Option(
                "--horizon", type=float, metavar="H", help="add each one's risk of failing within H, in the data's time"
            ),
            Option("--level", type=float, metavar="P", help="the share that intervals cover (default: the model's)"),
            _JSON,
            _DEVICE,
        ],
    ),
    "evaluate": Command(
        "measure a model's error", module="predicting", options=[_MODEL, _DATA, _TRUTH, _JSON, _DEVICE]
    ),
    "explain": Command(
        "show the past segments most like a unit",
        module="predicting",
        options=[
            _MODEL,
            _DATA,
            Option("name", help="the unit"),
            Option("--plot", type=Path, metavar="FOLDER", help="write the aligned curves and the unit's history here"),
            _FORCE,
            _DEVICE,
        ],
    ),
    "tune": Command(
        "tune (L, M) with an agent, then fit",
        module="searching",
        options=[
            *_SEARCH_OPTIONS,
            Option("--algo", type=str.lower, choices=list(ALGORITHMS), default="td3", help="(default: td3)"),
            Option(
                "--policy", metavar="pretrained|FILE", help="search with a trained policy, in place of a fresh agent"
            ),
            _STEPS,
            Option("--test", metavar="DATA", help="units to report the final error on"),
            _TRUTH,
            Option("--tensorboard", action="store_true", help="also log to TensorBoard"),
        ],
        resumable=True,
    ),
    "sweep": Command(
        "evaluate every (L, M), so that env steps are look-ups",
        module="searching",
        options=[
            *_SEARCH_OPTIONS,
            Option("--also", nargs="+", default=[], metavar="DATA", help="more fleets"),
            _SEEDS,
            Option("--workers", type=int, metavar="N", help="local processes (default: one for each core)"),
            Option("--ray", metavar="ADDRESS", help="run on this Ray cluster, such as 'auto'"),
        ],
        resumable=True,
    ),
    "compare": Command(
        "compare ways of choosing (L, M)",
        module="searching",
        options=[
            *_SEARCH_OPTIONS,
            Option("--budget", type=int, default=32, metavar="N", help="distinct evaluations a method (default: 32)"),
            _SEEDS,
            Option("--algos", type=str.lower, choices=list(ALGORITHMS), nargs="+", default=[], help="add fresh agents"),
        ],
        resumable=True,
    ),
    "pretrain": Command(
        "train a policy like the pretrained one",
        module="searching",
        options=[
            _OUT,
            _FORCE,
            Option("--landscapes", metavar="FILE", help="learn from these (default: those of RULTuningBench-v0)"),
            Option("--fleets", type=int, metavar="N", help="also learn from this many new simulated fleets"),
            _SEED,
        ],
        resumable=True,
    ),
}


def parse(arguments: Sequence[str] | None) -> Namespace:
    """Parse a command line.

    `--unit` and `--time` nearly always take one column, and may then come before the data, as in `--unit Nr logs.csv`.
    They take several only if words would otherwise be left over.

    Args:
        arguments: The words after `rul`. The default is those of this process.

    Returns:
        The options, with the command's name as `command`.
    """
    options, left_over = build_parser(one_column=("unit", "time")).parse_known_args(arguments)
    return build_parser().parse_args(arguments) if left_over else options


def build_parser(one_column: Sequence[str] = ()) -> ArgumentParser:
    """Build the parser of `rul`.

    Args:
        one_column: The options for reading that are to take just one word.

    Returns:
        The parser.
    """
    description = "Predict remaining useful life from a fleet's logs, and tune the predictor."
    parser = ArgumentParser("rul", description=description)
    parser.add_argument("--version", action="version", version=f"rul-env {version('rul-env')}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        sentence = f"{command.summary[0].upper()}{command.summary[1:]}."
        subparser = subparsers.add_parser(name, help=command.summary, description=sentence)
        for option in command.options:
            subparser.add_argument(option.name, **option.settings)
        if _DATA in command.options or _OPTIONAL_DATA in command.options:
            _add_reading_options(subparser, one_column)
    return parser


def _add_reading_options(parser: ArgumentParser, one_column: Sequence[str]) -> None:
    group = parser.add_argument_group("reading the data")
    for field in fields(ReadingOptions):
        flag = "--" + field.name.replace("_", "-")
        meaning = field.metadata["help"].replace("%", "%%")  # argparse reads % as the start of a placeholder.
        if field.metadata["takes"] == "nothing":
            group.add_argument(flag, help=meaning, action="store_true", default=None)
        elif field.metadata["takes"] == "several":
            words = 1 if field.name in one_column else "+"
            group.add_argument(flag, help=meaning, action="extend", nargs=words, metavar=field.metadata["shown_as"])
        else:
            group.add_argument(flag, help=meaning, metavar=field.metadata["shown_as"])
