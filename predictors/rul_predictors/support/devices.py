"""Choosing a device. A GPU is used only after it has passed a check, and choosing one does not initialise CUDA."""

import hashlib
import json
import multiprocessing
import os
import platform
import re
import shutil
import subprocess
import sysconfig
import warnings
from contextlib import suppress
from functools import cache, partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any, NamedTuple

import torch

from rul_predictors.errors import InputError
from rul_predictors.support.files import cache_dir, write_atomically
from rul_predictors.support.memory import is_out_of_memory

Device = torch.device
CPU = torch.device("cpu")

# The parts that are checked, each by the method of its name in `gpu_check.GpuCheck`, and what happens if it fails.
OPERATION, GRAPH, DTW_KERNEL = "operation", "graph", "dtw_kernel"
_PLAIN_PATHS = {
    OPERATION: "using the CPU, since the GPU failed its check",
    GRAPH: "training without CUDA graphs, which is slower, since they failed their check",
    DTW_KERNEL: "computing DTW on the CPU, which is slower, since its GPU kernel failed its check",
}
_CHECK_VERSION = 1  # Raise it when the check or a part changes, so that machines are checked again.
_CHECK_TIMEOUT = 180  # seconds
_PASSING_TROUBLE = ("busy", "took too long", "status -9")  # Such a fault may be gone next time, so it is not kept.


class Verdict(NamedTuple):
    """How a GPU's check went.

    Attributes:
        card: The GPU's model, or "" if it could not be asked.
        faults: For each part that failed, why.
    """

    card: str
    faults: dict[str, str]


def check_device_name(name: str) -> str:
    """Check the spelling of a device's name, without looking for the device.

    Args:
        name: "cpu", "cuda", "cuda:N" or "auto".

    Returns:
        The name.

    Raises:
        InputError: If it is none of those.
    """
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(name)):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N; got {name!r}")
    return str(name)


def find_device(name: str) -> torch.device:
    """Turn a user's name for a device into torch's.

    Args:
        name: "cpu", "cuda", "cuda:N", or "auto" for CUDA where it works. If it does not, a warning says why.

    Returns:
        The device. A GPU has its number.

    Raises:
        InputError: If the name is unknown, or names a GPU that is missing or does not work.
    """
    kind, _, number = check_device_name(name).partition(":")
    if kind == "cpu":
        return CPU
    usual_index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    index = int(number or usual_index)
    exists = index < torch.cuda.device_count()  # Unlike `is_available`, this leaves CUDA usable after a fork.
    if kind == "auto":
        return torch.device("cuda", index) if exists and _passed(index, OPERATION) else CPU
    if not exists:
        raise InputError(f"device {name!r} was asked for, but torch finds no such CUDA device; use 'auto' or 'cpu'")
    if fault := check_gpu(index).faults.get(OPERATION):
        raise InputError(f"device {name!r} was asked for, but it does not work ({fault}); use 'auto' or 'cpu'")
    return torch.device("cuda", index)


def works_on_gpu(part: str, device: torch.device) -> bool:
    """Tell whether a part can run on a device. The first time that a GPU's answer is no, a warning says why.

    Args:
        part: `GRAPH` or `DTW_KERNEL`.
        device: Any device.

    Returns:
        Whether it is a GPU on which the part has passed its check.
    """
    return device.type == "cuda" and _passed(device.index, part)


@cache
def _passed(index: int, part: str) -> bool:
    fault = check_gpu(index).faults.get(part)
    if fault:
        warnings.warn(f"{_PLAIN_PATHS[part]}: {fault}", RuntimeWarning, stacklevel=1)
    return not fault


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
        return Verdict(**json.loads(path.read_bytes()))

    verdict = _run_check(index)
    if all(map(_will_last, verdict.faults.values())):
        with suppress(OSError):
            write_atomically(path, json.dumps(verdict._asdict()))
    return verdict


def _will_last(fault: str) -> bool:
    return not is_out_of_memory(fault) and not any(words in fault for words in _PASSING_TROUBLE)


def _run_check(index: int) -> Verdict:
    check = None
    card = ""
    faults = {}
    for part in _PLAIN_PATHS:
        try:
            if check is None:
                check = _start_check(index)
                card = check.card()
            getattr(check, part)()
        except Exception as error:
            faults[part] = (str(error).strip() or type(error).__name__).splitlines()[0]
            check = None  # After some errors, CUDA fails for the rest of the process.
        if OPERATION in faults:
            return Verdict(card, dict.fromkeys(_PLAIN_PATHS, faults[OPERATION]))
    return Verdict(card, faults)


def _start_check(index: int) -> Any:
    """Return a `GpuCheck`. It trains a network, so it lies in a layer above this one, and is imported by name."""
    from rul_predictors.support.fresh_process import FreshProcess

    make_check = partial(import_module("rul_predictors.gpu_check").GpuCheck, torch.device("cuda", index))
    # A process of its own keeps a crash from ours. But some GPUs admit only one process, which this may already be.
    return make_check() if torch.cuda.is_initialized() else FreshProcess(make_check, _CHECK_TIMEOUT)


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


def can_train_here(device: torch.device) -> bool:
    """Tell whether this process can train on a device.

    On a machine with a GPU, a forked worker cannot once its parent has used CUDA, or has trained even on the CPU.

    Args:
        device: The device.

    Returns:
        False in such a worker.
    """
    if multiprocessing.parent_process() is None:
        return True
    try:
        with torch.inference_mode(False), torch.enable_grad():
            torch.ones((), device=device, requires_grad=True).neg().backward()
    except RuntimeError:
        return False
    return True
