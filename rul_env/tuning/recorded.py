"""Landscapes that were evaluated once and are only looked up, and the file of those that ship. Loads no torch."""

import csv
import gzip
import io
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Self

from rul_env.tuning.evaluation import Evaluation
from rul_predictors import InputError
from rul_predictors.fleets import Lattice, Point
from rul_predictors.support import write_atomically

SHIPPED = Path(str(files("rul_env") / "landscapes.csv.gz"))
SPLITS = ("train", "test")
_ABOUT = ["fleet", "family", "split", "seed"]
_MEASURES = ["mse", "aic", "dtw_similarity", "score"]
_COLUMNS = [*_ABOUT, "window", "n_neighbors", "untuned", *_MEASURES]


@dataclass(frozen=True, eq=False)
class RecordedObjective:
    """Every evaluation of one fleet's lattice, under one training seed. `RULTuning-v0` takes it as `objective`.

    Attributes:
        name: The fleet's name.
        family: What like fleets share, such as "batteries". A family is never on both sides of the split.
        split: "train" or "test".
        seed: The training seed.
        lattice: The points that were evaluated.
        untuned: The one that the others are measured against.
        known: The evaluations, by (L, M).
    """

    name: str
    family: str
    split: str
    seed: int
    lattice: Lattice = field(repr=False)
    untuned: Point
    known: Mapping[Point, Evaluation] = field(repr=False)

    def __call__(self, window: int, n_neighbors: int) -> Evaluation:
        """Look a point up.

        Args:
            window: L, in sampling steps.
            n_neighbors: M.

        Returns:
            Its measures.

        Raises:
            InputError: If it is not on the lattice.
        """
        if (window, n_neighbors) not in self.known:
            raise InputError(f"{self.name} was not evaluated at ({window}, {n_neighbors}); see its lattice")
        return self.known[window, n_neighbors]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # `gym.make` copies its arguments, and this never changes.


def check_split(split: str) -> None:
    """Check the name of a side of the split.

    Args:
        split: The name.

    Raises:
        InputError: If it is not "train" or "test".
    """
    if split not in SPLITS:
        raise InputError(f"split must be 'train' or 'test'; got {split!r}")


def _check_together(objectives: list[RecordedObjective]) -> list[RecordedObjective]:
    split_of_family: dict[str, str] = {}
    seen = set()
    for objective in objectives:
        check_split(objective.split)
        if split_of_family.setdefault(objective.family, objective.split) != objective.split:
            raise InputError(f"the family {objective.family!r} has both training and test fleets")
        if (objective.name, objective.seed) in seen:
            raise InputError(f"two landscapes have the name {objective.name!r} and the seed {objective.seed}")
        seen.add((objective.name, objective.seed))
    return objectives


def load_landscapes(path: str | os.PathLike[str] | None = None) -> list[RecordedObjective]:
    """Read recorded landscapes.

    Args:
        path: A file from `save_landscapes`. The default is that of `RULTuningBench-v0`.

    Returns:
        One objective for each fleet and training seed.

    Raises:
        InputError: If the file is not such a one, or lacks a point.

    Example:
        >>> first = load_landscapes()[0]
        >>> first.name, first.split, first.seed, first.untuned
        ('FD001', 'train', 0, (75, 150))
    """
    rows_by_landscape = defaultdict(list)
    try:
        with gzip.open(path or SHIPPED, "rt", encoding="utf-8", newline="") as file:
            for row in csv.DictReader(file):
                rows_by_landscape[row["fleet"], row["seed"]].append(row)
        return _check_together([_from_rows(rows) for rows in rows_by_landscape.values()])
    except (OSError, EOFError, ValueError, TypeError, KeyError, csv.Error) as error:
        raise InputError(f"{path or SHIPPED} is not a file of landscapes ({error})") from None


def _from_rows(rows: list[dict[str, str]]) -> RecordedObjective:
    points = [(int(row["window"]), int(row["n_neighbors"])) for row in rows]
    evaluations = [
        Evaluation(float(row["mse"]), float(row["aic"]), float(row["dtw_similarity"]), score=float(row["score"]))
        for row in rows
    ]
    lattice = Lattice.of(*map(list, map(set, zip(*points, strict=True))))
    first = rows[0]
    if sorted(points) != lattice.points:
        raise ValueError(f"{first['fleet']} lacks a point of its lattice, or has one twice")
    return RecordedObjective(
        name=first["fleet"],
        family=first["family"],
        split=first["split"],
        seed=int(first["seed"]),
        lattice=lattice,
        untuned=points[[row["untuned"] for row in rows].index("1")],
        known=dict(zip(points, evaluations, strict=True)),
    )


def save_landscapes(path: str | os.PathLike[str], objectives: Iterable[RecordedObjective]) -> None:
    """Write landscapes as a gzipped CSV file, with one row for each point and its measures to 6 digits.

    Args:
        path: The file.
        objectives: The landscapes.

    Raises:
        InputError: If two have one name and seed, or a family is on both sides of the split.
    """
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(_COLUMNS)
    for objective in _check_together(list(objectives)):
        about = objective.name, objective.family, objective.split, objective.seed
        for point in objective.lattice.points:
            measures = [f"{getattr(objective(*point), name):.6g}" for name in _MEASURES]
            table.writerow([*about, *point, int(point == objective.untuned), *measures])
    write_atomically(Path(path), gzip.compress(text.getvalue().encode(), mtime=0))
