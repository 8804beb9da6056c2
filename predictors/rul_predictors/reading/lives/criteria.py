"""A mark of failure, row by row: a column of flags or words, or a condition such as `crack > 30`."""

import ast
import re

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading import names
from rul_predictors.reading.lives.cuts import FAILED, OPEN, REPLACED
from rul_predictors.reading.numbers import MISSING
from rul_predictors.reading.table import TEXT, is_text
from rul_predictors.support.wording import listing

_STATES = {
    **dict.fromkeys(("failed", "failure", "fail", "broken", "breakdown", "dead"), FAILED),
    **dict.fromkeys(("replaced", "replacement", "preventive", "removed", "retired"), REPLACED),
    **dict.fromkeys(("running", "censored", "suspended", "ok", "normal", "healthy", "active", "in service"), OPEN),
}
TRUE_WORDS = ("true", "yes", "y", "1", "1.0")
FALSE_WORDS = ("false", "no", "n", "0", "0.0")
_BLANK = [word for word in MISSING if word != "none"]  # "none" may be one of several codes, so it is asked about.

_ARITHMETIC = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Compare, ast.cmpop, ast.BoolOp, ast.boolop, ast.UnaryOp),
    *(ast.unaryop, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.BitAnd, ast.BitOr),
)
_QUOTED_NAME = re.compile("`([^`'\"#]*)`")
_ADVICE = "Put names that have spaces or brackets in `backticks`"


def read_states(column: pd.Series, words_only: bool = False) -> np.ndarray | None:
    """Read a column of flags or words.

    Args:
        column: Its name says which way round its flags are: true in `censored` means that the unit has not failed.
        words_only: Whether flags are not understood, because the name does not say which way round they are.

    Returns:
        `FAILED`, `REPLACED` or `OPEN` for each row. None if any cell is not understood.
    """
    true, false = (OPEN, FAILED) if names.is_named(str(column.name), names.RUNNING) else (FAILED, OPEN)
    meanings = _STATES | dict.fromkeys(_BLANK, false)
    if not words_only:
        meanings |= dict.fromkeys(TRUE_WORDS, true) | dict.fromkeys(FALSE_WORDS, false)
    codes, values = pd.factorize(column)
    words = [f"{value:g}" if isinstance(value, float) else str(value).lower() for value in values]
    if not all(word in meanings for word in words):
        return None
    return np.array([*(meanings[word] for word in words), false], np.int8)[codes]


def fill_blanks(states: np.ndarray, is_blank: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Fill in the few blank cells of a mark that is otherwise the same on all of a stretch's rows.

    Args:
        states: The mark's state on each row. Shape (rows,).
        is_blank: Whether its cell was empty. Shape (rows,).
        offsets: The first row of each stretch, and then the number of rows.

    Returns:
        The states.
    """
    if not is_blank.any():
        return states
    lengths = np.diff(offsets)
    known = np.where(is_blank, np.nan, states)
    state = np.fmin.reduceat(known, offsets[:-1])
    is_same = state == np.fmax.reduceat(known, offsets[:-1])
    is_mostly_known = 2 * np.add.reduceat(is_blank, offsets[:-1], dtype=int) < lengths
    return np.where(np.repeat(is_same & is_mostly_known, lengths), np.repeat(state, lengths), states).astype(np.int8)


def columns_in(condition: str, source: str) -> list[str]:
    """List the columns that a condition reads.

    A model file may carry the condition, so it can hold no call, attribute or index: nothing that runs code.

    Args:
        condition: Such as "`crack (mm)` > 30".
        source: What messages call the table.

    Returns:
        Their names.

    Raises:
        InputError: If it is not made of columns, constants, arithmetic and comparisons.
    """
    try:
        nodes = list(ast.walk(ast.parse(_QUOTED_NAME.sub("0", condition.strip()), mode="eval")))
    except (SyntaxError, ValueError):
        nodes = [ast.Pass()]
    if not all(isinstance(node, _ARITHMETIC) for node in nodes):
        raise InputError(
            f"{source}: failure={condition!r} is neither a column nor a condition made of columns, numbers, + - * /, "
            f"comparisons, 'and' and 'or'. {_ADVICE}"
        )
    bare = [node.id for node in nodes if isinstance(node, ast.Name)]
    return list(dict.fromkeys([*_QUOTED_NAME.findall(condition), *bare]))


def evaluate(condition: str, cells: pd.DataFrame, source: str) -> np.ndarray:
    """Tell on which rows a condition is true. It never is where all that it reads is missing.

    Args:
        condition: The condition.
        cells: The table.
        source: What messages call it.

    Returns:
        Shape (rows,).

    Raises:
        InputError: If it cannot be evaluated, or is not true or false.
    """
    columns = columns_in(condition, source)
    if not columns or not set(columns) <= set(cells):
        raise InputError(
            f"{source}: failure={condition!r} is neither a column nor a condition on {listing(list(cells), 40)}. "
            f"{_ADVICE}"
        )
    read = cells[columns].astype({name: TEXT for name in columns if is_text(cells[name])})
    is_blank = read.isna().all(axis=1).to_numpy()
    if is_blank.all():
        return ~is_blank
    try:
        result = read.eval(condition, local_dict={}, global_dict={}, engine="python")
    except Exception as error:  # pandas raises a dozen kinds for a mistyped expression.
        raise InputError(f"{source}: failure={condition!r} cannot be worked out ({error})") from None
    if not isinstance(result, pd.Series) or result.dtype.kind != "b":
        raise InputError(f"{source}: failure={condition!r} must be true or false on each row")
    return result.to_numpy(bool, na_value=False) & ~is_blank


def write_condition(column: pd.Series, operator: str, value: object) -> str:
    """Write a comparison as the user would pass it, for a message.

    Args:
        column: The column.
        operator: Such as "==".
        value: What it is compared with.

    Returns:
        Such as `state != "ok"`.
    """
    name = str(column.name)
    shown_name = name if name.isidentifier() else f"`{name}`"
    shown_value = f'"{value}"' if is_text(column) else f"{value:g}"
    return f"{shown_name} {operator} {shown_value}"
