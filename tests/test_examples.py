"""Every example, notebook and README snippet runs, and does what it says."""

import base64
import json
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace

import nbformat
import pytest
from nbclient import NotebookClient

from rul_agents.cli import main
from rul_agents.cli.parser import build_parser
from rul_predictors import PRESETS

pytestmark = pytest.mark.slow


def blocks(page, language):
    return re.findall(f"(?s)```{language}\n(.*?)```", page.read_text("utf-8"))


@pytest.fixture
def with_logs(split, plant, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "hybrid", tiny)
    plant.logs.to_csv("telemetry.csv", index=False)
    plant.events.to_csv("events.csv", index=False)
    split[0].to_frame().to_csv("history.csv", index=False)
    split[1].select(range(5), [30] * 5).to_frame().to_csv("in_service.csv", index=False)


def test_readme_python(root, with_logs, capsys):
    env, predictor = blocks(root / "README.md", "python")
    exec(env, names := {})
    assert names["info"]["window"] > 75
    assert f"{names['info']['mse']}" in capsys.readouterr().out
    exec(predictor, {})
    assert re.search(r"unit +rul +lower +upper +status.*\n0 +31 ", capsys.readouterr().out)


def test_own_data_python(root, with_logs, capsys):
    (program,) = blocks(root / "docs/own-data.md", "python")
    exec(program, {})
    assert re.search(r"(?s)of 10 machines.*attributes: model.*\n9 +M10 ", capsys.readouterr().out)


def test_readme_commands(root, with_logs, capsys, tmp_path):
    lines = [
        shlex.split(line, comments=True) for block in blocks(root / "README.md", "sh") for line in block.splitlines()
    ]
    for line in (line for line in lines if line[:1] == ["rul"]):
        assert main(line[1:]) == 0
    assert "unit,rul,lower,upper,status,age,last_reading\nM01," in capsys.readouterr().out
    assert ["make", "tune"] in lines and ["make", "test"] in lines
    recipe = subprocess.check_output(
        ["make", "--no-print-directory", "-n", "tune", "ARGS="], cwd=root, text=True
    ).splitlines()[-1]
    assert main([*shlex.split(recipe)[1:], "--steps", "5"]) == 0
    assert json.loads((tmp_path / "runs/simulated/result.json").read_text())["data"] == "simulated fleet"


def test_the_docs_name_real_options_and_files(root):
    for page in [root / "README.md", *root.glob("docs/*.md")]:
        for line in (line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("rul ")):
            words = shlex.split(line.partition(" > ")[0], comments=True)[1:]
            assert build_parser().parse_args(words).command == words[0]
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_docs_map_names_real_code(root):
    folders = [root, root / "agents", root / "agents/rul_agents", root / "rul_env", root / "predictors/rul_predictors"]
    for page in ("development.md", "papers.md"):
        text = (root / "docs" / page).read_text("utf-8")
        for path, name in re.findall(r"`(\w+/[\w/]+\.py|\w+\.py(?=`:))`(?:: `([\w.]+)`)?", text):
            files = [folder / path for folder in folders if (folder / path).is_file()]
            assert files, (page, path)
            for part in filter(None, name.split(".")):
                assert re.search(rf"(def|class) {part}\b", files[0].read_text("utf-8")), (page, path, name)


def test_own_data_script(root, with_logs, tiny, capsys, monkeypatch):
    monkeypatch.setitem(PRESETS, "hybrid", replace(tiny, batches=100))
    monkeypatch.setattr(sys, "argv", ["own_data.py"])
    exec((root / "examples/own_data.py").read_text(), {})
    listed = [int(line.split()[0]) for line in capsys.readouterr().out.splitlines()[-10:]]
    assert sorted(listed) == list(range(41, 51))
    assert listed[0] >= 48  # the units furthest through their lives


@pytest.mark.parametrize(
    ("name", "budget", "check"),
    [
        (
            "rollout",
            "quick_batches = 10",
            "steps['window'].min() < 50 and (parts.sum(axis=1) - steps['reward']).abs().max() < 1e-9",
        ),
        (
            "agents",
            "windows, neighbors, quick_batches, share = [10, 70, 150], [2, 30], 20, 0.1",
            "len(landscape) == 6 and len(paths) == 3 and table['method'].nunique() == 8",
        ),
        (
            "maintenance",
            "batches = 30",
            "first in ('pump-68', 'pump-69', 'pump-70') and 'countdown' not in fleet.sensors",
        ),
    ],
)
def test_notebooks(name, budget, check, root, tmp_path):
    def pictures(cells):
        images = [
            o["data"]["image/png"] for c in cells for o in c.get("outputs", []) if "image/png" in o.get("data", {})
        ]
        return sum(base64.b64decode(image).startswith(b"\x89PNG") for image in images)

    notebook = nbformat.read(root / "examples" / f"{name}.ipynb", 4)
    stored = pictures(notebook.cells)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += f"\n{budget}"
    notebook.cells.append(nbformat.v4.new_code_cell(f"assert {check}"))
    NotebookClient(notebook, timeout=400, resources={"metadata": {"path": str(tmp_path)}}).execute()
    assert pictures(notebook.cells) == stored >= 2


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(source, root, python, tmp_path, split):
    copy, site = tmp_path / "copy", tmp_path / "site"
    shutil.copytree(root, copy, ignore=shutil.ignore_patterns(".*", "__pycache__", "runs"))
    if source == "wheel":
        python("-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, copy)
        (package,) = tmp_path.glob("*.whl")
    else:
        for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
            subprocess.run(["git", *step.split()], cwd=copy, check=True)
        package = f"git+{copy.as_uri()}"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "--no-index", "--target", site, package)
    there = {"cwd": tmp_path, "PYTHONPATH": str(site)}
    found = python("-c", "import rul_env as a, rul_agents as b, rul_predictors as c; print(a, b, c)", **there)
    assert found.count(str(site)) == 3
    split[0].to_frame().to_csv(tmp_path / "a.csv")
    python(site / "bin/rul", "tune", "a.csv", "--out", "run", "--policy", "pretrained", "--batches", 5, **there)
    assert json.loads((tmp_path / "run/result.json").read_text())["validation_rmse"] > 0
    errors = re.findall(r"MSE ([\d.e+]+)", python(root / "examples/quickstart.py", **there))
    assert len(errors) == 9
    assert float(errors[-1]) < float(errors[0])


def test_the_benchmarks_examples(root, with_logs, monkeypatch):
    monkeypatch.setattr("rul_predictors.fleets.lattice._COARSE_WINDOWS", 2)
    monkeypatch.setattr("rul_predictors.fleets.lattice._COARSE_NEIGHBOR_COUNTS", 2)
    first, with_memory, own_fleets = blocks(root / "docs/benchmark.md", "python")
    exec(first + with_memory, names := {})
    assert names["env"].reset()[0].shape == (9,)
    exec(own_fleets, names)
    assert names["env"].unwrapped.envs["test"][-1].name == "pumps"
