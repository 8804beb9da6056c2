"""`RULTuningFleets-v0`: `RULTuning-v0` over several fleets."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rul_env.tuning.drawing import DrawingEnv
from rul_env.tuning.env import RULTuningEnv
from rul_env.tuning.objective import Objective
from rul_predictors import InputError
from rul_predictors.fleets import varied_fleet
from rul_predictors.reading import Data

_DEFAULT_FLEETS = range(100, 108)  # RULTuningBench-v0 has lower numbers, and tests on some of them.


class FleetsEnv(DrawingEnv):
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

    def __init__(
        self,
        fleets: Sequence[Data | Objective] | None = None,
        test_fleets: Sequence[Data | Objective] = (),
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        if fleets is None:
            fleets = [varied_fleet(seed) for seed in _DEFAULT_FLEETS]
        if isinstance(fleets, str) or isinstance(test_fleets, str) or len(fleets) == 0:
            raise InputError("fleets and test_fleets must be lists, with at least one training fleet")

        def make_env(fleet: Data | Objective) -> RULTuningEnv:
            if isinstance(fleet, Objective):
                return RULTuningEnv(objective=fleet, render_mode=render_mode, **settings)
            return RULTuningEnv(fleet, render_mode=render_mode, **settings)

        envs = {"train": [make_env(fleet) for fleet in fleets], "test": [make_env(fleet) for fleet in test_fleets]}
        if envs["test"]:
            _check_apart(envs["train"], envs["test"])
        super().__init__(envs, "train", render_mode)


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
