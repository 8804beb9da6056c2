"""`python -m rul_agents` is the `rul` command."""

from rul_agents.cli import run_and_exit

run_and_exit()
