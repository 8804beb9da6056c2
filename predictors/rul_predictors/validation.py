"""The work of one env step: train one network with a given L and M, and measure its error on held-out units."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import nn

from rul_predictors import kernels
from rul_predictors.fleets.fleet import Fleet
from rul_predictors.members.engines import suits_tape
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.personalisation import draw_personalised
from rul_predictors.members.training import Job, predict, train_all
from rul_predictors.members.training_set import MAX_QUERIES, TrainingSet, sample_failed_rows
from rul_predictors.settings import StepSettings
from rul_predictors.signals.checks import check_columns
from rul_predictors.signals.scaled import ScaledFleet
from rul_predictors.signals.windows import Inputs, cut_windows
from rul_predictors.similarity.retrieval import NO_UNIT, Neighbors, UnitWindows
from rul_predictors.support.devices import works_on_gpu
from rul_predictors.support.gpu_verdicts import DTW_KERNEL, describe_gpu
from rul_predictors.support.runtime import allowed_threads, isolated

_FOLDS = 4  # One of them is held out.
_MAX_REMEMBERED_VALUES = 2**26  # In the windows of all the retrievals that are kept, which is 256 MiB of float32.
_MOST_POINTS = 150  # With `points=None` a window has L points. Memory is sized for C-MAPSS's longest L.


def split_units(fleet: Fleet, seed: int) -> tuple[Fleet, Fleet]:
    """Hold out a quarter of the machines that have failed.

    Args:
        fleet: All the units.
        seed: Picks which are held out.

    Returns:
        The training units, which are all the lives of the other machines, and the held-out machines' failed lives.
    """
    held_out = (fleet.folds(_FOLDS, seed) == 0) & fleet.failed
    of_other_machines = ~np.isin(fleet.groups, fleet.groups[held_out])
    return fleet.select(np.flatnonzero(of_other_machines)), fleet.select(np.flatnonzero(held_out))


class Retrieval(NamedTuple):
    """The part of a step that depends on L but not on M.

    Attributes:
        queries: Windows of the validation units.
        candidates: Windows of the training units.
        neighbors: Each query's nearest candidates.
    """

    queries: Inputs
    candidates: Inputs
    neighbors: Neighbors


class ValidationResult(NamedTuple):
    """What was measured at one (L, M).

    Attributes:
        mse: The mean squared error of the remaining life at the queries, in squared sampling steps.
        sampling_step: That step, in the fleet's unit of time.
        diverged: Whether training diverged. If so, `mse` is that of always predicting 0.
        mean_distance: The mean Attention-DTW distance from a query to its M neighbours, per point of a window.
        n_parameters: The network's size.
        n_sensors: The sensors that it reads.
    """

    mse: float
    sampling_step: float
    diverged: bool
    mean_distance: float
    n_parameters: int
    n_sensors: int


class Validator:
    """Measures any (L, M) on one split of a fleet.

    The *queries* are evenly spaced moments in the lives of the validation units. They stand for units in service: their
    windows choose the neighbours to train on, and their remaining life serves only to measure the error. Every point
    has the same queries, first weights and random draws, so that points differ little by luck.

    Args:
        fleet: All the units, of which at least 3 have failed.
        settings: How to prepare them and train.
        rul_cap: The longest remaining life worth telling apart, in the fleet's unit of time, or None.
        device: Where to compute.
        training_seed: Picks the sensor weights, the network's first weights and its batches.
        split_seed: Picks the validation units.

    Attributes:
        training_set: The training units, prepared without any sight of the others.
        validation_units: The validation units, scaled.
        query_rows: The queries' rows in `validation_units`. Shape (queries,).
        network_settings: How a step's network is trained, at its own learning rate.
        truth: The remaining life at each, in sampling steps and at most the cap. Shape (queries,).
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
        quick_rate = settings.network.learning_rate * settings.quick_rate
        self.network_settings = replace(settings.network, learning_rate=quick_rate)
        training, validation = split_units(fleet, split_seed)
        with isolated():
            self.training_set = TrainingSet(training, settings.training_set, rul_cap, device, training_seed)
            self.validation_units = ScaledFleet.of(validation, self.training_set.scaler, device)

        self.query_rows = sample_failed_rows(validation, MAX_QUERIES)
        rul = validation.remaining[self.query_rows] / self.training_set.scaler.step
        self.truth = np.minimum(rul.round(4), self.training_set.cap)

        # Keep the latest retrievals, so that a new M at a known L needs only training.
        points = settings.training_set.inputs.points or _MOST_POINTS
        values_in_one = len(self.training_set.candidate_rows) * points * self.validation_units.n_sensors
        self._most_retrievals = max(1, _MAX_REMEMBERED_VALUES // values_in_one)
        self._retrievals: dict[tuple[int, int], Retrieval] = {}

    def validate(self, window: int, n_neighbors: int, most_neighbors: int) -> ValidationResult:
        """Find the queries' neighbours, train a new network on them, and measure its error.

        Args:
            window: L, in sampling steps.
            n_neighbors: M.
            most_neighbors: The largest M that later calls are likely to ask for. One search then serves them all. It
                does not change the result.

        Returns:
            The measurements.
        """
        return self.validate_together(window, [n_neighbors], most_neighbors)[0]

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
        with isolated():
            retrieval = self._remembered_retrieval(window, max(*neighbor_counts, most_neighbors))
            neighbor_sets = [retrieval.neighbors.nearest(count) for count in neighbor_counts]
            make_jobs = [partial(self.make_job, retrieval.candidates, neighbors) for neighbors in neighbor_sets]
            networks = train_all(make_jobs, self.network_settings, self.validation_units.device)
            pairs = zip(networks, neighbor_sets, strict=True)
            return [self._measure(network, retrieval.queries, neighbors) for network, neighbors in pairs]

    def _remembered_retrieval(self, window: int, count: int) -> Retrieval:
        # An `lru_cache` of our own method would make a cycle, which holds GPU memory until Python next collects them.
        retrieval = self._retrievals.pop((window, count), None) or self.retrieve(window, count)
        self._retrievals[window, count] = retrieval
        if len(self._retrievals) > self._most_retrievals:
            del self._retrievals[next(iter(self._retrievals))]
        return retrieval

    def _measure(self, network: nn.Module, queries: Inputs, neighbors: Neighbors) -> ValidationResult:
        mse, diverged = self.measure_error(network, queries)
        mean_distance = float(neighbors.distances[neighbors.found].mean(dtype=float))
        return ValidationResult(
            mse=mse,
            sampling_step=self.training_set.scaler.step,
            diverged=diverged,
            mean_distance=mean_distance / queries.shape.points,
            n_parameters=sum(parameter.numel() for parameter in network.parameters()),
            n_sensors=queries.shape.sensors,
        )

    def queries(self, window: int) -> Inputs:
        """Cut the queries' windows.

        Args:
            window: L, in sampling steps.

        Returns:
            One window for each of `query_rows`.
        """
        return cut_windows(self.validation_units, self.query_rows, window, self.settings.training_set.inputs)

    def retrieve(self, window: int, count: int) -> Retrieval:
        """Cut all the windows of one length, and find each query's nearest candidates.

        Args:
            window: L, in sampling steps.
            count: How many neighbours to find for each query.

        Returns:
            The windows and the neighbours.
        """
        queries = self.queries(window)
        candidates = self.training_set.candidates(window)
        query_windows = UnitWindows(queries.windows, units=np.full(len(self.query_rows), NO_UNIT))
        neighbors = self.training_set.find_neighbors(query_windows, candidates, count)
        return Retrieval(queries=queries, candidates=candidates, neighbors=neighbors)

    def make_job(self, candidates: Inputs, neighbors: Neighbors) -> Job:
        """Prepare the brief training of a new network on the queries' neighbours.

        Args:
            candidates: The training units' windows.
            neighbors: Each query's M nearest among them.

        Returns:
            The network, and what to train it on.
        """
        training_set = self.training_set
        batches = self.settings.quick_batches
        n_examples = training_set.limit_windows(batches * self.network_settings.batch_size, candidates.shape.points)
        drawn = draw_personalised(training_set, neighbors, n_examples)
        examples = training_set.label(training_set.candidate_rows[drawn], candidates.take(drawn))
        network = build_network(self.network_settings.architecture, candidates.shape, training_set.seed)
        return Job(network, examples, batches, training_set.seed)

    def measure_error(self, network: nn.Module, queries: Inputs) -> tuple[float, bool]:
        """Predict the remaining life at the queries, and compare it with the truth.

        Args:
            network: The trained network.
            queries: The queries' windows.

        Returns:
            The mean squared error, in squared sampling steps, and whether training diverged.
        """
        training_set = self.training_set
        output = predict(network, queries)
        diverged = not np.isfinite(output).all()
        if diverged:
            predicted = np.zeros(len(output))
        else:
            predicted = training_set.target.decode(output, self.validation_units.ages_at(self.query_rows))
            # Without a cap, one wild prediction could otherwise swamp the mean.
            longest_credible = min(training_set.cap, 2 * training_set.scaler.longest)
            predicted = np.clip(predicted, 0, longest_credible)
        return float(np.mean((predicted - self.truth) ** 2)), diverged

    def check_columns(self, fleet: Fleet) -> None:
        """Check that other units have every sensor, setting and attribute that training uses.

        Args:
            fleet: The units, such as a test set.

        Raises:
            InputError: If a column is missing.
        """
        check_columns(fleet, self.training_set.scaler)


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
    threads = 1 if suits_tape(settings.network.architecture, device) else allowed_threads()
    return libraries, processor, threads
