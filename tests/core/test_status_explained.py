"""What is no alarm: habits, an upgrade, an accepted level, holidays and the effect of drivers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.pages import DRIFT, pages, state_at
from benchmarks.sensors import DAY, HABITS, HOUR, SENSORS, START, airports, hourly, office_hours
from cnpserve import Session
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.core.status import assess
from cnpserve.errors import InvalidError

HISTORY = 1000


def made(sensor, count, seed=0):
    return sensor(count, np.random.default_rng(seed))


def holding(x, y, count=None, drivers=None, **options):
    session = Session(drivers=list(drivers or ()), **options)
    send(session, x, y, slice(count), drivers)
    return session


def send(session, x, y, rows, drivers=None):
    columns = drivers and {name: values[rows] for name, values in drivers.items()}
    session.observe(x[rows], y[rows], drivers=columns)


def states(session, x, y, counts, drivers=None):
    """Those that the session is in as it comes to hold each count of readings."""
    found = set()
    for count in counts:
        send(session, x, y, slice(session.info().count, count), drivers)
        found.add(session.status().state)
    return found


@pytest.mark.parametrize("name", HABITS)
def test_a_stream_that_does_as_it_always_has_seldom_pages(name):
    x, y = made(HABITS[name], 1500, seed=2)
    assert pages(x, y, range(750, 1500, 11)).mean() <= 0.03


@pytest.mark.parametrize(
    ("name", "onset", "size"),
    [("monthly_total", 760, 150), ("growing", 1100, 150), ("levelling", 900, -8)],
)
def test_a_fault_in_the_midst_of_a_habit_is_an_alarm_from_its_start_to_its_end(name, onset, size):
    x, y = made(HABITS[name], 1500)
    y[onset : onset + 20] += size
    first, second, last, mended = (
        assess(x[: onset + count], y[: onset + count]).assessment for count in (1, 2, 20, 30)
    )
    assert [each.state for each in (first, second, last, mended)] == [
        *("spike", "shift", "shift", "ok")
    ]
    assert first.since == second.since == last.since == x[onset] and second.score > 2


def test_a_fault_that_keeps_being_repaired_does_not_become_a_habit():
    x, y = made(hourly, 2500)
    for onset in (700, 1400, 2480):
        y[onset : onset + 60] += 15
    assert assess(x, y).assessment.state == "shift"


def test_it_takes_two_precedents_to_make_a_habit():
    x, y = made(HABITS["monthly_total"], 760)
    resets = (np.diff(y) < 0).nonzero()[0]
    assert [assess(x[: at + 9], y[: at + 9]).assessment.state for at in resets] == [
        *("shift", "shift", "ok")
    ]


@pytest.mark.parametrize("rounded", [False, True])
def test_an_upgraded_session_learns_from_whole_readings_alone(rounded):
    old = Engine(Catalog().find("curve@1"), Options())
    new, rng = Engine(Catalog().find("curve"), Options(), old.model), np.random.default_rng(0)
    x, stored = START + 300 * np.arange(20_300), 20_000
    y = 20 + np.sin(2 * np.pi * x / DAY) + rng.normal(0, 0.5, len(x))
    y = np.round(y / 2) if rounded else y
    before = old.family.encode(old.context(x[:stored], y[:stored]))

    def state(count):
        rows = slice(stored, stored + count)
        summary = new.fold([before, new.family.encode(new.context(x[rows], y[rows]))])
        return State(new, summary).status()["state"]

    assert state(30) == "learning"
    assert {state(count) for count in range(70, 300, 12)} == {"ok"}
    y[-10:] += 10
    assert state(300) == "shift"


CHANGES = {
    "step": lambda y, age: y + 9 * (age >= 0),
    "two steps": lambda y, age: y - 9 * (age >= 0) - 9 * (age >= 30),
    "drift": lambda y, age: y + 12 * np.clip(age / 30, 0, 1),
    "gain": lambda y, age: y * (1 + (age >= 0)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_accepted_level_is_normal_at_once_and_stays_so(change):
    x, y = made(hourly, HISTORY + 330)
    y, now = CHANGES[change](y, np.arange(len(y)) - HISTORY), HISTORY + 60
    session = holding(x, y, now)
    assert session.status().state == "shift"
    session.update(accepted_until=x[now - 1])
    status = session.status()
    assert (status.state, status.expected["mean"]) == ("ok", pytest.approx(y[now - 1], abs=2))
    assert states(session, x, y, range(now + 1, len(x), 17)) == {"ok"}


@pytest.mark.parametrize("later", [1, 40])
@pytest.mark.parametrize("size", [9, -9])
def test_a_fault_after_an_accepted_shift_is_an_alarm_even_if_it_undoes_it(later, size):
    x, y = made(hourly, HISTORY + 30 + later + 5)
    y[HISTORY:] += 9
    y[-5:] += size
    session = holding(x, y)
    session.update(accepted_until=x[HISTORY + 30])
    assert (session.status().state, session.status().since) == ("shift", x[-5])
    session.update(accepted_until=x[-5])
    assert session.status().state == "ok"


def test_a_drift_after_an_accepted_shift_is_an_alarm():
    x, y = made(hourly, HISTORY + 88)
    y[HISTORY:] += 9
    y[-48:] += DRIFT
    session = holding(x, y)
    session.update(accepted_until=x[-49])
    assert session.status().state == "shift"


def test_only_a_shift_that_began_by_then_is_accepted(tmp_path):
    x, y = made(hourly, 300)
    y[-20:] += 9
    session = holding(x, y, timezone="Asia/Tokyo")
    for until, state in [(x[-21], "shift"), (x[-1] + DAY, "ok"), (None, "shift")]:
        session.update(accepted_until=until)
        assert session.status().state == state
    assert session.update(accepted_until="2024-01-13T01:00").accepted_until == x[-20]
    session.save(tmp_path / "saved")
    assert Session.load(tmp_path / "saved").status().state == "ok"
    with pytest.raises(InvalidError, match=r"accepted_until.*ISO 8601"):
        session.update(accepted_until="yesterday")
    with pytest.raises(InvalidError, match="does not support `accepted_until`"):
        Session("field").update(accepted_until=0)


@pytest.mark.parametrize("holidays", ["US", ["2024-02-19"]])
@pytest.mark.parametrize("closed", [0, 10])
def test_a_holiday_is_no_alarm_but_a_fault_on_it_or_after_it_is(holidays, closed):
    x, y = made(SENSORS["counts"], 52 * 24)
    y += 10
    monday = 49 * 24
    y[monday : monday + 24] = np.random.default_rng(0).poisson(closed, 24)
    looks = range(monday + 2, len(x), 3)
    assert states(holding(x, y, monday), x, y, looks) & {"shift", "stuck"}
    assert states(holding(x, y, monday, holidays=holidays), x, y, looks) == {"ok"}
    y[monday + 10 :] += 500
    assert holding(x, y, monday + 14, holidays=holidays).status().state == "shift"
    y[monday + 10 :] -= 440
    assert holding(x, y, monday + 40, holidays=holidays).status().state == "shift"


def test_a_stream_that_closes_at_night_may_stay_closed_on_a_holiday():
    x, y = made(office_hours, 800)
    monday_noon, on_monday = START + 28.5 * DAY, ["2024-01-29"]
    assert holding(x, y).status(monday_noon).state == "silent"
    session = holding(x, y, holidays=on_monday)
    assert [session.status(monday_noon + days * DAY).state for days in (0, 1)] == ["ok", "silent"]
    thursday = holding(x, y, 760, holidays=["2024-01-26"])
    assert [thursday.status(monday_noon - lag).state for lag in (5 * HOUR, 0)] == ["ok", "silent"]
    x, y = made(hourly, 28 * 24)
    assert holding(x, y, holidays=on_monday).status(monday_noon).state == "silent"


def test_a_drift_is_found_beside_neighbours_and_is_not_blamed_on_them():
    rng, found = np.random.default_rng(1), np.zeros(3)
    for turn in range(10):
        x, stations = airports(1200, rng)
        stations[-48:, 0] += (-1) ** turn * DRIFT
        looks = state_at(x, stations, 0, False), state_at(x, stations, 0), state_at(x, stations, 1)
        found += np.array(looks) == "shift"
    alone, beside, neighbour = found
    assert alone <= 3 and beside >= 8 and neighbour <= 1


@pytest.mark.parametrize("neighbours", [2, 3])
def test_a_neighbours_long_slow_drift_is_an_alarm_for_it_alone(neighbours):
    rng, hours = np.random.default_rng(0), np.arange(840)
    x, weather = START + HOUR * hours, np.convolve(rng.normal(0, 0.2, 840), 0.985**hours)[:840]
    rooms = 20 + weather + np.sin(2 * np.pi * hours / 24) + rng.normal(0, 0.12, (4, 840))
    rooms[1] += 0.012 * np.maximum(hours - 672, 0)
    for own, state in enumerate(["ok", "shift"]):
        drivers = {str(room): rooms[room] for room in range(neighbours + 1) if room != own}
        session = holding(x, rooms[own], 770, drivers)
        assert states(session, x, rooms[own], range(780, 841, 10), drivers) == {state}


def beside_neighbours(count):
    x, stations = made(airports, count)
    return x, stations[:, 0], {"b": stations[:, 1], "c": stations[:, 2]}


def test_the_regression_does_not_learn_a_fault_that_goes_on():
    x, y, drivers = beside_neighbours(1350)
    clean = y[-1]
    y[-150:] += np.linspace(0, 20, 150)
    status = holding(x, y, drivers=drivers).status()
    assert (status.state, status.last["y"]) == ("shift", y[-1])
    assert status.expected["mean"] == pytest.approx(clean, abs=6)


@pytest.mark.parametrize("fault", [np.nan, -9999, 1e100, 25])
@pytest.mark.parametrize("length", [1, 3, 30])
def test_a_neighbour_that_is_missing_or_wrong_is_no_alarm_and_hides_none(fault, length):
    x, y, drivers = beside_neighbours(HISTORY)
    drivers["b"][-length:] += fault
    assert holding(x, y, drivers=drivers).status().state == "ok"
    y[-20:] -= 25
    assert holding(x, y, drivers=drivers).status().state == "shift"


def test_a_reading_that_stands_still_is_stuck_while_its_drivers_move():
    x, y, drivers = beside_neighbours(HISTORY)
    y[-15:] = y[-16]
    assert holding(x, y, drivers=drivers).status().state == "stuck"


def test_what_drivers_call_for_is_no_alarm_and_its_absence_is_one():
    x, stations = made(airports, 1500)
    rng, boost = np.random.default_rng(0), np.zeros(1500)
    boost[np.r_[300:310, 700:715, 1100:1110, 1490:1500]] = 1
    outside = stations[:, 0]
    heating = 3 * np.maximum(np.median(outside) - outside, 0) + rng.normal(50, 1, 1500)
    drivers = {"outside": outside, "boost": boost}
    status = holding(x, heating + 40 * boost, drivers=drivers).status()
    assert status.state == "ok" and status.expected["upper"] - status.expected["lower"] < 8
    boost_failed = heating + 40 * boost * (x < x[1490])
    assert holding(x, boost_failed, drivers=drivers).status().state == "shift"


def test_with_every_option_a_status_depends_on_the_points_alone_and_keeps_its_baseline():
    x, y, drivers = beside_neighbours(3300)
    y[3200:] += 20
    ticked, baselines = holding(x, y, 3270, drivers, holidays="US"), set()
    ticked.update(accepted_until=x[3230])
    for count in range(3271, 3301):
        assert states(ticked, x, y, [count], drivers) == {"ok"}
        baselines.add(ticked._state.baseline.fingerprint)
    at_once = holding(x, y, None, drivers, holidays="US")
    at_once.update(accepted_until=x[3230])
    assert ticked.status() == at_once.status() and len(baselines) <= 4


@settings(max_examples=40)
@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 3, 50, 60, 130, 400]),
    st.sampled_from([1e-300, 60, HOUR, DAY, 1e90]),
    st.lists(st.sampled_from([0.0, 1.0, -1e100, 1e100, 1e-300, 20.5]), min_size=1, max_size=4),
    st.sampled_from([0, 0.02, 0.5, 1]),
)
@pytest.mark.filterwarnings("error")
def test_any_readings_and_drivers_give_a_finite_status(seed, count, step, values, share):
    rng = np.random.default_rng(seed)
    x = step * np.arange(count)
    y, a, b = np.repeat(rng.choice(values, (3, count)), rng.integers(1, 90), 1)[:, :count]
    y, a, b = np.where(rng.random((3, count)) < share, rng.normal(size=(3, count)), [y, a, b])
    b[rng.random(count) < rng.random()] = np.nan
    session = holding(x, y, drivers={"a": a, "b": b}, holidays=rng.choice(["US", None]))
    session.update(accepted_until=float(rng.choice(x)))
    status = session.status()
    assert np.isfinite([status.score, status.since, *(status.expected or {}).values()]).all()
    assert status.last == {"x": x[-1], "y": y[-1]}
