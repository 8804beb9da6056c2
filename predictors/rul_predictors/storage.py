"""A model on disk: a folder with `model.json` and one safetensors file, under one checksum. Loading runs no code.

`model.json`, the *manifest*, holds the settings and all else that is not an array. The safetensors file holds each
array as "part/name". The parts are "scaler", "calibration", "late_calibration", "library" (the training histories),
"forest", "attention", and "0", "1" and so on for the networks.
"""

import hashlib
import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from rul_predictors.ensemble.prediction import Ensemble, Member
from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import FLAG, THRESHOLD, Schema
from rul_predictors.intervals import Calibration
from rul_predictors.members.forest import Forest
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.target import Target
from rul_predictors.model import Model, TrainingHistories
from rul_predictors.settings import Architecture, DualAttentionSize, HybridSize, InputSettings, NetworkFactory, Recipe
from rul_predictors.signals.attributes import AttributeCoding
from rul_predictors.signals.conditions import Conditions
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.windows import input_shape
from rul_predictors.similarity.attention import SensorAttention
from rul_predictors.support.files import check_folder, write_atomically

FORMAT_VERSION = 2
_MANIFEST = "model.json"
_HASH_DIGITS = 12  # In the name of the weights file.
_SIZES = {"HybridSize": HybridSize, "DualAttentionSize": DualAttentionSize}

Json: TypeAlias = dict[str, Any]


def save_model(model: Model, folder: Path, overwrite: bool) -> None:
    """Write a model. If the folder holds an older one, a crash at any moment leaves one of the two whole.

    Args:
        model: The model.
        folder: Where to write it.
        overwrite: Whether the folder may already hold something.

    Raises:
        InputError: If the folder is taken, or cannot be made.
    """
    check_folder(folder, overwrite)
    manifest, tensors = _take_apart(model)
    weights = safetensors.torch.save(tensors)
    weights_path = folder / f"weights-{hashlib.sha256(weights).hexdigest()[:_HASH_DIGITS]}.safetensors"
    manifest["weights"] = weights_path.name
    manifest["checksum"] = _checksum(manifest, weights)

    # The weights go first, under a name of their own. Replacing the manifest then switches models in one step.
    write_atomically(weights_path, weights)
    write_atomically(folder / _MANIFEST, json.dumps(manifest, indent=1))
    any_hash = "[0-9a-f]" * _HASH_DIGITS
    for path in list(folder.glob(f"weights-{any_hash}.safetensors")):
        if path != weights_path:
            path.unlink()


def load_model(folder: Path, device: torch.device, factory: NetworkFactory | None) -> Model:
    """Read a model.

    Args:
        folder: What `save_model` wrote.
        device: Where to put the networks.
        factory: For a model with a user's own network, the factory that it was fitted with.

    Returns:
        The model.

    Raises:
        InputError: If the folder is not a model, is damaged, is from a newer release, or needs a factory.
    """
    manifest_path = folder / _MANIFEST
    if not manifest_path.is_file():
        raise InputError(f"{folder} is not a model: there is no {manifest_path}")
    try:
        manifest = json.loads(manifest_path.read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has model format version {manifest['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads; upgrade rul-env"
            )
        weights_name = Path(manifest["weights"]).name  # A manifest must not point outside its folder.
        weights = (folder / weights_name).read_bytes()
        if manifest.pop("checksum") != _checksum(manifest, weights):
            raise ValueError(f"{_MANIFEST} and {weights_name} do not match their checksum")
        recipe = _read_recipe(manifest, factory, folder)
        tensors = safetensors.torch.load(weights)
        if manifest["format_version"] == 1:
            _upgrade_from_1(manifest, tensors)
        return _put_together(manifest, tensors, recipe, device)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"the model in {folder} is damaged ({type(error).__name__}: {error})") from None


def _checksum(manifest: Json, weights: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + weights).hexdigest()


def _upgrade_from_1(manifest: Json, tensors: dict[str, Tensor]) -> None:
    """Fill in what version 1 did not store. It had no attributes or events, and each machine had one life."""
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
    scaler["attributes"] = {}
    n_units = len(manifest["library"]["units"])
    tensors["library/groups"] = torch.arange(n_units)
    tensors["library/unlogged"] = torch.zeros(n_units, dtype=torch.float64)


def _take_apart(model: Model) -> tuple[Json, dict[str, Tensor]]:
    """Return a model's manifest and its tensors."""
    ensemble = model.ensemble
    recipe = {field.name: getattr(model.recipe, field.name) for field in fields(Recipe)}
    architecture = recipe.pop("architecture")
    manifest: Json = {
        "format_version": FORMAT_VERSION,
        "window": model.window,
        "n_neighbors": model.n_neighbors,
        "rul_cap": model.rul_cap,
        "level": model.level,
        "seed": model.seed,
        "validation": {name: value for name, value in model.validation.items() if np.isfinite(value)},
        "schema": asdict(model.schema),
        "recipe": recipe,
        "architecture": None if callable(architecture) else [type(architecture).__name__, asdict(architecture)],
        "members": [
            {"window": member.window, "baseline": member.baseline, "fold": member.held_out_fold}
            for member in ensemble.members
        ],
        "target": asdict(ensemble.target),
    }
    tensors = {}

    dataclasses = {
        "scaler": asdict(model.scaler),
        "calibration": asdict(model.calibration),
        "late_calibration": asdict(model.late_calibration),
        "library": asdict(model.histories),
    }
    for part, values in dataclasses.items():
        manifest[part] = {}
        for name, value in values.items():
            if isinstance(value, np.ndarray):
                tensors[f"{part}/{name}"] = torch.tensor(value)
            else:
                manifest[part][name] = value
    if ensemble.forest is not None:
        for name, array in vars(ensemble.forest).items():
            tensors[f"forest/{name}"] = torch.tensor(array)

    modules: dict[str, nn.Module] = {str(n): member.network for n, member in enumerate(ensemble.members)}
    if model.attention is not None:
        modules["attention"] = model.attention
    for part, module in modules.items():
        for name, weight in module.state_dict().items():
            tensors[f"{part}/{name}"] = weight

    # safetensors takes only contiguous tensors that share no memory.
    return manifest, {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}


def _read_recipe(manifest: Json, factory: NetworkFactory | None, folder: Path) -> Recipe:
    architecture: Architecture
    if manifest["architecture"] is not None:
        class_name, sizes = manifest["architecture"]
        architecture = _SIZES[class_name](**_lists_to_tuples(sizes))
    elif factory is not None:
        architecture = factory
    else:
        raise InputError(f"{folder} holds a network of your own; pass its factory to load(network=...)")
    return Recipe(architecture, **_lists_to_tuples(manifest["recipe"]))


def _lists_to_tuples(settings: Json) -> Json:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}


def _tensors_of(part: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    prefix = f"{part}/"
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _put_together(manifest: Json, tensors: dict[str, Tensor], recipe: Recipe, device: torch.device) -> Model:
    def fields_of(part: str) -> Json:
        arrays = {name: tensor.numpy() for name, tensor in _tensors_of(part, tensors).items()}
        return manifest.get(part, {}) | arrays

    scaler_fields = fields_of("scaler")
    scaler_fields["conditions"] = Conditions(**scaler_fields["conditions"])
    scaler_fields["attributes"] = AttributeCoding(**scaler_fields["attributes"])
    scaler = Scaler(**scaler_fields)
    n_sensors = len(scaler.sensors)

    input_settings = recipe.settings_for(InputSettings)
    members = []
    for n, entry in enumerate(manifest["members"]):
        own_settings = replace(input_settings, baseline=entry["baseline"])
        shape = input_shape(own_settings, n_sensors, entry["window"], scaler.attributes.width)
        network = build_network(recipe.architecture, shape, seed=0)
        network.load_state_dict(_tensors_of(str(n), tensors))
        network.to(device)
        members.append(Member(network, window=entry["window"], baseline=entry["baseline"], held_out_fold=entry["fold"]))
    ensemble = Ensemble(
        members=members,
        forest=Forest(**fields_of("forest")) if recipe.trees else None,
        input_settings=input_settings,
        target=Target(**manifest["target"]),
    )

    attention = None
    if attention_weights := _tensors_of("attention", tensors):
        attention = SensorAttention(n_sensors).requires_grad_(False).to(device)
        attention.load_state_dict(attention_weights)

    return Model(
        recipe=recipe,
        window=manifest["window"],
        n_neighbors=manifest["n_neighbors"],
        rul_cap=manifest["rul_cap"],
        level=manifest["level"],
        seed=manifest["seed"],
        device=device,
        schema=Schema(**_lists_to_tuples(manifest["schema"])),
        scaler=scaler,
        attention=attention,
        ensemble=ensemble,
        calibration=Calibration(**fields_of("calibration")),
        late_calibration=Calibration(**fields_of("late_calibration")),
        histories=TrainingHistories(**fields_of("library")),
        validation=manifest["validation"],
    )
