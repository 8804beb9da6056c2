"""`Model`: all that a fit learns. `fit_model` makes one, and `RULPredictor` is the way that users reach both."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import torch

from rul_predictors import metrics
from rul_predictors.ensemble.networks import Pretrained
from rul_predictors.ensemble.prediction import Ensemble
from rul_predictors.ensemble.training import OutOfFold, train_ensemble
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.schema import Schema
from rul_predictors.intervals import Calibration
from rul_predictors.members.training_set import TrainingSet
from rul_predictors.settings import EnsembleSettings, Recipe, TrainingSetSettings
from rul_predictors.signals.checks import check_like_training
from rul_predictors.signals.scaled import ScaledFleet, duplicate_units
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.windows import BASELINE_SHARE
from rul_predictors.similarity.attention import SensorAttention
from rul_predictors.support.runtime import isolated


@dataclass(frozen=True)
class TrainingHistories:
    """The training units' scaled readings, which a model keeps so that explanations can search them.

    Attributes:
        units: The units' names.
        offsets: Each unit's first row, and then the number of rows. Shape (units + 1,).
        failed: Whether each unit ran to failure. Shape (units,).
        groups: Each unit's machine, as in `Fleet.groups`. Shape (units,).
        unlogged: The time from each unit's last row to its failure, in the fleet's unit of time. Shape (units,).
        time: Each row's time, in the fleet's unit of time. Shape (rows,).
        ages: Each row's age, in sampling steps. Shape (rows,).
        values: Shape (rows, sensors).
    """

    units: list[str]
    offsets: np.ndarray
    failed: np.ndarray
    groups: np.ndarray
    unlogged: np.ndarray
    time: np.ndarray
    ages: np.ndarray
    values: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A fitted predictor of remaining useful life (RUL).

    Attributes:
        recipe: The settings that it was fitted with.
        window: L, in sampling steps.
        n_neighbors: M.
        rul_cap: The longest RUL that it tells apart, in the fleet's unit of time, or None.
        level: The share of true values that its intervals should cover.
        seed: The seed of the fit.
        device: Where its networks are.
        schema: How the training table was read, so that later tables are read alike.
        scaler: The scaling of sensors and time.
        attention: The sensor weights of Attention-DTW, or None for equal ones.
        ensemble: The networks and trees.
        calibration: The intervals.
        late_calibration: The intervals for a unit whose log begins in mid-life.
        histories: The training units.
        validation: The `rmse`, `mae`, `r2` and interval `width` on held-out training units.
        held_out: The predictions behind those figures. It is not saved, so it is empty in a loaded model.
    """

    recipe: Recipe
    window: int
    n_neighbors: int
    rul_cap: float | None
    level: float
    seed: int
    device: torch.device
    schema: Schema
    scaler: Scaler
    attention: SensorAttention | None
    ensemble: Ensemble
    calibration: Calibration
    late_calibration: Calibration
    histories: TrainingHistories
    validation: dict[str, float]
    held_out: pd.DataFrame = field(default_factory=pd.DataFrame)

    def scale(self, fleet: Fleet) -> ScaledFleet:
        """Scale units as the training units were scaled.

        Args:
            fleet: Units that `check_like_training` has found usable.

        Returns:
            Their scaled readings, on the model's device.
        """
        return ScaledFleet.of(fleet, self.scaler, self.device)

    def scaled_histories(self) -> ScaledFleet:
        """Prepare the training units for cutting windows.

        Returns:
            Their scaled readings, on the model's device.
        """
        histories = self.histories
        return ScaledFleet.from_arrays(
            histories.values, histories.ages, histories.offsets, self.scaler.life, self.device
        )

    def count_training_units(self, fleet: Fleet) -> int:
        """Count the units of a fleet that the model was fitted on, whatever they are now called.

        Args:
            fleet: Units that `check_like_training` has found usable.

        Returns:
            How many have the same readings as a training unit.
        """
        duplicates = duplicate_units(self.scaled_histories(), self.scale(fleet), fleet.last_rows)
        return int(np.count_nonzero(duplicates >= 0))

    def predict(self, fleet: Fleet, rows: np.ndarray) -> pd.DataFrame:
        """Predict the RUL at given rows, each from its unit's history up to then.

        Args:
            fleet: Units that `check_like_training` has found usable.
            rows: Shape (N,).

        Returns:
            N rows of `rul`, `lower` and `upper`, in the fleet's unit of time.
        """
        with isolated():
            scaled = self.scale(fleet)
            predicted = self.ensemble.predict(scaled, rows)

        # A log that begins after the time that the baseline covers has shown nothing of the unit when it was new.
        first_ages = scaled.ages.cpu().numpy()[scaled.first_rows_of(rows)]
        began_late = first_ages > 1 + BASELINE_SHARE * self.scaler.life
        cap = self.rul_cap or np.inf
        cap_in_steps = cap / self.scaler.step
        in_steps = np.where(
            began_late,
            self.late_calibration.bounds(predicted, cap_in_steps),
            self.calibration.bounds(predicted, cap_in_steps),
        )

        # A value at the cap must equal it exactly, which dividing and multiplying by the step does not ensure.
        rul, lower, upper = np.where(in_steps == cap_in_steps, cap, in_steps * self.scaler.step)
        return pd.DataFrame({"rul": rul, "lower": lower, "upper": upper})


def fit_model(
    fleet: Fleet,
    recipe: Recipe,
    *,
    window: int,
    n_neighbors: int,
    rul_cap: float | None,
    level: float,
    seed: int,
    device: torch.device,
    in_service: Fleet | None,
    start_from: Model | None,
    progress: bool,
) -> Model:
    """Prepare the training units, train the ensemble, and calibrate its intervals.

    Args:
        fleet: The training units.
        recipe: The settings.
        window: L, in sampling steps.
        n_neighbors: M.
        rul_cap: The longest RUL worth telling apart, in the fleet's unit of time, or None.
        level: The share of true values that the intervals should cover.
        seed: Picks the folds, the first weights and the batches.
        device: Where to train.
        in_service: The units to personalise the training for, if any.
        start_from: The model whose networks to start from, when fine-tuning.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The model.
    """
    pretrained = None
    if start_from is not None:
        networks = [member.network for member in start_from.ensemble.members]
        pretrained = Pretrained(networks, inputs=start_from.scaler.inputs)

    with isolated():
        training_set = TrainingSet(fleet, recipe.settings_for(TrainingSetSettings), rul_cap, device, seed)
        scaled_in_service = None
        if in_service is not None:
            usable = check_like_training(in_service, training_set.scaler).usable
            scaled_in_service = ScaledFleet.of(usable, training_set.scaler, device)
        ensemble, out_of_fold = train_ensemble(
            training_set,
            recipe.settings_for(EnsembleSettings),
            window=window,
            n_neighbors=n_neighbors,
            in_service=scaled_in_service,
            pretrained=pretrained,
            progress=progress,
        )
        # Explanations need the sensor weights. If no neighbours were sought above, this is what trains them.
        attention = training_set.attention

    truth = training_set.capped_rul(out_of_fold.rows)
    units = fleet.unit_of_row[out_of_fold.rows]
    calibration = Calibration.fit(out_of_fold.predicted, truth, units, training_set.cap, level)
    late_calibration = Calibration.fit(out_of_fold.predicted_from_late_start, truth, units, training_set.cap, level)
    held_out = _held_out_table(training_set, out_of_fold, calibration)

    return Model(
        recipe=recipe,
        window=window,
        n_neighbors=n_neighbors,
        rul_cap=float(rul_cap) if rul_cap and np.isfinite(rul_cap) else None,
        level=level,
        seed=seed,
        device=device,
        schema=fleet.schema,
        scaler=training_set.scaler,
        attention=attention,
        ensemble=ensemble,
        calibration=calibration,
        late_calibration=late_calibration,
        histories=_training_histories(training_set),
        validation=_validation_figures(held_out),
        held_out=held_out,
    )


def _held_out_table(training_set: TrainingSet, out_of_fold: OutOfFold, calibration: Calibration) -> pd.DataFrame:
    fleet = training_set.fleet
    step = training_set.scaler.step
    rows = out_of_fold.rows
    rul, lower, upper = calibration.bounds(out_of_fold.predicted, training_set.cap) * step
    names = np.array(fleet.units, object)
    return pd.DataFrame(
        {
            "unit": names[fleet.unit_of_row[rows]],
            "time": fleet.time[rows],
            "rul": rul,
            "lower": lower,
            "upper": upper,
            "truth": training_set.capped_rul(rows) * step,
        }
    )


def _validation_figures(held_out: pd.DataFrame) -> dict[str, float]:
    widths = (held_out["upper"] - held_out["lower"]).to_numpy()
    return {
        "rmse": metrics.rmse(held_out["rul"], held_out["truth"]),
        "mae": metrics.mae(held_out["rul"], held_out["truth"]),
        "r2": metrics.r2(held_out["rul"], held_out["truth"]),
        "width": float(widths.mean()),
    }


def _training_histories(training_set: TrainingSet) -> TrainingHistories:
    fleet = training_set.fleet
    return TrainingHistories(
        units=list(fleet.units),
        offsets=fleet.offsets,
        failed=fleet.failed,
        groups=fleet.groups,
        unlogged=fleet.unlogged,
        time=fleet.time,
        ages=training_set.scaled.ages.cpu().numpy(),
        values=training_set.scaled.values.cpu().numpy(),
    )
