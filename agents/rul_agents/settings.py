"""Each algorithm's settings for this env, under rl-zoo3's names. Loads no torch.

Stable-Baselines3's own defaults suit runs of a million cheap steps. Here episodes are short and new points are costly,
so the networks are small, they learn quickly, and they look only a few steps ahead.
"""

from typing import Any

from rul_predictors import InputError

_OFF_POLICY: dict[str, Any] = {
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
_ON_POLICY: dict[str, Any] = {"n_timesteps": 30_000, "gamma": 0.7, "gae_lambda": 0.8, "n_steps": 200}

ALGORITHMS: dict[str, dict[str, Any]] = {
    "ddpg": _OFF_POLICY | {"noise_std": 0.4},
    "td3": _OFF_POLICY | {"noise_std": 0.4, "target_policy_noise": 0.1},
    "sac": _OFF_POLICY | {"n_timesteps": 1500, "gradient_steps": 2, "ent_coef": "auto_0.05"},
    "ppo": _ON_POLICY | {"batch_size": 100, "learning_rate": 2e-3},
    "a2c": _ON_POLICY | {"n_steps": 20, "learning_rate": 5e-4, "normalize_advantage": True, "ent_coef": 0.02},
}


def find_algorithm(name: str) -> str:
    """Check an algorithm's name.

    Args:
        name: In any letter case.

    Returns:
        Its key in `ALGORITHMS`.

    Raises:
        InputError: If there is no such algorithm.
    """
    if name.lower() not in ALGORITHMS:
        raise InputError(f"unknown algorithm {name!r}; choose from {', '.join(ALGORITHMS)}, or pass a class")
    return name.lower()
