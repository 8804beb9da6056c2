"""Which of the remaining columns are sensors, which are settings, and which give the answer away."""

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet, Role
from rul_predictors.reading.columns import ANSWER, SETTING, matching
from rul_predictors.signals.conditions import explained_variance, find_levels, level_codes

LEFT_OUT = "left out"
_SAMPLE = 20_000  # rows that the search for operating conditions reads


def _determined_by(key: np.ndarray, order: np.ndarray, values: np.ndarray) -> bool:
    """Whether `values` follow from `key` alone: they only rise with it, only fall, or agree wherever it repeats."""
    order = order[~np.isnan(values[order])]
    changes, ties = np.diff(values[order]), np.diff(key[order]) == 0
    if not changes.any() or changes[ties].any():
        return False
    return bool((changes >= 0).all() or (changes <= 0).all() or ties.mean() > 0.5)


class _Answers:
    """The tests for a column that was worked out from the time of failure."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet, unit = fleet, fleet.unit_of_row
        self.same_unit = np.diff(unit) == 0
        rows_left = (fleet.last_rows[unit] - np.arange(len(unit))).astype(float)
        span, rows = fleet.remaining[fleet.offsets[:-1]][unit], fleet.lengths[unit]
        with np.errstate(invalid="ignore", divide="ignore"):
            keys = {
                "the time to failure": [fleet.remaining / fleet.step, rows_left],
                "the share of life used": [
                    fleet.remaining / span,
                    rows_left / rows,
                    fleet.time / fleet.time[fleet.last_rows][unit],
                ],
                "the unit's whole life": [span / fleet.step] if fleet.failed.sum() >= 5 else [],
            }
        failed = np.flatnonzero(fleet.failed[unit])
        self.keys = []
        if fleet.failed.sum() >= 3:  # with fewer, any steady trend would pass
            for meaning, key in ((m, k.round(7)) for m, found in keys.items() for k in found):
                self.keys.append((meaning, key, failed[np.argsort(key[failed], kind="stable")]))

    def reason(self, name: str, values: np.ndarray) -> str | None:
        if matching([name], ANSWER):
            return "its name says that it is the answer"
        changes, gaps = np.diff(values)[self.same_unit], np.diff(self.fleet.time)[self.same_unit]
        moving = np.abs(changes) > 0
        if moving.sum() > max(8, len(changes) / 10):
            for rates in (changes[moving] / gaps[moving], changes[moving]):
                if np.isclose(rates, np.median(rates), 1e-4, 0).mean() > 0.98:
                    return "it counts time, like a RUL column or a second clock"
        for meaning, key, order in self.keys:
            # A quick look at the closest neighbours spares most sensors the full pass.
            ahead = np.diff(values[order[:200]])[np.diff(key[order[:200]]) == 0]
            if not (np.abs(ahead) > 0).any() and _determined_by(key, order, values):
                return f"it follows from {meaning}, so it gives the answer away"
        return None


def _switching_setting(fleet: Fleet, names: list[str]) -> str | None:
    """A column that keeps switching between a few levels, and takes most of the others with it."""
    table, units = fleet.table[names].head(_SAMPLE), fleet.unit_of_row[:_SAMPLE]
    best, best_share = None, 0.6
    for name in names if len(names) > 1 and len(table) > 100 else []:
        levels = find_levels(fleet.table[name]) if find_levels(table[name]) else None
        if levels and len(levels) > 1:
            codes = level_codes(table[name], levels)
            if np.count_nonzero(np.diff(codes)) > 2 * len(levels) * (units[-1] + 1):
                # Jumps from row to row, not levels: a coarse sensor follows the others' slow drift too.
                pairs = codes[1:] * len(levels) + codes[:-1]
                shares = explained_variance(table.drop(columns=name).diff().iloc[1:], pairs)
                if len(shares) and shares.mean() > best_share + 1e-6:
                    best, best_share = name, shares.mean()
    return best


def assign_roles(fleet: Fleet, sensors: list[str] | None, settings: list[str] | None) -> dict[str, Role]:
    """A role for each column of `fleet.table`. What the user names is taken as named, unless it is the answer."""
    roles, answers = {}, _Answers(fleet)
    hinted = matching(fleet.table, SETTING) if settings is None else settings
    if settings is None and (sensors is not None or len(hinted) > fleet.table.shape[1] / 2):
        hinted = [name for name in hinted if sensors is not None and name not in sensors]
    for name, column in fleet.table.items():
        numeric = column.dtype == float
        values = column.to_numpy() if numeric else np.where(column.isna(), np.nan, pd.factorize(column)[0])
        varies_within = (np.abs(np.diff(values)[answers.same_unit]) > 0).any()
        if np.isnan(values).all():
            roles[name] = Role(LEFT_OUT, "it is empty")
        elif np.nanmin(values) == np.nanmax(values):
            roles[name] = Role(LEFT_OUT, "it never changes")
        elif reason := answers.reason(name, values):
            roles[name] = Role(LEFT_OUT, reason)
        elif name in hinted and (varies_within or settings is not None):
            roles[name] = Role("setting")
        elif not numeric:
            roles[name] = Role(LEFT_OUT, "it holds text")
        elif sensors is not None and name not in sensors:
            roles[name] = Role(LEFT_OUT, "it is not among the chosen sensors")
        else:
            roles[name] = Role("sensor")
    unnamed = [name for name, (role, _) in roles.items() if role == "sensor"]
    if settings is None and sensors is None and not hinted and (found := _switching_setting(fleet, unnamed)):
        roles[found] = Role("setting", "it switches between levels, and the sensors follow")
    return roles
