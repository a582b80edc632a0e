"""The embedded store: one SQLite file, which any number of workers on one machine may share."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from cnpserve.errors import InvalidError
from cnpserve.stores import base
from cnpserve.stores.base import Address, Head, Log, Position, Receipt, Write
from cnpserve.stores.coalescing import Coalescer

Result = TypeVar("Result")

_VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    key INTEGER PRIMARY KEY, owner TEXT, id TEXT, ttl REAL, expires REAL,
    config BLOB, birth BLOB, token BLOB, outline BLOB, points INTEGER, revision INTEGER,
    base_revision INTEGER, tail_bytes INTEGER, UNIQUE (owner, id));
CREATE INDEX IF NOT EXISTS expiring ON sessions (expires) WHERE expires IS NOT NULL;
CREATE TABLE IF NOT EXISTS log (
    session INTEGER REFERENCES sessions ON DELETE CASCADE, revision INTEGER,
    stamp BLOB, summary BLOB, PRIMARY KEY (session, revision));
CREATE TABLE IF NOT EXISTS operations (
    session INTEGER REFERENCES sessions ON DELETE CASCADE, slot INTEGER, operation BLOB,
    points INTEGER, revision INTEGER, fingerprint BLOB, PRIMARY KEY (session, slot)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_operation ON operations (session, operation);
PRAGMA user_version = {_VERSION};
COMMIT;
"""
_LIVE = "(expires IS NULL OR expires > ?)"


class SqliteStore:
    """All SQL runs in one thread, so that the event loop never waits for the file's lock."""

    def __init__(self, path: Path) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._db = sqlite3.connect(path, 3, isolation_level=None, check_same_thread=False)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > _VERSION:
                raise InvalidError(f"{path} was written by a newer cnpserve. Upgrade to open it.")
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                + (_SCHEMA if version < _VERSION else "")
            )
        except (OSError, sqlite3.Error) as error:
            raise InvalidError(f"The store {path} cannot be opened: {error}.") from None
        self._thread = ThreadPoolExecutor(1)
        self._calls: Coalescer[tuple[bool, Callable[[], Any]]] = Coalescer(
            lambda calls: asyncio.wrap_future(self._thread.submit(self._transaction, calls))
        )

    def _transaction(self, calls: list[tuple[bool, Callable[[], Any]]]) -> list[Any]:
        try:
            with self._db:
                self._db.execute("BEGIN IMMEDIATE" if any(w for w, _ in calls) else "BEGIN")
                return [call() for _, call in calls]
        except sqlite3.DatabaseError as error:
            full = error.sqlite_errorcode == sqlite3.SQLITE_FULL
            raise (base.store_full() if full else base.store_down()) from error

    async def _run(self, call: Callable[[], Result], writes: bool = False) -> Result:
        result: Result = await self._calls.submit((writes, call))
        return result

    def _find(self, at: Address) -> tuple[int, Head, int, int] | None:
        """The session's key, head, base revision and bytes of tail."""
        row = self._db.execute(
            "SELECT key, config, birth, token, outline, points, revision, base_revision, tail_bytes"
            f" FROM sessions WHERE owner = ? AND id = ? AND {_LIVE}",
            (*at, time.time()),
        ).fetchone()
        return (row[0], Head(*row[1:7]), row[7], row[8]) if row else None

    def _holds(self, key: int, position: Position) -> bool:
        query = "SELECT 1 FROM log WHERE session = ? AND revision = ? AND stamp = ?"
        return self._db.execute(query, (key, *position)).fetchone() is not None

    def _rebase(self, key: int, position: Position, summary: bytes) -> None:
        at = (key, position.revision)
        self._db.execute("DELETE FROM log WHERE session = ? AND revision <= ?", at)
        self._db.execute(
            "UPDATE sessions SET base_revision = :revision, tail_bytes ="
            " (SELECT total(length(summary)) FROM log WHERE session = :key) WHERE key = :key",
            {"key": key, "revision": position.revision},
        )
        self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", (key, *position, summary))

    async def create(self, at: Address, head: Head, summary: bytes, ttl: float | None) -> Head:
        def create() -> Head:
            if found := self._find(at):
                return found[1]
            # Expired sessions go at least as fast as new ones come.
            self._db.execute(
                "DELETE FROM sessions WHERE (owner = ? AND id = ?)"
                " OR key IN (SELECT key FROM sessions WHERE expires <= ? LIMIT 8)",
                (*at, time.time()),
            )
            (key,) = self._db.execute(
                "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)"
                " RETURNING key",
                (*at, ttl, ttl and time.time() + ttl, *head),
            ).fetchone()
            self._rebase(key, Position(head.revision, head.incarnation), summary)
            return head

        return await self._run(create, writes=True)

    async def head(self, at: Address) -> Head | None:
        found = await self._run(lambda: self._find(at))
        return found[1] if found else None

    async def read(self, at: Address, after: Position) -> Log | None:
        def read() -> Log | None:
            if not (found := self._find(at)):
                return None
            key, head, _, _ = found
            whole = not self._holds(key, after)
            rows = self._db.execute(
                "SELECT revision, stamp, CAST(summary AS BLOB) FROM log"
                " WHERE session = ? AND revision > ? ORDER BY revision",
                (key, -1 if whole else after.revision),
            ).fetchall()
            end = Position(*rows[-1][:2]) if rows else after
            return Log(head, end, whole, [row[2] for row in rows])

        return await self._run(read)

    async def append(self, at: Address, write: Write) -> Receipt:
        def append() -> Receipt:
            if not (found := self._find(at)):
                return Receipt("missing")
            key, head, base_revision, tail_bytes = found
            if first := self._db.execute(
                "SELECT points, revision, fingerprint FROM operations INDEXED BY by_operation"
                " WHERE session = ? AND operation = ?",
                (key, write.operation),
            ).fetchone():
                return Receipt("repeat", *first)
            if head.token != write.token:
                return Receipt("stale")
            points, revision = write.points + head.points * (not write.replaces), head.revision + 1
            token, metadata = write.new_token or head.token, write.new_metadata or head.metadata
            tail_bytes += len(write.summary)
            self._db.execute(
                "UPDATE sessions SET token = ?, outline = ?, points = ?, revision = ?,"
                " tail_bytes = ?, expires = ? + ttl WHERE key = ?",
                (token, metadata, points, revision, tail_bytes, time.time(), key),
            )
            slot = revision % (base.REMEMBERED_WRITES + 1)
            self._db.execute(
                "REPLACE INTO operations VALUES (?, ?, ?, ?, ?, ?)",
                (key, slot, write.operation, points, revision, write.fingerprint),
            )
            if write.replaces:
                self._rebase(key, Position(revision, write.nonce), write.summary)
                return Receipt("applied", points, revision)
            entry = (key, revision, write.nonce, write.summary)
            self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", entry)
            return Receipt("applied", points, revision, b"", revision - base_revision, tail_bytes)

        return await self._run(append, writes=True)

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        def compact() -> None:
            if (found := self._find(at)) and self._holds(found[0], upto.end):
                self._rebase(found[0], upto.end, summary)
                self._db.execute(
                    "UPDATE sessions SET outline = ? WHERE key = ? AND token = ?",
                    (metadata, found[0], upto.head.token),
                )

        await self._run(compact, writes=True)

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        query = "DELETE FROM sessions WHERE owner = ? AND id = ? AND birth IS coalesce(?, birth)"
        await self._run(lambda: self._db.execute(query, (*at, incarnation)).rowcount, writes=True)

    async def ids(self, owner: str, after: str, limit: int) -> list[str]:
        query = (
            f"SELECT id FROM sessions WHERE owner = ? AND id > ? AND {_LIVE} ORDER BY id LIMIT ?"
        )
        given = (owner, after, time.time(), limit)
        return await self._run(lambda: [row[0] for row in self._db.execute(query, given)])

    async def ping(self) -> None:
        await self.ids("", "", 1)

    async def close(self) -> None:
        self._thread.shutdown()
        self._db.close()
