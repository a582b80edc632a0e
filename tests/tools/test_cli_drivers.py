"""Drivers, holidays and aggregates on the command line, and in `forecast`."""

import re

import numpy as np
import pandas
import pytest

from cnpserve import CnpError, Session, forecast
from cnpserve.cli.options import Columns
from support import codes

DRIVEN = "--x day --y sold --drivers price promo"


def shop(days=90, ahead=3, seed=0):
    """Sales that follow a price and a promotion. The last rows have no sales yet."""
    rng = np.random.default_rng(seed)
    price, promo = rng.uniform(4, 8, days).round(2), rng.integers(0, 2, days)
    sold = (200 - 15 * price + 40 * promo + rng.normal(0, 2, days)).round(1)
    sold[days - ahead :] = np.nan
    day = pandas.date_range("2025-01-01", periods=days).strftime("%Y-%m-%d")
    return pandas.DataFrame({"day": day, "price": price, "promo": promo, "sold": sold})


def shops():
    return pandas.concat([shop(seed=seed).assign(shop=f"s{seed}") for seed in (0, 1)])


def truth(table):
    return 200 - 15 * table["price"] + 40 * table["promo"]


def column(result, name="mean"):
    return np.array([float(row[name]) for row in result.rows])


def test_rows_without_a_y_are_the_targets_and_the_answer_is_a_sessions(run):
    table, session = shop(), Session(drivers=["price", "promo"], holidays="US")
    past, future = table[:-3], table[-3:]
    session.observe(past["day"], past["sold"], drivers=dict(past[["price", "promo"]]))
    expected = session.predict(future["day"], drivers=dict(future[["price", "promo"]]))
    result = run("predict", table, f"{DRIVEN} --holidays US --ahead 3d")
    assert [row["day"] for row in result.rows] == future["day"].tolist()
    np.testing.assert_allclose(column(result), expected.mean, 1e-6)
    np.testing.assert_allclose(column(result), truth(future), atol=8)
    assert "skipped" not in result.stderr and "warning" not in result.stderr


def test_a_gap_takes_its_rows_drivers_and_flags_may_be_words(run):
    table = shop(ahead=0)
    expected = truth(table)[[20, 50]]
    table.loc[[20, 50], "sold"] = None
    table["promo"] = table["promo"].map({0: "No", 1: "yes"})
    found = column(run("predict", table, f"{DRIVEN} --fill-gaps"))
    np.testing.assert_allclose(found, expected, atol=8)


def test_a_target_without_its_drivers_is_wider_and_named(run):
    result = run("predict", shop(), f"{DRIVEN} --ahead 4d")
    assert column(result, "variance")[3] > 5 * column(result, "variance")[2]
    assert re.search("drivers_unknown: 1 of 4 .* the first at 2025-04-01", result.stderr)


def test_each_group_takes_its_own_drivers_from_its_rows_or_from_a_table_of_targets(run):
    table = shops()
    future = table[table["sold"].isna()]
    found = run("predict", table, f"{DRIVEN} --by shop --ahead 3d")
    np.testing.assert_allclose(column(found), truth(future), atol=8)
    future[["promo", "shop", "price", "day"]].to_csv("plan.csv", index=False)
    listed = run("predict", table.dropna(), f"{DRIVEN} --by shop --targets plan.csv")
    assert listed.stdout == found.stdout


def test_a_holiday_is_forecast_as_the_earlier_ones_were(run):
    table = shop(120, 0)[["day"]].assign(sold=np.random.default_rng(0).normal(100, 2, 120))
    closed = table["day"][[9, 27, 46, 72, 90, 103]].tolist()
    table.loc[table["day"].isin(closed), "sold"] -= 60
    flags = f"--at 2025-05-02 2025-05-03 --holidays {' '.join(closed)} 2025-05-02"
    np.testing.assert_allclose(column(run("predict", table, flags)), [40, 100], atol=12)


def test_an_aggregate_is_one_row_for_each_group(run):
    each = run("predict", shops(), f"{DRIVEN} --by shop --ahead 3d")
    total = run("predict", shops(), f"{DRIVEN} --by shop --ahead 3d --aggregate sum")
    assert list(total.rows[1].values())[:5] == ["s1", "sum", "3", "2025-03-29", "2025-03-31"]
    np.testing.assert_allclose(column(total), column(each).reshape(2, 3).sum(1), 0.01)


def test_a_service_is_sent_the_drivers_and_gives_the_same_answer(run, sqlite_service):
    table, flags = shop()[::-1].copy(), f"{DRIVEN} --holidays US --ahead 4d --aggregate mean"
    table.loc[7, "price"] = None
    remote = run("predict", table, f"{flags} --url {sqlite_service.url} --session driven")
    np.testing.assert_allclose(column(remote), column(run("predict", table, flags)), 1e-6)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("aggregate", [None, "sum"])
def test_a_frame_is_forecast_with_drivers_as_the_command_line_does(run, aggregate):
    flags = f"{DRIVEN} --by shop --holidays US --ahead 3d"
    expected = run("predict", shops(), f"{flags} --aggregate sum" if aggregate else flags)
    told = {"drivers": ["price", "promo"], "holidays": "US", "aggregate": aggregate}
    found = forecast(shops(), x="day", y="sold", by="shop", ahead="3d", **told)
    assert list(found) == list(expected.rows[0])
    np.testing.assert_allclose(found["upper"], column(expected, "upper"), 1e-6)


def test_check_says_what_the_drivers_gained(run):
    report = run("check", shop(), DRIVEN).stdout
    assert int(re.search(r"Forecasts: the drivers take (\d+)% off", report)[1]) > 70
    assert "without drivers" in report and "as they were measured" in report


def test_check_reports_the_bias_of_forecasts_that_a_drop_leaves_too_high(run):
    y = np.random.default_rng(0).normal(100, 1, 100) - 50 * (np.arange(100) >= 96)
    report = run("check", {"x": range(100), "y": y}).stdout
    # The last of twelve forecasts is 50 too high.
    share = re.search(r"\| Forecasts .* \(([-+.\d]+)%\)", report)[1]
    assert float(share) == pytest.approx(100 * 50 / 12 / 96, abs=0.7)


def test_check_counts_the_series_with_a_large_bias(run):
    steady = np.random.default_rng(0).normal(100, 1, 100)
    table = {"x": range(100), "a": steady, "b": steady - 90 * (np.arange(100) >= 96)}
    forecasts = run("check", table, "--x x --y a b").stdout.splitlines()[-1]
    assert forecasts.endswith("Its mean has a large bias on 1 series.")


@pytest.mark.parametrize("value", [-999, 85, 60_000, 20])
def test_the_command_line_warns_of_outliers_where_a_session_does(run, value):
    y, session = np.random.default_rng(0).normal(20, 0.2, 200), Session()
    y[[60, 150]] = value
    session.observe(np.arange(200), y)
    said = run("predict", {"x": range(200), "y": y}, "--ahead 2").stderr
    assert ("outliers" in said) == ("outliers" in codes(session.predict(ahead=2)))
    assert ("far from its other values" in said) == (value == -999)


def test_a_flag_whose_no_is_an_empty_cell_draws_a_warning(run):
    table = shop().replace({"promo": {0: None}})
    assert "If it means no, write 0" in run("predict", table, f"{DRIVEN} --ahead 1d").stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--drivers sold", "is y itself"),
        ("--drivers cost", "'price'"),
        ("--drivers sky", "a column of its own"),
        ("--drivers price --suggest 1", "does not take --drivers"),
        ("--drivers price --model curve@2", "does not support `drivers`"),
        ("--holidays Atlantis", "Atlantis"),
        ("--aggregate sum --output o.geojson", "one row"),
    ],
)
def test_flags_that_cannot_work_say_why(run, flags, words):
    with pytest.raises(CnpError, match=words):
        run("predict", shop(20).assign(sky="clear"), f"--x day --y sold {flags}")


def test_a_driver_that_never_changes_draws_a_warning(run):
    said = run("predict", shop().assign(promo=1), f"{DRIVEN} --ahead 1d").stderr
    assert "'promo' is 1 in every row" in said and "'price' is" not in said


def test_missing_applies_to_drivers_as_its_help_says(run):
    coded, empty = shop(), shop()
    coded.loc[80, "price"], empty.loc[80, "price"] = -999, None
    flags = f"{DRIVEN} --ahead 3d --missing=-999"
    assert run("predict", coded, flags).rows == run("predict", empty, flags).rows
    assert "of a driver" in Columns.__annotations__["missing"].__metadata__[0].help


def test_a_code_for_missing_among_the_drivers_of_targets_draws_a_warning(run):
    east, north, river = np.random.default_rng(0).random((3, 30))
    table = pandas.DataFrame({"east": east, "north": north, "river": river, "lead": 2 - river})
    table[["east", "north"]].assign(river=np.where(east < 0.2, -9999, river)).to_csv(
        "grid.csv", index=False
    )
    flags = "--x east north --y lead --drivers river --targets grid.csv --aggregate mean"
    assert "in grid.csv: -9999 stands" in run("predict", table, flags).stderr
    cured = run("predict", table, f"{flags} --missing=-9999")
    assert "-9999" not in cured.stderr
    assert float(cured.rows[0]["mean"]) == pytest.approx(table["lead"].mean(), abs=0.2)
