"""A model on disk: a folder with `model.json` and one safetensors file, under one checksum. Loading runs no code.

`model.json`, the *manifest*, holds the settings and all else that is not an array. The safetensors file has each
array under the path of its field, such as "life/reserve/forest/roots". The networks' weights are under "0", "1" etc.
"""

from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_type_hints

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from rul_predictors.distribution.fixed_intervals import StoredIntervals
from rul_predictors.ensemble.blending import KINDS
from rul_predictors.ensemble.held_out import HeldOut
from rul_predictors.ensemble.life import LifeModel
from rul_predictors.ensemble.prediction import Ensemble, Member
from rul_predictors.errors import InputError
from rul_predictors.fleets.schema import Schema
from rul_predictors.members.forest import Forest
from rul_predictors.members.hazard import Hazard
from rul_predictors.members.networks.build import build_network
from rul_predictors.members.personalisation import Neighborhood
from rul_predictors.members.process import Process
from rul_predictors.members.target import Target
from rul_predictors.members.window_forest import WindowForest
from rul_predictors.migrations import upgrade_from_1
from rul_predictors.model import Model, TrainingHistories
from rul_predictors.settings import Architecture, DualAttentionSize, HybridSize, InputSettings, NetworkFactory, Recipe
from rul_predictors.signals.faults import LogNorms
from rul_predictors.signals.scaled import KnownUnits
from rul_predictors.signals.scaling import Scaler
from rul_predictors.signals.summaries import SummaryScaling
from rul_predictors.signals.windows import input_shape
from rul_predictors.similarity.attention import SensorAttention
from rul_predictors.similarity.matching import Matcher
from rul_predictors.support.devices import CPU
from rul_predictors.support.memory import is_out_of_memory
from rul_predictors.support.model_folder import Json, read_model_files, write_model_files

FORMAT_VERSION = 2
_SIZES = {"HybridSize": HybridSize, "DualAttentionSize": DualAttentionSize}

# What files that are not as we wrote them can raise.
_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, SafetensorError)


def save_model(model: Model, folder: Path, overwrite: bool) -> None:
    """Write a model. If the folder holds an older one, a crash at any moment leaves one of the two whole.

    Args:
        model: The model.
        folder: Where to write it.
        overwrite: Whether the folder may already hold something.

    Raises:
        InputError: If the folder is taken, or cannot be made.
    """
    manifest, tensors = _take_apart(model)
    write_model_files(folder, manifest, safetensors.torch.save(tensors), overwrite)


def load_model(folder: Path, factory: NetworkFactory | None) -> Model:
    """Read a model onto the CPU. `Model.to` moves it, so trouble with a GPU is never taken for damage.

    Args:
        folder: What `save_model` wrote.
        factory: For a model with a user's own network, the factory that it was fitted with.

    Returns:
        The model.

    Raises:
        InputError: If the folder is not a model, is damaged, is from a newer release, or needs a factory.
    """
    try:
        manifest, weights = read_model_files(folder, FORMAT_VERSION)
        tensors = safetensors.torch.load(weights)
        if manifest["format_version"] == 1:
            upgrade_from_1(manifest, tensors)
        return _put_together(manifest, tensors, _read_recipe(manifest, factory, folder))
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        if is_out_of_memory(error):
            raise
        reason = " ".join(str(error).split())
        raise InputError(f"the model in {folder} is damaged ({type(error).__name__}: {reason})") from None


def _take_apart(model: Model) -> tuple[Json, dict[str, Tensor]]:
    """Return a model's manifest and its tensors."""
    ensemble = model.ensemble
    recipe = {field.name: getattr(model.recipe, field.name) for field in fields(Recipe)}
    architecture = recipe.pop("architecture")
    manifest: Json = {
        "format_version": FORMAT_VERSION,
        "window": model.point[0],
        "n_neighbors": model.point[1],
        "tuned_points": model.tuned_points,
        "rul_cap": model.rul_cap,
        "level": model.level,
        "seed": model.seed,
        "validation": {name: value for name, value in model.validation.items() if np.isfinite(value)},
        "schema": asdict(model.schema),
        "recipe": recipe,
        "architecture": None if callable(architecture) else [type(architecture).__name__, asdict(architecture)],
        "members": [
            {"window": own.window, "baseline": own.baseline, "summaries": own.summaries, "fold": own.held_out_fold}
            for own in ensemble.members
        ],
        "blend": ensemble.blend.tolist(),
        "matched_sensors": ensemble.matcher.sensors.tolist(),
    }
    parts = {
        "scaler": model.scaler,
        "norms": model.norms,
        "target": ensemble.target,
        "forest": ensemble.forest,
        "process": ensemble.process,
        "hazard": ensemble.hazard,
        "summary_scaling": ensemble.summary_scaling,
        "life" if isinstance(model.life, LifeModel) else "intervals": model.life,
        "library": model.histories,
        "out_of_fold": model.out_of_fold,
    }
    tensors: dict[str, Tensor] = {}
    for name, part in parts.items():
        if part is not None:
            manifest[name] = _pack(part, name, tensors)
    lists: dict[str, list[Any]] = {"window_forests": ensemble.window_forests, "neighborhoods": ensemble.neighborhoods}
    for name, items in lists.items():
        manifest[name] = [_pack(item, f"{name}/{n}", tensors) for n, item in enumerate(items)]

    modules: dict[str, nn.Module] = {str(n): member.network for n, member in enumerate(ensemble.members)}
    if ensemble.matcher.attention is not None:
        modules["attention"] = ensemble.matcher.attention
    for owner, module in modules.items():
        for name, weight in module.state_dict().items():
            tensors[f"{owner}/{name}"] = weight

    # safetensors takes only contiguous tensors that share no memory.
    return manifest, {name: tensor.cpu().contiguous().clone() for name, tensor in tensors.items()}


def _pack(part: Any, path: str, tensors: dict[str, Tensor]) -> Json:
    """Return a dataclass's plain fields, and those of the dataclasses within it. Its arrays are added to `tensors`."""
    plain = {}
    for field in fields(part):
        value = getattr(part, field.name)
        if isinstance(value, np.ndarray):
            tensors[f"{path}/{field.name}"] = torch.tensor(value)
        elif is_dataclass(value):
            plain[field.name] = _pack(value, f"{path}/{field.name}", tensors)
        else:
            plain[field.name] = value
    return plain


def _unpack[Part](kind: type[Part], plain: Json, path: str, tensors: dict[str, Tensor]) -> Part:
    """Undo `_pack`. Only our own type annotations say which classes are made, never the file."""
    values: Json = {}
    for name, field_type in get_type_hints(kind).items():
        if field_type is np.ndarray:
            values[name] = tensors[f"{path}/{name}"].numpy()
        elif isinstance(field_type, type) and is_dataclass(field_type):
            values[name] = _unpack(field_type, plain[name], f"{path}/{name}", tensors)
        else:
            values[name] = plain[name]
    return kind(**values)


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


def _put_together(manifest: Json, tensors: dict[str, Tensor], recipe: Recipe) -> Model:
    def part[Part](kind: type[Part], name: str) -> Part:
        return _unpack(kind, manifest[name], name, tensors)

    def optional_part[Part](kind: type[Part], name: str) -> Part | None:
        return part(kind, name) if name in manifest else None

    def parts[Part](kind: type[Part], name: str) -> list[Part]:
        return [_unpack(kind, plain, f"{name}/{n}", tensors) for n, plain in enumerate(manifest[name])]

    scaler = part(Scaler, "scaler")
    n_sensors = len(scaler.sensors)
    summary_scaling = optional_part(SummaryScaling, "summary_scaling")
    n_summaries = 0 if summary_scaling is None else len(summary_scaling.mean)

    input_settings = recipe.settings_for(InputSettings)
    members = []
    for n, entry in enumerate(manifest["members"]):
        own_settings = replace(input_settings, baseline=entry["baseline"])
        further_context = scaler.attributes.width + (n_summaries if entry["summaries"] else 0)
        shape = input_shape(own_settings, n_sensors, entry["window"], further_context)
        network = build_network(recipe.architecture, shape, seed=0)
        network.load_state_dict(_tensors_of(str(n), tensors))
        member = Member(
            network=network,
            window=entry["window"],
            baseline=entry["baseline"],
            summaries=entry["summaries"],
            held_out_fold=entry["fold"],
        )
        members.append(member)

    attention = None
    if attention_weights := _tensors_of("attention", tensors):
        attention = SensorAttention(n_sensors).requires_grad_(False)
        attention.load_state_dict(attention_weights)

    blend, matched_sensors = np.array(manifest["blend"], float), np.array(manifest["matched_sensors"], int)
    if blend.shape != (len(KINDS),) or matched_sensors.ndim != 1 or not 0 < len(matched_sensors) <= n_sensors:
        raise ValueError("its blend or its matched sensors have the wrong size")
    histories = part(TrainingHistories, "library")
    ensemble = Ensemble(
        members=members,
        forest=optional_part(Forest, "forest"),
        process=optional_part(Process, "process"),
        hazard=optional_part(Hazard, "hazard"),
        window_forests=parts(WindowForest, "window_forests"),
        neighborhoods=parts(Neighborhood, "neighborhoods"),
        blend=blend,
        summary_scaling=summary_scaling,
        matcher=Matcher(input_settings, attention, matched_sensors, brief=bool(manifest["neighborhoods"])),
        known=KnownUnits(histories.values, histories.offsets, histories.groups),
        target=part(Target, "target"),
        cap=scaler.cap_in_steps(manifest["rul_cap"]),
    )

    return Model(
        recipe=recipe,
        point=(manifest["window"], manifest["n_neighbors"]),
        tuned_points=tuple((window, n_neighbors) for window, n_neighbors in manifest["tuned_points"]),
        rul_cap=manifest["rul_cap"],
        level=manifest["level"],
        seed=manifest["seed"],
        device=CPU,
        schema=Schema(**_lists_to_tuples(manifest["schema"])),
        scaler=scaler,
        norms=part(LogNorms, "norms"),
        ensemble=ensemble,
        life=optional_part(LifeModel, "life") or part(StoredIntervals, "intervals"),
        histories=histories,
        validation=manifest["validation"],
        out_of_fold=optional_part(HeldOut, "out_of_fold"),
    )
