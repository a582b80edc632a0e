"""Every recipe, by name. Each is built from the folder that holds its data set, if it has one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from cnpserve_training.recipes import (
    characters,
    forecaster,
    grids,
    images,
    paper_characters,
    paper_curves,
    paper_images,
    surfaces,
)
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks import gp

RECIPES: dict[str, Callable[[Path | None], Recipe]] = {
    "curve": lambda _: forecaster.Forecasting(),
    "curve-1": lambda _: grids.Curve(),
    "curve-forecaster": lambda _: forecaster.Forecasting(),
    "field": lambda _: surfaces.Field(),
    "field-1": lambda _: grids.Field(),
    "surface": lambda _: surfaces.Surface(),
    "gp-grid": lambda _: grids.BenchmarkGrid(),
    "gp-fixed": lambda _: paper_curves.PaperCurves(gp.fixed, "draws from one Gaussian process"),
    "gp-switching": lambda _: paper_curves.PaperCurves(
        gp.switching, "curves that switch between two Gaussian processes"
    ),
    "gp-rbf-paper": lambda _: paper_curves.PaperBenchmark(),
    "digits": partial(images.Completion, images.MNIST),
    "digits-latent": partial(images.LatentCompletion, images.MNIST),
    "digits-paper": partial(paper_images.PaperDigits, images.MNIST),
    "faces": partial(images.Completion, images.FAIRFACE),
    "faces-paper": partial(paper_images.PaperCompletion, images.FAIRFACE),
    "faces-celeba": partial(images.Completion, images.CELEBA),
    "faces-celeba-paper": partial(paper_images.PaperCompletion, images.CELEBA),
    "characters": characters.Characters,
    "characters-paper-5": partial(paper_characters.PaperCharacters, ways=5),
    "characters-paper-20": partial(paper_characters.PaperCharacters, ways=20),
}
WITH_DATA = {name for name in RECIPES if name.startswith(("digits", "faces", "characters"))}
"""The others draw their own."""
