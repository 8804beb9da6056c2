"""Choosing a device. A GPU is used only after it has passed a check, and choosing one does not initialise CUDA."""

import multiprocessing
import re
import warnings
from functools import cache

import torch

from rul_predictors.errors import InputError
from rul_predictors.support.gpu_verdicts import DTW_KERNEL, GRAPH, OPERATION, check_gpu

Device = torch.device
CPU = torch.device("cpu")

# What happens when each part fails its check.
_PLAIN_PATHS = {
    OPERATION: "using the CPU, since the GPU failed its check",
    GRAPH: "training without CUDA graphs, which is slower, since they failed their check",
    DTW_KERNEL: "computing DTW on the CPU, which is slower, since its GPU kernel failed its check",
}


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
