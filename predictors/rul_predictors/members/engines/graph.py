"""The engine for a GPU."""

import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch
from torch import Tensor, nn

from rul_predictors.members.engines.eager import EagerEngine
from rul_predictors.signals.windows import InputShape
from rul_predictors.support.arithmetic import matrix_precision
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import GRAPH
from rul_predictors.support.memory import is_out_of_memory
from rul_predictors.support.optimizer import AdamW

GPU_STREAMS = 8  # CUDA feeds a GPU through this many queues.


class GraphEngine(EagerEngine):
    """A whole step that is captured once in a CUDA graph, and then replayed with no Python in between.

    Each engine queues its work on a CUDA stream of its own, so the GPU runs several networks' steps at the same time.
    Where capture fails, the same kernels are launched one by one, which gives the same result more slowly.

    Args:
        network: The network, on a GPU and in training mode.
        shape: The sizes of its inputs.
        seed: Picks what dropout drops.
        tf32: Whether to multiply matrices in TF32.
        must_capture: Whether to capture whatever the GPU's check said, and raise if that fails. The check sets this.
    """

    def __init__(
        self, network: nn.Module, shape: InputShape, seed: int, tf32: bool = False, must_capture: bool = False
    ) -> None:
        super().__init__(network, shape, seed)
        self._device = self.parameters[0].device
        self._tf32 = tf32
        self._must_capture = must_capture
        self._stream: torch.cuda.Stream | None = None
        self._graph: torch.cuda.CUDAGraph | None = None
        # A graph always reads the same memory, so each batch and its rate are copied into these.
        self._batch: Tensor | None = None
        self._learning_rate = torch.zeros((), device=self._device)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Take a stream for a `with` block of training. Afterwards, give back the stream and the graph's memory."""
        # `EagerEngine.running` lets in one thread at a time, so two threads never share out the streams at once.
        with super().running(), matrix_precision(self._tf32):
            idle_streams = _idle_streams(self._device)
            self._stream = idle_streams.pop()
            callers_stream = torch.cuda.current_stream(self._device)
            self._stream.wait_stream(callers_stream)
            try:
                yield
            finally:
                idle_streams.append(self._stream)
                self._stream.synchronize()
                self.network.zero_grad()
                self._graph = self._batch = None
                torch.cuda.empty_cache()  # Torch never uses a dead graph's memory again until this is called.

    def turn(self) -> AbstractContextManager[object]:
        """Queue a `with` block's work on this engine's stream."""
        return torch.cuda.stream(self._stream)

    def step(self, batch: Tensor, optimizer: AdamW, learning_rate: float) -> None:
        """Learn from one batch. The first is run eagerly, which is also the warm-up that capture needs.

        Args:
            batch: A packed `Batch`, on the network's device. All must have the same size.
            optimizer: Holds `parameters`. It must be the same each time.
            learning_rate: For this batch.
        """
        is_first = self._batch is None
        self._batch = batch.clone() if self._batch is None else self._batch.copy_(batch)
        self._learning_rate.fill_(learning_rate)
        if self._graph is not None:
            self._graph.replay()
            return
        self._launch(self._batch, optimizer)
        if is_first and (self._must_capture or works_on_gpu(GRAPH, self._device)):
            self._graph = self._capture(self._batch, optimizer)

    def _launch(self, batch: Tensor, optimizer: AdamW) -> None:
        self.backward(batch)
        optimizer.step(self._learning_rate)

    def _capture(self, batch: Tensor, optimizer: AdamW) -> torch.cuda.CUDAGraph | None:
        graph = torch.cuda.CUDAGraph()
        self.network.zero_grad()
        try:
            graph.capture_begin(capture_error_mode="thread_local")  # Other threads may go on using CUDA.
            try:
                self._launch(batch, optimizer)
            finally:
                graph.capture_end()
        except RuntimeError as error:
            if self._must_capture or is_out_of_memory(error):
                raise
            reason = str(error.__context__ or error).splitlines()[0]  # `capture_end` says only that it failed earlier.
            warnings.warn(f"training without a CUDA graph, which is slower: {reason}", RuntimeWarning, stacklevel=1)
            return None
        return graph


@cache
def _idle_streams(device: torch.device) -> list[torch.cuda.Stream]:
    """Return the streams that no engine has taken. They are used over and over, since cuBLAS keeps memory for each."""
    return [torch.cuda.Stream(device) for _ in range(GPU_STREAMS)]
