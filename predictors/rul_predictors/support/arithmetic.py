"""Torch's global switches that change how it rounds. We set them while we compute, and put the caller's back."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock

import torch
from torch.backends import cuda, cudnn, mkldnn

# The switches belong to the whole process. The first thread in sets them, and the last one out restores them.
_entering = Lock()
_threads_inside = 0
_callers_switches = ExitStack()


@contextmanager
def repeatable() -> Iterator[None]:
    """Compute in full float32 for a `with` block, by algorithms that give the same result each time."""
    global _threads_inside
    with _entering:
        if _threads_inside == 0:
            _callers_switches.enter_context(_switched(cudnn, deterministic=True, benchmark=False))
            _callers_switches.enter_context(gpu_precision(tf32=False))
            if hasattr(mkldnn, "matmul"):  # `set_float32_matmul_precision` reaches some processors too.
                _callers_switches.enter_context(_switched(mkldnn.matmul, fp32_precision="ieee"))
        _threads_inside += 1
    try:
        with _without_autocast("cpu"), _without_autocast("cuda"):
            yield
    finally:
        with _entering:
            _threads_inside -= 1
            if _threads_inside == 0:
                _callers_switches.close()


@contextmanager
def gpu_precision(tf32: bool) -> Iterator[None]:
    """Choose how a GPU multiplies matrices, for a `with` block.

    Args:
        tf32: Whether to round the factors to TF32, which is quicker. It has fewer digits than float32 but the same
            range, so small gradients do not underflow. Under autocast they would: cuDNN then runs an LSTM in float16.
    """
    with ExitStack() as stack:
        if hasattr(cudnn, "conv"):  # Torch 2.9 replaced `allow_tf32` by a switch for each kind of layer.
            rnn = getattr(type(cudnn), "rnn", cudnn.rnn)  # In 2.9, a submodule of that name can hide the switch.
            for owner in (cuda.matmul, cudnn.conv, rnn):
                stack.enter_context(_switched(owner, fp32_precision="tf32" if tf32 else "ieee"))
        else:
            for owner in (cuda.matmul, cudnn):
                stack.enter_context(_switched(owner, allow_tf32=tf32))
        yield


@contextmanager
def _switched(owner: object, **values: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextmanager
def _without_autocast(kind_of_device: str) -> Iterator[None]:
    """Do as `torch.autocast(enabled=False)` does, which in some releases would ask CUDA about its devices."""
    before = torch.is_autocast_enabled(kind_of_device)
    torch.set_autocast_enabled(kind_of_device, False)
    try:
        yield
    finally:
        torch.set_autocast_enabled(kind_of_device, before)
