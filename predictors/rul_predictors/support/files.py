"""Writing files without losing anything."""

import json
import math
import os
import stat
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from functools import cache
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
        `RUL_CACHE_DIR` if that is set, or else the user's cache folder. Either may not exist yet. A user with no home
        folder, as in many containers, gets a private one among the system's temporary files.
    """
    if named := os.environ.get("RUL_CACHE_DIR"):
        return Path(named)
    with suppress(RuntimeError):  # platformdirs could not name a home folder.
        usual = user_cache_path("rul-env")
        if usual.is_absolute() and (os.access(usual, os.R_OK) or can_write(usual)):
            return usual
    with suppress(OSError):
        return _private_temporary_dir()
    return Path(os.devnull)  # Nothing at all can be written, so nothing is kept.


@cache
def _private_temporary_dir() -> Path:
    """Return a folder that this user's processes share. Compiled code is loaded from it, so it must be theirs alone."""
    folder = Path(tempfile.gettempdir(), f"rul-env-{os.getuid()}")
    with suppress(FileExistsError):
        folder.mkdir(mode=stat.S_IRWXU)
    found = folder.lstat()
    is_private = found.st_uid == os.getuid() and not found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    return folder if stat.S_ISDIR(found.st_mode) and is_private else Path(tempfile.mkdtemp(prefix="rul-env-"))


def can_write(folder: Path) -> bool:
    """Tell whether files can be put in a folder.

    Args:
        folder: It need not exist yet.

    Returns:
        Whether it, or else the nearest path above it that exists, is a folder that this user may write to.
    """
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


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


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Have a folder to oneself for a `with` block. Other threads and processes that ask for it wait their turn.

    Args:
        folder: It is made if it is missing, and keeps an empty hidden file. A process that dies gives up its lock.
    """
    from filelock import FileLock  # It is slow to import, and a prediction does not need it.

    folder.mkdir(parents=True, exist_ok=True)
    # Whoever may write to the folder must be able to take its lock.
    with FileLock(folder / ".lock", mode=folder.stat().st_mode & 0o666):
        yield


def check_free(path: Path, overwrite: bool, leftovers: str = "") -> None:
    """Check that a file or folder can be written without destroying other work.

    Args:
        path: Where the output is to go. A folder with only hidden files in it counts as empty.
        overwrite: Whether the user has agreed to replace what is there.
        leftovers: A pattern, such as "*.tmp", for further files that do not count.

    Raises:
        InputError: If the path is taken, or cannot be made.
    """
    if not overwrite and _holds_work(path, leftovers):
        raise InputError(f"{path} already holds other work; choose another path, or pass overwrite=True (--force)")
    if not path.exists() and not can_write(path):
        raise InputError(f"{path} cannot be made, since it is not inside a folder that can be written to")


def _holds_work(path: Path, leftovers: str) -> bool:
    if path.is_dir():
        return any(not entry.name.startswith(".") and not fnmatch(entry.name, leftovers) for entry in path.iterdir())
    return path.exists()


def check_folder(folder: Path, overwrite: bool, leftovers: str = "") -> None:
    """Check, like `check_free`, a path that must become a folder.

    Args:
        folder: Where the output is to go.
        overwrite: Whether the user has agreed to write into a folder that is not empty.
        leftovers: As for `check_free`.

    Raises:
        InputError: If the path is a file, is taken, or cannot be made.
    """
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a folder is needed; choose another path")
    check_free(folder, overwrite, leftovers)
    if not can_write(folder):
        raise InputError(f"{folder} cannot be written to; choose another path")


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
