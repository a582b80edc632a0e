"""`as_of` and backtests never see later points, and answers that have seen their reading say so."""

import numpy as np
import pytest

from cnpserve import ConflictError, InvalidError, Session
from support import codes

START, HOUR = 1.7e9 // 3600 * 3600, 3600.0
ASKED = {"interval": 0.8, "quantiles": [0.5], "above": 20}
FIELDS = ("mean", "variance", "lower", "upper", "quantiles", "above")
DRIVEN = {"drivers": ["heat"], "holidays": "US", "timezone": "America/Chicago"}


def stream(count):
    rng, hour = np.random.default_rng(0), np.arange(count)
    heat = np.convolve(rng.normal(0, 1, count + 5), np.ones(6) / 3, "valid")
    y = 20 + 4 * np.sin(hour * np.pi / 12) + 2 * heat + rng.normal(0, 0.2, count)
    return START + HOUR * hour, y, heat


def fed(x, y, heat, **options):
    session = Session(**options)
    session.observe(x, y, drivers={"heat": heat} if "drivers" in options else None)
    return session


def assert_equal(found, wanted):
    assert (found.x, found.count) == (wanted.x, wanted.count)
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(found, name), getattr(wanted, name))


@pytest.mark.parametrize(
    ("count", "options"),
    [(400, {}), (400, {"transform": "log", "window": "30d"}), (400, DRIVEN), (3500, {})],
)
def test_the_answer_is_that_of_a_session_that_was_sent_nothing_later(count, options):
    x, y, heat = stream(count)
    x[[40, count - 5]] = x[[39, count - 6]]
    y[[count - 110, count - 50]] = 900
    cut = count - 100
    now, then = fed(x, y, heat, **options), fed(x[:cut], y[:cut], heat[:cut], **options)
    now.predict(x[-30:])
    for rows in (slice(cut, cut + 24), slice(cut - 12, cut + 12)):
        drivers = {"heat": heat[rows]} if "drivers" in options else None
        found = now.predict(x[rows], as_of=x[cut - 1], **ASKED)
        wanted = then.predict(x[rows], drivers=drivers, **ASKED)
        assert_equal(found, wanted)
        assert found.warnings == wanted.warnings
    drivers = {"heat": heat[cut : cut + 6]} if "drivers" in options else None
    asked = {"ahead": "6h", "as_of": x[cut - 1] + 1800}
    wanted = then.predict(ahead="6h", drivers=drivers, aggregate="sum")
    assert_equal(now.predict(**asked, aggregate="sum"), wanted)
    wanted = then.sample(ahead="6h", drivers=drivers, seed=1).samples
    np.testing.assert_array_equal(now.sample(**asked, seed=1).samples, wanted)


@pytest.mark.parametrize("options", [{}, DRIVEN, {"window": "60d"}])
def test_later_y_change_nothing_in_a_long_session_which_says_what_it_has_lost(options):
    x, y, heat = stream(5000)
    other = np.r_[y[:4800], -9999, 0, 1e6 * y[4802:]]
    found = []
    for values in (y, other):
        session = fed(x, values, heat, **options)
        # Whatever the present answers leave behind must not count either.
        session.predict(
            [*x[-300:], x[-1] + HOUR], drivers={"heat": 0} if "drivers" in options else None
        )
        found.append(session.predict([x[3800], *x[4790:4824]], as_of=x[4799], **ASKED))
    assert_equal(*found)
    assert found[0].count == 4800 and "history_reduced" in codes(found[0])
    assert "history_reduced" not in codes(session.predict(ahead="1h", as_of=x[-1]))


def test_a_moment_among_merged_points_or_before_all_is_refused():
    x, y, heat = stream(5000)
    with pytest.raises(ConflictError, match=r"merged.*The earliest is .*2024-0") as refusal:
        fed(x, y, heat).predict(ahead="1h", as_of=x[1000])
    assert refusal.value.code == "points_merged"
    with pytest.raises(ConflictError, match="no points up to as_of"):
        fed(x[:50], y[:50], heat).predict(ahead="1h", as_of=START - 1)
    with pytest.raises(InvalidError, match="as_of"):
        fed(x[:50], y[:50], heat).predict(ahead="1h", as_of="last week")
    with pytest.raises(InvalidError, match="does not support `as_of`"):
        Session("field").predict([[0, 0]], as_of=1)


def test_a_driver_that_is_given_or_null_takes_the_place_of_the_stored_one():
    x, y, heat = stream(400)
    heat[303] = -9999
    session, asked = fed(x, y, heat, drivers=["heat"]), {"ahead": "3h", "as_of": x[299]}
    stored = session.predict(**asked)
    warmer = session.predict(**asked, drivers={"heat": heat[300:303] + 1})
    np.testing.assert_allclose(warmer.mean - stored.mean, 2, atol=0.7)
    assert "drivers_unknown" not in codes(stored)
    assert "drivers_unknown" in codes(session.predict(**asked, drivers={"heat": None}))
    for unread in (x[303], x[305] + 1800, x[-1] + HOUR):
        assert "drivers_unknown" in codes(session.predict([unread], as_of=x[299]))


def test_only_targets_at_times_that_have_been_read_are_in_sample():
    x, y, heat = stream(100)
    kept = np.arange(100) != 50
    session = fed(x[kept], y[kept], heat)
    (warning,) = session.predict([x[50], x[60], x[-1], x[-1] + HOUR]).warnings
    assert warning.code == "in_sample" and warning.message.startswith("2 of 4 targets")
    assert "in_sample" not in codes(session.predict([x[60]], as_of=x[59]))
    assert "in_sample" in codes(session.predict([x[60]], as_of=x[60]))


@pytest.mark.parametrize("options", [{"transform": "log"}, DRIVEN])
def test_a_backtests_rows_are_what_as_of_gives_and_its_figures_are_theirs(options):
    x, y, heat = stream(400)
    session = fed(x, y, heat, **options)
    found = session.backtest(6 * HOUR, count=18, interval=0.5)
    rows = {name: np.array([row[name] for row in found.rows]) for name in found.rows[0]}
    moments = np.unique(rows["as_of"])
    assert len(moments) == 18 and moments[0] > x[190] and moments[-1] == x[-7]
    np.testing.assert_allclose(rows["y"], y[x.searchsorted(rows["x"])])
    for moment in moments[[0, 9, 17]]:
        wanted = session.predict(ahead=6 * HOUR, as_of=moment, interval=0.5)
        for name in ("x", "mean", "lower", "upper"):
            own = rows[name][rows["as_of"] == moment]
            np.testing.assert_allclose(own, getattr(wanted, name), 1e-5)
    inside = (rows["lower"] <= rows["y"]) & (rows["y"] <= rows["upper"])
    assert found.mae == pytest.approx(np.abs(rows["mean"] - rows["y"]).mean())
    assert found.bias == pytest.approx(rows["mean"].sum() / rows["y"].sum())
    assert found.coverage == inside.mean()
    day_before = y[x.searchsorted(rows["x"]) - 24]
    assert found.baseline_mae == pytest.approx(np.abs(day_before - rows["y"]).mean())


def test_a_backtest_shows_the_miss_that_a_prediction_at_past_times_hides():
    x, y, heat = stream(400)
    calm = fed(x, y, heat).backtest("24h").to_frame()
    y[-24:] += 30
    session = fed(x, y, heat)
    found = session.backtest("24h").to_frame()
    assert found.drop(columns="y").equals(calm.drop(columns="y"))
    assert (found["y"] - found["upper"])[-24:].min() > 15
    assert str(found["x"].iloc[0] - found["as_of"].iloc[0]) == "0 days 01:00:00"


def test_a_backtest_passes_over_codes_wrong_clocks_and_closed_hours():
    x, y, heat = stream(24 * 20)
    y[-12], x[-1] = -9999, x[-1] + 4000 * 24 * HOUR
    kept = (np.arange(len(x)) % 24 > 7) | (y < 0)
    found = fed(x[kept], y[kept], heat).backtest("2h", count=40)
    assert len({row["as_of"] for row in found.rows}) == 40 and found.mae < 5


def test_a_backtest_of_months_takes_every_month_ahead():
    months, session = np.arange("2020-01", "2024-01", dtype="datetime64[M]"), Session()
    session.observe(months, np.zeros(48))
    found = session.backtest("2mo")
    assert len(found.rows) == 24 and found.mae < 1e-9 and found.bias is None


def test_a_backtest_says_when_there_is_too_little_history():
    x, y, heat = stream(14)
    session = fed(x, y, heat)
    found = session.backtest("3h")
    assert len(found.rows) == 4 * 3 and "few_moments" in codes(found)
    with pytest.raises(ConflictError, match="shorter ahead"):
        session.backtest("7h")
    with pytest.raises(InvalidError, match="less than one step"):
        session.backtest(3)
    with pytest.raises(ConflictError, match="Add some context"):
        Session().backtest(3)
