"""Evaluations on disk, in SQLite. Any trouble with the file makes a look-up miss, and nothing worse."""

import hashlib
import json
import logging
import sqlite3
from contextlib import closing, suppress
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from rul_env.evaluation import Evaluation, Point

_TABLE = """CREATE TABLE IF NOT EXISTS evaluations
    (key TEXT, length INTEGER, neighbors INTEGER, value TEXT, checksum TEXT, PRIMARY KEY (key, length, neighbors))"""


def _checksum(*row: object) -> str:
    return hashlib.sha256(repr(row).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Store:
    """Each call opens its own connection, so a store can be shared by threads, forks and processes."""

    path: Path

    def read(self, key: str) -> dict[Point, Evaluation]:
        rows = self._run("SELECT * FROM evaluations WHERE key = ?", (key,)) if self.path.exists() else []
        sound = (row for row in rows if row[4] == _checksum(key, *row[1:4]))
        return {(window, neighbors): Evaluation(*json.loads(value)) for _, window, neighbors, value, _ in sound}

    def write(self, key: str, point: Point, evaluation: Evaluation) -> None:
        row = key, *point, json.dumps(astuple(evaluation))
        self._run("INSERT OR REPLACE INTO evaluations VALUES (?, ?, ?, ?, ?)", (*row, _checksum(*row)))

    def _run(self, statement: str, values: tuple[object, ...]) -> list[Any]:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=10, isolation_level=None)) as connection:
                connection.execute(_TABLE)
                return connection.execute(statement, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            logging.getLogger(__name__).info("passing over the store %s: %s", self.path, error)
            if getattr(error, "sqlite_errorname", "") in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                with suppress(OSError):  # set it aside, so that the next write starts a sound one
                    self.path.replace(self.path.with_name(f"{self.path.name}.damaged"))
            return []
