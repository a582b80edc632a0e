"""From the flags that say where to answer, to each group's targets."""

from dataclasses import replace

import numpy as np

from cnpserve.analysis import targets
from cnpserve.analysis.answering import Search
from cnpserve.analysis.targets import Grid, Targets
from cnpserve.cli.options import Modelling
from cnpserve.cli.output import say
from cnpserve.cli.places import Places
from cnpserve.core.arrays import Floats
from cnpserve.core.families.surface.screening import stray_places
from cnpserve.core.sphere import Projection
from cnpserve.core.timeline.strays import without_strays
from cnpserve.errors import InvalidError
from cnpserve.parsing import doubts
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.places import Listed, read_places
from cnpserve.parsing.points import Group, Reading
from cnpserve.parsing.questions import counted, listing
from cnpserve.parsing.sheets import opened

_CANDIDATES = 2500
_MOST_CANDIDATES_ALONG = 700
"""About so many places inside a boundary are searched, on a grid no finer than this."""


def with_untried_choices(reading: Reading, places: Places, dialect: Dialect) -> Reading:
    """A table of targets may have choices that no run has had."""
    if not (places.targets and any(clock.choices for clock in reading.clocks)):
        return reading
    listed = read_places(opened(str(places.targets)), reading, dialect)[0]
    for name, old, new in zip(reading.x_names, reading.clocks, listed.clocks, strict=True):
        if untried := new.choices[len(old.choices) :]:
            say(f"no run has had {listing(list(untried))} for {name!r}")
    return replace(reading, clocks=list(listed.clocks))


class Planner:
    def __init__(
        self, places: Places, modelling: Modelling, reading: Reading, dialect: Dialect
    ) -> None:
        self._places, self._reading = places, reading
        self.lonlat, self._window = bool(modelling.coordinates), modelling.window
        if (places.inside or places.crs) and len(reading.x_names) != 2:
            raise InvalidError("--inside and --crs need a map, with two --x.")
        if self.lonlat:
            for doubt in doubts.about_coordinates(reading.x_names):
                say(f"warning: {doubt.message}")
            modelling.require_possible(reading.points())
        self._box = (
            targets.box_of(places.bounds, reading.clocks, self.lonlat) if places.bounds else None
        )
        self._boundary, self.outlines = None, []
        if places.inside or places.crs:
            from cnpserve.analysis import geography

            crs = places.system(modelling)
            if crs and (warning := geography.misplacement(reading.x, crs)):
                say(f"warning: {warning}")
            if places.inside:
                self._boundary = geography.Boundary(places.inside, reading.x, crs)
                self.outlines = self._boundary.outlines()
                if outside := len(reading.x) - self._boundary.sites_inside:
                    say(f"{places.inside} leaves out {counted(outside, 'site')}, which still count")
        self._listed = self._listed_places(dialect)
        limited = places.inside or places.targets or places.bounds
        if (
            places.suggest
            and not modelling.is_surface(len(reading.x_names))
            and len(reading.x_names) == 2
            and not limited
        ):
            say("searching the whole box around the data; --inside or --targets keeps to a site")

    def _listed_places(self, dialect: Dialect) -> Listed | None:
        if self._places.at:
            listed = Listed(targets.listed(self._places.at, self._reading.clocks))
        elif self._places.targets:
            listed, notes = read_places(opened(str(self._places.targets)), self._reading, dialect)
            for note in notes:
                say(note)
        else:
            return None
        if outside := len(listed.x) - len(self._inside(Targets(listed.x)).x):
            say(f"left out {counted(outside, 'target')} outside {self._places.inside}")
        return listed

    def _listed_for(self, group: Group, listed: Listed) -> Targets:
        if not (rows := listed.rows_for(group.labels)).any() and listed.by:
            raise InvalidError(f"{self._places.targets} has no row for this group.")
        drivers = None if listed.drivers is None else listed.drivers[rows]
        x, grid = listed.x[rows], None
        if self._places.targets and x.shape[1] == 2 and len(x):
            grid = targets.grid_of(targets.unwrapped(x, self._reading.x) if self.lonlat else x)
        return self._inside(Targets(x, grid=grid, drivers=drivers))

    def _inside(self, found: Targets) -> Targets:
        if not self._boundary or not len(found.x):
            return found
        if not (kept := self._boundary.holds(found.x)).any():
            raise InvalidError(f"No target lies inside {self._places.inside}.")
        grid = found.grid and Grid(found.grid.axes, found.grid.cells[kept])
        drivers = None if found.drivers is None else found.drivers[kept]
        return Targets(found.x[kept], found.notes, grid, drivers)

    def _extent(self, group: Group) -> Floats:
        x = self._reading.x[group.rows][~np.isnan(self._reading.y[group.rows]).all(1)]
        if self._box is not None:
            return self._box
        if not self._boundary:
            return targets.extent(self._used(x), self.lonlat)
        corners = np.concatenate(self.outlines)
        return targets.extent(targets.unwrapped(corners, x) if self.lonlat else corners, False)

    def _used(self, x: Floats) -> Floats:
        """The distinct places of x [rows, axes], without those that a model leaves out."""
        if x.shape[1] == 1:
            known = np.unique(x)
            return known[without_strays(known), None]
        x = np.unique(x, axis=0)
        return x[~stray_places(Projection(x)(x) if self.lonlat else x)]

    def as_written(self, x: Floats) -> Floats:
        return targets.like_the_file(x, self._reading.x) if self.lonlat else x

    def grid(self, group: Group, count: int | None = None) -> Targets:
        found = self._inside(targets.grid(self._extent(group), count, self._reading.clocks))
        return found._replace(x=self.as_written(found.x))

    def targets(self, group: Group) -> Targets:
        """Not for --suggest, whose targets come from `search`."""
        reading = self._reading
        if reading.drivers is None:
            return self._placed(group, None)
        drivers = reading.drivers[group.rows]
        return targets.with_drivers(self._placed(group, drivers), reading.x[group.rows], drivers)

    def _placed(self, group: Group, drivers: Floats | None) -> Targets:
        places, reading = self._places, self._reading
        if self._listed is not None:
            return self._listed_for(group, self._listed)
        if places.on_a_grid:
            return self.grid(group, places.grid)
        x, measured = reading.x[group.rows], ~np.isnan(reading.y[group.rows])
        return self._inside(
            targets.gaps_and_future(
                x,
                measured,
                reading.clocks[0],
                places.fill_gaps,
                places.ahead,
                places.step,
                self._window,
                drivers,
            )
        )

    def search(self, group: Group, count: int) -> Search:
        if self._listed is not None:
            candidates = self._listed_for(group, self._listed).x
            return Search(count, self._places.goal, candidates, self._box)
        if not self._boundary:
            return Search(count, self._places.goal, None, self._box)
        share = min(self._boundary.share_of(self._extent(group)), 1)
        along = min(round((_CANDIDATES / share) ** 0.5), _MOST_CANDIDATES_ALONG)
        # The centres of a grid's cells, as a place on the very edge is seldom of use.
        box = self._extent(group)
        cell = np.ptp(box, axis=1, keepdims=True) / along
        centres = targets.grid(box + cell * [0.5, -0.5], along).x
        decimals = 1 - int(np.floor(np.log10(cell.max())))
        candidates = self._inside(Targets(centres.round(decimals))).x
        return Search(count, self._places.goal, self.as_written(candidates))
