"""A tuning run's report, as one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from rul_agents.reports.plots import plot_choice, plot_episodes, plot_weights
from rul_env.tuning import RULTuningEnv
from rul_predictors import Fleet, RULPredictor
from rul_predictors.plotting import plot_comparison
from rul_predictors.support import spread_evenly, write_atomically

_MAX_CASES = 200
_NEIGHBORS_FOR_WEIGHTS = 20
_SENSORS_SHOWN = 3


class SearchRecord(NamedTuple):
    """What a search leaves behind.

    Attributes:
        env: The env, with the points that it evaluated and the path of its last episode.
        history: Every reset and step, from `Recorder.table`.
    """

    env: RULTuningEnv
    history: pd.DataFrame


def write_report(
    path: Path,
    result: Mapping[str, object],
    search: SearchRecord,
    predictor: RULPredictor,
    fleet: Fleet,
    test: Fleet | None,
) -> None:
    """Write the page, and its plots as PNG files in a folder `plots` beside it.

    Args:
        path: The page's file.
        result: What `tune` returns.
        search: The search.
        predictor: The final predictor, as fitted.
        fleet: The training units.
        test: The test set, if any. Without one, the predictions shown are those for held-out training units.
    """
    if test is None:
        held_out = predictor.held_out.dropna(subset="truth")
        cases = held_out.iloc[spread_evenly(np.arange(len(held_out)), _MAX_CASES)]
    else:
        cases = predictor.compare(test)
    typical = _typical_unit(fleet)
    explanation = predictor.explain(typical, typical.units[0], count=_NEIGHBORS_FOR_WEIGHTS)
    figures = {
        "predictions": plot_comparison(cases, predictor.model.rul_cap),
        "episodes": plot_episodes(search.history),
        "landscape": plot_choice(search.env, (predictor.window_, predictor.n_neighbors_)),
        "far": explanation.plot_smoothing(_SENSORS_SHOWN),
        "weights": plot_weights(explanation.weights),
    }

    images = {}
    for name, figure in figures.items():
        png = figure.png()
        write_atomically(path.parent / "plots" / f"{name}.png", png)
        images[name] = base64.b64encode(png).decode()

    source = (files("rul_agents.reports") / "report.html").read_text("utf-8")
    template = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined)
    page = template.render(
        result=result,
        model=predictor.model,
        fleet=fleet,
        unit=explanation.unit,
        heaviest=list(explanation.weights.nlargest(_SENSORS_SHOWN).index),
        images=images,
    )
    write_atomically(path, page)


def _typical_unit(fleet: Fleet) -> Fleet:
    """Return a fleet of only the failed unit with the median life."""
    failed = np.flatnonzero(fleet.failed)
    by_life = failed[np.argsort(fleet.lengths[failed])]
    return fleet.select([by_life[len(by_life) // 2]])
