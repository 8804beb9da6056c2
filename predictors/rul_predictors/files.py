"""Writing files without losing anything."""

import os
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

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


def holds_work(path: Path) -> bool:
    """Whether `path` is a file, or a folder with anything but hidden files in it."""
    return any(not p.name.startswith(".") for p in path.iterdir()) if path.is_dir() else path.exists()


def to_csv(frame: "pd.DataFrame") -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = frame.select_dtypes(["object", "string"])
    quoted = {name: text[name].str.replace(r"^(?=[=+\-@\t\r])(?![-+]?\d+\.?\d*$)", "'", regex=True) for name in text}
    return frame.assign(**quoted).to_csv(index=False, float_format="%.7g", lineterminator="\n")
