"""The defaults in containers, in workers, and beside a GPU that is not to be used."""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import torch

import rul_predictors
from rul_agents import tune
from rul_env import Objective
from rul_predictors import simulate_fleet
from rul_predictors.kernels.compiling import give_triton_a_folder
from rul_predictors.support import files

VECTOR_ENV = """
import gymnasium as gym
from rul_predictors import Recipe, simulate_fleet

def print_errors(context):
    settings = {"data": simulate_fleet(8, life=30), "network": Recipe(quick_batches=10), "store": False}
    envs = gym.make_vec("rul_env:RULTuning-v0", 2, "async", vector_kwargs={"context": context}, **settings)
    print(envs.reset(options={"window": 10, "n_neighbors": 5})[1]["mse"].tolist())
    envs.close()
"""


@pytest.fixture
def expected_errors():
    return [Objective(simulate_fleet(8, life=30), network=rul_predictors.Recipe(quick_batches=10))(10, 5).mse] * 2


@pytest.mark.slow
def test_spawned_workers(expected_errors, python, tmp_path):
    (tmp_path / "script.py").write_text(VECTOR_ENV + "if __name__ == '__main__':\n    print_errors('spawn')")
    assert json.loads(python(tmp_path / "script.py")) == expected_errors


@pytest.mark.slow
def test_forked_workers_in_which_torch_cannot_train(expected_errors, python, tmp_path):
    as_beside_a_gpu = """
import torch
def refuse(*_):
    raise RuntimeError("Unable to handle autograd's threading in combination with fork-based multiprocessing")
torch.Tensor.backward = refuse
print_errors("fork")
"""
    (tmp_path / "script.py").write_text(VECTOR_ENV + as_beside_a_gpu)
    assert json.loads(python(tmp_path / "script.py")) == expected_errors


def test_tuning_on_the_cpu_never_asks_a_gpu_for_its_stream(small, tmp_path, monkeypatch):
    def initialise_cuda(*_):
        raise AssertionError("this would initialise CUDA")

    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "current_stream", initialise_cuda)
    with pytest.raises(AssertionError, match="would initialise"):
        torch.optim.AdamW([torch.zeros(1)]).step()
    monkeypatch.setattr(torch.cuda, "device_count", initialise_cuda)
    assert tune(out=tmp_path / "run", steps=110, store=False, **small)["steps"] == 110


@pytest.mark.slow
@pytest.mark.parametrize("cache", ["", f"{os.devnull}/cache"])
def test_a_read_only_install_with_no_home_folder(cache, python, tmp_path):
    # Root may write anywhere, so a file stands where each folder of compiled code would go.
    package = tmp_path / "site" / "rul_predictors"
    shutil.copytree(Path(rul_predictors.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for init in package.rglob("__init__.py"):
        init.with_name("__pycache__").touch()
    program = """
import rul_predictors as r
assert "site" in r.__file__.split("/")
print(r.attention_dtw([[[0]] * 9], [[[1]] * 9], weights=1))  # Shorter windows would not need a kernel.
"""
    container = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": "", "TMPDIR": str(tmp_path)}
    assert python("-c", program, PYTHONPATH=str(package.parent), RUL_CACHE_DIR=cache, **container) == "[[9.]]\n"
    assert any(tmp_path.glob("rul-env-*/kernels/**/*.nbi")) == (not cache)


def test_triton_gets_a_folder_where_it_has_none(empty_cache, tmp_path, monkeypatch):
    for home, expected in [(tmp_path, None), (os.devnull, str(empty_cache / "triton"))]:
        monkeypatch.setattr(os, "environ", {"HOME": str(home), "RUL_CACHE_DIR": str(empty_cache)})
        give_triton_a_folder()
        assert os.environ.get("TRITON_CACHE_DIR") == expected


def test_a_temporary_cache_that_others_can_write_to_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    find = files._private_temporary_dir.__wrapped__
    usual = find()
    assert find() == usual
    usual.chmod(0o777)
    other = find()
    assert other != usual and stat.S_IMODE(other.stat().st_mode) == 0o700


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "needless"),
    [
        ("inspect units.csv", {"torch", "numba", "scipy"}),
        ("predict model units.csv", {"numba", "scipy.optimize", "matplotlib", "sklearn", "gymnasium", "torch._dynamo"}),
        ("explain model units.csv 31 --plot plots", {"tslearn", "sklearn", "gymnasium"}),
        ("fit history.csv --out new --batches 2", {"matplotlib", "sklearn", "gymnasium", "torch._dynamo"}),
    ],
)
def test_a_command_loads_only_what_it_uses(command, needless, fitted, split, in_service, python, tmp_path):
    fitted.save(tmp_path / "model")
    split[0].to_frame().to_csv(tmp_path / "history.csv", index=False)
    in_service.select([0]).to_frame().to_csv(tmp_path / "units.csv", index=False)
    program = "import sys\nfrom rul_agents.cli import main\nassert main() == 0\nprint(*sys.modules)"
    loaded = python("-c", program, *command.split(), cwd=tmp_path).splitlines()[-1].split()
    assert "pandas" in loaded
    assert needless.isdisjoint(loaded)


@pytest.mark.parametrize(("file", "status"), [("history.csv", 0), ("missing.csv", 2)])
def test_the_quick_exit_keeps_the_status_the_output_and_libraries_exit_handlers(file, status, fleet, tmp_path):
    fleet.to_frame().to_csv(tmp_path / "history.csv", index=False)
    program = """
import atexit
from rul_agents import cli
main = cli.main
cli.main = lambda: (atexit.register(print, "tidied up", end=""), main())[1]
cli.run_and_exit()
"""
    command, buffered = [sys.executable, "-c", program, "inspect", file], os.environ | {"PYTHONUNBUFFERED": ""}
    done = subprocess.run(command, cwd=tmp_path, env=buffered, capture_output=True, text=True)
    assert done.returncode == status
    assert done.stdout.endswith("tidied up")
    assert ("sensor1" in done.stdout, "no such file" in done.stderr) == (status == 0, status == 2)
