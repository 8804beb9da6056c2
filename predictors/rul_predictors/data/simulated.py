"""A seeded, simulated fleet, for trying things out without a download. It describes no real machine."""

from dataclasses import replace

import numpy as np
import pandas as pd

from rul_predictors.data.fleet import Fleet, Role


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
    """Units that run to failure.

    Each starts with some wear, which grows exponentially (faster with `curvature`) until it reaches 1. Its
    fault mode decides which sensors show that, and how. Every cycle runs in a random operating condition that
    shifts all the sensors. The `useless_sensors`, named `noise1` ..., carry nothing else.
    """
    rng, width = np.random.default_rng(seed), sensors + useless_sensors
    signatures = rng.choice([-1, 1], (fault_modes, width)) * rng.uniform(1, 4, (fault_modes, width))
    signatures *= (rng.random((fault_modes, width)) < 0.7) | (np.arange(width) == 0)
    signatures[:, sensors:] = 0
    shifts, gains = rng.normal(0, 6, (conditions, width)), rng.uniform(0.8, 1.25, (conditions, width))
    scales, bends = 10 ** rng.uniform(-1, 2, width), curvature * rng.uniform(0.7, 1.3, fault_modes)
    mode, initial = rng.integers(fault_modes, size=units), rng.uniform(0, 0.15, units)
    lives = np.maximum(8, life * np.exp(rng.normal(0, life_spread, units)) * (1.075 - initial)).round().astype(int)
    unit = np.repeat(np.arange(units), lives)
    cycle = np.concatenate([np.arange(1.0, n + 1) for n in lives])
    bend = (bends[mode] * rng.uniform(0.85, 1.15, units))[unit]
    wear = initial[unit] + (1 - initial[unit]) * np.expm1(bend * cycle / lives[unit]) / np.expm1(bend)
    condition = rng.integers(conditions, size=len(unit))
    health = wear[:, None] * signatures[mode[unit]] + rng.normal(0, 0.15, (units, width))[unit]
    readings = (60 + shifts[condition] + gains[condition] * (health + rng.normal(0, noise, health.shape))) * scales
    names = [f"sensor{n + 1}" for n in range(sensors)] + [f"noise{n + 1}" for n in range(useless_sensors)]
    table = pd.DataFrame(readings, columns=names).assign(setting=10 * condition + rng.normal(0, 0.05, len(unit)))
    return Fleet(
        units=tuple(str(n + 1) for n in range(units)),
        offsets=np.concatenate([[0], np.cumsum(lives)]),
        time=cycle,
        table=table,
        sensors=tuple(names),
        settings=("setting",),
        failed=np.ones(units, bool),
        name="simulated fleet",
        roles={"unit": Role("unit"), "cycle": Role("time"), "setting": Role("setting")}
        | dict.fromkeys(names, Role("sensor")),
    )


def varied_fleet(seed: int) -> Fleet:
    """A simulated fleet whose size, lives, sensors, noise, wear and RUL cap are themselves drawn from the seed."""
    rng = np.random.default_rng([seed, 1])
    life = float(np.exp(rng.uniform(np.log(100), np.log(500))))
    fleet = simulate_fleet(
        int(rng.integers(30, 120)),
        seed=seed,
        life=life,
        life_spread=rng.uniform(0.12, 0.45),
        sensors=int(rng.integers(2, 13)),
        useless_sensors=int(rng.integers(4)),
        conditions=int(rng.integers(1, 4)),
        fault_modes=int(rng.integers(1, 4)),
        noise=float(np.exp(rng.uniform(np.log(0.05), np.log(1.5)))),
        curvature=rng.uniform(1, 6),
    )
    cap = float(round(life * rng.uniform(0.5, 0.7))) if rng.random() < 0.5 else None
    return replace(fleet, name=f"simulated fleet {seed}", rul_cap=cap)
