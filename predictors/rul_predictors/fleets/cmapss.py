"""NASA's C-MAPSS turbofan data (Saxena, Goebel, Simon and Eklund, 2008): its layout, and where to get it.

A file has no header, and 26 columns: unit, cycle, 3 settings and 21 sensors. The benchmark uses 14 of
the sensors and caps RUL at 125 cycles. Test engines are cut short, and `RUL_FD00x.txt` holds their truth.
"""

import hashlib
import io
import os
import zipfile
from pathlib import Path

from rul_predictors.errors import InputError
from rul_predictors.support.files import cache_dir, write_atomically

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
    if not path.is_file() or _checksum(path.read_bytes()) != SHA256[file]:
        _download(path.parent)
    return path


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


def _download(folder: Path) -> None:
    """Write all 12 files to a folder, from the first mirror that has them intact."""
    import pooch

    download = pooch.HTTPDownloader(timeout=30)
    failures = []
    for url in MIRRORS:
        archive = io.BytesIO()
        try:
            download(url, archive, None)
            files = _unzip(archive.getvalue())
        except (OSError, zipfile.BadZipFile) as error:
            failures.append(f"{url}: {type(error).__name__}")
            continue
        # Not every mirror publishes its archive's checksum, so we check the files inside.
        checksums = {name: _checksum(data) for name, data in files.items()}
        if checksums != SHA256:
            failures.append(f"{url}: the files do not match their checksums")
            continue
        for name, data in files.items():
            write_atomically(folder / name, data)
        return
    raise InputError(
        f"C-MAPSS could not be downloaded ({'; '.join(failures)}). Unzip CMAPSSData.zip into a folder "
        "and set RUL_DATA_DIR to it"
    )
