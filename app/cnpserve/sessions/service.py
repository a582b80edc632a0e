"""Make, describe, list and delete sessions."""

import asyncio
import hashlib
import os
import secrets
from typing import Any

import orjson

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import Options, SessionOptions
from cnpserve.core.summary import EMPTY
from cnpserve.errors import ConflictError, NotFoundError
from cnpserve.sessions.config import Config
from cnpserve.sessions.loader import Loader, missing
from cnpserve.sessions.work import Work
from cnpserve.sessions.writer import Writer, key_reused
from cnpserve.stores.base import NONCE_BYTES, Address, Head, Store

Reply = dict[str, Any]

_LISTED_AT_ONCE = 32


def _differing(asked: SessionOptions, held: SessionOptions, names: set[str]) -> str:
    return ", ".join(
        f"{name} is {orjson.dumps(getattr(held, name)).decode()}"
        for name in sorted(names)
        if getattr(asked, name) != getattr(held, name)
    )


def _given(options: SessionOptions) -> set[str]:
    """A copy takes from its source whatever is left out; any other session takes the default."""
    return options.model_fields_set if options.source else set(SessionOptions.model_fields)


class Sessions:
    def __init__(self, catalog: Catalog, store: Store, cache_bytes: int) -> None:
        self.catalog, self.store, self.work = catalog, store, Work()
        self.loader = Loader(catalog, store, cache_bytes)
        self.writer = Writer(self.loader, self.work)

    async def create(self, owner: str, options: SessionOptions, key: str | None) -> Reply:
        """Make a session under a new id. The same owner and key always give the same id."""
        if key is None:
            return (await self.ensure(Address(owner, secrets.token_hex(16)), options))[0]
        id = hashlib.sha256(f"{owner}\n{key}".encode()).hexdigest()[:32]
        try:
            return (await self.ensure(Address(owner, id), options))[0]
        except ConflictError as error:
            raise (key_reused() if error.code == "session_exists" else error) from None

    async def ensure(self, at: Address, options: SessionOptions) -> tuple[Reply, bool]:
        """The session, made if need be, and whether it is new."""
        incarnation = os.urandom(NONCE_BYTES)
        head = await self.store.head(at) or await self._make(at, options, incarnation)
        held = self.loader.opened(head.config)[0].options
        if differing := _differing(options, held, _given(options)):
            raise ConflictError(
                f"The session exists, and its {differing}. Send those options, or delete it first.",
                "session_exists",
            )
        self.loader.remember(at, head)
        return await self.describe(at), head.incarnation == incarnation

    async def _make(self, at: Address, options: SessionOptions, incarnation: bytes) -> Head:
        if options.source is None:
            engine, summary = Engine(self.catalog.find(options.model), options), EMPTY
            engine.require_inputs()
        else:
            _, source, state = await self.loader.snapshot(Address(at.owner, options.source))
            fixed = options.model_fields_set & Options.model_fields.keys()
            if differing := _differing(options, source.options, fixed):
                raise ConflictError(
                    f"A copy keeps its source's options, and there {differing}. Leave them out.",
                    "options_conflict",
                )
            options = source.options.model_copy(update=options.model_dump(exclude_unset=True))
            engine, summary = state.engine, state.summary
        config = Config(encoder=engine.manifest.encoder, options=options).to_bytes()
        metadata = orjson.dumps(engine.family.metadata(summary))
        head = Head(config, incarnation, incarnation, metadata, summary.count, revision=0)
        return await self.store.create(at, head, summary.to_bytes(), options.ttl_seconds)

    async def describe(self, at: Address) -> Reply:
        _, config, state = await self.loader.snapshot(at, keep=False)
        return {"id": at.id, **config.options.model_dump(), **state.description()}

    async def page(self, owner: str, cursor: str, limit: int) -> Reply:
        async def listed(id: str) -> Reply | None:
            try:
                return await self.describe(Address(owner, id))
            except NotFoundError:
                return None
            except ConflictError as error:
                return {"id": id, "problem": error.problem()}

        ids = await self.store.ids(owner, cursor, limit + 1)
        ids, more, found = ids[:limit], len(ids) > limit, []
        for start in range(0, len(ids), _LISTED_AT_ONCE):
            found += await asyncio.gather(*map(listed, ids[start : start + _LISTED_AT_ONCE]))
        return {"sessions": list(filter(None, found)), "next_cursor": ids[-1] if more else None}

    async def delete(self, at: Address) -> None:
        try:
            if not (head := await self.store.head(at)):
                raise missing(at)
            await self.store.delete(at, head.incarnation)
        except ConflictError:
            await self.store.delete(at, None)
        self.loader.forget(at)
