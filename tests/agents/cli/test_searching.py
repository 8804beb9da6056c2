import pandas as pd
import pytest

from rul_env import Objective

LATTICE = ["--windows", 8, 16, 30, "--neighbors", 3, 20]


def test_sweep(rul):
    rul("sweep", "history.csv", "--out", "run", "--workers", 1, "--seeds", 2, *LATTICE)
    table = pd.read_csv("run/sweep.csv").set_index(["seed", "window", "n_neighbors"])
    assert len(table) == 12
    evaluation = Objective("history.csv", training_seed=1, store=False)(16, 3)
    assert table.loc[(1, 16, 3), "mse"] == pytest.approx(evaluation.mse)


def test_every_regret_is_the_shortfall_on_the_other_seeds_sweep(rul):
    rul("sweep", "history.csv", "--out", "run", "--workers", 1, "--seeds", 2, *LATTICE)
    printed = rul("compare", "history.csv", "--out", "run", "--budget", 4, "--seeds", 1, "--algos", "a2c", *LATTICE)
    rewards = pd.read_csv("run/sweep.csv").set_index(["seed", "window", "n_neighbors"])["reward_base"]
    table = pd.read_csv("run/regret.csv")
    for row in table.itertuples():
        judge = rewards[1 - row.run]  # With one run on each seed, run 0 searches seed 0, and run 1 seed 1.
        assert row.regret == pytest.approx(judge.max() - judge[row.window, row.n_neighbors], abs=1e-6)
    assert table["regret"].nunique() > 2
    assert "TPE" in printed

    medians = table.query("method == 'a2c'").groupby("evaluations")["regret"].median()
    (line,) = (line for line in printed.splitlines() if line.startswith("a2c"))
    assert [float(cell) for cell in line.split()[1:]] == pytest.approx(medians[[1, 2, 4]].tolist(), abs=6e-4)
