"""`python -m rul_agents` is the `rul` command."""

import sys

from rul_agents.cli import main

sys.exit(main())
