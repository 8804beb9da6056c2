"""A run's folder, and its `run.json`, which tells whether a second call is the same run."""

import json
from dataclasses import asdict
from pathlib import Path

from rul_env import Objective, Weights
from rul_predictors import Fleet
from rul_predictors.support import check_folder, to_json, write_atomically

FORMAT_VERSION = 2
RESULT = "result.json"
REPORT = "report.html"
AGENT = "agent.zip"
_MANIFEST = "run.json"
_ALGORITHM_OF_FORMAT_1 = 1


def claim_folder(
    out: Path, objective: Objective, weights: Weights, method: str, steps: int, test: Fleet | None, overwrite: bool
) -> None:
    """Take a folder for a run, if it is free or holds this same run.

    Args:
        out: The folder.
        objective: What the run tunes.
        weights: The reward's weights.
        method: The name of the algorithm or the policy.
        steps: The env steps of the search.
        test: The units that the result is reported on, if any.
        overwrite: Whether to take the folder even if it holds something else.

    Raises:
        InputError: If the folder is taken, or cannot be made.
    """
    description = {
        "format_version": FORMAT_VERSION,
        "data": objective.fleet.fingerprint,
        "objective": objective.key if objective.storable else None,
        "recipe": repr(objective.recipe) if objective.storable else None,
        "lattice": asdict(objective.lattice),
        "weights": asdict(weights),
        "method": method,
        "steps": steps,
        "test": None if test is None else test.fingerprint,
    }
    manifest = out / _MANIFEST
    finished = (out / RESULT).exists()
    # A finished run of format 1 keeps its model, which a new fit would not give again.
    if not finished and _is_same_run_of_format_1(manifest, description, objective):
        objective.take_over(out, objective.key_under(_ALGORITHM_OF_FORMAT_1))
        write_atomically(manifest, to_json(description))

    looks_the_same = manifest.is_file() and manifest.read_text() == to_json(description)
    # The description cannot cover the code of a user's own network, so such a run is not redone once it has finished.
    if looks_the_same and (objective.storable or not finished):
        return

    check_folder(out, overwrite)
    for name in (RESULT, REPORT, AGENT):  # If this run is stopped, another's results must not pass for its own.
        (out / name).unlink(missing_ok=True)
    write_atomically(manifest, to_json(description))


def _is_same_run_of_format_1(manifest: Path, description: dict[str, object], objective: Objective) -> bool:
    """Compare all but the recipe, whose defaults were others then. The key covers all of it that a search reads."""
    try:
        stored = json.loads(manifest.read_bytes())
        old_key = objective.key_under(_ALGORITHM_OF_FORMAT_1) if objective.storable else None
        expected = description | {"format_version": 1, "objective": old_key, "recipe": stored["recipe"]}
    except (OSError, ValueError, KeyError, TypeError):  # There is no such file, or it is not ours.
        return False
    return stored == json.loads(to_json(expected))
