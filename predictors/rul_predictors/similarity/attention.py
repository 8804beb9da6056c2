"""The sensor weights of Attention-DTW (Eq. 21), and their training.

A small network gives each sensor of a window a short vector, its *key*. When two windows are compared, a sensor's
weight grows with the dot product of its two keys.

`sensor_weights` is the plain form of Eq. 21. For speed it is repeated in two places, which must change with it:
`train_attention` here, and `_fill_weights` in `kernels/dtw_compiled.py`, which is the one that CPU retrieval runs.
"""

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.settings import USUAL_BETAS
from rul_predictors.similarity.dtw import attention_dtw
from rul_predictors.support.optimizer import AdamW
from rul_predictors.support.runtime import seeded

KEY_SIZE = 2
_SUMMARY_SIZE = 4  # A curve is summed up by the means of its quarters, so that one network serves any length.
_HIDDEN_SIZE = 8
_MAX_KEY_SHIFT = 0.5  # How far a window's readings can move its sensor's key.
# With this, a key's values stay within ±3 and a dot product within ±18. The CPU kernel's softmax relies on that.
_MAX_KEY_OFFSET = 2.5

_TRAINING_STEPS = 64
_LEARNING_RATE = 0.04  # High, since the training is so short.
_FIRST_LOG_SHARPNESS = 2.5  # At first, a window that is further by 0.08 per point counts e times less.
_IGNORED = -1e4  # A closeness that the softmax turns into a weight of 0.
_ENTROPY_BONUS = 0.08  # It keeps the weights from collapsing onto one sensor.


class SensorAttention(nn.Module):
    """One small perceptron that gives every sensor its key, with learnt terms that tell the sensors apart.

    Args:
        sensors: The number of sensors.
    """

    def __init__(self, sensors: int) -> None:
        super().__init__()
        with seeded(0):
            self.first = nn.Linear(_SUMMARY_SIZE, _HIDDEN_SIZE)
            self.second = nn.Linear(_HIDDEN_SIZE, KEY_SIZE, bias=False)
        self.identity = nn.Parameter(torch.zeros(sensors, _HIDDEN_SIZE))  # Each sensor's own hidden bias.
        self.offset = nn.Parameter(torch.full((sensors, KEY_SIZE), 0.5))  # Each sensor's usual key.

    def forward(self, windows: Tensor) -> Tensor:
        """Compute the keys.

        Args:
            windows: Shape (N, points, sensors).

        Returns:
            Shape (N, sensors, KEY_SIZE).
        """
        # Pooling the identity gives the pooling as a matrix, which is quicker to apply to many windows.
        points = windows.shape[1]
        pooling = nn.functional.adaptive_avg_pool1d(torch.eye(points), _SUMMARY_SIZE).to(windows.device)
        summary = windows.transpose(1, 2) @ pooling
        hidden = (self.first(summary) + self.identity).relu()
        shift = self.second(hidden).tanh() * _MAX_KEY_SHIFT
        return shift + self.offset.clamp(-_MAX_KEY_OFFSET, _MAX_KEY_OFFSET)


def sensor_keys(windows: Tensor, attention: SensorAttention | None) -> Tensor:
    """Compute the keys of any number of windows.

    Args:
        windows: Shape (N, points, sensors).
        attention: The trained network, or None for keys that weigh all the sensors the same.

    Returns:
        Shape (N, sensors, KEY_SIZE).
    """
    if attention is None:
        return windows.new_zeros(len(windows), windows.shape[2], KEY_SIZE)
    chunk_size = 1024 if windows.device.type == "cpu" else 2**16
    return torch.cat([attention(chunk) for chunk in windows.split(chunk_size)])


def sensor_weights(query_keys: Tensor, candidate_keys: Tensor) -> Tensor:
    """Compute each sensor's share of the distance between pairs of windows (Eq. 21).

    Args:
        query_keys: Shape (..., sensors, KEY_SIZE).
        candidate_keys: Any shape that broadcasts with that.

    Returns:
        Shape (..., sensors). Each pair's weights sum to 1.
    """
    scores = (query_keys * candidate_keys).sum(dim=-1)
    return scores.softmax(dim=-1)


def train_attention(windows: Tensor, rul: Tensor, units: np.ndarray) -> SensorAttention:
    """Learn sensor weights under which near windows have a like remaining life.

    Each window's remaining life is predicted as a mean over other units' windows, in which nearer ones count for more.
    The loss is the error of that prediction. The windows come in groups, and only those of one group are compared.

    Args:
        windows: Shape (groups, N, points, sensors).
        rul: The remaining life at each window's end, in any unit. Shape (groups, N).
        units: Each window's unit. Shape (groups, N).

    Returns:
        The network, frozen, on the windows' device. The training itself is short, and runs on the CPU.
    """
    groups = windows.cpu()
    distances = [_distances_by_sensor(group) for group in groups]
    same_unit = torch.from_numpy(units[:, :, None] == units[:, None, :])
    labels = (rul - rul.mean()) / rul.std().clamp(min=1e-6)
    labels = labels.float().cpu()

    attention = SensorAttention(sensors=windows.shape[3])
    log_sharpness = nn.Parameter(torch.tensor(_FIRST_LOG_SHARPNESS))  # How much more the nearest windows count.
    optimizer = AdamW([*attention.parameters(), log_sharpness], USUAL_BETAS, weight_decay=0.01)
    for step in range(_TRAINING_STEPS):
        group = step % len(groups)

        # Eq. 21 for every pair, with the sensors as the first axis: (sensors, N, N).
        keys = attention(groups[group]).transpose(0, 1)
        log_weights = (keys @ keys.transpose(1, 2)).log_softmax(dim=0)
        weights = log_weights.exp()

        closeness = -log_sharpness.exp() * (weights * distances[group]).sum(dim=0)
        closeness = closeness.masked_fill(same_unit[group], _IGNORED)
        predicted = closeness.softmax(dim=1) @ labels[group]
        error = (predicted - labels[group]).square().mean()
        entropy = -(weights * log_weights).sum(dim=0).mean()
        loss = (error + 1e-6).log() - _ENTROPY_BONUS * entropy

        optimizer.zero_grad()
        loss.backward()
        optimizer.step(_LEARNING_RATE)
    return attention.to(windows.device).requires_grad_(False)


def _distances_by_sensor(windows: Tensor) -> Tensor:
    """Return each sensor's DTW distance per point, between all pairs of N windows. Shape (sensors, N, N)."""
    by_sensor = [attention_dtw(curves, curves, weights=1) for curves in windows.split(1, dim=2)]
    points = windows.shape[1]
    return torch.stack(by_sensor) / points
