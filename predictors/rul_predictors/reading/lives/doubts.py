"""Columns that look like marks of failure, by their names or by their values, in whatever language."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.reading import names
from rul_predictors.reading.lives.criteria import FALSE_WORDS, TRUE_WORDS, write_condition
from rul_predictors.reading.lives.cuts import find_runs, stretch_of
from rul_predictors.reading.lives.wear import Wear
from rul_predictors.reading.table import is_text
from rul_predictors.support.indexing import every_nth
from rul_predictors.support.wording import listing

_MOST_VALUES = 12  # A mark has few values.
# Two groups of units end alike, or apart, if one has more, or less, than these shares of the other's wear.
_ALIKE, _APART = 0.85, 0.7
_RARE = 0.15  # A mark that is logged at a failure is on less than this share of the rows.


class Suspect(NamedTuple):
    """A column that may mark failures.

    Attributes:
        name: The column.
        seen: What makes it look so, and its values.
        condition: The likeliest way to read it, as the user would pass it.
        may_be_input: Whether it could just as well describe the machine. Then, once failures are known, it does.
    """

    name: str
    seen: str
    condition: str
    may_be_input: bool = False

    def question(self, source: str) -> str:
        """Ask the user what the column means, in a table that messages call `source`."""
        otherwise = "attributes= (--attributes)" if self.may_be_input else "sensors= (--sensors)"
        return (
            f"{source}: column {self.name!r} looks like a mark of failure, since {self.seen}. If it is, say which "
            f"values mean failure with failure= (--failure), such as '{self.condition}'. If not, name it in ignore= "
            f"(--ignore) or {otherwise}"
        )


def find_suspects(readings: pd.DataFrame, columns: list[str], offsets: np.ndarray) -> list[Suspect]:
    """Find the columns that look like marks of failure.

    Args:
        readings: A sorted log's columns, other than the unit and the time.
        columns: Those whose use is still open.
        offsets: The first row of each stretch of the log, and then the number of rows.

    Returns:
        The suspects, with those that are named like a mark first.
    """
    wear = Wear(readings, offsets)
    suspects = []
    for name in columns:
        column = readings[name]
        sample = column.iloc[every_nth(len(column), 200)]
        if names.is_named(name, names.ANSWER) or sample.nunique() > _MOST_VALUES:
            continue
        codes, values = pd.factorize(column, use_na_sentinel=False)
        if 1 < len(values) <= _MOST_VALUES and (is_text(column) or column.dtype == float):
            is_fixed = (codes == np.repeat(codes[offsets[:-1]], np.diff(offsets))).all()
            examine = _examine_fixed if is_fixed else _examine_changing
            if suspect := examine(column, codes, list(values), offsets, wear):
                suspects.append(suspect)
    return sorted(suspects, key=lambda suspect: not _is_named_like_a_mark(suspect.name))


def _is_named_like_a_mark(name: str) -> bool:
    return names.is_named(name, names.MAY_TELL_OF_FAILURE)


def _shown(values: list[object]) -> str:
    return listing(["empty" if pd.isna(v) else f"{v:g}" if isinstance(v, float) else repr(v) for v in values], 5)


def _examine_fixed(
    column: pd.Series, codes: np.ndarray, values: list[object], offsets: np.ndarray, wear: Wear
) -> Suspect | None:
    """Examine a column that is fixed for each unit. If it tells of failure, the running units end less worn."""
    name = str(column.name)
    known = [value for value in values if not pd.isna(value)]
    is_flag = {str(value).lower() for value in known} <= {*TRUE_WORDS, *FALSE_WORDS}
    is_code = len(values) <= 3 and (is_text(column) or set(known) <= {0, 1, 2})
    if not (_is_named_like_a_mark(name) or is_code):
        return None

    ends = _compare_ends(wear, codes[offsets[:-1]])
    likeliest = known[-1] if ends is None or pd.isna(values[ends.most_worn]) else values[ends.most_worn]
    condition = write_condition(column, "==", likeliest)
    if _is_named_like_a_mark(name):
        return Suspect(name, f"it is named like one, and holds {_shown(values)}", condition)
    if ends is not None and ends.are_apart:
        seen = f"it holds {_shown(values)}, and units with {_shown([likeliest])} end far more worn than others"
        return Suspect(name, seen, condition, may_be_input=True)
    if is_flag and (ends is None or not ends.are_alike):
        return Suspect(name, f"it holds only {_shown(values)}, fixed for each unit", condition, may_be_input=True)
    return None


class _Ends(NamedTuple):
    """How worn some groups of units are at their last rows."""

    most_worn: int
    are_alike: bool
    are_apart: bool


def _compare_ends(wear: Wear, group: np.ndarray) -> _Ends | None:
    """Compare the least worn group of stretches with the most worn. None if the readings show no wear."""
    scores = wear.at_ends()
    if scores is None:
        return None
    by_group = pd.Series(scores).groupby(group)
    means, sizes = by_group.mean(), by_group.size()
    least, most = means.idxmin(), means.idxmax()
    spread_within = (scores - by_group.transform("mean")).std()
    is_beyond_chance = means[most] - means[least] > 3 * spread_within * np.sqrt(1 / sizes[least] + 1 / sizes[most])
    share = means[least] / means[most]
    return _Ends(most_worn=most, are_alike=share > _ALIKE, are_apart=share < _APART and is_beyond_chance)


def _examine_changing(
    column: pd.Series, codes: np.ndarray, values: list[object], offsets: np.ndarray, wear: Wear
) -> Suspect | None:
    """Examine a column that changes. A mark is rare, and either ends a log or has readings like new after it."""
    name = str(column.name)
    usual = int(np.bincount(codes[offsets[:-1]]).argmax())
    is_marked = codes != usual
    if not pd.isna(values[usual]):
        is_marked &= column.notna().to_numpy()
    if pd.isna(values[usual]):
        condition = write_condition(column, "!=", "" if is_text(column) else 0)
    else:
        condition = write_condition(column, "!=", values[usual])
    is_counter = names.is_named(name, ".* (count|total|rate)")
    if _is_named_like_a_mark(name) and not is_counter:
        return Suspect(name, f"it is named like one, and holds {_shown(values)}", condition)
    if not 0 < is_marked.mean() < max(_RARE, len(offsets) / len(column)):
        return None

    firsts, lasts = find_runs(is_marked, offsets)
    ends_log = np.isin(lasts + 1, offsets)
    lengths = lasts - firsts + 1
    if ends_log.all() and (len(values) == 2 or lengths.max() == 1):
        says_all_failed = len(lasts) == len(offsets) - 1 and np.ptp(lengths) == 0  # That is assumed in any case.
        if says_all_failed or (len(lasts) == 1 and lengths[0] > 1):
            return None
        return Suspect(name, f"it holds {_shown(values)}, and changes only at the end of a unit's log", condition)

    # Only a stretch's first mark has a whole life before it to compare with.
    is_first = np.diff(stretch_of(firsts, offsets), prepend=-1) > 0
    inside = is_first & ~ends_log & ~np.isin(firsts, offsets)
    if inside.any() and np.median(lengths) <= 3:
        left = wear.left_after(firsts[inside] - 1, lasts[inside] + 1)
        if left is not None and left < 0.4:
            return Suspect(name, f"it holds {_shown(values)}, and the readings are like new after each mark", condition)
    return None
