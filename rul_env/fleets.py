"""`RULTuningFleets-v0`: `RULTuning-v0` over several fleets."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from rul_predictors.data.loading import Data
from rul_predictors.data.simulated import varied_fleet
from rul_predictors.errors import InputError

from rul_env.env import RULTuningEnv
from rul_env.objective import Objective


class FleetsEnv(gym.Env[np.ndarray, np.ndarray]):
    """Each reset draws a fleet; `info["fleet"]` is its place in its list. All else is as in `RULTuning-v0`.

    Args:
        fleets: the training fleets, each as data or an `Objective`. The default is eight varied simulated ones.
        test_fleets: drawn only by `reset(options={"split": "test"})`. They may share no unit with the others.
        settings: those of `RULTuning-v0`, for every fleet.
    """

    metadata = RULTuningEnv.metadata

    def __init__(
        self,
        fleets: Sequence[Data | Objective] | None = None,
        test_fleets: Sequence[Data | Objective] = (),
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if isinstance(fleets, str) or isinstance(test_fleets, str) or (fleets is not None and not len(fleets)):
            raise InputError("fleets and test_fleets must be lists, with at least one training fleet")

        def build(source: Data | Objective) -> RULTuningEnv:
            given: Any = {"objective" if isinstance(source, Objective) else "data": source}
            return RULTuningEnv(**given, render_mode=render_mode, **settings)

        fleets = fleets or [varied_fleet(seed) for seed in range(8)]
        self.envs = {"train": list(map(build, fleets)), "test": list(map(build, test_fleets))}
        training = set().union(*map(_histories, self.envs["train"])) if test_fleets else set()
        for env in self.envs["test"]:
            if shared := _histories(env) & training:
                raise InputError(f"{env.name}: {len(shared)} units are in both a training fleet and a test fleet")
        self.current, self.index, self.render_mode = self.envs["train"][0], 0, render_mode
        self.action_space, self.observation_space = self.current.action_space, self.current.observation_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        options = dict(options or {})
        if not (envs := self.envs.get(split := options.pop("split", "train"))):
            raise InputError(f"there are no {split!r} fleets; split must be 'train', or 'test' with test_fleets")
        self.index = int(self.np_random.integers(len(envs)))
        self.current = envs[self.index]
        self.current.np_random = self.np_random
        observation, info = self.current.reset(options=options)
        return observation, info | {"fleet": self.index}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.current.step(action)
        return observation, reward, terminated, truncated, info | {"fleet": self.index}

    def render(self) -> Any:
        return self.current.render()


def _histories(env: RULTuningEnv) -> set[int]:
    """A hash of each unit's readings, whatever it and its sensors are called."""
    assert isinstance(env.objective, Objective)
    fleet = env.objective.fleet
    return {hash(unit.tobytes()) for unit in np.split(fleet.table[list(fleet.sensors)].to_numpy(), fleet.offsets[1:-1])}
