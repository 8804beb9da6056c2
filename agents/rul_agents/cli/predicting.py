"""The commands that read logs, fit a predictor and use it. Each takes the options that `parser` declares for it."""

from argparse import Namespace

import pandas as pd

import rul_predictors  # Its `RULPredictor` loads torch on first use, which `rul inspect` never gets to.
from rul_agents.cli.arguments import given, read_second_table, reading_options, with_batches
from rul_agents.cli.printing import print_note, print_table
from rul_predictors import PRESETS, Fleet, load_fleet
from rul_predictors.reading import summarise
from rul_predictors.support import check_folder, check_model_folder, to_csv, to_json, write_atomically

_WEIGHTS_SHOWN = 10


def inspect(options: Namespace) -> None:
    """Print how a fleet's file is read: its size, and then each column's role."""
    fleet = load_fleet(options.data, **reading_options(options))
    summary = summarise(fleet)
    if options.json:
        print(to_json(summary), end="")
        return

    figures = {}
    for name, value in summary.items():
        if not isinstance(value, list | dict):  # Those list the columns, which get a table of their own.
            figures[name] = "none" if value is None else value
    print_table(figures)
    print()
    print_table({name: f"{role}: {reason}" if reason else role for name, (role, reason) in fleet.roles.items()})
    if changes := fleet.reading.changes():
        print("", *changes, sep="\n")


def fit(options: Namespace) -> None:
    """Fit a predictor, or fine-tune one, and save it."""
    check_model_folder(options.out, options.force)
    fleet = load_fleet(options.data, **reading_options(options))
    print(fleet.describe(), flush=True)
    in_service = read_second_table(options.for_units, fleet, options) if options.for_units else None

    params = given(options, "window", "n_neighbors", "rul_cap", "level", "seed")
    if options.start_from:
        source = rul_predictors.RULPredictor.load(options.start_from, device=options.device)
        recipe = with_batches(source.model.recipe, options.batches)
        predictor = source.fine_tune(fleet, in_service, network=recipe, progress=True, **params)
    else:
        recipe = with_batches(PRESETS[options.network], options.batches)
        predictor = rul_predictors.RULPredictor(network=recipe, device=options.device, progress=True, **params)
        predictor.fit(fleet, in_service)
    predictor.save(options.out, options.force)

    print(f"L = {predictor.window_}, M = {predictor.n_neighbors_}")
    print(f"cross-validation RMSE {predictor.model.validation['rmse']:.4g} ({fleet.time_unit})")
    if not fleet.failed.all():
        print("That includes the error to be expected on the lives that have not ended in failure.")
    print(f"wrote {options.out}")


def _load_model_and_units(options: Namespace) -> tuple["rul_predictors.RULPredictor", Fleet]:
    predictor = rul_predictors.RULPredictor.load(options.model, device=options.device)
    fleet = predictor.read(options.data, **reading_options(options), **given(options, "truth"))
    for line in fleet.reading.changes(warned_of=False):
        print_note(line)
    return predictor, fleet


def predict(options: Namespace) -> None:
    """Print each machine's remaining life, as CSV or JSON."""
    predictor, fleet = _load_model_and_units(options)
    table = predictor.predict(fleet, horizon=options.horizon, level=options.level)
    table["last_reading"] = _in_full(table["last_reading"], as_numbers=options.json)
    if options.json:
        model = predictor.model
        units = table.astype(object).where(table.notna(), None).to_dict("records")
        about = {"time_unit": fleet.time_unit, "level": options.level or model.level, "rul_cap": model.rul_cap}
        print(to_json({**about, **given(options, "horizon"), "units": units}), end="")
    else:
        print(to_csv(table), end="")

    cap = predictor.model.rul_cap
    if cap and (table["upper"] == cap).any():
        print_note(f"{cap:g} is the model's cap, and means 'at least {cap:g}'.")


def _in_full(times: pd.Series, as_numbers: bool) -> pd.Series:
    """Write times so that no digit is lost: dates as ISO 8601, and a count of seconds with all of its digits."""
    if times.dtype != float:
        return times.astype("string")
    return times if as_numbers else times.map("{:.15g}".format, na_action="ignore").astype("string")


def evaluate(options: Namespace) -> None:
    """Print a model's error on units whose remaining life is known."""
    predictor, fleet = _load_model_and_units(options)
    figures = {"data": fleet.name, **predictor.evaluate(fleet)}
    if fleet.truth is None and fleet.schema.failure is None and not fleet.schema.events:
        print_note("Nothing marks failures, so each unit is taken to have failed at its last row.")
    if fleet.truth is None:
        print_note("No truth was given, so each failed unit was cut short at 30%, 40% ... 90% of its rows.")
    if options.json:
        print(to_json(figures), end="")
    else:
        print_table(figures)


def explain(options: Namespace) -> None:
    """Print one unit's prediction, the past segments most like it, and the sensors that counted most."""
    from rul_predictors.plotting import plot_history

    if options.plot:
        check_folder(options.plot, options.force)
    predictor, fleet = _load_model_and_units(options)
    explanation = predictor.explain(fleet, options.name)
    history = predictor.history(fleet, options.name)

    def latest(column: str) -> str:
        life = history[column].iloc[-1]
        return f"at least {life:.4g}" if life == predictor.model.rul_cap else f"{life:.4g}"

    figures = f"RUL {latest('rul')}, from {latest('lower')} to {latest('upper')} ({fleet.time_unit})"
    print(f"unit {options.name} at its last reading: {figures}")
    one_life = fleet.select([fleet.index(options.name)])
    if (status := predictor.predict(one_life)["status"].iloc[0]) != "ok":
        print(f"status: {status}")
    print("\nMost like:")
    print(explanation.neighbors.to_string(index=False, float_format="{:.4g}".format))
    print("\nSensor weights:")
    weightiest = explanation.weights.nlargest(_WEIGHTS_SHOWN)
    print_table(weightiest.astype(float).round(3).to_dict())
    if options.plot:
        write_atomically(options.plot / "neighbours.png", explanation.plot().png())
        write_atomically(options.plot / "history.png", plot_history(history).png())
