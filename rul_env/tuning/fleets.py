"""`RULTuningFleets-v0`: `RULTuning-v0` over several fleets."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rul_env.tuning.env import RULTuningEnv
from rul_env.tuning.objective import Objective
from rul_predictors import InputError
from rul_predictors.fleets import varied_fleet
from rul_predictors.reading import Data

_DEFAULT_FLEETS = 8


class FleetsEnv(gym.Env[np.ndarray, np.ndarray]):
    """Tune a predictor on a fleet that is drawn anew for each episode. All else is as in `RULTuning-v0`.

    Args:
        fleets: The training fleets, each as data or as an `Objective`. The default is eight varied simulated ones.
        test_fleets: Those that only `reset(options={"split": "test"})` draws from.
        render_mode: "ansi" for a line of text, or "rgb_array" for a picture.
        **settings: Arguments of `RULTuning-v0`, which apply to every fleet.

    Attributes:
        envs: One `RULTuningEnv` for each fleet, under "train" and "test".
        current: The one that is being played.
        index: Its place in its list, which is also `info["fleet"]`.

    Raises:
        InputError: If there is no training fleet, or a unit is in both a training fleet and a test fleet.
    """

    metadata = RULTuningEnv.metadata

    def __init__(
        self,
        fleets: Sequence[Data | Objective] | None = None,
        test_fleets: Sequence[Data | Objective] = (),
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if fleets is None:
            fleets = [varied_fleet(seed) for seed in range(_DEFAULT_FLEETS)]
        if isinstance(fleets, str) or isinstance(test_fleets, str) or len(fleets) == 0:
            raise InputError("fleets and test_fleets must be lists, with at least one training fleet")

        def make_env(fleet: Data | Objective) -> RULTuningEnv:
            if isinstance(fleet, Objective):
                return RULTuningEnv(objective=fleet, render_mode=render_mode, **settings)
            return RULTuningEnv(fleet, render_mode=render_mode, **settings)

        self.envs = {
            "train": [make_env(fleet) for fleet in fleets],
            "test": [make_env(fleet) for fleet in test_fleets],
        }
        if self.envs["test"]:
            _check_apart(self.envs["train"], self.envs["test"])

        self.index = 0
        self.current = self.envs["train"][0]
        self.render_mode = render_mode
        self.action_space = self.current.action_space
        self.observation_space = self.current.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Draw a fleet, and start an episode on it.

        Args:
            seed: Picks the fleet and the start.
            options: Those of `RULTuning-v0`, and `split`, which is "train" (the default) or "test".

        Returns:
            The observation, shape (5,), and `info`, which also has `fleet`.

        Raises:
            InputError: If the split has no fleets.
        """
        super().reset(seed=seed)
        options = dict(options or {})
        split = options.pop("split", "train")
        envs = self.envs.get(split)
        if not envs:
            raise InputError(f"there are no {split!r} fleets; split must be 'train', or 'test' with test_fleets")
        self.index = int(self.np_random.integers(len(envs)))
        self.current = envs[self.index]
        self.current.np_random = self.np_random  # One seed then decides everything.
        observation, info = self.current.reset(options=options)
        return observation, info | {"fleet": self.index}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        """Take a step on the current fleet.

        Args:
            action: (ΔL, ΔM), each from -1 to 1.

        Returns:
            What `RULTuning-v0` returns, with `fleet` in `info`.
        """
        observation, reward, terminated, truncated, info = self.current.step(action)
        return observation, reward, terminated, truncated, info | {"fleet": self.index}

    def render(self) -> str | np.ndarray | None:  # type: ignore[override]
        """Show the current fleet's episode.

        Returns:
            What `RULTuning-v0` returns.
        """
        return self.current.render()


def _check_apart(training_envs: list[RULTuningEnv], test_envs: list[RULTuningEnv]) -> None:
    training_units: set[int] = set()
    for env in training_envs:
        training_units |= _unit_hashes(env)
    for env in test_envs:
        if shared := _unit_hashes(env) & training_units:
            raise InputError(f"{env.name}: {len(shared)} units are in both a training fleet and a test fleet")


def _unit_hashes(env: RULTuningEnv) -> set[int]:
    """Hash each unit's readings, so that it is known again whatever it and its sensors are called."""
    objective = env.landscape.objective
    assert isinstance(objective, Objective)
    fleet = objective.fleet
    readings = fleet.table[list(fleet.sensors)].to_numpy()
    return {hash(one_unit.tobytes()) for one_unit in np.split(readings, fleet.first_rows[1:])}
