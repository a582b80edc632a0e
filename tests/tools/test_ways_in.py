"""`ahead` gives the same targets, and the right ones, by every way in."""

import asyncio
import uuid

import numpy as np
import pandas
import pytest

from cnpserve import AsyncClient, Client, InvalidError, Session


def every(frequency, count, zone="UTC", start="2024-01-01", kept=None):
    times = pandas.date_range(start, periods=count, freq=frequency, tz=zone)
    return times[kept(times)] if kept else times


def parted(times, count):
    return times[:-count], times[-count:]


def with_rows_lost(times, share):
    kept = np.random.default_rng(0).random(len(times)) > share
    kept[-25:] = True
    return parted(times[kept], 24)


def with_a_stray(times):
    return times[:-3].append(times[:1] + pandas.Timedelta(days=4000)), times[-3:]


def at_work(times):
    return (times.day_of_week < 5) & (times.hour >= 9) & (times.hour < 17)


BERLIN = "Europe/Berlin"
CASES = {
    "most rows lost": ("24h", None, *with_rows_lost(every("h", 600), 0.6)),
    "month starts": ("6mo", BERLIN, *parted(every("MS", 31, BERLIN), 6)),
    "month starts with offsets": ("1y", None, *parted(every("MS", 40, BERLIN), 12)),
    "months in New York": ("1y", None, *parted(every("ME", 40, "America/New_York"), 12)),
    "days with offsets": ("10d", None, *parted(every("D", 305, BERLIN), 10)),
    "third Fridays": ("3 months", None, *parted(every("WOM-3FRI", 30), 3)),
    "quarters": ("2y", None, *parted(every("BQE", 28), 8)),
    "a season": ("1y", None, *parted(every("MS", 72, kept=lambda t: t.month.isin([5, 6, 7])), 3)),
    "office hours": ("1w", BERLIN, *parted(every("h", 24 * 93, BERLIN, kept=at_work), 40)),
    "merged office hours": ("1d", None, *parted(every("5min", 288 * 73, kept=at_work), 96)),
    "a timetable": ("1d", None, *parted(every("h", 240, kept=lambda t: t.hour % 7 == 0), 4)),
    "closed until Monday": ("1h", None, *parted(every("h", 24 * 14 + 10, kept=at_work), 1)),
    "a wrong clock": ("3h", None, *with_a_stray(every("h", 100))),
    "a new rate": (
        "5min",
        None,
        *parted(every("h", 300).append(every("min", 35, start="2024-01-13 12:00")), 5),
    ),
}


@pytest.fixture
def ways(sqlite_service, run):
    """From times, a zone and a question to the targets by each way in."""
    http, url = sqlite_service.http, sqlite_service.url

    def targets(times, zone, **asked):
        x, y = [time.isoformat() for time in times], np.sin(np.arange(len(times))).tolist()
        name, options = uuid.uuid4().hex, {"timezone": zone} if zone else {}
        path, local = f"/v1/sessions/{name}", Session(**options)
        local.observe(x, y)
        http.put(path, json=options)
        http.post(f"{path}/context", json={"x": x, "y": y})

        async def awaited():
            async with AsyncClient(url) as client:
                return (await (await client.open(name)).predict(**asked)).x

        flags = [f"--{flag} '{asked[flag]}'" for flag in ("ahead", "step") if flag in asked]
        flags += [f"--timezone {zone}"] if zone else []
        with Client(url) as client:
            found = {
                "Session": local.predict(**asked).x,
                "Session.sample": local.sample(**asked).x,
                "GET": http.get(f"{path}/predictions", params=asked).json()["x"],
                "POST": http.post(f"{path}/predictions", json=asked).json()["x"],
                "stateless": client.predict(x, y, **asked, **options).x,
                "batch": client.batch([{"session": name, **asked}])[0].x,
                "Client": client.open(name).predict(**asked).x,
                "Client.sample": client.open(name).sample(**asked).x,
                "AsyncClient": asyncio.run(awaited()),
                "cnp": [row["t"] for row in run("predict", {"t": x, "y": y}, " ".join(flags)).rows],
            }
        # The command line writes a midnight as its date.
        return {
            way: [pandas.Timestamp(text, tz=times.tz) for text in texts]
            for way, texts in found.items()
        }

    return targets


@pytest.mark.parametrize("case", CASES)
def test_every_way_in_goes_on_where_the_rows_would(ways, case):
    ahead, zone, times, expected = CASES[case]
    found = ways(times, zone, ahead=ahead, open_only=True)
    assert found == {way: list(expected) for way in found}


def test_every_way_in_takes_a_step_of_months(ways):
    found = ways(every("D", 61, BERLIN), BERLIN, ahead="6mo", step="2mo")
    assert found == {way: list(every("2MS", 3, BERLIN, "2024-05-01")) for way in found}


def test_closed_hours_are_left_out_only_on_request():
    session, times = Session(), every("h", 24 * 17, kept=at_work)
    session.observe(times, np.sin(np.arange(len(times))))
    assert len(session.predict(ahead="1w").x) == 168
    assert len(session.predict(ahead="1w", step="2h").x) == 84
    assert len(session.predict(ahead="1w", step="2h", open_only=True).x) == 20
    with pytest.raises(InvalidError, match="open_only goes with ahead"):
        session.predict([1], open_only=True)
