"""cnp scan"""

import io

import numpy as np
import pandas
import pytest
from typer.testing import CliRunner

from benchmarks.sensors import hourly
from cnpserve.cli import app
from cnpserve.errors import InvalidError


def scan(*arguments):
    return CliRunner().invoke(app, ["scan", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def table(tmp_path):
    """Three sensors in shuffled rows: one shifts, one stops early, and one is well."""
    parts = []
    for seed, sensor in enumerate(["=shifts", "stops", "well"]):
        x, y = hourly(200 if sensor == "stops" else 260, np.random.default_rng(seed))
        y[150:170] += 12 * (sensor == "=shifts")
        times = pandas.to_datetime(x, unit="s")
        parts.append(pandas.DataFrame({"time": times, "sensor": sensor, "celsius": y}))
    pandas.concat(parts).sample(frac=1, random_state=0).to_csv(tmp_path / "long.csv", index=False)
    return tmp_path / "long.csv"


def test_each_alarm_is_a_row_and_a_sensor_that_stops_early_is_silent(table, tmp_path):
    result = scan(table, "--by", "sensor", "--plot", tmp_path / "alarms.svg")
    rows = pandas.read_csv(io.StringIO(result.stdout), parse_dates=["from", "to"])
    assert list(rows) == ["sensor", "from", "to", "state", "score"] and (rows["score"] > 1).all()
    hours = (rows[["from", "to"]] - pandas.Timestamp("2024-01-01")) / pandas.Timedelta("1h")
    found = sorted(zip(rows["sensor"], rows["state"], hours["from"], hours["to"], strict=True))
    assert found == [("'=shifts", "shift", 150, 169), ("stops", "silent", 204, 259)]
    assert "in 2 of 3 series" in result.stderr
    assert "sensor=stops" in (tmp_path / "alarms.svg").read_text()


def test_a_scan_that_could_mislead_says_so(table, tmp_path):
    assert "--by" in scan(table, "--x", "time", "--y", "celsius").stderr
    (tmp_path / "short.csv").write_text("x,y\n1,1\n2,5\n3,900\n")
    result = scan(tmp_path / "short.csv")
    assert result.stdout == "from,to,state,score\n" and "too few" in result.stderr
    with pytest.raises(InvalidError, match="--window"):
        scan(table, "--by", "sensor", "--window", "3d")


def test_a_wrong_clock_silences_nobody_and_a_wild_value_is_an_alarm_not_advice(table):
    with table.open("a") as file:
        file.write("2024-12-01 00:00:00,well,20\n2024-01-05 00:30:00,well,-9999\n")
    result = scan(table, "--by", "sensor")
    rows = pandas.read_csv(io.StringIO(result.stdout))
    assert sorted(rows["state"]) == ["shift", "silent", "spike"] and rows["to"].max() < "2024-02"
    assert "--missing" not in result.stderr


def test_a_scan_passes_over_holidays(table):
    result = scan(table, "--by", "sensor", "--holidays", "2024-01-07,2024-01-08")
    assert pandas.read_csv(io.StringIO(result.stdout))["state"].tolist() == ["silent"]
