"""`curve`, fine-tuned on the first halves of streams, and scored on their second halves.

It prints the command's own report, which is of the ends of those first halves, and then each
stream's loss over the stock model's on data that neither training nor its verdict has seen.
Each CSV file is time, y and then any drivers. An options.json beside them may give holidays.
"""

import json
import tempfile
import time
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas
import typer

from benchmarks.drivers import streamed
from benchmarks.forecasting import read, scores
from cnpserve.core.options import Options
from cnpserve.markdown import table
from cnpserve.parsing.dialect import Dialect, Selection
from cnpserve.parsing.points import read as read_table
from cnpserve.parsing.sheets import opened
from cnpserve_training.loop import Budget
from cnpserve_training.tuning import tune


def main(
    folder: Path,
    steps: int = 1000,
    only: Annotated[list[str] | None, typer.Option(help="A file's name, without .csv.")] = None,
) -> None:
    """FOLDER holds the streams. One model is tuned on all, for about four minutes of one core."""
    given = folder / "options.json"
    options: dict[str, Any] = json.loads(given.read_text()) if given.exists() else {}
    paths = [path for path in sorted(folder.glob("*.csv")) if not only or path.stem in only]
    halves, drivers, started = [], {}, time.process_time()
    for path in paths:
        frame = pandas.read_csv(path)
        x, y, *names = frame.columns
        drivers[path] = {name: frame[name].to_numpy(float) for name in names}
        selection = Selection((x,), (y,), drivers=tuple(names), pool=True)
        points = read_table(opened(str(path)), selection, Dialect()).points()
        points.labels["file"] = path.stem
        own = Options(drivers=names, **options.get(path.stem, {}))
        halves.append((points.part(slice(len(points.x) // 2)), own))

    with tempfile.TemporaryDirectory() as models:
        print(tune(halves, Path(models, "tuned"), "curve", Budget(steps=steps), force=True).report)
        print(f"\nThat took {time.process_time() - started:.0f} s of CPU. On the second halves:\n")
        ratios = {}
        for path in paths:
            settings = options.get(path.stem, {}) | {"models": models}
            tuned, stock = (
                scores(*read(path), streamed(model, drivers[path], settings))
                for model in ("tuned", "curve")
            )
            ratios[path.stem] = [tuned[key] / stock[key] for key in ("ahead", "next")]
    ratios["geometric mean"] = np.exp(np.log(list(ratios.values())).mean(0))
    rows = [[name, *(f"{ratio:.3f}" for ratio in row)] for name, row in ratios.items()]
    print(table(["stream", "ahead", "next three"], rows))


if __name__ == "__main__":
    typer.run(main)
