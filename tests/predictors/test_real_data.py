import io
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from rul_predictors import InputError, Recipe, RULPredictor, load_fleet
from rul_predictors.data import cmapss
from rul_predictors.data.scaling import Scaler


@pytest.mark.parametrize(("name", "units", "conditions"), [("FD001", (100, 100), 1), ("FD004", (249, 248), 6)])
def test_cmapss(name, units, conditions, cmapss_dir):
    training, test = load_fleet(name), load_fleet(name, split="test")
    assert (len(training), len(test)) == units
    raw = np.loadtxt(cmapss_dir / f"train_{name}.txt")
    columns = [4 + n for n in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]
    np.testing.assert_array_equal(training.table[list(training.sensors)], raw[:, columns])
    np.testing.assert_array_equal(test.truth, np.loadtxt(cmapss_dir / f"RUL_{name}.txt"))
    assert (training.labels().max(), training.labels()[training.last_rows].max()) == (125, 0)
    assert len(Scaler.fit(training, Recipe()).conditions.combinations) == conditions
    assert not load_fleet(cmapss_dir / f"test_{name}.txt").failed.any()


def test_files_as_other_projects_saved_them(real_data, cmapss_dir):
    raw = np.loadtxt(cmapss_dir / "train_FD001.txt")[:1116, 5:]
    paths = sorted((real_data / "as-saved").iterdir())
    assert len(paths) >= 4
    for path in paths:
        fleet = load_fleet(path)
        assert fleet.lengths.tolist() == [192, 287, 179, 189, 269]
        assert len(fleet.sensors) >= 14
        for name in fleet.sensors:
            assert np.isclose(raw, fleet.table[[name]], rtol=1e-7).all(0).any(), (path.name, name)


def test_a_small_budget_beats_the_paper_on_fd001(cmapss_dir):
    predictor = RULPredictor(network=Recipe(batches=300, trained_folds=2)).fit("FD001")
    figures = predictor.evaluate("FD001")
    assert figures["rmse"] < 11.5
    assert figures["rmse_uncapped"] > figures["rmse"]
    assert figures["coverage"] > 0.8


@pytest.fixture
def mirror(tmp_path, empty_cache, cmapss_dir, monkeypatch):
    monkeypatch.delenv("RUL_DATA_DIR")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        monkeypatch.setattr(cmapss, "MIRRORS", [f"http://127.0.0.1:{server.server_port}/{n}.zip" for n in "abc"])
        yield tmp_path
        server.shutdown()


def test_download_passes_over_bad_mirrors_and_happens_once(mirror, cmapss_dir):
    with zipfile.ZipFile(mirror / "b.zip", "w") as archive:
        archive.writestr("train_FD001.txt", "altered")
    with pytest.raises(InputError, match=r"could not be downloaded.*checksums.*RUL_DATA_DIR"):
        load_fleet("FD001")
    with zipfile.ZipFile(inner := io.BytesIO(), "w") as archive:
        for name in cmapss.SHA256:
            archive.write(cmapss_dir / name, name)
    with zipfile.ZipFile(mirror / "c.zip", "w") as archive:
        archive.writestr("folder/CMAPSSData.zip", inner.getvalue())
    assert len(load_fleet("FD001")) == 100
    (mirror / "c.zip").unlink()
    assert len(load_fleet("FD003", split="test")) == 100
