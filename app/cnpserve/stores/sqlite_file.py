"""One SQLite file: opening it, running transactions on it, and coping with a full disk."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from cnpserve.errors import CnpError, InvalidError
from cnpserve.stores.base import store_down, store_full
from cnpserve.stores.outages import OutageLog

_BUSY_SECONDS = 3
_RESERVE_BYTES = 8 * 2**20
_RESERVE_SHARE = 8
"""On a small disk, the reserve is one part in this many."""
_READY_BYTES = 2**18
"""On a full disk, the file is ready for writes again once it has this much unused space."""
_NO_PAGE_LIMIT = 2**32 - 2
_DISK_FULL = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


class Call(NamedTuple):
    run: Callable[[], Any]
    writes: bool


def _code(error: sqlite3.Error) -> int | None:
    return getattr(error, "sqlite_errorcode", None)


class Reserve:
    """A file that holds disk space back, because SQLite needs some even to delete.

    It is given up when the disk fills. While it is missing, no worker lets the database grow.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.size = min(_RESERVE_BYTES, shutil.disk_usage(path.parent).total // _RESERVE_SHARE)

    def hold(self) -> bool:
        """Whether the reserve is held, after making it if there is room to spare."""
        if self._path.exists():
            return True
        try:
            if shutil.disk_usage(self._path.parent).free < 2 * self.size:
                return False
            # Zeros would take no space on a file system that compresses.
            self._path.write_bytes(os.urandom(self.size))
        except OSError:
            self.release()
            return False
        return True

    def release(self) -> None:
        with suppress(OSError):
            self._path.unlink()


class SqliteFile:
    """To be used by one thread at a time."""

    def __init__(self, path: Path, schema: str, version: int) -> None:
        """`schema` is a script that adds whatever the file lacks."""
        self._outages, self._may_grow = OutageLog(f"SQLite at {path}"), True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self.db = self._connect(path)
            self._lock = self._connect(Path(f"{path.resolve()}-lock"))
            self._lock.execute("PRAGMA journal_mode = OFF")
            self._reserve = Reserve(Path(f"{path.resolve()}-reserve"))
            try:
                self._prepare(path, schema, version)
            except sqlite3.Error as error:
                if _code(error) not in _DISK_FULL:
                    raise
                self._reserve.release()
                self._prepare(path, schema, version)
        except (OSError, sqlite3.Error) as error:
            raise InvalidError(f"The store {path} cannot be opened: {error}.") from None

    @staticmethod
    def _connect(path: Path) -> sqlite3.Connection:
        return sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)

    def _pragma(self, text: str) -> Any:
        return self.db.execute(f"PRAGMA {text}").fetchone()[0]

    def _prepare(self, path: Path, schema: str, version: int) -> None:
        if (found := self._pragma("user_version")) > version:
            raise InvalidError(f"{path} was written by a newer cnpserve. Upgrade to open it.")
        self._page_bytes = self._pragma("page_size")
        # The reserve must have room for a checkpoint, which copies the log into the database.
        self._pragma(f"wal_autocheckpoint = {self._reserve.size // 2 // self._page_bytes}")
        mark = f"PRAGMA user_version = {version};" if found < version else ""
        with self._only_writer(), self.db:
            self.db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;"
                f"BEGIN IMMEDIATE; {schema} {mark} COMMIT;"
            )
            self._reserve.hold()

    @contextmanager
    def _only_writer(self) -> Iterator[None]:
        """Keep other processes from writing until a commit and its checkpoint have both ended.

        SQLite's own lock ends before the checkpoint. Up to version 3.51.2, a write that overlaps
        another connection's checkpoint can corrupt the file: https://sqlite.org/wal.html, "The
        WAL-Reset Bug". The lock is an empty database, so it works wherever SQLite does.
        """
        self._lock.execute("BEGIN EXCLUSIVE")
        try:
            yield
        finally:
            self._lock.rollback()

    def run(self, calls: list[Call]) -> list[Any]:
        """A result or a CnpError for each call. They share a transaction unless that fails."""
        try:
            return self._transaction(calls)
        except sqlite3.Error as error:
            refusal = self._refusal(error)
            if _code(error) in _DISK_FULL:
                self._make_room()
                return [self._alone(call) for call in calls]
            # Each write would wait as long again for a lock, but reads need none.
            return [refusal if call.writes else self._alone(call) for call in calls]

    def _alone(self, call: Call) -> Any:
        try:
            return self._transaction([call])[0]
        except sqlite3.Error as error:
            return self._refusal(error)

    def _transaction(self, calls: list[Call]) -> list[Any]:
        if not any(call.writes for call in calls):
            with self.db:
                self.db.execute("BEGIN")
                return [call.run() for call in calls]
        with self._only_writer(), self.db:
            self.db.execute("BEGIN IMMEDIATE")
            may_grow = self._reserve.hold()
            if not (may_grow and self._may_grow):
                # A limit below the present size is taken as the present size.
                self._pragma(f"max_page_count = {_NO_PAGE_LIMIT if may_grow else 1}")
            self._may_grow = may_grow
            return [call.run() for call in calls]

    def _make_room(self) -> None:
        """Give up the reserve, and empty the log so that its space can be written over."""
        with suppress(sqlite3.Error), self._only_writer():
            self._reserve.release()
            self._pragma("wal_checkpoint(RESTART)")

    def _refusal(self, error: sqlite3.Error) -> CnpError:
        self._outages.note(str(error))
        return store_full() if _code(error) in _DISK_FULL else store_down()

    def is_full(self) -> bool:
        """Whether the file can neither grow nor reuse much. Ask within a call that writes."""
        full = (
            not self._may_grow and self._pragma("freelist_count") * self._page_bytes < _READY_BYTES
        )
        if full:
            self._outages.note("database or disk is full")
        return full

    def close(self) -> None:
        self.db.close()
        self._lock.close()
