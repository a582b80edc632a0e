"""POST /v1/tables"""

import pytest

from support import assert_problem

LONG = "room;Time of day;heat\n" + "".join(
    f"{room};2025-01-01 {hour:02}:00+01:00;{heat + hour % 2},5\n"
    for hour in range(12)
    for room, heat in (("hall", 20), ("deep cellar", 8))
)


@pytest.fixture
def post(sqlite_service):
    return lambda content, **query: sqlite_service.http.post(
        "/v1/tables", content=content, params=query
    )


def test_a_refusal_offers_the_columns_and_choices_that_settle_it(post):
    assert_problem(refusal := post(LONG), 422, "several_series", "--by room")
    assert [each["kind"] for each in refusal.json()["columns"]] == ["text", "time", "number"]
    table = post(
        LONG + "deep cellar;2025-01-02 00:00+01:00;NA",
        x="time of day",
        **refusal.json()["choices"][1],
    ).json()
    assert (table["x"][0], table["y"][:2], table["lines"][:2]) == (1735686000, [8.5, 9.5], [3, 5])
    assert (table["timed"], table["utc_offset"], table["count"]) == (True, 3600, 12)
    clock, rows = table["notes"]
    assert "a guess: UTC+01:00" in clock and rows == "skipped 1 row without a y (line 26)"
    assert post(LONG, by="room").json()["groups"][:2] == [["hall"], ["deep cellar"]]


def test_a_map_comes_in_the_form_of_a_context(post):
    table = post("e,n,z,sd\n1,2,3,0.1\n4,5,6,0.2", axes=2, noise="sd").json()
    assert (table["x"], table["y"], table["noise"]) == ([[1, 2], [4, 5]], [3, 6], [0.1, 0.2])


@pytest.mark.parametrize(
    ("content", "query", "status", "words"),
    [
        (b"1,2\n" * (5 * 2**20 + 1), {}, 413, "20,971,520"),
        (b"\n" * 2_000_001, {}, 413, "lines"),
        (b"PK\x03\x04 and no more", {}, 422, "not an Excel workbook"),
        (b"", {}, 422, "empty"),
        (b"1,2\n3,4", {"encoding": "punycode"}, 422, "--encoding"),
        (b"1,2\n3,4", {"timezone": "../UTC"}, 422, "--timezone"),
        (b"1,2\n3,4", {"file": "table.csv"}, 422, "not a known"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused(post, content, query, status, words):
    reply = post(content, **query)
    assert reply.status_code == status and words in reply.json()["detail"]
