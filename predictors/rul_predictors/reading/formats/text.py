"""Text files: their encoding, their delimiter, and their cells."""

import codecs
import csv
import io
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from rul_predictors.errors import InputError
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import HEAD, find_header, name_columns
from rul_predictors.reading.formats.ragged import blame_shifted_rows
from rul_predictors.reading.table import TEXT, Ledger, Table

_DELIMITERS = [",", ";", "\t", "|"]
_SPACES = " "
_HEAD_CHARACTERS = 2**20
_BLOCK_BYTES = 2**22  # Arrow parses this much at a time, and a row must fit in it.


def decode(data: bytes, source: str, encoding: str | None, ledger: Ledger) -> str:
    """Turn a file's bytes into text: by its byte-order mark, or else as UTF-8, or else in the other encoding.

    Args:
        data: The bytes.
        source: What messages call the file.
        encoding: The other encoding. The default is Windows-1252.
        ledger: Is told if that default was used.

    Returns:
        The text.

    Raises:
        InputError: If it is in none of them.
    """
    from bs4.dammit import UnicodeDammit

    if not data.strip(b"\xef\xbb\xbf\xff\xfe"):  # Nothing, or only a byte-order mark.
        return ""
    try:
        other = codecs.lookup(encoding or "cp1252").name
    except LookupError:
        raise InputError(f"encoding {encoding!r} is unknown; examples are gbk, shift_jis and cp1251") from None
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
    return text


def read_text(text: str, source: str, name: str, ledger: Ledger) -> Table:
    """Split delimited text into a table.

    Args:
        text: The file's content.
        source: What messages call the file.
        name: Its short name.
        ledger: Is told of lines that are passed over or faulty.

    Returns:
        The table, whose cells are all text.
    """
    lines = [line for line in text[:_HEAD_CHARACTERS].splitlines()[:HEAD] if line.strip()]
    if not lines:
        raise InputError(f"{source} is empty")
    delimiter = _find_delimiter(lines)
    if delimiter == _SPACES:
        text = "\n".join([" ".join(line.split()) for line in text.splitlines()])
    elif any(f'{delimiter} "' in line for line in lines):
        text = text.replace(f'{delimiter} "', f'{delimiter}"')  # Arrow sees a quote only at the start of a cell.

    head = list(islice(csv.reader(io.StringIO(text[:_HEAD_CHARACTERS], newline=""), delimiter=delimiter), HEAD))
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"{source} is empty")
    header = find_header(head)
    widths = [len(row) for row in head[header.first :] if row] or [len(header.names)]
    usual_width = int(np.bincount(widths).argmax())
    limits.check_size(source, text.count("\n") or text.count("\r"), usual_width)

    cells, row_widths = _split(text, delimiter, usual_width, source)
    grid = Table.of(cells, source, name, lines=np.arange(1, len(cells) + 1), is_text=True)
    if '"' in text:
        _check_quotes(grid, delimiter, usual_width)
    if header.row is not None and usual_width == len(header.names) + 1 and _has_row_names(cells.iloc[header.first :]):
        header = header._replace(names=["", *header.names])

    table = name_columns(grid, header, ledger)
    expected_width = len(header.names) or usual_width
    blame_shifted_rows(table, grid.cells, row_widths, expected_width, ledger)
    return table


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


def _split(text: str, delimiter: str, width: int, source: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row of cells for each line, blank ones too, and how many cells each line had."""
    odd_rows: dict[int, str] = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        odd_rows[row.number - 1] = row.text
        return "skip"

    names = [str(n) for n in range(width)]
    parsed = arrow_csv.read_csv(
        pa.BufferReader(text.encode() if text.endswith(("\n", "\r")) else f"{text}\n".encode()),
        # Arrow numbers the odd rows only if it has one thread.
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=_BLOCK_BYTES),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values='"' in text, ignore_empty_lines=False, invalid_row_handler=set_aside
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
