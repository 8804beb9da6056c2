import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from rul_env import Evaluation, Objective
from rul_env.tuning.store import Store

WRITER = """
import pathlib, sys
from rul_env.tuning.evaluation import Evaluation
from rul_env.tuning.store import Store
for n in range(10**6):
    Store(pathlib.Path(sys.argv[1])).write("key", {(int(sys.argv[2]), n): Evaluation(n / 3, 2, 0.5)})
"""


def test_a_second_objective_trains_nothing(small, empty_cache, monkeypatch):
    first = Objective(**small)(8, 3)
    monkeypatch.setattr("rul_env.tuning.objective.Validator", None)
    assert Objective(**small)(8, 3) == first


def test_writers_share_it_and_may_be_killed(tmp_path):
    store, deadline = Store(tmp_path / "store"), time.monotonic() + 120
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, store.path, str(n)]) for n in range(2)]
    try:
        while not {(0, 20), (1, 20)} <= set(before := store.read("key")):
            assert time.monotonic() < deadline
            time.sleep(0.05)
    finally:
        for writer in writers:
            writer.kill()
            writer.wait()
    after = store.read("key")
    assert before.keys() <= after.keys()
    assert all(found == Evaluation(n / 3, 2, 0.5) for (_, n), found in after.items())


def altered_value(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE evaluations SET value = '[1.0, 1.0, 1.0, false]'")


@pytest.mark.parametrize(
    "damage", [altered_value, lambda p: p.write_bytes(b"rubbish" * 999), lambda p: p.write_bytes(p.read_bytes()[:5000])]
)
def test_damage_costs_only_time_and_heals(damage, small, empty_cache):
    first = Objective(**small)(8, 3)
    damage(empty_cache / "evaluations.sqlite")
    assert Objective(**small)(8, 3) == first
    assert Objective(**small).recall() == {(8, 3): first}


def test_a_store_that_cannot_be_written(small, empty_cache):
    empty_cache.write_text("a file, where a folder should be")
    assert Objective(**small)(8, 3) == Objective(**small, store=False)(8, 3)


def test_the_first_result_for_a_point_stands(small, empty_cache):
    quick, slow = Objective(**small), Objective(**small)
    quick.remember((8, 3), first := Evaluation(1, 1, 1))
    slow.remember((8, 3), Evaluation(2, 2, 1))
    assert slow(8, 3) == Objective(**small)(8, 3) == first


def test_another_kind_of_workers_results_serve_only_those_who_accept_its_device(small, empty_cache):
    objective, evaluation = Objective(**small), Evaluation(1, 1, 1)
    objective.adopt({(8, 3): evaluation}, "a worker's key", "cuda")
    assert Store(empty_cache / "evaluations.sqlite").read(objective.key) == {}
    assert Objective(**small | {"device": "cpu"}).recall() == {}
    assert Objective(**small | {"device": "auto"}).recall() == {(8, 3): evaluation}


def test_a_runs_store_has_all_that_it_used_and_serves_on_another_machine(small, empty_cache, tmp_path, monkeypatch):
    from_before = Objective(**small)(8, 3)
    run = Objective(**small)
    run.add_store(tmp_path)
    expected = {(8, 3): run(8, 3), (8, 20): run(8, 20)}
    assert expected[8, 3] == from_before
    monkeypatch.setattr("rul_predictors.kernels.lanes.WIDTH", 8)
    elsewhere = Objective(**small)
    assert elsewhere.recall() == {}
    elsewhere.add_store(tmp_path)
    assert elsewhere.known == expected
