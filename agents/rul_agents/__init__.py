"""Agents, baselines, sweeps, reports and the `rul` command."""
