"""`RULTuning-v0`, with its objective, its reward and its store of evaluations.

The names below are those that `rul_agents` uses, beside the public ones in `rul_env`. Each loads on first use.
"""

from typing import TYPE_CHECKING

from rul_predictors.support import lazy_names

if TYPE_CHECKING:
    from rul_env.tuning.env import RULTuningEnv as RULTuningEnv
    from rul_env.tuning.fleets import FleetsEnv as FleetsEnv
    from rul_env.tuning.landscape import LatticeObjective as LatticeObjective
    from rul_env.tuning.landscape import observed_base_reward as observed_base_reward
    from rul_env.tuning.recorded import check_split as check_split

__all__, __getattr__ = lazy_names(
    __name__,
    RULTuningEnv="env",
    FleetsEnv="fleets",
    LatticeObjective="landscape",
    observed_base_reward="landscape",
    check_split="recorded",
)
