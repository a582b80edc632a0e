"""cnp export and cnp evaluate"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cnpserve.cli.output import say
from cnpserve.extras import require_extra

Output = Annotated[Path, Option(help="The model's folder. Its name is the model's name.")]
Data = Annotated[Path | None, Option(help="A folder that holds the data set.")]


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
