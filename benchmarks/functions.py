"""Standard exact test functions, each on the unit cube: x [points, inputs] to y [points]."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats


class Function(NamedTuple):
    inputs: int
    at: Callable[[Floats], Floats]
    minimum: float | None = None


def forrester(x: Floats) -> Floats:
    found: Floats = (6 * x[:, 0] - 2) ** 2 * np.sin(12 * x[:, 0] - 4)
    return found


def branin(x: Floats) -> Floats:
    a, b = 15 * x[:, 0] - 5, 15 * x[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    found: Floats = valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10
    return found


def _hartmann(x: Floats, sharpness: list[list[float]], centres: list[list[int]]) -> Floats:
    squared = (np.array(sharpness) * (x[:, None] - 1e-4 * np.array(centres)) ** 2).sum(2)
    found: Floats = -np.exp(-squared) @ [1.0, 1.2, 3.0, 3.2]
    return found


def hartmann3(x: Floats) -> Floats:
    sharpness: list[list[float]] = [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]]
    centres = [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]]
    return _hartmann(x, sharpness, centres)


def hartmann6(x: Floats) -> Floats:
    sharpness: list[list[float]] = [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
    centres = [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
    return _hartmann(x, sharpness, centres)


def two_of_five(x: Floats) -> Floats:
    found: Floats = np.sin(6 * x[:, 1]) * np.cos(4 * x[:, 3]) + x[:, 3]
    return found


FUNCTIONS = {
    "Forrester": Function(1, forrester),
    "Branin": Function(2, branin, 0.397887),
    "Hartmann 3": Function(3, hartmann3),
    "Hartmann 6": Function(6, hartmann6, -3.322368),
    "two inputs among five": Function(5, two_of_five),
}
