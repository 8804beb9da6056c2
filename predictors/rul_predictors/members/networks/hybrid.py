"""The attention-enhanced multi-scale CNN-LSTM of ADAPT-RULNet (its section 3.3)."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from rul_predictors.settings import HybridSize
from rul_predictors.signals.windows import InputShape

_MAX_LOG_PRECISION = 4


class SeparableConvolution(nn.Module):
    """A depthwise and then a pointwise convolution (Eqs. 5-6), with a residual connection.

    Args:
        inputs: The channels that it reads.
        filters: The channels that it gives.
        kernel: The length of the depthwise kernel, in points. It is odd.
    """

    def __init__(self, inputs: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv1d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs, bias=False)
        self.pointwise = nn.Linear(inputs, filters)
        self.shortcut = nn.Identity() if inputs == filters else nn.Linear(inputs, filters, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, points, inputs) to (batch, points, filters)."""
        channels_first = x.transpose(1, 2)
        filtered = self.depthwise(channels_first).transpose(1, 2)
        return silu(self.pointwise(filtered)) + self.shortcut(x)


class LocalBranch(nn.Module):
    """The CNN branch: convolutions at several scales, then channel and spatial attention (Eqs. 7-9).

    Args:
        size: The sizes of the layers.

    Attributes:
        features: The width of its output.
    """

    def __init__(self, size: HybridSize) -> None:
        super().__init__()
        channels = sum(size.filters)
        self.scales = nn.ModuleList()
        for filters, kernel in zip(size.filters, size.kernels, strict=True):
            self.scales.append(SeparableConvolution(size.stem, filters, kernel))
        self.channel = nn.Sequential(
            nn.Linear(channels, channels // 4),
            nn.ReLU(),
            nn.Linear(channels // 4, channels),
        )
        self.spatial = nn.Conv1d(2, 1, kernel_size=3, padding=1)
        self.features = 2 * channels

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, points, stem) to (batch, features)."""
        x = torch.cat([scale(x) for scale in self.scales], dim=2)  # (batch, points, channels)
        channel_weights = self.channel(x.mean(dim=1)).sigmoid()  # (batch, channels)
        point_summary = torch.stack([x.amax(dim=2), x.mean(dim=2)], dim=1)
        point_weights = self.spatial(point_summary).sigmoid()  # (batch, 1, points)

        # Eq. 9 multiplies x by both weights. We need only that product's mean over time and its last point.
        # The mean is doubled because the point weights start near a half.
        points = x.shape[1]
        pooled = (point_weights @ x)[:, 0] * (2 / points)
        pooled = pooled * channel_weights
        last = x[:, -1] * point_weights[:, :, -1] * channel_weights
        return torch.cat([pooled, last], dim=1)


class GlobalBranch(nn.Module):
    """The LSTM branch: stacked LSTMs, one for each scale, then multi-head self-attention (Eqs. 1-2).

    Args:
        size: The sizes of the layers.

    Attributes:
        features: The width of its output.
    """

    def __init__(self, size: HybridSize) -> None:
        super().__init__()
        self.scales = nn.ModuleList()
        for inputs, hidden in pairwise((size.stem, *size.hidden)):
            self.scales.append(nn.LSTM(inputs, hidden, batch_first=True))
        channels = sum(size.hidden)
        width = size.hidden[-1]
        self.heads = size.heads
        self.query = nn.Linear(channels, width)
        self.key_value = nn.Linear(channels, 2 * width)
        self.out = nn.Linear(width, width)
        self.features = channels + width

    def forward(self, x: Tensor) -> Tensor:
        """Map (batch, points, stem) to (batch, features)."""
        states_by_scale = []
        for lstm in self.scales:
            x, _ = lstm(x)
            states_by_scale.append(x)
        states = torch.cat(states_by_scale, dim=2)  # (batch, points, channels)

        # Only the last point's output is used, so only it needs a query.
        query = self.query(states[:, -1]).unflatten(1, (self.heads, 1, -1))  # (batch, heads, 1, head size)
        keys_and_values = self.key_value(states).unflatten(2, (2 * self.heads, -1))
        keys, values = keys_and_values.transpose(1, 2).chunk(2, dim=1)  # (batch, heads, points, head size) each
        head_size = query.shape[3]
        scores = query @ keys.transpose(2, 3) * head_size**-0.5
        attended = (scores.softmax(dim=3) @ values).flatten(1)
        return torch.cat([states[:, -1], self.out(attended)], dim=1)


class BayesianFusion(nn.Module):
    """Joins the branches as independent evidence (Eqs. 26-27).

    Each branch gives a Gaussian for every fused value. Under a standard normal prior, the likeliest value is then the
    mean of the branches' means, weighted by their precisions.

    Args:
        features: The width of each branch's output.
        width: The number of fused values.
    """

    def __init__(self, features: list[int], width: int) -> None:
        super().__init__()
        self.gaussians = nn.ModuleList(nn.Linear(inputs, 2 * width) for inputs in features)

    def forward(self, branches: list[Tensor]) -> Tensor:
        """Map each branch's (batch, features) to one (batch, width)."""
        gaussians = [layer(branch) for layer, branch in zip(self.gaussians, branches, strict=True)]
        means, raw_precisions = torch.stack(gaussians, dim=1).chunk(2, dim=2)  # (batch, branches, width) each
        precisions = (raw_precisions.tanh() * _MAX_LOG_PRECISION).exp()
        prior_precision = 1
        return (precisions * means).sum(dim=1) / (precisions.sum(dim=1) + prior_precision)


class Concatenation(nn.Linear):
    """Joins the branches by one linear layer, as the plain alternative to Bayesian fusion.

    Args:
        features: The width of each branch's output.
        width: The number of fused values.
    """

    def __init__(self, features: list[int], width: int) -> None:
        super().__init__(sum(features), width)

    def forward(self, branches: list[Tensor]) -> Tensor:  # type: ignore[override]
        """Map each branch's (batch, features) to one (batch, width)."""
        return super().forward(torch.cat(branches, dim=1))


_BRANCHES: dict[str, type[LocalBranch] | type[GlobalBranch]] = {"cnn": LocalBranch, "lstm": GlobalBranch}


class HybridNetwork(nn.Module):
    """The whole network: an input layer, the two branches side by side, their fusion, and a head.

    Args:
        shape: The sizes of its inputs.
        size: The sizes of its layers.

    Attributes:
        input_layers: The layers that read the sensors. Fine-tuning on other sensors starts them afresh.
    """

    input_layers = ("sensors_in", "context_in")

    def __init__(self, shape: InputShape, size: HybridSize) -> None:
        super().__init__()
        self.sensors_in = nn.Linear(shape.sensors, size.stem)
        self.context_in = nn.Linear(shape.context, size.stem + size.fusion) if shape.context else None
        branches = [_BRANCHES[name](size) for name in size.branches]
        self.branches = nn.ModuleList(branches)
        fusion = BayesianFusion if size.bayesian else Concatenation
        self.fusion = fusion([branch.features for branch in branches], size.fusion)
        self.head = nn.Sequential(
            nn.Linear(size.fusion, size.head),
            nn.SiLU(),
            nn.Linear(size.head, 1),
        )

    def forward(self, windows: Tensor, context: Tensor) -> Tensor:
        """Map windows (batch, points, sensors) and context (batch, context) to the target (batch,)."""
        x = self.sensors_in(windows)  # (batch, points, stem)
        if self.context_in is None:
            fused = self._fuse_branches(x)
        else:
            # The context enters twice: at every point before the branches, and again after their fusion.
            shifts = self.context_in(context)
            stem = x.shape[2]
            fused = self._fuse_branches(x + shifts[:, None, :stem])
            fused = fused + shifts[:, stem:]
        return self.head(fused)[:, 0] + 0.5  # A new network then starts near a typical target.

    def _fuse_branches(self, x: Tensor) -> Tensor:
        return self.fusion([branch(x) for branch in self.branches])
