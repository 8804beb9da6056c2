"""Importing this package registers the three tuning envs with Gymnasium. It loads no torch."""

from typing import TYPE_CHECKING

from gymnasium import register

from rul_predictors.support import lazy_names

if TYPE_CHECKING:
    from rul_env.tuning.evaluation import Evaluation as Evaluation
    from rul_env.tuning.landscape import Landscape as Landscape
    from rul_env.tuning.objective import Objective as Objective
    from rul_env.tuning.recorded import RecordedObjective as RecordedObjective
    from rul_env.tuning.recorded import load_landscapes as load_landscapes
    from rul_env.tuning.recorded import save_landscapes as save_landscapes
    from rul_env.tuning.reward import Weights as Weights

__all__, __getattr__ = lazy_names(
    __name__,
    Evaluation="tuning.evaluation",
    Landscape="tuning.landscape",
    Objective="tuning.objective",
    RecordedObjective="tuning.recorded",
    load_landscapes="tuning.recorded",
    save_landscapes="tuning.recorded",
    Weights="tuning.reward",
)

EPISODE_STEPS = 20
BENCH_STEPS = 10
BENCH_THRESHOLD = -8.73  # Twice as far above random play as the best constant action gets. See docs/benchmark.md.

register("RULTuning-v0", "rul_env.tuning.env:RULTuningEnv", max_episode_steps=EPISODE_STEPS)
register("RULTuningFleets-v0", "rul_env.tuning.fleets:FleetsEnv", max_episode_steps=EPISODE_STEPS)
register(
    "RULTuningBench-v0",
    "rul_env.tuning.bench:BenchEnv",
    max_episode_steps=BENCH_STEPS,
    reward_threshold=BENCH_THRESHOLD,
)
