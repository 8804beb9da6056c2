"""Cells that are neither numbers nor text: bytes, as databases export them, and lists."""

from contextlib import suppress
from uuid import UUID

import pandas as pd

from rul_predictors.reading import names

_BITS = {b"\0": 0, b"\1": 1}  # A flag, as MySQL exports it.
_UUID_BYTES = 16
# Without such a column, machines would run together or seem to have failed.
_NEEDED = f"{names.ANY_UNIT}|{names.ANY_TIME}|{names.MAY_TELL_OF_FAILURE}"


def may_be_raw(column: pd.Series) -> bool:
    """Tell, without a loop in Python, whether a column needs `to_plain`.

    Args:
        column: Of any type.

    Returns:
        False if it surely has no bytes or lists.
    """
    if column.dtype.kind not in "OSV":
        return False
    values = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
    return pd.api.types.infer_dtype(values) in ("bytes", "mixed", "mixed-integer", "unknown-array")


def to_plain(column: pd.Series) -> pd.Series | None:
    """Decode the bytes that are text, UUIDs or flags. Other bytes, and lists, are written out as stray words.

    Args:
        column: With its name.

    Returns:
        The column, or None if most of its cells cannot be decoded, and its name does not say that it is needed.
    """
    decoded = column.astype(object).map(_decode, na_action="ignore")
    is_raw = decoded.map(lambda cell: isinstance(cell, bytes) or not pd.api.types.is_hashable(cell)).astype(bool)
    if is_raw.sum() > decoded.count() / 2 and not names.is_named(str(column.name), _NEEDED):
        return None
    return decoded.mask(is_raw, decoded[is_raw].map(str)) if is_raw.any() else decoded


def _decode(cell: object) -> object:
    if isinstance(cell, UUID):
        return str(cell)
    if not isinstance(cell, bytes):
        return cell
    if cell in _BITS:
        return _BITS[cell]
    unpadded = cell.rstrip(b"\0")
    with suppress(UnicodeDecodeError):
        if (text := unpadded.decode()).isprintable():
            return text
    return str(UUID(bytes=cell)) if len(cell) == _UUID_BYTES else cell
