"""The attention-enhanced multi-scale CNN-LSTM of ADAPT-RULNet (its section 3.3)."""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from rul_predictors.settings import HybridSize


class SeparableConvolution(nn.Module):
    """Depthwise then pointwise convolution (Eqs. 5-6) with a residual: (B, T, inputs) → (B, T, filters)."""

    def __init__(self, inputs: int, filters: int, kernel: int) -> None:
        super().__init__()
        self.depthwise = nn.Conv1d(inputs, inputs, kernel, padding=kernel // 2, groups=inputs, bias=False)
        self.pointwise = nn.Linear(inputs, filters)
        self.shortcut = nn.Identity() if inputs == filters else nn.Linear(inputs, filters, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return silu(self.pointwise(self.depthwise(x.transpose(1, 2)).transpose(1, 2))) + self.shortcut(x)


class LocalBranch(nn.Module):
    """Convolutions at several scales, then channel and spatial attention (Eqs. 7-9)."""

    def __init__(self, size: HybridSize) -> None:
        super().__init__()
        channels = sum(size.filters)
        self.scales = nn.ModuleList(
            SeparableConvolution(size.stem, f, k) for f, k in zip(size.filters, size.kernels, strict=True)
        )
        self.channel = nn.Sequential(nn.Linear(channels, channels // 4), nn.ReLU(), nn.Linear(channels // 4, channels))
        self.spatial = nn.Conv1d(2, 1, 3, padding=1)
        self.features = 2 * channels

    def forward(self, x: Tensor) -> Tensor:
        x = torch.cat([scale(x) for scale in self.scales], 2)
        by_channel = self.channel(x.mean(1)).sigmoid()
        by_point = self.spatial(torch.stack([x.amax(2), x.mean(2)], 1)).sigmoid()
        # The pooled and the last point of Eq. 9's product, without forming the rest of it.
        pooled = (by_point @ x)[:, 0] * (2 / x.shape[1])
        return torch.cat([pooled * by_channel, x[:, -1] * by_point[:, :, -1] * by_channel], 1)


class GlobalBranch(nn.Module):
    """Stacked LSTMs, one for each scale, then multi-head self-attention (Eqs. 1-2) read at the last point."""

    def __init__(self, size: HybridSize) -> None:
        super().__init__()
        self.scales = nn.ModuleList(nn.LSTM(a, b, batch_first=True) for a, b in pairwise((size.stem, *size.hidden)))
        channels, width = sum(size.hidden), size.hidden[-1]
        self.heads = size.heads
        self.query, self.key_value = nn.Linear(channels, width), nn.Linear(channels, 2 * width)
        self.out = nn.Linear(width, width)
        self.features = channels + width

    def forward(self, x: Tensor) -> Tensor:
        states = []
        for lstm in self.scales:
            x = lstm(x)[0]
            states.append(x)
        x = torch.cat(states, 2)
        query = self.query(x[:, -1]).unflatten(1, (self.heads, 1, -1))
        key, value = self.key_value(x).unflatten(2, (2 * self.heads, -1)).transpose(1, 2).chunk(2, 1)
        weights = (query @ key.transpose(2, 3) * query.shape[3] ** -0.5).softmax(3)
        return torch.cat([x[:, -1], self.out((weights @ value).flatten(1))], 1)


class BayesianFusion(nn.Module):
    """Eqs. 26-27. Each branch gives a Gaussian; under a N(0, 1) prior the mode is the precision-weighted mean."""

    def __init__(self, features: list[int], width: int) -> None:
        super().__init__()
        self.gaussians = nn.ModuleList(nn.Linear(n, 2 * width) for n in features)

    def forward(self, branches: list[Tensor]) -> Tensor:
        gaussians = torch.stack([layer(x) for layer, x in zip(self.gaussians, branches, strict=True)], 1)
        mean, log_precision = gaussians.chunk(2, 2)
        precision = (log_precision.tanh() * 4).exp()
        return (precision * mean).sum(1) / (precision.sum(1) + 1)


class Concatenation(nn.Linear):
    """The plain alternative to Bayesian fusion."""

    def __init__(self, features: list[int], width: int) -> None:
        super().__init__(sum(features), width)

    def forward(self, branches: list[Tensor]) -> Tensor:  # type: ignore[override]
        return super().forward(torch.cat(branches, 1))


class HybridNetwork(nn.Module):
    """Windows (B, T, sensors) and context (B, context) → the target (B,).

    Only `sensors_in` and `context_in` depend on the fleet's columns, so all the rest carries over to another fleet.
    """

    def __init__(self, sensors: int, points: int, context: int, size: HybridSize) -> None:
        super().__init__()
        self.sensors_in = nn.Linear(sensors, size.stem)
        self.context_in = nn.Linear(context, size.stem + size.fusion) if context else None
        branches: list[Any] = [{"cnn": LocalBranch, "lstm": GlobalBranch}[name](size) for name in size.branches]
        self.branches = nn.ModuleList(branches)
        self.fusion = (BayesianFusion if size.bayesian else Concatenation)([b.features for b in branches], size.fusion)
        self.head = nn.Sequential(nn.Linear(size.fusion, size.head), nn.SiLU(), nn.Linear(size.head, 1))

    def forward(self, windows: Tensor, context: Tensor) -> Tensor:
        x = self.sensors_in(windows)
        if self.context_in is not None:
            shifts = self.context_in(context)
            x = x + shifts[:, None, : x.shape[2]]
        fused = self.fusion([branch(x) for branch in self.branches])
        if self.context_in is not None:
            fused = fused + shifts[:, x.shape[2] :]
        return self.head(fused)[:, 0] + 0.5
