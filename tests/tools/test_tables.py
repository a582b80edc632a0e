"""A file as people save it gives the points of a clean one, or a message that names the cure."""

from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest

from cnpserve import InvalidError
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import read_points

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
        )
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, x=(), y=(), **dialect):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_points(str(path), list(x), list(y), Dialect(**dialect))

    return read


def assert_clean(points):
    found = sorted(zip(points.x[:, 0], points.y[:, 0], strict=True))
    assert found == [(day.timestamp(), y) for day, y in zip(DAYS, LEVELS, strict=True)]
    assert points.timed and not points.warnings


@pytest.mark.parametrize("form", SAME)
def test_another_spelling_gives_the_same_points(read, form):
    assert_clean(read(SAME[form], ["date"], ["level"]))
    assert_clean(points := read(SAME[form]))
    assert points.y_names[0].lower() == "level"


def test_a_table_without_a_header_loses_no_row(read):
    assert_clean(read(CLEAN.partition("\n")[2]))


@pytest.mark.parametrize(
    ("content", "words", "cure", "first"),
    [
        ("d,y\n01/02/2024,1\n01/03/2024,2", "--day-first", {"day_first": True}, (1706745600, 1)),
        ("d,y\n01/02/2024,1\n01/03/2024,2", "--month-first", {"day_first": False}, (1704153600, 1)),
        ('x,y\n1,"1,234"\n2,15', "--thousands", {"thousands": ","}, (1, 1234)),
        ("x;y\n1;1.234,5\n2;15", "--decimal", {"decimal": ","}, (1, 1234.5)),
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
            "x,y\n1,1\n2,2\n3,3\n4,4\n5,5\n6,ND\n7,ND\n8,ND",
            "--missing",
            {"missing": ("ND",)},
            (1, 1),
        ),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(read, content, words, cure, first):
    with pytest.raises(InvalidError, match=words):
        read(content)
    points = read(content, **cure)
    assert (points.x[0, 0], points.y[0, 0]) == first


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "The file is empty"),
        ("x,y", "nothing but a header"),
        ("x,y\n1,5 kg\n2,6 kg", "No two columns"),
        ("x,y\n1,2,5\n2,3,5", "Line 2 has 3 fields"),
        (CLEAN + "2024-02-30,1\n", "Line 7 has '2024-02-30'"),
        ("d,y\n13/01/2024,1\n01/14/2024,2", "both orders"),
        ("a,b,c\n1,2,3\n4,5,6", "--x"),
        ('x,y,note\n1,2,"open\n2,3,b\n3,4,c\n', "quote opens on line 2"),
        ("t,y\n23:00,1\n01:00,2", "without dates"),
        ("x,y\n1,1e200\n2,3", "Line 2"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(read, content, words):
    with pytest.raises(InvalidError, match=words):
        read(content)


@pytest.mark.parametrize("x", [["Date + Time"], ["date", "time"], ["Date"], []])
def test_a_date_and_a_time_of_day_are_joined(read, x):
    content = "Date;Time;T;;\n13/03/2004;22.00.00;1,5;;\n13/03/2004;23.00.00;2;;,\n"
    content += "13/03/2004;24.00.00;3;;"
    assert (read(content, x, ["T"]).x[:, 0] - 1079222400).tolist() == [-7200, -3600, 0]


def test_a_spreadsheets_day_numbers_draw_a_warning(read):
    assert "format them as dates" in read("Date,y\n45293,1\n45300,2").warnings[0]


def test_a_year_and_a_month_are_joined(read):
    assert read("yr,mo,y\n1970,1,5\n1970,2,6", ["yr+mo"]).x[:, 0].tolist() == [0, 31 * 86400]


def test_a_repeated_far_out_value_draws_a_warning_and_a_plain_minimum_does_not(read):
    def table(marker):
        return "x,y\n" + "\n".join(f"{n},{marker if n % 9 == 0 else n % 17}" for n in range(60))

    assert "--missing=-200" in read(table(-200)).warnings[0]
    assert not read(table(0)).warnings
    points = read(table("-200.0"), missing=("-200",))
    assert (len(points.x), len(points.unmeasured), points.warnings) == (53, 7, [])


def test_a_workbook_is_read_from_its_first_sheet_or_a_named_one(tmp_path):
    book = openpyxl.Workbook()
    days = [day.replace(tzinfo=None) for day in DAYS]
    for row in [["Levels"], [], [None, "level"], *zip(days, LEVELS, strict=True)]:
        book.active.append(row)
    for row in [["x", "y"], [1, 2], [3, "4.5"]]:
        (book["Other"] if "Other" in book else book.create_sheet("Other")).append(row)
    book.save(path := str(tmp_path / "book.xlsx"))
    assert_clean(read_points(path, ["1"], [], Dialect()))
    np.testing.assert_array_equal(read_points(path, [], [], Dialect(sheet="other")).y, [[2], [4.5]])
