"""Our network on three simulators, beside the general model: the reports that `train` prints."""

import tempfile
from pathlib import Path

import numpy as np
import typer

from cnpserve.core.arrays import Floats
from cnpserve.core.model import Model
from cnpserve_training import train

POINTS = 60


def decay(rng: np.random.Generator) -> tuple[Floats, Floats]:
    x = rng.uniform(0, 10, POINTS)
    return x, rng.uniform(1, 5) * np.exp(-x / rng.uniform(1, 4)) + rng.normal(0, 0.05, POINTS)


def peak(rng: np.random.Generator) -> tuple[Floats, Floats]:
    x = rng.uniform(0, 1, POINTS)
    height, place, width = rng.uniform([0.7, 0.15, 0.05], [1.3, 0.85, 0.1])
    return x, height * np.exp(-0.5 * ((x - place) / width) ** 2) + rng.normal(0, 0.02, POINTS)


def reactor(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A becomes B, and B becomes C. From minutes and kelvins to the amounts of A and of B."""
    minutes, kelvins = (x := rng.uniform([0, 300], [60, 360], (POINTS, 2))).T
    rates = rng.uniform([0.03, 0.005], [0.12, 0.02])
    first, second = (rates * np.exp(rng.uniform(0.01, 0.04) * (kelvins[:, None] - 330))).T
    a = np.exp(-first * minutes)
    b = first / (first - second) * (np.exp(-second * minutes) - a)
    return x, rng.uniform(50, 150) * np.stack([a, b], 1) + rng.normal(0, 1, (POINTS, 2))


def main(steps: int = 4000) -> None:
    """The default is about two minutes of one core."""
    with tempfile.TemporaryDirectory() as models:
        for simulator in (decay, peak, reactor):
            folder = train(simulator, Path(models, simulator.__name__), steps=steps)
            minutes = Model.load(folder).manifest.training["cpu_minutes"]
            print(f"Training took {minutes} minutes of CPU.\n")


if __name__ == "__main__":
    typer.run(main)
