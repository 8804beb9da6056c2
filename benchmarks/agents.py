"""Write the tables of docs/agents.md and docs/benchmark.md: `python benchmarks/agents.py [PART ...]`."""

from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
from fleets import REAL, fleet
from harness import main, publish, run
from returns import returns

from rul_agents import make_agent, rollout, sweep
from rul_agents.comparison import compare_on
from rul_agents.pretrained import EVALUATIONS
from rul_agents.settings import ALGORITHMS
from rul_env import Objective, load_landscapes
from rul_predictors.support import torch_threads


def learnt(algo: str, settings: str, seed: int) -> list[float]:
    """For 10 random starts, return the rank of the point where the policy ends, as a share of the lattice.

    `settings` is not read. It is part of the job, so that a change of settings runs the job again.
    """
    env = gym.make("rul_env:RULTuning-v0", data=fleet("FD001"))
    rewards = np.array([env.unwrapped.landscape.base_reward(point) for point in env.unwrapped.lattice.points])
    with torch_threads(1):
        agent = make_agent(algo, env, seed).learn(ALGORITHMS[algo]["n_timesteps"])
    return [np.mean(rewards >= rollout(agent, env, 100 + start)["reward_base"].iloc[-1]) for start in range(10)]


def learning() -> None:
    """Measure how good a point each algorithm learns to reach on FD001."""
    sweep([Objective(fleet("FD001"))], progress=True)
    found = run(learnt, [(algo, repr(settings), seed) for algo, settings in ALGORITHMS.items() for seed in range(5)])
    medians = np.median(list(found.values()), 1).reshape(-1, 5)
    rows = [
        [
            algo.upper(),
            f"{settings['n_timesteps']:,}",
            ", ".join(f"{r:.1%}" for r in ranks),
            f"{sum(ranks <= 0.05)} of 5",
        ]
        for (algo, settings), ranks in zip(ALGORITHMS.items(), medians, strict=True)
    ]
    publish("agents.md", "learning", ["Algorithm", "Steps", "Rank of the end point, by seed", "In the best 5%"], rows)


def mean_regrets(name: str) -> dict[str, float]:
    """Return each method's mean regret after 8 evaluations, on one of the benchmark's fleets."""
    first, second = (own for own in load_landscapes() if own.name == name)
    table = compare_on(first, second, budget=EVALUATIONS, seeds=10)
    return table[table["evaluations"] >= EVALUATIONS].groupby("method")["regret"].mean().to_dict()


def regret() -> None:
    """Compare the ways of choosing (L, M) on the fleets that the pretrained policy never learnt from."""
    names = list(dict.fromkeys(own.name for own in load_landscapes() if own.split == "test"))
    methods = ["pretrained", "best fixed list", "Gaussian process", "TPE", "random", "grid"]
    table = pd.DataFrame(run(mean_regrets, product(names)).values(), index=names)[methods]
    is_simulated = table.index.str.startswith("simulated")
    measured = table[~is_simulated]
    rows = [[name, *own.map("{:.3f}".format)] for name, own in measured.iterrows()]
    for label, part in {"measured": measured, "simulated": table[is_simulated]}.items():
        rows.append([f"**Mean of the {len(part)} {label} fleets**", *part.mean().map("**{:.3f}**".format)])
    publish("agents.md", "regret", ["Fleet", *methods], rows)


def reward() -> None:
    """Measure how much accuracy is lost at the point with the best base reward."""
    rows = []
    for name in REAL:
        table = sweep([Objective(fleet(name))], progress=True)
        best = table.loc[table["reward_base"].idxmax()]
        rows.append(
            [name, f"({best['window']}, {best['n_neighbors']})", f"{best['rmse'] / table['rmse'].min() - 1:.1%}"]
        )
    publish("env.md", "reward", ["Fleet", "Best point by base reward", "Its RMSE, above the lattice's least"], rows)


if __name__ == "__main__":
    main(learning, returns, regret, reward)
