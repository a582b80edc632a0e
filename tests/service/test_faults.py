"""No acknowledged point is lost or counted twice, with real processes."""

import json
import os
import signal
import socket
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from benchmarks.processes import Redis, Service, wait_until
from cnpserve import Client, NotFoundError
from cnpserve.stores import redis_scripts
from service.faults import lossy_proxy, write_through
from support import add, assert_problem, needs, new_session, points_for


def restart(process):
    process.kill()
    process.start()


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def replicas(request, tmp_path_factory):
    """Two services, and their store: a Redis client or a SQLite connection."""
    folder = tmp_path_factory.mktemp("replicas")
    with ExitStack() as stack:
        if request.param == "redis":
            needs("redis-server")
            redis = stack.enter_context(Redis(folder))
            url, store = redis.url, redis.client
        else:
            url = f"sqlite:///{folder}/sessions.db"
            store = sqlite3.connect(folder / "sessions.db", isolation_level=None)
        yield *(stack.enter_context(Service(folder / name, url)) for name in "ab"), store


def test_replicas_share_a_session_while_one_is_killed(replicas):
    a, b, _ = replicas
    write_through([a.url, b.url], lambda: restart(a), "shared", occasions=2)


def test_replies_from_redis_are_lost(redis, tmp_path):
    lost = []

    def loses(number, request):
        return number % 7 == 0 and not lost.append(request)

    with lossy_proxy(redis.port, loses) as url, Service(tmp_path, url) as service:
        write_through([service.url], lambda: None)
        session = new_session(service.http)
        acknowledged = sum(add(service.http, session, [n], [n]).is_success for n in range(40))
        assert service.http.get(session).json()["count"] == acknowledged == 40
    assert sum(redis_scripts.APPEND.sha in request for request in lost) > 10


@pytest.mark.parametrize("step", ["READ", "COMPACT"])
def test_a_worker_is_killed_during_compaction(redis, tmp_path, step):
    armed, struck = threading.Event(), threading.Event()

    def loses(number, request):
        if armed.is_set() and getattr(redis_scripts, step).sha in request:
            armed.clear()
            os.killpg(service.running.pid, signal.SIGKILL)
            struck.set()

    def fault():
        armed.set()
        assert struck.wait(30)
        restart(service)

    with lossy_proxy(redis.port, loses) as url, Service(tmp_path, url) as service:
        write_through([service.url], fault, occasions=1)


def test_redis_is_killed_and_comes_back_from_its_append_only_file(redis, tmp_path):
    with Service(tmp_path, redis.url) as service:
        write_through([service.url], lambda: restart(redis))


def test_redis_loses_its_scripts(redis, tmp_path):
    with Service(tmp_path, redis.url) as service:
        write_through([service.url], redis.client.script_flush, occasions=8)


def test_redis_is_full(redis, tmp_path):
    def fault():
        redis.client.config_set("maxmemory", 1)
        assert_problem(add(http, other, [1], [1]), 503, "store_full")
        assert_problem(http.post("/v1/sessions"), 503, "store_full")
        assert http.get(f"{other}/predictions?x=0").json()["count"] == 1
        assert http.delete(spare).status_code == 204
        redis.client.config_set("maxmemory", 0)

    with Service(tmp_path, redis.url) as service:
        other, spare = new_session(http := service.http), new_session(http)
        add(http, other, [0], [0])
        write_through([service.url], fault, occasions=1)


@pytest.mark.parametrize("ending", ["deleted", "expired"])
def test_a_session_is_made_again_under_its_writers(replicas, ending):
    a, b, _ = replicas
    old = Client(a.url).session("gp-fixed", id="stream")
    old.observe(*points_for("gp-fixed", 30))
    old.predict([0])
    if ending == "deleted":
        b.http.delete("/v1/sessions/stream")
    else:
        b.http.patch("/v1/sessions/stream", json={"ttl_seconds": 0.1})
    wait_until(lambda: b.http.get("/v1/sessions/stream").status_code == 404)
    # The first replica still has the old session in its caches.
    write_through([b.url, a.url], lambda: None, writes=60)
    b.http.delete("/v1/sessions/stream")
    with pytest.raises(NotFoundError):
        old.observe([1], [1])


def test_a_worker_that_outlives_a_restore_refuses_the_leap_that_a_new_one_would(redis, tmp_path):
    key = "cnp:default:session:s"
    with Service(tmp_path, redis.url) as service:
        service.http.put(session := "/v1/sessions/s")
        add(http := service.http, session, list(range(200)), [1] * 200).raise_for_status()
        backup = redis.client.dump(key)
        far = {"x": list(range(10**7, 10**7 + 200)), "y": [1] * 200}
        http.post(f"{session}/context?allow_leap=true", json=far).raise_for_status()
        add(http, session, [10**7 + 200], [1]).raise_for_status()
        redis.client.restore(key, 0, backup, replace=True)
        assert_problem(add(http, session, [10**7 + 201], [1]), 409, "leap")
        assert add(http, session, [200], [1]).json()["count"] == 201


def test_only_one_of_many_retractions_of_a_point_goes_through(replicas):
    a, b, _ = replicas
    add(a.http, session := new_session(a.http), list(range(20)), [1] * 20)

    def retract(n):
        return (a, b)[n % 2].http.post(f"{session}/retractions", json={"x": [n // 6], "y": [1]})

    with ThreadPoolExecutor(6) as pool:
        statuses = [reply.status_code for reply in pool.map(retract, range(60))]
    assert (statuses.count(200), statuses.count(409)) == (10, 50)
    assert b.http.get(session).json()["count"] == 10


@pytest.mark.parametrize("how", ["killed", "frozen"])
def test_an_outage_is_a_503_and_ends_by_itself(redis, tmp_path, how):
    with Service(tmp_path, redis.url) as service:
        add(http := service.http, session := new_session(http), [1], [2])
        redis.kill() if how == "killed" else redis.running.send_signal(signal.SIGSTOP)
        reply = http.get(f"{session}/predictions?x=1", timeout=15)
        assert_problem(reply, 503, "store_unavailable")
        assert reply.headers["retry-after"] == "1"
        assert (http.get("/healthz").status_code, http.get("/readyz").status_code) == (200, 503)
        redis.start() if how == "killed" else redis.running.send_signal(signal.SIGCONT)
        wait_until(lambda: http.get("/readyz").is_success)
        assert add(http, session, [2], [3]).json()["count"] == 2


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_a_request_in_flight(tmp_path, workers):
    with Service(tmp_path, workers=workers) as service:
        session, body = new_session(service.http), b'{"x": [1], "y": [2]}'
        with socket.create_connection(("127.0.0.1", service.http.base_url.port), 30) as link:
            head = f"POST {session}/context HTTP/1.1\r\nHost: x\r\nExpect: 100-continue\r\n"
            head += "Content-Type: application/json\r\n"
            link.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode())
            assert b"100 Continue" in link.recv(1000)
            service.running.terminate()
            wait_until(lambda: "Waiting for connections" in service.log.read_text())
            link.sendall(body)
            assert link.recv(1000).startswith(b"HTTP/1.1 200")
        service.running.wait(30)
        assert service.start().http.get(session).json()["count"] == 1


DAMAGE = {
    "state_corrupt": ("summary", lambda data: data[:-1] + b"!"),
    "state_too_new": ("config", lambda data: data.replace(b'"format":1', b'"format":99')),
    "model_unavailable": (
        "config",
        lambda data: json.dumps(json.loads(data) | {"encoder": "0"}).encode(),
    ),
}


@pytest.mark.parametrize("code", DAMAGE)
def test_a_session_that_cannot_be_read_is_left_untouched(replicas, code):
    (writer, reader, store), (part, damaged) = replicas, DAMAGE[code]
    writer.http.put(session := f"/v1/sessions/{code}")
    add(writer.http, session, [1, 2], [3, 4])
    if isinstance(store, sqlite3.Connection):
        store.create_function("damaged", 1, damaged)
        table, key = ("log", "session") if part == "summary" else ("sessions", "key")
        its_key = f"SELECT key FROM sessions WHERE id = '{code}'"
        store.execute(f"UPDATE {table} SET {part} = damaged({part}) WHERE {key} = ({its_key})")

        def stored():
            return list(store.iterdump())
    else:
        key, field = f"cnp:default:session:{code}", {"summary": "t1", "config": "config"}[part]
        store.hset(key, field, damaged(store.hget(key, field)))

        def stored():
            return store.hgetall(key)

    before, http = stored(), reader.http
    assert_problem(http.get(f"{session}/predictions?x=1"), 409, code, "touched")
    assert_problem(add(http, session, [1.5], [3]), 409, code)
    listed = {each["id"]: each for each in http.get("/v1/sessions").json()["sessions"]}
    assert listed[code]["problem"]["code"] == code
    assert stored() == before
    assert http.delete(session).status_code == 204
