"""What every evaluation is given, gives back and uses."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SEED = 2**31 + 1
"""No training or validation run can have this seed."""
Z90 = 1.6449
DECILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class Setup:
    data: Path | None
    stem: Path
    """A figure's file is this, a dash and its name."""
    tasks: int | None
    drawn: list[Path] = field(default_factory=list)

    def save(self, figure: "Figure", name: str) -> None:
        from cnpserve.analysis.plots import save

        self.stem.parent.mkdir(parents=True, exist_ok=True)
        self.drawn.append(self.stem.with_name(f"{self.stem.name}-{name}.png"))
        save(figure, self.drawn[-1])


@dataclass(frozen=True)
class Report:
    tables: list[str]
    quality: dict[str, float]
    """The figures for the model's card."""


class Served:
    """A model as a session would use it, on arrays: x [points, axes], y [points, outputs]."""

    def __init__(self, model: Model) -> None:
        self.engine = Engine(model, Options())

    def state(self, x: Floats, y: Floats) -> State:
        engine = self.engine.fitting(x)
        return State(engine, engine.family.encode(Context(x.astype(float), y.astype(float))))

    def __call__(self, x: Floats, y: Floats, targets: Floats) -> tuple[Floats, Floats]:
        """Mean and sd at the targets. Where y has no last axis, neither have they."""
        outputs = self.engine.manifest.outputs.size
        posterior = self.state(x, y.reshape(len(x), outputs)).posterior
        mean, variance = posterior.predict(targets.astype(float)).distribution.moments()
        sd = np.sqrt(variance)
        return (mean[:, 0], sd[:, 0]) if y.ndim == 1 else (mean, sd)


def log_likelihood(mean: Floats, sd: Floats, y: Floats) -> Floats:
    found: Floats = -0.5 * ((y - mean) / sd) ** 2 - np.log(sd * math.sqrt(2 * math.pi))
    return found


def crps(mean: Floats, sd: Floats, y: Floats) -> Floats:
    """For a Gaussian: the mean distance to y, less half the mean distance between two draws."""
    miss = np.abs(y - mean)
    inside = np.reshape([math.erf(v) for v in (miss / sd / math.sqrt(2)).ravel()], miss.shape)
    distance = miss * inside + sd * math.sqrt(2 / math.pi) * np.exp(-0.5 * (miss / sd) ** 2)
    found: Floats = distance - sd / math.sqrt(math.pi)
    return found


def pinball(misses: Floats, levels: Floats) -> Floats:
    """The mean loss over quantiles at `levels`. misses [..., levels] are the truth less each."""
    found: Floats = (misses * (levels - (misses < 0))).mean(-1)
    return found


def covered(mean: Floats, sd: Floats, y: Floats) -> float:
    """The share of y inside the 90% intervals."""
    return float(np.mean(np.abs(y - mean) <= Z90 * sd))


def with_error(values: Floats | list[float], digits: int) -> str:
    """A mean and its 95% margin."""
    margin = 1.96 * np.std(values, ddof=1) / math.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {margin:.{digits}f}"
