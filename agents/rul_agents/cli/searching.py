"""The commands that search over (L, M). Each takes the options that `parser` declares for it."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

from rul_agents import sweeping
from rul_agents.cli.arguments import given, read_second_table, reading_options, with_batches
from rul_agents.cli.printing import print_table
from rul_env import Objective
from rul_predictors import PRESETS, InputError, load_fleet
from rul_predictors.reading import is_cmapss
from rul_predictors.support import check_device_name, check_folder, check_free, check_whole, to_csv, write_atomically


def _objective_settings(options: Namespace) -> dict[str, Any]:
    settings = given(options, "windows", "neighbors", "rul_cap", "device")
    settings["network"] = with_batches(PRESETS[options.network], options.batches)
    return settings


def _write_table(path: Path, text: str, force: bool) -> None:
    """Write a file unless it holds something else. Writing the same again is allowed, so a command can be repeated."""
    unchanged = path.is_file() and path.read_bytes() == text.encode()
    if not unchanged:
        check_free(path, force)
    write_atomically(path, text)


def tune(options: Namespace) -> None:
    """Tune (L, M), fit the final predictor, and print the result."""
    from rul_agents.tuning import folder, run

    if options.truth and not options.test:
        raise InputError("--truth needs --test")
    fleet = load_fleet(options.data, **reading_options(options))
    print(fleet.describe(), flush=True)
    test = None
    if options.test:
        test = read_second_table(options.test, fleet, options)
    elif is_cmapss(options.data):
        test = load_fleet(options.data, split="test", like=fleet.schema)
    result = run.tune(
        fleet,
        options.out,
        test=test,
        overwrite=options.force,
        progress=True,
        **given(options, "algo", "policy", "steps", "seed", "tensorboard"),
        **_objective_settings(options),
    )
    print_table({**result, "report": options.out / folder.REPORT})


def sweep(options: Namespace) -> None:
    """Evaluate every lattice point, write `sweep.csv`, and print the best point of each fleet and seed."""
    check_folder(options.out, overwrite=True)  # The folder may be shared. The file is checked when it is written.
    n_seeds = 1 if options.seeds is None else check_whole("seeds", options.seeds, least=1)
    settings = _objective_settings(options)
    ray_device = None
    if options.ray and options.device != "cpu":  # It names the cluster's device, which this machine need not have.
        ray_device = check_device_name(settings.pop("device"))
    objectives = []
    for data in (options.data, *options.also):
        fleet = load_fleet(data, **reading_options(options))
        for seed in range(options.seed, options.seed + n_seeds):
            objectives.append(Objective(fleet, training_seed=seed, **settings))

    table = sweeping.sweep(objectives, ray_device=ray_device, progress=True, **given(options, "workers", "ray"))
    path = options.out / "sweep.csv"
    _write_table(path, to_csv(table), options.force)

    best_rows = table.groupby(["fleet", "seed"], sort=False)["reward_base"].idxmax()
    best = table.loc[best_rows, ["fleet", "seed", "window", "n_neighbors", "rmse", "reward_base"]]
    print(best.to_string(index=False))
    print(f"wrote {path}")


def compare(options: Namespace) -> None:
    """Compare ways of choosing (L, M), write `regret.csv` and its plot, and print the median regrets."""
    from rul_agents import comparison

    check_folder(options.out, overwrite=True)  # The folder may be shared. The files are checked one by one.
    table_path = options.out / "regret.csv"
    plot_path = options.out / "regret.png"
    if not table_path.exists():  # A plot with no table beside it is not ours.
        check_free(plot_path, options.force)

    table = comparison.compare(
        options.data,
        progress=True,
        reading=reading_options(options),
        **given(options, "budget", "seeds", "algos", "seed"),
        **_objective_settings(options),
    )
    _write_table(table_path, to_csv(table), options.force)
    write_atomically(plot_path, comparison.plot_regret(table, options.data or "simulated fleet").png())

    # Show the regret after 1, 2, 4, 8 ... evaluations, at the budget, and for the whole grid.
    medians = table.pivot_table(values="regret", index="method", columns="evaluations", aggfunc="median", sort=False)
    shown = sorted(count for count in medians.columns if math.log2(count).is_integer() or count >= options.budget)
    print(f"Median regret on {options.data or 'the simulated fleet'}:")
    print(medians[shown].to_string(float_format="{:.3f}".format, na_rep=""))
    print(f"wrote {table_path} and {plot_path}")


def pretrain(options: Namespace) -> None:
    """Train a policy like the pretrained one, and write its file."""
    from rul_agents import pretraining

    check_free(options.out, options.force)
    pretraining.pretrain(options.out, progress=True, **given(options, "landscapes", "fleets", "seed"))
    print(f"wrote {options.out}")
