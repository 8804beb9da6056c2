"""Three ways to get the gradient of one loss: eager torch, a CUDA graph, and the CPU tape."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.lanes import buffer
from rul_predictors.networks.build import build_network
from rul_predictors.settings import HybridSize, Recipe
from rul_predictors.training import replay
from rul_predictors.training.tape import Tape, record


def losses(network: nn.Module, windows: Tensor, context: Tensor, label: Tensor, censored: Tensor) -> Tensor:
    """Each window's squared error. A censored label is a lower bound, so exceeding it costs nothing."""
    error = network(windows, context).unsqueeze(1).flatten() - label
    error = error - censored * error.relu()
    return error * error


def is_large(recipe: Recipe) -> bool:
    """Whether matrix products, not overhead, set the network's speed."""
    return isinstance(recipe.architecture, HybridSize) and sum(recipe.architecture.hidden) > 256


def uses_tape(recipe: Recipe, device: torch.device) -> bool:
    return device.type == "cpu" and not callable(recipe.architecture) and not is_large(recipe)


class Eager:
    """Autograd. A batch is (B, points * sensors + context + 2): the window, the context, the label, the censor flag."""

    def __init__(self, network: nn.Module, recipe: Recipe, shape: tuple[int, int, int], seed: int) -> None:
        self.network, self.shape = network, shape
        self.parameters: list[Tensor] = list(network.parameters())

    def loss(self, batch: Tensor) -> Tensor:
        sensors, points, context = self.shape
        windows, extra, label, censored = batch.split([points * sensors, context, 1, 1], 1)
        return losses(self.network, windows.unflatten(1, (points, sensors)), extra, label[:, 0], censored[:, 0]).mean()

    def backward(self, batch: Tensor) -> None:
        """Leave the gradient of the mean loss in `parameters`."""
        self.network.zero_grad()
        self.loss(batch).backward()


class Graphed(Eager):
    """Autograd captured once in a CUDA graph, and replayed. A large network runs in bfloat16."""

    def __init__(self, network: nn.Module, recipe: Recipe, shape: tuple[int, int, int], seed: int) -> None:
        super().__init__(network, recipe, shape, seed)
        self.mixed = is_large(recipe) and torch.cuda.is_bf16_supported(including_emulation=False)
        self.graph: torch.cuda.CUDAGraph | None = None

    def loss(self, batch: Tensor) -> Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=self.mixed, cache_enabled=False):
            return super().loss(batch)

    def backward(self, batch: Tensor) -> None:
        with torch.cuda.device(batch.device):
            if self.graph is None:
                self.batch, self.graph = batch.clone(), torch.cuda.CUDAGraph()
                side = torch.cuda.Stream()  # capture needs a warm-up away from the default stream
                side.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(side):
                    for _ in range(3):
                        super().backward(self.batch)
                torch.cuda.current_stream().wait_stream(side)
                self.network.zero_grad()
                with torch.cuda.graph(self.graph, stream=side):
                    self.loss(self.batch).backward()
            self.batch.copy_(batch)
            self.graph.replay()


@lru_cache(maxsize=8)
def _tape(recipe: Recipe, sensors: int, points: int, context: int) -> Tape:
    network = build_network(recipe, sensors, points, context, seed=0)
    return record(network, partial(losses, network), [(points, sensors), (context,), (), ()])


class Taped(Eager):
    """The recorded tape, played by numba. The network's parameters become views of one flat vector."""

    def __init__(self, network: nn.Module, recipe: Recipe, shape: tuple[int, int, int], seed: int) -> None:
        super().__init__(network, recipe, shape, seed)
        self.tape, self.rng = _tape(recipe, *shape), np.random.default_rng(seed)
        flat = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(flat, self.parameters)
        flat.grad = torch.zeros_like(flat)
        self.parameters, self.flat, self.gradient = [flat], flat.numpy(), flat.grad.numpy()
        self.values, self.slopes = buffer(2, len(self.tape.initial))
        self.values[...] = self.tape.initial[:, None]

    def backward(self, batch: Tensor) -> None:
        inputs, rates = batch.numpy(), self.tape.dropout
        if len(rates):
            inputs = np.hstack(
                [inputs, (self.rng.random((len(inputs), len(rates)), np.float32) >= rates) / (1 - rates)]
            )
        replay.gradient(self.tape.program, self.flat, inputs, self.values, self.slopes, self.gradient)


def choose_engine(recipe: Recipe, device: torch.device) -> type[Eager]:
    """A user's module may do anything in `forward`, so it always runs eagerly."""
    if uses_tape(recipe, device):
        return Taped
    return Graphed if device.type == "cuda" and not callable(recipe.architecture) else Eager
