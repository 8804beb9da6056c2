import hashlib
import io
import threading
import zipfile
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from rul_predictors import InputError, Recipe, load_fleet
from rul_predictors.fleets import cmapss
from rul_predictors.settings import ScalerSettings
from rul_predictors.signals.scaling import Scaler


@pytest.mark.parametrize(("name", "units", "conditions"), [("FD001", (100, 100), 1), ("FD004", (249, 248), 6)])
def test_cmapss(name, units, conditions, cmapss_dir):
    training, test = load_fleet(name), load_fleet(name, split="test")
    assert (len(training), len(test)) == units
    raw = np.loadtxt(cmapss_dir / f"train_{name}.txt")
    columns = [4 + n for n in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]
    np.testing.assert_array_equal(training.table[list(training.sensors)], raw[:, columns])
    np.testing.assert_array_equal(test.truth, np.loadtxt(cmapss_dir / f"RUL_{name}.txt"))
    assert (training.labels().max(), training.labels()[training.last_rows].max()) == (125, 0)
    assert len(Scaler.fit(training, Recipe().settings_for(ScalerSettings)).conditions.combinations) == conditions
    assert not load_fleet(cmapss_dir / f"test_{name}.txt").failed.any()


@pytest.fixture
def mirror(tmp_path, empty_cache, cmapss_dir, monkeypatch):
    monkeypatch.delenv("RUL_DATA_DIR")
    monkeypatch.setattr(cmapss, "_PAUSES", (0, 0, 0))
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


@pytest.fixture
def flaky(empty_cache, monkeypatch):
    """A mirror of one small file. Append what it is to do to its archive, for each of its first replies."""
    content, spoilers = np.random.default_rng(0).integers(10, size=5000).tobytes(), []
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("a.txt", content)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(archive.getvalue())))
            self.end_headers()
            self.wfile.write((spoilers.pop() if spoilers else bytes)(archive.getvalue()))

    monkeypatch.delenv("RUL_DATA_DIR", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(cmapss, "SHA256", {"a.txt": hashlib.sha256(content).hexdigest()})
    monkeypatch.setattr(cmapss, "_PAUSES", (0, 0, 0))
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(cmapss, "MIRRORS", [f"http://127.0.0.1:{server.server_port}/a.zip"])
        yield spoilers
        server.shutdown()


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: data[:100],  # The connection drops.
        lambda data: data[:35] + b"\xff" * 20 + data[55:],  # The compressed stream is corrupt.
        lambda data: data.replace(b"\x14\x00\x00\x00\x08\x00", b"\x14\x00\x00\x00\x63\x00"),  # So is its method.
        lambda data: b"<html>".ljust(len(data)),
    ],
)
def test_a_corrupt_download_is_tried_again_and_then_explained(spoil, flaky, capsys):
    flaky += [spoil] * 5
    with pytest.raises(InputError, match=r"could not be downloaded in 3 tries.*RUL_DATA_DIR"):
        cmapss.locate("a.txt")
    assert cmapss.locate("a.txt").stat().st_size == 40_000
    assert not flaky
    assert "Downloading C-MAPSS" in capsys.readouterr().err
