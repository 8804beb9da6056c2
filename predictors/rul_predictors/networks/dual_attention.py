"""The dual-attention network: a CNN with channel attention, then a GRU with self-attention."""

import torch
from torch import Tensor, nn

from rul_predictors.settings import DualAttentionSize


class ReluGRU(nn.Module):
    """The paper's Eqs. 5-8 with its Table 2's ReLU, which `nn.GRU` does not offer: (B, T, inputs) → (B, T, hidden)."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gates, self.candidate = nn.Linear(inputs + hidden, 2 * hidden), nn.Linear(inputs + hidden, hidden)

    def forward(self, x: Tensor) -> Tensor:
        h = torch.zeros(x.shape[0], self.candidate.out_features, device=x.device)
        states = []
        for step in x.unbind(1):
            update, reset = self.gates(torch.cat([step, h], 1)).sigmoid().chunk(2, 1)
            h = h + update * (self.candidate(torch.cat([step, reset * h], 1)).relu() - h)
            states.append(h)
        return torch.stack(states, 1)


class DualAttentionNetwork(nn.Module):
    """Windows (B, T, sensors) and context (B, context) → the target (B,)."""

    def __init__(self, sensors: int, points: int, context: int, size: DualAttentionSize) -> None:
        super().__init__()
        channels, hidden = size.channels, size.hidden
        self.convolutions = nn.ModuleList(
            nn.Conv1d(channels if n else sensors, channels, 3, padding=1) for n in range(size.convolutions)
        )
        excitation = nn.Linear(channels, channels // 4), nn.Tanh(), nn.Linear(channels // 4, channels), nn.Tanh()
        self.channel = nn.Sequential(*excitation) if size.channel_attention else None
        self.gru = ReluGRU(channels, hidden)
        self.score = nn.Linear(hidden, 1) if size.self_attention else None
        self.head = nn.Sequential(
            *(nn.Dropout(size.dropout), nn.Linear(hidden + context, 50), nn.ReLU()),
            *(nn.Linear(50, 10), nn.ReLU(), nn.Linear(10, 1)),
        )

    def forward(self, windows: Tensor, context: Tensor) -> Tensor:
        x = windows.transpose(1, 2)
        for convolution in self.convolutions:
            x = convolution(x).tanh()
        if self.channel is not None:  # Eqs. 3-4, with the weights scaled to a mean of 1
            weights = (self.channel(x.mean(2)) + self.channel(x.amax(2))).softmax(1) * x.shape[1]
            x = x * weights[:, :, None]
        states = self.gru(x.transpose(1, 2))
        if self.score is None:
            summary = states[:, -1]
        else:  # Eqs. 9-11
            summary = (self.score(states).softmax(1).transpose(1, 2) @ states)[:, 0]
        return self.head(torch.cat([summary, context], 1))[:, 0] + 0.5
