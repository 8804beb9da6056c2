import pytest

from rul_agents.cli import main
from rul_predictors import PRESETS


@pytest.fixture
def rul(capsys, tmp_path, monkeypatch, split, tiny):
    """Run a command in a folder with history.csv and others.csv, on a small training budget."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(PRESETS, "hybrid", tiny)
    for name, fleet in zip(("history.csv", "others.csv"), split, strict=True):
        fleet.to_frame().to_csv(name, index=False)

    def run(*arguments, status=0):
        found, printed = main(list(map(str, arguments))), capsys.readouterr()
        assert found == status, printed.err
        return printed.err if status else printed.out

    return run
