"""The check that a GPU must pass before it is used. `support.gpu_verdicts` runs it, and remembers how it went."""

from functools import partial
from subprocess import CalledProcessError

import numpy as np
import torch
from torch import Tensor

from rul_predictors import kernels
from rul_predictors.members.batches import Examples
from rul_predictors.members.engines import EagerEngine, EngineFactory, GraphEngine
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.training import Job, predict, train_side_by_side
from rul_predictors.settings import NetworkSettings, Recipe
from rul_predictors.signals.windows import Inputs
from rul_predictors.support.devices import CPU
from rul_predictors.support.runtime import isolated

_SETTINGS = Recipe(batch_size=32, learning_rate=0.002, schedule="constant").settings_for(NetworkSettings)
_BATCHES = 4  # The first is trained on eagerly, and the others by replaying a graph.
_WINDOWS = (64, 12, 3)  # Their number, points and sensors.
# How far a result may lie from the CPU's, as a share of its size. Training magnifies differences in rounding.
_DISTANCE_TOLERANCE = 1e-4
_TRAINING_TOLERANCE = 0.02


class GpuCheck:
    """Tries each part on small inputs. A method raises if its part fails, or disagrees with the CPU.

    Args:
        device: The GPU.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._windows = torch.from_numpy(np.random.default_rng(0).standard_normal(_WINDOWS, np.float32))

    def card(self) -> str:
        """Return the GPU's model. Its number of processors tells a slice of a card from a whole one."""
        properties = torch.cuda.get_device_properties(self._device)
        return f"{properties.name} with {properties.multi_processor_count} processors"

    def operation(self) -> None:
        """Train the default network in eager torch, which takes torch's own kernels, cuBLAS and cuDNN."""
        expected = self._learn(CPU, EagerEngine)
        _check_agreement(self._learn(self._device, EagerEngine), expected, _TRAINING_TOLERANCE)

    def graph(self) -> None:
        """Train it by captured steps, two networks side by side."""
        expected = self._learn(CPU, EagerEngine)
        found = self._learn(self._device, partial(GraphEngine, must_capture=True))
        _check_agreement(found, expected, _TRAINING_TOLERANCE)

    def dtw_kernel(self) -> None:
        """Compute distances with the Triton kernel, whose first launch needs a C compiler."""
        count, _, sensors = _WINDOWS
        weights = torch.linspace(0, 1, count * count * sensors).view(count, count, sensors)
        arguments = self._windows, self._windows, weights
        try:
            found = kernels.gpu_dtw(*(tensor.to(self._device) for tensor in arguments)).cpu().numpy()
        except CalledProcessError as error:  # Its own message is a long command line.
            raise RuntimeError("the C compiler failed to build Triton's launcher; is Python.h installed?") from error
        _check_agreement(found, kernels.cpu_dtw(*(tensor.numpy() for tensor in arguments)), _DISTANCE_TOLERANCE)

    def _learn(self, device: torch.device, make_engine: EngineFactory) -> np.ndarray:
        """Train two networks briefly, and return how that changed their outputs."""
        with isolated():
            examples = _examples(self._windows.to(device))
            networks = [build_network(_SETTINGS.architecture, examples.inputs.shape, seed) for seed in range(2)]
            before = [predict(network.to(device), examples.inputs) for network in networks]
            jobs = [Job(network, examples, _BATCHES, seed) for seed, network in enumerate(networks)]
            train_side_by_side(jobs, _SETTINGS, make_engine)
            return np.subtract([predict(network, examples.inputs) for network in networks], before)


def _examples(windows: Tensor) -> Examples:
    nothing = windows[:, 0, :0]
    inputs = Inputs(windows, age=windows[:, 0, :2], baseline=nothing, attributes=nothing, summaries=nothing)
    labels = windows[:, -1, 0] + 2
    return Examples(inputs, labels, sensor_noise=np.ones(windows.shape[2]))


def _check_agreement(found: np.ndarray, expected: np.ndarray, tolerance: float) -> None:
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    if not difference <= tolerance:  # It may be NaN.
        raise ArithmeticError(f"its result differs from the CPU's by {difference:.2%}")
