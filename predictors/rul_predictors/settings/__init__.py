"""Every setting, with its default and meaning. Loads neither torch nor pandas, so that `rul --help` is quick."""

from rul_predictors.settings.architectures import Architecture, DualAttentionSize, HybridSize, NetworkFactory, is_small
from rul_predictors.settings.presets import PRESETS, find_recipe
from rul_predictors.settings.reading import ReadingOptions
from rul_predictors.settings.recipe import USUAL_BETAS, Recipe
from rul_predictors.settings.stages import (
    EnsembleSettings,
    InputSettings,
    MemberSettings,
    NetworkSettings,
    ScalerSettings,
    StepSettings,
    TrainingSetSettings,
)

__all__ = [
    "PRESETS",
    "USUAL_BETAS",
    "Architecture",
    "DualAttentionSize",
    "EnsembleSettings",
    "HybridSize",
    "InputSettings",
    "MemberSettings",
    "NetworkFactory",
    "NetworkSettings",
    "ReadingOptions",
    "Recipe",
    "ScalerSettings",
    "StepSettings",
    "TrainingSetSettings",
    "find_recipe",
    "is_small",
]
