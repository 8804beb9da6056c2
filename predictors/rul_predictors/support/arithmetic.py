"""Torch's global switches that change how it rounds. We set them while we compute, and put the caller's back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from threading import Lock
from typing import Any

import torch
from torch.backends import cuda, cudnn, mkldnn

_GPU_LAYERS: tuple[Any, ...] = (cuda.matmul, cudnn.conv, cudnn.rnn)  # type: ignore[attr-defined]
_CPU_PRODUCTS = mkldnn.matmul  # type: ignore[attr-defined]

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
            _callers_switches.enter_context(matrix_precision(tf32=False))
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
def matrix_precision(tf32: bool) -> Iterator[None]:
    """Choose how a GPU multiplies matrices, for a `with` block.

    Args:
        tf32: Whether to round the factors to TF32, which is quicker. It has fewer digits than float32 but the same
            range, so small gradients do not underflow. Under autocast they would: cuDNN then runs an LSTM in float16.
    """
    # Torch has a newer switch for each kind of layer, and raises at a read of an older one that disagrees with them,
    # so we set both kinds. Setting an older one sets the newer too, so the newer are put back last.
    with ExitStack() as stack:
        for layer in (*_GPU_LAYERS, _CPU_PRODUCTS):
            stack.callback(setattr, layer, "fp32_precision", layer.fp32_precision)
        stack.callback(setattr, cudnn, "allow_tf32", _read_older_switch(lambda: cudnn.allow_tf32, default=True))
        stack.callback(
            torch.set_float32_matmul_precision,
            _read_older_switch(torch.get_float32_matmul_precision, default="highest"),
        )

        cudnn.allow_tf32 = tf32
        torch.set_float32_matmul_precision("high" if tf32 else "highest")
        for layer in _GPU_LAYERS:
            layer.fp32_precision = "tf32" if tf32 else "ieee"
        _CPU_PRODUCTS.fp32_precision = "ieee"
        yield


def _read_older_switch[Value](read: Callable[[], Value], default: Value) -> Value:
    try:
        return read()
    except RuntimeError:  # The caller uses the newer switches, and so has left this one alone.
        return default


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
