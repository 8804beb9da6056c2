"""Evaluations on disk, in SQLite. Any trouble with the file makes a look-up miss, and nothing worse."""

import hashlib
import json
import logging
import sqlite3
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import TypeAlias

from rul_env.tuning.evaluation import Evaluation
from rul_predictors.fleets import Point

_CREATE_TABLE = """CREATE TABLE IF NOT EXISTS evaluations
    (key TEXT, length INTEGER, neighbors INTEGER, value TEXT, checksum TEXT, PRIMARY KEY (key, length, neighbors))"""
_Row: TypeAlias = tuple[str, int, int, str, str]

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
        for _, window, n_neighbors, value, checksum in self._execute("SELECT * FROM evaluations WHERE key = ?", key):
            if checksum == _checksum(key, window, n_neighbors, value):
                evaluations[window, n_neighbors] = Evaluation(*json.loads(value))
        return evaluations

    def write(self, key: str, point: Point, evaluation: Evaluation) -> None:
        """Add one evaluation, or replace it.

        Args:
            key: The objective's `key`.
            point: (L, M).
            evaluation: Its measures.
        """
        window, n_neighbors = point
        value = json.dumps(astuple(evaluation))
        checksum = _checksum(key, window, n_neighbors, value)
        self._execute(
            "INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?, ?, ?)", key, window, n_neighbors, value, checksum
        )

    def _execute(self, statement: str, *values: str | int) -> list[_Row]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=10, isolation_level=None)) as connection:
                connection.execute(_CREATE_TABLE)
                return connection.execute(statement, values).fetchall()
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
