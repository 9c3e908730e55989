"""One engine's answers, by request, in one SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rlaif_core.digests import digest
from rlaif_core.errors import RlaifError

_KEYS_PER_QUERY = 500


@dataclass(frozen=True)
class Rows:
    path: Path

    def get(self, keys: Sequence[str]) -> dict[str, str]:
        """The values that are stored and whole."""
        found: dict[str, str] = {}
        with self._connect() as database:
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                part = keys[start : start + _KEYS_PER_QUERY]
                query = f"SELECT key, value, checksum FROM rows WHERE key IN ({','.join('?' * len(part))})"
                found |= {
                    key: value for key, value, check in database.execute(query, part) if check == digest(key, value)
                }
        return found

    def put(self, values: Mapping[str, str]) -> None:
        rows = [(key, value, digest(key, value)) for key, value in values.items()]
        with self._connect() as database, database:
            database.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?, ?)", rows)

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """The journal stays the default one: WAL does not work on a shared file system."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with closing(sqlite3.connect(self.path, timeout=120)) as database:
                database.execute("CREATE TABLE IF NOT EXISTS rows (key TEXT PRIMARY KEY, value TEXT, checksum TEXT)")
                yield database
        except sqlite3.OperationalError as error:
            raise RlaifError(f"Cannot use {self.path}: {error}. Check the disk's free space, then run again.") from None
        except sqlite3.DatabaseError as error:
            raise RlaifError(f"{self.path} is damaged ({error}). Delete it, and its rows are computed again.") from None
