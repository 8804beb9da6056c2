"""A fitted model, and its form on disk: a folder with `model.json` and one safetensors file."""

import hashlib
import json
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from rul_predictors.data.conditions import Conditions
from rul_predictors.data.scaling import Scaler
from rul_predictors.data.windows import Series, input_shape
from rul_predictors.ensemble import Ensemble, Member
from rul_predictors.errors import InputError
from rul_predictors.files import check_writable, write_atomically
from rul_predictors.forest import Forest
from rul_predictors.intervals import Calibration
from rul_predictors.networks.build import build_network
from rul_predictors.settings import DualAttentionSize, HybridSize, NetworkFactory, Recipe
from rul_predictors.similarity.attention import SensorAttention
from rul_predictors.target import Target

FORMAT_VERSION = 1
MANIFEST = "model.json"
_SIZES = {kind.__name__: kind for kind in (HybridSize, DualAttentionSize)}


@dataclass(frozen=True)
class Library:
    """The scaled training histories, in which explanations find similar segments."""

    units: list[str]
    offsets: np.ndarray
    failed: np.ndarray
    time: np.ndarray
    ages: np.ndarray
    values: np.ndarray

    def series(self, life: float, device: torch.device) -> Series:
        return Series.from_arrays(self.values, self.ages, self.offsets, life, device)


@dataclass(frozen=True)
class Model:
    ensemble: Ensemble
    scaler: Scaler
    attention: SensorAttention | None
    calibration: Calibration
    late_calibration: Calibration  # for units whose logs begin in mid-life
    library: Library
    window: int
    n_neighbors: int
    rul_cap: float | None
    level: float
    seed: int
    validation: dict[str, float]
    reading: dict[str, str]  # how the training table was read

    @property
    def recipe(self) -> Recipe:
        return self.ensemble.recipe


_PLAIN = ("window", "n_neighbors", "rul_cap", "level", "seed", "validation", "reading")
_PARTS = {"scaler": Scaler, "calibration": Calibration, "late_calibration": Calibration, "library": Library}


def _checksum(manifest: dict[str, Any], weights: bytes) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode() + weights).hexdigest()


def save_model(model: Model, folder: Path, overwrite: bool) -> None:
    """The weights go first, under a name of their own, so replacing the manifest switches models in one step."""
    check_writable(folder, overwrite)
    architecture: Any = model.recipe.architecture
    manifest: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        **{name: getattr(model, name) for name in _PLAIN},
        "validation": {name: value for name, value in model.validation.items() if np.isfinite(value)},
        "recipe": {f.name: getattr(model.recipe, f.name) for f in fields(Recipe) if f.name != "architecture"},
        "architecture": None if callable(architecture) else [type(architecture).__name__, asdict(architecture)],
        "members": [{"window": m.window, "baseline": m.baseline, "fold": m.fold} for m in model.ensemble.members],
        "target": asdict(model.ensemble.target),
    }
    forest = vars(model.ensemble.forest) if model.ensemble.forest else {}
    tensors = {f"forest/{name}": torch.tensor(array) for name, array in forest.items()}
    for part in _PARTS:
        values = asdict(getattr(model, part))
        manifest[part] = {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}
        tensors |= {f"{part}/{name}": torch.tensor(values[name]) for name in values.keys() - manifest[part].keys()}
    modules = {"attention": model.attention, **{str(n): m.network for n, m in enumerate(model.ensemble.members)}}
    for part, module in modules.items():
        tensors |= {f"{part}/{name}": value for name, value in (module.state_dict() if module else {}).items()}
    weights = safetensors.torch.save({name: value.cpu().contiguous().clone() for name, value in tensors.items()})
    manifest["weights"] = f"weights-{hashlib.sha256(weights).hexdigest()[:12]}.safetensors"
    write_atomically(folder / manifest["weights"], weights)
    write_atomically(folder / MANIFEST, json.dumps(manifest | {"checksum": _checksum(manifest, weights)}, indent=1))
    for old in set(folder.glob(f"weights-{'[0-9a-f]' * 12}.safetensors")) - {folder / manifest["weights"]}:
        old.unlink()


def load_model(folder: Path, device: torch.device, factory: NetworkFactory | None) -> Model:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not a model: there is no {folder / MANIFEST}")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{folder} has model format version {manifest['format_version']}, newer than the "
                f"{FORMAT_VERSION} that this release reads; upgrade rul-env"
            )
        weights = (folder / Path(manifest["weights"]).name).read_bytes()
        if manifest.pop("checksum") != _checksum(manifest, weights):
            raise ValueError(f"{MANIFEST} and {manifest['weights']} do not match their checksum")
        if manifest["architecture"] is None and factory is None:
            raise InputError(f"{folder} holds a network of your own; pass its factory to load(network=...)")
        return _assemble(manifest, safetensors.torch.load(weights), device, factory)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RuntimeError, FileNotFoundError) as error:
        raise InputError(f"the model in {folder} is damaged ({type(error).__name__}: {error})") from None


def _assemble(manifest: dict[str, Any], tensors: dict[str, torch.Tensor], device: torch.device, factory: Any) -> Model:
    def under(part: str) -> dict[str, torch.Tensor]:
        return {name.removeprefix(f"{part}/"): value for name, value in tensors.items() if name.startswith(f"{part}/")}

    def arrays(part: str) -> dict[str, np.ndarray]:
        return {name: value.numpy() for name, value in under(part).items()}

    def with_tuples(settings: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}

    parts = {part: kind(**manifest[part], **arrays(part)) for part, kind in _PARTS.items()}
    parts["scaler"] = replace(parts["scaler"], conditions=Conditions(**manifest["scaler"]["conditions"]))
    if manifest["architecture"]:
        kind, size = manifest["architecture"]
        factory = _SIZES[kind](**with_tuples(size))
    recipe, sensors = Recipe(factory, **with_tuples(manifest["recipe"])), len(parts["scaler"].sensors)
    members, attention = [], None
    for n, member in enumerate(manifest["members"]):
        shape = input_shape(replace(recipe, baseline=member["baseline"]), sensors, member["window"])
        network = build_network(recipe, *shape, seed=0)
        network.load_state_dict(under(str(n)))
        members.append(Member(network.to(device), **member))
    if under("attention"):
        attention = SensorAttention(sensors).requires_grad_(False).to(device)
        attention.load_state_dict(under("attention"))
    forest = Forest(**arrays("forest")) if recipe.trees else None
    return Model(
        Ensemble(members, forest, recipe, Target(**manifest["target"])),
        attention=attention,
        **parts,
        **{name: manifest[name] for name in _PLAIN},
    )
