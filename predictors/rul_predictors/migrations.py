"""Turning a model of an older format into one of today's, as it is loaded."""

import torch
from torch import Tensor

from rul_predictors.fleets.schema import FLAG, THRESHOLD
from rul_predictors.settings import USUAL_BETAS
from rul_predictors.signals import cleaning
from rul_predictors.signals.conditions import Conditions
from rul_predictors.signals.faults import LogNorms
from rul_predictors.signals.wear import find_wear, runs_against_wear
from rul_predictors.support.model_folder import Json

_HEAD_START_OF_1 = 0.2  # In median lives.


def upgrade_from_1(manifest: Json, tensors: dict[str, Tensor]) -> None:
    """Fill in what format 1 did not store, so that a sound log gets the figures that it always did.

    Such a model is a special case of today's. It has no attributes or events, and each machine had one life. Its
    networks read no summaries, and count as much as its trees. It has no Gaussian process, no correction by
    neighbours and no survival curve.

    Args:
        manifest: It is changed in place.
        tensors: So are these.
    """
    _add_schema(manifest)
    _add_to_scaler(manifest, tensors)
    _add_to_ensemble(manifest)

    n_units = len(manifest["library"]["units"])
    tensors["library/groups"] = torch.arange(n_units)
    tensors["library/unlogged"] = torch.zeros(n_units, dtype=torch.float64)

    norms = LogNorms.assume(len(manifest["scaler"]["sensors"]), manifest["scaler"]["life"])
    manifest["norms"] = {"gap": norms.gap, "first_age": norms.first_age}
    tensors["norms/silence"] = torch.tensor(norms.silence)
    tensors["norms/equal_rows"] = torch.tensor(norms.equal_rows)

    manifest["intervals"] = {"usual": {}, "late": {}}
    for name in ("predicted", "below", "above"):
        tensors[f"intervals/usual/{name}"] = tensors[f"calibration/{name}"]
        tensors[f"intervals/late/{name}"] = tensors[f"late_calibration/{name}"]


def _add_schema(manifest: Json) -> None:
    reading, scaler = manifest["reading"], manifest["scaler"]
    conditions = Conditions(**scaler["conditions"])
    failure, time = reading.get("failure"), reading.get("time")
    failure_kind = THRESHOLD if failure and ("<" in failure or ">" in failure) else FLAG
    manifest["schema"] = {
        "unit": [reading["unit"]] if "unit" in reading else None,
        "time": None if time is None else [] if time.lower() == "none" else [time],
        "sensors": scaler["sensors"],
        "settings": conditions.columns,
        "text": [name for name, levels in conditions.levels.items() if isinstance(levels[0], str)],
        "failure": failure,
        "failure_is_named": failure is not None,
        "failure_kind": failure_kind if failure else None,
    }


def _add_to_scaler(manifest: Json, tensors: dict[str, Tensor]) -> None:
    """Find the ways of wear from the stored histories. Against those, a wild reading is set aside, as it always was."""
    values, offsets, failed = (tensors[f"library/{name}"].numpy() for name in ("values", "offsets", "failed"))
    wear = find_wear(values, offsets, failed)
    wild_limits = torch.tensor(cleaning.wild_limits(tensors["scaler/limits"].numpy()))
    manifest["scaler"]["attributes"] = {"numbers": {}, "categories": {}}
    tensors["scaler/wear"] = torch.tensor(wear)
    tensors["scaler/credible"] = wild_limits.where(
        torch.tensor(runs_against_wear(wear)), torch.tensor(cleaning.SIGN_OF_SIDE * torch.inf)
    )
    tensors["scaler/softening"] = torch.empty(0)


def _add_to_ensemble(manifest: Json) -> None:
    manifest["recipe"] |= {"summaries": False, "betas": USUAL_BETAS, "matching": "full"}
    manifest |= {"tuned_points": [], "window_forests": [], "neighborhoods": []}
    manifest["matched_sensors"] = list(range(len(manifest["scaler"]["sensors"])))
    for member in manifest["members"]:
        member["summaries"] = False
    manifest["target"]["head_start"] = _HEAD_START_OF_1 * manifest["scaler"]["life"]
    manifest["blend"] = [1.0, 0, 0, 0, 0]
    if manifest["recipe"]["trees"]:
        manifest["forest"] = {}
        manifest["blend"] = [0.5, 0.5, 0, 0, 0]
