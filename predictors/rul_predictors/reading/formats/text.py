"""Text files: their encoding, their delimiter, and their cells."""

import codecs
import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rul_predictors.errors import InputError
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import HEAD, find_header, name_columns
from rul_predictors.reading.formats.ragged import blame_shifted_rows
from rul_predictors.reading.formats.regular import Spelling, read_regular
from rul_predictors.reading.table import TEXT, Ledger, Table
from rul_predictors.support.indexing import chunks

_DELIMITERS = [",", ";", "\t", "|"]
_SPACES = " "
_BLOCK_BYTES = 2**22  # Arrow parses this much at a time, and a row must fit in it.


def decode(data: bytes, source: str, encoding: str | None, ledger: Ledger) -> bytes:
    """Decode a file's bytes: by its byte-order mark, or else as UTF-8, or else in the other encoding.

    Args:
        data: The bytes.
        source: What messages call the file.
        encoding: The other encoding. The default is Windows-1252.
        ledger: Is told if that default was used.

    Returns:
        The text in UTF-8, with no byte-order mark.

    Raises:
        InputError: If it is in none of them.
    """
    if data in (b"", codecs.BOM_UTF8, codecs.BOM_UTF16_LE):
        return b""
    try:
        other = codecs.lookup(encoding or "cp1252").name
    except LookupError:
        raise InputError(f"encoding {encoding!r} is unknown; examples are gbk, shift_jis and cp1251") from None
    if data.isascii() and b"\0" not in data:  # It is UTF-8 as it stands, which spares a slow import and two copies.
        return data
    from bs4.dammit import UnicodeDammit

    is_wide = other.startswith(("utf-16", "utf-32")) and b"\0" in data  # Such text can pass for UTF-8.
    order = [other] if is_wide else ["utf-8", other]
    decoded = UnicodeDammit(data, user_encodings=order)
    used = codecs.lookup(decoded.original_encoding or "ascii").name
    text = decoded.unicode_markup
    by_mark = decoded.detector.sniffed_encoding is not None
    if text is None or "\0" in text or not (used in order or by_mark) or decoded.contains_replacement_characters:
        raise InputError(
            f"{source} is not text in UTF-8, UTF-16 or {encoding or 'Windows-1252'}; if it is text, name its encoding "
            "with encoding= (--encoding)"
        )
    if used == "cp1252" and not encoding:
        ledger.note("the text is not UTF-8, so it was read as Windows-1252; if names look wrong, pass --encoding")
    return decoded.markup if used == "utf-8" else text.encode()


def read_text(data: bytes, source: str, name: str, spelling: Spelling | None, ledger: Ledger) -> Table:
    """Split delimited text into a table.

    Args:
        data: The file's content, in UTF-8.
        source: What messages call the file.
        name: Its short name.
        spelling: If given, plain numbers and dates may be parsed at once, which is quicker.
        ledger: Is told of lines that are passed over or faulty.

    Returns:
        The table.
    """
    lines = [line for line in islice(_first_lines(data), HEAD) if line.strip()]
    if not lines:
        raise InputError(f"{source} is empty")
    ends_with_newline = data.endswith((b"\n", b"\r"))
    delimiter = _find_delimiter([line.rstrip("\r\n") for line in lines])
    if delimiter == _SPACES:
        data = b"\n".join([b" ".join(line.split()) for line in data.splitlines()])
    elif any(f'{delimiter} "' in line for line in lines):  # Arrow sees a quote only at the start of a cell.
        data = data.replace(f'{delimiter} "'.encode(), f'{delimiter}"'.encode())

    rows = csv.reader(_first_lines(data), delimiter=delimiter)
    head = list(islice(rows, HEAD))
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{source} is empty")
    header = find_header(head)
    first_rows = head[header.first :]
    usual_width = int(np.bincount([len(row) for row in first_rows if row] or [len(header.names)]).argmax())
    limits.check_size(source, _count(data, "\n") or _count(data, "\r"), usual_width)

    has_a_line_each = rows.line_num == len(head)
    if spelling and has_a_line_each:
        names = header.names or [""] * usual_width
        if regular := read_regular(data, delimiter, header.first, names, first_rows, spelling):
            cells, decimal = regular
            body = Table.of(cells, source, name, lines=np.arange(len(cells)) + header.first + 1, from_text=True)
            return replace(name_columns(body, header, ledger), decimal=decimal)

    cells, widths = _split(data, delimiter, usual_width, source)
    grid = Table.of(cells, source, name, lines=np.arange(1, len(cells) + 1), from_text=True)
    if b'"' in data:
        _check_quotes(grid, delimiter, usual_width)
    if header.names and usual_width == len(header.names) + 1 and _has_row_names(cells.iloc[header.first :]):
        header = header._replace(names=["", *header.names])
    table = name_columns(grid, header, ledger)
    blame_shifted_rows(table, grid.cells, widths, len(header.names) or usual_width, ledger)
    ends_in_data = len(table) > 1 and table.line[-1] == len(widths)
    last_is_shortest = (widths[-1] < widths[header.first : -1]).all()
    if ends_in_data and last_is_shortest and not ends_with_newline:
        ledger.blame(table, np.array([len(table) - 1]), "the file ends in the middle of this line; remove or mend it")
    return table


def read_as_one(files: list[bytes], source: str, spelling: Spelling | None) -> Table | None:
    """Parse text files that have the same header in one go. For thousands of small files, that is far quicker.

    Args:
        files: Their contents, in UTF-8.
        source: What messages call them all.
        spelling: As for `read_text`.

    Returns:
        A table with a part for each, which is yet to be named. None if any has more than a header and its rows.
    """
    headers, bodies = zip(*(data.partition(b"\n")[::2] for data in files), strict=True)
    bodies = tuple(body if body.endswith(b"\n") else body + b"\n" for body in bodies)
    if len(set(headers)) > 1:
        return None
    ledger = Ledger()
    try:
        table = read_text(b"".join([headers[0], b"\n", *bodies]), source, source, spelling, ledger)
    except (InputError, csv.Error, pa.ArrowException):  # Reading each file alone will give the right line.
        return None
    rows = np.array([body.count(b"\n") for body in bodies])
    if ledger.notes or not table.has_header or len(table) != rows.sum():
        return None
    part = np.repeat(np.arange(len(files)), rows)
    return replace(table, part=part, line=table.line - (np.cumsum(rows) - rows)[part])


def _first_lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8", newline="")


def _count(data: bytes, character: str) -> int:
    """Count a character, a few times faster than `bytes.count` does."""
    codes = np.frombuffer(data, np.uint8)
    return sum(int(np.count_nonzero(codes[part] == ord(character))) for part in chunks(len(codes), 2**18))


def _find_delimiter(lines: list[str]) -> str:
    sample = lines[len(lines) // 2 :][:12] if len(lines) > 8 else lines
    in_every_line = [mark for mark in _DELIMITERS if all(mark in line for line in sample)]
    # A comma is the delimiter only if no other runs through every line, since it may be the decimal mark.
    offered = [mark for mark in in_every_line if mark != ","] or _DELIMITERS
    present = [mark for mark in offered if any(mark in line for line in sample)]

    delimiter = ""
    if len(present) == 1 and present == in_every_line:
        delimiter = present[0]
    elif present:
        from clevercsv import Detector

        dialect = Detector().detect("\n".join(sample), delimiters=offered)
        delimiter = (dialect.delimiter if dialect else None) or ""

    words_line_up = len(lines[0].split()) == len(lines[-1].split()) > 1
    if delimiter == "," and words_line_up and "," not in lines[0]:  # Spaces, with decimal commas.
        return _SPACES
    return delimiter or (_SPACES if len(lines[-1].split()) > 1 else "\t")


def _split(data: bytes, delimiter: str, width: int, source: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row of cells for each line, blank ones too, and how many cells each line had."""
    odd_rows: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows[row.number - 1] = row.text
        return "skip"

    names = [str(n) for n in range(width)]
    parsed = arrow_csv.read_csv(
        pa.BufferReader(data if data.endswith((b"\n", b"\r")) else data + b"\n"),
        # Arrow numbers the odd rows only if it has one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=b'"' in data,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.large_string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    cells = parsed.to_pandas(types_mapper=lambda _: TEXT, use_threads=False).set_axis(range(width), axis=1)
    widths = np.full(len(cells) + len(odd_rows), width)
    if not odd_rows:
        return cells, widths

    # Arrow takes only rows of one width. The others, such as titles, are split here and put back in their places.
    positions = np.array(list(odd_rows))
    split_rows = [next(csv.reader(io.StringIO(row, newline=""), delimiter=delimiter)) for row in odd_rows.values()]
    widths[positions] = [len(row) for row in split_rows]
    limits.check_size(source, len(widths), int(widths.max()))
    odd_cells = pd.DataFrame(split_rows, dtype=TEXT)
    both = pd.concat([cells, odd_cells.mask(odd_cells == "")], ignore_index=True).astype(TEXT)
    order = np.argsort(np.concatenate([np.delete(np.arange(len(widths)), positions), positions]), kind="stable")
    return both.take(order).reset_index(drop=True), widths


def _check_quotes(grid: Table, delimiter: str, width: int) -> None:
    """Refuse a quote that is left open, since the rows after it would vanish into one cell."""
    for _, column in grid.cells.items():
        for row in np.flatnonzero(column.str.contains("\n", regex=False).to_numpy(bool, na_value=False)):
            inner_lines = column.iloc[row].splitlines()[1:]
            if width > 1 and any(line.count(delimiter) == width - 1 for line in inner_lines):
                raise InputError(f"{grid.place(int(row))}: a quote opens here and takes in the rows below; close it")


def _has_row_names(cells: pd.DataFrame) -> bool:
    """Tell whether the column that has no heading is the first, as R writes it, and not an empty last one."""
    return bool(cells.iloc[:, -1].notna().any()) and cells.iloc[:, 0].dropna().is_unique
