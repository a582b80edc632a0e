"""cnp predict"""

import csv
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from rich.console import Console
from rich.progress import Progress
from typer import Option

from cnpserve.analysis.answering import Reply
from cnpserve.cli.options import Columns, File, Modelling, say, with_flag_groups, written
from cnpserve.client.synchronous import Client, RemoteSession
from cnpserve.core.arrays import Floats
from cnpserve.core.replies import as_sent
from cnpserve.core.requests import SuggestionsRequest
from cnpserve.core.suggesting import Goal
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra

if TYPE_CHECKING:
    from cnpserve.parsing.points import FilePoints

_COLUMNS = ("mean", "variance", "lower", "upper")


@with_flag_groups
def predict(
    file: File,
    columns: Columns,
    modelling: Modelling,
    at: Annotated[list[str] | None, Option(help="Where to predict; on a map, as 1,2.")] = None,
    grid: Annotated[
        int | None, Option(min=1, help="Targets along each axis. Default: 200, or 50 on a map.")
    ] = None,
    fill_gaps: Annotated[bool, Option("--fill-gaps", help="Predict the missing rows.")] = False,
    ahead: Annotated[str | None, Option(help="Forecast this far: 20, 36h, 6mo.")] = None,
    step: Annotated[str | None, Option(help="Between targets. Default: the file's own.")] = None,
    suggest: Annotated[
        int | None, Option(min=1, max=256, help="Give the best places to measure next.")
    ] = None,
    goal: Annotated[Goal, Option(help="What --suggest is for.")] = "explore",
    interval: Annotated[float, Option(help="The share between lower and upper.")] = 0.9,
    output: Annotated[Path | None, Option(help="Default: standard output.")] = None,
    plot: Annotated[Path | None, Option(help="Draw a picture: .png, .svg or .pdf.")] = None,
    url: Annotated[str | None, Option(help="Load the file into this service.")] = None,
    session: Annotated[str | None, Option(help="The session there, made if need be.")] = None,
    ttl_seconds: Annotated[float | None, Option(help="That session's lifetime.")] = None,
) -> None:
    """Predict from a file's points and write CSV. It needs no server."""
    from cnpserve.analysis import targets as places
    from cnpserve.analysis.answering import Answerer

    ways = sum(map(bool, [at, grid, fill_gaps or ahead, suggest]))
    if ways > 1:
        raise InvalidError("Give only one of --at, --grid, --suggest and --fill-gaps or --ahead.")
    if step and not (fill_gaps or ahead):
        raise InvalidError("--step goes with --fill-gaps or --ahead.")
    if bool(url) != bool(session) or (ttl_seconds and not url):
        raise InvalidError("To load the file into a service, give both --url and --session.")
    if not 0 < interval < 1:
        raise InvalidError("--interval must lie between 0 and 1, as in 0.9.")
    for path in filter(None, [output, plot]):
        if path.resolve() == Path(file).resolve():
            raise InvalidError(f"{path} is the file being read. Write to another.")
    if plot:
        require_extra("plot", "--plot")

    points = columns.read(file, modelling.axes())
    axes, lonlat = len(points.x_names), bool(modelling.coordinates)
    if at:
        targets = places.listed(points, at)
    elif fill_gaps or ahead:
        forward = places.length(ahead, "--ahead", points.timed) if ahead else None
        spacing = places.length(step, "--step", points.timed) if step else None
        targets = places.gaps_and_future(points, fill_gaps, forward, spacing)
    else:
        targets = places.grid(points, grid or (200 if axes == 1 else 50), lonlat)

    if url and session:
        client = Client(url)
        options = modelling.options(points).model_dump()
        remote = _loaded(client.session(id=session, ttl_seconds=ttl_seconds, **options), points)
        if not (ways or output or plot):
            return
        picks = remote.suggest(suggest, goal=goal).x if suggest else []

        def answer(x: Floats) -> Reply:
            found = remote.predict(as_sent(x), interval=interval)
            return vars(found) | {"warnings": list(map(vars, found.warnings))}
    else:
        answerer = Answerer(modelling.engine(points), points.x, points.y)
        picks = (
            list(SuggestionsRequest(count=suggest, goal=goal).answer(answerer.whole)["x"])
            if suggest
            else []
        )

        def answer(x: Floats) -> Reply:
            return answerer.predict(x, interval, closely=bool(at or fill_gaps or ahead))

    chosen = np.reshape(picks, (-1, axes))
    rows = chosen if suggest else targets
    if not len(rows):
        say("there are no gaps to fill")
    nothing: Reply = {name: np.zeros(0) for name in (*_COLUMNS, "warnings")}
    reply = answer(rows) if len(rows) else nothing
    for warning in reply["warnings"]:
        say(f"warning: {warning['code']}: {warning['message']}")
    _write(output, points, rows, reply)
    if plot:
        from cnpserve.analysis import plots

        drawn = targets if len(targets) else points.x
        plots.plot(plot, points, drawn, reply if drawn is rows else answer(drawn), chosen)


def _loaded(remote: RemoteSession, points: "FilePoints") -> RemoteSession:
    order = points.x[:, 0].argsort(kind="stable")
    with Progress(console=Console(stderr=True)) as progress:
        bar = progress.add_task("loading", total=len(order))
        x, y = as_sent(points.x[order]), as_sent(points.y[order])
        done = remote.observe(x, y, progress=lambda count: progress.advance(bar, count))
    say(f"added {len(order)} points to the session {remote.id!r}, which now has {done.count}")
    return remote


def _write(path: Path | None, points: "FilePoints", targets: Floats, reply: Reply) -> None:
    outputs = len(points.y_names)
    suffixes = [f"_{name}" for name in points.y_names] if outputs > 1 else [""]
    # A spreadsheet would run a name that starts like a formula.
    names = ["'" * name.startswith(tuple("=+-@\t\r")) + name for name in points.x_names]
    table = [written(axis, points.timed) for axis in targets.T]
    table += [c.tolist() for key in _COLUMNS for c in reply[key].reshape(-1, outputs).T]
    with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(names + [key + suffix for key in _COLUMNS for suffix in suffixes])
        writer.writerows(zip(*table, strict=True))
