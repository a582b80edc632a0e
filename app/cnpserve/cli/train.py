"""cnp train"""

import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from cnpserve.cli.models import Data, Output
from cnpserve.cli.options import Columns, Drivers, Modelling, with_flag_groups
from cnpserve.cli.output import say
from cnpserve.core.options import DataOptions, validated
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra

_RECIPE, _FAMILY, _TUNING = "recipes", "tables of curves", "fine-tuning a table --from curve"
_WAYS_OF = {
    **dict.fromkeys(["data", "compile"], (_RECIPE,)),
    "steps": (_RECIPE, _TUNING),
    **dict.fromkeys(["id", "transform", "y_min", "y_max", *asdict(Columns())], (_FAMILY, _TUNING)),
    **dict.fromkeys(["drivers", "holidays", "periods", "force"], (_TUNING,)),
}
"""The ways of training that use each flag."""


def _refuse_unused(way: str, given: dict[str, Any]) -> None:
    defaults = asdict(Columns()) | {"compile": False, "force": False}
    for name, ways in _WAYS_OF.items():
        if way not in ways and given[name] != defaults.get(name):
            flag = "--" + name.replace("_", "-")
            raise InvalidError(f"{flag} is for {' and for '.join(ways)}, not for {way}.")


def _fine_tuned(
    source: str,
    columns: Columns,
    id: list[str] | None,
    drivers: list[str] | None,
    modelling: Modelling,
    **training: Any,
) -> Path:
    from cnpserve_training.tuning import tune

    reading = columns.reading(source, by=id, drivers=drivers)
    if len(reading.x_names) != 1:
        raise InvalidError(f"Fine-tuning takes one --x, and got {len(reading.x_names)}.")
    for doubt in modelling.doubts(reading):
        say(doubt)
    table = [(points, modelling.options(points)) for points in reading.series()]
    folder, report = tune(table, **training)
    print(report)
    if not folder:
        raise InvalidError(
            "The tuned model did not win, so none was written. Keep the stock one, leave out the "
            "streams that lose, or run this again with --force."
        )
    return folder


@with_flag_groups
def train(
    source: Annotated[
        str, Argument(help="A long table of your own curves or streams, or a recipe's name.")
    ],
    output: Output,
    columns: Columns,
    id: Annotated[
        list[str] | None,
        Option(
            "--id", "--by", help="The column that tells curves apart. Streams may have several."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(min=0.001, help="By the clock. Default: 3 for curves, 4 to tune, or the recipe's."),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="The budget in steps, which repeats.")] = None,
    data: Data = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
    start: Annotated[
        str | None,
        Option("--from", help="Go on from this model's weights. With a table: fine-tune `curve`."),
    ] = None,
    compiled: Annotated[
        bool, Option("--compile", help="Faster for the grid models; needs a C++ compiler.")
    ] = False,
    transform: Annotated[
        Literal["log"] | None, Option(help="For a table of skewed y of 0 or more.")
    ] = None,
    y_min: Annotated[float | None, Option(help="A table's y cannot be lower than this.")] = None,
    y_max: Annotated[float | None, Option(help="A table's y cannot be higher than this.")] = None,
    drivers: Drivers = None,
    holidays: Annotated[
        list[str] | None, Option(help="The streams' country or region, such as US, or dates.")
    ] = None,
    periods: Annotated[list[str] | None, Option(help="The streams' known cycles: 12, 7d.")] = None,
    force: Annotated[
        bool, Option("--force", help="Write a fine-tuned model even if it does not win.")
    ] = False,
) -> None:
    """Train a model and export it as a new version. Run it again to resume after a stop."""
    require_extra("train", "Training")
    from cnpserve_training import runs
    from cnpserve_training.loop import Budget
    from cnpserve_training.own import train_family
    from cnpserve_training.recipes import RECIPES

    runs.model_name(output)
    budget, terms = Budget(minutes, steps), {"transform": transform, "y_min": y_min, "y_max": y_max}
    options = validated(DataOptions, terms)
    is_file = source == "-" or Path(source).is_file()
    if not is_file and id is None:
        runs.require_recipe(source)
    way = _TUNING if start else _FAMILY
    if source in RECIPES and not (is_file and id):
        way = _RECIPE
    given: dict[str, Any] = {
        "id": id,
        "steps": steps,
        "data": data,
        "compile": compiled,
        "force": force,
    }
    given |= {"drivers": drivers, "holidays": holidays, "periods": periods}
    _refuse_unused(way, given | terms | asdict(columns))

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
        if way == _RECIPE:
            folder = runs.train_recipe(
                source,
                output,
                data=data,
                minutes=minutes,
                steps=steps,
                seed=seed,
                start=start,
                compiled=compiled,
            )
        elif way == _TUNING:
            modelling = Modelling(
                transform=transform, y_min=y_min, y_max=y_max, periods=periods, holidays=holidays
            )
            training = {"start": start, "budget": budget, "seed": seed, "force": force}
            folder = _fine_tuned(source, columns, id, drivers, modelling, output=output, **training)
        elif id is None:
            raise InvalidError(
                "Give --id, the column that says which curve a row belongs to, or --from curve to "
                "fine-tune on one stream."
            )
        elif len(id) > 1:
            raise InvalidError("A table of curves takes one --id. Join those columns into one.")
        else:
            points = columns.read(source, id=id[0])
            folder, report = train_family(points, output, minutes or 3, seed, options)
            print(report)
    say(f"wrote {folder}; serve it with: cnp serve --models {output.parent}")
