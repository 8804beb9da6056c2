"""The part of a `Recipe` that each stage reads.

`Recipe` gives every field its default and meaning. `recipe.settings_for(stage)` fills one of these classes from it, by
name. A stage is handed nothing else, so these classes say exactly what each result can depend on.
"""

from dataclasses import dataclass

from rul_predictors.settings.architectures import Architecture


@dataclass(frozen=True)
class Stage:
    """The settings of one stage. Each field has the name of a `Recipe` field, or holds another stage."""


@dataclass(frozen=True)
class ScalerSettings(Stage):
    """How raw readings are scaled. `Recipe` explains the fields."""

    scaling: str
    by_condition: bool


@dataclass(frozen=True)
class InputSettings(Stage):
    """How a history is cut into what a network reads. `Recipe` explains the fields."""

    points: int | None
    smooth: bool
    age: bool
    baseline: bool


@dataclass(frozen=True)
class TrainingSetSettings(Stage):
    """How the training units are prepared and searched for neighbours. `Recipe` explains the fields."""

    scaler: ScalerSettings
    inputs: InputSettings
    neighbors: str
    matching: str


@dataclass(frozen=True)
class NetworkSettings(Stage):
    """How one network is built and trained, apart from how long. `Recipe` explains the fields."""

    architecture: Architecture
    noise: float
    baseline_noise: float
    batch_size: int
    learning_rate: float
    weight_decay: float
    schedule: str


@dataclass(frozen=True)
class MemberSettings(Stage):
    """What the members of an env step and of the final fit have in common. `Recipe` explains the fields."""

    network: NetworkSettings
    summaries: bool
    background: float
    stretch: float
    late_starts: float
    betas: tuple[float, float]
    trees: int


@dataclass(frozen=True)
class StepSettings(Stage):
    """All that an env step reads. `Recipe` explains the fields."""

    training_set: TrainingSetSettings
    member: MemberSettings
    quick_batches: int
    quick_batch_size: int
    quick_rate: float


@dataclass(frozen=True)
class EnsembleSettings(Stage):
    """How the final fit trains its members on a training set. `Recipe` explains the fields."""

    member: MemberSettings
    batches: int | None
    epochs: int | None
    patience: int | None
    folds: int
    trained_folds: int | None
    networks_a_fold: int
    baseline_scales: tuple[float, ...]
