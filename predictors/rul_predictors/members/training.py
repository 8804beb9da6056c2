"""Training networks (the paper's Algorithm 1), and predicting with them."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.members.batches import Examples, draw_batches
from rul_predictors.members.engines import Engine, EngineFactory, choose_engine, count_side_by_side, suits_tape
from rul_predictors.settings import USUAL_BETAS, NetworkSettings
from rul_predictors.signals.windows import Inputs
from rul_predictors.support.indexing import chunks
from rul_predictors.support.optimizer import AdamW
from rul_predictors.support.runtime import in_threads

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
        epoch = max(epoch, progress * _FIRST_RESTART)  # A shorter training still goes through the whole first period.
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


class Job(NamedTuple):
    """One network to train.

    Attributes:
        network: It is moved to the examples' device, trained in place, and left in evaluation mode.
        examples: What to train on.
        batches: For how long.
        seed: Picks the batches, their noise, and what dropout drops.
        early_stopping: If given, it validates after each epoch, and the best weights are kept.
    """

    network: nn.Module
    examples: Examples
    batches: int
    seed: int
    early_stopping: EarlyStopping | None = None


def train_all(
    make_jobs: Sequence[Callable[[], Job]],
    settings: NetworkSettings,
    device: torch.device,
    betas: tuple[float, float] = USUAL_BETAS,
    report: Callable[[int], object] | None = None,
) -> list[nn.Module]:
    """Train any number of networks, as many at a time as suits the device. Each ends as it would have alone.

    On a GPU, small networks train side by side. On a CPU the tape uses one thread, so each core takes a network. Eager
    torch spreads one network over all the cores.

    Args:
        make_jobs: Each makes a job when its time comes, so that not all the examples need be in memory at once.
        settings: How to train.
        device: Where the examples will be.
        betas: AdamW's rates of decay for the mean gradient and its square.
        report: Is told how many more networks have finished.

    Returns:
        The trained networks, in order.
    """

    def train_group(group: slice) -> list[nn.Module]:
        jobs = [make_job() for make_job in make_jobs[group]]
        train_side_by_side(jobs, settings, betas=betas)
        if report:
            report(len(jobs))
        return [job.network for job in jobs]

    groups = chunks(len(make_jobs), count_side_by_side(settings.architecture, device))
    trained = in_threads(train_group, groups, parallel=suits_tape(settings.architecture, device))
    return [network for group in trained for network in group]


def train_side_by_side(
    jobs: Sequence[Job],
    settings: NetworkSettings,
    make_engine: EngineFactory | None = None,
    betas: tuple[float, float] = USUAL_BETAS,
) -> None:
    """Train networks with AdamW, in rounds in which each takes one batch. A GPU runs a round's batches together.

    Args:
        jobs: The networks. On a GPU, at most as many as `count_side_by_side` says.
        settings: How to train.
        make_engine: An engine's class, if not the quickest.
        betas: AdamW's rates of decay for the mean gradient and its square.
    """
    with ExitStack() as running:
        trainings = []
        for job in jobs:
            device, shape = job.examples.labels.device, job.examples.inputs.shape
            job.network.to(device).train()
            if make_engine:
                engine = make_engine(job.network, shape, job.seed)
            else:
                engine = choose_engine(job.network, settings.architecture, shape, device, job.seed)
            optimizer = AdamW(engine.parameters, betas, settings.weight_decay)
            running.enter_context(engine.running())
            trainings.append(_take_batches(job, engine, optimizer, settings))
        for _ in zip_longest(*trainings):
            pass
    for job in jobs:
        _finish(job)


def _take_batches(job: Job, engine: Engine, optimizer: AdamW, settings: NetworkSettings) -> Iterator[None]:
    """Train one network, and pause after each batch."""
    batches = draw_batches(job.examples, settings, job.batches, job.seed)
    batches_per_epoch = math.ceil(len(job.examples.labels) / settings.batch_size)
    for n in range(job.batches):
        with engine.turn():
            engine.step(next(batches), optimizer, learning_rate(settings, n / job.batches, n / batches_per_epoch))
            epoch_ended = (n + 1) % batches_per_epoch == 0 or n + 1 == job.batches
            if job.early_stopping and epoch_ended and job.early_stopping.should_stop(job.network):
                return
        yield


def _finish(job: Job) -> None:
    if job.early_stopping:
        job.early_stopping.restore_best(job.network)
    # On a CPU, rounding depends on how a weight is aligned in memory. Copies are aligned like those of a loaded model,
    # so the network predicts exactly the same before and after saving. On a GPU, cuDNN needs an LSTM's weights to stay
    # in their one flat buffer.
    for parameter in job.network.parameters():
        if parameter.is_cpu:
            parameter.data = parameter.data.clone()
    job.network.eval()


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
