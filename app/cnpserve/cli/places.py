"""The flags of `cnp predict` that say where to answer."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cnpserve.core.suggesting import Goal
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra

if TYPE_CHECKING:
    from pyproj import CRS

    from cnpserve.cli.options import Modelling


@dataclass(frozen=True)
class Places:
    at: Annotated[list[str] | None, Option(help="Where to predict; on a map, as 1,2.")] = None
    targets: Annotated[
        Path | None, Option(help="A table of places to predict at, or to suggest among.")
    ] = None
    grid: Annotated[
        int | None, Option(min=1, help="Targets along each axis. Default: 200, or 50 on a map.")
    ] = None
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="Predict the missing rows.")] = False
    ahead: Annotated[str | None, Option(help="Forecast this far: 20, 36h, 6mo.")] = None
    step: Annotated[str | None, Option(help="Between targets. Default: the file's own.")] = None
    as_of: Annotated[
        str | None, Option(help="Answer from the points up to this x alone, as it would have then.")
    ] = None
    suggest: Annotated[
        int | None, Option(min=1, max=256, help="Give the best places to measure next.")
    ] = None
    goal: Annotated[Goal, Option(help="What --suggest is for.")] = "explore"
    limit: Annotated[
        list[str] | None,
        Option(help='For --suggest: "cost<=0.1" on another column, or "a+b+c=100" on --x.'),
    ] = None
    bounds: Annotated[
        list[str] | None, Option(help="LOW,HIGH for each --x: the box of a grid or a search.")
    ] = None
    inside: Annotated[Path | None, Option(help="Keep to the polygons of this GeoJSON file.")] = None
    crs: Annotated[str | None, Option(help="The system of the two --x: EPSG:32633.")] = None

    def __post_init__(self) -> None:
        in_series = self.fill_gaps or self.ahead
        ways = [self.at, self.grid, in_series, self.suggest or self.targets]
        if sum(map(bool, ways)) > 1:
            raise InvalidError(
                "Give only one of --at, --grid, --suggest or --targets, and --fill-gaps or --ahead."
            )
        if self.limit and not self.suggest:
            raise InvalidError("--limit goes with --suggest.")
        if self.step and not in_series:
            raise InvalidError("--step goes with --fill-gaps or --ahead.")
        if self.as_of and (self.fill_gaps or self.suggest):
            raise InvalidError("--as-of goes with --ahead, --at, --targets or a grid.")
        if self.bounds and (self.at or in_series or (self.targets and not self.suggest)):
            raise InvalidError("--bounds goes with --grid or --suggest.")
        if self.inside or self.crs:
            require_extra("geo", "--inside" if self.inside else "--crs")

    @property
    def on_a_grid(self) -> bool:
        return not (self.at or self.targets or self.fill_gaps or self.ahead or self.suggest)

    @property
    def given(self) -> bool:
        """Whether the user asked for any answers."""
        return not self.on_a_grid or bool(self.grid or self.bounds or self.inside or self.as_of)

    def system(self, modelling: "Modelling") -> "CRS | None":
        """The coordinate reference system of x, if it is known. This needs the extra `geo`."""
        from cnpserve.analysis.geography import crs_named

        if not self.crs:
            return crs_named("EPSG:4326") if modelling.coordinates else None
        crs = crs_named(self.crs)
        if modelling.coordinates and not crs.is_geographic:
            raise InvalidError(f"--crs {self.crs} is not in degrees. Drop --coordinates lonlat.")
        return crs

    def implied(self, modelling: "Modelling") -> "Modelling":
        """A --crs in degrees means --coordinates lonlat."""
        crs = self.system(modelling) if self.crs else None
        return replace(modelling, coordinates="lonlat") if crs and crs.is_geographic else modelling
