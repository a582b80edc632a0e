"""List an owner's sessions by tag and by state.

A watched session is listed from the record that its last write stored. Only if that is missing or
out of date, as after a crash, is its state read, and then the record is stored for next time.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

from cnpserve.core.engine import Engine
from cnpserve.core.options import SessionOptions
from cnpserve.core.replies import Notice, notice
from cnpserve.core.status import ALARMS, Assessment
from cnpserve.core.status.reporting import StatusReply, moment, status_reply
from cnpserve.errors import CnpError, ConflictError, NotFoundError, UnavailableError
from cnpserve.sessions.fleet_record import Record
from cnpserve.sessions.loader import Loader
from cnpserve.stores.base import Address, Entry, NodeDownError, node_down

_ENTRIES_AT_ONCE = 1000
_STATES_AT_ONCE = 32
_MOST_SCANNED = 100_000
"""A page ends after looking at this many sessions, however few of them matched."""
_STATUS_MS = 4
_ENTRY_MS = 0.008
_ID = attrgetter("id")


@dataclass(frozen=True)
class Selection:
    tags: tuple[tuple[str, str], ...] = ()
    state: str | None = None
    """One state, or `alarm` for any of the alarms."""
    watch: bool | None = None
    now: Any = None
    model: str | None = None
    """A name, or `name@version` for the version that answers now."""

    def admits(self, options: SessionOptions, engine: Engine) -> bool:
        if self.model not in (None, engine.manifest.name, engine.model.reference):
            return False
        if self.watch not in (None, options.watch) or (self.state and not options.watch):
            return False
        return all(options.tags.get(name) == value for name, value in self.tags)

    def includes(self, session: "Listed") -> bool:
        """A session that cannot be read counts as an alarm, so that it is not overlooked."""
        if isinstance(session, Unreadable):
            by_options = self.tags or self.model
            return self.state in (None, "alarm") and (bool(session.options) or not by_options)
        if not self.state:
            return True
        state = session.assessment(self.now).state
        return state == self.state or (self.state == "alarm" and state in ALARMS)


class Member(NamedTuple):
    """A session as a listing knows it."""

    id: str
    options: SessionOptions
    engine: Engine
    points: int
    revision: int
    record: Record

    def assessment(self, now: Any) -> Assessment:
        return self.record.assessment.at(moment(self.engine, now))

    def described(self, now: Any) -> dict[str, Any]:
        found = {"id": self.id, **self.options.model_dump()}
        found |= {"model_version": self.engine.manifest.version, "count": self.points}
        found |= {"revision": self.revision, "state_bytes": self.record.state_bytes}
        found["extent"] = self.record.extent
        if self.options.watch:
            found["status"] = status_reply(self.engine, self.record.assessment, now)
            if (status := self.assessment(now)).state == "silent" and status.last:
                then = status.last[0]
                found["last_status"] = status_reply(self.engine, self.record.assessment, then)
        return found


class Unreadable(NamedTuple):
    id: str
    options: SessionOptions | None
    error: CnpError

    def described(self, now: Any) -> dict[str, Any]:
        return {"id": self.id, "problem": self.error.problem()}


Listed = Member | Unreadable


def _is_unreachable(session: Listed | None) -> bool:
    return isinstance(session, Unreadable) and isinstance(session.error, NodeDownError)


@dataclass
class Gaps:
    """What a listing could not see, because a part of the store is down."""

    unreachable: int = 0
    has_every_id: bool = True

    def warnings(self) -> list[Notice]:
        if not self.has_every_id:
            missing = "an unknown number of sessions are left out"
        elif self.unreachable:
            missing = f"nothing but the id is known of {self.unreachable:,} of the sessions"
        else:
            return []
        return [notice("incomplete_listing", f"A part of the store is down, so {missing}.")]


class Fleet:
    def __init__(self, loader: Loader) -> None:
        self.loader, self.store, self.work = loader, loader.store, loader.work

    async def status(self, at: Address, now: Any) -> StatusReply:
        state = (await self.loader.snapshot(at)).state
        return await self.work.run(_STATUS_MS, state.status, now)

    async def repair(self, at: Address, keep: bool = True) -> Member:
        """Describe a session from its state and, if it is watched, store the record.

        `keep` caches the state, for a session that is about to be written to.
        """
        log, config, state = await self.loader.snapshot(at, keep)
        record = await self.work.run(_STATUS_MS, Record.of, state, config.options.watch)
        if config.options.watch:
            # A store that is full can still be listed.
            with suppress(UnavailableError):
                await self.store.set_status(at, log.head, record.to_bytes())
        count, revision = state.summary.count, state.revision
        return Member(at.id, config.options, state.engine, count, revision, record)

    async def page(self, owner: str, cursor: str, limit: int, wanted: Selection) -> dict[str, Any]:
        """Up to `limit` sessions after `cursor`, and the cursor of the next page."""
        found: list[Listed] = []
        scanned, next_cursor, gaps = 0, None, Gaps()
        # With nothing to filter by, one entry more than the page shows whether there is another.
        at_once = limit + 1 if wanted == Selection(now=wanted.now) else _ENTRIES_AT_ONCE
        async with aclosing(self._parts(owner, cursor, at_once, wanted, gaps)) as parts:
            async for last_id, looked_at, listed in parts:
                found, scanned = found + listed, scanned + looked_at
                if len(found) > limit or scanned >= _MOST_SCANNED:
                    next_cursor = found[limit - 1].id if len(found) > limit else last_id
                    break
        sessions = [each.described(wanted.now) for each in found[:limit]]
        return {"sessions": sessions, "next_cursor": next_cursor, "warnings": gaps.warnings()}

    async def watched(self, owner: str, gaps: Gaps) -> AsyncIterator[list[Listed]]:
        """All of the owner's watched sessions that can be reached, a part at a time."""
        wanted = Selection(watch=True)
        async for _, _, listed in self._parts(owner, "", _ENTRIES_AT_ONCE, wanted, gaps):
            yield [each for each in listed if not _is_unreachable(each)]

    async def _parts(
        self, owner: str, after: str, at_once: int, wanted: Selection, gaps: Gaps
    ) -> AsyncGenerator[tuple[str, int, list[Listed]], None]:
        """For each run of sessions: its last id, its length, and those in it that are wanted."""
        while True:
            entries, has_every_id = await self.store.entries(owner, after, at_once)
            gaps.has_every_id &= has_every_id
            gaps.unreachable += sum(not entry.reachable for entry in entries)
            if not entries:
                return
            after, cost = entries[-1].id, len(entries) * _ENTRY_MS
            found, unknown = await self.work.run(cost, self._from_records, entries, wanted)
            for start in range(0, len(unknown), _STATES_AT_ONCE):
                group = unknown[start : start + _STATES_AT_ONCE]
                read = await asyncio.gather(*(self._from_state(owner, each) for each in group))
                gaps.unreachable += sum(map(_is_unreachable, read))
                found += [each for each in read if each and wanted.includes(each)]
                # States are slow to read, so a page that is full must be able to stop here.
                if start + _STATES_AT_ONCE < len(unknown):
                    upto = group[-1].id
                    yield upto, 0, sorted((each for each in found if each.id <= upto), key=_ID)
                    found = [each for each in found if each.id > upto]
            yield after, len(entries), sorted(found, key=_ID)
            if len(entries) < at_once:
                return

    def _from_records(
        self, entries: list[Entry], wanted: Selection
    ) -> tuple[list[Listed], list[Entry]]:
        """The wanted sessions that their entries describe, and those whose state must be read."""
        found: list[Listed] = []
        unknown = []
        for entry in entries:
            if not entry.reachable:
                found.append(Unreadable(entry.id, None, node_down()))
                continue
            try:
                config, engine = self.loader.opened(entry.config)
            except ConflictError as error:
                found.append(Unreadable(entry.id, None, error))
                continue
            if not wanted.admits(options := config.options, engine):
                continue
            if options.watch and entry.current and (record := Record.from_bytes(entry.status)):
                found.append(
                    Member(entry.id, options, engine, entry.points, entry.revision, record)
                )
            else:
                unknown.append(entry)
        return [each for each in found if wanted.includes(each)], unknown

    async def _from_state(self, owner: str, entry: Entry) -> Listed | None:
        try:
            return await self.repair(Address(owner, entry.id), keep=False)
        except NotFoundError:
            return None
        except (ConflictError, NodeDownError) as error:
            return Unreadable(entry.id, self.loader.opened(entry.config)[0].options, error)
