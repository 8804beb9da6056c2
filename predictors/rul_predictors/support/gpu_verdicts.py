"""Running a GPU's check, once for each machine and set of versions, and remembering how it went."""

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sysconfig
import time
from contextlib import suppress
from functools import cache, partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rul_predictors.support.files import cache_dir, write_atomically
from rul_predictors.support.memory import is_out_of_memory

# The parts that are checked, each by the method of its name in `gpu_check.GpuCheck`. All need the first.
OPERATION, GRAPH, DTW_KERNEL = _PARTS = "operation", "graph", "dtw_kernel"

_CHECK_VERSION = 1  # Raise it when the check or a part changes, so that machines are checked again.
_CHECK_TIMEOUT = 180  # seconds
# A fault with these words may be gone next time, so it is not kept. A GPU that is nearly full gives the last two.
_PASSING_TROUBLE = ("busy", "took too long", "status -9", "status -15", "NOT_INITIALIZED", "INTERNAL_ERROR")
# Any other fault is kept for this many seconds. The GPU is then checked again, in case the machine has been mended.
_LIFE_OF_A_FAULT = 24 * 3600


class Verdict(NamedTuple):
    """How a GPU's check went.

    Attributes:
        card: The GPU's model, or "" if it could not be asked.
        faults: For each part that failed, why.
    """

    card: str
    faults: dict[str, str]


def describe_gpu(device: torch.device) -> tuple[str, ...]:
    """Name a GPU and the software that drives it, without initialising CUDA.

    Args:
        device: The GPU.

    Returns:
        Its model, and the versions of torch, Triton and NVIDIA's libraries.
    """
    return check_gpu(device.index).card, *_gpu_software()


@cache
def check_gpu(index: int) -> Verdict:
    """Check a GPU, or look up how its check went on this machine with these versions.

    Args:
        index: The GPU's number.

    Returns:
        The verdict.
    """
    setup = hashlib.sha256(repr(_describe_setup(index)).encode()).hexdigest()[:16]
    path = cache_dir() / "gpu-checks" / f"{setup}.json"
    with suppress(OSError, ValueError, TypeError):
        stored = Verdict(**json.loads(path.read_bytes()))
        if not stored.faults or time.time() - path.stat().st_mtime < _LIFE_OF_A_FAULT:
            return stored

    in_callers_process = torch.cuda.is_initialized()  # A fault may then come from the caller's own settings.
    verdict = _run_check(index)
    faults_will_last = not in_callers_process and all(map(_will_last, verdict.faults.values()))
    if not verdict.faults or faults_will_last:
        with suppress(OSError):
            write_atomically(path, json.dumps(verdict._asdict()))
    return verdict


def _will_last(fault: str) -> bool:
    return not is_out_of_memory(fault) and not any(words in fault for words in _PASSING_TROUBLE)


def _run_check(index: int) -> Verdict:
    check = None
    card = ""
    faults = {}
    for part in _PARTS:
        try:
            if check is None:
                check = _start_check(index)
                card = check.card()
            getattr(check, part)()
        except Exception as error:
            faults[part] = (str(error).strip() or type(error).__name__).splitlines()[0]
            check = None  # After some errors, CUDA fails for the rest of the process.
        if OPERATION in faults:
            return Verdict(card, dict.fromkeys(_PARTS, faults[OPERATION]))
    return Verdict(card, faults)


def _start_check(index: int) -> Any:
    """Return a `GpuCheck`. It trains a network, so it lies in a layer above this one, and is imported by name."""
    from rul_predictors.support.fresh_process import FreshProcess

    make_check = partial(import_module("rul_predictors.gpu_check").GpuCheck, torch.device("cuda", index))
    # A process of its own keeps a crash from ours. But some GPUs admit only one process, which this may already be.
    return make_check() if torch.cuda.is_initialized() else FreshProcess(make_check, _CHECK_TIMEOUT, quiet=True)


def _describe_setup(index: int) -> tuple[object, ...]:
    """Return all that can decide a check. Triton needs a C compiler and Python's headers."""
    cards_and_driver = ""
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        cards_and_driver = subprocess.run(query, capture_output=True, text=True, timeout=_CHECK_TIMEOUT).stdout
    gpu = cards_and_driver, os.environ.get("CUDA_VISIBLE_DEVICES"), index
    compiler = shutil.which(os.environ.get("CC") or "gcc") or shutil.which("clang")
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return _CHECK_VERSION, platform.node(), gpu, platform.python_version(), compiler, has_headers, _gpu_software()


@cache
def _gpu_software() -> tuple[str, ...]:
    versions = [f"torch {torch.__version__}"]
    cuda = (torch.version.cuda or "").partition(".")[0]
    for package in ("triton", f"nvidia-cudnn-cu{cuda}", f"nvidia-cublas-cu{cuda}", "nvidia-cublas"):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return tuple(versions)
