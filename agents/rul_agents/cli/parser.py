"""The command line's arguments. Loads nothing heavy."""

from argparse import ArgumentParser
from dataclasses import fields
from importlib.metadata import version
from pathlib import Path
from typing import Any

from rul_predictors.settings import PRESETS, Reading

from rul_agents.settings import ALGORITHMS

_DATA = "a table, a folder with one file a unit, FD001 to FD004, or 'simulated'"
_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"type": Path, "help": "a model's folder"},
    "data": {"help": _DATA},
    "[data]": {"nargs": "?", "help": f"{_DATA} (the default)"},
    "name": {"help": "the unit"},
    "--out": {"type": Path, "required": True, "metavar": "PATH", "help": "where to write"},
    "--force": {"action": "store_true", "help": "write even if the path holds other work"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--seed": {"type": int, "default": 0, "help": "(default: 0)"},
    "--device": {"default": "auto", "help": "auto (the default), cpu or cuda"},
    "--network": {"choices": list(PRESETS), "default": "hybrid", "metavar": "NAME", "help": ", ".join(PRESETS)},
    "--rul-cap": {
        "type": float,
        "metavar": "X",
        "help": "the longest RUL worth telling apart (C-MAPSS: 125, else none)",
    },
    "--batches": {"type": int, "metavar": "N", "help": "train each network for this many batches"},
    "--windows": {"type": int, "nargs": "+", "metavar": "L", "help": "the lattice's window lengths, in sampling steps"},
    "--neighbors": {"type": int, "nargs": "+", "metavar": "M", "help": "the lattice's neighbour counts"},
    "--window": {"type": int, "metavar": "L", "help": "in sampling steps (default: by the median life)"},
    "--n-neighbors": {"type": int, "metavar": "M", "help": "similar segments for each query (default: 150)"},
    "--level": {"type": float, "default": 0.9, "help": "the share that intervals should cover (default: 0.9)"},
    "--for-units": {"metavar": "DATA", "help": "the units in service; segments like theirs count for more"},
    "--start-from": {"type": Path, "metavar": "MODEL", "help": "fine-tune this model, which may have other sensors"},
    "--test": {"metavar": "DATA", "help": "units to report the final error on"},
    "--truth": {"metavar": "FILE", "help": "each test unit's RUL at its last row"},
    "--algo": {"type": str.lower, "choices": list(ALGORITHMS), "default": "td3", "help": "(default: td3)"},
    "--algos": {
        "type": str.lower,
        "choices": list(ALGORITHMS),
        "nargs": "+",
        "default": [],
        "help": "add fresh agents",
    },
    "--policy": {"metavar": "pretrained|FILE", "help": "search with a trained policy, in place of a fresh agent"},
    "--steps": {"type": int, "metavar": "N", "help": "env steps (default: what the method needs)"},
    "--tensorboard": {"action": "store_true", "help": "also log to TensorBoard"},
    "--seeds": {"type": int, "metavar": "N", "help": "repeat with this many seeds"},
    "--workers": {"type": int, "metavar": "N", "help": "local processes (default: one for each core)"},
    "--ray": {"metavar": "ADDRESS", "help": "run on this Ray cluster, such as 'auto'"},
    "--also": {"nargs": "+", "default": [], "metavar": "DATA", "help": "more fleets"},
    "--budget": {"type": int, "default": 32, "metavar": "N", "help": "distinct evaluations a method (default: 32)"},
    "--fleets": {"type": int, "metavar": "N", "help": "simulated fleets to train on"},
    "--plot": {"type": Path, "metavar": "FOLDER", "help": "write the aligned curves and the unit's history here"},
}
_TRAINING = "--out --force --seed --rul-cap --network --batches --device"
_OBJECTIVE = f"{_TRAINING} --windows --neighbors"
_COMMANDS = {
    "inspect": ("show how a fleet's file is read", "data --json"),
    "fit": (
        "fit a predictor on run-to-failure histories",
        f"data {_TRAINING} --for-units --window --n-neighbors --level --start-from",
    ),
    "predict": ("print each unit's remaining life, as CSV", "model data --device"),
    "evaluate": ("measure a model's error", "model data --truth --json --device"),
    "explain": ("show the past segments most like a unit", "model data name --plot --force --device"),
    "tune": (
        "tune (L, M) with an agent, then fit",
        f"[data] {_OBJECTIVE} --algo --policy --steps --test --truth --tensorboard",
    ),
    "sweep": (
        "evaluate every (L, M), so that env steps are look-ups",
        f"[data] {_OBJECTIVE} --also --seeds --workers --ray",
    ),
    "compare": ("compare ways of choosing (L, M)", f"[data] {_OBJECTIVE} --budget --seeds --algos"),
    "pretrain": ("train a policy like the pretrained one", "--out --force --fleets --steps --seed"),
}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        "rul", description="Predict remaining useful life from a fleet's logs, and tune the predictor."
    )
    parser.add_argument("--version", action="version", version=f"rul-env {version('rul-env')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, options) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for option in options.split():
            command.add_argument(option.strip("[]"), **_OPTIONS[option])
        reading = command.add_argument_group("reading the data")
        for field in fields(Reading) if "data" in options else ():
            listed: Any = {"nargs": "+", "metavar": "NAME"} if "Sequence" in str(field.type) else {}
            reading.add_argument(
                f"--{field.name.replace('_', '-')}", help=field.metadata["help"].replace("%", "%%"), **listed
            )
    return parser
