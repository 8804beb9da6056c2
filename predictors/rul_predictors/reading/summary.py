"""What `rul inspect` tells about a fleet."""

from typing import Any

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.lattice import default_point
from rul_predictors.signals.conditions import Conditions


def summarise(fleet: Fleet) -> dict[str, Any]:
    """Describe a fleet as it was read.

    Args:
        fleet: The fleet.

    Returns:
        What `rul inspect --json` prints. `units` counts lives. `sampling_step`, `median_life` and `rul_cap` are in
        the fleet's unit of time, and `default_window` is in sampling steps.
    """
    sensors, learnable = fleet.table[list(fleet.sensors)], bool(fleet.failed.any() and fleet.sensors)
    window, n_neighbors = default_point(fleet) if learnable else (None, None)
    return {
        "name": fleet.name,
        "machines": len(set(fleet.machines)),
        "units": len(fleet),
        "failed_units": int(fleet.failed.sum()),
        "replaced_units": int(fleet.replaced.sum()),
        "running_units": int(fleet.running.sum()),
        "rows": len(fleet.time),
        "dropped_rows": fleet.reading.dropped,
        "unit_column": _columns_of("unit", fleet),
        "time_column": _columns_of("time", fleet),
        "time_unit": fleet.time_unit,
        "sampling_step": fleet.step,
        "median_life": (fleet.life - 1) * fleet.step if learnable else None,
        "sensors": list(fleet.sensors),
        "settings": list(fleet.settings),
        "attributes": list(fleet.attributes),
        "operating_conditions": len(Conditions.fit(fleet, sensors).combinations) if fleet.sensors else None,
        "missing_values": int(sensors.isna().to_numpy().sum()),
        "rul_cap": fleet.rul_cap,
        "default_window": window,
        "default_n_neighbors": n_neighbors,
        "columns": {name: role._asdict() for name, role in fleet.roles.items()},
        "notes": list(fleet.reading.notes),
    }


def _columns_of(role: str, fleet: Fleet) -> str | None:
    columns = getattr(fleet.schema, role) or [name for name in fleet.roles if fleet.roles[name].role == role]
    return ", ".join(columns) or None
