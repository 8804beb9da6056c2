"""Writing files without losing anything."""

import json
import math
import os
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from rul_predictors.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Matches at the start of text that a spreadsheet would run. A signed number, such as -1.5, is not a formula.
_FORMULA_START = r"^(?=[=+\-@\t\r])(?![-+]?\d+\.?\d*$)"


def cache_dir() -> Path:
    """Find the folder for downloads and stored evaluations.

    Returns:
        `RUL_CACHE_DIR` if that is set, or else the user's cache folder. It may not exist yet.
    """
    return Path(os.environ.get("RUL_CACHE_DIR") or user_cache_path("rul-env"))


def write_atomically(path: Path, data: bytes | str) -> None:
    """Write a file so that a reader, or a crash, finds the old content or the new, never a part of either.

    Args:
        path: The file. Missing folders are made.
        data: Its content. Text is written as UTF-8.
    """
    content = data.encode() if isinstance(data, str) else data
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_free(path: Path, overwrite: bool) -> None:
    """Check that a file or folder can be written without destroying other work.

    Args:
        path: Where the output is to go. A folder with only hidden files in it counts as empty.
        overwrite: Whether the user has agreed to replace what is there.

    Raises:
        InputError: If the path is taken, or cannot be made.
    """
    if not overwrite and _holds_work(path):
        raise InputError(f"{path} already holds other work; choose another path, or pass overwrite=True (--force)")
    if path.exists():
        return
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"{path} cannot be made, since {parent} is not a folder that can be written to")


def _holds_work(path: Path) -> bool:
    if path.is_dir():
        return any(not entry.name.startswith(".") for entry in path.iterdir())
    return path.exists()


def check_folder(folder: Path, overwrite: bool) -> None:
    """Check, like `check_free`, a path that must become a folder.

    Args:
        folder: Where the output is to go.
        overwrite: Whether the user has agreed to write into a folder that is not empty.

    Raises:
        InputError: If the path is a file, is taken, or cannot be made.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a folder is needed; choose another path")
    check_free(folder, overwrite)


def to_json(values: Mapping[str, object]) -> str:
    """Format named values as a JSON object.

    Args:
        values: The values. JSON has no NaN or infinity, so those become null.

    Returns:
        Indented text that ends in a newline.
    """
    cleaned = dict(values)
    for name, value in values.items():
        if isinstance(value, float) and not math.isfinite(value):
            cleaned[name] = None
    return json.dumps(cleaned, indent=1) + "\n"


def to_csv(frame: "pd.DataFrame") -> str:
    """Format a table as CSV that is safe to open in a spreadsheet.

    Args:
        frame: The table. Text that a spreadsheet would run as a formula gets a leading apostrophe.

    Returns:
        The text, with a header, no index, and numbers to 7 digits.
    """
    safe = frame.copy()
    for name in frame.select_dtypes(["object", "string"]):
        safe[name] = frame[name].str.replace(_FORMULA_START, "'", regex=True)
    return safe.to_csv(index=False, float_format="%.7g", lineterminator="\n")
