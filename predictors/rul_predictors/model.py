"""`Model`: all that a fit learns. `fitting.fit_model` makes one, and users reach both through `RULPredictor`."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import torch

from rul_predictors.distribution.curves import Curves
from rul_predictors.distribution.fixed_intervals import StoredIntervals
from rul_predictors.ensemble.held_out import HeldOut
from rul_predictors.ensemble.life import Cases, LifeModel
from rul_predictors.ensemble.prediction import Ensemble
from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.lattice import Point
from rul_predictors.fleets.schema import Schema
from rul_predictors.settings import Recipe
from rul_predictors.signals.faults import LogNorms
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.scaling import Scaler
from rul_predictors.statuses import find_doubts
from rul_predictors.support.runtime import in_threads, isolated

_ROWS_A_PART = 2**16  # On a CPU, a larger fleet is predicted in parts, side by side.


class Predictions(NamedTuple):
    """What a model says at N rows.

    Attributes:
        table: N rows of `rul`, `lower` and `upper`, in the fleet's unit of time.
        survival: The chance of lasting each of the times that were asked about. Shape (N, times).
        doubts: For some of the rows, by position, why their figures need care.
    """

    table: pd.DataFrame
    survival: np.ndarray
    doubts: dict[int, list[str]]


def _parts_with(rows: np.ndarray, fleet: Fleet) -> list[range]:
    """Cut a fleet into runs of units, and return those that hold any of these rows."""
    part_of_unit = fleet.first_rows // _ROWS_A_PART
    wanted = np.unique(part_of_unit[fleet.unit_of_row[rows]])
    return [range(*np.searchsorted(part_of_unit, [part, part + 1])) for part in wanted]


def _join(parts: list[tuple[np.ndarray, Predictions]]) -> Predictions:
    """Put together predictions that were made in parts. Each comes with its rows' positions in the whole."""
    order = np.argsort(np.concatenate([positions for positions, _ in parts]))
    return Predictions(
        table=pd.concat([part.table for _, part in parts]).iloc[order].reset_index(drop=True),
        survival=np.concatenate([part.survival for _, part in parts])[order],
        doubts={int(positions[case]): own for positions, part in parts for case, own in part.doubts.items()},
    )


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
        point: The (L, M) that it was fitted at, with L in sampling steps.
        tuned_points: The further points whose members joined it, best first.
        rul_cap: The longest RUL that it tells apart, in the fleet's unit of time, or None.
        level: The share of true values that its intervals should cover.
        seed: The seed of the fit.
        device: Where its networks are.
        schema: How the training table was read, so that later tables are read alike.
        scaler: The scaling of sensors and time.
        norms: What the training logs were like, so that a faulty one can be told.
        ensemble: The networks, the trees, the Gaussian process and the neighbours.
        life: What turns their estimates into survival curves. A model of format 1 has only intervals in its place.
        histories: The training units.
        validation: The `rmse`, `mae`, `r2` and interval `width` on held-out training units, running ones too.
        out_of_fold: The curves behind those figures, or None in a model of format 1.
    """

    recipe: Recipe
    point: Point
    tuned_points: tuple[Point, ...]
    rul_cap: float | None
    level: float
    seed: int
    device: torch.device
    schema: Schema
    scaler: Scaler
    norms: LogNorms
    ensemble: Ensemble
    life: LifeModel | StoredIntervals
    histories: TrainingHistories
    validation: dict[str, float]
    out_of_fold: HeldOut | None

    @property
    def window(self) -> int:
        """L, in sampling steps: the best tuned point's, if there is one."""
        return (*self.tuned_points, self.point)[0][0]

    @property
    def n_neighbors(self) -> int:
        """M, likewise."""
        return (*self.tuned_points, self.point)[0][1]

    def to(self, device: torch.device) -> Self:
        """Move the networks.

        Args:
            device: Where they are to predict.

        Returns:
            The model on that device. It shares its networks with this one, which is not to be used afterwards.
        """
        for member in self.ensemble.members:
            member.network.to(device)
        if attention := self.ensemble.matcher.attention:
            attention.to(device)
        return replace(self, device=device)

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
        return int(np.count_nonzero(self.ensemble.groups_of(self.scale(fleet), fleet.last_rows) >= 0))

    def predict(
        self, fleet: Fleet, rows: np.ndarray, level: float | None = None, times: np.ndarray | None = None
    ) -> Predictions:
        """Predict at given rows, each from its unit's history up to then.

        Args:
            fleet: Units that `check_like_training` has found usable.
            rows: Shape (N,).
            level: The share of true values that the intervals should cover, if not the model's own.
            times: The times ahead to give the chance of lasting, in the fleet's unit of time. Shape (times,).

        Returns:
            The predictions.

        Raises:
            InputError: If the model is of format 1, and is asked for chances or for another level.
        """
        level = level or self.level
        steps_ahead = np.empty(0) if times is None else times / self.scaler.step
        if isinstance(self.life, StoredIntervals) and (times is not None or level != self.level):
            raise self._fit_again("survival curve" if times is not None else f"interval but at level {self.level:g}")

        parts = _parts_with(rows, fleet)
        if len(parts) == 1 or self.device.type != "cpu":
            with isolated():
                return self._predict_together(fleet, rows, level, steps_ahead)

        def predict_part(units: range) -> tuple[np.ndarray, Predictions]:
            first_row, stop = fleet.offsets[[units.start, units.stop]]
            positions = np.flatnonzero((rows >= first_row) & (rows < stop))
            own_rows = rows[positions] - first_row
            return positions, self._predict_together(fleet.select(units), own_rows, level, steps_ahead)

        with isolated():
            return _join(in_threads(predict_part, parts))

    def _predict_together(self, fleet: Fleet, rows: np.ndarray, level: float, steps_ahead: np.ndarray) -> Predictions:
        cases = self._cases(fleet, rows)
        if isinstance(self.life, StoredIntervals):
            outlook, survival = None, np.empty((len(rows), 0))
            predicted = self.ensemble.estimate(cases.scaled, rows).rul
            first_ages = cases.scaled.ages_at(cases.scaled.first_rows_of(rows))
            bounds = self.life.bounds(predicted, first_ages > self.norms.first_age, self.ensemble.cap)
        else:
            outlook = self.life.outlook(self.ensemble, cases)
            survival = outlook.curves.survival(steps_ahead)
            bounds = outlook.curves.bounds(level, self.ensemble.cap)
        return Predictions(self._in_fleets_time(bounds), survival, doubts=find_doubts(cases, outlook, self.scaler))

    def held_out_table(self) -> pd.DataFrame:
        """Read the figures off the out-of-fold curves.

        Returns:
            The table that `RULPredictor.held_out` describes.

        Raises:
            InputError: If the model is of format 1.
        """
        if self.out_of_fold is None:
            raise self._fit_again("held-out predictions")
        histories, rows = self.histories, self.out_of_fold.rows
        units = np.searchsorted(histories.offsets, rows, side="right") - 1
        end_times = histories.time[histories.offsets[1:] - 1] + histories.unlogged
        lasted = end_times[units] - histories.time[rows]
        failed = histories.failed[units]
        cap = self.rul_cap or np.inf
        with isolated():
            bounds = Curves.from_shapes(self.out_of_fold.shapes).bounds(self.level, self.ensemble.cap)

        table = self._in_fleets_time(bounds)
        table.insert(0, "unit", np.array(histories.units, object)[units])
        table.insert(1, "time", histories.time[rows])
        truth = np.where(failed | (lasted >= cap), np.minimum(lasted, cap), np.nan)
        return table.assign(truth=truth, lasted=lasted, failed=failed, fold=self.out_of_fold.folds)

    def _cases(self, fleet: Fleet, rows: np.ndarray) -> Cases:
        readings = self.scaler.clean(fleet)
        scaled = ScaledFleet.of(fleet, self.scaler, self.device, readings)
        view = self.norms.inspect(fleet, self.scaler, readings, scaled, rows)
        return Cases(
            readings=readings,
            scaled=scaled,
            view=view,
            last_heard=self.norms.last_heard(view, readings, scaled.life),
            begins_late=self.norms.begins_late(view, scaled),
            clock_tells_age=self.scaler.clock_tells_age(fleet)[fleet.unit_of_row[rows]],
        )

    def _in_fleets_time(self, bounds: np.ndarray) -> pd.DataFrame:
        # A value at the cap must equal it exactly, which dividing and multiplying by the step does not ensure.
        rul, lower, upper = np.where(bounds == self.ensemble.cap, self.rul_cap or np.inf, bounds * self.scaler.step)
        return pd.DataFrame({"rul": rul, "lower": lower, "upper": upper})

    @staticmethod
    def _fit_again(wanted: str) -> InputError:
        return InputError(f"this model is from release 0.1.0, which stored no {wanted}; fit it again to get that")
