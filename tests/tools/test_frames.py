"""Frames of pandas, polars and Arrow, with their names and zones."""

from datetime import timedelta

import numpy as np
import pandas
import polars
import pyarrow
import pytest

from cnpserve import InvalidError, Session, forecast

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
