"""cnp scan"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cnpserve.cli.options import By, Columns, File, Modelling, with_flag_groups
from cnpserve.cli.output import (
    PICTURES,
    TABLES,
    Remarks,
    named,
    require_writable,
    say,
    tracked,
    write_csv,
)
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra

if TYPE_CHECKING:
    from cnpserve.core.status.replaying import Alarm
    from cnpserve.parsing.points import FilePoints

Scanned = list[tuple["FilePoints", list["Alarm"]]]
_FAULTS = ("likely_marker", "wild_values")
"""The reader's advice to leave such values out would hide what a scan is meant to find."""


@with_flag_groups
def scan(
    file: File,
    columns: Columns,
    modelling: Modelling,
    by: By = None,
    output: Annotated[Path | None, Option(help="A CSV file. Default: standard output.")] = None,
    plot: Annotated[Path | None, Option(help="A picture of the worst series: .png, .svg.")] = None,
) -> None:
    """Replay a file as if its rows came one by one, and list the alarms that they would raise."""
    from cnpserve.core.status.assessment import FEWEST_READINGS
    from cnpserve.core.status.replaying import believed_end

    require_writable(file, output, TABLES)
    require_writable(file, plot, PICTURES)
    if plot:
        require_extra("plot", "--plot")
    if modelling.window:
        raise InvalidError(
            "A scan judges each reading by all that came before. Leave --window out."
        )
    reading = columns.reading(file, by=by, unsaid=_FAULTS)
    if len(reading.x_names) > 1:
        raise InvalidError("A scan needs a series, with one --x.")
    series, remarks, scanned = reading.series(), Remarks(), Scanned()
    until = max(believed_end(points.x[:, 0]) for points in series)
    for points in tracked(series, "scanning"):
        scanned.append((points, _alarms(points, modelling, until)))
        distinct = len(set(points.x[:, 0].tolist()))
        if distinct < FEWEST_READINGS:
            note = (
                f"warning: under {FEWEST_READINGS} readings are too few to find spikes or shifts."
            )
            remarks.add("few", note, points.labels)
        if distinct < 0.75 * len(points.x):
            note = "warning: many rows share an x, and were averaged. Tell sensors apart with --by."
            remarks.add("shared", note, points.labels)
    remarks.say()
    write_csv(output, [*reading.label_names, "from", "to", "state", "score"], _rows(scanned))
    say(_summary(scanned))
    if plot:
        _plot(plot, scanned)


def _alarms(points: "FilePoints", modelling: Modelling, until: float) -> list["Alarm"]:
    """Rows at the same x count as their mean, as they do in a session."""
    import numpy as np

    from cnpserve.core.status.replaying import alarms
    from cnpserve.core.status.reporting import calendar_of

    engine = modelling.engine(points)
    engine.require("status")
    context = engine.context(points.x[:, 0], points.y[:, 0])
    x, place, counts = np.unique(context.x[:, 0], return_inverse=True, return_counts=True)
    return alarms(x, np.bincount(place, context.y[:, 0]) / counts, calendar_of(engine), until)


def _rows(scanned: Scanned) -> list[list[object]]:
    import numpy as np

    return [
        [
            *points.labels.values(),
            *points.clock.written(np.array([alarm.start, alarm.end])),
            alarm.state,
            round(alarm.score, 3),
        ]
        for points, alarms in scanned
        for alarm in alarms
    ]


def _summary(scanned: Scanned) -> str:
    states = Counter(alarm.state for _, alarms in scanned for alarm in alarms)
    counted = ", ".join(f"{count:,} {state}" for state, count in states.most_common()) or "none"
    if len(scanned) == 1:
        return f"alarms: {counted}"
    affected = sum(bool(alarms) for _, alarms in scanned)
    return f"alarms: {counted}, in {affected:,} of {len(scanned):,} series"


def _plot(path: Path, scanned: Scanned) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch
    from numpy import array

    from cnpserve.analysis.plots import BLUE, INK, MOST_PANELS, ORANGE, save

    def badness(alarms: list["Alarm"]) -> tuple[float, float]:
        return sum(a.end - a.start for a in alarms), sum(a.score for a in alarms)

    colours = {"spike": "#dc2626", "shift": ORANGE, "stuck": BLUE, "silent": "#6b7280"}
    shown = sorted(scanned, key=lambda each: badness(each[1]), reverse=True)[:MOST_PANELS]
    if len(shown) < len(scanned):
        say(f"note: the picture shows the {len(shown)} series that were longest in alarm.")
    # A dollar sign in a column's name must not start a formula.
    with rc_context({"text.parse_math": False, "date.converter": "concise"}):
        figure = Figure((10, 0.9 + 1.9 * len(shown)), layout="constrained")
        panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
        for axes, (points, alarms) in zip(panels, shown, strict=True):
            order, drawn = points.x[:, 0].argsort(), points.clock.drawn
            axes.plot(drawn(points.x[order, 0]), points.y[order, 0], color=INK, linewidth=0.6)
            for alarm in alarms:
                ends = drawn(array([alarm.start, alarm.end]))
                axes.axvspan(*ends, color=colours[alarm.state], alpha=0.35, linewidth=1.5)
            axes.set(ylabel=points.y_names[0], title=named(points.labels))
        key = [Patch(color=colour, alpha=0.5, label=state) for state, colour in colours.items()]
        figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False)
        save(figure, path)
