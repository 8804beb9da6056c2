"""Tables whose cells already have types: DataFrames and Parquet files."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from rul_predictors.reading.formats import limits
from rul_predictors.reading.formats.header import distinct_names
from rul_predictors.reading.formats.raw_cells import may_be_raw, to_plain
from rul_predictors.reading.table import Ledger, Table

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_NUMBER_BYTES = 8
_LONGEST_NAME = 256  # A binary cell with more bytes than this is taken for a picture or a waveform, not a name.
_NOT_SCALARS = "it holds lists or raw bytes"


def read_frame(frame: pd.DataFrame, source: str, name: str, ledger: Ledger) -> Table:
    """Take a DataFrame's cells. An index that has a name, or holds dates, counts as columns.

    Args:
        frame: The DataFrame. If it came from `pd.concat` of a dict, each key's rows are a part of their own.
        source: What messages call it.
        name: Its short name.
        ledger: Is told of columns that hold lists or raw bytes, which are left out.

    Returns:
        The table, without blank rows.
    """
    limits.check_size(source, *frame.shape)
    has_header = not pd.api.types.is_integer_dtype(frame.columns)
    headings = [str(label) for label in frame.columns]
    cells = frame.set_axis(distinct_names(headings if has_header else [""] * len(headings), source), axis=1)
    cells = cells.reset_index(drop=True)

    keys = None
    for level in reversed(range(frame.index.nlevels)):
        values = frame.index.get_level_values(level)
        is_time = values.dtype.kind in "mM" or isinstance(values, pd.PeriodIndex)
        if values.name is not None or is_time:
            heading = "index" if values.name is None else str(values.name)
            if heading not in cells:
                cells.insert(0, heading, values)
        elif level == 0 and frame.index.nlevels > 1:
            keys = values

    for heading, column in list(cells.items()):
        if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind in "mM":
            cells[heading] = pa.array(column).to_pandas(date_as_object=False)
        elif isinstance(column.dtype, pd.PeriodDtype):
            cells[heading] = column.dt.to_timestamp()
        elif may_be_raw(column):
            if (plain := to_plain(column)) is not None:
                cells[heading] = plain
            else:
                ledger.left_out[heading] = _NOT_SCALARS
                del cells[heading]

    table = replace(Table.of(cells, source, name, lines=np.arange(1, len(cells) + 1)), has_header=has_header)
    if keys is not None:
        part, parts = pd.factorize(keys, use_na_sentinel=False)
        table = replace(table, parts=[str(key) for key in parts], labels=[source] * len(parts), part=part)
    return table.take(np.flatnonzero(cells.notna().any(axis=1)))


def read_parquet(data: bytes, source: str, name: str, ledger: Ledger) -> Table:
    """Read a Parquet file, once it is known to fit the limits.

    Args:
        data: The file's bytes.
        source: What messages call it.
        name: Its short name.
        ledger: Is told of columns that hold lists or raw bytes, which are not read.

    Returns:
        The table.
    """
    from pyarrow.parquet import ParquetFile

    file = ParquetFile(pa.BufferReader(data))
    limits.check_size(source, file.metadata.num_rows, len(file.schema_arrow))
    columns, unread = [], []
    for column in file.schema_arrow:
        kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        is_composite = pa.types.is_nested(kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind)
        if is_composite or ("binary" in str(kind) and _begins_with_blob(file, column.name)):
            unread.append(column.name)
        else:
            columns.append(column.name)
    _check_unpacked_size(file, columns, source)
    cells = file.read(columns)
    cells.validate(full=True)  # Text that is not UTF-8 would otherwise fail much later.
    table = read_frame(cells.to_pandas(), source, name, ledger)
    ledger.left_out |= dict.fromkeys(unread, _NOT_SCALARS)
    return table


def _begins_with_blob(file: "ParquetFile", name: str) -> bool:
    """Look at a binary column's first cell, so that a column of pictures or waveforms need never be unpacked."""
    batch = next(file.iter_batches(1, columns=[name], use_threads=False), None)
    return batch is not None and len(batch.column(0)[0].as_py() or b"") > _LONGEST_NAME


def _check_unpacked_size(file: "ParquetFile", columns: list[str], source: str) -> None:
    """Refuse a small file that stands for a huge table.

    A text that many rows share is stored once, and the file does not say how large they are in all. So we unpack each
    column of text a little at a time, and count.
    """
    metadata = file.metadata
    size = _NUMBER_BYTES * metadata.num_rows * len(columns)
    for n in range(metadata.num_columns):
        column = file.schema.column(n)
        if column.physical_type != "BYTE_ARRAY" or column.path not in columns:
            continue
        stored = [
            metadata.row_group(group).column(n).total_uncompressed_size for group in range(metadata.num_row_groups)
        ]
        limits.check_bytes(source, size + sum(stored))
        longest_possible = max(stored, default=1) + 1
        rows_at_once = max(1, limits.MAX_BYTES // 4 // longest_possible)
        for batch in file.iter_batches(rows_at_once, columns=[column.path], use_threads=False):
            text = batch.column(0)
            size += (text.dictionary_decode() if pa.types.is_dictionary(text.type) else text).nbytes
            limits.check_bytes(source, size)
    limits.check_bytes(source, size)
