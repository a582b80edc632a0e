"""Measure a model through the code that serves it. None of this needs torch."""

from pathlib import Path

from cnpserve.core.catalog import Catalog
from cnpserve.core.model import Model
from cnpserve.errors import InvalidError
from cnpserve_training.evaluation import characters, general, images, processes, surfaces
from cnpserve_training.evaluation.base import Report, Setup


def find_model(reference: str) -> Model:
    """A built-in model by name, or the newest version in a folder."""
    path = Path(reference)
    found = [Model.load(file.parent) for file in path.glob("[1-9]*/manifest.json")]
    if (path / "manifest.json").exists():
        return Model.load(path)
    return max(found, key=lambda m: int(m.manifest.version)) if found else Catalog().find(reference)


def evaluate(model: Model, setup: Setup) -> Report:
    recipe = str(model.manifest.training.get("recipe"))
    if recipe in ("curve", "curve-forecaster", "field", "field-1"):
        return general.evaluate(model, setup)
    if recipe == "surface":
        is_map = model.manifest.inputs.size == 2
        return general.evaluate(model, setup) if is_map else surfaces.evaluate(model, setup)
    if recipe.startswith("gp-"):
        return processes.evaluate(model, setup, recipe)
    if recipe.startswith(("digits", "faces")):
        return images.evaluate(model, setup, recipe)
    if recipe.startswith("characters"):
        return characters.evaluate(model, setup)
    if report := model.manifest.training.get("report"):
        tables = [f"As measured in training:\n\n{report}"]
        if setup.data or setup.tasks:
            tables.append(
                "--data and --tasks were not used. `cnp check` measures a model on a file."
            )
        return Report(tables, model.manifest.quality)
    raise InvalidError(f"There is no evaluation for the recipe {recipe!r}.")


def run(reference: str, data: Path | None, output: Path, tasks: int | None, record: bool) -> str:
    model = find_model(reference)
    setup = Setup(data, output / model.manifest.name, tasks)
    report = evaluate(model, setup)
    if record and model.folder:
        model.manifest.quality = {name: round(value, 5) for name, value in report.quality.items()}
        model.manifest.write(model.folder)
    return "\n\n".join([*report.tables, *(f"Drew {path}" for path in setup.drawn)])
