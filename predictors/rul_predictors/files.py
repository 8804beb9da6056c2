"""Writing files without losing anything."""

import json
import math
import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any

from platformdirs import user_cache_path

from rul_predictors.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def cache_dir() -> Path:
    """Where everything that is remembered goes: `RUL_CACHE_DIR`, or the user's cache folder."""
    return Path(os.environ.get("RUL_CACHE_DIR") or user_cache_path("rul-env"))


def write_atomically(path: Path, data: bytes | str) -> None:
    """A reader, or a crash, finds the old file or the new one, never part of either."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data.encode() if isinstance(data, str) else data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_free(path: Path, overwrite: bool) -> None:
    """Refuse a file, or a folder with anything but hidden files in it, or a place that cannot be written to."""
    if not overwrite and (any(not p.name.startswith(".") for p in path.iterdir()) if path.is_dir() else path.exists()):
        raise InputError(f"{path} already holds other work; choose another path, or pass overwrite=True (--force)")
    parent = next(folder for folder in path.absolute().parents if folder.exists())
    if not path.exists() and not (parent.is_dir() and os.access(parent, os.W_OK)):
        raise InputError(f"{path} cannot be made, since {parent} is not a folder that can be written to")


def check_writable(folder: Path, overwrite: bool) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a folder is needed; choose another path")
    check_free(folder, overwrite)


def to_json(values: dict[str, Any]) -> str:
    """JSON has no NaN or infinity, so those become null."""
    finite = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in values.items()}
    return json.dumps(finite, indent=1) + "\n"


def to_csv(frame: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = frame.select_dtypes(["object", "string"])
    quoted = {name: text[name].str.replace(r"^(?=[=+\-@\t\r])(?![-+]?\d+\.?\d*$)", "'", regex=True) for name in text}
    return frame.assign(**quoted).to_csv(index=False, float_format="%.7g", lineterminator="\n")
