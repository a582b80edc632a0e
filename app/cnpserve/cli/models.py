"""cnp train, cnp export and cnp evaluate"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from cnpserve.cli.options import Columns, with_flag_groups
from cnpserve.cli.output import say
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra

Output = Annotated[Path, Option(help="The model's folder. Its name is the model's name.")]
Data = Annotated[Path | None, Option(help="A folder that holds the data set.")]


@with_flag_groups
def train(
    source: Annotated[str, Argument(help="A recipe's name, or a long table of your own curves.")],
    output: Output,
    columns: Columns,
    id: Annotated[str | None, Option(help="The column that tells a table's curves apart.")] = None,
    minutes: Annotated[
        float | None, Option(min=0.001, help="The budget. Default: the recipe's; 3 for a table.")
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="A recipe's budget, in steps.")] = None,
    data: Data = None,
    seed: Annotated[int, Option(min=0, max=2**31 - 1)] = 0,
    start: Annotated[str | None, Option("--from", help="Go on from this model's weights.")] = None,
    compiled: Annotated[
        bool, Option("--compile", help="Faster for the grid models; needs a C++ compiler.")
    ] = False,
    transform: Annotated[
        Literal["log"] | None, Option(help="For a table of skewed y of 0 or more.")
    ] = None,
    y_min: Annotated[float | None, Option(help="A table's y cannot be lower than this.")] = None,
    y_max: Annotated[float | None, Option(help="A table's y cannot be higher than this.")] = None,
) -> None:
    """Train a model and export it as a new version. Run a recipe again to resume after a stop."""
    require_extra("train", "Training")
    from cnpserve.core.options import DataOptions, validated
    from cnpserve_training import runs
    from cnpserve_training.recipes import RECIPES

    runs.model_name(output)
    options = validated(DataOptions, {"transform": transform, "y_min": y_min, "y_max": y_max})
    if id is None:
        if Path(source).is_file() and source not in RECIPES:
            raise InvalidError("Give --id, the column that says which curve a row belongs to.")
        if options != DataOptions():
            raise InvalidError("--transform, --y-min and --y-max are for tables, not recipes.")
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
    else:
        from cnpserve_training.own import train_family

        if steps or data or start or compiled:
            raise InvalidError("--steps, --data, --from and --compile are for recipes, not tables.")
        points = columns.read(source, id=id)
        folder, report = train_family(points, output, minutes or 3, seed, options)
        print(report)
    say(f"wrote {folder}; serve it with: cnp serve --models {output.parent}")


def export(
    checkpoint: Annotated[
        str, Argument(help="A weights.safetensors, a model's folder or a built-in model's name.")
    ],
    output: Output,
) -> None:
    """Write ONNX and TorchScript from saved weights, if both agree with eager torch."""
    require_extra("train", "Exporting")
    from cnpserve_training.runs import export_weights

    say(f"wrote {export_weights(checkpoint, output)}")


def evaluate(
    model: Annotated[str, Argument(help="A built-in model's name, or a model's folder.")],
    data: Data = None,
    output: Annotated[Path, Option(help="The folder for figures.")] = Path("figures"),
    tasks: Annotated[
        int | None, Option(min=2, help="Curves, images or episodes. Default: the full protocol.")
    ] = None,
    record: Annotated[
        bool, Option("--record", help="Write the figures into the model's card.")
    ] = False,
) -> None:
    """Measure a model as it is served, print a table and draw figures."""
    require_extra("plot", "Evaluation")
    from cnpserve_training.evaluation import run

    print(run(model, data, output, tasks, record))
