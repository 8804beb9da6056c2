"""Which column names the unit, which tells the time, and which say whether a unit failed."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.cells import is_text, looks_like_dates

_THINGS = (
    "unit|engine|machine|asset|device|equipment|battery|cell|bearing|pump|motor|turbine|vehicle|specimen|component"
)
_NUMBERED = "( ?(id|no|nr|num|number|name|index))?"
# Each is a list of patterns, likeliest first, for names reduced by `plain`.
UNIT = [rf"({_THINGS}|serial){_NUMBERED}|esn|sn", rf"id|(run|system|item|part|filter|wheel){_NUMBERED}|\w+ id"]
TIME = [
    rf"(cycles?|(time|operating|running|run|engine|flight|elapsed)( ?in)? ?(cycles?|hours|time)|age|hours|hrs)"
    rf"{_NUMBERED}|cycle count|time( (s|ms|h|min|sec|seconds|minutes|days))?",
    r"t|time ?stamp|date ?(time)?|time ?step|step|days?|hour|minutes|seconds|weeks?|months?|mileage|odometer",
]
SETTING = (
    r"((op|operational|operating) ?)?(settings?|conditions?|regime|mode|set|cond) ?\w{0,2}|(op|os|parameter|param) ?\d"
)
ANSWER = (
    r"(.* )?(rul|ttf|remaining( useful)? (life|time|cycles|days|hours)|(time|cycles|days|hours) to fail\w*)( .*)?"
    r"|(label|target) ?\d*"
)
FAILED, RUNNING, STATUS = (
    r"(is |has )?(failed|failure|event|broken)",
    r"(is )?(censored|running|suspended|in service)",
    "status",
)
_WORDS = {
    **dict.fromkeys(("failed", "failure", "fail", "broken", "dead"), True),
    **dict.fromkeys(("running", "censored", "suspended", "ok", "normal", "healthy", "active", "in service"), False),
}
_FLAGS = {"true": True, "yes": True, "y": True, "1": True, "false": False, "no": False, "n": False, "0": False}


def plain(name: str) -> str:
    """The names "Unit_Number", "unitNumber" and "Unit number (#)" all give "unit number"."""
    name = re.sub(r"[(\[].*", "", re.sub("(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", name))
    return " ".join(re.findall(r"[^\W_]+", name.lower()))


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The names that match the pattern, once reduced by `plain`."""
    return [name for name in names if re.fullmatch(pattern, plain(name))]


def find(names: list[str], wanted: str, source: str) -> str:
    """The column that the user named, in any letter case."""
    found = [name for name in names if name == wanted] or [name for name in names if name.lower() == wanted.lower()]
    if not found:
        raise InputError(f"{source} has no column {wanted!r}; its columns are {', '.join(names)}")
    return found[0]


def ambiguous(source: str, what: str, candidates: Iterable[str]) -> InputError:
    """The error for several columns that could each be the unit, or the time."""
    return InputError(
        f"{source}: cannot tell which column is the {what}; it could be {', '.join(map(repr, candidates))}. "
        f"Pass {what}= (--{what})"
    )


def by_name(names: list[str], patterns: list[str], what: str, source: str) -> str | None:
    """The column that the likeliest pattern matches, or None. Several are an error."""
    for pattern in patterns:
        found = matching(names, pattern)
        if len(found) > 1:
            raise ambiguous(source, what, found)
        if found:
            return found[0]
    return None


def _clock_like(column: pd.Series, units: np.ndarray) -> bool:
    """Whether it counts through each unit's rows, in any order, in steps that are mostly the same."""
    if column.dtype != float or column.isna().any():
        return False
    order = np.lexsort((column.to_numpy(), units))
    steps = np.diff(column.to_numpy()[order])[np.diff(units[order]) == 0]
    return len(steps) > 0 and np.mean(np.isclose(steps, step := np.median(steps))) > 0.8 and step > 0


def time_by_content(frame: pd.DataFrame, units: np.ndarray, source: str) -> str | None:
    """The one column of dates, or else the first that counts upwards within each unit."""
    dates = [name for name in frame if looks_like_dates(frame[name])]
    if len(dates) > 1:
        raise ambiguous(source, "time", dates)
    if dates:
        return dates[0]
    for name in frame.columns[:3]:
        if _clock_like(frame[name], units) and not matching([name], ANSWER):
            spans = frame[name].groupby(units).agg(["min", "max"])
            rising = (frame[name].groupby(units).diff().dropna() > 0).mean()
            # A countdown has the same steps, and so has a row number, which runs on from one unit to the next.
            if rising > 0.25 and (len(spans) == 1 or spans["min"].nunique() <= len(spans) / 2):
                return name
    return None


def unit_by_content(frame: pd.DataFrame, time: str | None, source: str) -> str | None:
    """The leading column of labels within which a clock runs; None if the table is one unit."""
    if time and not frame[time].duplicated().any():
        return None
    found = []
    for name in frame.columns.drop([time] if time else [])[:3]:
        column = frame[name]
        if column.isna().any() or not (is_text(column) or (column.dtype == float and (column % 1 == 0).all())):
            continue
        units, labels = pd.factorize(column)
        if not 1 < len(labels) <= len(frame) / 2 or matching([name], f"{SETTING}|{STATUS}|{FAILED}|{ANSWER}"):
            continue
        in_runs = np.count_nonzero(np.diff(units)) == len(labels) - 1
        if time:
            fits = frame[time].groupby(units).nunique().sum() > 0.9 * len(frame)
        else:
            clocked = any(_clock_like(frame[c], units) for c in frame.columns[:3] if c != name)
            fits = clocked or (in_runs and name == frame.columns[0])
        if fits and in_runs and name == frame.columns[0]:
            return name
        if fits:
            found.append(name)
    if len(found) > 1:
        raise ambiguous(source, "unit", found)
    return found[0] if found else None


def failure_flags(column: pd.Series) -> np.ndarray | None:
    """For each row, whether the column says "failed". None if it holds anything but flags."""
    inverted = bool(matching([str(column.name)], RUNNING))
    words = column.map({0: "0", 1: "1"}) if column.dtype == float else column.astype("string").str.lower()
    flags = words.map({**_WORDS, **{word: flag != inverted for word, flag in _FLAGS.items()}})
    if (flags.isna() & column.notna()).any():
        return None
    return np.where(flags.isna(), inverted, flags.astype(object)).astype(bool)
