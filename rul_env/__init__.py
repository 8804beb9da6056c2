"""Importing this package registers `RULTuning-v0` and `RULTuningFleets-v0` with Gymnasium. It loads no torch."""

from typing import TYPE_CHECKING

from gymnasium import register
from rul_predictors.lazy import lazy_names

if TYPE_CHECKING:
    from rul_env.evaluation import Evaluation as Evaluation
    from rul_env.objective import Objective as Objective
    from rul_env.reward import Weights as Weights

__all__, __getattr__ = lazy_names(__name__, Evaluation="evaluation", Objective="objective", Weights="reward")

EPISODE_STEPS = 20

register("RULTuning-v0", "rul_env.env:RULTuningEnv", max_episode_steps=EPISODE_STEPS)
register("RULTuningFleets-v0", "rul_env.fleets:FleetsEnv", max_episode_steps=EPISODE_STEPS)
