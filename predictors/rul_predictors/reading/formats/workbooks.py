"""Excel workbooks."""

import datetime
import io
import re
import zipfile
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rul_predictors.errors import InputError
from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import HEAD, find_header, name_columns
from rul_predictors.reading.table import TEXT, Ledger, Table
from rul_predictors.support.wording import listing

ALL_SHEETS = "*"

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>')
_SHARED_TEXT = re.compile(rb'\bt="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')


def read_workbook(
    data: bytes, source: str, name: str, sheet: str | None, likely_sheet: str | None, ledger: Ledger
) -> list[Table]:
    """Read a workbook's sheet of data. A hidden sheet is read only if it is named.

    Args:
        data: The file's bytes.
        source: What messages call the file.
        name: Its short name.
        sheet: The sheet that the user named, or `ALL_SHEETS`.
        likely_sheet: A pattern for the name of the sheet to take, if none is named and several hold data.
        ledger: Is told which sheets were passed over.

    Returns:
        A table for each sheet that was read.

    Raises:
        InputError: If the sheet is missing, or it is unclear which to read.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    _check_unpacked_size(data, source)
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        sheets = [entry for entry in workbook.sheets_metadata if entry.typ == SheetTypeEnum.WorkSheet]
        titles = [entry.name for entry in sheets if entry.visible == SheetVisibleEnum.Visible]
        if sheet not in (None, ALL_SHEETS):
            titles = [entry.name for entry in sheets if entry.name.lower() == str(sheet).lower()]
            if not titles:
                raise InputError(f"{source} has no sheet {sheet!r}; its sheets are {listing(workbook.sheet_names)}")
        grids = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False).to_python(skip_empty_area=False)
            for title in titles
        }
    except CalamineError as error:
        raise ValueError(error) from None

    grids = {title: rows for title, rows in grids.items() if any(cell != "" for row in rows[:HEAD] for cell in row)}
    if not grids:
        raise InputError(f"{source} is empty")
    titles = [title for title, rows in grids.items() if len(rows) > 1 and len(rows[0]) > 1] or [next(iter(grids))]
    if len(titles) > 1 and sheet != ALL_SHEETS:
        likely = [title for title in titles if likely_sheet and re.fullmatch(likely_sheet, title, re.IGNORECASE)]
        if len(likely) != 1:
            raise InputError(
                f"{source} has several sheets of data ({listing(titles)}); name one with sheet= (--sheet), or pass "
                f"'{ALL_SHEETS}' to read each as a file"
            )
        titles = likely
    if others := [entry.name for entry in sheets if entry.name not in titles]:
        ledger.note(f"sheets not read: {listing(others)}")

    if sheet == ALL_SHEETS:
        return [_as_table(grids[title], f"{source}, sheet {title}", title, ledger) for title in titles]
    return [_as_table(grids[titles[0]], source, name, ledger)]


def _as_table(rows: Sequence[Sequence[object]], source: str, name: str, ledger: Ledger) -> Table:
    text = [[_as_typed(cell) for cell in row] for row in rows]
    cells = pd.DataFrame(text, dtype=TEXT)
    grid = Table.of(cells.mask(cells == ""), source, name, lines=np.arange(1, len(cells) + 1))
    return name_columns(grid, find_header(text[:HEAD]), ledger)


def _as_typed(cell: object) -> str:
    """Write a cell as a text file would hold it, so that both are read alike from here on."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.timedelta):  # Excel's [h]:mm:ss.
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return str(cell)


def _check_unpacked_size(data: bytes, source: str) -> None:
    """Refuse a small file that stands for a huge table. The library fills in every cell up to the furthest one."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(entry.file_size for entry in archive.infolist())
        limits.check_bytes(source, size)
        paths = archive.namelist()
        shared = b"".join(archive.read(path) for path in paths if path.lower().endswith("sharedstrings.xml"))
        text_lengths = np.array([len(entry) for entry in re.split(rb"<(?:\w+:)?si\b", shared)[1:]] or [0])

        for path in paths:
            if not re.search(r"worksheets/[^/]+\.xml$", path, re.IGNORECASE):
                continue
            xml = archive.read(path)
            places = _FILLED_CELL.findall(xml)
            rows = max((int(row) for row in {row for _, row in places}), default=0)
            columns = max((_column_number(letters) for letters in {letters for letters, _ in places}), default=0)
            limits.check_size(source, rows, columns)

            # Text that many cells share is stored once, but is copied into each when read.
            uses = np.array([int(number) for number in _SHARED_TEXT.findall(xml)], int)
            size += int(text_lengths.take(uses, mode="clip").sum())
            limits.check_bytes(source, size)


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + letter - ord("A") + 1
    return number
