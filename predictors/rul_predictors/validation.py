"""The work of one env step: train the members that a point (L, M) adds to a model, and score them on held-out units."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
import torch

from rul_predictors import kernels, metrics
from rul_predictors.ensemble.split import Retrieval, Split, SplitResult
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.engines import suits_tape
from rul_predictors.members.training import train_all
from rul_predictors.settings import StepSettings
from rul_predictors.signals.checks import check_columns
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import DTW_KERNEL, describe_gpu
from rul_predictors.support.runtime import allowed_threads, in_threads, isolated

_FOLDS = 4
# From this many failed machines on, two of the folds are enough to measure an error on. Below it, all are used.
_MANY_MACHINES = 80
_QUERIES = 512  # In all the folds together.
_MAX_REMEMBERED_VALUES = 2**26  # In the windows of all the retrievals that are kept, which is 256 MiB of float32.
_WORST_SCORE = 1e30  # The Score grows exponentially, and must stay finite.


def split_units(fleet: Fleet, seed: int) -> list[tuple[Fleet, Fleet]]:
    """Hold out a quarter of the machines that have failed, two or four times over.

    Args:
        fleet: All the units.
        seed: Picks the quarters.

    Returns:
        For each quarter, the training units, which are all the lives of the other machines, and the held-out machines'
        failed lives.
    """
    folds = fleet.folds(_FOLDS, seed)
    has_many = len(np.unique(fleet.groups[fleet.failed])) >= _MANY_MACHINES
    splits = []
    for fold in range(2 if has_many else folds.max() + 1):
        held_out = (folds == fold) & fleet.failed
        of_other_machines = ~np.isin(fleet.groups, fleet.groups[held_out])
        splits.append((fleet.select(np.flatnonzero(of_other_machines)), fleet.select(np.flatnonzero(held_out))))
    return splits


class ValidationResult(NamedTuple):
    """What was measured at one (L, M).

    Attributes:
        mse: The mean squared error of the remaining life at the queries, in squared sampling steps.
        sampling_step: That step, in the fleet's unit of time.
        score: The mean Score (Eq. 35) of a query, with errors in sampling steps.
        diverged: Whether training diverged. If so, the errors are those of always predicting 0.
        mean_distance: The mean Attention-DTW distance from a query to its M neighbours, per point of a window.
        n_parameters: The network's size.
        n_sensors: The sensors that it reads.
    """

    mse: float
    sampling_step: float
    score: float
    diverged: bool
    mean_distance: float
    n_parameters: int
    n_sensors: int


class Validator:
    """Measures any (L, M) by cross-validation. `Split` does the work for each held-out quarter of the machines.

    Every point has the same queries, first weights and random draws, so that points differ little by luck.

    Args:
        fleet: All the units, of which at least 3 have failed.
        settings: How to prepare them and train.
        rul_cap: The longest remaining life worth telling apart, in the fleet's unit of time, or None.
        device: Where to compute.
        training_seed: Picks the sensor weights, the networks' first weights and their batches.
        split_seed: Picks the validation units.

    Attributes:
        splits: One for each held-out quarter.
        network_settings: How a step's networks are trained, with their own batch size and learning rate.
    """

    def __init__(
        self,
        fleet: Fleet,
        settings: StepSettings,
        rul_cap: float | None,
        device: torch.device,
        training_seed: int,
        split_seed: int,
    ) -> None:
        self.settings = settings
        self._device = device
        self._step = fleet.step
        network = settings.member.network
        quick_rate = network.learning_rate * settings.quick_rate
        self.network_settings = replace(network, learning_rate=quick_rate, batch_size=settings.quick_batch_size)

        def prepare(units: tuple[Fleet, Fleet]) -> Split:
            return Split(*units, settings, rul_cap, device, training_seed, n_queries=_QUERIES // len(pairs))

        pairs = split_units(fleet, split_seed)
        with isolated():
            self.splits = in_threads(prepare, pairs, parallel=device.type == "cpu")
        self._retrievals: dict[tuple[int, int], list[Retrieval]] = {}

    def validate(self, window: int, n_neighbors: int, most_neighbors: int) -> ValidationResult:
        """Find the queries' neighbours, train new members, and measure their error.

        Args:
            window: L, in sampling steps.
            n_neighbors: M.
            most_neighbors: The largest M that later calls are likely to ask for. One search then serves them all. It
                does not change the result.

        Returns:
            The measurements.
        """
        return self._validate(window, [n_neighbors], most_neighbors)[0]

    def validate_together(
        self, window: int, neighbor_counts: Sequence[int], most_neighbors: int
    ) -> list[ValidationResult]:
        """Do as `validate` does for several values of M. Their networks train side by side, with the same results.

        Args:
            window: L, in sampling steps.
            neighbor_counts: The values of M.
            most_neighbors: As for `validate`.

        Returns:
            The measurements, in the same order.
        """
        # A sweep does each L once, so the retrievals of other lengths would only fill its memory.
        self._retrievals = {key: kept for key, kept in self._retrievals.items() if key[0] == window}
        return self._validate(window, neighbor_counts, most_neighbors)

    def _validate(self, window: int, neighbor_counts: Sequence[int], most_neighbors: int) -> list[ValidationResult]:
        with isolated():
            retrievals = self._remembered_retrievals(window, max(*neighbor_counts, most_neighbors))
            tasks = [(*pair, count) for count in neighbor_counts for pair in zip(self.splits, retrievals, strict=True)]
            make_jobs = [partial(split.make_job, retrieval, count) for split, retrieval, count in tasks]
            networks = train_all(make_jobs, self.network_settings, self._device, self.settings.member.betas)

            def measure(n: int) -> SplitResult:
                split, retrieval, count = tasks[n]
                return split.measure(networks[n], retrieval, count)

            results = in_threads(measure, range(len(tasks)), parallel=self._device.type == "cpu")
        n_parameters = sum(parameter.numel() for parameter in networks[0].parameters())
        starts = range(0, len(results), len(self.splits))
        return [self._sum_up(results[start : start + len(self.splits)], n_parameters) for start in starts]

    def _remembered_retrievals(self, window: int, count: int) -> list[Retrieval]:
        """Keep the latest retrievals, so that a new M at a known L needs only training."""
        # An `lru_cache` of our own method would make a cycle, which holds GPU memory until Python next collects them.
        retrievals = self._retrievals.pop((window, count), None)
        if retrievals is None:
            on_cpu = self._device.type == "cpu"
            retrievals = in_threads(lambda split: split.retrieve(window, count), self.splits, parallel=on_cpu)
        self._retrievals[window, count] = retrievals
        while len(self._retrievals) > 1 and self._remembered_values() > _MAX_REMEMBERED_VALUES:
            del self._retrievals[next(iter(self._retrievals))]
        return retrievals

    def _remembered_values(self) -> int:
        return sum(retrieval.size for retrievals in self._retrievals.values() for retrieval in retrievals)

    def _sum_up(self, results: list[SplitResult], n_parameters: int) -> ValidationResult:
        truth = np.concatenate([result.truth for result in results]) / self._step
        predicted = np.concatenate([result.predicted for result in results]) / self._step
        diverged = not np.isfinite(predicted).all()
        if diverged:
            predicted = np.zeros(len(truth))
        return ValidationResult(
            mse=float(np.mean((predicted - truth) ** 2)),
            sampling_step=self._step,
            score=min(metrics.score(predicted, truth) / len(truth), _WORST_SCORE),
            diverged=diverged,
            mean_distance=float(np.mean([result.mean_distance for result in results])),
            n_parameters=n_parameters,
            n_sensors=self.splits[0].training_set.scaled.n_sensors,
        )

    def check_columns(self, fleet: Fleet) -> None:
        """Check that other units have every sensor, setting and attribute that training uses.

        Args:
            fleet: The units, such as a test set.

        Raises:
            InputError: If a column is missing.
        """
        for split in self.splits:
            check_columns(fleet, split.training_set.scaler)


def describe_arithmetic(settings: StepSettings, device: torch.device) -> tuple[object, ...]:
    """List what decides how an evaluation rounds. Training magnifies that, so all of it can change the result.

    Args:
        settings: How the evaluation trains.
        device: Where it does.

    Returns:
        The processor, the versions of the libraries, and the GPU or any count of threads that matters.
    """
    libraries = torch.__version__, np.__version__, scipy.__version__, torch.backends.cpu.get_cpu_capability()
    processor = kernels.describe_processor(), torch.backends.mkldnn.enabled
    if device.type == "cuda":
        switches = torch.backends.cudnn.enabled, os.environ.get("NVIDIA_TF32_OVERRIDE")
        return libraries, processor, describe_gpu(device), works_on_gpu(DTW_KERNEL, device), switches
    threads = 1 if suits_tape(settings.member.network.architecture, device) else allowed_threads()
    return libraries, processor, threads
