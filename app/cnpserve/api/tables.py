"""POST /v1/tables: the command line's reading of a file, for programs and the playground."""

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from fastapi import APIRouter, Response
from pydantic import BaseModel, Field

from cnpserve.api import routing
from cnpserve.api.calls import Call
from cnpserve.api.schemas import Query
from cnpserve.core.options import MOST_INPUTS
from cnpserve.core.replies import as_sent
from cnpserve.errors import CnpError, InvalidError
from cnpserve.parsing.dialect import Dialect, Selection

if TYPE_CHECKING:
    from cnpserve.parsing.points import Reading
    from cnpserve.parsing.table import Table

MOST_BYTES = 20 * 2**20
MOST_LINES = 2_000_000
_MOST_NAMES = 16
_BYTES_PER_MS = 10_000
_LEAST_MS = 100
"""Even a small file is read in a thread: the first one imports pandas, and a workbook unpacks."""

router = APIRouter()
route = partial(routing.route, router)


def _names(description: str) -> Any:
    return Field([], max_length=_MOST_NAMES, description=description)


class TableQuery(Query):
    x: list[str] = _names("A column's name or number, once for each input.")
    y: list[str] = _names("The column to predict, or several.")
    axes: int = Field(1, ge=1, le=MOST_INPUTS, description="Columns of x, if none is named.")
    north_up: bool = Field(
        False, description="Take columns named as east and north for x, in that order."
    )
    drivers: list[str] = _names("A column that bears on y, and is known at the targets too.")
    by: list[str] = _names("A column that tells series apart.")
    where: list[str] = _names("Take only rows with COLUMN=VALUE.")
    pool: bool = Field(
        False, description="Take the rows as one series, though a column splits them."
    )
    noise: str | None = Field(None, description="A column of standard deviations, or one number.")
    missing: list[str] = _names("A y that means there is none.")
    encoding: str = Field("utf-8", max_length=40)
    separator: str | None = Field(None, description="One character, or `tab`.")
    sheet: str | None = Field(None, description="Default: the first with a table.")
    decimal: Literal[".", ","] | None = None
    thousands: Literal[".", ","] | None = None
    day_first: bool | None = Field(None, description="How to read 01/02/2024.")
    date_format: str | None = Field(None, max_length=60, description="As for strptime.")
    timezone: str | None = Field(None, max_length=60, description="For times without an offset.")


class TableColumn(BaseModel):
    number: int
    name: str
    kind: Literal["number", "time", "text"]


class TableWarning(BaseModel):
    code: str
    message: str
    choices: list[dict[str, str]] = Field(description="Each is parameters that would settle it.")


class PlannedRows(BaseModel):
    x: list[float] | list[list[float]]
    drivers: dict[str, list[float | None]]


class TablePoints(BaseModel):
    columns: list[TableColumn]
    x_names: list[str]
    y_names: list[str]
    timed: bool = Field(description="Whether x is times, in Unix seconds.")
    utc_offset: int | None = Field(
        description="Seconds east, at the last time; null if none is given."
    )
    timezone: str | None = Field(
        description="The IANA zone that was given, or the column's own. Failing those, a guess "
        "from the times' offsets, which a note says."
    )
    count: int
    x: list[float] | list[list[float]]
    y: list[float] | list[list[float]]
    noise: list[float] | None
    drivers: dict[str, list[float | None]] | None = None
    planned: PlannedRows | None = Field(None, description="The rows with drivers and no y.")
    unix_times: bool = Field(False, description="x may be Unix times. `timezone` reads it so.")
    coordinates: Literal["lonlat", "plane"] | None = Field(
        None, description="By their names, two x are degrees, or lengths east and north."
    )
    strays: list[int] = Field([], description="Indices of points that lie far from the rest.")
    step: float | None = Field(None, description="A series' usual step, at its end.")
    gaps: list[float] | None = Field(
        None, description="If a series has closed hours or days: the open x without a point."
    )
    lines: list[int] = Field(description="Each point's line in the file.")
    groups: list[list[str]] | None = Field(description="With `by`, each point's values there.")
    notes: list[str] = Field(description="What was skipped, and what was taken for granted.")
    warnings: list[TableWarning]


class _WithColumnsError(InvalidError):
    """A refusal that came after the header was found, so that the caller can offer the columns."""

    def __init__(self, cause: CnpError, columns: list[dict[str, Any]]) -> None:
        super().__init__(cause.detail, cause.code)
        self._problem = cause.problem() | {"columns": columns}

    def problem(self) -> dict[str, Any]:
        return self._problem


def _columns(table: "Table") -> list[dict[str, Any]]:
    from cnpserve.parsing.choosing import kind_of

    table = table.unstacked or table
    return [
        {"number": column + 1, "name": name, "kind": kind_of(table, column)}
        for column, name in enumerate(table.names)
    ]


def _points(reading: "Reading") -> dict[str, Any]:
    from zoneinfo import ZoneInfo

    from cnpserve.core.timeline.clock import offsets_at

    points, complete = reading.complete(), ~np.isnan(reading.y).any(1)
    zone, latest = points.clock.zone, points.x[:, 0].max(keepdims=True)
    labels = [
        np.array(names, object)[codes[complete]].tolist() for codes, names in reading.by.values()
    ]
    return {
        "x_names": points.x_names,
        "y_names": points.y_names,
        "timed": points.timed,
        "utc_offset": int(offsets_at(latest, zone)[0]) if zone else None,
        "timezone": zone.key if isinstance(zone, ZoneInfo) else None,
        "count": len(points.x),
        "x": as_sent(points.x),
        "y": as_sent(points.y),
        "noise": points.noise,
        "lines": points.lines,
        "groups": list(zip(*labels, strict=True)) if labels else None,
        "notes": reading.notes,
        "warnings": list(map(asdict, reading.warnings)),
    }


def _drivers(reading: "Reading") -> dict[str, Any]:
    from cnpserve.analysis.answering import session_names

    if (drivers := reading.drivers) is None:
        return {}
    names, complete = session_names(reading.driver_names), ~np.isnan(reading.y).any(1)
    planned = ~complete & ~np.isnan(drivers).all(1)
    measured, ahead = (
        dict(zip(names, drivers[rows].T.copy(), strict=True)) for rows in (complete, planned)
    )
    return {"drivers": measured, "planned": {"x": as_sent(reading.x[planned]), "drivers": ahead}}


def _outline(reading: "Reading") -> dict[str, Any]:
    from cnpserve.analysis import outline
    from cnpserve.parsing.compass import coordinates_of

    x, clock = reading.complete().x, reading.clocks[0]
    if x.shape[1] == 1:
        unix_times = clock.has_calendar and not clock.timed
        return {"unix_times": unix_times, **outline.of_series(x[:, 0], clock)}
    if x.shape[1] == 2:
        coordinates = coordinates_of(reading.x_names, x)
        return {"coordinates": coordinates, **outline.of_map(x, coordinates == "lonlat")}
    return {}


def _read(data: bytes, query: TableQuery) -> dict[str, Any]:
    # pandas takes 40 MB, which a service that is sent no tables need not hold.
    from cnpserve.parsing import compass
    from cnpserve.parsing.layout import table_of
    from cnpserve.parsing.points import reading_of
    from cnpserve.parsing.sheets import Source

    given: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in vars(query).items()
    }
    del given["north_up"]
    selecting = given.keys() & Selection.__dataclass_fields__.keys()
    selection = Selection(**{name: given.pop(name) for name in selecting})
    dialect = Dialect(**given)
    table = table_of(Source("The file", data, MOST_BYTES, MOST_LINES), dialect, selection)
    try:
        if query.north_up:
            selection = compass.north_up(table, selection)
        reading = reading_of(table, selection, dialect)
        if query.north_up:
            reading.warnings.extend(compass.about_sides(reading.x_names))
        found = {"columns": _columns(table), **_points(reading)}
        return found | _drivers(reading) | _outline(reading)
    except InvalidError as error:
        raise _WithColumnsError(error, _columns(table)) from None


@route("POST /v1/tables", TablePoints, query=TableQuery, upload=True)
async def read_table(call: Call) -> Response:
    """Read the points of a table in any format, as `cnp predict` does. Nothing is stored."""
    query = call.query(TableQuery, plus_is_space=True)
    data = await call.content(MOST_BYTES)
    return await call.answer(_LEAST_MS + len(data) / _BYTES_PER_MS, partial(_read, data, query))
