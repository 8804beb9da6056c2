import gc
import math
import shutil
import weakref
from dataclasses import astuple, fields, replace
from itertools import product

import pytest
import torch

from rul_env import Evaluation, Landscape, Objective
from rul_predictors import InputError, Recipe, simulate_fleet
from rul_predictors.ensemble.split import Split
from rul_predictors.settings import HybridSize


def test_values_belong_to_the_algorithms_version(small):
    """If this fails on purpose, raise ALGORITHM_VERSION with the new values, so that stores drop the old ones."""
    assert astuple(Objective(**small, store=False)(16, 20)) == pytest.approx(
        (209.38, 47107.2, 0.73144, False, 3.7124), rel=2e-3
    )


def test_the_order_of_calls_and_the_lattice_do_not_matter(small):
    busy = Objective(**small, store=False)
    for point in busy.lattice.points[::-1]:
        busy(*point)
    assert Objective(**small | {"neighbors": [3]}, store=False)(16, 3) == busy(16, 3)
    assert len({found.mse for found in busy.known.values()}) == 6
    assert 0 < busy(16, 20).dtw_similarity < busy(16, 3).dtw_similarity <= 1


def test_the_unit_of_time_changes_the_mse_alone(small, fleet):
    cycles = Objective(**small, rul_cap=40)(16, 20)
    hours = Objective(**small | {"data": replace(fleet, time=fleet.time / 1000)}, rul_cap=0.04)(16, 20)
    assert astuple(hours) == pytest.approx(astuple(replace(cycles, mse=cycles.mse / 1e6)))


def test_the_objective_needs_no_test_set(cmapss_dir, tmp_path, monkeypatch):
    shutil.copy(cmapss_dir / "train_FD001.txt", tmp_path)
    monkeypatch.setenv("RUL_DATA_DIR", str(tmp_path))
    objective = Objective("FD001", store=False)
    assert objective.untuned == (75, 150)
    assert objective.lattice.windows[-1] == 150
    assert objective(150, 150).mse < 13**2 < objective(10, 150).mse


def test_diverged_training_is_reported_with_finite_measures(small, tiny):
    found = Objective(**small | {"network": replace(tiny, learning_rate=1e30)})(16, 20)
    assert found.diverged
    assert math.isfinite(found.mse) and math.isfinite(found.aic)


def test_the_key_covers_data_and_settings(small, fleet, monkeypatch):
    table = fleet.table.copy()
    table.iloc[700, 0] += 1e-6
    changes = [{}, {"training_seed": 1}, {"split_seed": 1}, {"rul_cap": 30}, {"network": "dual-attention"}]
    changes += [
        {"data": replace(fleet, **c)}
        for c in ({"table": table}, {"time": fleet.time * 2}, {"failed": fleet.lengths > 50})
    ]
    keys = [Objective(**small | change).key for change in changes]
    assert Objective(**small | {"data": replace(fleet, name="renamed")}).key == keys[0]
    monkeypatch.setattr("rul_env.tuning.objective.ALGORITHM_VERSION", -1)
    assert len({*keys, Objective(**small).key}) == len(changes) + 1


def test_a_factorys_evaluations_are_never_stored(fleet, empty_cache):
    Objective(fleet, network=lambda *_: None).remember((8, 3), Evaluation(1, 1, 1))
    assert not empty_cache.exists()


def test_settings_outside_the_key_change_no_value():
    settings = {"data": simulate_fleet(8, life=30), "store": False}
    base, checked = Objective(network=(recipe := Recipe(quick_batches=12)), **settings), 0
    for field in fields(Recipe):
        if not isinstance(value := getattr(recipe, field.name), str) and field.name != "architecture":
            changed = (0.2,) if isinstance(value, tuple) else 2 if value is None else type(value)(value + 1)
            other = Objective(network=replace(recipe, **{field.name: changed}), **settings)
            if other.key == base.key and changed != value:
                assert other(9, 5) == base(9, 5), field.name
                checked += 1
    assert checked > 5


def test_the_key_covers_how_the_machine_rounds(small, tiny, monkeypatch):
    objective = Objective(**small | {"network": replace(tiny, architecture=HybridSize(hidden=(300,)))})
    keys = [objective.key]
    changes = [
        ("rul_predictors.kernels.lanes.WIDTH", 8),
        ("llvmlite.binding.get_host_cpu_name", lambda: "another processor"),
        ("torch.__version__", "3.0"),
        ("numba.__version__", "1.0"),
        ("rul_predictors.validation.allowed_threads", lambda: 99),
    ]
    for change in changes:
        monkeypatch.setattr(*change)
        keys.append(objective.key)
    objective.device = torch.device("cuda", 0)
    for card, has_kernel in [("one card", True), ("another", True), ("another", False)]:
        monkeypatch.setattr("rul_predictors.validation.describe_gpu", lambda _, card=card: card)
        monkeypatch.setattr("rul_predictors.validation.works_on_gpu", lambda *_, works=has_kernel: works)
        keys.append(objective.key)
    assert len(set(keys)) == len(keys)


def test_the_callers_switches_change_no_value_and_are_put_back(small, monkeypatch):
    expected = Objective(**small, store=False)(16, 20)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    seen, measure = set(), Split.measure

    def spy(*arguments):
        cudnn = torch.backends.cudnn
        seen.add((cudnn.deterministic, cudnn.benchmark, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision))
        return measure(*arguments)

    monkeypatch.setattr(Split, "measure", spy)
    with torch.autocast("cpu"):
        assert Objective(**small, store=False)(16, 20) == expected
        assert torch.is_autocast_enabled("cpu")
    assert seen == {(True, False, "ieee", "ieee")}
    assert torch.backends.cudnn.benchmark and torch.backends.cudnn.allow_tf32 and not torch.backends.cudnn.deterministic


def test_points_that_are_evaluated_together_have_the_values_that_they_have_alone(small):
    together, alone = Objective(**small, store=False), Objective(**small, store=False)
    together.evaluate_together(16, [3, 7, 20])
    assert together.known == {(16, count): alone(16, count) for count in (3, 7, 20)}


def test_dropping_an_objective_frees_its_tensors_at_once(small):
    objective = Objective(**small, store=False)
    objective(16, 20)
    readings = weakref.ref(objective.validator.splits[0].training_set.scaled.values)
    gc.disable()
    try:
        del objective
        assert readings() is None
    finally:
        gc.enable()


def test_a_network_of_ones_own_is_stored_under_its_key_alone(small, tiny, empty_cache):
    built = []

    class Linear(torch.nn.Linear):
        def __init__(self, sensors, points, context):
            super().__init__(context, 1)
            built.append(self)

        def forward(self, windows, context):
            return super().forward(context)

    def trains(**key):
        built.clear()
        Objective(**small | {"network": replace(tiny, architecture=Linear)}, **key)(16, 20)
        return bool(built)

    assert [trains(network_key=key) for key in ("a", "a", "b", None, None)] == [True, False, True, True, True]
    with pytest.raises(InputError, match="a network of your own"):
        Objective(**small, network_key="a")


@pytest.mark.slow
def test_the_default_fleets_best_point_is_inside_its_lattice():
    objective = Objective(store=False)
    windows, neighbors = objective.lattice.windows, objective.lattice.neighbors
    points = product((windows[0], 65, windows[-1]), (neighbors[0], 30, neighbors[-1]))
    assert max(points, key=Landscape(objective, objective.untuned).base_reward) == (65, 30)
