"""A run's folder, and its `run.json`, which tells whether a second call is the same run."""

import json
import shutil
import warnings
from dataclasses import asdict
from itertools import product
from pathlib import Path
from typing import Any

from rul_env import Objective, Weights
from rul_predictors import Fleet, RULPredictor
from rul_predictors.fleets import Lattice
from rul_predictors.support import check_folder, check_model_folder, identify_model, to_json, write_atomically

FORMAT_VERSION = 2
RESULT = "result.json"
REPORT = "report.html"
AGENT = "agent.zip"
_MANIFEST = "run.json"
_MODEL = "model"
_OWN_MODELS = ".own-models"  # Identifies the models that runs saved here, so that another's is told from them.


def claim_folder(
    out: Path, objective: Objective, weights: Weights, method: str, steps: int, test: Fleet | None, overwrite: bool
) -> dict[str, Any] | None:
    """Take a folder for a run, if it is free or holds this same run.

    Args:
        out: The folder.
        objective: What the run tunes.
        weights: The reward's weights.
        method: The name of the algorithm or the policy.
        steps: The env steps of the search.
        test: The units that the result is reported on, if any.
        overwrite: Whether to take the folder even if it holds something else.

    Returns:
        The result, if this same run has already finished there. Nothing is then to be written. Otherwise None.

    Raises:
        InputError: If the folder is taken, or cannot be made.
    """
    description = {
        "format_version": FORMAT_VERSION,
        "data": objective.fleet.fingerprint,
        "objective": objective.settings_key if objective.storable else None,
        "recipe": repr(objective.named_recipe) if objective.storable else None,
        "lattice": asdict(objective.lattice),
        "weights": asdict(weights),
        "method": method,
        "steps": steps,
        "test": None if test is None else test.fingerprint,
    }
    manifest = out / _MANIFEST
    stored = _read_json(manifest)
    is_of_format_1 = _is_same_run_of_format_1(stored, description, objective)
    is_same = is_of_format_1 or stored == json.loads(to_json(description))
    result = _read_json(out / RESULT)
    # The description cannot cover the code of a user's own network, so such a run is not redone once it has finished.
    if not is_same or (result and not objective.storable):
        check_folder(out, overwrite)
    elif result and not overwrite and identify_model(out / _MODEL) and (out / REPORT).exists():
        is_known_to_differ = (out / _OWN_MODELS).exists() and not _holds_own_model(out)
        if is_known_to_differ:
            message = f"{out / _MODEL} has changed since this run saved it, so the result does not describe it"
            warnings.warn(message, stacklevel=3)
        return result
    check_model_folder(out / _MODEL, overwrite or _holds_own_model(out))

    if is_of_format_1 and not result:
        objective.take_over(out, stored["objective"])
    for name in (RESULT, REPORT, AGENT):  # If this run is stopped, earlier results must not pass for its own.
        (out / name).unlink(missing_ok=True)
    write_atomically(manifest, to_json(description))
    return None


def save_model(out: Path, predictor: RULPredictor, overwrite: bool) -> None:
    """Save a run's model, in place of any that the run saved before.

    Args:
        out: The run's folder.
        predictor: The final predictor.
        overwrite: Whether to replace even a model that someone else saved there.

    Raises:
        InputError: If there is such a model, and it may not be replaced.
    """
    replaceable = _holds_own_model(out)
    # The new model is noted as ours before it is in place, so that a kill between the two cannot block the run.
    scratch = out / ".new-model"  # If a kill leaves it behind, the resumed run replaces and removes it.
    predictor.save(scratch, overwrite=True)
    own_models = [*_read_json(out / _OWN_MODELS).get("models", []), identify_model(scratch)]
    shutil.rmtree(scratch)
    write_atomically(out / _OWN_MODELS, to_json({"models": own_models}))
    predictor.save(out / _MODEL, overwrite or replaceable)


def _holds_own_model(out: Path) -> bool:
    return identify_model(out / _MODEL) in _read_json(out / _OWN_MODELS).get("models", [])


def _read_json(path: Path) -> dict[str, Any]:
    """Return a file's values, or none if there is no such file or it is not ours."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _is_same_run_of_format_1(stored: dict[str, Any], description: dict[str, object], objective: Objective) -> bool:
    """Compare all but the recipe, whose defaults were others then. The key covers all of it that a search reads."""
    old_keys = objective.keys_of_format_1 if objective.storable else [None]
    as_it_was = description | {"format_version": 1, "recipe": stored.get("recipe")}
    return any(
        stored == json.loads(to_json(as_it_was | {"objective": key, "lattice": asdict(lattice)}))
        for key, lattice in product(old_keys, _lattices_of_format_1(objective))
    )


def _lattices_of_format_1(objective: Objective) -> list[Lattice]:
    """List the lattices that this command may have searched in 0.1.0, whose default axes were not thinned."""
    own, coarse, usual = objective.lattice, Lattice.coarse(objective.fleet), Lattice.for_fleet(objective.fleet)
    windows = [own.windows, usual.windows] if own.windows == coarse.windows else [own.windows]
    neighbors = [own.neighbors, usual.neighbors] if own.neighbors == coarse.neighbors else [own.neighbors]
    return [Lattice(*axes) for axes in product(windows, neighbors)]
