"""The store protocol, on every store."""

import asyncio
import os

import pytest

from cnpserve.sessions.cache import Cache
from cnpserve.stores import open_store
from cnpserve.stores.base import NOWHERE, REMEMBERED_WRITES, Address, Head, Write

AT, BIRTH = Address("owner", "id"), b"birth..."


def write(name, token=BIRTH, **others):
    return Write(os.urandom(12), b"content.", os.urandom(8), token, name, 1, **others)


@pytest.fixture
def scenario(store_url):
    async def run(steps):
        store = open_store(store_url)
        await store.create(AT, Head(b"config", BIRTH, BIRTH, b"{}", 0, 0), b"base", None)
        await steps(store)
        await store.close()

    return lambda steps: asyncio.run(run(steps))


def test_a_read_gives_only_what_follows_a_position(scenario):
    async def steps(store):
        await store.append(AT, write(b"a"))
        first = await store.read(AT, NOWHERE)
        await store.append(AT, write(b"b"))
        later = await store.read(AT, first.end)
        assert (first.whole, first.summaries) == (True, [b"base", b"a"])
        assert (later.whole, later.summaries, later.head.points) == (False, [b"b"], 2)
        assert (await store.read(AT, first.end._replace(nonce=b"restored"))).whole

    scenario(steps)


def test_compaction_keeps_later_writes_and_cannot_go_backwards(scenario):
    async def steps(store):
        logs = []
        for name in (b"a", b"b", b"c"):
            await store.append(AT, write(name))
            logs.append(await store.read(AT, NOWHERE))
        await store.compact(AT, logs[1], b"ab", b"{}")
        await store.compact(AT, logs[0], b"stale", b"{}")
        assert (await store.read(AT, NOWHERE)).summaries == [b"ab", b"c"]
        await store.append(AT, write(b"empty", replaces=True))
        await store.compact(AT, logs[2], b"stale", b"{}")
        assert (await store.read(AT, NOWHERE)).summaries == [b"empty"]

    scenario(steps)


def test_a_write_needs_the_current_token_and_a_delete_the_birth(scenario):
    async def steps(store):
        await store.append(AT, write(b"a", new_token=b"changed."))
        assert (await store.append(AT, write(b"b"))).outcome == "stale"
        await store.delete(AT, b"another.")
        assert (await store.head(AT)).points == 1
        await store.delete(AT, BIRTH)
        assert (await store.append(AT, write(b"b", b"changed."))).outcome == "missing"
        assert await store.ids(AT.owner, "", 5) == []

    scenario(steps)


def test_the_published_number_of_writes_is_remembered(scenario):
    async def steps(store):
        writes = [write(b"a") for _ in range(2 * REMEMBERED_WRITES)]
        await asyncio.gather(*(store.append(AT, each) for each in writes))
        again = await asyncio.gather(*(store.append(AT, w) for w in writes[-REMEMBERED_WRITES:]))
        assert {receipt.outcome for receipt in again} == {"repeat"}
        assert again[0].revision == REMEMBERED_WRITES + 1

    scenario(steps)


def test_a_cache_drops_its_oldest_to_stay_within_its_weight():
    cache = Cache(10)
    for key in "abc":
        cache.put(key, key, 4)
    assert [cache.get(key) for key in "abc"] == [None, "b", "c"] and cache.weight == 8
