"""How a network is fed and trained, and the presets that are chosen by name. Loads no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

from rul_predictors.errors import InputError

NetworkFactory = Callable[[int, int, int], Any]
"""(sensors, points, context) → a `torch.nn.Module` that maps (B, points, sensors) and (B, context) to (B,)."""


def check_whole(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    if not (isinstance(value, Real) and least <= float(value) <= most and float(value).is_integer()):
        raise InputError(f"{name} must be a whole number from {least} to {most:,}; got {value!r}")
    return int(float(value))


def check_cap(rul_cap: Any) -> float:
    if not (isinstance(rul_cap, Real) and float(rul_cap) > 0):
        raise InputError(f"rul_cap must be above 0; got {rul_cap!r}")
    return float(rul_cap)


def option(default: Any, meaning: str) -> Any:
    """A dataclass field whose meaning the command line shows as its help."""
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Reading:
    """How to read a table, where its contents do not say."""

    unit: str | None = option(None, "the column that names each row's unit")
    time: str | None = option(None, "the column of cycles, hours or dates; 'none' for row order")
    sensors: Sequence[str] | None = option(None, "use only these columns as sensors")
    settings: Sequence[str] | None = option(None, "the columns that set the operating condition")
    failure: str | None = option(
        None, "a flag column, or a condition such as 'crack > 30'; a unit fails at its first true row, else is running"
    )
    running: Sequence[str] | None = option(None, "units that had not failed at their last row")
    decimal: str | None = option(None, "the decimal mark, '.' or ','")
    date_format: str | None = option(None, "how dates are written, such as %d/%m/%Y")

    def __post_init__(self) -> None:
        for name in ("sensors", "settings", "running"):
            if (names := getattr(self, name)) is not None:
                object.__setattr__(self, name, [names] if isinstance(names, str) else list(map(str, names)))
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {self.decimal!r}")


@dataclass(frozen=True)
class HybridSize:
    stem: int = 16
    filters: tuple[int, ...] = (16, 16)
    kernels: tuple[int, ...] = (3, 5)
    hidden: tuple[int, ...] = (8, 16)
    heads: int = 2
    fusion: int = 32
    head: int = 32
    branches: tuple[str, ...] = ("cnn", "lstm")
    bayesian: bool = True  # False concatenates the branches


@dataclass(frozen=True)
class DualAttentionSize:
    convolutions: int = 4
    channels: int = 16
    hidden: int = 50
    dropout: float = 0.2
    channel_attention: bool = True
    self_attention: bool = True


@dataclass(frozen=True)
class Recipe:
    """Everything between a fleet and trained networks, apart from L and M."""

    architecture: HybridSize | DualAttentionSize | NetworkFactory = HybridSize()

    # What the network reads
    scaling: str = "ranks"  # normal scores; or "standard", "minmax"
    by_condition: bool = True  # scale within each operating condition
    points: int | None = 12  # points a window; None gives one for each sampling step
    smooth: bool = True  # FAR; False samples the raw signal
    age: bool = True  # the unit's age, as context
    baseline: bool = False  # the unit's own first readings, as context

    # Which windows it trains on
    neighbors: str = "attention"  # or "equal" (sensor weights), "random", "all" (no selection)
    background: float = 0.5  # how often other windows are drawn, relative to the personalised set
    stretch: float = 0.15  # lives are stretched in time by up to this share
    late_starts: float = 0.05  # share of windows whose unit's early rows are hidden
    noise: float = 0.25  # added to the inputs, as a share of each sensor's own noise
    baseline_noise: float = 0.15  # in scaled units; it keeps networks from telling units apart by their baselines

    # How it trains
    batches: int = 700  # a network, in the final fit
    epochs: int | None = None  # if set, replaces `batches`
    quick_batches: int = 128  # in an env step
    quick_rate: float = 0.5  # of the learning rate, in an env step, whose result must be steady
    batch_size: int = 128
    learning_rate: float = 0.02
    weight_decay: float = 0.1
    schedule: str = "cosine"  # or "restarts" (cosine with warm restarts), "constant"
    patience: int | None = None  # epochs without progress on held-out units before stopping

    # The final ensemble
    folds: int = 10  # the units are split into this many groups, and each network is trained without one
    trained_folds: int | None = None  # train only for the first few
    networks_a_fold: int = 2  # they take turns at being the env's network, and each of these:
    baseline_scales: tuple[float, ...] = (0.55, 0.3, 1.0)  # networks that read the baseline, and this share of L
    trees: int = 120  # their mean counts as much as the networks'; 0 leaves the networks alone

    def __post_init__(self) -> None:
        choices = {
            "scaling": ("ranks", "standard", "minmax"),
            "neighbors": ("attention", "equal", "random", "all"),
            "schedule": ("cosine", "restarts", "constant"),
        }
        for name, allowed in choices.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {', '.join(allowed)}; got {getattr(self, name)!r}")
        least = {"points": 2, "batches": 1, "epochs": 1, "quick_batches": 1, "batch_size": 1, "folds": 2, "trees": 0}
        least["networks_a_fold"] = least["trained_folds"] = 1
        for name, bound in least.items():
            if getattr(self, name) is not None and getattr(self, name) < bound:
                raise InputError(f"{name} must be at least {bound}; got {getattr(self, name)}")


_PAPER = Recipe(
    points=None, age=False, background=0, stretch=0, late_starts=0, noise=0, by_condition=False,
    scaling="standard", trees=0, learning_rate=1e-3, networks_a_fold=1, trained_folds=1, baseline_scales=(),
)  # fmt: skip
_DUAL = replace(
    _PAPER, architecture=DualAttentionSize(), scaling="minmax", smooth=False, neighbors="all",
    epochs=32, weight_decay=0, schedule="constant",
)  # fmt: skip

PRESETS = {
    "hybrid": Recipe(),
    "hybrid-alone": Recipe(trees=0),
    "hybrid-paper": replace(
        _PAPER,
        architecture=HybridSize(64, (64, 128, 256, 512), (3, 5, 7, 9), (64, 128, 256), heads=8, fusion=512, head=128),
        epochs=200, batch_size=64, weight_decay=0.01, schedule="restarts", patience=20,
    ),
    "dual-attention": _DUAL,
    "dual-attention-no-cam": replace(_DUAL, architecture=DualAttentionSize(channel_attention=False)),
    "dual-attention-no-sam": replace(_DUAL, architecture=DualAttentionSize(self_attention=False)),
}  # fmt: skip


def find_recipe(network: str | Recipe | NetworkFactory) -> Recipe:
    """The recipe for a preset's name, or the default recipe around a user's factory."""
    if isinstance(network, Recipe):
        return network
    if callable(network):
        return Recipe(architecture=network, trees=0)
    if network not in PRESETS:
        raise InputError(f"unknown network {network!r}; choose from {', '.join(PRESETS)}")
    return PRESETS[network]
