"""NASA's C-MAPSS turbofan data (Saxena, Goebel, Simon and Eklund, 2008): its layout, and where to get it.

A file has no header, and 26 columns: unit, cycle, 3 settings and 21 sensors. The benchmark uses 14 of
the sensors and caps RUL at 125 cycles. Test engines are cut short, and `RUL_FD00x.txt` holds their truth.
"""

import hashlib
import io
import os
import time
import zipfile
import zlib
from lzma import LZMAError
from pathlib import Path

from rul_predictors.errors import InputError
from rul_predictors.support.files import cache_dir, locked, write_atomically

NAMES = ("FD001", "FD002", "FD003", "FD004")
SETTINGS = ["setting1", "setting2", "setting3"]
COLUMNS = ["unit", "cycle", *SETTINGS, *(f"s{n}" for n in range(1, 22))]
SENSORS = [f"s{n}" for n in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]
RUL_CAP = 125.0

MIRRORS = [
    "https://data.nasa.gov/docs/legacy/CMAPSSData.zip",
    "https://zenodo.org/records/15346912/files/CMAPSSData.zip?download=1",
    "https://phm-datasets.s3.amazonaws.com/NASA/6.+Turbofan+Engine+Degradation+Simulation+Data+Set.zip",
]
SHA256 = {
    "RUL_FD001.txt": "a19c8ec94931949d0485bdc35118206e9c81c4547b422efb9cf86f4ceddbceca",
    "RUL_FD002.txt": "c851dd96a6ea6998d3c4a8f834d3c8013aa90e93a6ed950dc826ad0655b2906b",
    "RUL_FD003.txt": "df1e0566306b174a2de41c67a3e7a51877889598b78643fc3e5685259091b7cb",
    "RUL_FD004.txt": "196b836b85a95ac7fdbbf29c5fdf1657382eafa445644d114ffaaf50dc2975e1",
    "test_FD001.txt": "3cda7109ce17bafb5443f2ac926cfcf88154b941b8c4cf95eb55d1ddd6f52851",
    "test_FD002.txt": "de7b5bf7e998a985c378488480528b7c02cff1406a46740def362dda8d9b4e02",
    "test_FD003.txt": "299babd63c8d987cef079c4a425429f33b3a34797d803bbe2ad48c29dbd0d790",
    "test_FD004.txt": "1dc675fff0624bac10786927c6715b37d1297657137400d2b1a3138d777a3ba5",
    "train_FD001.txt": "963b5e22825b34d8b21c69e1aeb4af3e647050eb672ee8834ba4b5d91d2de0f8",
    "train_FD002.txt": "dac6c4dbc4e7c1bdeb5747da3d313d05c395bb99801b44a002b26a2ba13d788f",
    "train_FD003.txt": "2abbe9968cc5e8eb091980f51b20f62bb4127336d3482cb52071d53bf23329e2",
    "train_FD004.txt": "27ef6160b6a1dcb2613a88de9c239f763b223f02cdc41dc5cdedc5dc189b6218",
}
_PAUSES = (0, 1, 3)  # Seconds before each round of the mirrors.
_TIMEOUT = 20  # Seconds of silence after which a mirror has failed.
_CHUNK_BYTES = 2**16
# What a lost connection or a corrupt archive can raise. For an unknown method of compression it is a `RuntimeError`.
_DOWNLOAD_ERRORS = (OSError, EOFError, ValueError, RuntimeError, zipfile.BadZipFile, zlib.error, LZMAError)


def locate(file: str) -> Path:
    """Find one of the 12 files: in `RUL_DATA_DIR` if that is set, or else in the cache, after one download.

    Args:
        file: Its name, such as "train_FD001.txt".

    Returns:
        Its path.

    Raises:
        InputError: If `RUL_DATA_DIR` lacks it, or no mirror gives the right files.
    """
    if folder := os.environ.get("RUL_DATA_DIR"):
        path = Path(folder) / file
        if not path.is_file():
            raise InputError(f"RUL_DATA_DIR is {folder}, which holds no {file}")
        return path
    path = cache_dir() / "cmapss" / file
    if not _is_intact(path):
        with locked(path.parent):  # The workers of a vector env need only one download among them.
            if not _is_intact(path):
                for name, data in _download().items():
                    write_atomically(path.with_name(name), data)
    return path


def _is_intact(path: Path) -> bool:
    return path.is_file() and _checksum(path.read_bytes()) == SHA256[path.name]


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _unzip(data: bytes) -> dict[str, bytes]:
    """Return the content of each data file in an archive, by name."""
    files: dict[str, bytes] = {}
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        for entry in archive.namelist():
            name = Path(entry).name
            if name.endswith("CMAPSSData.zip"):  # One mirror wraps NASA's archive in another.
                files |= _unzip(archive.read(entry))
            elif name in SHA256:
                files[name] = archive.read(entry)
    return files


def _download() -> dict[str, bytes]:
    """Return all 12 files by name, from the first mirror that gives them intact. Each is tried several times."""
    failures = {}
    for pause in _PAUSES:
        time.sleep(pause)
        for url in MIRRORS:
            try:
                files = _unzip(_fetch(url))
            except _DOWNLOAD_ERRORS as error:
                failures[url] = type(error).__name__
                continue
            # Not every mirror publishes its archive's checksum, so we check the files inside.
            if {name: _checksum(data) for name, data in files.items()} == SHA256:
                return files
            failures[url] = "the files do not match their checksums"
    reasons = "; ".join(f"{url}: {reason}" for url, reason in failures.items())
    raise InputError(
        f"C-MAPSS could not be downloaded in {len(_PAUSES)} tries ({reasons}). Unzip CMAPSSData.zip into a folder "
        "and set RUL_DATA_DIR to it"
    )


def _fetch(url: str) -> bytes:
    """Download one file, with a progress bar on standard error."""
    import requests
    from tqdm import tqdm

    content = io.BytesIO()
    with requests.get(url, stream=True, timeout=_TIMEOUT) as response:
        response.raise_for_status()
        size = int(response.headers.get("content-length", 0)) or None
        with tqdm(total=size, desc="Downloading C-MAPSS", unit="B", unit_scale=True, leave=False) as bar:
            for chunk in response.iter_content(_CHUNK_BYTES):
                bar.update(content.write(chunk))
    return content.getvalue()
