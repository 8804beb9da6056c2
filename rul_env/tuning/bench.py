"""`RULTuningBench-v0`: `RULTuningFleets-v0` over landscapes that ship with the package. Loads no torch."""

import os
from typing import Any

from rul_env.tuning.drawing import DrawingEnv
from rul_env.tuning.env import RULTuningEnv
from rul_env.tuning.recorded import SPLITS, check_split, load_landscapes
from rul_predictors import InputError

_ENV_SETTINGS = {"weights", "reward", "max_move"}


class BenchEnv(DrawingEnv):
    """Tune the predictor on recorded landscapes, so that every step is a look-up and no data is needed.

    A *landscape* has real evaluations of one fleet's lattice under one training seed. Each episode draws one, and a
    random start. The spaces and the reward are those of `RULTuning-v0`. `gym.make` truncates an episode after 10 steps.
    Learn on the training fleets, and report the mean return on the test fleets.

    Args:
        split: The fleets that `reset` draws from unless its options say otherwise, "train" or "test".
        landscapes: A file of your own from `save_landscapes`, in place of the shipped one.
        render_mode: "ansi" for a line of text, or "rgb_array" for a picture.
        **settings: `weights`, `reward` or `max_move`, as for `RULTuning-v0`.

    Attributes:
        envs: One `RULTuningEnv` for each landscape, under "train" and "test". `info["fleet"]` is a place in its list.
        current: The one that is being played. Its `landscape.objective` has the fleet's `name`, `family` and `seed`.

    Raises:
        InputError: If the split is unknown, a setting would need training, or the file cannot be used.

    Example:
        >>> import gymnasium as gym
        >>> env = gym.make("rul_env:RULTuningBench-v0")
        >>> observation, info = env.reset(seed=0, options={"split": "test"})
        >>> env.unwrapped.current.landscape.objective.split
        'test'
    """

    def __init__(
        self,
        split: str = "train",
        landscapes: str | os.PathLike[str] | None = None,
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        check_split(split)
        if others := settings.keys() - _ENV_SETTINGS:
            raise InputError(f"RULTuningBench-v0 trains nothing, so it takes no {min(others)!r}; RULTuning-v0 may")
        objectives = load_landscapes(landscapes)
        envs = {
            name: [
                RULTuningEnv(objective=own, render_mode=render_mode, **settings)
                for own in objectives
                if own.split == name
            ]
            for name in SPLITS
        }
        if not envs[split]:
            raise InputError(f"{landscapes} has no {split!r} fleet")
        super().__init__(envs, split, render_mode)
