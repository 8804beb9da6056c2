"""The reference returns of `RULTuningBench-v0`. `agents.py` runs this."""

from collections.abc import Callable
from itertools import product

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import FlattenObservation, FrameStackObservation, TransformObservation
from harness import publish, run, spread
from stable_baselines3.common.vec_env import DummyVecEnv

from rul_agents import make_agent
from rul_env import BENCH_THRESHOLD
from rul_predictors.support import torch_threads

type Policy = Callable[[np.ndarray], np.ndarray]

SEEDS = range(5)
STARTS = 25  # On each test landscape.
MOVES = (-1, -0.5, -0.3, -0.2, -0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.3, 0.5, 1)  # The constant actions' values.
ENVS = 16
OFF_POLICY = {"gamma": 0.6, "learning_rate": 1e-3, "learning_starts": 5000, "batch_size": 256, "gradient_steps": 2}
AGENTS = {  # Their steps, and what they change of `make_agent`'s settings.
    "td3": (120_000, OFF_POLICY),
    "ddpg": (120_000, OFF_POLICY),
    "sac": (120_000, OFF_POLICY),
    "ppo": (320_000, {"gamma": 0.6, "learning_rate": 1e-3, "n_steps": 100, "batch_size": 400}),
    "a2c": (320_000, {"gamma": 0.6, "learning_rate": 2e-3, "n_steps": 10}),
}


def make_env(split: str, memory: bool = False) -> gym.Env:
    """Make the env. With memory, an agent sees the position and the MSE of its last three steps."""
    env = gym.make("rul_env:RULTuningBench-v0", split=split)
    if not memory:
        return env
    env = TransformObservation(env, lambda observation: observation[:3], gym.spaces.Box(-1, 1, (3,)))
    return FlattenObservation(FrameStackObservation(env, 3))


def mean_return(policy: Policy, env: gym.Env) -> float:
    """Play every test landscape from the same starts, whatever the policy."""
    landscapes = len(env.unwrapped.envs["test"])
    total = 0.0
    for episode in range(landscapes * STARTS):
        observation, _ = env.reset(seed=episode, options={"fleet": episode % landscapes})
        over = False
        while not over:
            observation, reward, _, over, _ = env.step(policy(observation))
            total += reward
    return total / (landscapes * STARTS)


def random_return(seed: int) -> float:
    """Return the mean return of uniformly random actions."""
    rng = np.random.default_rng(seed)
    return mean_return(lambda _: rng.uniform(-1, 1, 2), make_env("test"))


def constant_return(move_x: float, move_y: float) -> float:
    """Return the mean return of one action."""
    return mean_return(lambda _: np.array([move_x, move_y]), make_env("test"))


def steer(observation: np.ndarray, position: tuple[float, float]) -> np.ndarray:
    """Return the action that goes straight to a position, as far as the env's `max_move` of 0.25 allows."""
    return (position - (observation[:2] + 1) / 2) / 0.25


def oracle_return() -> float:
    """Return the mean return of a policy that is told the landscape's best point."""
    env = make_env("test")
    best = {
        own: own.lattice.position(*max(own.lattice.points, key=own.landscape.base_reward))
        for own in env.unwrapped.envs["test"]
    }
    return mean_return(lambda observation: steer(observation, best[env.unwrapped.current]), env)


def agent_return(algo: str, steps: int, settings: tuple[tuple[str, float], ...], memory: bool, seed: int) -> float:
    """Train an agent on the training fleets, and return its mean return on the test fleets."""
    envs = DummyVecEnv([lambda: make_env("train", memory)] * ENVS)
    with torch_threads(1):
        agent = make_agent(algo, envs, seed, **dict(settings)).learn(steps)
        return mean_return(lambda seen: agent.predict(seen, deterministic=True)[0], make_env("test", memory))


def returns() -> None:
    """Measure random play, the best constant action, each algorithm and the oracle on the test fleets."""
    constants = run(constant_return, product(MOVES, MOVES))
    best_action = max(constants, key=constants.get)
    results = {
        "Random play": list(run(random_return, product(SEEDS)).values()),
        f"The best constant action, {best_action}": [constants[best_action]],
    }
    for algo, memory in [("td3", False), *product(AGENTS, [True])]:
        steps, settings = AGENTS[algo]
        found = run(agent_return, [(algo, steps, tuple(settings.items()), memory, seed) for seed in SEEDS])
        results[f"{algo.upper()}{' with memory' * memory}, {steps:,} steps"] = list(found.values())
        print(algo, memory, list(found.values()), flush=True)
    results["Oracle"] = [oracle_return()]

    random_play = np.mean(results["Random play"])
    rows = []
    for label, own in results.items():
        share = (np.mean(own) - random_play) / (BENCH_THRESHOLD - random_play)
        reached = f"{sum(value >= BENCH_THRESHOLD for value in own)} of {len(own)}" if len(own) > 1 else ""
        rows.append([label, spread(own), f"{share:.0%}", reached])
    head = ["Policy", "Mean return", "Share of the way to the threshold", "Seeds that reach it"]
    publish("benchmark.md", "returns", head, rows)
