"""cnp check"""

from collections import Counter
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Annotated

from typer import Option

from cnpserve.cli.options import By, Columns, Drivers, File, Modelling, Noise, with_flag_groups
from cnpserve.cli.output import TABLES, Remarks, require_writable, say, tracked, write_csv
from cnpserve.errors import ConflictError, InvalidError
from cnpserve.markdown import table

if TYPE_CHECKING:
    from cnpserve.analysis.checking import Trial
    from cnpserve.parsing.points import Reading

Checked = list[tuple[dict[str, str], "Trial"]]
"""Each trial, with the labels of its series."""


@with_flag_groups
def check(
    file: File,
    columns: Columns,
    modelling: Modelling,
    by: By = None,
    noise: Noise = None,
    drivers: Drivers = None,
    horizon: Annotated[
        str | None, Option(help="The length of a gap or forecast. Default: 4%, at most 48 rows.")
    ] = None,
    output: Annotated[
        Path | None, Option(help="Write each forecast beside what came, as .csv or .tsv.")
    ] = None,
) -> None:
    """Hide parts of a file, and say how well the model and plain methods predict them."""
    from cnpserve.analysis import checking
    from cnpserve.analysis.answering import LocalAnswers
    from cnpserve.parsing.doubts import about_coordinates

    require_writable(file, output, TABLES)
    reading = columns.reading(
        file, modelling.axes(), by, noise, drivers, choices=modelling.takes_choices
    )
    modelling = modelling.settled(reading)
    if (horizon or output) and len(reading.x_names) > 1:
        raise InvalidError(f"--{'horizon' if horizon else 'output'} needs a series, with one --x.")
    for doubt in about_coordinates(reading.x_names) if modelling.coordinates else ():
        say(f"warning: {doubt.message}")
    for warning in modelling.doubts(reading):
        say(warning)
    stretch = reading.clocks[0].length(horizon, "--horizon") if horizon else None
    series, remarks, checked = reading.series(), Remarks(), Checked()
    shares: list[list[str]] = []
    for points in tracked(series, "checking"):
        engine = modelling.engine(points)
        if note := checking.shortening(points):
            remarks.add("shortened", note, points.labels)
        try:
            checked += [(points.labels, trial) for trial in checking.check(engine, points, stretch)]
        except (ConflictError, InvalidError) as error:
            if points is series[-1] and not checked:
                raise
            remarks.add("unchecked", f"warning: not checked: {error.detail}", points.labels)
            continue
        if "inputs" in engine.capabilities and len(points.x_names) > 1:
            found = LocalAnswers(engine, points).state.importance()["shares"]
            shares.append([*points.labels.values(), *(f"{share:.0%}" for share in found)])
    remarks.say()
    if output:
        _write(output, checked, reading)
    name = engine.manifest.name
    subject = " and ".join(map(repr, reading.y_names))
    print(
        f"Mean absolute error in {subject}, on points held out. {name} is scored by its median:\n"
    )
    told = {"drivers": drivers, "holidays": modelling.holidays}
    known = " and ".join(kind for kind, given in told.items() if given)
    print(_table(checked, name, known))
    if shares:
        print("\nImportance, as each input's share of the variation:\n")
        print(table([*reading.label_names, *reading.x_names], shares))
    verdicts = (
        _counted(checked, name) if reading.label_names else [t.verdict(name) for _, t in checked]
    )
    print("\nVerdict", *verdicts, sep="\n  ")
    if known:
        for line in _gains(checked, f"the {known}"):
            print(f"  {line}")
    if drivers and len(reading.x_names) == 1:
        print(
            "\nThe drivers in this replay are as they were measured, not as they were forecast. "
            "Where you have\nonly forecasts of them, expect to gain less."
        )


def _write(path: Path, checked: Checked, reading: "Reading") -> None:
    """A backtest's rows, after the labels of their series."""
    from cnpserve.core.backtesting import COLUMNS

    rows = []
    for labels, trial in checked:
        if columns := trial.columns:
            cells = [
                reading.clocks[0].written(values) if name in ("as_of", "x") else values.tolist()
                for name, values in columns.items()
            ]
            rows += [(*labels.values(), *row) for row in zip(*cells, strict=True)]
    labelled = [f"series.{name}" if name in COLUMNS else name for name in reading.label_names]
    write_csv(path, [*labelled, *COLUMNS], rows)


def _bias(trial: "Trial") -> str:
    share = f" ({trial.bias / trial.level:+.1%})" if trial.level else ""
    return f"{trial.bias:+.3g}{share}"


def _table(checked: Checked, model: str, known: str) -> str:
    """`known` names any drivers and holidays that the model was told."""
    rivals = list(checked[0][1].rivals)
    own = [f"{model}'s median", "bias of its mean", *([f"without {known}"] if known else [])]
    rows = [
        [
            *labels.values(),
            trial.task,
            trial.hidden,
            f"{trial.coverage:.0%}",
            f"{trial.error:.4g}",
            _bias(trial),
            *([f"{trial.error_without:.4g}"] if known else []),
            *(f"{trial.rivals[rival]:.4g}" if rival in trial.rivals else "" for rival in rivals),
        ]
        for labels, trial in checked
    ]
    return table([*checked[0][0], "task", "points", "90% coverage", *own, *rivals], rows)


def _gains(checked: Checked, known: str) -> list[str]:
    """For each task, what the drivers and holidays gained: of many series, in the median."""
    lines = []
    for task in dict.fromkeys(trial.task for _, trial in checked):
        trials = [trial for _, trial in checked if trial.task == task]
        if len(trials) == 1:
            lines.append(trials[0].gain(known))
            continue
        ratios = [trial.error / trial.error_without for trial in trials if trial.error_without]
        change = median(ratios or [1]) - 1
        lines.append(
            f"{task}: {known} lower the error on {sum(ratio < 1 for ratio in ratios)} of "
            f"{len(trials)} series. In the median, they change it by {change:+.0%}."
        )
    return lines


def _counted(checked: Checked, model: str) -> list[str]:
    """For each task, on how many series the model wins, draws and loses, and has each fault."""
    lines = []
    for task in dict.fromkeys(trial.task for _, trial in checked):
        trials = [trial for _, trial in checked if trial.task == task]
        outcomes = Counter(trial.outcome for trial in trials)
        line = (
            f"{task}: {model} beats the best plain method on {outcomes['wins']} of {len(trials)} "
            f"series, draws on {outcomes['draws']} and loses on {outcomes['loses']}."
        )
        if narrow := sum(trial.too_narrow for trial in trials):
            line += f" Its error bars are too narrow on {narrow} series."
        if biased := sum(trial.biased for trial in trials):
            line += f" Its mean has a large bias on {biased} series."
        lines.append(line)
    return lines
