"""What each command does. Results go to standard output, and progress to standard error.

Each imports what it needs, so that `rul inspect` does not wait for torch.
"""

import sys
from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import rul_predictors
from rul_predictors.data.fleet import Fleet
from rul_predictors.data.loading import load_fleet
from rul_predictors.errors import InputError
from rul_predictors.files import check_free, check_writable, to_csv, to_json, write_atomically
from rul_predictors.settings import PRESETS, Reading, Recipe, check_whole

import rul_agents
import rul_env


def _pick(options: Namespace, names: str) -> dict[str, Any]:
    return {name: value for name in names.split() if (value := getattr(options, name, None)) is not None}


def _reading(options: Namespace) -> dict[str, Any]:
    return _pick(options, " ".join(field.name for field in fields(Reading)))


def _budgeted(recipe: Recipe, batches: int | None) -> Recipe:
    if batches is None:
        return recipe
    return replace(recipe, batches=batches, epochs=None, quick_batches=min(batches, recipe.quick_batches))


def _objective(options: Namespace) -> dict[str, Any]:
    network = _budgeted(PRESETS[options.network], options.batches)
    return {"reading": _reading(options), "network": network, **_pick(options, "windows neighbors rul_cap device")}


def _companion(data: str, options: Namespace, fleet: Fleet) -> Fleet:
    """A second table, which is read as the first was."""
    return load_fleet(data, split="test", like=fleet.reading, **_pick(options, "decimal date_format truth"))


def _model_and_units(options: Namespace) -> tuple["rul_predictors.RULPredictor", Fleet]:
    predictor = rul_predictors.RULPredictor.load(options.model, device=options.device)
    return predictor, predictor.read(options.data, **_reading(options), **_pick(options, "truth"))


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _print_table(values: dict[str, Any]) -> None:
    for name, value in values.items():
        print(f"{name:<{max(map(len, values)) + 2}}{f'{value:.5g}' if isinstance(value, float) else value}")


def inspect(options: Namespace) -> None:
    from rul_predictors.data.summary import summarise

    summary = summarise(load_fleet(options.data, **_reading(options)))
    if options.json:
        print(to_json(summary), end="")
        return
    columns = summary.pop("columns")
    _print_table(
        {name: "none" if value is None else value for name, value in summary.items() if not isinstance(value, list)}
    )
    print()
    _print_table({name: ": ".join(filter(None, role.values())) for name, role in columns.items()})


def fit(options: Namespace) -> None:
    check_writable(options.out, options.force)
    fleet = load_fleet(options.data, **_reading(options))
    in_service = _companion(options.for_units, options, fleet) if options.for_units else None
    settings = _pick(options, "window n_neighbors rul_cap level seed")
    if options.start_from:
        source = rul_predictors.RULPredictor.load(options.start_from, device=options.device)
        network = _budgeted(source.recipe, options.batches)
        predictor = source.fine_tune(fleet, in_service, network=network, progress=True, **settings)
    else:
        network = _budgeted(PRESETS[options.network], options.batches)
        predictor = rul_predictors.RULPredictor(network=network, device=options.device, progress=True, **settings)
        predictor.fit(fleet, in_service)
    predictor.save(options.out, options.force)
    model = predictor.model
    print(f"{fleet.name}: {len(fleet)} units, of which {fleet.failed.sum()} count as failed at their last row")
    print(f"L = {model.window}, M = {model.n_neighbors}")
    print(f"cross-validation RMSE {model.validation['rmse']:.4g} ({fleet.time_unit})\nwrote {options.out}")


def predict(options: Namespace) -> None:
    predictor, fleet = _model_and_units(options)
    table, cap = predictor.predict(fleet), predictor.model.rul_cap
    print(to_csv(table), end="")
    if cap and (table["upper"] == cap).any():
        _note(f"{cap:g} is the model's cap, and means 'at least {cap:g}'.")


def evaluate(options: Namespace) -> None:
    predictor, fleet = _model_and_units(options)
    figures = {"data": fleet.name, **predictor.evaluate(fleet)}
    if fleet.truth is None:
        _note("No truth was given, so each failed unit was cut short at 30%, 40% ... 90% of its rows.")
    print(to_json(figures), end="") if options.json else _print_table(figures)


def explain(options: Namespace) -> None:
    from rul_predictors.plotting import plot_history

    if options.plot:
        check_writable(options.plot, options.force)
    predictor, fleet = _model_and_units(options)
    explanation, history = predictor.explain(fleet, options.name), predictor.history(fleet, options.name)
    rul, lower, upper = (
        f"{'at least ' * (value == predictor.model.rul_cap)}{value:.4g}" for value in history.iloc[-1].tolist()[1:]
    )
    print(f"unit {options.name}: RUL {rul}, from {lower} to {upper} ({fleet.time_unit})\n\nMost like:")
    print(explanation.neighbors.to_string(index=False, float_format="{:.4g}".format), end="\n\nSensor weights:\n")
    _print_table(explanation.weights.nlargest(10).astype(float).round(3).to_dict())
    if options.plot:
        write_atomically(options.plot / "neighbours.png", explanation.plot().png())
        write_atomically(options.plot / "history.png", plot_history(history).png())


def tune(options: Namespace) -> None:
    test = None
    if options.truth and not options.test:
        raise InputError("--truth needs --test")
    if options.test:
        test = _companion(options.test, options, load_fleet(options.data, **_reading(options)))
    settings = _pick(options, "algo policy steps seed tensorboard") | _objective(options)
    result = rul_agents.tune(options.data, options.out, test=test, overwrite=options.force, progress=True, **settings)
    _print_table(result | {"report": options.out / "report.html"})


def _claim(options: Namespace, *names: str) -> list[Path]:
    check_writable(options.out, overwrite=True)  # each file is checked as it is written
    return [options.out / name for name in names]


def _write(path: Path, text: str, force: bool) -> None:
    """Writing the same again is not overwriting, so a command can be repeated."""
    if not (path.is_file() and path.read_bytes() == text.encode()):
        check_free(path, force)
    write_atomically(path, text)


def sweep(options: Namespace) -> None:
    (path,) = _claim(options, "sweep.csv")
    seeds = range(options.seed, options.seed + check_whole("seeds", 1 if options.seeds is None else options.seeds, 1))
    reading = (settings := _objective(options)).pop("reading")
    fleets = [load_fleet(data, **reading) for data in (options.data, *options.also)]
    objectives = [rul_env.Objective(f, training_seed=seed, **settings) for f in fleets for seed in seeds]
    table = rul_agents.sweep(objectives, progress=True, **_pick(options, "workers ray"))
    _write(path, to_csv(table), options.force)
    best = table.loc[table.groupby(["fleet", "seed"], sort=False)["reward_base"].idxmax()]
    print(
        best[["fleet", "seed", "window", "n_neighbors", "rmse", "reward_base"]].to_string(index=False),
        f"\nwrote {path}",
    )


def compare(options: Namespace) -> None:
    from rul_agents.comparison import plot_regret

    path, plot = _claim(options, "regret.csv", "regret.png")
    if not path.exists():
        check_free(plot, options.force)
    table = rul_agents.compare(
        options.data, progress=True, **_pick(options, "budget seeds algos seed"), **_objective(options)
    )
    _write(path, to_csv(table), options.force)
    write_atomically(plot, plot_regret(table, options.data or "simulated fleet").png())
    medians = table.pivot_table("regret", "method", "evaluations", "median", sort=False)
    shown = [n for n in medians if np.log2(n).is_integer() or n >= options.budget]
    print(f"Median regret on {options.data or 'the simulated fleet'}:")
    print(medians[sorted(shown)].to_string(float_format="{:.3f}".format, na_rep=""), f"\nwrote {path} and {plot}")


def pretrain(options: Namespace) -> None:
    from rul_agents import pretrained

    check_free(options.out, options.force)
    pretrained.pretrain(options.out, progress=True, **_pick(options, "fleets steps seed"))
    print(f"wrote {options.out}")
