"""A file as people save it gives the points of a clean one, or a message that names the cure."""

import io
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pandas
import pytest

from cnpserve import CnpError, InvalidError
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.points import read as read_table
from cnpserve.parsing.sheets import Source

DAYS = [datetime(2024, 1, day, tzinfo=UTC) for day in (2, 9, 16, 23, 30)]
LEVELS = [1.5, -0.25, 1234.5, 3.0, 8.75]


def text(form="%Y-%m-%d", separator=",", header="date,level", number=str):
    rows = [f"{day:{form}}{separator}{number(y)}" for day, y in zip(DAYS, LEVELS, strict=True)]
    return "\n".join([header.replace(",", separator), *rows]) + "\n"


def comma(y):
    return str(y).replace(".", ",")


CLEAN = text()
SAME = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": text(separator="\t"),
    "pipes": text(separator="|"),
    "spaces": text(separator="   "),
    "padded": text(separator=" , "),
    "semicolons": text(separator=";"),
    "decimal commas": text(separator=";", number=comma),
    "quoted decimal commas": text(number=lambda y: f'"{comma(y)}"'),
    "thousands": text(number=lambda y: f'"{y:,}"'),
    "spaced thousands": text(separator=";", number=lambda y: comma(f"{y:,}".replace(",", " "))),
    "dotted thousands": text(separator=";", number=lambda y: comma(f"{y:_}").replace("_", ".")),
    "spaces and decimal commas": text(separator=" ", number=comma),
    "many words": text("%Y-%m-%d 00:00", header="date,level,a,b,c", number=lambda y: f"{y},u,v,w"),
    "units": text(number=lambda y: f"{y} °C"),
    "percent": text(separator=";", number=lambda y: f"{comma(y)}%"),
    "currency": text(number=lambda y: f'"{"-" if y < 0 else ""}${abs(y):,}"'),
    "typeset minus": text(number=lambda y: str(y).replace("-", "\u2212")),
    "accounts": text(number=lambda y: f"({-y})" if y < 0 else y),
    "trailing minus": text(number=lambda y: f"{-y}-" if y < 0 else y),
    "full width": CLEAN.replace("1", "\uff11"),
    "excel's hint": "sep=;\n" + text(separator=";"),
    "title": "Levels, by week\nExported,2024-02-01\n\n" + CLEAN,
    "metadata": "Station,North\nLatitude,52.1\n" + CLEAN,
    "comments": '# a "quote, and 1,2\n' + CLEAN + "# end\n",
    "commented header": "# " + CLEAN,
    "units row": text(header="date,level\n(UTC),(m)"),
    "footer": CLEAN + ",\nTotal,1247.5\nSource: us, 2024\n",
    "blank rows": CLEAN.replace("\n", "\n\n,\n"),
    "repeated header": CLEAN + "date,level\n",
    "capitals": text(header=" DATE,Level "),
    "missing": CLEAN + "2024-02-06,\n2024-02-13,NA\n2024-02-20,***\n2024-02-27\n",
    "newest first": "\n".join(["date,level", *CLEAN.split()[:0:-1]]),
    **{
        form: text(form)
        for form in (
            "%d/%m/%Y",
            "%m/%d/%Y",
            "%d.%m.%y",
            "%Y/%m/%d",
            "%Y%m%d",
            "%d-%b-%y",
            "%d %B %Y",
            '"%a, %b %d, %Y"',
            "%Y-%m-%dT01:00+01:00",
            "%m/%d/%Y 12:00 AM",
            "%Y-%m-%d 00:00:00 UTC",
            "%a %b %d %Y 02:00:00 GMT+0200 (Eastern European Standard Time)",
            "%Y-%m-%d 02:00 UTC+2",
            "%Y-%m-%d 5:30 AM GMT+05:30",
            "%Y-%m-%d 01:00:00 CET",
            "%Y-%m-%dT01:00+01:00[Europe/Rome]",
            "%a %b %d 01:00:00 +0100 %Y",
            "%d/%b/%Y:01:00:00 +0100",
            "%Y%m%dT000000Z",
            "00:00 %d.%m.%Y",
            '"%B %d, %Y at 12:00AM"',
            '"%Y-%m-%d 00:00:00,000"',
            "%Y年%m月%d日",
            "%G-W%V-%u",
            "%Y-%m-%d 00:00 to %Y-%m-%d 01:00",
            "%d.%m.%Y 00:00 - %d.%m.%Y 01:00",
            "%Y-%m-%dT00:00Z/%Y-%m-%dT01:00Z",
        )
    },
}


def read(content, x=(), y=(), by=(), where=(), pool=False, **dialect):
    source = Source("table", content if isinstance(content, bytes) else content.encode())
    selection = Selection(tuple(x), tuple(y), by=tuple(by), where=tuple(where), pool=pool)
    return read_table(source, selection, Dialect(**dialect))


def series(x, y=None, name="t"):
    y = range(len(x)) if y is None else y
    return f"{name},y\n" + "".join(f'"{at}",{value}\n' for at, value in zip(x, y, strict=True))


def written(reading):
    return reading.clocks[0].written(reading.x[:, 0])


def codes(reading):
    return [warning.code for warning in reading.warnings]


def assert_clean(reading):
    points = reading.points()
    found = sorted(zip(points.x[:, 0], points.y[:, 0], strict=True))
    assert found == [(day.timestamp(), y) for day, y in zip(DAYS, LEVELS, strict=True)]
    assert points.timed and not reading.warnings


@pytest.mark.parametrize("form", SAME)
def test_another_spelling_gives_the_same_points(form):
    assert_clean(read(SAME[form], ["date"], ["level"]))
    assert_clean(points := read(SAME[form]))
    assert points.y_names[0].lower() == "level"


def test_a_table_without_a_header_loses_no_row():
    assert_clean(read(CLEAN.partition("\n")[2]))


@pytest.mark.parametrize(
    ("content", "words", "cure", "first"),
    [
        ("d,y\n01/02/2024,1\n01/03/2024,2", "--day-first", {"day_first": True}, (1706745600, 1)),
        ("d,y\n01/02/2024,1\n01/03/2024,2", "--month-first", {"day_first": False}, (1704153600, 1)),
        ('x,y\n1,"1,234"\n2,15', "--thousands", {"thousands": ","}, (1, 1234)),
        ("x;y\n1;1.234\n2;987", "--thousands .", {"thousands": "."}, (1, 1234)),
        ("x,y\n1,1.340\n2,987", "--thousands .", {"thousands": "."}, (1, 1340)),
        ("x;y\n1;1.234\n2;1,5", "--decimal", {"decimal": ","}, (1, 1234)),
        ("x,y\n1,1\n2,2\n3,3\n4,4\n5,5\n6,n.d.", "non-detect", {"missing": ("n.d.",)}, (1, 1)),
        ("x,y\n1,1\n2,2\n3,3\n4,4\n5,5\n6,BLQ", "non-detect", {"missing": ("BLQ",)}, (1, 1)),
        (
            "t,y\n2024-01-01 00:00 CST,1\n2024-01-01 01:00 CST,2",
            "--timezone",
            {"timezone": "America/Chicago"},
            (1704088800, 1),
        ),
        (
            "t,y\n2024-01-01 01:00,1\n2024-01-01 02:00+01:00,2",
            "no offset",
            {"timezone": "Europe/Rome"},
            (1704067200, 1),
        ),
        (
            "d,y\n24-01-01,1\n24-01-02,2\n24-01-03,3\n24-01-13,3",
            "year could be first",
            {"date_format": "%y-%m-%d"},
            (1704067200, 1),
        ),
        ("x,°C\n1,2\n2,3".encode("latin-1"), "--encoding", {"encoding": "latin-1"}, (1, 2)),
        ("x,y\n1,2\n2,3".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, (1, 2)),
        ("d,y\nJan-49,1\nFeb-49,2", "--date-format", {"date_format": "%b-%y"}, (2493072000, 1)),
        (
            "d,y\n23-12-30,1\n23-12-31,2\n24-01-01,3",
            "--date-format",
            {"date_format": "%y-%m-%d"},
            (1703894400, 1),
        ),
        (
            "x,y\n1,1\n2,2\n3,3\n4,4\n5,5\n6,off\n7,off\n8,off",
            "--missing",
            {"missing": ("off",)},
            (1, 1),
        ),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, words, cure, first):
    with pytest.raises(InvalidError, match=words):
        read(content)
    points = read(content, **cure)
    assert (points.x[0, 0], points.y[0, 0]) == first


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "The file is empty"),
        ("x,y", "nothing but a header"),
        ("x,y\n1,5 kg\n2,6 g\n3,7 kg", "one unit"),
        ("x,y\n1,900\n2,1.2k\n3,950", "one unit"),
        ("x,y\n1,about 5\n2,about 6", "No two columns"),
        ("d,y\nJan 2017,1\nFeb 2017,2\nMaalis 2017,3\nApr 2017,4", "Line 4"),
        ("x,y\n1,2,5\n2,3,5", "Line 2 has 3 fields"),
        (CLEAN + "2024-02-30,1\n", "Line 7 has '2024-02-30'"),
        ("d,y\n13/01/2024,1\n01/14/2024,2", "both orders"),
        ("a,b,c\n1,2,3\n4,5,6", "--x"),
        ('x,y,note\n1,2,"open\n2,3,b\n3,4,c\n', "quote opens on line 2"),
        ("t,y\n23:00,1\n01:00,2", "without dates"),
        ("x,y\n1,1e200\n2,3", "Line 2"),
        ("date,level\n2024-03-01,\n2024-03-02,\n2024-03-03,", "'level' is empty"),
        ("level;day\nNA;1\nNA;2\nNA;3", "'level' is empty"),
        ("d,y\n2024-11-01,1\n2024-12-01,2\n13/01/2024,3\n14/01/2024,4", "swapped"),
        ("level\n1\n2\n3", "Add a column"),
        ("name,level\nAda,1\nBo,2\nCy,3", "must be numbers"),
        ("depth,clay\n0-10,1\n10-20,2\n20-30,3", "a span"),
        ("t,y\n2024-01-01 10:61,1\n2024-01-01 11:00,2", "Line 2"),
        ("x,y\n1,2\n2,3".encode("utf-16-le"), "--encoding"),
        ("x,y\n" + "1," * 2**20, "over"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(content, words):
    with pytest.raises(CnpError, match=words):
        read(content)


@pytest.mark.parametrize("x", [["Date + Time"], ["date", "time"], ["Date"], []])
def test_a_date_and_a_time_of_day_are_joined(x):
    content = "Date;Time;T;;\n13/03/2004;22.00.00;1,5;;\n13/03/2004;23.00.00;2;;,\n"
    content += "13/03/2004;24.00.00;3;;"
    assert (read(content, x, ["T"]).x[:, 0] - 1079222400).tolist() == [-7200, -3600, 0]


def test_a_spreadsheets_day_numbers_draw_a_warning():
    assert "format them as dates" in read("Date,y\n45293,1\n45300,2").warnings[0].message
    content = "time,y\n45293.3958333333,1\n45300,2"
    assert codes(read(content)) == ["numbers_as_dates"]
    assert written(read(content, date_format="excel"))[0] == "2024-01-02T09:30:00"


def test_a_year_and_a_month_are_joined():
    assert read("yr,mo,y\n1970,1,5\n1970,2,6", ["yr+mo"]).x[:, 0].tolist() == [0, 31 * 86400]


def test_a_repeated_far_out_value_draws_a_warning_and_a_plain_minimum_does_not():
    def table(marker):
        return "x,y\n" + "\n".join(f"{n},{marker if n % 9 == 0 else n % 17}" for n in range(60))

    assert "--missing=-200" in read(table(-200)).warnings[0].message
    assert not read(table(0)).warnings
    reading = read(table("-200.0"), missing=("-200",))
    assert (len(reading.points().x), len(reading.points().unmeasured), codes(reading)) == (
        53,
        7,
        [],
    )


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_workbook_is_read_from_its_first_table_or_a_named_sheet():
    days = [day.replace(tzinfo=None) for day in DAYS]
    book = workbook(
        Notes=[["Read me"], ["Version", 2]],
        Data=[["Levels"], [], [None, "level"], *zip(days, LEVELS, strict=True)],
        Other=[["x", "y"], [1, 2], [3, "4.5"]],
    )
    book["Data"]["XFD1000000"] = 1
    assert_clean(reading := read(content := saved(book), ["1"]))
    assert "'Data'; --sheet" in reading.notes[0]
    np.testing.assert_array_equal(read(content, sheet="other").y, [[2], [4.5]])


def test_a_workbook_that_unpacks_past_the_limit_is_refused():
    content = saved(workbook(Data=[[1, 2]] * 2000))
    with pytest.raises(CnpError, match="unpacks"):
        read_table(Source("book", content, len(content)), Selection(), Dialect())


@pytest.mark.parametrize(
    ("form", "step"),
    [
        ("%G%V", "W-MON"),
        ("%G-%V", "W-MON"),
        ("%G-W%V", "W-MON"),
        ("%Y%j", "D"),
        ("%y%m%d", "D"),
        ("%d%m%Y", "D"),
        ("%m%d%Y", "D"),
        ("%Y.%m", "MS"),
        ("%y%m", "MS"),
        ("%y%j", "D"),
        ("%Y%m%d.0", "D"),
        ("%YM%m", "MS"),
        ("%Y%m%d%H", "h"),
    ],
)
def test_dates_written_as_one_number_are_dates(form, step):
    dates = pandas.date_range("2020-11-02", periods=120, freq=step)
    assert read(series(dates.strftime(form))).x[:, 0].tolist() == [d.timestamp() for d in dates]


@pytest.mark.parametrize("form", ["{}{}", "{}.{}", "{}Q{}", "{}-Q{}", "Q{1} {0}"])
def test_quarters_start_on_their_first_day(form):
    cells = [form.format(year, quarter) for year in range(2019, 2023) for quarter in (1, 2, 3, 4)]
    assert written(read(series(cells)))[3:5] == ["2019-10-01", "2020-01-01"]


@pytest.mark.parametrize(
    "x",
    [
        range(200_001, 200_050),
        range(100_101, 100_131),
        np.arange(2000, 2010, 0.25),
        range(20_001, 20_100),
    ],
)
def test_counters_and_decimal_years_stay_numbers(x):
    assert read(series(x)).x[:, 0].tolist() == list(x)


@pytest.mark.parametrize(
    ("cells", "next_one"),
    [
        (["2000-01", "2001-02", "2002-03"], "2003-04"),
        (["1997/98", "1998/99", "1999/00"], "2000/01"),
        (["2019-2020", "2020-2021"], "2021-2022"),
        (["FY2020", "FY2021"], "FY2022"),
    ],
)
def test_fiscal_years_are_years(cells, next_one):
    reading = read(series(cells))
    assert reading.clocks[0].written(reading.x[-1] + 1) == [next_one]


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%Y%m", "%Y.%m"])
@pytest.mark.parametrize("months", [range(1, 13), range(1, 5), range(5, 10)])
def test_months_are_not_taken_for_weeks_or_quarters(form, months):
    dates = pandas.date_range("1958-03", periods=200, freq="MS")
    dates = dates[dates.month.isin(months)]
    reading = read(series(dates.strftime(form)))
    if form == "%Y.%m" and len(months) < 12 and not reading.clocks[0].timed:
        assert codes(reading) == ["numbers_as_dates"]
    else:
        assert written(reading) == list(dates.strftime("%Y-%m-%d"))


def test_months_that_could_be_a_fiscal_year_are_months():
    assert written(read(series(["2003-03", "2003-04", "2003-05"])))[1] == "2003-04-01"


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-31T10:00:00", "2024-01-31T11:00:00.250000"],
        ["2024-01-31T10:00:00Z", "2024-01-31T11:00:00Z"],
        ["2024-03-01T00:00:00+01:00", "2024-04-01T00:00:00+02:00"],
        ["2024-01-31T10:00:00-03:30", "2024-01-31T11:00:00-03:30"],
    ],
)
def test_times_are_written_with_the_offsets_that_they_came_with(cells):
    assert written(read(series(cells))) == cells


def test_a_format_with_an_offset_keeps_it():
    reading = read(
        series(["31|01|24 10 +0200", "31|01|24 11 +0200"]).replace("|", "."),
        date_format="%d.%m.%y %H %z",
    )
    assert written(reading)[0] == "2024-01-31T10:00:00+02:00"


@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_comes_twice_is_told_by_the_order_of_each_sensors_rows(direction):
    times = pandas.date_range("2024-10-26 23:00Z", periods=8, freq="30min")[::direction]
    local = times.tz_convert("Europe/Rome").strftime("%Y-%m-%d %H:%M")
    content = "id,t,y\n" + "".join(f"{name},{time},1\n" for time in local for name in "ab")
    for points in read(content, by=["id"], timezone="Europe/Rome").series():
        assert points.x[:, 0].tolist() == [time.timestamp() for time in times]


def test_a_time_that_the_clocks_skip_is_refused_by_its_line():
    with pytest.raises(InvalidError, match=r"Line 3 .* skip"):
        read(series(["2024-03-31 01:30", "2024-03-31 02:30"]), timezone="Europe/Rome")


def test_the_end_of_a_span_is_not_taken_for_an_offset():
    reading = read(series([f"2024-01-01 {hour:02}:00-{hour + 1:02}:00" for hour in range(12)]))
    assert written(reading)[2] == "2024-01-01T02:00:00" and "spans" in reading.notes[0]


def test_values_beyond_a_limit_of_detection_are_kept_and_reported():
    reading = read("x;y\n1;<0,4\n2;1,5\n3;< 1\n4;>100\n5;<0,4")
    assert reading.y[:, 0].tolist() == [0.2, 1.5, 0.5, 100, 0.2]
    assert "half the limit for 3 values" in reading.warnings[0].message


def long_table(order="t", jitter=0.0, label="what", names=("hall", "cellar"), gap=30):
    rng, t = np.random.default_rng(0), np.arange(48.0)
    parts = [
        pandas.DataFrame(
            {
                label: name,
                "t": t + rng.uniform(0, jitter, 48),
                "y": index * gap + rng.normal(size=48),
            }
        )
        for index, name in enumerate(names)
    ]
    return pandas.concat(parts).sort_values(order or label, kind="stable")


@pytest.mark.parametrize(
    "table",
    [
        long_table(),
        long_table(order=None),
        long_table(jitter=0.9),
        long_table().assign(t=range(96)),
        long_table(jitter=0.9, order=None),
        long_table(label="sensor_id", names=(101, 102, 103)),
    ],
)
def test_unlike_series_in_one_table_are_not_averaged(table):
    content, label = table.to_csv(index=False), table.columns[0]
    with pytest.raises(InvalidError, match=f"'{label}' splits.*--by {label}.*--where {label}="):
        read(content, ["t"], ["y"])
    assert {len(points.x) for points in read(content, ["t"], ["y"], by=[label]).series()} == {48}
    assert len(read(content, ["t"], ["y"], where=[f"{label}={table.iloc[0, 0]}"]).x) == 48
    assert len(read(content, ["t"], ["y"], pool=True).x) == len(table)


def test_a_second_column_that_splits_the_rows_is_named_too():
    table = pandas.concat([long_table().assign(site=site) for site in ("north", "south")])
    with pytest.raises(InvalidError, match=r"--by site --by what|--by what --by site"):
        read(table.to_csv(index=False))
    with pytest.raises(InvalidError, match="'what' splits"):
        read(table.to_csv(index=False), by=["site"])


def test_replicates_draw_a_warning_and_columns_that_only_describe_a_row_do_not():
    assert codes(read(long_table(gap=0).to_csv(index=False))) == ["several_series"]
    days = pandas.date_range("2024-01-01", periods=84)
    table = {"date": days, "y": 50 + 40 * (days.day_of_week < 5) + np.arange(84) % 3}
    table |= {"name": days.day_name(), "open": days.day_of_week < 5, "month": days.month_name()}
    assert codes(read(pandas.DataFrame(table).to_csv(index=False))) == []


def test_series_without_a_label_draw_a_warning():
    assert codes(read(long_table().iloc[:, 1:].to_csv(index=False))) == ["several_series"]
    assert codes(read(long_table(gap=0).iloc[:, 1:].to_csv(index=False))) == []


def test_non_detects_that_are_marked_in_a_column_of_their_own_draw_a_warning():
    assert codes(read("x,remark,y\n1,<,0.4\n2,,1.5\n3,,2")) == ["detection_limit"]


def test_unknown_dates_in_one_number_draw_a_warning():
    weeks = [year * 100 + week for year in (19, 20, 21) for week in range(53)]
    assert codes(read(series(weeks))) == ["numbers_as_dates"]


@pytest.mark.parametrize(
    ("form", "names"),
    [
        ("1. {} 2024", "Jan Feb Mär Apr Mai Jun Jul Aug Sep Okt Nov Dez"),
        ("{} 2024", "janv. févr. mars avr. mai juin juil. août sept. oct. nov. déc."),
        ("1 de {} de 2024", "enero febrero marzo abril mayo junio julio agosto sept oct nov dic"),
        ("01-{}-24", "jan feb mrt apr mei jun jul aug sep okt nov dec"),
    ],
)
def test_months_in_other_languages_are_read(form, names):
    found = written(read(series([form.format(name) for name in names.split()])))
    assert found == [f"2024-{month:02}-01" for month in range(1, 13)]


def test_a_table_of_years_by_months_is_one_series_unless_columns_are_named():
    content = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,Annual\n" + "".join(
        f"{year}," + ",".join(str(year + month / 100) for month in range(1, 14)) + "\n"
        for year in (2020, 2021, 2022)
    )
    reading = read(content)
    assert (len(reading.x), written(reading)[13], reading.y[13, 0]) == (36, "2021-02-01", 2021.02)
    assert len(read(content, ["year"], ["annual"]).x) == 3


def test_a_laboratorys_qualifiers_lose_no_value():
    reading = read("x,y\n1,15.3 E\n2,2\n3,0.4 U\n4,3\n5,7J\n6,4\n7,5")
    assert reading.y[:5, 0].tolist() == [15.3, 2, 0.2, 3, 7]
    assert codes(reading) == ["qualified_values", "detection_limit"]


def test_a_change_of_unit_is_refused_but_each_group_may_have_its_own():
    content = "x,y,unit\n1,5,ug/L\n2,6,µg/l\n3,0.007,mg/L\n4,0.008,mg/L"
    with pytest.raises(InvalidError, match="different units"):
        read(content)
    assert codes(read(content.replace("mg/L", "ug/L"))) == []
    table = long_table().assign(unit=lambda rows: np.where(rows["what"] == "hall", "°C", "%"))
    assert len(read(table.to_csv(index=False), by=["what"]).series()) == 2


@pytest.mark.parametrize(("name", "good", "bad"), [("note", "OK", "INVALID"), ("qc", "", "X")])
def test_flagged_rows_draw_a_warning_whose_choice_leaves_them_out(name, good, bad):
    rows = [f"{n},{0 if n % 9 == 4 else n % 5},{bad if n % 9 == 4 else good}" for n in range(40)]
    content = "\n".join([f"x,y,{name}", *rows])
    (warning,) = read(content).warnings
    assert len((reading := read(content, where=[warning.choices[0]["where"]])).x) == 36
    assert warning.code == "flagged_rows" and not reading.warnings


def test_a_filter_that_matches_nothing_lists_the_values():
    with pytest.raises(InvalidError, match="'cellar', 'hall'"):
        read(long_table().to_csv(index=False), where=["what=attic"])


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ((np.random.default_rng(0).normal(0, 9, 60) % 360).round(), ["angle"]),
        (np.arange(60) * 0.7 % (2 * np.pi) - np.pi, ["angle"]),
        (np.random.default_rng(0).uniform(0, 360, 60), []),
        (np.where(np.arange(60) == 40, 9e4, np.arange(60) % 7), ["wild_values"]),
    ],
)
def test_angles_and_wild_values_draw_a_warning(y, expected):
    reading = read(series(range(60), y))
    assert codes(reading) == expected
    assert expected != ["wild_values"] or "line 42" in reading.warnings[0].message


def test_a_geoeas_file_has_a_name_on_each_line():
    content = "Cores 2024\n3\nEast\nNorth\nClay share\n1 2 3.5\n4 5 6.5\n7 8 9.5\n"
    reading = read(content, ["east", "north"], ["clay share"])
    assert (reading.x[1].tolist(), reading.y[1, 0], reading.lines[1]) == ([4, 5], 6.5, 7)


def test_a_title_that_holds_numbers_is_no_point():
    rows = "".join(f" 2024 3 14 {hour} {hour / 2}\n" for hour in range(9))
    reading = read(" Hilltop\n 46.20 107.35 1800 m version 1\n" + rows, ["1+2+3+4"], ["5"])
    assert (written(reading)[1], len(reading.x)) == ("2024-03-14T01:00:00", 9)


def test_years_that_run_across_are_turned_and_never_read_as_a_point():
    content = "Source,us\n\nRegion,Code,2000,2001,2002,2003,\nNorth,N,1,2,3,4,\nSouth,S,5,6,,8,\n"
    points = read(content, y=["south"]).points()
    assert (points.x[:, 0].tolist(), points.y[:, 0].tolist()) == ([2000, 2001, 2003], [5, 6, 8])
    with pytest.raises(InvalidError, match="years run across"):
        read(content, ["3"], ["4"])
    assert read(content, ["2000"], ["2003"]).y[:, 0].tolist() == [4, 8]


def test_a_long_file_is_settled_by_all_of_its_rows_and_keeps_its_line_numbers():
    times = pandas.date_range("2024-01-01", periods=40_000, freq="30s")
    rows = [f"{time};{index % 50};" for index, time in enumerate(times.strftime("%d/%m/%Y %X"))]
    rows[20_000] += '"two\nlines"\n# a remark\n'
    rows[-1] = rows[-1].replace(";49", ";1,5")
    reading = read("\n".join(["t;y;note", *rows]))
    assert np.array_equal(reading.x[:, 0], times.as_unit("s").asi8)
    assert (reading.y[-1, 0], reading.lines[-1]) == (1.5, 40_004)
