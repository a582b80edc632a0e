"""The flags that every command which reads a table shares, and the report of what was read."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from typer import Argument, Option

from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import Options, validated
from cnpserve.core.times import iso_times
from cnpserve.errors import InvalidError
from cnpserve.parsing.dialect import Dialect

if TYPE_CHECKING:
    from cnpserve.parsing.points import FilePoints

File = Annotated[str, Argument(help="CSV, TSV or .xlsx; a dash for standard input.")]


def say(text: str) -> None:
    print(text, file=sys.stderr)


def written(x: Floats, timed: bool) -> list[str]:
    """One axis of x, in the form that the file had it."""
    if not timed:
        return [f"{value:.15g}" for value in x.tolist()]
    times = iso_times(x if np.ptp(x) < 1e5 else x.round(3)) if len(x) else []
    return [time[:10] for time in times] if not (x % 86400).any() else times


@dataclass(frozen=True)
class Columns:
    x: Annotated[
        list[str] | None,
        Option(help="A column's name or number; twice for a map. Date+Time joins two."),
    ] = None
    y: Annotated[list[str] | None, Option(help="The column to predict.")] = None
    missing: Annotated[list[str] | None, Option(help="A y that means there is none.")] = None
    encoding: Annotated[str, Option(help="The text's encoding.")] = "utf-8"
    separator: Annotated[str | None, Option(help="One character, or `tab`.")] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet. Default: the first.")] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    thousands: Annotated[Literal[".", ","] | None, Option(help="The mark of thousands.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    date_format: Annotated[str | None, Option(help="As for strptime: %y-%m-%d.")] = None

    def read(self, file: str, axes: int = 1, id: str | None = None) -> "FilePoints":
        from cnpserve.parsing.points import read_points

        separator = "\t" if self.separator in ("tab", "\\t") else self.separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
            raise InvalidError("--separator must be one character, or the word tab.")
        if self.decimal and self.decimal == self.thousands:
            raise InvalidError("--decimal and --thousands must differ.")
        dialect = Dialect(
            encoding=self.encoding,
            separator=separator,
            sheet=self.sheet,
            decimal=self.decimal,
            thousands=self.thousands,
            day_first=self.day_first,
            date_format=self.date_format,
            missing=tuple(self.missing or ()),
        )
        points = read_points(file, self.x or [], self.y or [], dialect, axes, id)
        _report(points)
        return points


def _report(points: "FilePoints") -> None:
    spans = [
        f"{name!r} from {' to '.join(written(np.array([axis.min(), axis.max()]), timed))}"
        for names, table, timed in (
            (points.x_names, points.x, points.timed),
            (points.y_names, points.y, False),
        )
        for name, axis in zip(names, table.T, strict=True)
    ]
    axes = len(points.x_names)
    say(
        f"read {len(points.x)} points: x = {', '.join(spans[:axes])}; y = {', '.join(spans[axes:])}"
    )
    for note in points.notes:
        say(note)
    for warning in points.warnings:
        say(f"warning: {warning}")


@dataclass(frozen=True)
class Modelling:
    model: Annotated[str | None, Option(help="Default: curve, or field for two --x.")] = None
    models: Annotated[Path | None, Option(help="A folder of your own models.")] = None
    window: Annotated[str | None, Option(help="Keep only the latest stretch: 500, 30d.")] = None
    transform: Annotated[Literal["log"] | None, Option(help="For positive, skewed y.")] = None
    coordinates: Annotated[
        Literal["lonlat"] | None, Option(help="x is longitude, then latitude.")
    ] = None

    def axes(self) -> int:
        """How many columns make x, where the user names none."""
        return 2 if self.coordinates or (self.model or "").partition("@")[0] == "field" else 1

    def options(self, points: "FilePoints") -> Options:
        from cnpserve.analysis.targets import length

        if self.transform and (wrong := np.flatnonzero((points.y <= 0).any(1))).size:
            raise InvalidError(
                f"--transform log needs y above zero, and line {points.lines[wrong[0]]} has "
                f"{points.y[wrong[0]].min():g}. Drop the flag, or leave that out with --missing."
            )
        given = {
            "model": self.model or ("curve" if len(points.x_names) == 1 else "field"),
            "window": self.window and length(self.window, "--window", points.timed),
            "transform": self.transform,
            "coordinates": self.coordinates,
        }
        return validated(Options, given)

    def engine(self, points: "FilePoints") -> Engine:
        options = self.options(points)
        engine = Engine(Catalog(self.models).find(options.model), options)
        engine.require("interval")
        wanted = engine.manifest.inputs.size, engine.manifest.outputs.size
        if wanted != (len(points.x_names), len(points.y_names)):
            raise InvalidError(
                f"The model {options.model!r} takes {wanted[0]} --x and {wanted[1]} --y, and got "
                f"{len(points.x_names)} and {len(points.y_names)}."
            )
        return engine


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each `Columns` or `Modelling` parameter as flags of the command."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in parameters.items()
        if parameter.annotation in (Columns, Modelling)
    }

    @functools.wraps(command)
    def flat(**flags: Any) -> None:
        for name, fields in groups.items():
            flags[name] = parameters[name].annotation(**{f: flags.pop(f) for f in fields})
        command(**flags)

    shown = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for each in groups.get(name, {name: parameter}).values()
    ]
    flat.__dict__["__signature__"] = inspect.Signature(shown)
    flat.__annotations__ = {each.name: each.annotation for each in shown}
    return flat
