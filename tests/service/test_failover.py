"""A store follows a failover by itself: behind one address, through Sentinel, and in a cluster."""

import signal
from contextlib import ExitStack

import pytest

from benchmarks.processes import Redis, Sentinel, Service, free_port, wait_until
from cnpserve.errors import InvalidError, UnavailableError
from cnpserve.stores.base import Address
from cnpserve.stores.redis import session_key
from service.faults import AT, HEAD, lossy_proxy, opened, redis_cluster, write
from support import add, needs, new_session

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
        yield first, second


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


def test_a_hung_cluster_primary_is_given_up_for_its_replica(tmp_path):
    settings = [*AT_ONCE, "--cluster-node-timeout", 1500, "--cluster-require-full-coverage", "no"]
    with ExitStack() as stack:
        nodes = stack.enter_context(redis_cluster(tmp_path, *settings))

        def holder(at):
            slot = nodes[0].client.execute_command("CLUSTER", "KEYSLOT", session_key(at))
            return nodes[slot * 3 // 16384]

        hung = holder(AT)
        elsewhere = next(at for id in "abcdef" if holder(at := Address("owner", id)) is not hung)
        clustered = ["--cluster-enabled", "yes", "--cluster-port", bus := free_port()]
        replica = stack.enter_context(Redis(tmp_path / "replica", *clustered, *settings))
        for node in nodes:
            node.client.execute_command("CLUSTER", "MEET", "127.0.0.1", replica.port, bus)
        name = hung.client.execute_command("CLUSTER", "MYID")
        # A replica that has not learned its primary's slots would never stand for them.
        wait_until(lambda: b"assigned:16384" in replica.client.execute_command("CLUSTER", "INFO"))
        replica.client.execute_command("CLUSTER", "REPLICATE", name)
        # The URL names only the node that will hang.
        store = stack.enter_context(opened(hung.url.replace("redis", "redis+cluster")))
        for at in (AT, elsewhere):
            store.create(at, HEAD, b"base", None)
        wait_for_copy(hung, replica)
        for node in nodes:
            wait_until(lambda n=node: b"slave" in n.client.execute_command("CLUSTER", "NODES"))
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
