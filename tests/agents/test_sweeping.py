import os
import socket

import pandas as pd
import pytest
import torch

from rul_agents import record_landscapes, sweep
from rul_env import Objective
from rul_predictors import PRESETS, InputError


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
def test_processes_and_ray_give_the_same_values_even_if_a_worker_dies(small, tmp_path, cluster):
    expected = sweep(two_seeds(small), workers=1)
    pd.testing.assert_frame_equal(sweep(two_seeds(small), workers=2), expected, check_exact=True)
    tombstone, parent = tmp_path / "died", os.getpid()

    class Mortal(Objective):
        def __call__(self, *point):
            if point == (16, 20) and os.getpid() != parent and not tombstone.exists():
                tombstone.touch()
                os._exit(1)
            return super().__call__(*point)

    with cluster(num_cpus=2):
        pd.testing.assert_frame_equal(sweep(two_seeds(small, Mortal), ray="auto"), expected, check_exact=True)
    assert tombstone.exists()


@pytest.mark.slow
def test_a_cluster_without_what_is_needed_gives_an_error_and_not_a_wait(small, cluster, monkeypatch):
    with cluster(num_cpus=0, num_gpus=0):
        monkeypatch.setattr("rul_agents.sweeping.cluster._PATIENCE", 1)
        with pytest.raises(InputError, match="the Ray cluster has no GPU"):
            sweep(two_seeds(small), ray="auto", ray_device="cuda")
        with pytest.raises(InputError, match="no node of the Ray cluster had a free CPU within"):
            sweep(two_seeds(small), ray="auto")


@pytest.mark.slow
@pytest.mark.parametrize(("drivers_device", "gpus", "expected"), [("cpu", 1, "auto 0.25"), ("cuda", 0, "cpu 0")])
def test_workers_take_the_clusters_devices_and_not_the_drivers(drivers_device, gpus, expected, small, cluster):
    class Witness(Objective):
        def evaluate_together(self, *_):
            import ray

            raise InputError(f"{self.device_name} {ray.get_runtime_context().get_assigned_resources().get('GPU', 0)}")

    objective = Witness(**small | {"device": "auto", "windows": [8], "network": lambda *_: None})
    objective.device = torch.device(drivers_device)
    with cluster(num_cpus=1, num_gpus=gpus), pytest.raises(InputError, match=f"^{expected}$"):
        sweep([objective], ray="auto")


def test_an_address_at_which_nothing_answers_is_refused_at_once(small, monkeypatch):
    ray = pytest.importorskip("ray")
    monkeypatch.setattr(ray, "init", None)
    monkeypatch.setattr(ray.util, "get_node_ip_address", lambda: "127.0.0.1")
    with socket.socket() as silent, pytest.raises(InputError, match="no Ray cluster answers at localhost"):
        silent.bind(("127.0.0.1", 0))
        sweep(two_seeds(small), ray=f"localhost:{silent.getsockname()[1]}")


def test_a_sweep_that_cannot_be_stored_says_so(small, empty_cache):
    empty_cache.write_text("a file, where a folder should be")
    with pytest.warns(UserWarning, match="this sweep is not stored"):
        assert len(sweep(iter([Objective(**small)]))) == 6


def test_a_recorded_landscape_is_a_thinned_lattice_of_real_evaluations(fleet, tiny, monkeypatch):
    monkeypatch.setitem(PRESETS, "hybrid", tiny)
    monkeypatch.setattr("rul_predictors.fleets.lattice._COARSE_WINDOWS", 3)
    monkeypatch.setattr("rul_predictors.fleets.lattice._COARSE_NEIGHBOR_COUNTS", 2)
    (recorded,) = record_landscapes(fleet, "mine", seeds=[4])
    live = Objective(fleet, training_seed=4, store=False)
    assert recorded.untuned == live.untuned
    assert recorded.lattice.windows == (live.lattice.windows[0], live.untuned[0], live.lattice.windows[-1])
    assert recorded(*live.untuned) == live(*live.untuned)
