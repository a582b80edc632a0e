"""cnp predict and cnp check."""

import csv
import io

import numpy as np
import pandas
import pytest
from PIL import Image
from typer.testing import CliRunner

from cnpserve import Client, CnpError, Session
from cnpserve.analysis import baselines
from cnpserve.analysis.checking import Trial
from cnpserve.cli import app
from support import cnp, points_for


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def run(tmp_path):
    def run(command, table, *flags):
        pandas.DataFrame(table).to_csv(path := tmp_path / "table.csv", index=False)
        result = CliRunner().invoke(
            app, [command, str(path), *map(str, flags)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result

    return run


def test_standard_input_gives_the_answer_of_a_session():
    (x, y), session = points_for("curve", 30), Session()
    session.observe(x, y)
    table = pandas.DataFrame({"depth": x, "salt": y}).to_csv(index=False)
    result = cnp("predict", "-", "--at", 2, -0.5, "--at", 7, stdin=table)
    assert result.stderr.startswith("read 30 points")
    assert result.stdout.startswith("depth,mean,variance,lower,upper\n2,")
    found = [float(row["upper"]) for row in rows_of(result.stdout)]
    np.testing.assert_allclose(found, session.predict([2, -0.5, 7], interval=0.9).upper, 1e-6)


def test_an_error_is_one_line_and_a_failing_status():
    result = cnp("predict", "absent.csv")
    assert (result.returncode, result.stderr) == (
        1,
        "error: absent.csv cannot be read: No such file or directory.\n",
    )


def test_gaps_and_forecasts_follow_the_calendar(run):
    months = pandas.date_range("2020-01-31", periods=36, freq="ME")
    table = pandas.DataFrame({"month": months, "sales": np.arange(36.0) ** 2}).drop([13, 14])
    table.loc[20, "sales"] = None
    found = rows_of(run("predict", table, "--fill-gaps", "--ahead", "2mo").stdout)
    assert [row["month"] for row in found] == [
        "2021-02-28",
        "2021-03-31",
        "2021-09-30",
        "2023-01-31",
        "2023-02-28",
    ]
    np.testing.assert_allclose(
        [float(row["mean"]) for row in found], [169, 196, 400, 1296, 1369], 0.03
    )


def test_a_gap_in_a_long_file_keeps_its_fine_detail(run):
    x = np.setdiff1d(np.arange(40_000), [9000, 9001, 31_000])
    found = rows_of(run("predict", {"x": x, "y": np.sin(x / 2)}, "--fill-gaps").stdout)
    np.testing.assert_allclose(
        [float(row["mean"]) for row in found], np.sin([4500, 4500.5, 15_500]), atol=0.05
    )


def test_a_map_is_written_and_drawn_and_names_stay_text(run, tmp_path):
    x, y = map(np.array, points_for("field", 40))
    table = {"=east": x[:, 0], "$north_{$": x[:, 1], "z": y}
    run(
        "predict",
        table,
        "--model",
        "field",
        "--grid",
        6,
        "--output",
        tmp_path / "o.csv",
        "--plot",
        tmp_path / "o.png",
    )
    found = rows_of((tmp_path / "o.csv").read_text())
    assert len(found) == 36 and list(found[0])[:3] == ["'=east", "$north_{$", "mean"]
    assert len(Image.open(tmp_path / "o.png").getcolors(10**6)) > 60


def test_a_file_is_loaded_into_a_service(run, sqlite_service):
    table = dict(zip("xy", points_for("curve", 50), strict=True))
    remote = run(
        "predict",
        table,
        "--url",
        sqlite_service.url,
        "--session",
        "loaded",
        "--window",
        20,
        "--at",
        3,
    )
    assert remote.stdout == run("predict", table, "--window", 20, "--at", 3).stdout
    info = Client(sqlite_service.url).open("loaded").info()
    assert (info.count, info.window) == (50, 20)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--ahead", "3d"], "x is no time"),
        (["--ahead", "1e12"], "limit"),
        (["--at", "1", "--grid", "3"], "only one"),
        (["--transform", "log"], "line 2"),
        (["--y", "z"], "'x', 'y'"),
        (["--model", "digits"], "takes 2 --x"),
        (["--session", "a"], "--url"),
    ],
)
def test_flags_that_cannot_work_say_why(run, flags, words):
    with pytest.raises(CnpError, match=words):
        run("predict", {"x": [1, 2, 3], "y": [0, 4, 1]}, *flags)


def test_check_says_when_the_model_wins_and_when_it_loses(run):
    rng, x = np.random.default_rng(0), np.arange(300)
    noisy = run("check", {"x": x, "y": np.sin(x * np.pi / 6) + rng.normal(0, 0.3, 300)}).stdout
    assert "Gaps: curve beats" in noisy and "Forecasts: curve beats" in noisy
    exact = run(
        "check", {"x": x, "y": np.tile(rng.normal(size=30) + 3 * np.sin(x[:30] * np.pi / 15), 10)}
    ).stdout
    assert "Forecasts: curve loses to seasonal naive" in exact
    assert "too narrow" in Trial("Gaps", 50, 1.0, 0.6, {"interpolation": 1.0}).verdict("curve")


def test_check_takes_a_field(run):
    x, y = map(np.array, points_for("field", 120))
    report = run("check", {"a": x[:, 0], "b": x[:, 1], "z": y}, "--x", "a", "--x", "b").stdout
    assert "Single sites: field beats" in report and "inverse distance" in report


def test_the_plain_methods_do_what_their_names_say():
    x = np.arange(70.0)[:, None]
    y, at = x[:, 0] % 7, np.array([[2.5], [73.0]])
    assert baselines.period_of(x, y) == 7
    assert baselines.interpolation(x, y, at).tolist() == [2.5, 6]
    assert baselines.last_value(x, y, at).tolist() == [2, 6]
    assert baselines.seasonal_naive(x, y, at).tolist() == [2.5, 3]
