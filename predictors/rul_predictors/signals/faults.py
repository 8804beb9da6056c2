"""Faults in a unit's log: sensors that are dead or stuck, gaps, a late start, and an age that cannot be right.

A fault is what the training logs seldom show. If half of them lack a sensor, the members have learnt to do without it.
Times are in sampling steps.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.signals.cleaning import Readings
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.windows import BASELINE_SHARE
from rul_predictors.support.indexing import latest_marked

# What is known of an age.
AGE_MAY_BE_LOW, AGE_IS_RIGHT, AGE_MAY_BE_HIGH = -1, 0, 1

# The least that counts as a fault, in sampling steps and as a share of the median life. The larger of the two holds.
_LEAST_SILENCE = (1, 0.03)
_LEAST_GAP = (5, 0.1)
_LEAST_STUCK_ROWS = 8
# A fault must also be this many times what nine in ten training logs stay within. For silence, that is nine in ten
# training rows.
_USUAL_SHARE = 0.9
_TIMES_USUAL = 1.5
_TIMES_USUAL_RUN = 4  # Runs of equal readings come by chance, and a large fleet has some long ones.


class LogView(NamedTuple):
    """What can be relied on in the logs of N units, each up to one of its rows.

    Attributes:
        rows: Shape (N,).
        first_rows: Where the log begins, or begins again after its latest gap. Shape (N,).
        good_rows: Each sensor's last good reading: the row itself, unless the sensor has long been silent or stuck. It
            is before the first row if there is none. Shape (N, sensors).
        ages: What the clock says. Shape (N,).
        age_doubts: `AGE_IS_RIGHT` or one of its like. Shape (N,).
        knows_attributes: Whether all the unit's attributes are ones that training showed. Shape (N,).
    """

    rows: np.ndarray
    first_rows: np.ndarray
    good_rows: np.ndarray
    ages: np.ndarray
    age_doubts: np.ndarray
    knows_attributes: np.ndarray

    @property
    def is_silent(self) -> np.ndarray:
        """Whether each sensor has long had no good reading. Shape (N, sensors)."""
        return self.good_rows < self.rows[:, None]

    @property
    def lacks_inputs(self) -> np.ndarray:
        """Whether a sensor is silent, or an attribute unknown. Shape (N,)."""
        return self.is_silent.any(axis=1) | ~self.knows_attributes

    def take(self, positions: np.ndarray) -> "LogView":
        """Pick some of the units.

        Args:
            positions: Which ones, by position or as booleans.

        Returns:
            Their view.
        """
        return LogView(*(array[positions] for array in self))


@dataclass(frozen=True)
class LogNorms:
    """The most that a sound log shows of each kind of fault.

    Attributes:
        silence: The time since a sensor's last good reading. Shape (sensors,).
        equal_rows: The rows for which a sensor reads exactly the same. Shape (sensors,).
        gap: The time between two rows with readings.
        first_age: The age at which the log begins.
    """

    silence: np.ndarray
    equal_rows: np.ndarray
    gap: float
    first_age: float

    @classmethod
    def fit(cls, fleet: Fleet, scaler: Scaler, readings: Readings, scaled: ScaledFleet) -> Self:
        """Learn what the training logs are like.

        Args:
            fleet: The training units.
            scaler: Their scaler.
            readings: Their readings.
            scaled: The same units, scaled.

        Returns:
            The norms.
        """
        rows = np.arange(len(fleet.time))
        ages = scaled.ages_at(rows)
        first_rows = scaled.first_rows_of(rows)

        def usual_most(by_row: np.ndarray) -> float:
            return float(np.quantile(np.maximum.reduceat(by_row, fleet.first_rows), _USUAL_SHARE))

        silences, runs = [], []
        for name, usable in zip(scaler.sensors, readings.usable.T, strict=True):
            silences.append(np.quantile(ages - ages[np.maximum(latest_marked(usable), first_rows)], _USUAL_SHARE))
            _, repeats = _runs(fleet, name)
            runs.append(usual_most(repeats + 1))
        return cls(
            silence=np.maximum(_TIMES_USUAL * np.array(silences), _least(_LEAST_SILENCE, scaler.life)),
            equal_rows=np.maximum(_TIMES_USUAL_RUN * np.array(runs), _LEAST_STUCK_ROWS).astype(int),
            gap=max(_TIMES_USUAL * usual_most(_gaps(readings, ages, first_rows)), _least(_LEAST_GAP, scaler.life)),
            first_age=max(_TIMES_USUAL * usual_most(ages[first_rows]), 1 + BASELINE_SHARE * scaler.life),
        )

    @classmethod
    def assume(cls, n_sensors: int, life: float) -> Self:
        """Make norms without the training logs, by taking them to have been whole.

        Args:
            n_sensors: The number of sensors.
            life: The median life.

        Returns:
            Norms under which no sensor counts as stuck, since some sensors rightly never change.
        """
        return cls(
            silence=np.full(n_sensors, _least(_LEAST_SILENCE, life)),
            equal_rows=np.full(n_sensors, np.iinfo(np.int32).max),
            gap=_least(_LEAST_GAP, life),
            first_age=1 + BASELINE_SHARE * life,
        )

    def inspect(
        self, fleet: Fleet, scaler: Scaler, readings: Readings, scaled: ScaledFleet, rows: np.ndarray
    ) -> LogView:
        """Find what can be relied on at some rows, from those rows and earlier ones alone.

        Args:
            fleet: Any units.
            scaler: What was learnt from the training units.
            readings: The fleet's readings.
            scaled: The same units, scaled.
            rows: Shape (N,).

        Returns:
            The view.
        """
        all_rows = np.arange(len(fleet.time))
        ages = scaled.ages_at(all_rows)
        log_starts = scaled.first_rows_of(all_rows)

        # Nothing says whether the machine ran during a gap, or stood idle. So the clock may have run ahead of its wear.
        first_rows = np.maximum(latest_marked(_gaps(readings, ages, log_starts) > self.gap), log_starts)[rows]
        began_too_old = ages[log_starts[rows]] > scaler.longest
        clock_is_ahead = (first_rows > log_starts[rows]) | began_too_old

        good_rows = np.tile(rows[:, None], len(scaler.sensors))
        for sensor in np.flatnonzero(~readings.usable[rows].all(axis=0)).tolist():
            last_usable = latest_marked(readings.usable[:, sensor])[rows]
            is_silent = ages[rows] - ages[np.maximum(last_usable, log_starts[rows])] > self.silence[sensor]
            if self.silence[sensor] <= _least(_LEAST_SILENCE, scaler.life):  # The training logs always had this sensor.
                is_silent |= last_usable < log_starts[rows]
            good_rows[is_silent, sensor] = last_usable[is_silent]
        for sensor, name in enumerate(scaler.sensors):
            stuck, run_starts = self._find_stuck(fleet, name, self.equal_rows[sensor], rows)
            good_rows[stuck, sensor] = run_starts - 1

        knows_attributes = np.ones(len(fleet), bool)
        knows_attributes[[unit for unit, _ in scaler.attributes.doubts(fleet)]] = False
        return LogView(
            rows=rows,
            first_rows=first_rows,
            good_rows=good_rows,
            ages=ages[rows],
            age_doubts=np.where(clock_is_ahead, AGE_MAY_BE_HIGH, AGE_IS_RIGHT),
            knows_attributes=knows_attributes[fleet.unit_of_row[rows]],
        )

    def last_heard(self, view: LogView, readings: Readings, life: float) -> np.ndarray:
        """Find each sensor's last good reading, also where its silence is still too short to count as a fault.

        Args:
            view: From `inspect`.
            readings: The fleet's readings.
            life: The median life.

        Returns:
            Rows, as in `LogView.good_rows`. One blank is passed over, and so are those of a sensor that often has some.
        """
        last_heard = view.good_rows.copy()
        is_quiet = ~readings.usable[view.rows] & ~readings.usable[np.maximum(view.rows - 1, 0)]
        is_quiet &= ~view.is_silent & (self.silence <= _least(_LEAST_SILENCE, life))
        for sensor in np.flatnonzero(is_quiet.any(axis=0)):
            cases = is_quiet[:, sensor]
            last_heard[cases, sensor] = latest_marked(readings.usable[:, sensor])[view.rows[cases]]
        return last_heard

    def begins_late(self, view: LogView, scaled: ScaledFleet) -> np.ndarray:
        """Tell which logs lack the start of their unit's life, as far as the clock shows.

        Args:
            view: From `inspect`.
            scaled: The units.

        Returns:
            Booleans, shape (N,).
        """
        return (view.age_doubts != AGE_IS_RIGHT) | (scaled.ages_at(view.first_rows) > self.first_age)

    @staticmethod
    def _find_stuck(fleet: Fleet, name: str, most_rows: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the positions in `rows` at which a sensor is stuck, and the row at which it stuck for each."""
        values = fleet.table[name].to_numpy()
        earlier = rows - most_rows
        has_changed = np.abs(values[rows] - values[np.maximum(earlier, 0)]) > 0  # With a blank, that is not known.
        suspects = np.flatnonzero(~has_changed & (earlier >= fleet.first_rows[fleet.unit_of_row[rows]]))
        if len(suspects) == 0:  # This is the usual case, and spares a pass over every row.
            return suspects, suspects
        starts, repeats = _runs(fleet, name)
        stuck = suspects[repeats[rows[suspects]] >= most_rows]
        return stuck, starts[rows[stuck]]


def _least(steps_and_share: tuple[int, float], life: float) -> float:
    steps, share = steps_and_share
    return float(max(steps, share * life))


def _runs(fleet: Fleet, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each row, where its run of equal readings began, and the repeats since. A blank ends no run."""
    values = fleet.table[name].to_numpy()
    is_logged = ~np.isnan(values)
    previous = np.append(-1, latest_marked(is_logged)[:-1])
    changes = is_logged & ((values != values[previous]) | (previous < fleet.first_rows[fleet.unit_of_row]))
    changes[fleet.first_rows] = True
    starts = latest_marked(changes)
    counts = np.cumsum(is_logged)
    return starts, counts - counts[starts]


def _gaps(readings: Readings, ages: np.ndarray, first_rows: np.ndarray) -> np.ndarray:
    """Return, for each row that has a usable reading, the time since its unit's last such row. Others get 0."""
    has_reading = np.asarray(readings.usable.any(axis=1))
    previous = np.append(-1, latest_marked(has_reading)[:-1])
    return np.where(has_reading, ages - ages[np.maximum(previous, first_rows)], 0)
