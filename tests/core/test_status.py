"""The status rule, on plain arrays and through Session."""

import math
from itertools import groupby
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.sensors import DAY, HOUR, SENSORS, START, hourly, office_hours, schedule
from cnpserve import Session
from cnpserve.core.status import ALARMS, Calendar, assess, filters, replaying
from cnpserve.core.status.measures import HOLD
from cnpserve.errors import InvalidError
from support import missed

HISTORY = 1000


def room(count=HISTORY + 500, seed=0):
    return hourly(count, np.random.default_rng(seed))


def statuses(x, y, counts, calendar=None):
    found, baseline = [], None
    for count in counts:
        status, baseline = assess(x[:count], y[:count], calendar or Calendar(), baseline)
        found.append(status)
    return found


def after(x, y, readings, every=1):
    """The status at each of the first readings after the history."""
    return statuses(x, y, range(HISTORY + 1, HISTORY + readings + 1, every))


def story(found):
    return [(state, len(list(run))) for state, run in groupby(each.state for each in found)]


def test_a_young_stream_is_learning_but_can_fall_silent():
    x, y = room(49)
    assert assess(x[:0], y[:0]).assessment.at(1e12).state == "learning"
    young = assess(x, y + 100 * (x == x[-1])).assessment
    assert (young.state, young.score, young.expected) == ("learning", 0, None)
    assert young.at(x[-1] + DAY).state == "silent"


@pytest.mark.parametrize("size", [5, -5, -9999, 3.4e38])
def test_a_spike_is_one_alarm_and_leaves_no_echo(size):
    x, y = room()
    clean = y[HISTORY]
    y[HISTORY] += size
    found = after(x, y, 180)
    assert story(found) == [("spike", 1), ("ok", 179)]
    assert (found[0].since, found[1].since) == (x[HISTORY], x[HISTORY + 1])
    assert found[0].expected[0] == pytest.approx(clean, abs=1)
    y[HISTORY + 170] += 5
    assert statuses(x, y, [HISTORY + 171])[0].state == "spike"


@pytest.mark.parametrize("length", [2, 7, 60, 150])
def test_a_shift_is_an_alarm_for_exactly_as_long_as_it_lasts(length):
    x, y = room()
    clean = y.copy()
    y[HISTORY : HISTORY + length] += 15
    found = after(x, y, length + 100)
    assert story(found) == [("spike", 1), ("shift", length - 1), ("ok", 100)]
    assert {each.since for each in found[:length]} == {x[HISTORY]}
    assert min(found[0].score, found[1].score) > 2 > np.median([each.score for each in found])
    assert found[length - 1].expected[0] == pytest.approx(clean[HISTORY + length - 1], abs=2)


@pytest.mark.parametrize("size", [2, -2])
def test_a_small_step_that_starts_with_a_spike_mostly_goes_on_to_be_a_shift(size):
    """It is about the smallest step that can be seen. As one bad reading, it would page nobody."""
    followed = []
    for seed in range(20):
        x, y = room(HISTORY + 24, seed)
        y[HISTORY:] += size
        if after(x, y, 1)[0].state == "spike":
            followed.append("shift" in dict(story(after(x, y, 24))))
    assert len(followed) >= 10 and np.mean(followed) > 0.75


def test_a_new_level_becomes_normal_and_a_late_repair_is_no_alarm():
    x, y = room()
    y[HISTORY : HISTORY + 350] += 15
    (_, shift, ok) = story(after(x, y, 500, every=5))
    assert (shift[0], ok[0]) == ("shift", "ok") and abs(5 * shift[1] - HOLD) <= 10


@pytest.mark.parametrize(("length", "within"), [(48, 15), (150, 35), (300, 60)])
def test_a_drift_of_twenty_degrees_is_an_alarm_until_it_is_mended(length, within):
    x, y = room(HISTORY + 800, seed=2)
    y[HISTORY : HISTORY + length] += np.linspace(0, 20, length)
    before, shift, mended = story(after(x, y, length + 240, every=3))
    assert (before[0], shift[0], mended) == ("ok", "shift", ("ok", 80))
    assert 3 * before[1] < within


def test_stuck_lasts_for_as_long_as_the_value_does_and_teaches_nothing():
    x, y = room(7000)
    y[HISTORY:6000] = y[HISTORY - 1]
    found = statuses(x, y, [HISTORY + 2, HISTORY + 9, HISTORY + 500, 6000])
    assert [each.state for each in found] == ["ok", "stuck", "stuck", "stuck"]
    assert {each.since for each in found[1:]} == {x[HISTORY]}
    assert found[1].score < found[2].score < found[3].score
    x, y = room()
    y[HISTORY : HISTORY + 300] = 35
    (status,) = statuses(x, y, [HISTORY + 300])
    assert (status.state, status.since) == ("stuck", x[HISTORY])
    assert status.expected[0] == pytest.approx(room()[1][HISTORY + 299], abs=2)
    assert story(statuses(x, y, range(HISTORY + 301, HISTORY + 480, 2))) == [("ok", 90)]


def test_nights_of_zeros_are_not_stuck_but_days_of_them_are():
    x = START + HOUR * np.arange(HISTORY + 48)
    y = np.maximum(np.sin(2 * np.pi * x / DAY), 0) * np.random.default_rng(0).uniform(1, 2, len(x))
    y[y < 1e-9] = 0
    assert "stuck" not in dict(story(after(x, y, 48)))
    y[HISTORY:] = 0
    assert after(x, y, 48)[-1].state == "stuck"


def test_runs_at_rest_are_judged_apart_from_the_others():
    rng = np.random.default_rng(0)
    x, y = SENSORS["counts"](HISTORY + 200, rng)
    valve = np.where(y > 10, y, 0)
    valve[HISTORY : HISTORY + 20] = 73
    assert dict(story(after(x, valve, 20)))["stuck"] > 10
    assert "stuck" not in dict(story(statuses(x, valve, range(HISTORY + 22, len(x), 3))))
    spells = rng.geometric(1 / 30, 40)
    rain = np.concatenate([[*np.zeros(spell), *rng.exponential(2, 4)] for spell in spells])
    for dry, stuck in ((1.6, False), (4, True)):
        y = np.append(rain, np.zeros(int(dry * spells.max())))
        assert (assess(HOUR * np.arange(len(y)), y).assessment.state == "stuck") == stuck


def test_a_wrong_gain_is_one_alarm_through_its_days_and_nights():
    x, y = SENSORS["counts"](HISTORY + 300, np.random.default_rng(1))
    y += 20
    y[HISTORY + 20 : HISTORY + 90] *= 10
    found = after(x, y, 160)[20:]
    assert story(found) == [("spike", 1), ("shift", 69), ("ok", 70)]
    assert {each.since for each in found[:70]} == {x[HISTORY + 20]}


@pytest.mark.parametrize("model", ["curve", "curve@1"])
@pytest.mark.parametrize("ahead", [[DAY], [365 * DAY], [2 * DAY, 90 * DAY, 365 * DAY]])
def test_readings_from_a_clock_that_is_ahead_blind_nothing(model, ahead):
    x, y = room(400)
    y[-10:] += 30
    session = Session(model)
    session.observe([*x, *(x[-1] + np.array(ahead))], [*y, *np.full(len(ahead), 20)])
    status = session.status(x[-1])
    assert (status.state, status.since, status.last["x"]) == ("shift", x[-10], x[-1])
    assert session.status(x[-1] + 9 * HOUR).state == "silent"
    if ahead == [365 * DAY]:
        assert session.status() == status


def test_the_first_reading_after_a_long_outage_ends_the_silence():
    x, y = room(400)
    x[-1] += 60 * DAY
    session = Session()
    session.observe(x, y)
    assert (session.status(x[-1]).state, session.status(x[-1]).last["x"]) == ("ok", x[-1])


def test_a_step_after_fifty_thousand_readings_is_found_and_can_be_deleted():
    x, y = room(50_000)
    y[-5:] += 8
    session = Session()
    session.observe(x, y)
    assert (session.status().state, session.status().since) == ("shift", x[-5])
    assert session.status().score == assess(x, y).assessment.score
    assert session.delete_context(x[-5], None).deleted == 5 and session.status().state == "ok"


def test_a_constant_stream_is_ok_until_it_changes():
    x, y = np.arange(300.0), np.full(300, 7.0)
    assert assess(x, y).assessment.state == "ok"
    y[-1] = 8
    assert assess(x, y).assessment.state == "spike"


def test_silence_is_judged_by_the_usual_gap_and_by_closing_hours():
    status = assess(*room()).assessment
    last = status.last[0]
    assert [status.at(last + hours * HOUR).state for hours in (-9, 4, 6)] == ["ok", "ok", "silent"]
    assert status.at(last + DAY).since == last + 5 * HOUR
    x, y = office_hours(4 * 200, np.random.default_rng(0))
    friday_evening, friday_noon = (assess(x[:n], y[:n]).assessment for n in (800, 776))
    monday = START + 28 * DAY
    assert friday_evening.at(monday + 8 * HOUR).state == "ok"
    assert friday_evening.at(monday + 12 * HOUR).state == "silent"
    assert friday_noon.at(x[775] + 2 * HOUR).state == "silent"


@pytest.mark.parametrize(("days", "state"), [([1], "silent"), ([1, 2], "ok"), ([1, 3], "ok")])
def test_one_earlier_outage_at_this_time_excuses_no_silence_but_two_do(days, state):
    x, y = room()
    lost = [len(x) - 24 * day + np.arange(10) for day in days]
    status = assess(np.delete(x, lost), np.delete(y, lost)).assessment
    assert status.at(x[-1] + 8 * HOUR).state == state


def test_a_long_outage_is_followed_by_no_alarm():
    x, y = room(3000)
    kept = np.r_[:HISTORY, 2011:3000]
    assert story(after(x[kept], y[kept], 200, every=2)) == [("ok", 100)]


def test_the_score_grows_with_the_fault_and_passes_one_where_the_alarm_starts():
    x, y = room(HISTORY)
    mean = assess(x, y).assessment.expected[0]
    found = [assess(x, np.append(y[:-1], mean + size)).assessment for size in np.arange(0, 9, 0.3)]
    assert (np.diff([each.score for each in found]) > 0).all()
    assert all((each.score > 1) == (each.state == "spike") for each in found)
    assert found[0].state == "ok" and found[-1].score > 2


@pytest.mark.parametrize("name", SENSORS)
def test_healthy_sensors_of_every_kind_seldom_alarm_and_faulty_ones_do(name):
    rng = np.random.default_rng(0)
    x, y = SENSORS[name](2000, rng)
    found = statuses(x, y, np.linspace(len(x) * 0.8, len(x), 60).astype(int))
    assert sum(each.state != "ok" for each in found) <= 2
    assert not [each for each in found[:-1] if each.overdue < x[x.searchsorted(each.last[0]) + 1]]
    y[-30:] += 8 * np.std(y[24:] - y[:-24])
    assert assess(x, y).assessment.state == "shift"


@pytest.mark.parametrize(
    "name",
    [missed(name, reason="It covers 0.775") if name == "schedule" else name for name in SENSORS],
)
def test_the_expected_interval_holds_nine_in_ten_healthy_readings(name):
    x, y = SENSORS[name](2000, np.random.default_rng(0))
    found = statuses(x, y, np.linspace(len(x) * 0.8, len(x), 240).astype(int))
    inside = [each.expected[1] <= each.last[1] <= each.expected[2] for each in found]
    # This is three standard errors of a share of 240.
    assert np.mean(inside) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("period", [17, 37, 50])
def test_a_cycle_that_is_no_day_or_week_is_learned_and_hides_no_spike(period):
    hours = np.arange(HISTORY + period)
    x, pumping = START + HOUR * hours, hours % period < period // 3
    y = 10 * pumping + np.random.default_rng(0).normal(0, 0.3, len(x))
    healthy = after(x, y, period)
    assert story(healthy) == [("ok", period)]
    expected = [each.expected[0] for each in healthy]
    np.testing.assert_allclose(expected, 10 * pumping[HISTORY:], atol=1)
    y[-1] += 4
    assert assess(x, y).assessment.state == "spike"


def test_a_daily_switch_is_no_fault_even_where_a_baseline_is_shorter_than_three_days():
    x, y = schedule(2000, np.random.default_rng(0))
    tuesday = 8 * 1440
    around = np.r_[8 * 60 - 5 : 8 * 60 + 60 : 2, 18 * 60 - 5 : 18 * 60 + 60 : 2]
    assert [state for state, _ in story(statuses(x, y, tuesday + around))] == ["ok"]
    y[tuesday + 300 :] += 20
    assert statuses(x, y, [tuesday + 330])[0].state == "shift"


def test_with_its_timezone_a_schedule_survives_a_change_of_the_clocks():
    change = START + 90 * DAY + HOUR  # 2024-03-31T01:00Z, in Paris
    x = change + HOUR * np.arange(-HISTORY, 96)
    hour = (x / HOUR + np.where(x < change, 1, 2)) % 24
    y = 20.0 * ((hour >= 8) & (hour < 18)) + np.random.default_rng(0).normal(0, 0.5, len(x))
    counts = range(HISTORY, len(x))
    assert story(statuses(x, y, counts, Calendar(ZoneInfo("Europe/Paris")))) == [("ok", 96)]
    assert len(story(statuses(x, y, counts))) > 1


def test_a_reused_baseline_changes_nothing_whatever_has_happened_to_the_points():
    x, y = room(3500)
    baseline = assess(x[:-1], y[:-1]).baseline
    again = assess(x, y, earlier=baseline)
    assert again.baseline is baseline and again.assessment == assess(x, y).assessment
    for index in (-1000, -2500):
        changed = y.copy()
        changed[index] += 1e-9
        assert assess(x, changed, earlier=baseline).baseline is not baseline
    assert assess(x, y, Calendar(periods=(5 * HOUR,)), baseline).baseline is not baseline


@pytest.mark.parametrize(("scale", "offset"), [(1e-60, 0), (1e60, 0), (-1, 0), (1, 1e7)])
def test_units_make_no_difference(scale, offset):
    x, y = room()
    y[-20:] += 4
    first, second = assess(x, y).assessment, assess(x, y * scale + offset).assessment
    assert (second.state, second.since) == (first.state, first.since) == ("shift", x[-20])
    assert second.score == pytest.approx(first.score, rel=1e-2)


@given(
    st.integers(0, 2**32),
    st.sampled_from([1, 2, 5, 50, 51, 70, 130, 700]),
    st.sampled_from([1e-300, 1e-3, 60, DAY, 1e90]),
    st.lists(st.sampled_from([0.0, 1.0, -1e100, 1e100, 1e-300, 20.5]), min_size=1, max_size=4),
    st.sampled_from([0, 0.02, 0.5, 1]),
)
@pytest.mark.filterwarnings("error")
def test_any_readings_give_a_finite_status(seed, count, step, values, share):
    rng = np.random.default_rng(seed)
    x = np.unique(step * (rng.pareto(0.7, count) ** rng.integers(3)).cumsum())
    y = np.repeat(rng.choice(values, len(x)), rng.integers(1, 40))[: len(x)]
    y = np.where(rng.random(len(x)) < share, rng.normal(size=len(x)), y)
    status = assess(x, y, Calendar(ZoneInfo("Asia/Tokyo"), (3 * step,))).assessment
    assert all(map(math.isfinite, [status.score, status.since, *(status.expected or ())]))
    assert status.state != "learning" or len(x) < 130 or step == 1e-300
    assert math.isfinite(status.at(1e100).score)
    assert (status.score > 1) == (status.state in ALARMS) and x[0] <= status.since <= x[-1]


def test_the_filters_agree_with_the_plain_way():
    values = np.random.default_rng(0).normal(size=200)
    for width in (3, 60):
        plain = [values[t - width + 1 : t + 1].mean() for t in range(width - 1, 200)]
        np.testing.assert_allclose(filters.moving_mean(values, width)[width - 1 :], plain)
    medians = [np.median(values[t - 2 : t + 1]) for t in range(2, 200)]
    np.testing.assert_array_equal(filters.despiked(values)[2:], medians)


def test_a_replay_finds_the_alarms_of_reading_by_reading():
    x, y = room(1000)
    y[300] += 6
    y[500:540] -= 8
    y[600:630] = y[599]
    y[900:930] += np.linspace(0, 12, 30)
    x[700:] += DAY
    found = replaying.alarms(x, y, Calendar(), until=x[-1] + DAY)
    assert [each.state for each in found] == [
        "spike",
        "shift",
        "stuck",
        "silent",
        "shift",
        "silent",
    ]
    assert [each[:2] for each in found[:3]] == [
        (x[300], x[300]),
        (x[500], x[539]),
        (x[600], x[629]),
    ]
    assert found[3][:2] == (x[699] + 5 * HOUR, x[700])
    for status in replaying.each_status(x, y, Calendar()):
        listed = any(a.start <= status.last[0] <= a.end and a.state != "silent" for a in found)
        # A stuck run is listed from its start, which is before it could be known.
        assert listed == (status.state in ALARMS) or x[600] <= status.last[0] <= x[610]


def test_a_status_depends_on_the_points_alone(tmp_path):
    x, y = room(600)
    y[-10:] += 9
    ticked, shuffled = Session(), Session()
    ticked.observe(x[:550], y[:550])
    for point in zip(x[550:], y[550:], strict=True):
        ticked.observe(*([value] for value in point))
        ticked.status()
    for part in np.array_split(np.random.default_rng(0).permutation(600), 3):
        shuffled.observe(x[part], y[part])
    shuffled.save(tmp_path / "saved")
    status = ticked.status()
    assert status == shuffled.status() == Session.load(tmp_path / "saved").status()
    assert (status.state, status.since, status.last) == ("shift", x[-10], {"x": x[-1], "y": y[-1]})
    ticked.delete_context(status.since, None)
    assert ticked.status().state == "ok"


def test_a_window_still_lets_most_readings_reuse_the_baseline():
    x, y = room()
    session, baselines = Session(window="30d"), []
    session.observe(x[:-40], y[:-40])
    for point in zip(x[-40:], y[-40:], strict=True):
        session.observe(*([value] for value in point))
        assert session.status().state == "ok"
        baselines.append(session._state.baseline.fingerprint)
    assert len(set(baselines)) <= 4


def test_a_session_reports_in_its_own_units_and_on_its_own_clock():
    x, y = room(300)
    session = Session(transform="log", y_min=1e-3, timezone="Asia/Tokyo", watch=True)
    session.observe(x, np.exp(y))
    assert session.status().state == "silent"
    status = session.status("2024-01-13T20:00")
    assert (status.state, status.last["x"]) == ("ok", "2024-01-13T20:00:00+09:00")
    assert status.last["y"] == pytest.approx(np.exp(y[-1]))
    assert np.log(status.expected["mean"]) == pytest.approx(y[-1], abs=1.5)
    assert session.status(x[-1]).last["x"] == x[-1]
    with pytest.raises(InvalidError, match="status"):
        Session("field").status()
