"""`LifeModel`: from a unit's log to its survival curve, by way of the ensemble or of the reserve."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rul_predictors.distribution.calibration import Calibration, Estimates
from rul_predictors.distribution.curves import Curves
from rul_predictors.distribution.follow_up import FollowUp
from rul_predictors.ensemble.hidden_start import HiddenStart
from rul_predictors.ensemble.prediction import Ensemble
from rul_predictors.ensemble.reserve import Reserve
from rul_predictors.ensemble.wear_limits import WearLimits
from rul_predictors.signals.cleaning import Readings
from rul_predictors.signals.faults import AGE_MAY_BE_LOW, LogView
from rul_predictors.signals.novelty import Experience, Novelty
from rul_predictors.signals.scaled import ScaledFleet

_LEAST_CHANCE = 0.01  # A hidden start that is less likely than this is not allowed for.


class Cases(NamedTuple):
    """N rows to predict at, and what is known of their logs.

    Attributes:
        readings: The units' readings.
        scaled: The same units, scaled.
        view: What can be relied on at each row.
        begins_late: Whether the clock shows that the log lacks the start of the life. Shape (N,).
        clock_tells_age: Whether it would show that. Dates with no event do not. Shape (N,).
    """

    readings: Readings
    scaled: ScaledFleet
    view: LogView
    begins_late: np.ndarray
    clock_tells_age: np.ndarray


class Outlook(NamedTuple):
    """What lies ahead of N units.

    Attributes:
        curves: Their survival curves.
        novelty: How they differ from the training units.
        hidden_start: The chance that the log began in mid-life, though its clock does not show it. Shape (N,).
    """

    curves: Curves
    novelty: Novelty
    hidden_start: np.ndarray


@dataclass(frozen=True)
class LifeModel:
    """All that turns the ensemble's estimates into survival curves.

    Attributes:
        calibration: The curve that each estimate stands for.
        follow_up: How wide a curve must be.
        wear_limits: The ceilings on the estimates.
        reserve: What predicts in place of the ensemble, for a faulty log.
        hidden_start: The chance that a log began in mid-life.
        experience: What the training units have shown.
    """

    calibration: Calibration
    follow_up: FollowUp
    wear_limits: WearLimits
    reserve: Reserve
    hidden_start: HiddenStart
    experience: Experience

    def outlook(self, ensemble: Ensemble, cases: Cases) -> Outlook:
        """Draw each case's survival curve.

        Args:
            ensemble: The members.
            cases: The rows to predict at.

        Returns:
            The curves, and what was found on the way.
        """
        readings, scaled, view = cases.readings, cases.scaled, cases.view
        novelty = self.experience.judge(readings, scaled, view)
        ceilings = self.wear_limits.ceiling(readings, scaled, view.rows)

        def draw(calibration: Calibration, estimates: Estimates, which: np.ndarray) -> Curves:
            estimates = estimates.at_most(ceilings[which])
            least_scale = self.follow_up.least_scale(view.ages[which] + estimates.rul, novelty.is_unfamiliar[which])
            return Curves.from_shapes(calibration.shapes(estimates, least_scale))

        curves = Curves.empty(len(view.rows))
        is_faulty = cases.begins_late | view.lacks_inputs
        if not is_faulty.all():
            estimates = ensemble.estimate(scaled, view.rows[~is_faulty])
            curves.put(~is_faulty, draw(self.calibration, estimates, ~is_faulty))
        if is_faulty.any():
            estimates = self.reserve.estimate(scaled, view.take(is_faulty))
            of_reserve = draw(self.reserve.calibration, estimates, is_faulty)
            curves.put(is_faulty, of_reserve.with_median_at_most(self._when_last_heard(ensemble, cases)[is_faulty]))

        chances = np.zeros(len(view.rows))
        if (is_open := ~cases.clock_tells_age & ~cases.begins_late).any():
            chances[is_open] = self.hidden_start.chance(scaled, view.rows[is_open])
        if (may_be_late := chances > _LEAST_CHANCE).any():
            ageless = view._replace(age_doubts=np.full(len(view.rows), AGE_MAY_BE_LOW)).take(may_be_late)
            if_late = draw(self.reserve.calibration, self.reserve.estimate(scaled, ageless), may_be_late)
            curves.put(may_be_late, curves.take(may_be_late).mix(if_late, chances[may_be_late]))
        return Outlook(curves=curves, novelty=novelty, hidden_start=chances)

    def _when_last_heard(self, ensemble: Ensemble, cases: Cases) -> np.ndarray:
        """Return a ceiling for each unit whose sensors have fallen silent, and infinity for the others.

        Silence must never lengthen a life. So it has no longer left than it had before the silence, or than its
        readings say if they are taken as they stand. A sensor that is stuck may be stuck at a true, worn value.
        """
        view = cases.view
        last_heard = view.good_rows.min(axis=1)
        fell_silent = ~cases.begins_late & (last_heard >= view.first_rows) & (last_heard < view.rows)
        ceilings = np.full(len(view.rows), np.inf)
        if fell_silent.any():
            then_and_now = np.concatenate([last_heard[fell_silent], view.rows[fell_silent]])
            estimates = ensemble.estimate(cases.scaled, then_and_now)
            estimates = estimates.at_most(self.wear_limits.ceiling(cases.readings, cases.scaled, then_and_now))
            curves = Curves.from_shapes(self.calibration.shapes(estimates, least_scale=np.zeros(len(then_and_now))))
            ceilings[fell_silent] = curves.remaining_life(np.inf).reshape(2, -1).min(axis=0)
        return ceilings
