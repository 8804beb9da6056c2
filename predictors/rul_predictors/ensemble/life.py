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
        last_heard: Each sensor's last good row. Shape (N, sensors).
        begins_late: Whether the clock shows that the log lacks the start of the life. Shape (N,).
        clock_tells_age: Whether it would show that. Dates with no event do not. Shape (N,).
    """

    readings: Readings
    scaled: ScaledFleet
    view: LogView
    last_heard: np.ndarray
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
            curves.put(is_faulty, draw(self.reserve.calibration, estimates, is_faulty))
        curves = curves.with_median_at_most(self._ceilings_for_silence(ensemble, cases))

        chances = np.zeros(len(view.rows))
        if (is_open := ~cases.clock_tells_age & ~cases.begins_late).any():
            chances[is_open] = self.hidden_start.chance(scaled, view.rows[is_open])
        if (may_be_late := chances > _LEAST_CHANCE).any():
            ageless = view._replace(age_doubts=np.full(len(view.rows), AGE_MAY_BE_LOW)).take(may_be_late)
            if_late = draw(self.reserve.calibration, self.reserve.estimate(scaled, ageless), may_be_late)
            curves.put(may_be_late, curves.take(may_be_late).mix(if_late, chances[may_be_late]))
        return Outlook(curves=curves, novelty=novelty, hidden_start=chances)

    def _ceilings_for_silence(self, ensemble: Ensemble, cases: Cases) -> np.ndarray:
        """Return a ceiling for each unit whose sensors have fallen silent, and infinity for the others.

        Silence must never lengthen a life. So it has no longer left than it had before the silence, less the time in
        which its wear went unseen. Nor has it longer than its readings say as they stand, since a sensor that is stuck
        may be stuck at a true, worn value.
        """
        view, scaled = cases.view, cases.scaled
        then = cases.last_heard.min(axis=1)
        fell_silent = ~cases.begins_late & (then >= view.first_rows) & (then < view.rows)
        ceilings = np.full(len(view.rows), np.inf)
        if not fell_silent.any():
            return ceilings

        def curves_at(rows: np.ndarray) -> Curves:
            estimates = ensemble.estimate(scaled, rows).at_most(self.wear_limits.ceiling(cases.readings, scaled, rows))
            return Curves.from_shapes(self.calibration.shapes(estimates, least_scale=np.zeros(len(rows))))

        silences = view.ages[fell_silent, None] - scaled.ages_at(cases.last_heard[fell_silent])
        wear_sensors = np.unique(self.wear_limits.sensors)
        unseen = (silences[:, wear_sensors] if len(wear_sensors) else silences).mean(axis=1)
        before = curves_at(then[fell_silent])
        left_now = [before.median_left_after(unseen), curves_at(view.rows[fell_silent]).remaining_life(np.inf)]
        ceilings[fell_silent] = np.min([before.remaining_life(np.inf), *left_now], axis=0)
        return ceilings
