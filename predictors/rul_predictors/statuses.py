"""Saying, in a few words, why a unit's figures need care."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from rul_predictors.ensemble.life import Cases, Outlook
from rul_predictors.signals.cleaning import is_outside
from rul_predictors.signals.faults import AGE_MAY_BE_HIGH
from rul_predictors.signals.scaling import Scaler
from rul_predictors.support.wording import listing

_LIKELY_HIDDEN_START = 0.6
_SENSORS_NAMED = 3


def find_doubts(cases: Cases, outlook: Outlook | None, scaler: Scaler) -> dict[int, list[str]]:
    """Put into words what is wrong with each case's log, and how its unit is unlike the training units.

    Args:
        cases: The rows that were predicted at.
        outlook: What the model found of them. None for a model of format 1, which finds nothing.
        scaler: For the sensors' names and the unit of time.

    Returns:
        The doubts about each case that has any, by its position.
    """
    doubts = defaultdict(list)
    for case, doubt in [*_about_sensors(cases, scaler), *_about_time(cases, scaler)]:
        doubts[case].append(doubt)
    if outlook is None:
        # Its intervals allow for a late start, and for no other fault.
        needs_reserve = cases.view.lacks_inputs | (cases.view.age_doubts == AGE_MAY_BE_HIGH)
        for case in np.flatnonzero(needs_reserve).tolist():
            doubts[case].append("fit the model again to allow for this")
    else:
        for case, doubt in _about_unit(outlook, scaler):
            doubts[case].append(doubt)
    return doubts


def _about_sensors(cases: Cases, scaler: Scaler) -> Iterator[tuple[int, str]]:
    readings, view = cases.readings, cases.view
    latest = readings.standardised[view.rows]
    is_silent, is_missing, is_usable = view.is_silent, np.isnan(latest), readings.usable[view.rows]
    was_never_read = view.good_rows < cases.scaled.first_rows_of(view.rows)[:, None]
    is_incredible = is_outside(latest, scaler.credible)
    faults = {
        ("is empty", "are empty"): is_silent & is_missing & was_never_read,
        ("has stopped reporting", "have stopped reporting"): is_silent & is_missing & ~was_never_read,
        ("is stuck", "are stuck"): is_silent & is_usable,
        ("is far out of range", "are far out of range"): is_incredible | (is_silent & ~is_missing & ~is_usable),
    }
    has_spike = ~is_missing & ~is_usable & ~is_silent & ~is_incredible.any(axis=1, keepdims=True)
    faults["has a spike in its last reading", "have a spike in their last readings"] = has_spike
    for verbs, has_fault in faults.items():
        yield from _naming_sensors(has_fault, verbs, scaler)


def _about_time(cases: Cases, scaler: Scaler) -> Iterator[tuple[int, str]]:
    view, scaled = cases.view, cases.scaled
    has_gap = view.first_rows > scaled.first_rows_of(view.rows)
    for case in np.flatnonzero(cases.begins_late).tolist():
        if has_gap[case]:
            yield case, "the log has a long gap, so the age is in doubt"
        elif view.age_doubts[case] == AGE_MAY_BE_HIGH:
            yield case, f"the log begins later than any training life ended ({scaler.time_unit}), so the age is unknown"
        else:
            yield case, "the log begins in mid-life"


def _about_unit(outlook: Outlook, scaler: Scaler) -> Iterator[tuple[int, str]]:
    novelty = outlook.novelty
    for case in np.flatnonzero(outlook.hidden_start > _LIKELY_HIDDEN_START).tolist():
        yield case, "the log seems to begin in mid-life, so the age is unknown"
    verbs = "is past the training range", "are past the training range"
    yield from _naming_sensors(novelty.is_past_range, verbs, scaler)
    for case in np.flatnonzero(novelty.is_too_old).tolist():
        yield case, "far older than any training unit"
    for case in np.flatnonzero(novelty.is_odd & ~novelty.is_past_range.any(axis=1)).tolist():
        yield case, "its readings are unlike any training unit's"


def _naming_sensors(has_fault: np.ndarray, verbs: tuple[str, str], scaler: Scaler) -> Iterator[tuple[int, str]]:
    """Yield each case in which some sensors have a fault, with their names and the verb for one or for several."""
    for case in np.flatnonzero(has_fault.any(axis=1)).tolist():
        names = [scaler.sensors[sensor] for sensor in np.flatnonzero(has_fault[case])]
        yield case, f"{listing(names, _SENSORS_NAMED)} {verbs[len(names) > 1]}"
