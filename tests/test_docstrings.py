"""Each docstring's example runs and gives what it shows, and each public name says what it takes and gives."""

import doctest
import importlib
import inspect
import re
from pathlib import Path

import pytest

import rul_agents
import rul_env
import rul_predictors
from rul_agents.algorithms import default_steps
from rul_agents.comparison import plot_regret
from rul_env.rendering import plot_episode
from rul_env.tuning import FleetsEnv, RULTuningEnv
from rul_predictors import metrics, plotting
from rul_predictors.explanation import Explanation

PACKAGES = rul_predictors, rul_env, rul_agents


def modules_with_examples():
    for package in PACKAGES:
        folder = Path(package.__file__).parent
        for path in sorted(folder.rglob("*.py")):
            if ">>> " in path.read_text("utf-8"):
                yield ".".join(path.relative_to(folder.parent).with_suffix("").parts)


@pytest.mark.parametrize("module", list(modules_with_examples()))
def test_the_examples_run(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(module))
    assert (failed, attempted > 0) == (0, True)


def public_callables():
    exported = [getattr(package, name) for package in PACKAGES for name in package.__all__]
    others = [RULTuningEnv, FleetsEnv, Explanation, default_steps, plot_regret, plot_episode]
    others += [plotting.plot_history, plotting.plot_comparison, metrics.rmse, metrics.score, metrics.summarise]
    for item in filter(callable, exported + others):
        if inspect.isclass(item) and issubclass(item, Exception):
            continue
        yield item
        for name in vars(item) if inspect.isclass(item) else ():
            if not name.startswith("_") and inspect.isroutine(vars(item)[name]) and callable(getattr(item, name)):
                yield getattr(item, name)


@pytest.mark.parametrize("item", list(public_callables()), ids=lambda item: item.__qualname__)
def test_a_public_name_explains_its_arguments_and_result(item):
    docstring, signature = inspect.getdoc(item), inspect.signature(item)
    explained = re.findall(r"(?m)^    \**(\w+): ", docstring)
    assert set(signature.parameters) - {"self"} <= set(explained)
    if not inspect.isclass(item) and signature.return_annotation is not None:
        assert "Returns:" in docstring
