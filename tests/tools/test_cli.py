"""cnp predict and cnp check."""

import io
import os
import subprocess
import sys

import numpy as np
import pandas
import pytest
from PIL import Image

from cnpserve import Client, CnpError, Session
from cnpserve.analysis import baselines
from cnpserve.analysis.checking import Trial
from cnpserve.cli.lists import one_value_each
from cnpserve.cli.loading import session_id
from support import cnp, points_for


def column(result, name):
    return np.array([float(row[name]) for row in result.rows])


def places(result):
    return [next(iter(row.values())) for row in result.rows]


def series(x):
    return {"t": x, "y": 5 + np.sin(np.arange(len(x)))}


def fleet(names=("hall", "=cellar", "attic 2")):
    rng, times = np.random.default_rng(0), pandas.date_range("2025-01-01", periods=30, freq="h")
    parts = [
        pandas.DataFrame({"room": name, "t": times, "heat": rng.normal(10 * n, 0.1, 30)})
        for n, name in enumerate(names, 1)
    ]
    return pandas.concat(parts, ignore_index=True).assign(damp=lambda table: 100 - table["heat"])


def test_standard_input_gives_the_answer_of_a_session():
    (x, y), session = points_for("curve", 30), Session(y_max=0.9)
    session.observe(x, y)
    table = pandas.DataFrame({"depth": x, "salt": y}).to_csv(index=False)
    flags = "--at 2 -0.5 --at 7 --quantiles 0.9 0.1 --above 0.5 --y-max 0.9"
    result = cnp("predict", "-", *flags.split(), stdin=table)
    assert result.stderr.startswith("read 30 points")
    assert result.stdout.startswith("depth,mean,variance,lower,upper,q0.1,q0.9,above\n2,")
    expected = session.predict([2, -0.5, 7], interval=0.9, quantiles=[0.1, 0.9], above=0.5)
    np.testing.assert_allclose(
        pandas.read_csv(io.StringIO(result.stdout)), expected.to_frame(), 1e-6
    )


def test_an_error_is_one_line_and_a_failing_status():
    result = cnp("predict", "absent.csv")
    assert (result.returncode, result.stderr) == (
        1,
        "error: absent.csv cannot be read: No such file or directory.\n",
    )


def test_redirected_output_is_utf8_whatever_the_code_page():
    result = subprocess.run(
        [sys.executable, "-m", "cnpserve", "predict", "-", "--at", "2"],
        input="時刻,温度\n1,2\n2,3\n3,5\n".encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert result.stdout.decode().startswith("時刻,mean")


def test_a_file_after_a_flag_is_not_taken_for_another_of_its_values():
    assert one_value_each(["--y", "a", "f.csv"]) == ["--y", "a", "f.csv"]
    assert one_value_each(["f.csv", "--y", "a", "b"]) == ["f.csv", "--y", "a", "--y", "b"]


@pytest.mark.parametrize(
    ("frequency", "ahead", "zone"),
    [
        ("ME", "3mo", None),
        ("BME", "3mo", None),
        ("BMS", "3mo", None),
        ("WOM-3FRI", "3mo", None),
        (pandas.offsets.LastWeekOfMonth(weekday=3), "3mo", None),
        ("QS", "9mo", None),
        ("BQE", "9mo", None),
        ("YS-APR", "3y", None),
        ("SMS", "46d", None),
        (pandas.DateOffset(months=1), "3mo", None),
        ("4W", "12w", None),
        ("B", "5d", None),
        ("bh", "3h", None),
        ("MS", "3mo", "Europe/Berlin"),
        ("D", "3d", "Europe/Berlin"),
        ("h", "3h", "America/New_York"),
    ],
)
def test_gaps_and_forecasts_follow_the_files_calendar(run, frequency, ahead, zone):
    times = pandas.date_range("2021-03-10", periods=47, freq=frequency, tz=zone)
    if frequency == "B":
        times = pandas.date_range("2021-03-10", periods=44, freq="B")
    asked = times[[13, 14, -3, -2, -1]]
    result = run("predict", series(times.difference(asked)), f"--fill-gaps --ahead {ahead}")
    found = list(map(pandas.Timestamp, places(result)))
    assert [time.isoformat() for time in found] == [time.isoformat() for time in asked]


@pytest.mark.parametrize(
    ("frequency", "count", "kept", "ahead"),
    [
        ("D", 70, lambda times: times.day_of_week.isin([0, 2, 4]), "1w"),
        ("h", 240, lambda times: times.hour.isin([7, 14, 21]), "1d"),
        ("MS", 72, lambda times: times.month.isin([5, 6, 7]), "1y"),
    ],
)
def test_a_timetable_or_a_season_is_kept_to(run, frequency, count, kept, ahead):
    times = pandas.date_range("2024-01-01", periods=count, freq=frequency)
    asked = (times := times[kept(times)])[[7, -3, -2, -1]]
    result = run("predict", series(times.difference(asked)), f"--fill-gaps --ahead {ahead}")
    assert list(map(pandas.Timestamp, places(result))) == list(asked)


def test_rows_without_a_y_are_gaps_too(run):
    table = pandas.DataFrame({"x": np.arange(30), "y": np.arange(30.0) ** 2}).drop(13)
    table.loc[20, "y"] = None
    np.testing.assert_allclose(
        column(run("predict", table, "--fill-gaps"), "mean"), [169, 400], 0.05
    )


def test_a_step_of_ones_own_fills_closed_days_too(run):
    table = series(pandas.bdate_range("2025-01-06", periods=20))
    assert "Saturday or Sunday" in run("predict", table, "--fill-gaps").stderr
    assert len(run("predict", table, "--fill-gaps --step 1d").rows) == 6


def test_rows_that_are_lost_at_random_are_not_taken_for_closed_hours(run):
    times = pandas.date_range("2025-01-01", periods=96, freq="h")
    lost = np.random.default_rng(0).random(96) < 0.4
    lost[[0, -1]] = False
    assert len(run("predict", series(times[~lost]), "--fill-gaps").rows) == lost.sum()


def test_a_change_of_rate_is_no_gap_and_a_slow_clock_is_rounded(run):
    seconds = np.r_[np.delete(np.arange(40), 20) * 3600, 39 * 3600 + np.arange(1, 60) * 60.008]
    result = run(
        "predict", series(pandas.to_datetime(seconds, unit="s")), "--fill-gaps --ahead 1min"
    )
    assert places(result) == ["1970-01-01T20:00:00", "1970-01-02T16:00:00.472000"]
    assert "two steps, 1h and 1min" in result.stderr


@pytest.mark.parametrize(
    ("x", "flags", "expected"),
    [
        (np.arange(1990, 2020), "--ahead 2y", ["2020", "2021"]),
        (np.arange(1990, 2020), "--ahead 2", ["2020", "2021"]),
        (1_700_000_000 + 3600 * np.arange(30), "--ahead 1h", ["1700108000"]),
        (1_700_000_000_000 + 3_600_000 * np.arange(30), "--ahead 1h", ["1700108000000"]),
        (1_700_000_000 + 3600 * np.arange(30), "--at 2023-11-15", ["1700006400"]),
        (
            pandas.date_range("2025-01-01", periods=9),
            "--at 2030 20250203",
            ["2030-01-01", "2025-02-03"],
        ),
        (np.arange(30) / 10, "--ahead 0.2", ["3", "3.1"]),
        (
            pandas.date_range("2025-03-29", periods=26, freq="h"),
            "--ahead 1h --timezone Europe/Rome",
            ["2025-03-30T03:00:00+02:00"],
        ),
    ],
)
def test_flags_and_answers_speak_of_x_as_the_file_does(run, x, flags, expected):
    assert places(run("predict", series(x), flags)) == expected


@pytest.mark.parametrize("repeats", [1, 3])
def test_a_gap_in_a_long_file_keeps_its_fine_detail(run, repeats):
    x = np.setdiff1d(np.arange(14_000), [3000, 3001, 13_900]).repeat(repeats)
    found = column(run("predict", {"x": x, "y": np.sin(x / 2)}, "--fill-gaps"), "mean")
    np.testing.assert_allclose(found, np.sin([1500, 1500.5, 6950]), atol=0.05)


def test_a_forecast_from_a_long_file_is_that_of_a_session_on_the_named_clock(run):
    times = pandas.date_range("2025-01-01", "2025-04-01", freq="h", tz="Europe/Rome")
    y = np.sin(times.hour * np.pi / 12) + np.random.default_rng(0).normal(0, 0.05, len(times))
    session = Session(timezone="Europe/Rome", periods=["12h"])
    session.observe(times, y)
    result = run("predict", {"t": times, "y": y}, "--ahead 6h --timezone Europe/Rome --periods 12h")
    np.testing.assert_allclose(column(result, "mean"), session.predict(ahead="6h").mean, 1e-6)


def test_a_stock_that_would_turn_negative_draws_a_note_and_a_floor_stops_it(run):
    table = {"day": range(30), "stock": 600 - 20 * np.arange(30)}
    assert "never negative" in run("predict", table, "--ahead 5").stderr
    assert column(run("predict", table, "--ahead 5 --y-min 0"), "lower").min() == 0


def test_each_group_and_each_y_has_its_own_answer(run):
    table = fleet()
    table.loc[table["room"] == "hall", "damp"] = None
    result = run("predict", table, "--by room --y heat damp --ahead 1h --plot o.png")
    assert places(result) == ["hall", "'=cellar", "attic 2"]
    np.testing.assert_allclose(column(result, "mean_heat"), [10, 20, 30], atol=0.3)
    assert result.rows[0]["mean_damp"] == "" and abs(float(result.rows[2]["mean_damp"]) - 70) < 0.3
    alone = run("predict", table, "--where room=hall --y heat --ahead 1h")
    assert alone.rows[0]["upper"] == result.rows[0]["upper_heat"]


def test_a_group_too_short_to_forecast_is_named_and_the_others_are_answered(run):
    result = run("predict", fleet()[:61], "--by room --y heat --ahead 1h")
    assert len(result.rows) == 2 and "Give --step. (room=attic 2)" in result.stderr


def test_targets_come_from_a_table_in_the_files_own_clock(run, tmp_path):
    (tmp_path / "when.csv").write_text("t\n2025-01-01 12:00\n2025-01-02 18:30\n")
    times = pandas.date_range("2025-01-01T00:00+02:00", periods=30, freq="h")
    result = run("predict", series(times), "--targets when.csv")
    assert places(result) == ["2025-01-01T12:00:00+02:00", "2025-01-02T18:30:00+02:00"]


def test_a_map_is_written_and_drawn_and_names_stay_text(run):
    x, y = map(np.array, points_for("field", 40))
    table = {"=east": x[:, 0], "$north_{$": x[:, 1], "z": y}
    run("predict", table, "--model field --grid 6 --output o.csv --plot o.png")
    found = pandas.read_csv("o.csv")
    assert len(found) == 36 and list(found)[:3] == ["'=east", "$north_{$", "mean"]
    assert len(Image.open("o.png").getcolors(10**6)) > 60


def experiment(count=40):
    x = np.random.default_rng(0).random((count, 3))
    return pandas.DataFrame(x, columns=list("abc")).assign(z=-((x - 0.6) ** 2).sum(1))


def test_three_inputs_are_a_surface_that_passes_through_exact_data(run):
    table = experiment()
    table[:5].to_csv("known.csv", index=False)
    found = column(run("predict", table, "--x a b c --noise 0 --targets known.csv"), "mean")
    np.testing.assert_allclose(found, table["z"][:5], atol=0.002)
    flags = "--x a b c --noise 0 --suggest 1 --goal maximize --bounds 0,1 0,1 0.7,0.9 --plot o.png"
    (best,) = run("predict", table, flags).rows
    assert abs(float(best["a"]) - 0.6) < 0.2 and 0.7 <= float(best["c"]) <= 0.9


def test_stated_noise_is_the_same_in_a_service_and_latent_leaves_it_out(run, sqlite_service):
    table = experiment(60).assign(sd=[0.01, 0.3] * 30)
    table["z"] += np.random.default_rng(1).normal(0, table["sd"])
    flags = "--x a b c --y z --noise sd --at 0.5,0.5,0.5"
    latent = run("predict", table, f"{flags} --latent")
    assert column(latent, "variance") < column(run("predict", table, flags), "variance") / 2
    remote = run("predict", table, f"{flags} --latent --url {sqlite_service.url} --session noisy")
    assert remote.stdout == latent.stdout


def test_a_file_is_loaded_into_a_service(run, sqlite_service):
    table, flags = dict(zip("xy", points_for("curve", 50), strict=True)), "--window 20 --at 3"
    flags += " --quantiles 0.2,0.7 --above 0.5 --y-min 0"
    remote = run("predict", table, f"--url {sqlite_service.url} --session loaded {flags}")
    assert remote.stdout == run("predict", table, flags).stdout
    info = Client(sqlite_service.url).open("loaded").info()
    assert (info.count, info.window) == (50, 20)


def test_a_corrected_file_replaces_what_was_loaded(run, sqlite_service):
    flags, x = f"--url {sqlite_service.url} --session corrected", np.arange(30)
    run("predict", {"x": x, "y": x / 2}, flags)
    assert "`replace`" in run("predict", {"x": x, "y": x + 0.5}, flags).stderr
    run("predict", {"x": x, "y": x + 0.5}, f"{flags} --replace")
    assert (Client(sqlite_service.url).open("corrected").context().y == x + 0.5).all()


def test_a_long_table_is_loaded_as_a_tagged_session_for_each_series(run, sqlite_service):
    flags = f"--by room --y heat damp --url {sqlite_service.url} --session b1 --tag site=north"
    with pytest.raises(CnpError, match="needs a unit"):
        run("predict", fleet(), f"{flags} --ahead 3")
    assert "180 points to 6 sessions" in run("predict", fleet(), flags).stderr
    info = Client(sqlite_service.url).open("b1.hall.damp").info()
    assert (info.count, info.tags) == (30, {"room": "hall", "y": "damp", "site": "north"})


def test_labels_that_no_id_can_hold_still_get_ids_of_their_own():
    groups = [
        ("a b", "c"),
        ("a/b", "c"),
        ("a.b", "c"),
        ("a", "b.c"),
        ("東", "c"),
        ("西", "c"),
        ("a" * 200, "c"),
    ]
    ids = [session_id(None, dict(zip("uv", labels, strict=True))) for labels in groups]
    assert len(set(ids)) == len(ids) and all(
        i.isascii() and i[0].isalnum() and len(i) <= 128 for i in ids
    )


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--ahead 3d", "x is no time"),
        ("--ahead 1e12", "limit"),
        ("--at 1 --grid 3", "only one"),
        ("--transform log", "line 2"),
        ("--y-max 3", "line 3"),
        ("--y z", "'x', 'y'"),
        ("--model digits", "takes 2 --x"),
        ("--session a", "--url"),
        ("--quantiles 90", "between 0 and 1"),
        ("--output o.xlsx", r"\.xlsx is not among"),
        ("--output o.tif", "two --x"),
        ("--plot nowhere/o.png", "no folder"),
        ("--output table.csv", "being read"),
        ("--noise 0.1", "does not support `noise`"),
        ("--timezone Mars", "IANA"),
        ("--bounds 3,1", "in that order"),
    ],
)
def test_flags_that_cannot_work_say_why(run, flags, words):
    with pytest.raises(CnpError, match=words):
        run("predict", {"x": [1, 2, 3], "y": [0, 4, 1]}, flags)


def test_check_counts_its_verdicts_over_the_groups(run):
    report = run("check", fleet(["a", "b"]), "--by room --y heat").stdout
    assert report.count("| Forecasts") == 2 and "of 2 series" in report
    assert "narrow on 0" not in report and "bias on 0" not in report


def test_check_says_when_the_model_wins_and_when_it_loses(run):
    rng, x = np.random.default_rng(0), np.arange(300)
    noisy = run("check", {"x": x, "y": np.sin(x * np.pi / 6) + rng.normal(0, 0.3, 300)}).stdout
    assert "Gaps: curve beats" in noisy and "Forecasts: curve beats" in noisy
    exact = run(
        "check", {"x": x, "y": np.tile(rng.normal(size=30) + 3 * np.sin(x[:30] * np.pi / 15), 10)}
    ).stdout
    assert "Forecasts: curve loses to seasonal naive" in exact
    assert "too narrow" in Trial("Gaps", 50, 1.0, 0.6, {"interpolation": 1.0}).verdict("curve")


def test_check_claims_no_win_for_predicting_zero(run):
    y = 3 * (np.random.default_rng(0).random(200) < 0.25)
    report = run("check", {"x": range(200), "y": y}, "--horizon 30").stdout
    assert "curve's median" in report and "beats" not in report
    assert all("overall median" in line for line in report.split("Verdict\n")[1].splitlines())


@pytest.mark.parametrize(
    ("bias", "level", "words"),
    [(-3.4, 10, "34% too low"), (0.9, None, "0.9 too high"), (0.4, 10, ""), (0.5, None, "")],
)
def test_a_verdict_names_only_a_large_bias(bias, level, words):
    verdict = Trial("Gaps", 50, 1.0, 0.9, {"interpolation": 1.0}, bias, level).verdict("curve")
    assert verdict.partition("Its mean was ")[2].removesuffix(" on average.") == words


def test_a_wild_reading_is_marked_and_does_not_set_a_plots_axis(run, monkeypatch):
    figures = []
    monkeypatch.setattr("cnpserve.analysis.plots.save", lambda figure, _: figures.append(figure))
    x = np.arange(200)
    wave, spares = 50 + 10 * np.sin(x / 3), 1.0 * (x == 150)
    for y in (np.where(x == 150, 420, wave), spares):
        run("predict", {"x": x, "y": y}, "--ahead 10 --plot p.png")
    wild, rare = (figure.axes[0] for figure in figures)
    assert 60 < wild.get_ylim()[1] < 80 and rare.get_ylim()[1] > 1
    assert wild.get_legend_handles_labels()[1] == ["off the scale, to 420"]


def test_check_takes_a_field(run):
    x, y = map(np.array, points_for("field", 120))
    report = run("check", {"a": x[:, 0], "b": x[:, 1], "z": y}, "--x a --x b").stdout
    assert "Single sites: field beats" in report and "inverse distance" in report


def test_the_plain_methods_do_what_their_names_say():
    x = np.arange(70.0)[:, None]
    y, at = x[:, 0] % 7, np.array([[2.5], [73.0]])
    assert baselines.period_of(x, y) == 7
    assert baselines.interpolation(x, y, at).tolist() == [2.5, 6]
    assert baselines.last_value(x, y, at).tolist() == [2, 6]
    assert baselines.seasonal_naive(x, y, at).tolist() == [2.5, 3]


def test_a_plot_breaks_at_closed_hours_and_has_one_size_of_dot(run, monkeypatch):
    figures = []
    monkeypatch.setattr("cnpserve.analysis.plots.save", lambda figure, _: figures.append(figure))
    times = pandas.date_range("2025-01-06", periods=24 * 40, freq="h")
    times = times[(times.hour >= 9) & (times.hour < 17)]
    table = {"t": [*times, *times[-80:]], "y": np.arange(400) % 8, "shop": [*"a" * 320, *"b" * 80]}
    run("predict", table, "--x t --y y --by shop --ahead 4d --plot p.png")
    for dots, *lines in (axes.lines for axes in figures[0].axes):
        assert dots.get_markersize() == 1.5
        assert [len(line.get_xdata()) for line in lines] == [8] * 4
