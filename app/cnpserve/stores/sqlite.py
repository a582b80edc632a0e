"""The embedded store: one SQLite file, which any number of workers on one machine may share."""

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from cnpserve.errors import UnavailableError
from cnpserve.stores import base
from cnpserve.stores.base import Address, Entry, Head, Log, Position, Receipt, Write
from cnpserve.stores.coalescing import Coalescer
from cnpserve.stores.sqlite_file import Call, SqliteFile

Result = TypeVar("Result")

_VERSION = 1
"""It rises only when an earlier release could no longer use the file. A new table needs no rise."""
# The column `birth` holds a session's incarnation, `outline` its metadata, and `stamp` a nonce.
_SCHEMA = """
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
CREATE TABLE IF NOT EXISTS batch_operations (
    session INTEGER REFERENCES sessions ON DELETE CASCADE, operation BLOB,
    points INTEGER, revision INTEGER, fingerprint BLOB, due_time REAL, due_revision INTEGER,
    PRIMARY KEY (session, operation)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_due_time ON batch_operations (session, due_time);
CREATE TABLE IF NOT EXISTS statuses (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    revision INTEGER, token BLOB, status BLOB);
CREATE TABLE IF NOT EXISTS newest (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE, x REAL);
CREATE TABLE IF NOT EXISTS probe (key INTEGER PRIMARY KEY);
"""
_LIVE = "(expires IS NULL OR expires > ?)"
_ENTRIES = f"""
SELECT id, config, points, sessions.revision, coalesce(status, x''),
    statuses.revision IS sessions.revision AND statuses.token IS sessions.token
FROM sessions LEFT JOIN statuses ON session = key WHERE {_LIVE} AND owner = ?
"""
_SWEEP_SECONDS = 1
_SWEPT_AT_ONCE = 100
_BATCHES_SWEPT_EVERY = 64
"""In writes to a session."""


class _Row(NamedTuple):
    key: int
    head: Head
    base_revision: int
    tail_bytes: int


class SqliteStore:
    """All SQL runs in one thread, so that the event loop never waits for the file's lock."""

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path, _SCHEMA, _VERSION)
        self._db, self._thread = self._file.db, ThreadPoolExecutor(1)
        self._calls: Coalescer[Call] = Coalescer(
            lambda calls: asyncio.wrap_future(self._thread.submit(self._file.run, calls))
        )
        self._closing = threading.Event()
        self._sweeper = threading.Thread(target=self._sweep, daemon=True)
        self._sweeper.start()

    async def _run(self, call: Callable[[], Result], writes: bool = False) -> Result:
        result: Result = await self._calls.submit(Call(call, writes))
        return result

    def _sweep(self) -> None:
        """Delete expired sessions, a few at a time so that requests get their turn."""
        expired = f"SELECT key FROM sessions WHERE expires <= ? LIMIT {_SWEPT_AT_ONCE}"
        delete = f"DELETE FROM sessions WHERE key IN ({expired})"
        look = Call(lambda: bool(self._db.execute(expired, [time.time()]).fetchall()), False)
        remove = Call(lambda: self._db.execute(delete, [time.time()]).rowcount > 0, True)

        def succeeds(call: Call) -> bool:
            return self._thread.submit(self._file.run, [call]).result() == [True]

        # The thread refuses work with a RuntimeError when the interpreter exits.
        with contextlib.suppress(RuntimeError):
            while not self._closing.wait(_SWEEP_SECONDS):
                while not self._closing.is_set() and succeeds(look) and succeeds(remove):
                    pass

    def _find(self, at: Address) -> _Row | None:
        row = self._db.execute(
            "SELECT key, config, birth, token, outline, points, revision, base_revision, tail_bytes"
            f" FROM sessions WHERE owner = ? AND id = ? AND {_LIVE}",
            (*at, time.time()),
        ).fetchone()
        return _Row(row[0], Head(*row[1:7]), row[7], row[8]) if row else None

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

    def _count(self, owner: str) -> int:
        """Live sessions. Counting all of them, less the expired, needs only the indexes."""
        (count,) = self._db.execute(
            "SELECT (SELECT count(*) FROM sessions WHERE owner = :owner) - (SELECT count(*)"
            " FROM sessions INDEXED BY expiring WHERE expires <= :now AND owner = :owner)",
            {"owner": owner, "now": time.time()},
        ).fetchone()
        return int(count)

    async def create(
        self,
        at: Address,
        head: Head,
        summary: bytes,
        ttl: float | None,
        quota: int | None = None,
        expires_in: float = math.inf,
    ) -> Head:
        def create() -> Head | None:
            if found := self._find(at):
                return found.head
            if quota is not None and self._count(at.owner) >= quota:
                return None
            self._db.execute("DELETE FROM sessions WHERE owner = ? AND id = ?", at)
            key = self._db.execute(
                "INSERT INTO sessions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0)",
                (*at, ttl, ttl and time.time() + min(ttl, expires_in), *head),
            ).lastrowid
            assert key is not None
            self._rebase(key, Position(head.revision, head.incarnation), summary)
            return head

        if not (made := await self._run(create, writes=True)):
            raise base.quota_exceeded(quota or 0)
        return made

    async def head(self, at: Address, confirmed: bool = False) -> Head | None:
        found = await self._run(lambda: self._find(at))
        return found.head if found else None

    async def read(self, at: Address, after: Position) -> Log | None:
        def read() -> Log | None:
            if not (found := self._find(at)):
                return None
            whole = not self._holds(found.key, after)
            rows = self._db.execute(
                "SELECT revision, stamp, CAST(summary AS BLOB) FROM log"
                " WHERE session = ? AND revision > ? ORDER BY revision",
                (found.key, -1 if whole else after.revision),
            ).fetchall()
            end = Position(*rows[-1][:2]) if rows else after
            return Log(found.head, end, whole, [row[2] for row in rows])

        return await self._run(read)

    def _first_receipt(self, key: int, write: Write) -> Receipt | None:
        tables = ["operations INDEXED BY by_operation"]
        if write.batch:
            tables.append("batch_operations")
        for table in tables:
            if first := self._db.execute(
                f"SELECT points, revision, fingerprint FROM {table}"
                " WHERE session = ? AND operation = ?",
                (key, write.operation),
            ).fetchone():
                return Receipt("repeat", *first)
        return None

    def _remember(self, key: int, write: Write, points: int, revision: int) -> None:
        receipt = (write.operation, points, revision, write.fingerprint)
        slot = revision % (base.REMEMBERED_WRITES + 1)
        self._db.execute("REPLACE INTO operations VALUES (?, ?, ?, ?, ?, ?)", (key, slot, *receipt))
        if write.batch:
            due = (time.time() + base.BATCH_SECONDS, revision + write.batch.later_writes())
            self._db.execute(
                "INSERT INTO batch_operations VALUES (?, ?, ?, ?, ?, ?, ?)", (key, *receipt, *due)
            )
        if revision % _BATCHES_SWEPT_EVERY == 0:
            self._db.execute(
                "DELETE FROM batch_operations"
                " WHERE session = ? AND due_time <= ? AND due_revision < ?",
                (key, time.time(), revision),
            )

    def _is_stale(self, found: _Row, write: Write) -> bool:
        head, after = found.head, write.after
        if after and not (after.revision == head.revision and self._holds(found.key, after)):
            return True
        return head.token != write.token or write.seen_metadata not in (b"", head.metadata)

    def _rises(self, key: int, low: float, high: float) -> bool:
        """Note `high` as the session's newest x, unless `low` is no later than that."""
        upsert = (
            "INSERT INTO newest VALUES (?, ?)"
            " ON CONFLICT (session) DO UPDATE SET x = excluded.x WHERE x < ?"
        )
        return self._db.execute(upsert, (key, high, low)).rowcount > 0

    async def append(self, at: Address, write: Write) -> Receipt:
        def append() -> Receipt:
            if not (found := self._find(at)):
                return Receipt("missing")
            key, head, base_revision, tail_bytes = found
            if first := self._first_receipt(key, write):
                return first
            if self._is_stale(found, write):
                return Receipt("stale")
            if write.rising and not self._rises(key, *write.rising):
                return Receipt("stale")
            if write.new_token:
                self._db.execute("DELETE FROM newest WHERE session = ?", [key])
            points = write.points if write.replaces else head.points + write.points
            revision, tail_bytes = head.revision + 1, tail_bytes + len(write.summary)
            token, metadata = write.new_token or head.token, write.new_metadata or head.metadata
            self._db.execute(
                "UPDATE sessions SET token = ?, outline = ?, points = ?, revision = ?,"
                " tail_bytes = ?, expires = ? + ttl WHERE key = ?",
                (token, metadata, points, revision, tail_bytes, time.time(), key),
            )
            self._remember(key, write, points, revision)
            if write.status:
                status = (key, revision, token, write.status)
                self._db.execute("REPLACE INTO statuses VALUES (?, ?, ?, ?)", status)
            if write.replaces:
                self._rebase(key, Position(revision, write.nonce), write.summary)
                return Receipt("applied", points, revision)
            entry = (key, revision, write.nonce, write.summary)
            self._db.execute("INSERT INTO log VALUES (?, ?, ?, ?)", entry)
            return Receipt("applied", points, revision, b"", revision - base_revision, tail_bytes)

        return await self._run(append, writes=True)

    async def compact(self, at: Address, upto: Log, summary: bytes, metadata: bytes) -> None:
        def compact() -> None:
            if (found := self._find(at)) and self._holds(found.key, upto.end):
                self._rebase(found.key, upto.end, summary)
                self._db.execute(
                    "UPDATE sessions SET outline = ? WHERE key = ? AND token = ?",
                    (metadata, found.key, upto.head.token),
                )

        await self._run(compact, writes=True)

    async def reconfigure(
        self, at: Address, seen: Head, config: bytes, ttl: float | None, new_token: bytes
    ) -> Head | None:
        def reconfigure() -> Head | None:
            if not (found := self._find(at)):
                return None
            if (found.head.config, found.head.incarnation) != (seen.config, seen.incarnation):
                return found.head
            self._db.execute(
                "UPDATE sessions SET config = ?, token = ?, ttl = ?, expires = ? WHERE key = ?",
                (config, new_token, ttl, ttl and time.time() + ttl, found.key),
            )
            return found.head._replace(config=config, token=new_token)

        return await self._run(reconfigure, writes=True)

    async def set_status(self, at: Address, seen: Head, status: bytes) -> None:
        query = """
        REPLACE INTO statuses SELECT key, :revision, :token, :status
        FROM sessions LEFT JOIN statuses ON session = key
        WHERE owner = :owner AND id = :id AND sessions.token = :token
            AND :revision BETWEEN coalesce(statuses.revision, 0) AND sessions.revision
        """
        given = at._asdict() | {"revision": seen.revision, "token": seen.token, "status": status}
        await self._run(lambda: self._db.execute(query, given).rowcount, writes=True)

    async def delete(self, at: Address, incarnation: bytes | None) -> None:
        query = "DELETE FROM sessions WHERE owner = ? AND id = ? AND birth IS coalesce(?, birth)"
        await self._run(lambda: self._db.execute(query, (*at, incarnation)).rowcount, writes=True)

    async def expires_in(self, at: Address) -> float:
        query = "SELECT expires FROM sessions WHERE owner = ? AND id = ?"
        if not (row := await self._run(lambda: self._db.execute(query, at).fetchone())):
            return 0
        return math.inf if row[0] is None else max(float(row[0]) - time.time(), 0)

    async def owners(self) -> list[str]:
        query = "SELECT DISTINCT owner FROM sessions ORDER BY owner"
        return await self._run(lambda: [owner for (owner,) in self._db.execute(query)])

    async def _entries(self, owner: str, condition: str, *values: str | int) -> list[Entry]:
        query, given = f"{_ENTRIES} AND {condition}", (time.time(), owner, *values)
        rows = await self._run(lambda: self._db.execute(query, given).fetchall())
        return [
            Entry(id, config, points, revision, status, bool(current))
            for id, config, points, revision, status, current in rows
        ]

    async def entry(self, at: Address) -> Entry | None:
        found = await self._entries(at.owner, "id = ?", at.id)
        return found[0] if found else None

    async def entries(self, owner: str, after: str, limit: int) -> base.Listing:
        return base.Listing(await self._entries(owner, "id > ? ORDER BY id LIMIT ?", after, limit))

    async def check(self) -> None:
        # Opening the file has refused one that cannot be written.
        with contextlib.suppress(UnavailableError):
            await self.ping()

    async def ping(self) -> None:
        def is_full() -> bool:
            # This changes nothing, yet the commit has a page to write.
            self._db.execute("INSERT INTO probe DEFAULT VALUES")
            self._db.execute("DELETE FROM probe")
            return self._file.is_full()

        if await self._run(is_full, writes=True):
            raise base.store_full()

    async def close(self) -> None:
        self._closing.set()
        self._sweeper.join()
        self._thread.shutdown()
        self._file.close()
