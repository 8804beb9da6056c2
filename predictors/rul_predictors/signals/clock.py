"""Telling whether a fleet's clock is its units' age, as running hours are, or only says when each row was logged."""

import numpy as np

from rul_predictors.fleets.fleet import Fleet

_NEAR_ZERO = 0.25  # In median lives.
_LEAST_EVIDENCE = 5  # As a difference in log likelihood, which is odds of 150 to 1.
_WEIBULL_SHAPES = np.geomspace(0.5, 50, 60)[:, None]


def find_origin(fleet: Fleet) -> float | None:
    """Find the time at which units are new.

    The clock is the age if a quarter of the logs start near its zero. A counter is also the age, though the logs all
    begin in mid-life, if it foretells the failures clearly better than the time since each log began.

    Args:
        fleet: The training units.

    Returns:
        The time, or None if the clock does not tell the age.
    """
    starts = fleet.time[fleet.first_rows]
    early_start = float(np.quantile(starts, 0.25, method="lower"))
    if abs(early_start) <= _NEAR_ZERO * fleet.life * fleet.step:
        return early_start
    if fleet.has_dates or starts.min() < 0:
        return None

    logged = fleet.remaining[fleet.first_rows] + fleet.step
    as_age = _weibull_fit(starts, starts + logged, fleet.failed)
    from_first_rows = _weibull_fit(np.zeros(len(fleet)), logged, fleet.failed)
    return 0.0 if as_age > from_first_rows + _LEAST_EVIDENCE else None


def _weibull_fit(first_ages: np.ndarray, last_ages: np.ndarray, failed: np.ndarray) -> float:
    """Return the log likelihood of the best Weibull distribution, for units that were watched between two ages."""
    oldest, failures = last_ages.max(), failed.sum()
    starts, ends = first_ages / oldest, last_ages / oldest
    # For each shape, the best rate is the number of failures over this exposure.
    exposures = (ends**_WEIBULL_SHAPES - starts**_WEIBULL_SHAPES).sum(axis=1, keepdims=True)
    log_hazards = np.log(_WEIBULL_SHAPES * failures / exposures / oldest) + (_WEIBULL_SHAPES - 1) * np.log(ends[failed])
    return float(log_hazards.sum(axis=1).max() - failures)
