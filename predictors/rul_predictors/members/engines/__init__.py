"""The loss, and three *engines* that train a network on it: eager torch, a CUDA graph, and the CPU tape."""

from rul_predictors.members.engines.choice import choose_engine, count_side_by_side, suits_tape
from rul_predictors.members.engines.eager import EagerEngine, Engine, EngineFactory, squared_errors
from rul_predictors.members.engines.graph import GraphEngine
from rul_predictors.members.engines.tape import TapeEngine

__all__ = [
    "EagerEngine",
    "Engine",
    "EngineFactory",
    "GraphEngine",
    "TapeEngine",
    "choose_engine",
    "count_side_by_side",
    "squared_errors",
    "suits_tape",
]
