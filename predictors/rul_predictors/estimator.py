"""`RULPredictor`: fit on histories, and predict remaining useful life."""

import inspect
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rul_predictors import metrics
from rul_predictors.errors import DataWarning, InputError
from rul_predictors.explanation import Explanation, explain
from rul_predictors.fitting import fit_model
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.lattice import Point, check_point, check_points
from rul_predictors.forecasts import forecast
from rul_predictors.model import Model
from rul_predictors.reading.loading import Data, load_fleet
from rul_predictors.settings import NetworkFactory, Recipe, find_recipe, is_small
from rul_predictors.signals.checks import check_like_training
from rul_predictors.storage import load_model, save_model
from rul_predictors.support.arguments import check_cap, check_level, check_times, check_whole
from rul_predictors.support.devices import CPU, find_device

if TYPE_CHECKING:
    from sklearn.utils import Tags


class RULPredictor:
    """Predicts each unit's remaining useful life (RUL), with an interval, from its sensors' history.

    It is an ensemble of CNN-LSTM networks, randomised trees and a Gaussian process, which gives each unit a survival
    curve. RUL, intervals and risks are all read from that, in the fleet's own unit of time. Wherever a method takes
    `data`, that is a `Fleet` or anything that `load_fleet` reads, such as a path or a DataFrame.

    It follows scikit-learn: the constructor only stores its arguments, `fit` checks them, and `sklearn.base.clone`
    gives an unfitted copy.

    Args:
        window: L, the length of the history that a network reads, in sampling steps. The default is a third to a
            half of the fleet's median life.
        n_neighbors: M, the similar past windows that are found for each unit. The networks' errors on them correct its
            prediction. The default is 150, or fewer in a small fleet.
        tuned_points: Further points (L, M), best first, as `rul_agents.tune` finds them. Each adds a network, trees on
            its window and its own neighbours to the blend.
        network: What to train, trees included. A preset's name, a `Recipe`, or a factory for a network of your own,
            `(sensors, points, context) -> torch.nn.Module`.
        rul_cap: The longest RUL worth telling apart. The default is the fleet's: 125 for C-MAPSS, and otherwise none.
        level: The share of true values that the intervals should cover.
        seed: Picks the folds, the first weights and the batches.
        device: "cpu", "cuda", "cuda:N", or "auto" for CUDA where it works. Under "auto", small networks
            predict on the CPU.
        progress: Whether to show a progress bar on standard error.

    Attributes:
        window_: After `fit` or `load`, the L that was used, or the best tuned point's.
        n_neighbors_: After `fit` or `load`, the M, likewise.
        untuned_: After a `fit` with tuned points, the predictor that it would have given without. It is not saved.

    Example:
        >>> from rul_predictors import Recipe, RULPredictor, simulate_fleet
        >>> fleet = simulate_fleet(22, life=60)
        >>> history = fleet.select(range(20))
        >>> in_service = fleet.select([20, 21], lengths=[10, fleet.lengths[21] - 5])
        >>> model = RULPredictor(network=Recipe(batches=60, folds=3)).fit(history)
        >>> model
        RULPredictor(network=Recipe(batches=60, folds=3))
        >>> model.window_, model.n_neighbors_
        (30, 100)
        >>> table = model.predict(in_service)
        >>> list(table)
        ['unit', 'rul', 'lower', 'upper', 'status', 'age', 'last_reading']
        >>> table.sort_values("rul")["unit"].tolist()  # Unit 22 is five cycles from failure.
        ['22', '21']
    """

    def __init__(
        self,
        window: int | None = None,
        n_neighbors: int | None = None,
        *,
        tuned_points: Sequence[Point] = (),
        network: str | Recipe | NetworkFactory = "hybrid",
        rul_cap: float | None = None,
        level: float = 0.9,
        seed: int = 0,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self.window = window
        self.n_neighbors = n_neighbors
        self.tuned_points = tuned_points
        self.network = network
        self.rul_cap = rul_cap
        self.level = level
        self.seed = seed
        self.device = device
        self.progress = progress

    # Fitting.

    def fit(self, data: Data, for_units: Data = None) -> Self:
        """Learn from the histories of past units.

        Args:
            data: The histories. At least 3 lives must have ended in failure. A C-MAPSS name means its training set.
                To pass events or other options, read them with `load_fleet` first.
            for_units: The units in service. Past windows like their latest count for more in the networks' training.

        Returns:
            This predictor, fitted.

        Raises:
            InputError: If the data, or an argument of the constructor, cannot be used.
        """
        return self._fit(data, for_units, start_from=None)

    def fine_tune(self, data: Data, for_units: Data = None, **params: Any) -> Self:
        """Fit a new predictor on a second fleet, with networks that start from this one's weights.

        Args:
            data: The second fleet's histories. Its sensors may be others.
            for_units: Its units in service, as for `fit`.
            **params: Arguments of the constructor. The network, level, seed and device carry over unless given. L, M
                and the cap belong to a fleet, so they do not.

        Returns:
            The new predictor. This one is unchanged.
        """
        model = self.model
        params = {
            "network": model.recipe,
            "level": model.level,
            "seed": model.seed,
            "device": self.device,
            **params,
        }
        tuned = type(self)(**params)
        return tuned._fit(data, for_units, start_from=model)

    def _fit(self, data: Data, for_units: Data, start_from: Model | None) -> Self:
        # The arguments that need no data are checked first, since reading can take a while.
        recipe = find_recipe(self.network)
        seed = check_whole("seed", self.seed, least=0)
        device = find_device(self.device)
        rul_cap = None if self.rul_cap is None else check_cap(self.rul_cap)
        level = check_level(self.level)

        fleet = load_fleet(data)
        point = check_point(fleet, self.window, self.n_neighbors)
        tuned_points = check_points(fleet, self.tuned_points)
        in_service = None if for_units is None else load_fleet(for_units, split="test", like=fleet.schema).current()
        untuned, tuned = fit_model(
            fleet,
            recipe,
            point=point,
            tuned_points=tuned_points,
            rul_cap=rul_cap or fleet.rul_cap,
            level=level,
            seed=seed,
            device=device,
            in_service=in_service,
            start_from=start_from,
            progress=self.progress,
        )
        self._set_model(tuned or untuned)
        vars(self).pop("untuned_", None)
        if tuned is not None:
            self.untuned_ = type(self)(**self.get_params()).set_params(tuned_points=())
            self.untuned_._set_model(untuned)
        return self

    def _set_model(self, model: Model) -> None:
        # A GPU gains a small network nothing in prediction, and takes seconds to start.
        stays_on_cpu = self.device == "auto" and is_small(model.recipe.architecture)
        self._model = model.to(CPU if stays_on_cpu else find_device(self.device))
        self.window_ = model.window
        self.n_neighbors_ = model.n_neighbors

    @property
    def model(self) -> Model:
        """All that `fit` learnt. Its `validation` has the error on held-out training units."""
        if not hasattr(self, "_model"):
            raise InputError("this predictor is not fitted; call fit() or RULPredictor.load()")
        return self._model

    @property
    def held_out(self) -> pd.DataFrame:
        """Predictions over the whole lives of the training units, each by a model that never saw its machine.

        The columns are `unit`, `time`, `rul`, `lower`, `upper`, `truth`, `lasted`, `failed` and `fold`. `lasted` is the
        time to the unit's end, and `failed` says whether that was a failure. `truth` is the RUL held at the cap, and is
        NaN where it is not yet known. The table is saved with the model, and is empty before `fit`.
        """
        if not hasattr(self, "_model"):
            return pd.DataFrame()
        return self._model.held_out_table()

    # Predicting.

    def read(self, data: Data, **options: Any) -> Fleet:
        """Read units in service by the model's schema, which is how its training table was read.

        The other methods do this themselves. Call it first to pass them options, or to read a file only once.

        Args:
            data: The units. A C-MAPSS name means its test set.
            **options: Further arguments of `load_fleet`, such as `events` or `truth`.

        Returns:
            The fleet, with all the lives of each machine.
        """
        return load_fleet(data, split="test", like=self.model.schema, **options)

    def predict(
        self, data: Data, *, horizon: float | None = None, level: float | None = None, **options: Any
    ) -> pd.DataFrame:
        """Predict the RUL of each machine's current life, at its last row.

        Args:
            data: The logs of the machines in service. A C-MAPSS name means its test set.
            horizon: Adds a column `risk`: the chance of failing within this time from the last row.
            level: The share of true values that the intervals should cover, if not that of the fit.
            **options: Arguments of `load_fleet`, such as `events`.

        Returns:
            One row for each machine: `unit`, `rul`, the interval's `lower` and `upper` ends, `status`, `age`, and the
            time of its `last_reading`, as it was logged. The others are in the fleet's unit of time, and a value at the
            cap means "at least this long". The status is "ok", "failed", or a few words on why the figures need care.
            A machine whose rows cannot be used has NaN, and a status that begins "not predicted".

        Raises:
            InputError: If the units were not logged as the training units were, or none can be predicted.
        """
        level = None if level is None else check_level(level)
        times = None if horizon is None else check_times("horizon", horizon, most=1)
        table, survival = forecast(self.model, self.read(data, **options).current(), level, times)
        return table if horizon is None else table.assign(risk=1 - survival[:, 0])

    def survival(self, data: Data, times: ArrayLike, **options: Any) -> pd.DataFrame:
        """Give each machine's survival curve: its chance of lasting some times beyond its last row.

        Args:
            data: As for `predict`, whose `status` applies here too.
            times: One or more times from 0 up, in the fleet's unit of time. They may pass the cap.
            **options: Arguments of `load_fleet`, such as `events`.

        Returns:
            A row for each machine, indexed by `unit`, and a column for each time. A machine that has failed has 0, and
            one that cannot be predicted has NaN.

        Raises:
            InputError: As for `predict`, or if a time is negative.
        """
        checked_times = check_times("times", times)
        table, survival = forecast(self.model, self.read(data, **options).current(), times=checked_times)
        return pd.DataFrame(survival, index=pd.Index(table["unit"]), columns=pd.Index(checked_times, name="time"))

    def history(self, data: Data, unit: str | int) -> pd.DataFrame:
        """Show what would have been predicted at each of one unit's rows.

        Args:
            data: Logs that include the unit.
            unit: Its name. A machine's name means its current life.

        Returns:
            One row for each of its rows: `time`, `rul`, `lower` and `upper`, in the fleet's unit of time.
        """
        one_unit = self._read_unit(data, unit)
        table = self.model.predict(one_unit, rows=np.arange(len(one_unit.time))).table
        table.insert(0, "time", one_unit.time)
        return table

    def explain(self, data: Data, unit: str | int, count: int = 5) -> Explanation:
        """Find the past segments most like one unit's latest window.

        Args:
            data: Logs that include the unit.
            unit: Its name.
            count: How many segments, each from a different training machine.

        Returns:
            The segments, how long their units then lasted, and the sensors that counted most.
        """
        return explain(self.model, self._read_unit(data, unit), count)

    def _read_unit(self, data: Data, unit: str | int) -> Fleet:
        fleet = self.read(data)
        return check_like_training(fleet.select([fleet.index(unit)]), self.model.scaler).usable

    # Measuring the error.

    def compare(self, data: Data) -> pd.DataFrame:
        """Set predictions beside the truth. A `DataWarning` says if the model was fitted on any of the units.

        Args:
            data: A test set with a truth. Or units that ran to failure, which are each cut short at 30%, 40% ... 90%
                of their rows.

        Returns:
            One row for each case: `unit`, `rul`, `lower` and `upper` as from `predict`, and the uncapped `truth`.
        """
        fleet = self.read(data)
        cases = fleet.cases()
        if refused := check_like_training(cases, self.model.scaler).refused:  # A score of the rest would mislead.
            raise InputError(f"{fleet.name}: {next(iter(refused.values()))}")

        scored = fleet if fleet.truth is not None else fleet.select(np.flatnonzero(fleet.failed))
        if seen := self.model.count_training_units(scored):
            message = f"{fleet.name}: {seen} of {len(scored)} units were in the training data, so the error is too low"
            warnings.warn(message, DataWarning, stacklevel=2)
        predicted = self.model.predict(cases, cases.last_rows).table
        return pd.concat([pd.Series(cases.units, name="unit"), predicted], axis=1).assign(truth=cases.truth)

    def evaluate(self, data: Data) -> dict[str, float]:
        """Measure the error over the cases of `compare`.

        Args:
            data: As for `compare`.

        Returns:
            `units` (the number of cases), `rmse`, `rmse_uncapped`, `mae`, `r2`, `score`, `accuracy`, `coverage` and
            `width`. `rul_predictors.metrics` defines each.
        """
        cases = self.compare(data)
        return metrics.summarise(
            rul=cases["rul"].to_numpy(),
            lower=cases["lower"].to_numpy(),
            upper=cases["upper"].to_numpy(),
            truth=cases["truth"].to_numpy(),
            cap=self.model.rul_cap,
            step=self.model.scaler.step,
        )

    # Saving and loading.

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write the fitted model to a folder.

        Args:
            path: The folder.
            overwrite: Whether it may already hold something. An older model there is replaced, and other files stay.

        Raises:
            InputError: If the folder is taken, or cannot be made.
        """
        save_model(self.model, Path(path), overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, device: str = "auto", network: NetworkFactory | None = None) -> Self:
        """Read a model that `save` wrote. Loading runs no code from the folder.

        Args:
            path: The folder.
            device: Where to predict, as for the constructor.
            network: For a model with a network of your own, the factory that it was fitted with.

        Returns:
            A fitted predictor, whose parameters are those that the fit used.

        Raises:
            InputError: If the folder is not a model, is damaged, is from a newer release, or needs a factory.
        """
        model = load_model(Path(path), network)
        predictor = cls(
            window=model.point[0],
            n_neighbors=model.point[1],
            tuned_points=model.tuned_points,
            network=model.recipe,
            rul_cap=model.rul_cap,
            level=model.level,
            seed=model.seed,
            device=device,
        )
        predictor._set_model(model)
        return predictor

    # scikit-learn's protocol. Inheriting it from `BaseEstimator` would add a second of imports to every prediction.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the constructor's arguments.

        Args:
            deep: Taken for scikit-learn's sake. No argument is itself an estimator, so it changes nothing.

        Returns:
            Each argument's current value, by name.
        """
        return {name: getattr(self, name) for name in self._default_params()}

    def set_params(self, **params: Any) -> Self:
        """Change the constructor's arguments. A fitted model stays as it is until the next `fit`.

        Args:
            **params: The new values, by name.

        Returns:
            This predictor.

        Raises:
            InputError: If a name is not an argument of the constructor. Nothing is then changed.
        """
        known = self._default_params()
        for name in params:
            if name not in known:
                raise InputError(f"{type(self).__name__} has no parameter {name!r}; it has {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    @classmethod
    def _default_params(cls) -> dict[str, object]:
        defaults: dict[str, object] = {}
        for name, parameter in inspect.signature(cls).parameters.items():
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                defaults |= RULPredictor._default_params()  # A subclass that passes its other arguments on.
            else:
                defaults[name] = parameter.default
        return defaults

    def __repr__(self) -> str:
        """Show the arguments that differ from their defaults."""
        changed = []
        for name, default in self._default_params().items():
            value = getattr(self, name)
            if repr(value) != repr(default):
                shown = str(value) if isinstance(value, Recipe) else repr(value)
                changed.append(f"{name}={shown}")
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> "Tags":
        """Tell scikit-learn's tools that `fit` takes no labels, since it works them out from the histories."""
        from sklearn.utils import Tags, TargetTags

        return Tags(estimator_type=None, target_tags=TargetTags(required=False))
