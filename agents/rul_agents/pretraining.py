"""Training a policy like the one that ships."""

import os
from collections import defaultdict
from pathlib import Path

import numpy as np

from rul_agents.pretrained import EVALUATIONS, save_policy
from rul_agents.prior import GRID, Prior, to_value
from rul_agents.sweeping import record_landscapes
from rul_env import Landscape, RecordedObjective, load_landscapes
from rul_predictors import InputError
from rul_predictors.fleets import varied_fleet
from rul_predictors.support import check_whole

_FIRST_NEW_FLEET = 1000  # The benchmark's simulated fleets have lower numbers.


def pretrain(
    path: Path,
    landscapes: str | os.PathLike[str] | None = None,
    fleets: int = 0,
    seed: int = 0,
    progress: bool = False,
) -> None:
    """Learn a policy from recorded landscapes. Those of test fleets have no part.

    Args:
        path: The file to write, for `PretrainedPolicy`.
        landscapes: A file from `rul_env.save_landscapes`. The default is that of `RULTuningBench-v0`.
        fleets: The number of further simulated fleets to sweep and learn from. Each takes about a minute.
        seed: The first of their two training seeds.
        progress: Whether to show their sweeps' progress on standard error.

    Raises:
        InputError: If fewer than two training fleets have two seeds each.
    """
    recorded = [own for own in load_landscapes(landscapes) if own.split == "train"]
    for number in range(check_whole("fleets", fleets, least=0)):
        fleet = varied_fleet(_FIRST_NEW_FLEET + number)
        recorded += record_landscapes(fleet, fleet.name, seeds=(seed, seed + 1), progress=progress)

    rewards = base_rewards(recorded)
    about = {
        "fleets": len(rewards),
        "best_fixed_position": GRID[rewards.mean(axis=(0, 1)).argmax()].tolist(),
        "best_fixed_list": GRID[best_fixed_list(rewards)].tolist(),
    }
    save_policy(path, Prior.fit(to_value(rewards)), about)


def base_rewards(recorded: list[RecordedObjective]) -> np.ndarray:
    """Read landscapes at the G positions of `GRID`.

    Args:
        recorded: The landscapes.

    Returns:
        The base rewards under each fleet's first two seeds. Shape (fleets, 2, G).

    Raises:
        InputError: If there are fewer than two fleets, or one has a single seed.
    """
    by_fleet = defaultdict(list)
    for objective in recorded:
        landscape = Landscape(objective, objective.untuned)
        by_fleet[objective.name].append([landscape.base_reward(objective.lattice.nearest(x, y)) for x, y in GRID])
    if len(by_fleet) < 2 or min(map(len, by_fleet.values())) < 2:
        raise InputError("a policy learns from at least two training fleets, and needs two training seeds of each")
    return np.array([by_seed[:2] for by_seed in by_fleet.values()])


def best_fixed_list(rewards: np.ndarray) -> list[int]:
    """Find the positions that are best to try on every fleet, by adding the most helpful one at a time.

    As in `compare`, the best of them under one seed is judged under the other.

    Args:
        rewards: From `base_rewards`.

    Returns:
        Eight places in `GRID`.
    """
    seen, judged = rewards.reshape(-1, len(GRID)), rewards[:, ::-1].reshape(-1, len(GRID))

    def worth(places: list[int]) -> float:
        return float(np.take_along_axis(judged[:, places], seen[:, places].argmax(axis=1, keepdims=True), 1).mean())

    chosen: list[int] = []
    for _ in range(EVALUATIONS):
        others = [place for place in range(len(GRID)) if place not in chosen]
        chosen.append(max(others, key=lambda place: worth([*chosen, place])))
    return chosen
