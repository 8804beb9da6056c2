"""The dual-attention network: a CNN with channel attention, then a GRU with self-attention.

Equation numbers here are those of the dual-attention paper.
"""

import torch
from torch import Tensor, nn

from rul_predictors.settings import DualAttentionSize
from rul_predictors.signals.windows import InputShape


class ReluGRU(nn.Module):
    """A GRU (Eqs. 5-8) whose candidate state has the ReLU of the paper's Table 2, which `nn.GRU` does not offer.

    Args:
        inputs: The channels that it reads.
        hidden: The size of its state.
    """

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.gates = nn.Linear(inputs + hidden, 2 * hidden)
        self.candidate = nn.Linear(inputs + hidden, hidden)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, points, inputs) to the state after each point, (batch, points, hidden)."""
        state = torch.zeros(x.shape[0], self.candidate.out_features, device=x.device)
        states = []
        for point in x.unbind(dim=1):
            gates = self.gates(torch.cat([point, state], dim=1)).sigmoid()
            update, reset = gates.chunk(2, dim=1)
            candidate = self.candidate(torch.cat([point, reset * state], dim=1)).relu()
            state = state + update * (candidate - state)
            states.append(state)
        return torch.stack(states, dim=1)


class DualAttentionNetwork(nn.Module):
    """The whole network.

    Args:
        shape: The sizes of its inputs.
        size: The sizes of its layers.

    Attributes:
        input_layers: The layers that read the sensors. Fine-tuning on other sensors starts them afresh.
    """

    input_layers = ("convolutions.0",)

    def __init__(self, shape: InputShape, size: DualAttentionSize) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList()
        for n in range(size.convolutions):
            inputs = shape.sensors if n == 0 else size.channels
            self.convolutions.append(nn.Conv1d(inputs, size.channels, kernel_size=3, padding=1))
        channel_attention = nn.Sequential(
            nn.Linear(size.channels, size.channels // 4),
            nn.Tanh(),
            nn.Linear(size.channels // 4, size.channels),
            nn.Tanh(),
        )
        # It is built even when unused, so that one seed gives the later layers the same weights either way.
        self.channel = channel_attention if size.channel_attention else None
        self.gru = ReluGRU(size.channels, size.hidden)
        self.score = nn.Linear(size.hidden, 1) if size.self_attention else None
        self.head = nn.Sequential(
            nn.Dropout(size.dropout),
            nn.Linear(size.hidden + shape.context, 50),
            nn.ReLU(),
            nn.Linear(50, 10),
            nn.ReLU(),
            nn.Linear(10, 1),
        )

    def forward(self, windows: Tensor, context: Tensor) -> Tensor:
        """Map windows (batch, points, sensors) and context (batch, context) to the target (batch,)."""
        x = windows.transpose(1, 2)  # (batch, channels, points)
        for convolution in self.convolutions:
            x = convolution(x).tanh()

        if self.channel is not None:  # Eqs. 3-4
            scores = self.channel(x.mean(dim=2)) + self.channel(x.amax(dim=2))
            channel_weights = scores.softmax(dim=1) * x.shape[1]  # Scaled to a mean of 1.
            x = x * channel_weights[:, :, None]

        states = self.gru(x.transpose(1, 2))  # (batch, points, hidden)
        if self.score is None:
            summary = states[:, -1]
        else:  # Eqs. 9-11
            point_weights = self.score(states).softmax(dim=1)
            summary = (point_weights.transpose(1, 2) @ states)[:, 0]

        output = self.head(torch.cat([summary, context], dim=1))
        return output[:, 0] + 0.5  # A new network then starts near a typical target.
