"""Bad requests get a clear problem, and change nothing."""

import re

import pytest

from support import ROOT, add, assert_problem, new_session

JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"x": [1, 2], "y": [1, NaN]}', "y[1]"),
        (b'{"x": [1, 1e999], "y": [1, 2]}', "x[1]"),
        (b'{"x": [1, 2], "y": [true, 2]}', "y[0]"),
        (b'{"x": [1, null], "y": [1, 2]}', "x[1]"),
        (b'{"x": [1, [2, 3]], "y": [1, 2]}', "x[1]"),
        (b'{"x": [1, 2], "y": [1]}', "2 points"),
        (b'{"x": ["2024-13-45"], "y": [1]}', "x[0]"),
        (b'{"x": [1], "y": ["nan"]}', "y[0]"),
        (b'{"x": [1], "y": [1' + b"0" * 400 + b"]}", "y[0]"),
        (b'{"x": [], "y": []}', "empty"),
        (b'{"x": [1]}', "y"),
        (b'{"x": [1], "y": [1], "z": [1]}', "z"),
        (b"\xff\xfe\x00\x80", "not JSON"),
        (b"[" * 5000, "not JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused_by_place(http, body, words):
    session = new_session(http)
    add(http, session, [0], [0])
    before = http.get(session).json()
    for route in ("context", "retractions"):
        reply = http.post(f"{session}/{route}", content=body, headers=JSON)
        assert reply.status_code == 422 and words in reply.json()["detail"]
    assert http.get(session).json() == before


@pytest.mark.parametrize(
    "query",
    [
        "",
        "x=nan",
        "x=2024-01-31+02:00",
        "x=1&ahead=2",
        "x=1&quantiles=0.9&quantiles=0.1",
        "x=1&grid=0,1,2",
        "grid=0,1",
        "grid=0,1,0",
        "grid=0,1,2&grid=0,1,2",
        "x=1&interval=1",
        "x=1&intervall=0.9",
    ],
)
def test_a_bad_query_is_refused(http, query):
    add(http, session := new_session(http), [0], [0])
    assert http.get(f"{session}/predictions?{query}").status_code == 422


def test_a_form_is_told_which_header_to_send(http):
    reply = http.post(f"{new_session(http)}/context", data={"x": 1})
    assert_problem(reply, 415, "unsupported_media_type", "Content-Type: application/json")


def test_what_a_model_does_not_support_is_refused(http):
    assert_problem(
        http.post("/v1/sessions", json={"model": "field", "window": 1}), 422, "unsupported"
    )
    session = new_session(http, model="characters")
    assert_problem(http.post(f"{session}/samples", json={"x": [1], "count": 1}), 422, "unsupported")


def test_a_leap_is_refused_however_the_session_grew(http):
    session = new_session(http)
    for step in range(200):
        add(http, session, [1.7e9 + step], [step % 7])
    assert_problem(add(http, session, [1.7e12], [1]), 409, "leap", "x[0]", "allow_leap")
    assert add(http, session, [1.7e12], [1], params={"allow_leap": True}).json()["count"] == 201
    http.post(f"{session}/retractions", json={"x": [1.7e12], "y": [1]}).raise_for_status()
    assert_problem(add(http, session, [1.7e12], [1]), 409, "leap")


def test_a_point_that_was_never_sent_cannot_be_retracted(http):
    add(http, session := new_session(http), [1, 2], [3, 4])
    for x, y in [(5, 3), (1, 9)]:
        assert_problem(
            http.post(f"{session}/retractions", json={"x": [x], "y": [y]}),
            409,
            "invalid_retraction",
        )
    assert http.get(session).json()["revision"] == 1


def test_unknown_routes_are_problems_too(http):
    assert_problem(http.get("/v2/models"), 404, "route_not_found")
    assert_problem(http.patch("/v1/sessions"), 405, "method_not_allowed")


def test_the_docs_list_every_error_code():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "app").rglob("*.py"))
    found = re.findall(
        r'\bcode = "(\w+)"|(?:\S[.?]"(?<!"\.")|detail),\s+"([a-z_]+)",?\s*\)', source
    )
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert len(found) > 20
    assert [code for code in map("".join, found) if f"`{code}`" not in page] == []
