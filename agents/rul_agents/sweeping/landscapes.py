"""`record_landscapes`: sweeping a fleet for `RULTuningBench-v0`, or for a policy to learn from."""

from collections.abc import Sequence
from dataclasses import asdict

from rul_agents.sweeping.lattices import sweep
from rul_env import Objective, RecordedObjective
from rul_env.tuning import check_split
from rul_predictors import load_fleet
from rul_predictors.fleets import Lattice
from rul_predictors.reading import Data


def record_landscapes(
    data: Data,
    name: str,
    *,
    family: str | None = None,
    split: str = "train",
    seeds: Sequence[int] = (0, 1),
    progress: bool = False,
) -> list[RecordedObjective]:
    """Evaluate up to 11 values of L by 7 of M on one fleet, under each training seed. It takes about a minute.

    Args:
        data: A C-MAPSS name, a path, a DataFrame or a `Fleet`.
        name: What to call the fleet.
        family: What like fleets share. The default is the name.
        split: "train" or "test".
        seeds: The training seeds.
        progress: Whether to show the sweep's progress on standard error.

    Returns:
        One landscape for each seed, for `rul_env.save_landscapes`.
    """
    check_split(split)
    fleet = load_fleet(data)
    axes = asdict(Lattice.coarse(fleet))
    objectives = [Objective(fleet, training_seed=seed, **axes) for seed in seeds]
    sweep(objectives, progress=progress)
    return [
        RecordedObjective(
            name=name,
            family=family or name,
            split=split,
            seed=objective.training_seed,
            lattice=objective.lattice,
            untuned=objective.untuned,
            known={point: objective(*point) for point in objective.lattice.points},
        )
        for objective in objectives
    ]
