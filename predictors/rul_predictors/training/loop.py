"""Algorithm 1: train a network on a set of labelled windows."""

import copy
import math
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.data.windows import Inputs
from rul_predictors.runtime import seeded, threads, torch_threads
from rul_predictors.settings import Recipe
from rul_predictors.training.engines import Eager, Taped, choose_engine

_NOISE_ROWS = 2048  # batches take their noise from a table, at a random offset


class Examples(NamedTuple):
    inputs: Inputs
    labels: Tensor  # encoded by `Target`
    censored: Tensor  # 1 where the label is only a lower bound
    noise: np.ndarray  # each sensor's, from one reading to the next


def learning_rate(recipe: Recipe, progress: float, epoch: float) -> float:
    """`progress` runs from 0 to 1 over the training."""
    if recipe.schedule == "constant":
        return recipe.learning_rate
    if recipe.schedule == "restarts":  # T_0 = 10 epochs, T_mult = 2, down to 1e-6
        period = 10 * 2 ** int(math.log2(epoch / 10 + 1))
        return 1e-6 + (recipe.learning_rate - 1e-6) * (1 + math.cos(math.pi * (epoch + 10 - period) / period)) / 2
    return recipe.learning_rate * min(0.1 + progress / 0.05, (1 + math.cos(math.pi * progress)) / 2)


def predict(network: nn.Module, inputs: Inputs) -> np.ndarray:
    """The output for each window."""
    network.eval()
    with torch.no_grad():
        out = torch.cat([network(*part).flatten() for part in zip(*(x.split(512) for x in inputs), strict=True)])
    return out.double().cpu().numpy()


def train(
    network: nn.Module,
    examples: Examples,
    recipe: Recipe,
    batches: int,
    seed: int,
    validate: Callable[[], float] | None = None,
    engine: type[Eager] | None = None,
) -> None:
    """Train in place. With `recipe.patience`, `validate` runs after each epoch, and the best weights are kept."""
    (windows, context), device, size = examples.inputs, examples.labels.device, recipe.batch_size
    table = torch.cat([windows.flatten(1), context, examples.labels[:, None], examples.censored[:, None]], 1)
    rng, per_epoch = np.random.default_rng(seed), math.ceil(len(table) / size)
    spread = np.append(np.tile(recipe.noise * examples.noise, windows.shape[1]), np.zeros(context.shape[1] + 2))
    spread[-2 - windows.shape[2] * recipe.baseline : -2] = recipe.baseline_noise
    noise = spread.astype(np.float32) * rng.standard_normal((_NOISE_ROWS + size, len(spread)), np.float32)
    jitter, offsets = torch.as_tensor(noise, device=device), rng.integers(_NOISE_ROWS, size=batches)
    shuffles = [rng.permutation(len(table)) for _ in range(math.ceil(batches * size / len(table)))]
    order = torch.as_tensor(np.concatenate(shuffles), device=device)

    engine = engine or choose_engine(recipe, device)
    gradients = engine(network.to(device), recipe, (windows.shape[2], windows.shape[1], context.shape[1]), seed)
    optimizer = torch.optim.AdamW(gradients.parameters, weight_decay=recipe.weight_decay, fused=True)
    best, best_weights, stale = math.inf, None, 0
    with ExitStack() as stack:
        if engine is not Taped:  # autograd's dropout draws from the global generators
            stack.enter_context(seeded(seed, device))
            stack.enter_context(torch_threads(threads()))
        network.train()
        for n in range(batches):
            optimizer.param_groups[0]["lr"] = learning_rate(recipe, n / batches, n / per_epoch)
            gradients.backward(
                table.index_select(0, order[n * size : (n + 1) * size]).add_(jitter[offsets[n] :][:size])
            )
            optimizer.step()
            if validate and recipe.patience and ((n + 1) % per_epoch == 0 or n + 1 == batches):
                loss, stale = validate(), stale + 1
                network.train()
                if loss < best:
                    best, best_weights, stale = loss, copy.deepcopy(network.state_dict()), 0
                if stale >= recipe.patience:
                    break
    if best_weights:
        network.load_state_dict(best_weights)
    for parameter in network.parameters():  # aligned as after loading, so that both round alike
        parameter.data = parameter.data.clone()
    network.eval()
