"""The store protocol, on every store."""

import asyncio
import os

import numpy as np
import pytest

from benchmarks.processes import Redis
from cnpserve import Session
from cnpserve.errors import ConflictError
from cnpserve.sessions.cache import Cache
from cnpserve.sessions.loader import _weight
from cnpserve.stores import base, open_store
from cnpserve.stores.base import NOWHERE, REMEMBERED_WRITES, Address, Entry, InBatch
from service.faults import AT, DOCUMENTED_ACL, FIRST, HEAD, redis_cluster, write
from support import needs


def batch(steps):
    id = os.urandom(12)
    return [write(b"a", batch=InBatch(id, step, steps)) for step in range(steps)]


async def append_all(store, writes):
    receipts = []
    for start in range(0, len(writes), 250):
        part = writes[start : start + 250]
        receipts += await asyncio.gather(*(store.append(AT, each) for each in part))
    return receipts


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with redis_cluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture(scope="module")
def lone_redis(tmp_path_factory):
    needs("redis-server")
    with Redis(tmp_path_factory.mktemp("redis")) as redis:
        yield redis


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def scenario(request, tmp_path):
    """Runs steps on a store that holds one session."""
    if request.param == "cluster":
        for node in (nodes := request.getfixturevalue("cluster")):
            node.client.flushall()
            rules = [*DOCUMENTED_ACL, "+cluster|slots", "+asking"]
            node.client.execute_command("ACL", "SETUSER", "cnp", "on", ">pw", *rules)
        url = nodes[0].url.replace("redis://", "redis+cluster://cnp:pw@")
    elif request.param == "redis":
        (redis := request.getfixturevalue("lone_redis")).client.flushall()
        url = redis.url
    else:
        url = f"sqlite:///{tmp_path}/sessions.db"

    async def run(steps):
        store = open_store(url)
        try:
            await store.check()
            await store.create(AT, HEAD, b"base", None)
            await steps(store)
        finally:
            await store.close()

    return lambda steps: asyncio.run(run(steps))


def test_a_store_names_its_owners(scenario):
    async def steps(store):
        others = [f"owner-{n}" for n in range(9)]
        for owner in others:
            await store.create(Address(owner, "a:ids"), HEAD, b"base", None)
        assert await store.owners() == sorted([AT.owner, *others])

    scenario(steps)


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


def test_a_write_needs_the_current_token_and_a_delete_the_incarnation(scenario):
    async def steps(store):
        await store.append(AT, write(b"a", new_token=b"changed."))
        assert (await store.append(AT, write(b"b"))).outcome == "stale"
        await store.delete(AT, b"another.")
        assert (await store.head(AT)).points == 1
        await store.delete(AT, FIRST)
        assert (await store.append(AT, write(b"b", b"changed."))).outcome == "missing"
        assert (await store.entries(AT.owner, "", 5)).entries == []

    scenario(steps)


def test_writes_that_must_rise_do_until_the_token_changes(scenario):
    async def steps(store):
        writes = [write(b"a", rising=ends) for ends in [(-5, -2), (-2, 9), None, (0, 3), (1, 1)]]
        writes += [write(b"a", new_token=b"changed."), write(b"a", b"changed.", rising=(1, 1))]
        outcomes = [(await store.append(AT, each)).outcome for each in writes]
        assert outcomes == ["applied", "stale", "applied", "applied", "stale", "applied", "applied"]

    scenario(steps)


def test_the_published_number_of_writes_is_remembered(scenario):
    async def steps(store):
        writes = [write(b"a") for _ in range(2 * REMEMBERED_WRITES)]
        await asyncio.gather(*(store.append(AT, each) for each in writes))
        again = await asyncio.gather(*(store.append(AT, w) for w in writes[-REMEMBERED_WRITES:]))
        assert {receipt.outcome for receipt in again} == {"repeat"}
        assert again[0].revision == REMEMBERED_WRITES + 1

    scenario(steps)


def test_a_batch_is_remembered_however_many_writes_follow(scenario):
    async def steps(store):
        writes = batch(1100) + batch(1)
        refused = writes.pop(70)
        first = await append_all(store, writes)
        await append_all(store, [write(b"b") for _ in range(1200)])
        again = await append_all(store, writes)
        assert {receipt.outcome for receipt in again} == {"repeat"}
        assert [receipt[1:3] for receipt in again] == [receipt[1:3] for receipt in first]
        assert (await store.append(AT, refused)).outcome == "applied"

    scenario(steps)


def test_an_old_batch_is_forgotten_once_its_last_write_is(scenario, monkeypatch):
    monkeypatch.setattr(base, "BATCH_SECONDS", 0)

    async def steps(store):
        await append_all(store, writes := batch(300))
        await append_all(store, [write(b"b") for _ in range(REMEMBERED_WRITES - 1)])
        assert (await store.append(AT, writes[0])).outcome == "repeat"
        await append_all(store, [write(b"b") for _ in range(100)])
        assert (await store.append(AT, writes[0])).outcome == "applied"

    scenario(steps)


def test_a_write_can_require_that_nothing_came_since_a_read(scenario):
    async def steps(store):
        start = (await store.read(AT, NOWHERE)).end
        assert (await store.append(AT, write(b"a", after=start))).outcome == "applied"
        end = (await store.read(AT, NOWHERE)).end
        for wrong in (start, end._replace(nonce=b"restored")):
            late = write(b"rest", replaces=True, after=wrong)
            assert (await store.append(AT, late)).outcome == "stale"
        rest = write(b"rest", replaces=True, after=end)._replace(points=7)
        assert (await store.append(AT, rest))[:3] == ("applied", 7, 2)
        assert (await store.append(AT, rest))[:3] == ("repeat", 7, 2)
        assert (await store.read(AT, NOWHERE)).summaries == [b"rest"]

    scenario(steps)


def test_a_write_can_require_the_metadata_that_it_was_judged_by(scenario):
    async def steps(store):
        assert (await store.append(AT, write(b"a", seen_metadata=b"[1]"))).outcome == "stale"
        assert (await store.append(AT, write(b"a", seen_metadata=b"{}"))).outcome == "applied"

    scenario(steps)


def test_new_config_outdates_prepared_writes_and_rival_changes(scenario):
    async def steps(store):
        changed = await store.reconfigure(AT, HEAD, b"new", None, b"changed.")
        assert changed == await store.head(AT) == HEAD._replace(config=b"new", token=b"changed.")
        assert (await store.append(AT, write(b"a"))).outcome == "stale"
        for seen in (HEAD, changed._replace(incarnation=b"another.")):
            assert await store.reconfigure(AT, seen, b"rival", None, b"rival...") == changed
        assert await store.reconfigure(Address("owner", "none"), HEAD, b"", None, FIRST) is None

    scenario(steps)


def test_a_ttl_can_be_given_and_taken_away(scenario):
    async def steps(store):
        spared, changed = Address("owner", "spared"), None
        while not changed:  # On a busy machine, it may expire first.
            await store.create(spared, HEAD, b"", 0.2)
            changed = await store.reconfigure(spared, HEAD, b"for ever", None, FIRST)
        await store.append(spared, write(b"a"))
        await store.reconfigure(AT, HEAD, b"brief", 0.01, FIRST)
        await asyncio.sleep(0.25)
        assert [entry.id for entry in (await store.entries("owner", "", 5)).entries] == ["spared"]

    scenario(steps)


def test_a_status_is_current_until_the_session_changes(scenario):
    async def steps(store):
        async def status():
            entry = await store.entry(AT)
            return entry.status, entry.current

        assert await store.entry(AT) == Entry("id", b"config", 0, 0, b"", False)
        end = (await store.read(AT, NOWHERE)).end
        await store.append(AT, write(b"a", after=end, status=b"one"))
        await store.set_status(AT, HEAD, b"late")
        await store.compact(AT, await store.read(AT, NOWHERE), b"folded", b"{}")
        assert await status() == (b"one", True)
        await store.append(AT, write(b"b"))
        assert await status() == (b"one", False)
        await store.set_status(AT, head := await store.head(AT), b"two")
        assert await status() == (b"two", True)
        await store.reconfigure(AT, head, b"new", None, b"changed.")
        await store.set_status(AT, head, b"late")
        assert await status() == (b"two", False)
        await store.delete(AT, None)
        await store.set_status(AT, head, b"late")
        assert await store.entry(AT) is None
        await store.create(AT, HEAD, b"", None)
        assert await status() == (b"", False)

    scenario(steps)


def test_entries_come_in_pages_without_other_owners_or_expired_sessions(scenario):
    async def steps(store):
        ids = [f"s{n:03}" for n in range(300)]
        lasting = ids[:20] + ids[250:]
        for id in ids:
            await store.create(Address("fleet", id), HEAD, b"", None if id in lasting else 0.001)
        await asyncio.sleep(0.01)
        first = (await store.entries("fleet", "", 40)).entries
        rest = (await store.entries("fleet", first[-1].id, 40)).entries
        assert len(first) == 40 and [entry.id for entry in first + rest] == lasting

    scenario(steps)


def test_a_quota_holds_against_a_burst_and_counts_only_live_sessions(scenario):
    async def steps(store):
        async def create(id, ttl=None):
            await asyncio.sleep(sum(id.encode()) % 20 / 2000)
            try:
                return await store.create(Address("limited", id), HEAD, b"", ttl, quota=10) and id
            except ConflictError as error:
                assert error.code == "quota_exceeded"

        made = list(filter(None, await asyncio.gather(*(create(f"s{n}") for n in range(80)))))
        assert len(made) == len((await store.entries("limited", "", 100)).entries) == 10
        assert await create(made[0])
        await store.delete(Address("limited", made[0]), None)
        assert await create("brief", ttl=0.001)
        await asyncio.sleep(0.01)
        assert await create("next") and not await create("one-too-many")

    scenario(steps)


def test_a_cached_state_weighs_at_least_what_it_stores():
    session, x = Session("curve"), np.repeat(np.arange(1000.0), 2)
    session.observe(x, np.random.default_rng(0).normal(size=len(x)))
    state = session._state
    assert state.summary.extra.nbytes > 10_000 and _weight(state) >= state.summary.size


def test_another_owners_expired_sessions_make_no_room_in_a_quota(scenario):
    async def steps(store):
        await store.create(Address("limited", "only"), HEAD, b"", None, quota=1)
        await store.create(Address("other", "brief"), HEAD, b"", 0.001)
        await asyncio.sleep(0.01)
        with pytest.raises(ConflictError) as refusal:
            await store.create(Address("limited", "second"), HEAD, b"", None, quota=1)
        assert refusal.value.code == "quota_exceeded"

    scenario(steps)


def test_what_is_cached_again_weighs_once_and_counts_as_the_newest():
    cache = Cache(10)
    for key in "abaaac":
        cache.put(key, key, 4)
    assert [cache.get(key) for key in "abc"] == ["a", None, "c"] and cache.weight == 8


def test_a_cache_drops_its_oldest_to_stay_within_its_weight():
    cache = Cache(10)
    for key in "abc":
        cache.put(key, key, 4)
    assert [cache.get(key) for key in "abc"] == [None, "b", "c"] and cache.weight == 8
