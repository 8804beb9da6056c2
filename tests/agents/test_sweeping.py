import os
import tempfile
from pathlib import Path

import pandas as pd
import pytest

from rul_agents import sweep
from rul_env import Objective


def two_seeds(small, kind=Objective):
    return [kind(training_seed=seed, store=False, **small) for seed in range(2)]


def test_a_sweep_resumes_and_leaves_only_look_ups(small, empty_cache, monkeypatch):
    started = Objective(**small)
    started.remember((8, 3), marker := started(30, 20))
    table = sweep([Objective(**small)], workers=1)
    assert table["mse"][0] == marker.mse
    monkeypatch.setattr("rul_env.tuning.objective.Validator", None)
    later = Objective(**small)
    assert [later(*point).mse for point in later.lattice.points] == table["mse"].tolist()


@pytest.mark.slow
def test_processes_and_ray_give_the_same_values_even_if_a_worker_dies(small, tmp_path, monkeypatch):
    ray = pytest.importorskip("ray")
    expected = sweep(two_seeds(small), workers=1)
    pd.testing.assert_frame_equal(sweep(two_seeds(small), workers=2), expected, check_exact=True)
    tombstone, parent = tmp_path / "died", os.getpid()

    class Mortal(Objective):
        def __call__(self, *point):
            if point == (16, 20) and os.getpid() != parent and not tombstone.exists():
                tombstone.touch()
                os._exit(1)
            return super().__call__(*point)

    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path has a limit
        settings = {"num_cpus": 2, "include_dashboard": False, "object_store_memory": 10**8}
        ray.init("local", _node_ip_address="127.0.0.1", _temp_dir=str(Path(short)), **settings)
        try:
            pd.testing.assert_frame_equal(sweep(two_seeds(small, Mortal), ray="auto"), expected, check_exact=True)
        finally:
            ray.shutdown()
    assert tombstone.exists()
