"""Make, describe, change and delete sessions."""

import hashlib
import os
import secrets
from contextlib import suppress
from typing import Any

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.options import OptionChanges, Options, SessionOptions
from cnpserve.core.replies import Notice, notice
from cnpserve.core.status.accepting import require_plausible
from cnpserve.core.summary import EMPTY
from cnpserve.errors import CnpError, ConflictError
from cnpserve.sessions.changes import key_reused
from cnpserve.sessions.config import Config
from cnpserve.sessions.fleet import Fleet
from cnpserve.sessions.loader import Loader, missing
from cnpserve.sessions.saved import Saved, received
from cnpserve.sessions.scheduler import Scheduler
from cnpserve.sessions.writer import Writer
from cnpserve.settings import Settings
from cnpserve.stores.base import NONCE_BYTES, Address, Head, Store

Description = dict[str, Any]
"""A session's id, the fields of its `SessionOptions`, and those of a `StateReply`."""

_CHANGEABLE = set(OptionChanges.model_fields)
_KEPT_IF_LEFT_OUT = _CHANGEABLE - {"ttl_seconds"}
"""So that a program that makes its sessions with PUT goes on working after a PATCH."""
_RESTORED_BYTES_PER_MS = 20_000
_LEAST_RESTORE_MS = 20
"""Checking a snapshot may load a model."""


def _differing(asked: SessionOptions, held: SessionOptions, names: set[str]) -> str:
    return ", ".join(
        f"{name} is {orjson.dumps(getattr(held, name)).decode()}"
        for name in sorted(names)
        if getattr(asked, name) != getattr(held, name)
    )


def _asked(options: SessionOptions) -> set[str]:
    """An option that is left out stands for its default, except in a copy."""
    return options.model_fields_set if options.source else set(SessionOptions.model_fields)


def _given(options: SessionOptions) -> set[str]:
    """The options that an existing session must share with these."""
    return options.model_fields_set | (_asked(options) - _KEPT_IF_LEFT_OUT)


class Sessions:
    def __init__(self, catalog: Catalog, store: Store, settings: Settings) -> None:
        self.catalog, self.store, self.settings = catalog, store, settings
        self.work = Scheduler(settings.max_queue)
        self.loader = Loader(catalog, store, self.work, settings.cache_megabytes * 2**20)
        self.writer, self.fleet = Writer(self.loader), Fleet(self.loader)

    async def create(self, owner: str, options: SessionOptions, key: str | None) -> Address:
        """Make a session under a new id. The same owner and key always give the same id."""
        at = Address(owner, secrets.token_hex(16))
        if key is not None:
            at = Address(owner, hashlib.sha256(f"{owner}\n{key}".encode()).hexdigest()[:32])
        try:
            await self.ensure(at, options)
        except ConflictError as error:
            raise (key_reused() if error.code == "session_exists" else error) from None
        return at

    async def ensure(self, at: Address, options: SessionOptions) -> tuple[Head, bool]:
        """The session's head, made if need be, and whether it is new."""
        return await self._ensure(at, options, _given(options))

    async def ensure_for_writing(
        self, at: Address, options: SessionOptions
    ) -> tuple[Head, list[Notice]]:
        """As `ensure`, but an option that PATCH may have changed draws only a warning."""
        head, _ = await self._ensure(at, options, _given(options) - _CHANGEABLE)
        held = self.loader.opened(head.config)[0].options
        if differing := _differing(options, held, options.model_fields_set & _CHANGEABLE):
            message = f"The session exists, and its {differing}. It keeps these options."
            return head, [notice("options_differ", message)]
        return head, []

    async def _ensure(
        self, at: Address, options: SessionOptions, compared: set[str]
    ) -> tuple[Head, bool]:
        incarnation = os.urandom(NONCE_BYTES)
        head = await self.store.head(at, confirmed=True)
        head = head or await self._make(at, options, incarnation)
        config = self.loader.remember(at, head).config
        # Only a model that can read the state may have been changed by PATCH.
        if "model" in _asked(options) and not config.can_move(options.model, self.catalog):
            compared = compared | {"model"}
        if differing := _differing(options, config.options, compared):
            raise ConflictError(
                f"The session exists, and its {differing}. Send those options, or delete it first.",
                "session_exists",
            )
        return head, head.incarnation == incarnation

    async def _make(self, at: Address, options: SessionOptions, incarnation: bytes) -> Head:
        if options.source is None:
            manifest, summary = self.catalog.find(options.model).manifest, EMPTY
            require_plausible(options.accepted_until, None)
        else:
            _, source, state = await self.loader.snapshot(Address(at.owner, options.source))
            fixed = options.model_fields_set & Options.model_fields.keys()
            if differing := _differing(options, source.options, fixed):
                raise ConflictError(
                    f"A copy keeps its source's options, and there {differing}. Leave them out.",
                    "options_conflict",
                )
            require_plausible(options.accepted_until, state.description()["extent"])
            options = source.options.model_copy(update=options.model_dump(exclude_unset=True))
            manifest, summary = state.engine.manifest, state.summary
        saved = Saved(Config(encoder=manifest.encoder, options=options), 0, summary)
        return await self._store(at, saved, incarnation)

    async def _store(self, at: Address, saved: Saved, incarnation: bytes) -> Head:
        """Make the session unless it exists, and give the head of whichever is there now."""
        config, options, summary = saved.config.to_bytes(), saved.config.options, saved.summary
        engine = self.loader.opened(config)[1]
        engine.require_inputs()
        metadata = orjson.dumps(engine.family.metadata(summary))
        head = Head(config, incarnation, incarnation, metadata, summary.count, saved.revision)
        ttl, quota = options.ttl_seconds, self.settings.max_sessions
        head = await self.store.create(at, head, summary.to_bytes(), ttl, quota)
        await self._record_status(at, options)
        return head

    async def saved(self, at: Address) -> bytes:
        _, config, state = await self.loader.snapshot(at, keep=False)
        return Saved.of(config.options, state).to_bytes()

    async def restore(self, at: Address, data: bytes) -> bool:
        """Make a session from a snapshot. False if it holds just that already, as on a retry."""
        cost = _LEAST_RESTORE_MS + len(data) / _RESTORED_BYTES_PER_MS
        saved = await self.work.run(cost, received, data, self.catalog)
        incarnation = os.urandom(NONCE_BYTES)
        head = await self.store.head(at, confirmed=True)
        head = head or await self._store(at, saved, incarnation)
        if head.incarnation == incarnation:
            self.loader.remember(at, head)
            return True
        if head.revision != saved.revision or await self.saved(at) != saved.to_bytes():
            raise ConflictError(
                "The session exists, and differs from the snapshot. Choose another id, or delete "
                "it first.",
                "session_exists",
            )
        return False

    async def _record_status(self, at: Address, options: SessionOptions) -> None:
        """Spare a later listing from reading the state, which it does if this fails."""
        if options.watch:
            with suppress(CnpError):
                await self.fleet.repair(at)

    async def update(self, at: Address, changes: OptionChanges) -> None:
        """Change options, and start the session's lifetime again."""
        head, token = await self.store.head(at), os.urandom(NONCE_BYTES)
        # Where another change comes between, this one is made again on top of it.
        while head:
            config = self.loader.opened(head.config)[0]
            changed = config.changed(changes, self.catalog)
            options, stored = changed.options, changed.to_bytes()
            self.loader.opened(stored)  # Refuses options that the model does not support.
            if options.accepted_until not in (None, config.options.accepted_until):
                require_plausible(options.accepted_until, (await self.describe(at))["extent"])
            head = await self.store.reconfigure(at, head, stored, options.ttl_seconds, token)
            if head and head.config == stored:
                self.loader.remember(at, head)
                await self._record_status(at, options)
                return
        raise missing(at)

    async def describe(self, at: Address) -> Description:
        _, config, state = await self.loader.snapshot(at, keep=False)
        return {"id": at.id, **config.options.model_dump(), **state.description()}

    async def delete(self, at: Address) -> None:
        try:
            if not (head := await self.store.head(at, confirmed=True)):
                raise missing(at)
            await self.store.delete(at, head.incarnation)
        except ConflictError:
            await self.store.delete(at, None)
        self.loader.forget(at)
