"""A store that cannot take a write says so, and why: at start, in readiness and in the log."""

import asyncio
import shlex
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from redis.asyncio import SSLConnection

from benchmarks.processes import Redis, Service, free_port, wait_until
from cnpserve.errors import CnpError, InvalidError, UnavailableError
from cnpserve.stores import open_store, redis_lane, sqlite_file
from cnpserve.stores.base import NOWHERE, Address
from cnpserve.stores.redis import session_key
from cnpserve.stores.redis_url import client_for
from service.faults import AT, DOCUMENTED_ACL, HEAD, opened, write
from support import add, assert_problem, cnp, needs, points_for


def assert_refused(url, *words):
    with opened(url) as store:
        with pytest.raises(InvalidError) as refusal:
            store.check()
        with pytest.raises(UnavailableError):
            store.ping()
    assert all(word in refusal.value.detail for word in words), refusal.value.detail


def code_of(call, *arguments):
    with pytest.raises(CnpError) as error:
        call(*arguments)
    return error.value.code


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("redis://:s3cret@127.0.0.1:1?socket_timout=5", "socket_timout"),
        ("redis://:s3cret@127.0.0.1:1?socket_timeout=soon", "socket_timeout"),
        ("redis://:s3cret@127.0.0.1:1?ssl_cert_reqs=none", "ssl_cert_reqs"),
        ("redis://:s3cret@127.0.0.1:1?decode_responses=true", "decode_responses"),
        ("rediss://:s3cret@127.0.0.1:1?ssl_ca_certs=absent.pem", "absent.pem"),
        ("redis+cluster://:s3cret@127.0.0.1:1?pasword=s3cret", "pasword"),
        ("redis+cluster://:s3cret@127.0.0.1:1/3", "HOST:PORT"),
        ("redis+sentinel://:s3cret@127.0.0.1:1/main?sentinel_pasword=s3cret", "sentinel_pasword"),
        ("redis+sentinel://:s3cret@127.0.0.1:1", "/NAME"),
        ("unix://:s3cret@", "/PATH"),
    ],
)
def test_a_mistyped_url_is_refused_by_name_and_without_its_secret(url, words):
    with pytest.raises(InvalidError, match=words) as refusal:
        open_store(url)
    assert "s3cret" not in refusal.value.detail


def test_the_service_does_not_start_on_a_replica(redis):
    redis.client.replicaof("127.0.0.1", free_port())
    assert_refused(redis.url, "replica")
    result = cnp("serve", "--port", free_port(), "--store", redis.url)
    assert result.returncode == 1 and "replica" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("rule", "named"),
    [("-@scripting", "eval"), ("-evalsha", "evalsha"), ("-zadd", "ZADD"), ("resetkeys", "key")],
)
def test_an_acl_that_forbids_a_write_is_refused(redis, rule, named):
    redis.client.execute_command("ACL", "SETUSER", "cnp", "on", ">pw", *DOCUMENTED_ACL)
    with opened(url := redis.url.replace("//", "//cnp:pw@")) as store:
        store.ping()
        store.create(AT, HEAD, b"base", 60, quota=5)
        assert (
            store.append(AT, write(b"a")).points == len(store.entries("owner", "", 5).entries) == 1
        )
        redis.client.execute_command("ACL", "SETUSER", "cnp", rule)
        assert code_of(store.ping) == "store_unavailable"
    assert_refused(url, "ACL", named)


def test_the_wrong_kind_of_redis_is_refused(redis, tmp_path):
    assert_refused(redis.url.replace("redis", "redis+cluster"), "not a cluster")
    assert_refused(f"{redis.url}/99", "database")
    clustered = ["--cluster-enabled", "yes", "--cluster-port", free_port()]
    with Redis(tmp_path / "node", *clustered) as node:
        node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 8000)
        assert_refused(node.url, "redis+cluster://")


def test_a_store_that_is_down_is_logged_but_not_refused(caplog):
    for scheme in ("redis", "redis+cluster"):
        with opened(f"{scheme}://127.0.0.1:{free_port()}") as store:
            caplog.clear()
            store.check()
            assert code_of(store.ping) == "store_unavailable" and "Redis failed" in caplog.text


def test_a_busy_worker_does_not_take_its_store_for_dead(redis, monkeypatch):
    monkeypatch.setattr(redis_lane, "DEADLINE_SECONDS", 1)

    async def read_between_computations():
        store = open_store(redis.url)
        await store.create(AT, HEAD, bytes(2**18), None)
        await store.read(AT, NOWHERE)
        # The event loop takes in at most one of these replies in a turn.
        reads = asyncio.gather(*(store.read(AT, NOWHERE) for _ in range(60)))
        while not reads.done():
            time.sleep(0.02)
            await asyncio.sleep(0)
        await store.close()
        return reads.result()

    assert len(asyncio.run(read_between_computations())) == 60


def test_valkey_is_another_name_for_redis(redis):
    with opened(redis.url.replace("redis", "valkey")) as store:
        store.create(AT, HEAD, b"base", None)
    assert redis.client.exists(session_key(AT))
    for scheme, path in [("valkeys", ""), ("valkeys+sentinel", "/main")]:
        connection = client_for(f"{scheme}://127.0.0.1:1{path}").pool.make_connection()
        assert isinstance(connection, SSLConnection)
    assert_refused(redis.url.replace("redis", "valkey+cluster"), "not a cluster")


def test_a_unix_socket():
    needs("redis-server")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        listening = ["--unixsocket", f"{folder}/redis.sock", "--requirepass", "p@ss"]
        with (
            Redis(Path(folder), *listening),
            opened(f"unix://:p%40ss@{folder}/redis.sock") as store,
        ):
            store.ping()
            store.create(AT, HEAD, b"base", None)
            assert store.append(AT, write(b"a")).points == 1


def test_only_a_damaged_session_is_called_corrupt(redis, caplog):
    with opened(redis.url) as store:
        store.create(AT, HEAD, b"base", None)
        store.append(AT, write(b"a"))
        redis.client.execute_command("ACL", "SETUSER", "default", "-hget")
        assert code_of(store.read, AT, NOWHERE) == "store_unavailable"
        redis.client.execute_command("ACL", "SETUSER", "default", "+hget")
        redis.client.config_set("min-replicas-to-write", 1)
        assert code_of(store.append, AT, write(b"b")) == code_of(store.ping) == "store_unavailable"
        assert "NOREPLICAS" in caplog.text and store.read(AT, NOWHERE).head.points == 1
        redis.client.config_set("min-replicas-to-write", 0)

        redis.client.hdel(session_key(AT), "t1")
        assert code_of(store.read, AT, NOWHERE) == "state_corrupt"
        redis.client.hdel(session_key(AT), "points")
        assert code_of(store.append, AT, write(b"b")) == "state_corrupt"
        redis.client.set(session_key(AT), "text")
        assert code_of(store.head, AT) == "state_corrupt"
        assert [entry[:2] for entry in store.entries("owner", "", 5).entries] == [("id", b"")]


def test_a_full_redis_is_not_ready_but_lists_clears_and_deletes(redis):
    with opened(redis.url) as store:
        store.create(AT, HEAD, b"base", None)
        store.create(Address("owner", "expired"), HEAD, b"base", 0.001)
        redis.client.config_set("maxmemory", 1)
        store.check()
        assert code_of(store.ping) == code_of(store.append, AT, write(b"a")) == "store_full"
        wait_until(lambda: [entry.id for entry in store.entries("owner", "", 5).entries] == ["id"])
        assert store.append(AT, write(b"", replaces=True)).outcome == "applied"
        store.delete(AT, None)
        assert redis.client.dbsize() == 0


def on_a_small_disk(process, disk, size):
    """Give the process a mount namespace of its own, in which `disk` has this size."""
    private = [needs("unshare"), "--user", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed")
    disk.mkdir()
    script = f'mount -t tmpfs -o size={size} none {shlex.quote(str(disk))} && exec "$@"'
    process.command = [*private, "sh", "-c", script, "sh", *process.command]
    return process


def take_all_the_room(process, disk):
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{process.running.pid}/root{disk}/other").write_bytes(bytes(4 * 2**20))


def test_redis_on_a_full_disk_is_not_ready_and_serves_reads(tmp_path, caplog):
    needs("redis-server")
    redis = Redis(tmp_path, "--dir", disk := tmp_path / "disk", "--save", "3600 1")
    with on_a_small_disk(redis, disk, "1m"), opened(redis.url) as store:
        store.create(AT, HEAD, b"base", None)
        take_all_the_room(redis, disk)
        redis.client.bgsave()
        wait_until(lambda: redis.client.info()["rdb_last_bgsave_status"] == "err")
        assert code_of(store.ping) == code_of(store.append, AT, write(b"a")) == "store_unavailable"
        assert "MISCONF" in caplog.text and store.read(AT, NOWHERE).summaries == [b"base"]
        assert len(store.entries("owner", "", 5).entries) == 1


def test_a_full_disk_serves_reads_and_deletes_and_recovers(tmp_path):
    disk = tmp_path / "disk"
    service = Service(tmp_path, f"sqlite:///{disk}/sessions.db")
    with on_a_small_disk(service, disk, "3m"):
        http, sessions = service.http, []

        def fill_with_copies():
            while (reply := http.post("/v1/sessions", json={"source": "source"})).is_success:
                sessions.append(f"/v1/sessions/{reply.json()['id']}")
            assert_problem(reply, 503, "store_full")
            assert_problem(http.get("/readyz"), 503, "store_full")
            assert http.get("/readyz?allow_full=true").is_success
            assert http.get(sessions[0]).json()["count"] == 1500

        http.put("/v1/sessions/source")
        add(http, "/v1/sessions/source", *points_for("curve", 1500)).raise_for_status()
        fill_with_copies()
        assert "disk is full" in service.log.read_text()
        while len(sessions) > 1:
            assert http.delete(sessions.pop()).status_code == 204
        assert http.get("/readyz").is_success
        assert add(http, "/v1/sessions/source", [5], [0.5]).is_success

        take_all_the_room(service, disk)
        fill_with_copies()
        while sessions:
            assert http.delete(sessions.pop()).status_code == 204
        assert http.post("/v1/sessions", json={"source": "source"}).is_success


def test_a_read_is_served_beside_a_write_that_fails(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_BUSY_SECONDS", 0.01)
    path = tmp_path / "file.db"
    file = sqlite_file.SqliteFile(path, "CREATE TABLE IF NOT EXISTS t (a);", 1)

    def run(text, writes):
        return sqlite_file.Call(lambda: file.db.execute(text).fetchall(), writes)

    read, large = run("SELECT count(*) FROM t", False), "INSERT INTO t VALUES (zeroblob(1e5))"
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN IMMEDIATE")
        locked_out, found = file.run([run(large, True), read])
    assert (locked_out.code, found) == ("store_unavailable", [(0,)])
    file.db.execute("PRAGMA max_page_count = 10")
    monkeypatch.setattr(sqlite_file.Reserve, "hold", lambda self: False)
    full, small, found = file.run([run(large, True), run("INSERT INTO t VALUES (1)", True), read])
    assert (full.code, small, found) == ("store_full", [], [(1,)])
    file.close()


def test_no_worker_writes_until_another_has_left_its_commit(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite_file, "_BUSY_SECONDS", 0.01)
    first, second = (sqlite_file.SqliteFile(tmp_path / "file.db", "", 1) for _ in range(2))
    nothing, outcomes = sqlite_file.Call(lambda: "written", True), []

    def commit_and_let_the_other_try():
        # SQLite's own lock is free from here on, as it is during a checkpoint.
        first.db.commit()
        outcomes.extend(second.run([nothing]))

    first.run([sqlite_file.Call(commit_and_let_the_other_try, True)])
    assert outcomes[0].code == "store_unavailable" and second.run([nothing]) == ["written"]
    first.close()
    second.close()


def test_expired_sessions_leave_the_file_without_any_request(tmp_path):
    with opened(f"sqlite:///{tmp_path}/sessions.db") as store:
        for id in "abc":
            store.create(Address("owner", id), HEAD, b"base", None if id == "a" else 0.05)
        with closing(sqlite3.connect(tmp_path / "sessions.db")) as db:
            wait_until(lambda: db.execute("SELECT count(*) FROM log").fetchone() == (1,), 20)
