"""The sensor weights of Eq. 21, and their training."""

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.runtime import seeded
from rul_predictors.similarity.dtw import attention_dtw

SUMMARY, HIDDEN, KEY = 4, 8, 2  # the MLP's input, hidden and output widths
SWAY = 0.5  # how far a window can move its sensor's key
EVENNESS = 0.08  # the weight of the entropy, which keeps the weights from collapsing onto one sensor


class SensorAttention(nn.Module):
    """One MLP for all sensors, with a learnt offset for each: windows (N, T, U) → keys (N, U, KEY)."""

    def __init__(self, sensors: int) -> None:
        super().__init__()
        with seeded(0):
            self.first, self.second = nn.Linear(SUMMARY, HIDDEN), nn.Linear(HIDDEN, KEY, bias=False)
        self.identity = nn.Parameter(torch.zeros(sensors, HIDDEN))
        self.offset = nn.Parameter(torch.full((sensors, KEY), 0.5))

    def forward(self, windows: Tensor) -> Tensor:
        # The means of the window's quarters, so that one MLP serves any number of points.
        pooling = nn.functional.adaptive_avg_pool1d(torch.eye(windows.shape[1]), SUMMARY).to(windows.device)
        hidden = (self.first(windows.transpose(1, 2) @ pooling) + self.identity).relu()
        return self.second(hidden).tanh() * SWAY + self.offset.clamp(-2.5, 2.5)


def sensor_weights(query_keys: Tensor, candidate_keys: Tensor) -> Tensor:
    """Eq. 21: keys (..., U, KEY) that broadcast together → weights (..., U) that sum to 1."""
    return (query_keys * candidate_keys).sum(-1).softmax(-1)


def train_attention(windows: Tensor, labels: Tensor, units: np.ndarray, steps: int = 64) -> SensorAttention:
    """Make the windows that are near under the weighted distance near in RUL too.

    The loss is the error of predicting each window's RUL from other units' windows, weighted by a softmax of their
    distances. `windows` (G, N, T, U) come in groups, within which all pairs are compared.
    `labels` and `units` are (G, N).
    """
    groups, sensors = windows.cpu(), windows.shape[3]
    by_pair = [torch.stack([attention_dtw(x, x, 1) for x in group.split(1, 2)]) / windows.shape[2] for group in groups]
    own_unit = torch.from_numpy(units[:, :, None] == units[:, None])
    labels = ((labels - labels.mean()) / labels.std().clamp(min=1e-6)).float().cpu()
    attention, sharpness = SensorAttention(sensors), nn.Parameter(torch.tensor(2.5))
    optimizer = torch.optim.AdamW([*attention.parameters(), sharpness], lr=0.04, weight_decay=0.01, fused=True)
    for step in range(steps):
        n = step % len(groups)
        keys = attention(groups[n]).transpose(0, 1)
        logs = (keys @ keys.transpose(1, 2)).log_softmax(0)
        weights = logs.exp()
        nearness = (-sharpness.exp() * (weights * by_pair[n]).sum(0)).masked_fill(own_unit[n], -1e4).softmax(1)
        error, entropy = (nearness @ labels[n] - labels[n]).square().mean(), -(weights * logs).sum(0).mean()
        optimizer.zero_grad()
        ((error + 1e-6).log() - EVENNESS * entropy).backward()
        optimizer.step()
    return attention.to(windows.device).requires_grad_(False)
