"""A model's two files, and how they stay whole when a save is killed, or meets another save or a load.

The *manifest*, `model.json`, names the file of weights and holds a checksum of both. The weights are written first,
under a name of their own. Replacing the manifest then switches from one model to the next in one step.
"""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from rul_predictors.errors import InputError
from rul_predictors.support.files import check_folder, locked, write_atomically

type Json = dict[str, Any]

_MANIFEST = "model.json"
_HASH_DIGITS = 12  # In the name of the weights file.
_ANY_WEIGHTS = f"weights-{'[0-9a-f]' * _HASH_DIGITS}.safetensors"
_UNFINISHED_FILES = (f".{_ANY_WEIGHTS}.*.partial", f".{_MANIFEST}.*.partial")  # As `write_atomically` names them.


def check_model_folder(folder: Path, overwrite: bool) -> None:
    """Check that a model can be saved in a folder.

    Args:
        folder: Weights alone do not count as other work. They are what a killed save leaves.
        overwrite: Whether the user has agreed to write into a folder that is not empty.

    Raises:
        InputError: If the path is a file, is taken, or cannot be made.
    """
    check_folder(folder, overwrite, leftovers=_ANY_WEIGHTS)


def write_model_files(folder: Path, manifest: Json, weights: bytes, overwrite: bool) -> None:
    """Write a model. Saves to one folder take turns, and a kill at any moment leaves the old model or the new.

    Args:
        folder: Where to write it.
        manifest: All but the name of the weights file and the checksum, which are added here.
        weights: The content of that file.
        overwrite: Whether the folder may already hold something.

    Raises:
        InputError: If the folder is taken, or cannot be made.
    """
    weights_path = folder / f"weights-{hashlib.sha256(weights).hexdigest()[:_HASH_DIGITS]}.safetensors"
    manifest = manifest | {"weights": weights_path.name}
    manifest["checksum"] = _checksum(manifest, weights)

    check_model_folder(folder, overwrite)
    with locked(folder):
        check_model_folder(folder, overwrite)  # Another save may have finished while this one waited.
        write_atomically(weights_path, weights)
        write_atomically(folder / _MANIFEST, json.dumps(manifest, indent=1))
        for pattern in (_ANY_WEIGHTS, *_UNFINISHED_FILES):
            for path in set(folder.glob(pattern)) - {weights_path}:
                path.unlink()


def read_model_files(folder: Path, newest_format: int) -> tuple[Json, bytes]:
    """Read a model's files, and check them against their checksum.

    Args:
        folder: What `write_model_files` wrote.
        newest_format: The highest `format_version` that the caller can read.

    Returns:
        The manifest, and the content of the weights file.

    Raises:
        InputError: If the folder is not a model, or is from a newer release.
        ValueError: If the files are damaged. Some damage gives a `LookupError`, a `TypeError` or the like.
    """
    manifest_path = folder / _MANIFEST
    if not manifest_path.is_file():
        raise InputError(f"{folder} is not a model: there is no {manifest_path}")
    while True:
        with manifest_path.open("rb") as file:
            manifest = json.load(file)
            if manifest["format_version"] > newest_format:
                raise InputError(
                    f"{folder} has model format version {manifest['format_version']}, newer than the "
                    f"{newest_format} that this release reads; upgrade rul-env"
                )
            weights_name = Path(manifest["weights"]).name  # A manifest must not point outside its folder.
            try:
                weights = (folder / weights_name).read_bytes()
                break
            except PermissionError:
                raise
            except OSError as error:
                # A save may just have replaced the model. If so, we read the new one.
                if os.path.samestat(os.fstat(file.fileno()), manifest_path.stat()):
                    raise ValueError(
                        f"its file of weights, {weights_name!r}, cannot be read: {error.strerror}"
                    ) from None
    if manifest.pop("checksum") != _checksum(manifest, weights):
        raise ValueError(f"{_MANIFEST} and {weights_name} do not match their checksum")
    return manifest, weights


def identify_model(folder: Path) -> str | None:
    """Tell one saved model from another, without loading it.

    Args:
        folder: Any path.

    Returns:
        A hash of its manifest, or None if it has no manifest or no weights.
    """
    manifest_path = folder / _MANIFEST
    if not manifest_path.is_file() or not any(folder.glob(_ANY_WEIGHTS)):
        return None
    return hashlib.sha256(manifest_path.read_bytes()).hexdigest()


def _checksum(manifest: Json, weights: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + weights).hexdigest()
