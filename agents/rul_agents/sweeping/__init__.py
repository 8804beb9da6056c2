"""Evaluating whole lattices, on local processes or on a Ray cluster."""

from rul_agents.sweeping.landscapes import record_landscapes
from rul_agents.sweeping.lattices import sweep

__all__ = ["record_landscapes", "sweep"]
