import pytest

from rul_agents import compare
from rul_env import Landscape, Objective


def test_regret_is_judged_on_the_other_seed(small):
    table = compare(budget=6, seeds=2, **small)
    objectives = [Objective(training_seed=seed, **small) for seed in (0, 1)]
    searched, judge = (Landscape(objective, objective.untuned) for objective in objectives)
    points = objectives[0].lattice.points
    choice = max(points, key=searched.base_reward)
    regret = max(map(judge.base_reward, points)) - judge.base_reward(choice)
    for method in ("grid", "random", "TPE", "Gaussian process"):  # with 6 evaluations, each has seen the whole lattice
        row = table.query("method == @method and run == 0 and evaluations == 6").iloc[0]
        assert (row["window"], row["n_neighbors"], row["regret"]) == (*choice, pytest.approx(regret)), method
    fixed = {"fixed (75, 150)", "best fixed", "best fixed list"}
    assert set(table["method"]) == {*fixed, "grid", "pretrained", "random", "TPE", "Gaussian process"}
