"""From a file, as it was saved, to a table of cells under their column names."""

import gzip
import io
import re
import zlib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError

MAX_BYTES = 2**30  # a file or folder, after unzipping
MAX_CELLS = 100_000_000
MAX_COLUMNS = 1_000
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".gz", ".parquet", ".pq", ".xlsx")
_DELIMITERS = [",", ";", "\t", "|"]
_HEAD = 200  # lines searched for the header
_DATUM = re.compile(r"[-+\u2212]?[.,]?\d[-+\d.,:/ eETZ]*|[-+]?inf|nan", re.IGNORECASE)


class Table(NamedTuple):
    """A file's cells, not yet parsed, and whether it named its columns."""

    cells: pd.DataFrame  # its index holds each row's place in the file
    has_header: bool = True


def check_size(name: str, rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{name}: {rows:,} rows of {columns:,} columns are past the limit of {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells; thin the rows or drop columns"
        )


def check_bytes(name: str, size: int) -> None:
    """Refuse a file or folder of too many bytes."""
    if size > MAX_BYTES:
        raise InputError(f"{name} is past the limit of {MAX_BYTES / 2**30:g} GiB; thin the rows or drop columns")


def read_text(path: Path) -> str:
    """A text file's content, unzipped and decoded."""
    from charset_normalizer import from_bytes

    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    check_bytes(str(path), len(data))
    text = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV in UTF-8")
    return str(text)


def read_table(path: Path) -> Table:
    """The cells of a text file, a Parquet file or a workbook."""
    check_bytes(str(path), path.stat().st_size)
    try:
        if path.suffix.lower() in (".parquet", ".pq"):
            return _read_parquet(path)
        grid = _read_workbook(path) if path.suffix.lower() == ".xlsx" else _split(read_text(path), path)
    except InputError:
        raise
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {str(error).strip()}") from None
    return _find_header(grid.set_axis(np.arange(1, len(grid) + 1)), path)


def from_frame(frame: pd.DataFrame, name: str) -> Table:
    """A DataFrame's cells, with a named index as columns."""
    check_size(name, *frame.shape)
    if any(level is not None for level in frame.index.names) or isinstance(frame.index, pd.DatetimeIndex):
        frame = frame.reset_index(drop=any(level in frame.columns for level in frame.index.names))
    named = not pd.api.types.is_integer_dtype(frame.columns)
    names = _distinct([str(c).strip() if named else "" for c in frame.columns], name)
    return Table(frame.set_axis(names, axis=1).set_axis(np.arange(1, len(frame) + 1)).dropna(how="all"), named)


def _read_parquet(path: Path) -> Table:
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    check_size(str(path), metadata.num_rows, metadata.num_columns)
    return from_frame(pd.read_parquet(path), str(path))


def _read_workbook(path: Path) -> pd.DataFrame:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="calamine")
    except CalamineError as error:
        raise ValueError(error) from None
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or dict([*sheets.items()][:1])
    if len(tables) > 1:
        raise InputError(f"{path} has several sheets of data ({', '.join(tables)}); save the one to use on its own")
    (sheet,) = tables.values()
    check_size(str(path), *sheet.shape)
    return sheet.astype("string[pyarrow]")


def _split(text: str, path: Path) -> pd.DataFrame:
    from clevercsv import Detector, reader

    lines = [line for line in text[: 2**18].splitlines()[:_HEAD] if line.strip()]
    if not lines:
        raise InputError(f"{path} is empty")
    sample = "\n".join(lines[len(lines) // 2 :][:12] if len(lines) > 8 else lines)
    # A comma is the delimiter only if no other runs through every line: it may be the decimal mark.
    offered = [d for d in _DELIMITERS[1:] if all(d in line for line in sample.split("\n"))] or _DELIMITERS
    dialect = Detector().detect(sample, delimiters=offered) if any(d in sample for d in offered) else None
    delimiter = dialect.delimiter if dialect else ""
    if delimiter in ("", ",") and len(lines[0].split()) == len(lines[-1].split()) > 1 and "," not in lines[0]:
        delimiter = ""
    if delimiter:
        width = max(map(len, reader(lines, delimiter=delimiter, quotechar='"')))
    else:
        spaced = len(lines[-1].split()) > 1
        delimiter, width = (r"\s+", max(len(line.split()) for line in lines)) if spaced else ("\t", 1)
    check_size(str(path), text.count("\n") or text.count("\r"), width)
    return pd.read_csv(
        io.StringIO(text), sep=delimiter, names=range(width), index_col=False, dtype="string[pyarrow]",
        na_filter=False, skip_blank_lines=False, skipinitialspace=True,
    )  # fmt: skip


def _find_header(grid: pd.DataFrame, path: Path) -> Table:
    """Drop empty rows and columns, titles above the header, and repeats of the header."""
    grid = grid.apply(lambda column: column.fillna("").str.strip())
    filled = (grid != "").to_numpy(bool)
    grid = grid.loc[filled.any(1), filled.any(0)]
    if grid.empty:
        raise InputError(f"{path} is empty")
    head = grid.head(_HEAD).to_numpy().tolist()
    used = np.array([sum(map(bool, row)) for row in head])
    data = np.array([sum(bool(_DATUM.fullmatch(cell)) for cell in row) for row in head])
    first = int(np.argmax((2 * data > data.max()) & (2 * used > np.median(used))))
    if not data.any():
        raise InputError(f"{path} has no rows of numbers")
    above = [n for n in range(first) if 2 * used[n] > used[first:].max() and not head[n][0].startswith("#")]
    above = above or [n for n in range(first) if used[n] == used[first]]
    if not above:
        return Table(grid.iloc[first:].set_axis(_distinct([""] * grid.shape[1], str(path)), axis=1), has_header=False)
    at = max(above, key=lambda n: used[n])  # the first of the fullest, so a row of measurement units is passed over
    names, body = head[at], grid.iloc[first:]
    named = int(np.argmax([bool(name) for name in names]))
    body = body[body.iloc[:, named] != names[named]].set_axis(_distinct(names, str(path)), axis=1)
    return Table(body.loc[:, [bool(name) or bool((body[c] != "").any()) for name, c in zip(names, body, strict=True)]])


def _distinct(names: list[str], source: str) -> list[str]:
    names = [name.lstrip("\ufeff#").strip() or name or f"column {n}" for n, name in enumerate(names, 1)]
    if names and (repeated := Counter(names).most_common(1)[0])[1] > 1:
        raise InputError(f"{source}: {repeated[1]} columns are named {repeated[0]!r}; give each its own name")
    return names


def read_folder(folder: Path) -> dict[str, Table]:
    """Each data file's table, under its name, in the order of the names."""
    paths = [p for p in sorted(folder.iterdir()) if p.suffix.lower() in SUFFIXES and not p.name.startswith((".", "~$"))]
    paths = [p for p in paths if p.stem.lower() not in ("readme", "license", "licence")]
    if not paths:
        raise InputError(f"{folder} holds no data file ({', '.join(SUFFIXES)})")
    check_bytes(str(folder), sum(p.stat().st_size for p in paths))
    tables, rows = {}, 0
    for path in paths:
        table = tables[path.name] = read_table(path)
        rows += len(table.cells)
        check_size(str(folder), rows, table.cells.shape[1])
        if odd := set(table.cells.columns) ^ set(tables[paths[0].name].cells.columns):
            raise InputError(f"{path} and {paths[0].name} have different columns: {', '.join(sorted(odd))}")
    return tables
