"""Evaluating whole lattices, on local processes or on a Ray cluster."""

from rul_agents.sweeping.lattices import sweep

__all__ = ["sweep"]
