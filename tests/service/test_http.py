"""What HTTP clients, proxies and browsers expect, and the limits on a connection."""

import gzip
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from http.client import HTTPResponse

import httpx
import pytest

from benchmarks.load import cpu_seconds
from benchmarks.processes import Service, Web, free_port, wait_until
from support import add, assert_problem, needs, new_session

JSON = {"Content-Type": "application/json"}
GZIP = JSON | {"Content-Encoding": "gzip"}
POINTS = b'{"x": [1, 2], "y": [3, 4]}'


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    folder = tmp_path_factory.mktemp("http")
    with Service(folder, root_path="/cnp/", stall_seconds=1) as service:
        yield service


def connect(service):
    return socket.create_connection(("127.0.0.1", service.http.base_url.port), 30)


def reply_on(link):
    (reply := HTTPResponse(link)).begin()
    return httpx.Response(reply.status, headers=reply.getheaders(), content=reply.read())


def upload_head(size):
    return f"POST /v1/batch HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode()


def memory(service):
    return service.family()[0].memory_info().rss


@pytest.mark.parametrize("path", ["/", "/healthz", "/docs", "/v1/models", "/v1/sessions/absent"])
def test_head_is_get_without_the_body(service, path):
    got, headed = service.http.get(path), service.http.head(path)
    assert (headed.status_code, headed.content) == (got.status_code, b"")
    assert int(headed.headers["content-length"]) == len(got.content)


def test_allow_names_every_method_of_a_path(service):
    reply = service.http.post("/v1/sessions/a")
    assert_problem(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "DELETE, GET, HEAD, PATCH, PUT"
    assert service.http.head("/v1/batch").headers["allow"] == "POST"


def test_a_trailing_slash_redirects_without_naming_a_scheme_or_host(service, sqlite_service):
    reply = sqlite_service.http.get("/v1/sessions/?limit=1")
    assert (reply.status_code, reply.headers["location"]) == (307, "/v1/sessions?limit=1")
    assert service.http.get("/v1/models/").headers["location"] == "/cnp/v1/models"
    assert service.http.get("/cnp").headers["location"] == "/cnp/"
    assert_problem(service.http.get("/v1/absent/"), 404, "route_not_found", "/cnp/docs")


@pytest.mark.parametrize("kept", ["", "/cnp"])
def test_a_prefix_works_whether_the_proxy_strips_it_or_not(service, kept):
    made = service.http.post(f"{kept}/v1/sessions")
    assert made.headers["location"] == f"/cnp/v1/sessions/{made.json()['id']}"
    assert service.http.get(f"{kept}/playground/style.css").is_success
    assert service.http.get(f"{kept}/openapi.json").json()["servers"] == [{"url": "/cnp"}]


def test_the_reference_page_loads_only_from_the_service(service):
    page = service.http.get("/cnp/docs")
    files = re.findall(r'(?:src|href)="((?!data:)[^"]+)"', page.text)
    assert len(files) == 2 and "://" not in page.text
    assert all(len(service.http.get(page.url.join(file)).content) > 100_000 for file in files)


@pytest.mark.parametrize("framing", ["length", "chunks"])
@pytest.mark.parametrize("body_follows", ["at once", "later"])
@pytest.mark.parametrize("connection", ["Upgrade, HTTP2-Settings", "upgrade, close"])
def test_an_offer_to_upgrade_is_declined_and_the_body_is_read(
    service, framing, body_follows, connection
):
    head = f"POST {new_session(service.http)}/context HTTP/1.1\r\nHost: x\r\nUpgrade: h2c\r\n"
    head += f"Connection: {connection}\r\nContent-Type: application/json\r\n"
    if framing == "length":
        head, body = f"{head}Content-Length: {len(POINTS)}\r\n\r\n", POINTS
    else:
        head += "Transfer-Encoding: chunked\r\n\r\n"
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(POINTS), POINTS)
    with connect(service) as link:
        for count in [2] if "close" in connection else [2, 4]:
            if body_follows == "later":
                link.sendall(head.encode())
                time.sleep(0.02)
                link.sendall(body)
            else:
                link.sendall(head.encode() + body)
            assert reply_on(link).json()["count"] == count


def test_curl_may_ask_for_http2(service):
    put = [needs("curl"), "-sS", "--http2", "--noproxy", "*", "-X", "PUT"]
    put += [f"{service.url}/v1/sessions/h2c", "-H", "Content-Type: application/json"]
    reply = subprocess.check_output([*put, "-d", '{"model": "field"}'])
    assert json.loads(reply)["model"] == "field"


def test_a_body_that_another_server_drops_does_not_pass_for_an_empty_one(tmp_path):
    port, store = free_port(), f"sqlite:///{tmp_path}/sessions.db"
    uvicorn = [sys.executable, "-m", "uvicorn", "--factory", "cnpserve.api.app:create_app"]
    offer = JSON | {"Connection": "Upgrade", "Upgrade": "h2c"}
    with Web([*uvicorn, "--port", port], tmp_path, port, "/healthz", CNP_STORE=store) as plain:
        for body in (b'{"model": "field"}', iter([b'{"model": "field"}'])):
            with httpx.Client(base_url=plain.url, trust_env=False) as http:
                reply = http.put("/v1/sessions/a", content=body, headers=offer)
            # A later uvicorn may deliver it.
            assert reply.json().get("model") == "field" or reply.status_code == 400
        assert plain.http.put("/v1/sessions/b", content=iter([])).status_code == 201


def test_a_body_is_not_ignored_by_a_route_that_takes_none(service):
    http = service.http
    add(http, session := new_session(http), [1, 2, 3], [1, 2, 3])
    reply = http.request("DELETE", f"{session}/context", json={"start": 1, "end": 2})
    assert_problem(reply, 422, "unknown_field", "takes no body", "query")
    assert http.request("GET", session, json={}).json()["count"] == 3


def test_a_gzip_body_is_read(service):
    session, x = new_session(service.http), list(range(50_000))
    body = gzip.compress(json.dumps({"x": x, "y": x}).encode(), 1)
    reply = service.http.post(f"{session}/context", content=body, headers=GZIP)
    assert reply.json()["count"] == 50_000


@pytest.mark.parametrize("sent_at_once", [7, 10**6])
def test_a_gzip_body_of_several_members_is_read_whole(service, sent_at_once):
    parts = [POINTS[:9], b"", b" " * 2**19, POINTS[9:]]
    body, path = b"".join(map(gzip.compress, parts)), f"{new_session(service.http)}/context"
    chunks = (body[start : start + sent_at_once] for start in range(0, len(body), sent_at_once))
    assert service.http.post(path, content=chunks, headers=GZIP).json()["count"] == 2
    endless = service.http.post(path, content=gzip.compress(b"") * 10_001, headers=GZIP)
    assert_problem(endless, 413, "too_large", "members")


@pytest.mark.parametrize(
    "body",
    [POINTS, gzip.compress(POINTS, mtime=0)[:-3], gzip.compress(POINTS, mtime=0) + b"more"],
    ids=str,
)
def test_a_broken_gzip_body_is_called_that(service, body):
    reply = service.http.post(f"{new_session(service.http)}/context", content=body, headers=GZIP)
    assert_problem(reply, 422, "invalid_encoding", "gzip")


def test_the_limit_on_a_body_is_on_its_inflated_size(service):
    body = gzip.compress(b" " * 41 * 2**20, 1)
    reply = service.http.post("/v1/batch", content=body, headers=GZIP)
    assert_problem(reply, 413, "too_large", "CNP_MAX_BODY_BYTES")
    other = service.http.post("/v1/batch", content=body, headers={"Content-Encoding": "br"})
    assert_problem(other, 415, "unsupported_media_type", "gzip")


def test_huge_headers_and_urls_are_refused_and_large_ones_are_not(service):
    http = service.http
    assert_problem(http.get("/healthz", headers={"A": "a" * 200_000}), 431, "too_large")
    assert_problem(http.get("/healthz", headers=[("A", "a" * 99)] * 1000), 431, "too_large")
    for _ in range(3):
        assert http.get("/healthz?" + "a" * 60_000, headers={"A": "a" * 30_000}).is_success
    with connect(service) as link:
        link.sendall(b"GET /healthz?" + b"a" * 70_000 + b" HTTP/1.1\r\n\r\n")
        assert_problem(reply_on(link), 414, "too_large", "POST")


@pytest.mark.parametrize("sent", [b"GET /healthz HTTP/1.1\r\nHo", upload_head(99) + b"{"], ids=str)
def test_a_request_that_stops_arriving_is_dropped(service, sent):
    with connect(service) as link:
        link.sendall(sent)
        assert_problem(reply_on(link), 408, "request_timeout")
        assert link.recv(1) == b""


def test_an_upload_cannot_be_kept_open_by_a_trickle(service):
    with connect(service) as link, pytest.raises(ConnectionError):
        link.sendall(upload_head(9999))
        for _ in range(200):
            link.sendall(b" ")
            time.sleep(0.1)


def test_twenty_stalled_uploads_hold_the_memory_of_two(service):
    size, before, most = 39 * 2**20, memory(service), 0
    with ExitStack() as stack:
        unsent = {}
        for _ in range(20):
            link = stack.enter_context(connect(service))
            link.sendall(upload_head(size + 1))
            link.setblocking(False)
            unsent[link] = size
        spaces, deadline = b" " * 2**20, time.monotonic() + 1
        while time.monotonic() < deadline or min(unsent.values()):
            for link, left in unsent.items():
                with suppress(BlockingIOError, ConnectionError):
                    unsent[link] -= link.send(spaces[:left])
            most = max(most, memory(service))
            time.sleep(0.005)
    assert most - before < 4 * size


def test_a_client_that_stops_reading_is_dropped(service):
    add(service.http, session := new_session(service.http), [1, 2], [3, 4])
    request = f"GET {session}/predictions?grid=0,1,200000&interval=0.9 HTTP/1.1\r\n\r\n"
    with connect(service) as link:
        link.sendall(request.encode())
        assert link.recv(12) == b"HTTP/1.1 200"
        connections = service.family()[0].net_connections
        wait_until(lambda: link.getsockname() not in [each.raddr for each in connections()], 20)


def test_no_refusal_costs_more_than_a_large_good_request(service):
    session, x = new_session(service.http, model="field"), [[n, n % 999] for n in range(200_000)]

    def cost(path, body, status):
        before = cpu_seconds([service])
        assert service.http.post(path, content=body, headers=JSON).status_code == status
        return cpu_seconds([service]) - before

    def crowd(count):
        return "{" + ",".join(f'"k{n}" :0' for n in range(count)) + "}"

    good = cost(f"{session}/context", json.dumps({"x": x, "y": list(range(len(x)))}), 200)
    many, words = crowd(200_000), json.dumps(["a"] * 200_000)
    refusals = [
        (f"{session}/context", crowd(1_500_000), 413),
        ("/v1/sessions", f'{{"tags": {crowd(9000)}}}', 422),
        ("/v1/batch", f'{{"operations": [{{"context": {many}}}]}}', 422),
        (f"{session}/predictions", f'{{"x": 1, "quantiles": {words}}}', 422),
    ]
    assert max(cost(*refusal) for refusal in refusals) < good


@pytest.mark.parametrize(("bare", "quoted"), [("abc", '"abc"'), ('a"b\\', r'"a\"b\\"')])
def test_a_key_is_the_same_in_quotation_marks(service, bare, quoted):
    http, session = service.http, new_session(service.http)
    keys = [bare, quoted, f'"{bare}']
    replies = [add(http, session, [1], [2], headers={"Idempotency-Key": key}) for key in keys]
    assert [reply.json()["count"] for reply in replies] == [1, 1, 2]
    empty = add(http, session, [1], [2], headers={"Idempotency-Key": '""'})
    assert_problem(empty, 422, "invalid_value", "Idempotency-Key")
