"""Seeded, simulated fleets, for trying things out without a download. They describe no real machine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.fleets.fleet import Fleet
from rul_predictors.fleets.schema import Role

_MIN_LIFE = 8  # cycles
_RESTING_LEVEL = 60  # Real sensors seldom read near 0, so these do not either.


def simulate_fleet(
    units: int = 80,
    *,
    seed: int = 0,
    life: float = 200,
    life_spread: float = 0.25,
    sensors: int = 8,
    useless_sensors: int = 3,
    conditions: int = 3,
    fault_modes: int = 2,
    noise: float = 0.5,
    curvature: float = 4.0,
) -> Fleet:
    """Simulate units that run to failure.

    Each unit starts with some wear, which grows exponentially until it reaches 1. Its fault mode decides which sensors
    show the wear, and how strongly. Every cycle runs in a random operating condition, which shifts all the sensors.

    Args:
        units: The number of units, named "1", "2" and so on.
        seed: Picks the fleet.
        life: The typical life, in cycles.
        life_spread: The standard deviation of the logarithm of life.
        sensors: The sensors that may show wear, named `sensor1` and so on.
        useless_sensors: Further sensors that never do, named `noise1` and so on.
        conditions: The operating conditions. The column `setting` tells them apart.
        fault_modes: The ways in which a unit can wear out.
        noise: The standard deviation of a reading. On this scale, full wear moves a sensor by 1 to 4.
        curvature: How late the wear comes. Near 0 it grows evenly.

    Returns:
        A fleet with one row for each cycle, in which every unit has failed.

    Example:
        >>> fleet = simulate_fleet(5, life=100, sensors=2, useless_sensors=1)
        >>> fleet.sensors
        ('sensor1', 'sensor2', 'noise1')
        >>> list(fleet.to_frame())
        ['unit', 'time', 'setting', 'sensor1', 'sensor2', 'noise1']
    """
    rng = np.random.default_rng(seed)
    names = [f"sensor{n + 1}" for n in range(sensors)]
    names += [f"noise{n + 1}" for n in range(useless_sensors)]

    # What the whole fleet shares.
    fault_effects = _fault_effects(rng, fault_modes, sensors, useless_sensors)
    condition_shifts = rng.normal(0, 6, (conditions, len(names)))
    condition_gains = rng.uniform(0.8, 1.25, (conditions, len(names)))
    sensor_scales = 10 ** rng.uniform(-1, 2, len(names))
    fault_curvatures = curvature * rng.uniform(0.7, 1.3, fault_modes)

    # What differs from unit to unit. One that starts more worn lives shorter.
    fault_mode = rng.integers(fault_modes, size=units)
    initial_wear = rng.uniform(0, 0.15, units)
    exact_lives = life * np.exp(rng.normal(0, life_spread, units)) * (1.075 - initial_wear)
    lives = np.maximum(_MIN_LIFE, exact_lives).round().astype(int)
    curvatures = fault_curvatures[fault_mode] * rng.uniform(0.85, 1.15, units)

    # What differs from row to row.
    unit = np.repeat(np.arange(units), lives)
    cycle = np.concatenate([np.arange(1.0, length + 1) for length in lives])
    growth = np.expm1(curvatures[unit] * cycle / lives[unit])
    growth_at_failure = np.expm1(curvatures[unit])
    wear = initial_wear[unit] + (1 - initial_wear[unit]) * growth / growth_at_failure
    condition = rng.integers(conditions, size=len(unit))

    # What the sensors read.
    unit_biases = rng.normal(0, 0.15, (units, len(names)))
    signal = wear[:, None] * fault_effects[fault_mode[unit]] + unit_biases[unit]
    signal += rng.normal(0, noise, signal.shape)
    readings = _RESTING_LEVEL + condition_shifts[condition] + condition_gains[condition] * signal
    table = pd.DataFrame(readings * sensor_scales, columns=names)
    table = table.assign(setting=10 * condition + rng.normal(0, 0.05, len(unit)))

    roles = {"unit": Role("unit"), "cycle": Role("time"), "setting": Role("setting")}
    roles |= {name: Role("sensor") for name in names}
    return Fleet(
        units=tuple(str(n + 1) for n in range(units)),
        offsets=np.concatenate([[0], np.cumsum(lives)]),
        time=cycle,
        table=table,
        sensors=tuple(names),
        settings=("setting",),
        failed=np.ones(units, bool),
        name="simulated fleet",
        roles=roles,
    )


def _fault_effects(rng: np.random.Generator, fault_modes: int, sensors: int, useless_sensors: int) -> np.ndarray:
    """Draw how far full wear moves each sensor in each fault mode. Shape (fault modes, all sensors)."""
    shape = fault_modes, sensors + useless_sensors
    direction = rng.choice([-1, 1], shape)
    size = rng.uniform(1, 4, shape)
    shows_wear = rng.random(shape) < 0.7
    shows_wear[:, 0] = True  # Every fault must show somewhere.
    shows_wear[:, sensors:] = False
    return direction * size * shows_wear


def default_fleet() -> Fleet:
    """Simulate the fleet that is used when no data is given.

    Its sensors are clean enough, and its cap near enough, that a window can be too long as well as too short.

    Returns:
        80 units that live about 200 cycles, with remaining life capped at 80.
    """
    return replace(simulate_fleet(noise=0.08), rul_cap=80.0)


def varied_fleet(seed: int) -> Fleet:
    """Simulate a fleet whose size, lives, sensors, noise, wear and cap on remaining life are themselves random.

    Noisy sensors and a far horizon call for long windows, and clean ones with a near horizon for short windows.

    Args:
        seed: Picks the kind of fleet, and its units.

    Returns:
        A fleet of 30 to 119 units, with a typical life of 100 to 500 cycles.
    """
    rng = np.random.default_rng([seed, 1])

    def log_uniform(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    life = log_uniform(100, 500)
    fleet = simulate_fleet(
        units=int(rng.integers(30, 120)),
        seed=seed,
        life=life,
        life_spread=rng.uniform(0.12, 0.45),
        sensors=int(rng.integers(2, 13)),
        useless_sensors=int(rng.integers(4)),
        conditions=int(rng.integers(1, 4)),
        fault_modes=int(rng.integers(1, 4)),
        noise=log_uniform(0.005, 1),
        curvature=rng.uniform(1, 10),
    )
    has_cap = rng.random() < 0.85
    cap = float(round(life * log_uniform(0.06, 0.6))) if has_cap else None
    return replace(fleet, name=f"simulated fleet {seed}", rul_cap=cap)
