"""Which units failed, and at which row."""

import ast
import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.fleets.fleet import Fleet, Role
from rul_predictors.reading import columns, histories
from rul_predictors.reading.cells import is_text
from rul_predictors.reading.roles import LEFT_OUT
from rul_predictors.settings import Reading

_ARITHMETIC = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.Compare, ast.cmpop, ast.BoolOp, ast.boolop, ast.UnaryOp),
    *(ast.unaryop, ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.BitAnd, ast.BitOr),
)


def mark(fleet: Fleet, reading: Reading) -> tuple[Fleet, dict[str, Role]]:
    """The fleet with its failed units marked, and the role of each column that tells of failure."""
    table, roles = fleet.table, {}
    if reading.failure:
        flags = flags_of(reading.failure, table, fleet.name)
        roles = {reading.failure: Role("status")} if reading.failure in table else {}
        if flags is None:
            raise InputError(f"{fleet.name}: failure={reading.failure!r} must be true or false on each row")
        failed, lengths = histories.first_failures(flags, fleet.offsets)
        if (np.add.reduceat(flags, fleet.offsets[:-1], dtype=int) == failed * fleet.lengths).all():
            lengths = fleet.lengths  # the mark is the unit's, not a row's
        fleet = replace(fleet.select(range(len(fleet)), lengths), failed=failed, truth=None)
    else:
        for name in columns.matching(table, f"{columns.FAILED}|{columns.RUNNING}|{columns.STATUS}"):
            # A numeric "status" could mean either thing.
            flags = (
                columns.failure_flags(table[name]) if is_text(table[name]) or columns.plain(name) != "status" else None
            )
            status = None if flags is None else histories.read_status(flags, fleet.offsets, name, fleet.name)
            if status is not None:
                fleet, roles[name] = replace(fleet, failed=fleet.failed & status), Role("status")
            elif table[name].nunique() <= 2 or flags is not None:
                roles[name] = Role(LEFT_OUT, "it may tell of failure; to use it for that, pass failure= (--failure)")
    running = [fleet.index(name) for name in reading.running or []]
    failed = fleet.failed & ~np.isin(np.arange(len(fleet)), running)
    return replace(fleet, failed=failed, table=fleet.table.drop(columns=list(roles))), roles


def _check_condition(condition: str, source: str) -> None:
    """A model file may carry the condition, so it can hold no call, attribute or index: nothing that runs code."""
    try:
        nodes = ast.walk(ast.parse(re.sub("`[^`'\"#]*`", "column", condition.strip()), mode="eval"))
    except (SyntaxError, ValueError):
        nodes = iter([ast.Pass()])
    if not all(isinstance(node, _ARITHMETIC) for node in nodes):
        raise InputError(
            f"{source}: failure={condition!r} is neither a column nor a condition made of columns, numbers, + - * /, "
            "comparisons, 'and' and 'or'. Put names that have spaces or brackets in `backticks`"
        )


def flags_of(condition: str, table: pd.DataFrame, source: str) -> np.ndarray | None:
    """For each row, whether the flag column or condition is true. None if it is not true or false."""
    if condition in table:
        return columns.failure_flags(table[condition])
    _check_condition(condition, source)
    try:
        flags = table.eval(condition, local_dict={}, global_dict={})
    except Exception as error:  # pandas raises a dozen kinds for a mistyped expression
        raise InputError(
            f"{source}: failure={condition!r} is neither a column nor a condition on {', '.join(table)} ({error}). "
            "Put names that have spaces or brackets in `backticks`"
        ) from None
    return flags.to_numpy(bool, na_value=False) if isinstance(flags, pd.Series) and flags.dtype.kind == "b" else None
