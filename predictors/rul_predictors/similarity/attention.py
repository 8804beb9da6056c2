"""The sensor weights of Eq. 21, and their training."""

import numpy as np
import torch
from torch import Tensor, nn

from rul_predictors.lanes import to_blocks
from rul_predictors.runtime import seeded
from rul_predictors.similarity import kernels
from rul_predictors.similarity.dtw import by_sensor

SUMMARY, HIDDEN, KEY = 4, 8, 2  # the MLP's input, hidden and output widths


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
        return (self.second(hidden) * 0.2 + self.offset).clamp(-2.5, 2.5)  # bounded, so Eq. 21 cannot overflow


def sensor_weights(query_keys: Tensor, candidate_keys: Tensor) -> Tensor:
    """Eq. 21: keys (..., U, KEY) that broadcast together → weights (..., U) that sum to 1."""
    return (query_keys * candidate_keys).sum(-1).softmax(-1)


def train_attention(windows: Tensor, labels: Tensor, units: np.ndarray, steps: int = 60) -> SensorAttention:
    """Make the weighted distance between two units' windows correlate with the difference of their RULs.

    `windows` (G, WIDTH, T, U) come in groups, within which every pair is compared; `labels` and `units` are (G, WIDTH).
    """
    groups, width, _, sensors = windows.shape
    flat = windows.flatten(0, 1).cpu()
    curves, distances = by_sensor(flat), np.empty((groups * width, sensors, width), np.float32)
    kernels.pairs(curves, np.repeat(to_blocks(curves), width, 0), distances)
    by_pair = torch.from_numpy(distances).view(groups, width, sensors, width).transpose(1, 2).contiguous()
    apart = torch.from_numpy(units[:, :, None] != units[:, None]).float()
    gaps = (labels[:, :, None] - labels[:, None]).abs().float().cpu()
    attention = SensorAttention(sensors)
    optimizer = torch.optim.AdamW(attention.parameters(), lr=0.04, weight_decay=0.01, fused=True)
    for step in range(steps):
        part = slice(at := 4 * step % groups, at + 4)
        keys = attention(flat.view(windows.shape)[part].flatten(0, 1)).unflatten(0, (-1, width)).transpose(1, 2)
        distance = ((keys @ keys.transpose(2, 3)).softmax(1) * by_pair[part]).sum(1)
        centred = [(x - (x * apart[part]).sum() / apart[part].sum().clamp(min=1)) * apart[part] for x in (distance, gaps[part])]
        optimizer.zero_grad()
        (-torch.cosine_similarity(centred[0].flatten(), centred[1].flatten(), 0)).backward()
        optimizer.step()
    return attention.to(windows.device).requires_grad_(False)
