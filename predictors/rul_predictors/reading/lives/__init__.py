"""From each machine's rows to its lives: where each begins, and whether it ends in failure."""
