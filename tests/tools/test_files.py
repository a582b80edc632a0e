"""Files as instruments, offices and databases write them. Those in `files/` are made up."""

import gzip
import io
import json
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas
import pytest
from test_tables import CLEAN, DAYS, LEVELS, assert_clean, codes, read, saved, workbook, written
from typer.testing import CliRunner

from cnpserve import CnpError, InvalidError, TooLargeError
from cnpserve.cli import app
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.points import read as read_table
from cnpserve.parsing.sheets import Source

FRAME = pandas.DataFrame({"date": DAYS, "level": LEVELS})


def file(name):
    return (Path(__file__).parent / "files" / name).read_bytes()


def table(x, y, header="x,y"):
    return f"{header}\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True))


def test_unlike_tables_in_one_file_are_a_question_whose_choices_pick_one():
    with pytest.raises(InvalidError, match="2 tables") as question:
        read(content := file("stacked-blocks.csv"))
    first, second = (read(content, where=[c["where"]]) for c in question.value.choices[:2])
    assert (len(first.x), first.y[15, 0], len(second.x), second.y[0, 0]) == (30, 0.55, 30, 954)
    assert len(read(content, pool=True).x) == 60
    with pytest.raises(InvalidError, match="from 1 to 2"):
        read(content, where=["table=3"])


def test_a_filter_hides_no_second_table():
    def block(level):
        return "site,x,y\n" + "".join(f"{s},{n},{level + n}\n" for n in range(20) for s in "ab")

    with pytest.raises(InvalidError, match="2 tables"):
        read(block(0) + block(900), where=["site=a"])


def test_pages_of_one_table_are_one_series_and_other_tables_that_look_alike_draw_a_warning():
    x = np.arange(60)
    y = np.sin(x / 5)
    first = table(x[:30], y[:30])
    assert codes(read(first + table(x[28:], y[28:]))) == []
    assert codes(read(first + table(x[:30] + 0.5, y[:30]))) == ["several_series"]
    swapped = first + table(x[30:], y[30:], "y,x")
    assert codes(read(swapped)) == ["several_series"]
    assert read(swapped, ["x"], where=["table=2"]).y[0, 0] == 30


@pytest.mark.parametrize("flag", [{"decimal": ","}, {"thousands": "."}])
def test_a_cell_that_holds_a_number_is_never_parsed_as_text(flag):
    assert read(file("one-text-cell.xlsx"), **flag).y[:4, 0].tolist() == [1.111, 1.113, 1.115, 1.5]
    for content in (
        saved(workbook(Data=[["x", "y"], [1, 1.111], [2, "1.234,5"]])),
        '[{"x": 1, "y": 1.111}, {"x": 2, "y": "1.234,5"}]',
    ):
        assert read(content, **flag).y[:, 0].tolist() == [1.111, 1234.5]
        with pytest.raises(InvalidError, match="--decimal"):
            read(content)


def test_a_hidden_sheet_is_read_only_by_name():
    assert read(file("hidden-first.xlsx")).y[0, 0] == 120
    assert read(file("hidden-first.xlsx"), sheet="old").y[0, 0] == 20


def test_day_numbers_count_from_the_workbooks_own_epoch():
    assert written(read(file("epoch-1904.xlsx"), date_format="excel"))[0] == "2024-01-01"


def test_a_merged_cell_holds_for_each_of_its_rows():
    times = written(read(file("merged-dates.xlsx"), ["date+time"], ["y"]))
    assert (len(times), times[25]) == (120, "2024-01-02T01:00:00")
    book = workbook(Data=[["site", "x", "y"], *(["ab"[n // 4], n % 4, n] for n in range(8))])
    book["Data"].merge_cells("A2:A5")
    book["Data"].merge_cells("A6:A8")
    assert [len(points.x) for points in read(saved(book), by=["site"]).series()] == [4, 4]


def test_a_date_that_is_written_once_a_day_holds_for_the_rows_below():
    rows = [f"{'' if n % 6 else f'2024-01-0{1 + n // 6}'},{n % 6}:00,{n}" for n in range(12)]
    times = written(read("\n".join(["date,time,y", *rows, ",,66"]), ["date+time"], ["y"]))
    assert (len(times), times[7]) == (12, "2024-01-02T01:00:00")


def test_elapsed_times_are_seconds():
    assert read(file("durations.xlsx")).x[:, 0].tolist() == list(range(0, 60 * 3600, 3600))
    short = workbook(Data=[["t", "y"], *([timedelta(seconds=90.5 * n), n] for n in range(3))])
    assert read(saved(short)).x[:, 0].tolist() == [0, 90.5, 181]
    assert read("t,y\n23:00:00,1\n25:00:00,2").x[:, 0].tolist() == [82_800, 90_000]


def test_rows_of_totals_are_no_points_but_a_series_called_total_is():
    reading = read(file("survey-total-row.csv"), ["east", "north"], ["lead"])
    assert len(reading.x) == 25 and "line 27" in reading.notes[0]
    rows = "name,x,y\n" + "".join(f"s{n},{n},{n % 7}\n" for n in range(3000))
    assert len(read(rows + "Mean,1500,3\nSD,866,2\n\nSource: us").x) == 3000
    assert len(read(rows + "Total,1,3\nTotal,2,2\n", pool=True).x) == 3002
    long = "region,x,y\n" + "".join(f"{r},{n},{n}\n" for n in range(3) for r in ("N", "Total"))
    assert [len(points.x) for points in read(long, by=["region"]).series()] == [3, 3]


def test_a_row_without_a_y_may_have_a_time_that_never_was():
    assert len(read(file("skipped-hour-empty.csv"), timezone="Europe/Berlin").points().x) == 95
    assert_clean(read(CLEAN + "2024-02-30,\n2024-02-31,NA\n"))


def test_footnote_marks_are_no_units():
    for reading, count, total in (
        (read(file("flag-letters.tsv"), y=["AA"]), 12, 620_460),
        (read(file("prose-header.txt"), ["yyyy+mm"], ["sun"]), 36, 4680),
        (read("year,y\n2020,1 [a]\n2021,2†\n2022*,3 bep\n2023,:"), 3, 6),
    ):
        y = reading.points().y
        assert (len(y), y.sum().round(6), codes(reading)) == (count, total, ["qualified_values"])
    with pytest.raises(InvalidError, match="one unit"):
        read("x,y\n1,900\n2,1.2b\n3,950")


def test_the_words_of_a_preamble_are_no_columns():
    with pytest.raises(InvalidError, match="'yyyy', 'mm', 'tmax', 'rain', 'sun'"):
        read(file("prose-header.txt"))


def test_a_date_is_joined_to_the_start_of_its_span():
    content = file("start-end-times.csv").decode()
    reordered = pandas.read_csv(io.StringIO(content)).iloc[:, [0, 2, 1, 3]].to_csv(index=False)
    for each in (content, reordered):
        assert written(read(each, y=["usage"]))[:2] == [
            "2025-04-01T00:00:00",
            "2025-04-01T01:00:00",
        ]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(FRAME.to_parquet(), id="parquet"),
        pytest.param(FRAME.set_index("date").to_parquet(), id="parquet with an index"),
        pytest.param(FRAME.to_json(orient="records", date_format="iso", indent=1), id="json"),
        pytest.param(FRAME.to_json(orient="records", date_format="iso", lines=True), id="lines"),
        pytest.param(FRAME.to_json(date_format="iso"), id="json by columns"),
        pytest.param(gzip.compress(CLEAN.replace(",", ";").encode()), id="gzip"),
        pytest.param("".join(f'"{line}"\n' for line in CLEAN.split()), id="quoted lines"),
    ],
)
def test_another_format_gives_the_same_points(content):
    assert_clean(reading := read(content))
    assert reading.y_names == ["level"]


@pytest.mark.parametrize(("name", "last"), [("records.json", 15), ("quoted-lines.csv", 65.5)])
def test_records_and_quoted_lines_lose_no_point(name, last):
    reading = read(file(name))
    assert (len(reading.x), written(reading)[-1], reading.y[-1, 0]) == (20, "2025-01-20", last)


def test_text_in_records_is_no_more_guessed_at_than_in_a_csv():
    with pytest.raises(InvalidError, match="--day-first"):
        read(json.dumps([{"date": f"0{n}/02/2024", "y": n} for n in (1, 3)]))


@pytest.mark.parametrize("content", [b'[{"x": 1,', FRAME.to_parquet()[:99], b"\x1f\x8b\x08 cut"])
def test_a_damaged_file_is_refused(content):
    with pytest.raises(InvalidError, match=r"not a table in|cannot be unpacked"):
        read(content)


def test_a_file_that_unpacks_past_the_limit_is_refused():
    zeros = pandas.DataFrame(np.zeros((50_000, 2)), columns=["x", "y"])
    for content in (zeros.to_parquet(), gzip.compress(zeros.to_csv().encode())):
        with pytest.raises(TooLargeError, match="unpacks"):
            read_table(Source("file", content, len(content)), Selection(), Dialect())


def test_the_limit_on_lines_holds_inside_gzip():
    source = Source("file", gzip.compress(b"1,2\n" * 101), most_lines=100)
    with pytest.raises(TooLargeError, match="100 lines"):
        read_table(source, Selection(), Dialect())


def test_labels_that_look_the_same_are_one_group_spelled_as_it_first_is():
    names = ["Café\u00a0A", "Café A", "Cafe\u0301  A\u200b", "Café B"]
    content = "site,x,y\n" + "".join(f"{names[n % 4]},{n},{n}\n" for n in range(12))
    found = {points.labels["site"]: len(points.x) for points in read(content, by=["site"]).series()}
    assert found == {"Café\u00a0A": 9, "Café B": 3}
    assert len(read(content, where=["site=Café A"]).x) == 9


def test_any_name_but_a_binary_formats_is_written_as_csv(run):
    days = {"date": [datetime(2024, 1, day) for day in range(1, 9)], "y": range(8)}
    for name in ("o.json", "run.2024"):
        assert "as CSV" in run("predict", days, f"--ahead 1d --output {name}").stderr
        assert pandas.read_csv(name)["date"].tolist() == ["2024-01-09"]
    with pytest.raises(CnpError, match="cannot be written"):
        run("predict", days, "--output o.parquet")


@pytest.mark.parametrize(
    ("rows", "doubted"),
    [
        ("1;96.504 2;111.778 3;94.721", True),
        ("1,96.504€ 2,111.778€ 3,94.721€", True),
        ("1.001;5 2.002;6 3.003;8", True),
        ("1,96.504 2,111.778 3,94.721", False),
        ("1;96.504 2;0.778 3;94.721", False),
        ("1;96.504 2;111.78 3;94.721", False),
    ],
)
def test_a_dot_that_may_mark_thousands_draws_a_warning(rows, doubted):
    content = "\n".join(["x;y" if ";" in rows else "x,y", *rows.split()])
    found = [doubt for doubt in read(content).warnings if doubt.code == "ambiguous_dot"]
    assert ["--thousands ." in doubt.message for doubt in found] == [True] * doubted
    if doubted:
        whole = read(content, thousands=".")
        assert not whole.warnings and not read(content, decimal=".").warnings
        assert whole.y[0, 0] == 96504 or whole.x[0, 0] == 1001


def test_a_parquet_columns_zone_is_used_and_one_from_offsets_is_called_a_guess(run):
    times = pandas.date_range("2025-03-27", periods=72, freq="h", tz="Europe/Berlin")
    frame = pandas.DataFrame({"t": times, "y": np.sin(np.arange(72))})
    reading = read(frame.to_parquet())
    assert (str(reading.clocks[0].zone), reading.clocks[0].named) == ("Europe/Berlin", True)
    assert not reading.notes
    assert str(read(frame.to_parquet(), timezone="Asia/Tokyo").clocks[0].zone) == "Asia/Tokyo"
    assert "a guess: UTC+01:00" in read(frame.to_csv(index=False)).notes[0]

    frame.to_parquet("own.parquet")
    Path("at.csv").write_text("t\n2025-03-31 08:00\n")
    for flags in ("--ahead 32h", "--targets at.csv"):
        printed = CliRunner().invoke(app, f"predict own.parquet {flags}").stdout
        assert printed.splitlines()[-1].startswith("2025-03-31T08:00:00+02:00")
