"""From whatever holds the logs to one table: a file, a folder, a zip, or DataFrames."""

import csv
import gzip
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rul_predictors.errors import InputError
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.frames import read_frame, read_parquet
from rul_predictors.reading.formats.regular import Spelling
from rul_predictors.reading.formats.text import decode, read_as_one, read_text
from rul_predictors.reading.formats.workbooks import read_workbook
from rul_predictors.reading.table import Ledger, Table
from rul_predictors.support.wording import listing

LIST = "the list"  # What messages call a list of tables.

_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", *_PARQUET, *_WORKBOOK)  # Those that count in a folder or a zip.
_NOT_DATA = ("readme", "license", "licence")
_OTHER_FORMATS = {
    r"\.mat": "a MATLAB file; load it with scipy.io.loadmat and pass a DataFrame, or save it as CSV with writetable",
    r"\.(h5|hdf5|hdf|nc)": "an HDF5 or NetCDF file; load it with h5py and pass a DataFrame, or save it as CSV",
    r"\.(npy|npz|pkl|pickle|feather)": "a Python file format; load it yourself and pass a DataFrame",
    r"\.(json|jsonl|xml|tdms|rda|rds|rdata|db|sqlite)": "in a format that is not read; save it as CSV or Parquet",
    r"\.(xls|xlsb|ods)": "a kind of workbook that is not read; save it as .xlsx or CSV",
    r"\.(7z|rar|tar|tgz|tar\.gz|bz2|xz|zst)": "an archive that is not read; unpack it, and pass the file or folder",
}
_UNREADABLE = (ValueError, OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error, pa.ArrowException)


@dataclass
class Source:
    """Reads one input of the user's, within the limits.

    Attributes:
        ledger: Is told of all that is passed over.
        encoding: The encoding of text that is not UTF-8 or UTF-16.
        sheet: The sheet that the user named.
        likely_sheet: A pattern for the name of the sheet to take, if none is named and several hold data.
        other_input: A file that is read apart, such as the events, and so is passed over in a folder.
        spelling: If given, the numbers and dates of text files may be parsed as it is read.
    """

    ledger: Ledger
    encoding: str | None = None
    sheet: str | None = None
    likely_sheet: str | None = None
    other_input: Any = None
    spelling: Spelling | None = None
    _bytes: int = field(default=0, init=False)

    def read(self, data: Any, frame_name: str = "the DataFrame") -> Table:
        """Read the input.

        Args:
            data: A path, a DataFrame, or a list or dict of them.
            frame_name: What messages call it, if it is a DataFrame.

        Returns:
            Its rows, one part after another. There may be none.

        Raises:
            InputError: If it cannot be read, is past the limits, or its parts have different columns.
        """
        if isinstance(data, pd.DataFrame):
            if self.sheet is not None:
                raise InputError(f"{frame_name} is not a workbook, so it has no sheet {self.sheet!r}")
            return read_frame(data, frame_name, frame_name, self.ledger)
        if isinstance(data, Mapping | list | tuple):
            return self._read_collection(data)
        if not isinstance(data, str | os.PathLike):
            raise InputError(
                f"data must be a path, a DataFrame, a list or dict of them, or a Fleet, not {type(data).__name__}"
            )

        path = Path(data)
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        if path.is_dir():
            return self._read_folder(path)
        if path.suffix.lower() == ".zip":
            return self._read_zip(path)
        content = self._unpack(partial(_read_bytes, path), str(path), str(path))
        return _join(self._parse(content, str(path), _stem(path.name)), str(path))

    def _read_collection(self, data: Mapping[Any, Any] | list[Any] | tuple[Any, ...]) -> Table:
        is_dict = isinstance(data, Mapping)
        source = "the dict" if is_dict else LIST
        items = data.items() if isinstance(data, Mapping) else enumerate(data, 1)
        self.spelling = None
        tables, rows = [], 0
        for key, item in items:
            if not isinstance(item, pd.DataFrame | str | os.PathLike):
                raise InputError(f"{source} must hold DataFrames or paths, but {key!r} is {type(item).__name__}")
            table = self.read(item, f"frame {key!r}")
            if len(table.parts) == 1 and (is_dict or isinstance(item, pd.DataFrame)):
                table = replace(table, parts=[str(key)])
            tables.append(table)
            rows += len(table)
            limits.check_size(source, rows, table.cells.shape[1])
        if not tables:
            raise InputError(f"{source} is empty")
        return _join(tables, source)

    def _read_folder(self, folder: Path) -> Table:
        other = Path(self.other_input).resolve() if isinstance(self.other_input, str | os.PathLike) else None
        paths = [path for path in folder.iterdir() if path.resolve() != other]
        if not any(_is_data_file(path.name) for path in paths):
            paths = [path for path in folder.rglob("*") if path.is_file() and path.resolve() != other]
        files = {path.relative_to(folder).as_posix(): path for path in paths}
        names = self._choose_files(list(files), str(folder))
        limits.check_bytes(str(folder), sum(files[name].stat().st_size for name in names))
        return self._read_files({name: partial(_read_bytes, files[name]) for name in names}, str(folder))

    def _read_zip(self, path: Path) -> Table:
        try:
            with zipfile.ZipFile(path) as archive:
                files = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
                names = self._choose_files(list(files), str(path))
                limits.check_bytes(str(path), sum(files[name].file_size for name in names))
                return self._read_files({name: partial(archive.read, files[name]) for name in names}, str(path))
        except (zipfile.BadZipFile, RuntimeError) as error:  # The second is for a password, or a rare compression.
            raise InputError(f"{path} cannot be read: {error}") from None

    def _choose_files(self, names: list[str], source: str) -> list[str]:
        visible = [name for name in names if not re.search(r"(^|/)(\.|~\$|__MACOSX)", name)]
        chosen = sorted((name for name in visible if _is_data_file(name)), key=_natural_order)
        if not chosen:
            for name in visible:
                _check_format(f"{source}/{name}")
            raise InputError(f"{source} holds no data file ({', '.join(_SUFFIXES)})")
        kinds = {match[1].lower() for name in chosen if (match := re.search(r"(?i)\b(train|test|RUL)_FD00\d", name))}
        if len(kinds) > 1:
            raise InputError(
                f"{source} holds NASA's C-MAPSS files, which are training sets, test sets and truths. Pass one file, "
                "or set RUL_DATA_DIR to their folder and pass a name such as FD001"
            )
        if others := sorted(set(visible) - set(chosen)):
            self.ledger.note(f"not read, since they are not data files: {listing(others, 5)}")
        return chosen

    def _read_files(self, files: dict[str, Callable[[], bytes]], source: str) -> Table:
        # A file's short name is its path within the folder that they all share.
        shared = os.path.commonpath([PurePosixPath("/", name).parent for name in files])
        labels = [f"{source}/{name}" for name in files]
        names = [_stem(PurePosixPath("/", name).relative_to(Path(shared).as_posix()).as_posix()) for name in files]
        contents = [self._unpack(read, label, source) for read, label in zip(files.values(), labels, strict=True)]
        are_text = self.sheet is None and all(map(_is_text_file, labels))
        if are_text and (table := read_as_one(contents, source, self.spelling)) and len(set(names)) == len(names):
            return replace(table, parts=names, labels=labels)

        # The columns of several files must have the same types, so those stay as text until they are joined.
        self.spelling = None
        tables, rows = [], 0
        for data, label, name in zip(contents, labels, names, strict=True):
            for table in self._parse(data, label, name):
                tables.append(table)
                rows += len(table)
                limits.check_size(source, rows, table.cells.shape[1])
        if any(len(table) for table in tables):
            if empty := [table.source for table in tables if len(table) == 0]:
                self.ledger.note(f"no rows in {listing(empty, 5)}")
            tables = [table for table in tables if len(table)]
        return _join(tables, source)

    def _unpack(self, read_bytes: Callable[[], bytes], label: str, source: str) -> bytes:
        """Return a file's content, which for text is in UTF-8."""
        _check_format(label)
        with _reading(label):
            data = read_bytes()
            if label.lower().endswith(".gz"):
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limits.MAX_BYTES + 1)
            self._bytes += len(data)
            limits.check_bytes(source, self._bytes)
            return decode(data, label, self.encoding, self.ledger) if _is_text_file(label) else data

    def _parse(self, data: bytes, label: str, name: str) -> list[Table]:
        with _reading(label):
            if label.lower().endswith(_WORKBOOK):
                return read_workbook(data, label, name, self.sheet, self.likely_sheet, self.ledger)
            if self.sheet is not None:
                raise InputError(f"{label} is not a workbook, so it has no sheet {self.sheet!r}")
            if label.lower().endswith(_PARQUET):
                return [read_parquet(data, label, name, self.ledger)]
            return [read_text(data, label, name, self.spelling, self.ledger)]


@contextmanager
def _reading(label: str) -> Iterator[None]:
    """Turn what the libraries raise for a damaged file into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"{label} cannot be read: {str(error).strip()}") from None


def _is_text_file(name: str) -> bool:
    return not name.lower().endswith((*_PARQUET, *_WORKBOOK))


def _read_bytes(path: Path) -> bytes:
    limits.check_bytes(str(path), path.stat().st_size)
    with path.open("rb") as file:
        return file.read(path.stat().st_size or limits.MAX_BYTES + 1)  # A pipe has no size.


def _stem(name: str) -> str:
    return re.sub(r"(?i)(\.\w+)?\.gz$|\.\w+$", "", name)


def _is_data_file(name: str) -> bool:
    path = PurePosixPath(name.lower())
    return path.suffix in _SUFFIXES and path.stem not in _NOT_DATA and not path.name.startswith((".", "~$"))


def _natural_order(name: str) -> list[str]:
    """Put "day_2" before "day_10"."""
    return [piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", name)]


def _check_format(label: str) -> None:
    for suffixes, advice in _OTHER_FORMATS.items():
        if re.search(f"(?i){suffixes}$", label):
            raise InputError(f"{label} is {advice}")


def _join(tables: list[Table], source: str) -> Table:
    """Put tables with the same columns one after another."""
    first = tables[0]
    if len(tables) == 1:
        return replace(first, source=source)
    for table in tables:
        if odd := set(table.names) ^ set(first.names):
            raise InputError(f"{table.source} and {first.source} have different columns: {listing(sorted(odd))}")

    parts = [part for table in tables for part in table.parts]
    labels = [label for table in tables for label in table.labels]
    for part, count in Counter(parts).items():
        if count > 1:
            twins = [label for label, name in zip(labels, parts, strict=True) if name == part]
            raise InputError(f"{' and '.join(twins)} would have the same name; keep or rename one")

    parts_before = np.cumsum([0, *(len(table.parts) for table in tables)])
    return Table(
        cells=pd.concat([table.cells for table in tables], ignore_index=True),
        source=source,
        parts=parts,
        labels=labels,
        part=np.concatenate([table.part + before for table, before in zip(tables, parts_before, strict=False)]),
        line=np.concatenate([table.line for table in tables]),
        faults=np.concatenate([table.faults for table in tables]),
        from_text=all(table.from_text for table in tables),
        has_header=first.has_header,
    )
