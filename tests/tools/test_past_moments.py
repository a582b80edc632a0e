"""`as_of` and backtests give the same by every way in."""

import asyncio

import numpy as np
import pandas
import pytest

from cnpserve import AsyncClient, Client, CnpError, Session, forecast
from support import assert_problem, codes, new_session

ZONE = "Asia/Tokyo"
FLAGS = f"--x t --y y --drivers heat --timezone {ZONE}"
OPTIONS = {"drivers": ["heat"], "timezone": ZONE}


def readings(count=200):
    rng, times = np.random.default_rng(0), pandas.date_range("2025-01-01", periods=count, freq="h")
    heat = rng.normal(0, 1, count)
    y = 20 + 4 * np.sin(times.hour * np.pi / 12) + 2 * heat + rng.normal(0, 0.2, count)
    return pandas.DataFrame({"t": times, "y": y, "heat": heat})


def fed(session, table):
    session.observe(table["t"], table["y"], drivers=table[["heat"]])
    return session


def means(result):
    return [float(row["mean"]) for row in result.rows]


@pytest.fixture
def client(sqlite_service):
    with Client(sqlite_service.url, chunk_size=64) as client:
        yield client


@pytest.mark.filterwarnings("ignore")
def test_every_way_in_answers_as_it_would_have_then(sqlite_service, client, run):
    table, url = readings(), sqlite_service.url
    times, moment = table["t"][150:153], table["t"][149]
    wanted = fed(Session(**OPTIONS), table[:150]).predict(times, drivers=table[150:153])
    remote, asked = fed(client.session(**OPTIONS), table), {"ahead": "3h", "as_of": moment}
    sent, path = asked | {"as_of": moment.isoformat()}, f"/v1/sessions/{remote.id}/predictions"
    stateless = {"context_drivers": table[["heat"]], "timezone": ZONE, **asked}
    flags = f"{FLAGS} --ahead 3h --as-of {sent['as_of']}"

    async def awaited():
        async with AsyncClient(url) as client:
            return await (await client.open(remote.id)).predict(times, as_of=moment)

    found = {
        "GET": sqlite_service.http.get(path, params=sent).json()["mean"],
        "POST": sqlite_service.http.post(path, json=sent).json()["mean"],
        "Client": remote.predict(**asked).mean,
        "grid": remote.predict_grid((times[150], times[152], 3), as_of=moment).mean,
        "AsyncClient": asyncio.run(awaited()).mean,
        "stateless": client.predict(table["t"], table["y"], **stateless).mean,
        "batch": client.batch([{"session": remote.id, **asked}] * 2)[1].mean,
        "cnp": means(run("predict", table, flags)),
        "cnp --url": means(run("predict", table, f"{flags} --url {url} --session then")),
        "forecast": forecast(table, x="t", y="y", drivers="heat", timezone=ZONE, **asked)["mean"],
    }
    for way, mean in found.items():
        np.testing.assert_allclose(mean, wanted.mean, 1e-5, err_msg=way)
    assert client.open("then").info().count == 200
    total = remote.predict(**asked, aggregate="sum").mean
    assert total == pytest.approx(wanted.mean.sum(), rel=1e-3)
    drawn = remote.sample(count=200, seed=0, **asked).samples
    np.testing.assert_allclose(drawn.mean(0), wanted.mean, atol=0.3)


def test_a_stateless_prediction_is_exact_where_a_session_has_merged_its_points(client):
    table, session = readings(5000), Session()
    session.observe(table["t"][:500], table["y"][:500])
    found = client.predict(table["t"], table["y"], ahead="3h", as_of=table["t"][499])
    np.testing.assert_allclose(found.mean, session.predict(ahead="3h").mean, 1e-5)
    assert "history_reduced" not in codes(found)


def test_a_batch_adds_nothing_where_as_of_cannot_be_read(client):
    remote = client.session()
    write = {"session": remote.id, "context": {"x": [1], "y": [2]}, "x": [2], "as_of": "then"}
    (refusal,) = client.batch([write])
    assert "as_of" in refusal.detail and remote.info().count == 0


def test_a_backtest_is_the_same_in_a_service_and_in_a_check(sqlite_service, client, run):
    table = readings()
    wanted = fed(Session(**OPTIONS), table).backtest("6h")
    remote = fed(client.session(**OPTIONS), table)

    async def awaited():
        async with AsyncClient(sqlite_service.url) as client:
            return await (await client.open(remote.id)).backtest("6h")

    for found in (remote.backtest(pandas.Timedelta(hours=6)), asyncio.run(awaited())):
        pandas.testing.assert_frame_equal(found.to_frame(), wanted.to_frame())
        assert found.baseline_mae == wanted.baseline_mae
    run("check", table, f"{FLAGS} --horizon 6h --output record.csv")
    pandas.testing.assert_frame_equal(pandas.read_csv("record.csv"), pandas.DataFrame(wanted.rows))


def test_a_checks_rows_name_their_series_whatever_the_model(run):
    table = pandas.concat([readings(30).assign(site=site) for site in ("=a", "b")])
    run("check", table, "--x t --y y heat --by site --model curve@1 --output record.csv")
    found = pandas.read_csv("record.csv")
    assert list(found)[:4] == ["site", "series.y", "as_of", "x"] and len(found) == 4 * 12
    assert set(found["site"]) == {"'=a", "b"}


def test_a_backtest_past_a_limit_or_of_another_model_is_refused(sqlite_service, client):
    http, remote = sqlite_service.http, client.session()
    Client(sqlite_service.url).open(remote.id).observe(np.arange(3000), np.zeros(3000))
    path = f"/v1/sessions/{remote.id}/backtests"
    assert_problem(http.post(path, json={"ahead": 1500, "count": 200}), 413, "too_large", "targets")
    assert_problem(http.post(path, json={"ahead": 1, "count": 201}), 422, "invalid_value", "count")
    field = new_session(http, model="field")
    assert_problem(http.post(f"{field}/backtests", json={"ahead": 1}), 422, "unsupported")


def test_the_command_line_says_when_it_has_seen_the_readings_that_it_answers_at(run):
    table = readings(50)[["t", "y"]]
    assert "For that, give --as-of" in run("predict", table, "--at 2025-01-02").stderr
    assert (
        "in_sample" not in run("predict", table, "--at 2025-01-02 --as-of 2025-01-01T20:00").stderr
    )
    with pytest.raises(CnpError, match="before the first point"):
        run("predict", table, "--ahead 1h --as-of 2024-01-01")
