"""cnp check"""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cnpserve.cli.options import By, Columns, File, Modelling, Noise, with_flag_groups
from cnpserve.cli.output import Remarks, say, tracked
from cnpserve.errors import InvalidError
from cnpserve.markdown import table

if TYPE_CHECKING:
    from cnpserve.analysis.checking import Trial

Checked = list[tuple[dict[str, str], "Trial"]]
"""Each trial, with the labels of its series."""


@with_flag_groups
def check(
    file: File,
    columns: Columns,
    modelling: Modelling,
    by: By = None,
    noise: Noise = None,
    horizon: Annotated[
        str | None, Option(help="The length of a gap or forecast. Default: 4%, at most 48 rows.")
    ] = None,
) -> None:
    """Hide parts of a file, and say how well the model and plain methods predict them."""
    from cnpserve.analysis import checking
    from cnpserve.parsing.doubts import about_coordinates

    reading = columns.reading(file, modelling.axes(), by, noise)
    if horizon and len(reading.x_names) > 1:
        raise InvalidError("--horizon needs a series, with one --x.")
    for doubt in about_coordinates(reading.x_names) if modelling.coordinates else ():
        say(f"warning: {doubt.message}")
    stretch = reading.clocks[0].length(horizon, "--horizon") if horizon else None
    series, remarks, checked = reading.series(), Remarks(), Checked()
    for points in tracked(series, "checking"):
        engine = modelling.engine(points)
        if note := checking.shortening(points):
            remarks.add("shortened", note, points.labels)
        try:
            checked += [(points.labels, trial) for trial in checking.check(engine, points, stretch)]
        except InvalidError as error:
            if points is series[-1] and not checked:
                raise
            remarks.add("unchecked", f"warning: not checked: {error.detail}", points.labels)
    remarks.say()
    name = engine.manifest.name
    print(
        f"Mean absolute error in {' and '.join(map(repr, reading.y_names))}, on points held out:\n"
    )
    print(_table(checked, name))
    verdicts = (
        _counted(checked, name) if reading.label_names else [t.verdict(name) for _, t in checked]
    )
    print("\nVerdict", *verdicts, sep="\n  ")


def _table(checked: Checked, model: str) -> str:
    rivals = list(checked[0][1].rivals)
    rows = [
        [
            *labels.values(),
            trial.task,
            trial.hidden,
            f"{trial.coverage:.0%}",
            f"{trial.error:.4g}",
            *(f"{trial.rivals[rival]:.4g}" if rival in trial.rivals else "" for rival in rivals),
        ]
        for labels, trial in checked
    ]
    return table([*checked[0][0], "task", "points", "90% coverage", model, *rivals], rows)


def _counted(checked: Checked, model: str) -> list[str]:
    """For each task, on how many series the model wins, draws and loses."""
    lines = []
    for task in dict.fromkeys(trial.task for _, trial in checked):
        trials = [trial for _, trial in checked if trial.task == task]
        outcomes = Counter(trial.outcome for trial in trials)
        lines.append(
            f"{task}: {model} beats the best plain method on {outcomes['wins']} of {len(trials)} "
            f"series, draws on {outcomes['draws']} and loses on {outcomes['loses']}. Its error "
            f"bars are too narrow on {sum(trial.too_narrow for trial in trials)}."
        )
    return lines
