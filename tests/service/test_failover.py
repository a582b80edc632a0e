"""A store follows a failover by itself: behind one address, through Sentinel, and in a cluster."""

import asyncio
import os
import signal
from collections import Counter
from contextlib import ExitStack, suppress

import pytest
from redis import ResponseError
from redis.asyncio import Redis as AsyncRedis

from benchmarks.processes import Redis, Sentinel, Service, free_port, wait_until
from cnpserve.errors import InvalidError, UnavailableError
from cnpserve.stores import open_store
from cnpserve.stores.base import NOWHERE, Address
from cnpserve.stores.redis import session_key
from cnpserve.stores.redis_sentinels import Sentinels
from service.faults import (
    AT,
    DOCUMENTED_ACL,
    HEAD,
    holder,
    lossy_proxy,
    opened,
    redis_cluster,
    write,
)
from support import add, assert_problem, needs, new_session

AT_ONCE = ["--repl-diskless-sync-delay", 0]


def role(redis):
    return redis.client.info("replication")["role"]


def wait_for_copy(primary, replica):
    def has_it_all():
        written = primary.client.info("replication")["master_repl_offset"]
        copy = replica.client.info("replication")
        return copy.get("master_link_status") == "up" and copy["slave_repl_offset"] >= written

    wait_until(has_it_all)


def applied(store, change):
    try:
        return store.append(AT, change)
    except UnavailableError:
        return None


@pytest.fixture
def pair(tmp_path):
    needs("redis-server")
    with (
        Redis(tmp_path / "first", *AT_ONCE) as first,
        Redis(tmp_path / "second", *AT_ONCE, "--replicaof", "127.0.0.1", first.port) as second,
    ):
        wait_for_copy(first, second)
        # A replica's link is up to a second old before writes flow along it.
        first.client.publish("warm-up", "")
        wait_for_copy(first, second)
        yield first, second


def acknowledged_during(url, fail_over, is_over, wait_replicas=(0, 0)):
    """What two workers were told is stored, of the writes that they made across a failover."""
    acknowledged, counts, over = set(), Counter(), asyncio.Event()

    async def keep_writing(store):
        while not over.is_set():
            change = write(os.urandom(8))
            with suppress(UnavailableError):
                assert (await store.append(AT, change)).outcome in ("applied", "repeat")
                acknowledged.add(change.summary)
                counts[store] += 1
            await asyncio.sleep(0.02)

    def more_are_acknowledged():
        before = counts.copy()
        wait_until(lambda: sum(counts[store] >= before[store] + 5 for store in list(counts)) == 2)

    async def run():
        stores = [open_store(url, replicas) for replicas in wait_replicas]
        async with asyncio.TaskGroup() as tasks:
            for store in stores:
                tasks.create_task(keep_writing(store))
            await asyncio.to_thread(more_are_acknowledged)
            await asyncio.to_thread(fail_over)
            await asyncio.to_thread(wait_until, is_over)
            await asyncio.to_thread(more_are_acknowledged)
            over.set()
        for store in stores:
            await store.close()

    with opened(url) as store:
        store.create(AT, HEAD, b"base", None)
    asyncio.run(run())
    return acknowledged


def stored(url):
    with opened(url) as store:
        return store.read(AT, NOWHERE).summaries[1:]


def ask_for_failover(sentinel):
    def accepted():
        # It refuses until it has heard from the replica.
        with suppress(ResponseError):
            return sentinel.client.execute_command("SENTINEL", "FAILOVER", "main")

    wait_until(accepted)


def test_a_planned_failover_by_sentinel_loses_nothing(pair, tmp_path, caplog):
    first, second = pair
    with (
        Sentinel(tmp_path / "leader", "main", first, password="pw") as leader,
        Sentinel(tmp_path / "other", "main", first, password="pw") as other,
    ):
        # Only the Sentinel that is asked gives notice, and the URL names the other first.
        hosts = f"127.0.0.1:{other.port},127.0.0.1:{leader.port}"
        acknowledged = acknowledged_during(
            f"redis+sentinel://{hosts}/main?sentinel_password=pw",
            lambda: ask_for_failover(leader),
            lambda: leader.client.sentinel_master("main")["port"] == second.port,
        )
    kept = stored(second.url)
    assert acknowledged - set(kept) == set() and len(kept) == len(set(kept))
    assert f"is now 127.0.0.1:{second.port}" in caplog.text


def test_a_watch_on_sentinel_ends_whenever_it_is_closed(redis, tmp_path):
    async def close_after(port, turns):
        sentinels = Sentinels(
            [AsyncRedis(host="127.0.0.1", port=port, password="pw", socket_timeout=5)], "main"
        )
        asking = asyncio.create_task(sentinels.primary())
        for _ in range(turns):
            await asyncio.sleep(0)
        asking.cancel()
        _, stuck = await asyncio.wait([asyncio.create_task(sentinels.close())], timeout=10)
        assert not stuck

    with Sentinel(tmp_path / "sentinel", "main", redis, password="pw") as sentinel:
        for turns in range(1, 60):
            asyncio.run(close_after(sentinel.port, turns))


def test_waiting_for_a_replica_loses_nothing_in_a_failover_with_no_notice(pair, tmp_path):
    first, second = pair
    with Sentinel(tmp_path / "sentinel", "main", first, password="pw") as sentinel:
        # A login that may not subscribe hears of the failover only afterwards.
        sentinel.client.execute_command("ACL", "SETUSER", "deaf", "on", ">pw", "+sentinel|masters")
        login = "sentinel_username=deaf&sentinel_password=pw"

        def fail_over():
            ask_for_failover(sentinel)
            wait_until(lambda: sentinel.client.sentinel_master("main")["port"] == second.port)
            # Sentinel would do this itself, after ten seconds.
            first.client.replicaof("127.0.0.1", second.port)

        acknowledged = acknowledged_during(
            f"redis+sentinel://127.0.0.1:{sentinel.port}/main?{login}",
            fail_over,
            lambda: role(second) == "master",
            wait_replicas=(1, 1),
        )
    assert acknowledged - set(stored(second.url)) == set()


def test_a_write_is_not_acknowledged_until_a_replica_has_it(pair, tmp_path):
    first, second = pair
    first.client.execute_command("ACL", "SETUSER", "cnp", "on", ">pw", *DOCUMENTED_ACL)
    with Service(tmp_path, first.url.replace("//", "//cnp:pw@"), wait_replicas=1) as service:
        http = service.http
        wait_until(lambda: http.get("/readyz").is_success)
        add(http, session := new_session(http), [0], [2]).raise_for_status()
        second.running.send_signal(signal.SIGSTOP)

        def reply(key):
            return add(http, session, [1], [2], headers={"Idempotency-Key": key})

        # The first reaches the primary. Its repeat is no safer, and the next is not even made.
        for key in ("first", "first", "next"):
            assert_problem(reply(key), 503, "store_unavailable", "CNP_WAIT_REPLICAS")
        assert http.get(session).json()["count"] == 2
        assert http.put(session).status_code == http.get("/readyz").status_code == 503
        assert http.get("/readyz?allow_full=true").is_success
        second.running.send_signal(signal.SIGCONT)
        wait_until(lambda: reply("first").is_success)
        assert reply("first").json()["count"] == 2
    assert "0 of 1 replicas" in service.log.read_text()


def test_sqlite_has_no_replica_to_wait_for(tmp_path):
    with pytest.raises(InvalidError, match="CNP_WAIT_REPLICAS"):
        open_store(f"sqlite:///{tmp_path}/sessions.db", wait_replicas=1)


def test_workers_leave_a_demoted_node_behind_one_address(pair):
    first, second = pair
    primary = first
    with (
        lossy_proxy(lambda: primary.port, lambda *_: False) as url,
        opened(url) as writer,
        opened(url) as reader,
    ):
        writer.create(AT, HEAD, b"base", None)
        assert reader.head(AT).points == 0
        wait_for_copy(first, second)
        first.client.execute_command("FAILOVER")
        wait_until(lambda: first.client.info()["master_failover_state"] == "no-failover")
        assert (role(first), role(second)) == ("slave", "master")
        # The demoted node loses its primary, so what it serves grows old.
        first.client.replicaof("127.0.0.1", free_port())
        primary = second
        assert writer.append(AT, write(b"a")).points == 1
        wait_until(lambda: reader.head(AT).points == 1, 10)


def test_a_service_follows_sentinel_when_its_primary_hangs(pair, tmp_path):
    first, second = pair
    wait_for_copy(first, second)
    with Sentinel(tmp_path / "sentinel", "main", first, password="s3cret") as sentinel:
        as_a_server = sentinel.url.replace("//", "//:s3cret@")
        with opened(as_a_server) as store, pytest.raises(InvalidError, match="is a Sentinel"):
            store.check()
        hosts = f"127.0.0.1:{first.port},127.0.0.1:{sentinel.port}"  # The first is no Sentinel.
        url = f"redis+sentinel://{hosts}/main/2?sentinel_password=s3cret"
        with Service(tmp_path, url) as service:
            add(http := service.http, session := new_session(http), [1], [2])
            wait_for_copy(first, second)
            wait_until(lambda: sentinel.client.sentinel_slaves("main"))
            first.running.send_signal(signal.SIGSTOP)

            def reply():
                return add(http, session, [2], [3], headers={"Idempotency-Key": "k"})

            assert reply().status_code == 503
            wait_until(lambda: sentinel.client.sentinel_master("main")["port"] == second.port)
            wait_until(lambda: reply().is_success, 10)
            assert reply().json()["count"] == 2 and http.get("/readyz").is_success
    assert "db2" in second.client.info("keyspace")


@pytest.fixture
def cluster(tmp_path):
    """Three primaries, of which the one that holds `AT` has a replica."""
    settings = [*AT_ONCE, "--cluster-node-timeout", 1500, "--cluster-require-full-coverage", "no"]
    with ExitStack() as stack:
        nodes = stack.enter_context(redis_cluster(tmp_path, *settings))
        primary = holder(nodes, session_key(AT))
        clustered = ["--cluster-enabled", "yes", "--cluster-port", bus := free_port()]
        replica = stack.enter_context(Redis(tmp_path / "replica", *clustered, *settings))
        for node in nodes:
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", replica.port, bus)
        name = primary.client.execute_command("CLUSTER", "MYID")
        # A replica that has not learned its primary's slots would never stand for them.
        wait_until(lambda: b"assigned:16384" in replica.client.execute_command("CLUSTER", "INFO"))
        replica.client.execute_command("CLUSTER", "REPLICATE", name)
        wait_for_copy(primary, replica)
        for node in nodes:
            wait_until(lambda n=node: b"slave" in n.client.execute_command("CLUSTER", "NODES"))
        yield nodes, primary, replica


def test_a_planned_failover_of_a_cluster_loses_nothing(cluster):
    _, primary, replica = cluster
    url = primary.url.replace("redis", "redis+cluster")
    acknowledged = acknowledged_during(
        url,
        lambda: replica.client.execute_command("CLUSTER", "FAILOVER"),
        lambda: (role(primary), role(replica)) == ("slave", "master"),
        wait_replicas=(0, 1),
    )
    kept = stored(url)
    assert acknowledged - set(kept) == set() and len(kept) == len(set(kept))


def test_a_hung_cluster_primary_is_given_up_for_its_replica(cluster):
    nodes, hung, replica = cluster
    others = (Address("owner", id) for id in "abcdef")
    elsewhere = next(at for at in others if holder(nodes, session_key(at)) is not hung)
    # The URL names only the node that will hang.
    with opened(hung.url.replace("redis", "redis+cluster")) as store:
        for at in (AT, elsewhere):
            store.create(at, HEAD, b"base", None)
        store.append(AT, write(b"a"))
        wait_for_copy(hung, replica)

        hung.running.send_signal(signal.SIGSTOP)
        change = write(b"b")
        assert not applied(store, change)
        assert store.append(elsewhere, write(b"a")).points == 1
        wait_until(lambda: role(replica) == "master")
        wait_until(lambda: applied(store, change), 10)
        assert store.head(AT).points == 2
        store.ping()
