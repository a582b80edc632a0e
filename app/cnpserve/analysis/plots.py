"""Pictures of a prediction: a curve with its band, or maps of the mean and the spread."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from cnpserve.analysis.answering import Reply
from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints

BLUE, ORANGE, INK = "#2563eb", "#ea580c", "#1f2937"


def save(figure: Figure, path: Path) -> None:
    try:
        figure.savefig(
            path, dpi=110, metadata={"Software": None} if path.suffix == ".png" else None
        )
    except ValueError as error:
        raise InvalidError(f"{path} cannot be drawn: {error}") from None


def _curves(points: FilePoints, targets: Floats, reply: Reply, chosen: Floats) -> Figure:
    def shown(x: Floats) -> Any:
        return (x * 1e3).astype("datetime64[ms]") if points.timed else x

    figure = Figure((9, 1.2 + 2.6 * len(points.y_names)), layout="constrained")
    order = targets[:, 0].argsort()
    x, known = targets[order, 0], np.sort(points.x[:, 0])
    # The line is broken where much data lies between two targets, as when they fill gaps.
    between = np.diff(known.searchsorted(x))
    breaks = np.flatnonzero(between > 4 * np.median(between if len(x) > 1 else 0) + 0.5) + 1
    for output, name in enumerate(points.y_names):
        axes = figure.add_subplot(len(points.y_names), 1, output + 1)
        size = 4 if len(known) < 300 else 1.5
        axes.plot(shown(points.x[:, 0]), points.y[:, output], ".", color=INK, markersize=size)
        mean, lower, upper = (
            reply[key].reshape(len(x), -1)[order, output] for key in ("mean", "lower", "upper")
        )
        for run in np.split(np.arange(len(x)), breaks):
            at = shown(x[run])
            axes.fill_between(at, lower[run], upper[run], color=BLUE, alpha=0.25)
            axes.plot(at, mean[run], "-" if len(run) > 1 else ".", color=BLUE, linewidth=1.2)
        for place in shown(chosen[:, 0]):
            axes.axvline(place, color=ORANGE, linewidth=1)
        axes.set(xlabel=points.x_names[0], ylabel=name)
    return figure


def _maps(points: FilePoints, targets: Floats, reply: Reply, chosen: Floats) -> Figure:
    figure = Figure((11, 4.6 * len(points.y_names)), layout="constrained")
    across, up = (np.unique(axis) for axis in targets.T)
    order, extent = np.lexsort(targets.T[::-1]), np.ptp(points.x, axis=0)
    panels = figure.subplots(len(points.y_names), 2, squeeze=False)
    layers = [("mean", reply["mean"], "viridis"), ("sd", np.sqrt(reply["variance"]), "magma")]
    for (output, side), axes in np.ndenumerate(panels):
        title, layer, colours = layers[side]
        shade = layer.reshape(len(targets), -1)[order, output]
        if len(across) * len(up) == len(targets) and min(len(across), len(up)) > 1:
            drawn = axes.pcolormesh(across, up, shade.reshape(len(across), -1).T, cmap=colours)
        else:
            drawn = axes.scatter(*targets[order].T, c=shade, cmap=colours)
        axes.plot(*points.x[:: len(points.x) // 2000 + 1].T, ".", color="white", markersize=2.5)
        axes.plot(*chosen.T, "*", color=ORANGE, markeredgecolor="white", markersize=14)
        axes.set(xlabel=points.x_names[0], ylabel=points.x_names[1])
        axes.set_title(f"{points.y_names[output]}: {title}")
        axes.set_aspect("equal" if extent.max() < 5 * extent.min() else "auto")
        axes.locator_params(nbins=4)
        figure.colorbar(drawn, shrink=0.8)
    return figure


def plot(path: Path, points: FilePoints, targets: Floats, reply: Reply, chosen: Floats) -> None:
    """`chosen` [sites, axes] are suggested places to measure, which are marked."""
    # A dollar sign in a column's name must not start a formula.
    with rc_context({"text.parse_math": False}):
        draw = _curves if targets.shape[1] == 1 else _maps
        save(draw(points, targets, reply, chosen), path)
