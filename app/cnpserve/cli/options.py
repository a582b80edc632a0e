"""The flags that every command which reads a table shares, and the report of what was read."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from typer import Argument, Option

from cnpserve.cli.output import say
from cnpserve.core.arrays import Floats
from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.options import MOST_DRIVERS, MOST_INPUTS, Options, general_model, validated
from cnpserve.errors import InvalidError
from cnpserve.parsing.dialect import Dialect, Selection

if TYPE_CHECKING:
    from cnpserve.parsing.points import FilePoints, Reading

File = Annotated[str, Argument(help="CSV, TSV, .xlsx, JSON or Parquet; a dash for standard input.")]
By = Annotated[
    list[str] | None, Option(help="A column that tells series apart. Each gets its own answer.")
]
Noise = Annotated[
    str | None,
    Option(help="Each point's standard deviation: a column, or one number. 0 means exact."),
]
Drivers = Annotated[
    list[str] | None, Option(help="Columns that bear on y, and are known at the targets too.")
]
_catalog = functools.cache(Catalog)


@dataclass(frozen=True)
class Columns:
    x: Annotated[
        list[str] | None,
        Option(help="A column's name or number, once for each input. Date+Time joins two."),
    ] = None
    y: Annotated[list[str] | None, Option(help="The column to predict, or several.")] = None
    where: Annotated[list[str] | None, Option(help="Take only rows with COLUMN=VALUE.")] = None
    pool: Annotated[
        bool, Option("--pool", help="Take the rows as one series, though a column splits them.")
    ] = False
    missing: Annotated[
        list[str] | None, Option(help="A value of y or of a driver that means there is none.")
    ] = None
    encoding: Annotated[str, Option(help="The text's encoding.")] = "utf-8"
    separator: Annotated[str | None, Option(help="One character, or `tab`.")] = None
    sheet: Annotated[
        str | None, Option(help="A workbook's sheet. Default: the first visible table.")
    ] = None
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark.")] = None
    thousands: Annotated[Literal[".", ","] | None, Option(help="The mark of thousands.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    date_format: Annotated[str | None, Option(help="As for strptime, %y-%m-%d, or `excel`.")] = None
    timezone: Annotated[
        str | None, Option(help="The clock of times without an offset, and of days: Europe/Rome.")
    ] = None

    def dialect(self) -> Dialect:
        return Dialect(
            encoding=self.encoding,
            separator=self.separator,
            sheet=self.sheet,
            decimal=self.decimal,
            thousands=self.thousands,
            day_first=self.day_first,
            date_format=self.date_format,
            timezone=self.timezone,
            missing=tuple(self.missing or ()),
        )

    def reading(
        self,
        file: str,
        axes: int = 1,
        by: list[str] | None = None,
        noise: str | None = None,
        drivers: list[str] | None = None,
        unsaid: tuple[str, ...] = (),
        choices: bool = False,
        limited: tuple[str, ...] = (),
    ) -> "Reading":
        """Read the file, and say what was read. `axes` is how many --x to take if none is named.

        `unsaid` are the codes of warnings that the command has no use for. The last two are
        those of a `Selection`.
        """
        from cnpserve.parsing.points import read
        from cnpserve.parsing.sheets import opened

        x, y, groups, where = (tuple(given or ()) for given in (self.x, self.y, by, self.where))
        selection = Selection(x, y, axes, groups, where, noise, self.pool, tuple(drivers or ()))
        selection = replace(selection, choices=choices, limited=limited)
        reading = read(opened(file), selection, self.dialect())
        _report(reading, unsaid)
        return reading

    def read(self, file: str, axes: int = 1, id: str | None = None) -> "FilePoints":
        """All points together. `id` names a column that says which curve each belongs to."""
        from cnpserve.parsing.points import with_ids

        return with_ids(self.reading(file, axes, [id] if id else None))


def _ranges(names: list[str], columns: Floats) -> str:
    return ", ".join(
        f"{name!r} from {np.nanmin(values):.15g} to {np.nanmax(values):.15g}"
        for name, values in zip(names, columns.T, strict=True)
    )


def _report(reading: "Reading", unsaid: tuple[str, ...]) -> None:
    from cnpserve.parsing.questions import listing

    measured = ~np.isnan(reading.y).all(1)
    inputs = [
        f"{name!r} among {listing(list(clock.choices))}"
        if clock.choices
        else f"{name!r} from {' to '.join(clock.written(np.array([x.min(), x.max()])))}"
        for name, clock, x in zip(
            reading.x_names, reading.clocks, reading.x[measured].T, strict=True
        )
    ]
    outputs = _ranges(reading.y_names, reading.y)
    groups = f" in {len(reading.groups()):,} groups" if reading.by else ""
    say(f"read {measured.sum()} points{groups}: x = {', '.join(inputs)}; y = {outputs}")
    if reading.drivers is not None:
        known = ~np.isnan(reading.drivers)
        say(
            f"drivers = {_ranges(reading.driver_names, reading.drivers)}; rows with drivers and "
            f"no y: {(known.any(1) & ~measured).sum():,}; points that lack a driver: "
            f"{(~known.all(1) & measured).sum():,}"
        )
    for note in reading.notes:
        say(note)
    for warning in reading.warnings:
        if warning.code not in unsaid:
            say(f"warning: {warning.message}")


@dataclass(frozen=True)
class Modelling:
    model: Annotated[
        str | None, Option(help="Default: curve, field for two --x, and surface for more.")
    ] = None
    models: Annotated[Path | None, Option(help="A folder of your own models.")] = None
    window: Annotated[str | None, Option(help="Keep only the latest stretch: 500, 30d.")] = None
    transform: Annotated[Literal["log"] | None, Option(help="For positive, skewed y.")] = None
    coordinates: Annotated[
        Literal["lonlat"] | None, Option(help="x is longitude, then latitude.")
    ] = None
    y_min: Annotated[float | None, Option(help="y cannot be lower than this.")] = None
    y_max: Annotated[float | None, Option(help="y cannot be higher than this.")] = None
    periods: Annotated[list[str] | None, Option(help="Cycles that you know of: 12, 7d.")] = None
    holidays: Annotated[
        list[str] | None, Option(help="A country or region, such as US or ES-MD, or dates.")
    ] = None
    whole: Annotated[list[str] | None, Option(help="The --x that are whole numbers.")] = None
    log: Annotated[list[str] | None, Option(help="The --x that span decades.")] = None

    @property
    def takes_choices(self) -> bool:
        return self.axes() == 1

    def settled(self, reading: "Reading", limited: bool = False) -> "Modelling":
        """With the model that this file needs: only `surface` takes inputs of other kinds, and a
        curve takes no limits."""
        limited &= len(reading.x_names) == 1
        if not (
            limited or self.whole or self.log or any(clock.choices for clock in reading.clocks)
        ):
            return self
        return replace(self, model=self.model or "surface")

    def _inputs(self, points: "FilePoints") -> int | list[dict[str, Any]]:
        from cnpserve.analysis.answering import session_names
        from cnpserve.parsing.cells import folded

        if not (self.whole or self.log or points.has_choices):
            return len(points.x_names)
        inputs: list[dict[str, Any]] = [
            {"name": name} | ({"choices": list(clock.choices)} if clock.choices else {})
            for name, clock in zip(session_names(points.x_names), points.clocks, strict=True)
        ]
        numbers = {folded(n): i for i, n in enumerate(points.x_names) if "choices" not in inputs[i]}
        for flag, names in (("--whole", self.whole), ("--log", self.log)):
            for name in names or ():
                if (axis := numbers.get(folded(name))) is None:
                    raise InvalidError(
                        f"{flag} {name} must name one of the --x that holds numbers."
                    )
                if flag == "--log" and (wrong := points.x[:, axis] <= 0).any():
                    raise InvalidError(
                        f"--log {name} needs values above zero, and line "
                        f"{points.lines[wrong][0]} has {points.x[wrong, axis][0]:g}."
                    )
                inputs[axis] |= {"log": True} if flag == "--log" else {"step": 1}
        return inputs

    def log_axes(self, x_names: list[str]) -> list[int]:
        from cnpserve.parsing.cells import folded

        named = set(map(folded, self.log or ()))
        return [axis for axis, name in enumerate(x_names) if folded(name) in named]

    def axes(self) -> int:
        """How many columns make x, where the user names none."""
        return 2 if self.coordinates or (self.model or "").partition("@")[0] == "field" else 1

    def model_for(self, axes: int) -> str:
        if axes > MOST_INPUTS:
            raise InvalidError(f"There are {axes} --x, and no model takes over {MOST_INPUTS}.")
        return self.model or general_model(axes)

    def is_surface(self, axes: int) -> bool:
        return self.model_for(axes).partition("@")[0] == "surface"

    def require_possible(self, points: "FilePoints") -> None:
        """Refuse, by its line, a point that the options rule out."""
        y, x = points.y, points.x
        rules = []
        if self.transform and (y == 0).any() and (y >= 0).all():
            raise InvalidError(
                f"--transform log needs y above zero, and line {points.lines[(y == 0).any(1)][0]} "
                "has 0. Leaving out real zeros would raise the answer, so give --y-min 0 in place "
                "of the flag. If 0 means that there is no value, give --missing 0."
            )
        if self.transform:
            rules.append((y <= 0, y, "--transform log needs y above zero"))
        if self.y_min is not None:
            rules.append((y < self.y_min, y, f"--y-min is {self.y_min:g}"))
        if self.y_max is not None:
            rules.append((y > self.y_max, y, f"--y-max is {self.y_max:g}"))
        for broken, values, rule in rules:
            if broken.any():
                raise InvalidError(
                    f"{rule}, and line {points.lines[broken.any(1)][0]} has {values[broken][0]:g}. "
                    "Drop the flag, or leave that out with --missing."
                )
        if self.coordinates and x.shape[1] == 2 and (off := np.abs(x) > [360, 90]).any():
            raise InvalidError(
                f"--coordinates lonlat takes a longitude and then a latitude, in degrees, and line "
                f"{points.lines[off.any(1)][0]} has {x[off][0]:g}. Check the order of the two --x."
            )

    def doubts(self, reading: "Reading") -> list[str]:
        """Warnings about options that may not mean, for this file, what the user takes them to."""
        clock = reading.clocks[0]
        if self.holidays and clock.zone is not None and not clock.named:
            return ["warning: holidays begin at midnight UTC. For local days, give --timezone."]
        return []

    def _holidays(self, points: "FilePoints") -> str | list[str] | None:
        if not (given := split(self.holidays)):
            return None
        if points.clock.unit != 1:
            raise InvalidError(
                "--holidays needs x to be dates or times. For Unix milliseconds, add --timezone."
            )
        return given[0] if len(given) == 1 and given[0][:1].isalpha() else given

    def options(self, points: "FilePoints", capabilities: list[str] | None = None) -> Options:
        """`capabilities` are the model's, where it is not installed here."""
        from cnpserve.analysis.answering import driver_names

        self.require_possible(points)
        if (count := len(points.driver_names)) > MOST_DRIVERS:
            raise InvalidError(f"There are {count} --drivers, and the most is {MOST_DRIVERS}.")
        name, clock, axes = self.model_for(len(points.x_names)), points.clock, len(points.x_names)
        if capabilities is None:
            capabilities = Engine(_catalog(self.models).find(name), Options()).capabilities
        on_a_clock = clock.named and isinstance(clock.zone, ZoneInfo) and "timezone" in capabilities
        inputs = self._inputs(points)
        given = {
            "model": name,
            "window": clock.length(self.window, "--window") if self.window else None,
            "transform": self.transform,
            "coordinates": self.coordinates,
            "y_min": self.y_min,
            "y_max": self.y_max,
            "timezone": str(clock.zone) if on_a_clock else None,
            "periods": [clock.length(text, "--periods") for text in split(self.periods)] or None,
            "inputs": inputs if "inputs" in capabilities or inputs != axes else None,
            "drivers": driver_names(points),
            "holidays": self._holidays(points),
        }
        return validated(Options, given)

    def outputs(self, axes: int) -> int:
        """How many y the model takes at once."""
        return _catalog(self.models).find(self.model_for(axes)).manifest.outputs.size

    def engine(self, points: "FilePoints") -> Engine:
        options = self.options(points)
        engine = Engine(_catalog(self.models).find(options.model), options)
        engine.require("interval")
        wanted = engine.family.axes, engine.manifest.outputs.size
        if wanted != (len(points.x_names), len(points.y_names)):
            raise InvalidError(
                f"The model {options.model!r} takes {wanted[0]} --x and {wanted[1]} --y, and got "
                f"{len(points.x_names)} and {len(points.y_names)}."
            )
        return engine


def split(texts: list[str] | None) -> list[str]:
    """The values of a flag that may be repeated, or given as a list with commas."""
    return [part for text in texts or () for part in text.split(",")]


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer the fields of each parameter that is a dataclass as flags of the command."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: inspect.signature(parameter.annotation).parameters
        for name, parameter in parameters.items()
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation)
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
