"""Owners who share a worker, and workers that share a store."""

import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from select import select

import pytest

from benchmarks.load import cpu_seconds
from benchmarks.processes import Service, wait_until
from support import add, assert_problem, new_session, points_for

BO = {"Authorization": "Bearer bo-key"}


@pytest.fixture(scope="module")
def service(tmp_path_factory, shared_redis):
    """A second worker on the Redis of `redis_service`, where the owner `default` has a key."""
    limits = {"max_queue": 8, "max_targets": 1000}
    keys = "default:key,bo:bo-key"
    with Service(tmp_path_factory.mktemp("shared"), shared_redis.url, api_keys=keys, **limits) as s:
        s.http.headers["Authorization"] = "Bearer key"
        yield s


def posted(service, path, fields):
    """A connection on which a request has been sent, and whose closing abandons it."""
    body = json.dumps(fields)
    head = "Authorization: Bearer key\r\nContent-Type: application/json\r\n"
    link = socket.create_connection(("127.0.0.1", service.http.base_url.port))
    head += f"Content-Length: {len(body)}\r\n"
    link.sendall(f"POST {path} HTTP/1.1\r\n{head}\r\n{body}".encode())
    return link


def is_idle(service):
    before = cpu_seconds([service])
    time.sleep(0.3)
    return cpu_seconds([service]) - before < 0.02


@pytest.mark.parametrize("model", ["faces", "field@1"])
def test_costly_requests_stall_nobody_else_and_end_with_their_clients(service, model):
    http, (x, y) = service.http, points_for(model.partition("@")[0], 400)
    add(http, session := new_session(http, model=model), x[:50], y[:50])
    http.put("/v1/sessions/own", headers=BO)
    add(http, "/v1/sessions/own", *points_for("curve", 50), headers=BO)
    with ExitStack() as stack:
        asked = (service, f"{session}/samples", {"x": x, "count": 500})
        links = [stack.enter_context(posted(*asked)) for _ in range(9)]
        (refused,), _, _ = select(links, [], [], 60)
        assert b" 503 " in refused.recv(9999)
        links.remove(refused)
        assert http.get("/v1/sessions/own/predictions?grid=0,9,1000", headers=BO).is_success
        draws = http.post("/v1/sessions/own/samples", json={"x": [1, 2], "count": 30}, headers=BO)
        assert draws.is_success and select(links, [], [], 0)[0] == []
    wait_until(lambda: is_idle(service), 15)
    assert http.post(f"{session}/samples", json={"x": x[:2], "count": 3}).is_success


def test_a_batch_ends_with_its_client(service):
    http, session = service.http, new_session(service.http)
    operation = {"session": session.rpartition("/")[2], "score": True}
    operations = [operation | {"context": {"x": n, "y": n % 7}} for n in range(10_000)]
    with posted(service, "/v1/batch", {"operations": operations}):
        wait_until(lambda: http.get(session).json()["count"])
    wait_until(lambda: is_idle(service), 15)
    assert http.get(session).json()["count"] < 5000


def test_targets_ahead_count_against_a_batchs_limit(service):
    add(service.http, session := new_session(service.http), [1, 2, 3], [1, 3, 2])
    operations = [{"session": session.rpartition("/")[2], "ahead": 600}] * 2
    first, second = service.http.post("/v1/batch", json={"operations": operations}).json()[
        "results"
    ]
    assert len(first["mean"]) == 600 and second["code"] == "too_large"


def test_a_patch_on_one_worker_holds_on_another_at_once(service, redis_service):
    here, there = service.http, redis_service.http
    session = new_session(here)
    add(here, session, ["2024-01-01T00:00"], [1])
    here.get(f"{session}/predictions?x=1")
    there.patch(session, json={"timezone": "Asia/Tokyo"}).raise_for_status()
    add(here, session, ["2024-01-01T00:00"], [2])
    held = here.get(f"{session}/context?from=2023-01-01").json()
    assert held["x"] == ["2024-01-01T00:00:00+09:00", "2024-01-01T09:00:00+09:00"]


def test_racing_writers_and_deletes_lose_no_point_of_a_watched_session(service, redis_service):
    session = new_session(service.http, watch=True)

    def write(http, x):
        for each in x:
            add(http, session, [each, -each], [each % 5, 0]).raise_for_status()

    with ThreadPoolExecutor() as pool:
        writers = [
            pool.submit(write, service.http, range(1, 80, 2)),
            pool.submit(write, redis_service.http, range(2, 81, 2)),
        ]
        deleted = 0
        while not all(writer.done() for writer in writers):
            deleted += service.http.delete(f"{session}/context?to=0").json()["deleted"]
        for writer in writers:
            writer.result()
    deleted += service.http.delete(f"{session}/context?to=0").json()["deleted"]
    for http in (service.http, redis_service.http):
        assert (deleted, http.get(f"{session}/context").json()["x"]) == (80, list(range(1, 81)))


def test_a_quota_of_sessions_is_for_each_owner_and_every_way_of_making_one(tmp_path):
    with Service(tmp_path, api_keys="ann:key,bo:bo-key", max_sessions=2) as service:
        (http := service.http).headers["Authorization"] = "Bearer key"
        operations = [{"session": id, "create": {}} for id in "abc"]
        results = http.post("/v1/batch", json={"operations": operations}).json()["results"]
        assert [result.get("code") for result in results] == [None, None, "quota_exceeded"]
        assert_problem(http.post("/v1/sessions", json={"source": "a"}), 409, "quota_exceeded")
        assert http.put("/v1/sessions/a").status_code == 200
        assert http.put("/v1/sessions/c", headers=BO).status_code == 201
        http.delete("/v1/sessions/a")
        assert http.put("/v1/sessions/c").status_code == 201
