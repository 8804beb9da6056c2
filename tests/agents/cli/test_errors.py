import pytest
import torch


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("inspect missing.csv", "no such file"),
        ("inspect history.csv --unit serial", "no column 'serial'"),
        ("fit history.csv --out others.csv --force", "is a file"),
        ("fit history.csv --out others.csv/model", "cannot be made"),
        ("fit history.csv --out .", "already holds other work"),
        ("fit history.csv --out m --window 0", "window must be"),
        ("fit history.csv --out m --rul-cap -1", "rul_cap must be"),
        ("fit history.csv --out m --seed -1", "seed must be"),
        ("fit history.csv --out m --device tpu", "device must be"),
        ("fit history.csv --out m --failure sensor1>1e9", "no unit has failed"),
        ("predict . history.csv", "not a model"),
        ("tune history.csv --out .", "already holds other work"),
        ("tune history.csv --out r --steps 0", "steps must be"),
        ("tune history.csv --out r --policy others.csv", "not a policy"),
        ("sweep history.csv --out r --workers 0", "workers must be"),
    ],
)
def test_bad_input_gives_one_line(arguments, message, rul, tmp_path):
    (line,) = rul(*arguments.split(), status=2).splitlines()
    assert message in line
    assert sorted(path.name for path in tmp_path.iterdir()) == ["history.csv", "others.csv"]


def test_a_gpu_that_runs_out_of_memory_gives_one_line(rul, monkeypatch):
    def run_out(*_, **__):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB.\nAnd a page of advice.")

    monkeypatch.setattr("rul_predictors.estimator.fit_model", run_out)
    (line,) = rul("fit", "history.csv", "--out", "m", status=1).splitlines()
    assert line == "rul: error: the GPU ran out of memory; free some, or pass --device cpu"


def test_what_a_killed_save_left_does_not_stop_a_fit(rul, tmp_path):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/weights-0123456789ab.safetensors").write_bytes(b"no manifest names this")
    assert "wrote m" in rul("fit", "history.csv", "--out", "m")
