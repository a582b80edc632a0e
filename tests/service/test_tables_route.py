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
    ("header", "query", "x_names", "coordinates"),
    [
        ("GPS Lat,GPS Lon,t", {}, ["GPS Lon", "GPS Lat"], "lonlat"),
        ("t,LAT_DD,LONG_DD", {}, ["LONG_DD", "LAT_DD"], "lonlat"),
        ("Breite,Länge,t", {"x": ["Breite", "Länge"]}, ["Länge", "Breite"], "lonlat"),
        ("N,Northing (m),Easting (m)", {}, ["Easting (m)", "Northing (m)"], "plane"),
        ("Y,X,z", {}, ["X", "Y"], None),
        ("x1,x2,y", {}, ["x1", "x2"], None),
        ("plate,along,y", {}, ["plate", "along"], None),
        ("lat,lon,t", {"north_up": False}, ["lat", "lon"], None),
    ],
)
def test_north_is_up_whatever_the_order_of_the_columns(post, header, query, x_names, coordinates):
    table = post(f"{header}\n1,2,3\n4,5,7", **{"axes": 2, "north_up": True} | query).json()
    assert (table["x_names"], table["coordinates"], table["warnings"]) == (x_names, coordinates, [])


def test_a_map_that_may_be_on_its_side_draws_a_warning_and_its_strays_are_named(post):
    rows = "".join(f"{50 + n % 7 / 100},{6 + n % 5 / 100},{n % 3}\n" for n in range(35))
    table = post(f"Latitude,Lg,t\n0,0,1\n{rows}", axes=2, north_up=True).json()
    assert [each["code"] for each in table["warnings"]] == ["swapped_axes"]
    assert table["strays"] == [0]


def test_rows_with_drivers_and_no_y_are_planned(post):
    table = post("x,y,price\n1,5,2\n2,6,\n3,7,3\n4,,4\n5,,", x="x", y="y", drivers="price").json()
    assert table["drivers"] == {"price": [2, None, 3]}
    assert table["planned"] == {"x": [4], "drivers": {"price": [4]}}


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
