"""Pictures of a prediction: a curve with its band, maps, or cuts along each of many inputs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

from cnpserve.analysis.answering import Columns
from cnpserve.analysis.targets import Targets, after_closures, extent, unwrapped
from cnpserve.core.arrays import Floats, Ints
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints

BLUE, ORANGE, INK = "#2563eb", "#ea580c", "#1f2937"
MOST_PANELS = 8
_MOST_DOTS = 20_000
_HISTORY = 10
"""Before a forecast, a picture shows this many times its length, or 200 points if that is more."""
_CUT_TARGETS = 60
_WILD = 2
"""A reading that lies this many times the height of the rest beyond it does not set the y axis."""


class Panel(NamedTuple):
    """One y of one group."""

    title: str
    points: FilePoints
    output: int
    targets: Targets
    columns: Columns
    chosen: Floats
    """[sites, axes]: suggested places to measure, which are marked."""

    def column(self, name: str) -> Floats:
        return self.columns[name][:, self.output]


class Setting(NamedTuple):
    lonlat: bool = False
    above: float | None = None
    outlines: Sequence[Floats] = ()
    log_axes: Sequence[int] = ()


def save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(
            path, dpi=110, metadata={"Software": None} if path.suffix == ".png" else None
        )
    except ValueError as error:
        raise InvalidError(f"{path} cannot be drawn: {error}") from None


def _band(axes: Axes, at: Any, panel: Panel, rows: Any) -> None:
    mean, lower, upper = (panel.column(name)[rows] for name in ("mean", "lower", "upper"))
    if len(mean) == 1:
        axes.vlines(at, lower, upper, color=BLUE, alpha=0.4)
    axes.fill_between(at, lower, upper, color=BLUE, alpha=0.25, linewidth=0)
    axes.plot(at, mean, "-" if len(mean) > 1 else ".", color=BLUE, linewidth=1.2)


def _shown(panel: Panel) -> Ints:
    """The points that a curve's picture has room for."""
    x, known = panel.targets.x[:, 0], np.sort(panel.points.x[:, 0])
    shown = np.arange(len(known))
    if x.min() > known[-1]:
        start = min(known[-1] - _HISTORY * (x.max() - known[-1]), known[-200:][0])
        shown = np.flatnonzero(panel.points.x[:, 0] >= start)
    return shown[:: len(shown) // _MOST_DOTS + 1]


def _dots(axes: Axes, at: Any, y: Floats, band: Floats, size: float) -> None:
    """Readings y [points]. A few wild ones would flatten the band, so they stand at the edge."""
    few, ordered = len(y) // 100 + 1, np.sort(y)
    usual = np.concatenate([ordered[few:-few], band])
    reach = _WILD * np.ptp(usual) if len(y) >= 20 and np.ptp(ordered[few:-few]) else np.inf
    high, low = y > usual.max() + reach, y < usual.min() - reach
    axes.plot(at[~high & ~low], y[~high & ~low], ".", color=INK, markersize=size)
    for wild, edge, marker in ((high, 0.98, "^"), (low, 0.02, "v")):
        if wild.any():
            axes.plot(
                at[wild],
                np.full(wild.sum(), edge),
                marker,
                color=ORANGE,
                transform=axes.get_xaxis_transform(),
                label=f"off the scale, to {max(y[wild], key=abs):.4g}",
            )
            axes.legend(fontsize=8)


def _curve(axes: Axes, panel: Panel, setting: Setting, dot_size: float) -> None:
    points, clock = panel.points, panel.points.clock
    order, shown = panel.targets.x[:, 0].argsort(), _shown(panel)
    x, known = panel.targets.x[order, 0], np.sort(points.x[:, 0])
    at = np.asarray(clock.drawn(points.x[shown, 0]))
    band = np.concatenate([panel.column("lower"), panel.column("upper")])
    _dots(axes, at, points.y[shown, panel.output], band, dot_size)
    # The line is broken where much data lies between two targets, as when they fill gaps.
    between = np.diff(known.searchsorted(x))
    apart = between > 4 * np.median(between if len(x) > 2 else 0) + 0.5
    breaks = np.flatnonzero(apart | after_closures(known, clock, x)) + 1
    for run in np.split(np.arange(len(x)), [] if panel.targets.grid else breaks):
        _band(axes, clock.drawn(x[run]), panel, order[run])
    for place in clock.drawn(panel.chosen[:, 0]):
        axes.axvline(place, color=ORANGE, linewidth=1)
    if setting.above is not None:
        axes.axhline(setting.above, color=INK, linestyle="--", linewidth=0.8)
    axes.set(xlabel=points.x_names[0], ylabel=points.y_names[panel.output], title=panel.title)


def _curves(panels: list[Panel], setting: Setting) -> Figure:
    figure = Figure((9, 1.2 + 2.6 * len(panels)), layout="constrained")
    dot_size = 4 if max(len(_shown(panel)) for panel in panels) < 300 else 1.5
    for axes, panel in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
        _curve(axes, panel, setting, dot_size)
    return figure


def _map(axes: Axes, panel: Panel, shade: Floats, setting: Setting, **style: Any) -> Any:
    def placed(x: Floats) -> Floats:
        return unwrapped(x, panel.points.x) if setting.lonlat else x

    grid, points = panel.targets.grid, panel.points
    if grid and min(map(len, grid.axes)) > 1:
        drawn: Any = axes.pcolormesh(*grid.axes, grid.pixels(shade).T, **style)
    else:
        east, north = placed(panel.targets.x).T
        drawn = axes.scatter(east, north, c=shade, **style)
    for outline in setting.outlines:
        axes.plot(*placed(outline).T, color=INK, linewidth=1)
    sites = placed(points.x)[:: len(points.x) // 2000 + 1]
    axes.plot(
        *sites.T, "o", color="white", markeredgecolor=INK, markeredgewidth=0.4, markersize=2.5
    )
    axes.plot(*placed(panel.chosen).T, "*", color=ORANGE, markeredgecolor="white", markersize=14)
    axes.set(xlabel=points.x_names[0], ylabel=points.x_names[1])
    lengths = np.ptp(extent(points.x, setting.lonlat), axis=1)
    if lengths.max() < 5 * lengths.min():
        # A degree of longitude shrinks with the cosine of the latitude.
        axes.set_aspect(
            1 / max(np.cos(np.radians(sites[:, 1].mean())), 0.1) if setting.lonlat else 1
        )
    axes.locator_params(nbins=4)
    axes.ticklabel_format(useOffset=False, style="plain")
    return drawn


def _maps(panels: list[Panel], setting: Setting) -> Figure:
    count = 2 if setting.above is None else 3
    figure = Figure((5.4 * count, 4.4 * len(panels)), layout="constrained")
    for row, panel in zip(figure.subplots(len(panels), count, squeeze=False), panels, strict=True):
        layers: list[tuple[str, Floats, dict[str, Any]]] = [
            ("mean", panel.column("mean"), {"cmap": "viridis"}),
            ("sd", np.sqrt(panel.column("variance")), {"cmap": "magma"}),
        ]
        if setting.above is not None:
            style = {"cmap": "Blues", "vmin": 0, "vmax": 1}
            layers.append((f"chance above {setting.above:g}", panel.column("above"), style))
        for axes, (name, shade, style) in zip(row, layers, strict=True):
            figure.colorbar(_map(axes, panel, shade, setting, **style), shrink=0.8)
            axes.set_title(f"{panel.points.y_names[panel.output]}: {name}\n{panel.title}".strip())
    return figure


def cuts(x: Floats, through: Floats, log_axes: Sequence[int]) -> Targets:
    """A line along each axis of the data x [points, axes], all passing `through` one place."""
    lines = np.tile(through, (x.shape[1], _CUT_TARGETS, 1))
    for axis, values in enumerate(x.T):
        ends = min(values.min(), through[axis]), max(values.max(), through[axis])
        spaced = np.geomspace if axis in log_axes else np.linspace
        lines[axis, :, axis] = spaced(*ends, _CUT_TARGETS)
    return Targets(lines.reshape(-1, x.shape[1]))


def _cuts(panels: list[Panel], setting: Setting) -> Figure:
    names = panels[0].points.x_names
    figure = Figure((1 + 2.6 * len(names), 0.6 + 2.8 * len(panels)), layout="constrained")
    rows = figure.subplots(len(panels), len(names), squeeze=False, sharey="row")
    for row, panel in zip(rows, panels, strict=True):
        points = panel.points
        for axis, axes in enumerate(row):
            line, clock = slice(axis * _CUT_TARGETS, (axis + 1) * _CUT_TARGETS), points.clocks[axis]
            dots = slice(None, None, len(points.x) // 2000 + 1)
            axes.plot(
                clock.drawn(points.x[dots, axis]),
                points.y[dots, panel.output],
                ".",
                color=INK,
                alpha=0.25,
                markersize=3,
            )
            _band(axes, clock.drawn(panel.targets.x[line, axis]), panel, line)
            for place in clock.drawn(panel.chosen[:1, axis]):
                axes.axvline(place, color=ORANGE, linewidth=1)
            axes.set_xlabel(names[axis])
            if axis in setting.log_axes:
                axes.set_xscale("log")
                # Its usual labels are formulas, which `plot` turns off.
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(LogFormatter())
            if clock.choices:
                axes.set_xticks(range(len(clock.choices)), clock.choices, rotation=90)
        row[0].set_ylabel(f"{panel.title}\n{points.y_names[panel.output]}".strip())
    held = "the first suggestion" if len(panels[0].chosen) else "their medians"
    figure.suptitle(f"Each input varied, with the others held at {held}", fontsize=10)
    return figure


def plot(path: Path, panels: list[Panel], setting: Setting) -> None:
    """With three axes or more, or with choices, each panel's targets are its `cuts`."""
    # A dollar sign in a column's name must not start a formula.
    with rc_context({"text.parse_math": False, "date.converter": "concise"}):
        axes = len(panels[0].points.x_names)
        in_cuts = axes > 2 or panels[0].points.has_choices
        draw = _cuts if in_cuts else _curves if axes == 1 else _maps
        save(draw(panels, setting), path)
