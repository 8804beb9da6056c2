"""Agents, baselines, sweeps and reports for `RULTuning-v0`. Each name loads on first use, so `rul --help` is quick."""

from typing import TYPE_CHECKING

from rul_predictors.support import lazy_names

if TYPE_CHECKING:
    from rul_agents.algorithms import make_agent as make_agent
    from rul_agents.algorithms import rollout as rollout
    from rul_agents.comparison import compare as compare
    from rul_agents.pretrained import PretrainedPolicy as PretrainedPolicy
    from rul_agents.sweeping import record_landscapes as record_landscapes
    from rul_agents.sweeping import sweep as sweep
    from rul_agents.tuning.run import tune as tune

__all__, __getattr__ = lazy_names(
    __name__,
    make_agent="algorithms",
    rollout="algorithms",
    compare="comparison",
    PretrainedPolicy="pretrained",
    record_landscapes="sweeping",
    sweep="sweeping",
    tune="tuning.run",
)
