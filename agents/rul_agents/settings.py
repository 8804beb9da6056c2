"""Each algorithm's settings for this env, in rl-zoo3's terms. Loads no torch."""

from typing import Any

from rul_predictors.errors import InputError

OFF_POLICY: dict[str, Any] = {
    "n_timesteps": 600,
    "gamma": 0.7,
    "learning_rate": 2e-3,
    "learning_starts": 100,
    "buffer_size": 100_000,
    "batch_size": 128,
    "tau": 0.05,
    "gradient_steps": 4,
    "policy_kwargs": {"net_arch": [64, 64]},
}
ON_POLICY: dict[str, Any] = {"n_timesteps": 30_000, "gamma": 0.7, "gae_lambda": 0.8, "n_steps": 200}

ALGORITHMS: dict[str, dict[str, Any]] = {
    "ddpg": OFF_POLICY | {"noise_std": 0.4},
    "td3": OFF_POLICY | {"noise_std": 0.4, "target_policy_noise": 0.1},
    "sac": OFF_POLICY | {"n_timesteps": 1500, "gradient_steps": 2, "ent_coef": "auto_0.05"},
    "ppo": ON_POLICY | {"batch_size": 100, "learning_rate": 2e-3},
    "a2c": ON_POLICY | {"n_steps": 20, "learning_rate": 5e-4, "normalize_advantage": True, "ent_coef": 0.02},
}


def find_algorithm(name: str) -> str:
    if name.lower() not in ALGORITHMS:
        raise InputError(f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}, or pass a class")
    return name.lower()
