import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from rul_env import Evaluation
from rul_predictors import Recipe, RULPredictor, simulate_fleet


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RUL_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RUL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def folder_in(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set")
    return Path(os.environ[variable])


@pytest.fixture(scope="session")
def cmapss_dir():
    return folder_in("RUL_DATA_DIR")


@pytest.fixture(scope="session")
def real_data():
    return folder_in("RUL_SHARED_DIR") / "data"


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[1]


@pytest.fixture(scope="session")
def tiny():
    return Recipe(batches=60, quick_batches=10, batch_size=64, folds=3, baseline_scales=(0.5,), trees=6)


@pytest.fixture(scope="session")
def fleet():
    return simulate_fleet(24, life=60, sensors=4, useless_sensors=1, conditions=2, noise=0.3)


@pytest.fixture(scope="session")
def split():
    """Units to train on, and others of the same kind."""
    whole = simulate_fleet(70, seed=1, life=60, sensors=4, useless_sensors=1, conditions=2, noise=0.3)
    return whole.select(range(30)), whole.select(range(30, 70))


@pytest.fixture(scope="session")
def fitted(split, tiny):
    return RULPredictor(network=tiny, device="cpu").fit(split[0])


@pytest.fixture(scope="session")
def in_service(split):
    """Eight units that `fitted` never saw, two thirds of the way through their lives."""
    return split[1].select(range(8), split[1].lengths[:8] * 2 // 3)


@pytest.fixture(scope="session")
def plant():
    """Ten machines' daily `logs` and `events` over 200 days, and their true `age` and `rul` at the end, as `now`."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200)
    logs, events, now = [], [], {}
    for n in range(10):
        machine, model, start = f"M{n + 1:02}", ["light", "heavy"][n % 2], 0
        while start < len(days):
            life = round((60 if model == "light" else 40) * rng.uniform(0.8, 1.2))
            planned = start > 0 and rng.random() < 0.2
            length = round(0.7 * life) if planned else life
            dates = days[start : start + length]
            wear = (np.arange(1, len(dates) + 1) / life) ** 2
            readings = {"temp": 60 + 15 * wear + rng.normal(0, 0.5, len(dates)), "vib": 1 + 2 * wear}
            readings["vib"] += rng.normal(0, 0.03, len(dates))
            logs.append(
                pd.DataFrame({"date": dates, "machine": machine, "model": model, **readings}).round(
                    {"temp": 2, "vib": 4}
                )
            )
            start += length
            if start < len(days):
                events.append((machine, dates[-1], "preventive" if planned else "failure"))
        now[machine] = {"age": len(dates) - 1, "rul": life - len(dates)}
    events = pd.DataFrame(events, columns=["machine", "date", "kind"])
    return SimpleNamespace(logs=pd.concat(logs, ignore_index=True), events=events, now=pd.DataFrame(now).T)


@pytest.fixture
def small(fleet, tiny):
    """Arguments for a real objective that is quick to evaluate."""
    return {"data": fleet, "network": tiny, "windows": [8, 16, 30], "neighbors": [3, 20], "device": "cpu"}


@pytest.fixture
def bowl():
    """Arguments for an env on an analytic objective, whose MSE is least at (110, 20)."""

    def objective(window, n_neighbors):
        mse = 100 + 0.02 * (window - 110) ** 2 + 12 * np.log(n_neighbors / 20) ** 2
        return Evaluation(float(mse), 1000.0 + window * n_neighbors, 1 / (1 + n_neighbors / 1000))

    return {"objective": objective, "windows": range(10, 151, 5), "neighbors": [2, 5, 10, 20, 50, 100, 150, 400]}


@pytest.fixture(scope="session")
def python():
    """Run a program in a new interpreter, and return what it prints."""

    def run(*arguments, cwd=None, timeout=600, **variables):
        command, env = [sys.executable, *map(str, arguments)], os.environ | variables
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=timeout)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def cluster(monkeypatch):
    """Start a Ray cluster of one local node with these resources, for a `with` block."""
    ray = pytest.importorskip("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")

    @contextmanager
    def start(**resources):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path has a limit
            settings = {"include_dashboard": False, "object_store_memory": 10**8, **resources}
            ray.init("local", _node_ip_address="127.0.0.1", _temp_dir=short, **settings)
            try:
                yield
            finally:
                ray.shutdown()

    return start
