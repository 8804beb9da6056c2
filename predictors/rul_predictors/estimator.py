"""`RULPredictor`: fit on histories, predict remaining life."""

import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import nn

from rul_predictors import metrics
from rul_predictors.data.fleet import Fleet
from rul_predictors.data.loading import Data, load_fleet
from rul_predictors.data.scaling import Scaler
from rul_predictors.data.windows import BASELINE_SHARE, Series
from rul_predictors.ensemble import train_ensemble
from rul_predictors.errors import DataWarning, InputError
from rul_predictors.explanation import Explanation, explain
from rul_predictors.intervals import Calibration
from rul_predictors.lattice import check_point
from rul_predictors.model import Library, Model, load_model, save_model
from rul_predictors.pipeline import Pipeline
from rul_predictors.runtime import find_device, isolated
from rul_predictors.settings import NetworkFactory, Recipe, check_cap, check_whole, find_recipe


class RULPredictor:
    """An ensemble of networks and trees, with conformal intervals. RUL is in the fleet's own unit of time.

    Args:
        window: L, in sampling steps. The default follows the fleet's median life.
        n_neighbors: M, the similar segments for each query. The default is 150, or fewer in a small fleet.
        network: a preset's name, a `Recipe`, or a factory `(sensors, points, context) -> torch.nn.Module`.
        rul_cap: the longest RUL worth telling apart. The default is the fleet's: 125 for C-MAPSS, else none.
        level: the share of true values that the intervals should cover.
        device: "auto", "cpu" or "cuda".
        progress: show a progress bar on standard error.
    """

    def __init__(
        self,
        window: int | None = None,
        n_neighbors: int | None = None,
        *,
        network: str | Recipe | NetworkFactory = "hybrid",
        rul_cap: float | None = None,
        level: float = 0.9,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1; got {level}")
        self.window, self.n_neighbors, self.level, self.progress = window, n_neighbors, level, progress
        self.rul_cap = None if rul_cap is None else check_cap(rul_cap)
        self.recipe, self.seed, self.device = find_recipe(network), check_whole("seed", seed, 0), find_device(device)
        self._model: Model | None = None
        self.held_out = pd.DataFrame()  # after `fit`, predictions for training units by the parts that never saw them

    @property
    def model(self) -> Model:
        """What `fit` learnt. Its `validation` holds the error on held-out training units."""
        if self._model is None:
            raise InputError("this predictor is not fitted; call fit() or RULPredictor.load()")
        return self._model

    def fit(self, data: Data, for_units: Data = None) -> Self:
        """Learn from `data`. Its segments most like the units in `for_units`, those in service, count for more."""
        return self._fit(load_fleet(data), for_units)

    def fine_tune(self, data: Data, for_units: Data = None, **settings: Any) -> Self:
        """A new predictor for a second fleet, which starts from this one's weights. Its sensors may be others.

        `settings` are the constructor's. L, M and the cap belong to a fleet, so they do not carry over.
        """
        source, members = self.model, self.model.ensemble.members
        kept: Any = {"network": self.recipe, "level": self.level, "seed": self.seed, "device": str(self.device)}
        tuned = type(self)(**kept | settings)

        def start_from(network: nn.Module, n: int, sensors: list[str]) -> None:
            old, new = members[n % len(members)].network.state_dict(), network.state_dict()
            other_inputs = ("sensors_in", "context_in", "convolutions.0") * (sensors != source.scaler.sensors)
            fitting = [name for name in old if old[name].shape == new[name].shape and not name.startswith(other_inputs)]
            network.load_state_dict({name: old[name] for name in fitting}, strict=False)

        return tuned._fit(load_fleet(data), for_units, start_from)

    def _fit(self, fleet: Fleet, for_units: Data, start_from: Callable[..., None] | None = None) -> Self:
        window, n_neighbors = check_point(fleet, self.window, self.n_neighbors)
        serving = None if for_units is None else load_fleet(for_units, split="test", like=fleet.reading)
        cap = fleet.rul_cap if self.rul_cap is None else self.rul_cap
        with isolated():
            pipeline = Pipeline(fleet, self.recipe, cap, self.device, self.seed)
            scaler = pipeline.scaler
            in_service = None if serving is None else self._series(serving, scaler)
            ensemble, held = train_ensemble(pipeline, window, n_neighbors, in_service, start_from, self.progress)
            attention = pipeline.attention
        truth, units = np.minimum(pipeline.remaining[held.rows], pipeline.cap), fleet.unit_of_row[held.rows]
        usual, late = (Calibration.fit(p, truth, units, pipeline.cap, self.level) for p in held[1:])
        rul, lower, upper = usual.bounds(held.predicted, pipeline.cap) * scaler.step
        summary = metrics.summarise(rul, lower, upper, truth * scaler.step, None, scaler.step)
        arrays = (a.cpu().numpy() for a in (pipeline.series.ages, pipeline.series.values))
        library = Library(list(fleet.units), fleet.offsets, fleet.failed, fleet.time, *arrays)
        self._model = Model(
            *(ensemble, scaler, attention, usual, late, library, window, n_neighbors),
            rul_cap=float(cap) if cap and np.isfinite(cap) else None,
            level=self.level,
            seed=self.seed,
            validation={name: summary[name] for name in ("rmse", "mae", "r2", "width")},
            reading=fleet.reading,
        )
        place = {"unit": np.array(fleet.units, object)[units], "time": fleet.time[held.rows]}
        self.held_out = pd.DataFrame(place | {"rul": rul, "lower": lower, "upper": upper, "truth": truth * scaler.step})
        return self

    def read(self, data: Data, **options: Any) -> Fleet:
        """`load_fleet`, with the unit and time columns and the mark of failure that the training data had."""
        return load_fleet(data, split="test", like=self.model.reading, **options)

    def _series(self, fleet: Fleet, scaler: Scaler) -> Series:
        scaler.check(fleet)
        return Series.of(fleet, scaler, self.device)

    def _predict(self, fleet: Fleet, rows: np.ndarray) -> dict[str, np.ndarray]:
        model, step = self.model, self.model.scaler.step
        with isolated():
            series = self._series(fleet, model.scaler)
            predicted = model.ensemble.predict(series, rows)
        first_age = series.ages.cpu().numpy()[fleet.offsets[fleet.unit_of_row[rows]]]
        late, cap = first_age > 1 + BASELINE_SHARE * model.scaler.life, (model.rul_cap or np.inf) / step
        bounds = np.where(late, model.late_calibration.bounds(predicted, cap), model.calibration.bounds(predicted, cap))
        if model.rul_cap:
            bounds = np.where(bounds == cap, model.rul_cap, bounds * step)
        else:
            bounds *= step
        return dict(zip(("rul", "lower", "upper"), bounds, strict=True))

    def predict(self, data: Data) -> pd.DataFrame:
        """Each unit's RUL at its last row: columns unit, rul, lower, upper. A value at the cap means "at least"."""
        fleet = self.read(data)
        return pd.DataFrame({"unit": fleet.units, **self._predict(fleet, fleet.last_rows)})

    def history(self, data: Data, unit: str | int) -> pd.DataFrame:
        """What would have been predicted at each of a unit's rows: columns time, rul, lower, upper."""
        fleet = self.read(data)
        fleet = fleet.select([fleet.index(unit)])
        return pd.DataFrame({"time": fleet.time, **self._predict(fleet, np.arange(len(fleet.time)))})

    def explain(self, data: Data, unit: str | int, count: int = 5) -> Explanation:
        """The past segments most like the unit's latest window, each from a different unit."""
        fleet = self.read(data)
        fleet = fleet.select([fleet.index(unit)])
        with isolated():
            return explain(self.model, fleet.units[0], self._series(fleet, self.model.scaler), count)

    def compare(self, data: Data) -> pd.DataFrame:
        """`predict`, with a column `truth`. Units that ran to failure are cut at 30%, 40% ... 90% of their rows."""
        fleet = self.read(data)
        library, values = self.model.library, self._series(fleet, self.model.scaler)
        if seen := np.count_nonzero(library.series(values.life, self.device).twins(values, fleet.last_rows) >= 0):
            message = f"{fleet.name}: {seen} of {len(fleet)} units were in the training data, so the error is too low"
            warnings.warn(message, DataWarning, stacklevel=2)
        cases = fleet.cases()
        return self.predict(cases).assign(truth=cases.truth)

    def evaluate(self, data: Data) -> dict[str, float]:
        """RMSE, Score, Accuracy, MAE, R², coverage and width over `compare`."""
        rul, lower, upper, truth = self.compare(data)[["rul", "lower", "upper", "truth"]].to_numpy().T
        return metrics.summarise(rul, lower, upper, truth, self.model.rul_cap, self.model.scaler.step)

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        save_model(self.model, Path(path), overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto", network: NetworkFactory | None = None) -> Self:
        """Loading runs no code, so a network of your own needs its factory again."""
        model = load_model(Path(path), find_device(device), network)
        settings = {name: getattr(model, name) for name in ("window", "n_neighbors", "rul_cap", "level", "seed")}
        predictor = cls(network=model.recipe, device=device, **settings)
        predictor._model = model
        return predictor
