"""Frames of pandas, polars and Arrow, with their names and zones."""

import pickle
from datetime import timedelta

import numpy as np
import pandas
import polars
import pyarrow
import pytest

from cnpserve import Client, InvalidError, Session, forecast

KINDS = {
    "pandas": lambda frame: frame,
    "polars": polars.from_pandas,
    "arrow": lambda frame: pyarrow.Table.from_pandas(frame, preserve_index=False),
}
every_kind = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def office(zone, start="2025-03-10", days=20):
    """60 from nine to five on the zone's clock, and 10 otherwise."""
    times = pandas.date_range(start, periods=24 * days, freq="h", tz=zone)
    return pandas.DataFrame(
        {"t": times, "y": np.where((times.hour >= 9) & (times.hour < 17), 60.0, 10)}
    )


def fleet(zone=None):
    one = office(zone, days=4)
    return pandas.concat([one.assign(shop=7), one[:-6].assign(shop=3, y=2 * one["y"])])


def codes(result):
    return [warning.code for warning in result.warnings]


@every_kind
def test_times_keep_their_zone(kind):
    frame, session = kind(office("Asia/Tokyo", days=8)), Session(timezone="Asia/Tokyo")
    session.observe(frame["t"], frame["y"])
    assert session.info().extent[0][0] == pandas.Timestamp("2025-03-10T00:00+09:00").timestamp()
    noon = kind(office("Asia/Tokyo", "2025-03-18")[12:13][["t"]])
    forms = [noon, noon["t"], list(noon["t"])]
    if isinstance(noon, pyarrow.Table):
        forms.append(noon["t"].combine_chunks())
    (expected,) = session.predict("2025-03-18T03:00Z").mean
    assert expected > 50
    for form in forms:
        assert session.predict(form).mean.tolist() == [expected]


@every_kind
def test_times_beside_numbers_are_not_counted_in_microseconds(kind):
    frame = office(None, days=1)
    with pytest.raises(InvalidError, match=r"x\[0\]\[0\] is '2025-03-10"):
        Session("field").observe(kind(frame), frame["y"])


@every_kind
@pytest.mark.filterwarnings("ignore")
def test_a_long_frame_is_forecast_as_the_command_line_does(kind, run):
    flags = "--x t --y y --by shop --ahead 3h --quantiles 0.5 --timezone Asia/Tokyo"
    expected = pandas.DataFrame(run("predict", fleet("Asia/Tokyo"), flags).rows)
    given = kind(fleet("Asia/Tokyo"))
    found = forecast(given, x="t", y="y", by="shop", ahead=timedelta(hours=3), quantiles=[0.5])
    assert type(found) is type(given)
    found = found if isinstance(found, pandas.DataFrame) else found.to_pandas()
    assert list(found) == list(expected) and found["shop"].tolist() == [7, 7, 7, 3, 3, 3]
    assert [time.isoformat() for time in found["t"]] == expected["t"].tolist()
    np.testing.assert_allclose(found.iloc[:, 2:], expected.iloc[:, 2:].astype(float))


@pytest.mark.filterwarnings("ignore")
def test_a_forecast_follows_an_indexs_own_clock_across_its_change():
    found = forecast(office("Europe/Berlin").set_index("t"), ahead="36h").set_index("t")["mean"]
    assert found["2025-03-30 08:00":"2025-03-30 09:00"].tolist() == pytest.approx([10, 60], abs=5)


@pytest.mark.filterwarnings("ignore")
def test_a_forecast_gives_dates_for_dates_and_numbers_for_numbers():
    days = polars.from_pandas(office(None)[::24]).with_columns(polars.col("t").dt.date())
    assert str(forecast(days, ahead="1d")["t"].to_list()) == "[datetime.date(2025, 3, 30)]"
    numbered = pandas.DataFrame({"n": range(20), "y": range(20)})
    assert forecast(numbered, ahead=2)["n"].tolist() == [20, 21]


def test_a_forecast_speaks_of_its_own_arguments():
    with pytest.raises(InvalidError, match=r"'store' splits.*Give `by`"):
        forecast(
            fleet().rename(columns={"shop": "store"}).eval("y = y + 90 * store"),
            x="t",
            y="y",
            ahead="1h",
        )
    with pytest.raises(InvalidError, match="got a list"):
        forecast([1, 2], ahead=1)
    with pytest.raises(InvalidError, match="interval"):
        forecast(fleet(), ahead="1h", interval=90)
    with pytest.warns(UserWarning) as caught:
        found = forecast(fleet()[:97], x="t", y="y", by="shop", ahead="1h")
    assert found["shop"].tolist() == [7]
    assert any("no answers" in str(w.message) and "shop=3" in str(w.message) for w in caught)


RUNS = pandas.DataFrame(
    np.random.default_rng(0).uniform([40, 5], [90, 40], (30, 2)), columns=["temp", "minutes"]
)
YIELDS = RUNS["temp"] - RUNS["minutes"] / 2
SWAPPED = pandas.DataFrame({"note": ["a"], "minutes": [20.0], "temp": [80.0]})


@pytest.fixture(params=["local", "remote"])
def make(request):
    if request.param == "local":
        return Session
    return Client(request.getfixturevalue("sqlite_service").url).session


@every_kind
def test_columns_are_matched_by_name_or_refused(kind, make):
    session, swapped = make("surface", inputs=2), kind(SWAPPED)
    assert not session.observe(kind(RUNS[:20]), YIELDS[:20]).warnings
    session.observe(kind(RUNS[20:][["minutes", "temp"]]), YIELDS[20:])
    assert session.retract(kind(RUNS[:1][["minutes", "temp"]]), YIELDS[:1]).count == 29
    assert (found := session.predict(swapped)).mean == pytest.approx([70], abs=0.1)
    assert not found.warnings
    assert session.sample(swapped).samples[0] == pytest.approx([70], abs=0.5)
    suggested = session.suggest(candidates=swapped)
    assert suggested.x == [[80, 20]] == session.predict(suggested.to_frame()).x
    with pytest.raises(InvalidError, match="no column 'temp'"):
        session.predict(kind(SWAPPED.rename(columns={"temp": "heat"})))
    session.clear()
    assert session.observe(kind(RUNS.add_prefix("new ")), YIELDS).count == 30


def test_a_stateless_prediction_and_a_batch_match_columns_too(sqlite_service):
    client = Client(sqlite_service.url)
    assert client.predict(RUNS, YIELDS, SWAPPED, model="surface", inputs=2).x == [[80, 20]]
    id = client.session("surface", inputs=2).id
    write = {"session": id, "context": {"x": RUNS, "y": YIELDS}}
    _, found = client.batch([write, {"session": id, "x": SWAPPED}])
    assert found.mean == pytest.approx([70], abs=0.1) and not found.warnings
    assert "columns_by_position" in codes(client.batch([{"session": id, "x": RUNS[:1]}])[0])


def test_a_saved_session_remembers_its_columns(tmp_path):
    session = Session("surface")
    session.observe(RUNS, YIELDS)
    session.save(tmp_path / "runs")
    for again in (Session.load(tmp_path / "runs"), pickle.loads(pickle.dumps(session))):
        assert again.predict(SWAPPED).x == [[80, 20]]


def test_columns_whose_names_cannot_be_checked_draw_a_warning(make):
    session = make("surface", inputs=2)
    session.observe(RUNS[:20].to_numpy(), YIELDS[:20])
    assert "columns_by_position" in codes(session.predict(RUNS[:1]))
    assert "columns_by_position" in codes(session.observe(RUNS[20:], YIELDS[20:]))


@every_kind
def test_times_whose_clocks_change_name_the_option_that_follows_them(kind, make):
    def warnings(zone, **options):
        session, frame = make("curve", **options), kind(office(zone, days=2))
        written = session.observe(frame["t"], frame["y"])
        found = written.warnings + session.predict(ahead="1h").warnings
        return [each.message for each in found if each.code == "timezone_unset"]

    written, predicted = warnings("Europe/Berlin")
    assert "`timezone` to 'Europe/Berlin'" in written == predicted
    assert not warnings("Europe/Berlin", timezone="UTC") + warnings("Asia/Tokyo")


def test_an_index_has_a_zone_too():
    series = office("Europe/Berlin", days=2).set_index("t")["y"]
    assert codes(Session().observe(series.index, series)) == ["timezone_unset"]


def test_forecast_speaks_of_frames_and_prints_nothing(capsys):
    frame = fleet()[lambda rows: rows["t"].dt.hour > 8]
    with pytest.warns(UserWarning) as caught:
        forecast(frame, x="t", y="y", ahead="1h")
        forecast(frame, x="t", y="y", by="shop", ahead="1d")
    said = " ".join(str(warning.message) for warning in caught)
    assert "Give `by`" in said and "the frame seldom" in said
    assert "--" not in said
    with pytest.raises(InvalidError, match="`y_min`"):
        forecast(frame, x="t", y="y", by="shop", ahead="1h", y_min=50)
    assert capsys.readouterr() == ("", "")
