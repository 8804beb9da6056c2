"""Evaluations on disk, in SQLite. Any trouble with the file makes a look-up miss, and nothing worse."""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from pathlib import Path

from rul_env.tuning.evaluation import Evaluation
from rul_predictors.fleets import Point

_CREATE_TABLE = """CREATE TABLE IF NOT EXISTS evaluations
    (key TEXT, length INTEGER, neighbors INTEGER, value TEXT, checksum TEXT, PRIMARY KEY (key, length, neighbors))"""
_SELECT = "SELECT * FROM evaluations WHERE key = ?"
_INSERT = """INSERT INTO evaluations VALUES (?, ?, ?, ?, ?) ON CONFLICT (key, length, neighbors)
    DO UPDATE SET value = excluded.value, checksum = excluded.checksum
    WHERE checksum IS NOT checksum_of(key, length, neighbors, value)"""
type _Row = tuple[str, int, int, str, str]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Store:
    """A file of evaluations. Each call opens its own connection, so threads, forks and processes can share it.

    Args:
        path: The file. It is made on the first write.
    """

    path: Path

    def read(self, key: str) -> dict[Point, Evaluation]:
        """Read all of one objective's evaluations.

        Args:
            key: The objective's `key`.

        Returns:
            The evaluations by (L, M), without any that fail their checksum.
        """
        if not self.path.exists():
            return {}
        evaluations = {}
        for _, window, n_neighbors, value, checksum in self._execute(_SELECT, [(key,)]):
            if checksum == _checksum(key, window, n_neighbors, value):
                evaluations[window, n_neighbors] = Evaluation(*json.loads(value))
        return evaluations

    def write(self, key: str, evaluations: Mapping[Point, Evaluation]) -> None:
        """Add evaluations. The first that is stored for a point stands, unless it has been damaged.

        Args:
            key: The objective's `key`.
            evaluations: By (L, M).
        """
        rows: list[tuple[str | int, ...]] = []
        for (window, n_neighbors), evaluation in evaluations.items():
            value = json.dumps(astuple(evaluation))
            rows.append((key, window, n_neighbors, value, _checksum(key, window, n_neighbors, value)))
        if rows:
            self._execute(_INSERT, rows)

    def _execute(self, statement: str, rows_of_values: list[tuple[str | int, ...]]) -> list[_Row]:
        """Run a statement once for each row of values, in one transaction, and return all that it selects."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=10)) as connection, connection:
                connection.create_function("checksum_of", 4, _checksum)
                connection.execute(_CREATE_TABLE)
                return [row for values in rows_of_values for row in connection.execute(statement, values)]
        except (sqlite3.Error, OSError) as error:
            logger.info("passing over the store %s: %s", self.path, error)
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                self._set_aside()
            return []

    def _set_aside(self) -> None:
        """Rename a damaged file, so that the next write starts a sound one."""
        with suppress(OSError):
            self.path.replace(self.path.with_name(f"{self.path.name}.damaged"))


def _checksum(key: str, window: int, n_neighbors: int, value: str) -> str:
    row = key, window, n_neighbors, value
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]
