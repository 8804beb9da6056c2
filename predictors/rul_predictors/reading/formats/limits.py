"""The largest input that is read. Each format checks before it unpacks, so that a refusal is quick."""

from rul_predictors.errors import InputError

MAX_BYTES = 2**30  # In a file or folder, once unpacked.
MAX_CELLS = 100_000_000
MAX_COLUMNS = 1_000


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table with too many columns or cells.

    Args:
        source: What messages call the table.
        rows: Its number of rows.
        columns: Its number of columns.
    """
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"{source}: {rows:,} rows of {columns:,} columns are past the limit of {MAX_COLUMNS:,} columns "
            f"and {MAX_CELLS:,} cells; thin the rows or drop columns"
        )


def check_bytes(source: str, size: int) -> None:
    """Refuse a file or folder of too many bytes.

    Args:
        source: What messages call it.
        size: Its bytes, once unpacked.
    """
    if size > MAX_BYTES:
        limit = f"{MAX_BYTES / 2**30:g} GiB"
        raise InputError(f"{source} is past the limit of {limit} once unpacked; thin the rows or drop columns")
