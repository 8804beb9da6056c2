"""Training one network (the paper's Algorithm 1), and predicting with it."""

import copy
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.members.batches import Examples, draw_batches
from rul_predictors.members.engines import EagerEngine, TapeEngine, choose_engine
from rul_predictors.settings import USUAL_BETAS, NetworkSettings
from rul_predictors.signals.windows import Inputs

_PREDICTION_BATCH = 1024
_WARM_UP_SHARE = 0.05  # The rate climbs over about this share of the training,
_WARM_UP_START = 0.1  # from this share of its highest.
_FIRST_RESTART = 10  # epochs
_RESTARTS_FLOOR = 1e-6


def learning_rate(settings: NetworkSettings, progress: float, epoch: float) -> float:
    """Follow the schedule.

    Args:
        settings: The schedule, and the highest rate.
        progress: The share of the training that is done, from 0 to 1.
        epoch: The passes over the examples that are done, with their fraction.

    Returns:
        The rate for the next batch.
    """
    highest = settings.learning_rate
    if settings.schedule == "constant":
        return highest
    if settings.schedule == "restarts":
        # Each period is twice as long as the one before: epochs 0 to 10, 10 to 30, 30 to 70 and so on.
        restarts = int(math.log2(epoch / _FIRST_RESTART + 1))
        period = _FIRST_RESTART * 2**restarts
        into_period = epoch + _FIRST_RESTART - period
        return _RESTARTS_FLOOR + (highest - _RESTARTS_FLOOR) * (1 + math.cos(math.pi * into_period / period)) / 2
    warm_up = _WARM_UP_START + progress / _WARM_UP_SHARE
    decay = (1 + math.cos(math.pi * progress)) / 2
    return highest * min(warm_up, decay)


class EarlyStopping:
    """Remembers a network's best epoch, and says when to give up on bettering it.

    Args:
        validate: Gives the network's error on held-out units, as it now stands.
        patience: The epochs without a new best after which to stop.
    """

    def __init__(self, validate: Callable[[], float], patience: int) -> None:
        self._validate = validate
        self._patience = patience
        self._best_error = math.inf
        self._best_weights: dict[str, Tensor] | None = None
        self._epochs_since_best = 0

    def should_stop(self, network: nn.Module) -> bool:
        """Validate after an epoch.

        Args:
            network: The network in training. It is left in training mode.

        Returns:
            Whether patience has run out.
        """
        error = self._validate()
        network.train()
        self._epochs_since_best += 1
        if error < self._best_error:
            self._best_error = error
            self._best_weights = copy.deepcopy(network.state_dict())
            self._epochs_since_best = 0
        return self._epochs_since_best >= self._patience

    def restore_best(self, network: nn.Module) -> None:
        """Go back to the best epoch.

        Args:
            network: The network, whose weights are replaced.
        """
        if self._best_weights is not None:
            network.load_state_dict(self._best_weights)


def train(
    network: nn.Module,
    examples: Examples,
    settings: NetworkSettings,
    batches: int,
    seed: int,
    early_stopping: EarlyStopping | None = None,
    eager: bool = False,
    betas: tuple[float, float] = USUAL_BETAS,
) -> None:
    """Train a network with AdamW.

    Args:
        network: It is moved to the examples' device, trained in place, and left in evaluation mode.
        examples: What to train on.
        settings: How to train.
        batches: For how long.
        seed: Picks the batches, their noise, and what dropout drops.
        early_stopping: If given, it validates after each epoch, and the best weights are kept.
        eager: Whether to use plain autograd even where a quicker engine would do.
        betas: AdamW's rates of decay for the mean gradient and its square.
    """
    device = examples.labels.device
    shape = examples.inputs.shape
    network.to(device).train()
    engine: EagerEngine | TapeEngine
    if eager:
        engine = EagerEngine(network, shape, seed)
    else:
        engine = choose_engine(network, settings.architecture, shape, device, seed)
    optimizer = torch.optim.AdamW(engine.parameters, betas=betas, weight_decay=settings.weight_decay, fused=True)
    batches_per_epoch = math.ceil(len(examples.labels) / settings.batch_size)

    with engine.running():
        for n, batch in enumerate(draw_batches(examples, settings, batches, seed)):
            optimizer.param_groups[0]["lr"] = learning_rate(settings, n / batches, n / batches_per_epoch)
            engine.backward(batch)
            optimizer.step()
            epoch_ended = (n + 1) % batches_per_epoch == 0 or n + 1 == batches
            if early_stopping and epoch_ended and early_stopping.should_stop(network):
                break

    if early_stopping:
        early_stopping.restore_best(network)
    # Rounding depends on how a weight is aligned in memory. Copies are aligned like those of a loaded model, so the
    # network predicts exactly the same before and after saving.
    for parameter in network.parameters():
        parameter.data = parameter.data.clone()
    network.eval()


def predict(network: nn.Module, inputs: Inputs) -> np.ndarray:
    """Run a network on any number of windows.

    Args:
        network: It is left in evaluation mode.
        inputs: N windows, on its device.

    Returns:
        The target, as float64. Shape (N,).
    """
    network.eval()
    batches = zip(inputs.windows.split(_PREDICTION_BATCH), inputs.context.split(_PREDICTION_BATCH), strict=True)
    with torch.no_grad():
        outputs = [network(windows, context).flatten() for windows, context in batches]
    return torch.cat(outputs).double().cpu().numpy()
