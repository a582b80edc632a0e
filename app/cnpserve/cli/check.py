"""cnp check"""

from typing import Annotated

from typer import Option

from cnpserve.cli.options import Columns, File, Modelling, with_flag_groups
from cnpserve.errors import InvalidError
from cnpserve.markdown import table


@with_flag_groups
def check(
    file: File,
    columns: Columns,
    modelling: Modelling,
    horizon: Annotated[
        str | None, Option(help="The length of a gap or forecast. Default: 4%, at most 48 rows.")
    ] = None,
) -> None:
    """Hide parts of a file, and say how well the model and plain methods predict them."""
    from cnpserve.analysis import checking
    from cnpserve.analysis.targets import length

    points = columns.read(file, modelling.axes())
    engine = modelling.engine(points)
    if len(points.y_names) > 1 or (horizon and len(points.x_names) > 1):
        raise InvalidError("A check takes one --y, and --horizon only with one --x.")
    stretch = length(horizon, "--horizon", points.timed) if horizon else None
    trials = checking.check(engine, points.x, points.y[:, 0], stretch)
    name, rivals = engine.manifest.name, list(trials[0].rivals)
    rows = [
        [
            trial.task,
            trial.hidden,
            f"{trial.coverage:.0%}",
            f"{trial.error:.4g}",
            *(f"{trial.rivals[rival]:.4g}" if rival in trial.rivals else "" for rival in rivals),
        ]
        for trial in trials
    ]
    print(f"Mean absolute error in {points.y_names[0]!r}, on points held out:\n")
    print(table(["task", "points", "90% coverage", name, *rivals], rows))
    print("\nVerdict", *(trial.verdict(name) for trial in trials), sep="\n  ")
