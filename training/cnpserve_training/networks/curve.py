"""The graphs of `curve`: its screen and forecaster, beside version 1's encoder and decoder."""

import numpy as np

from cnpserve.core.batching import run_together
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve_training.networks.base import Network
from cnpserve_training.networks.forecaster.network import Forecaster
from cnpserve_training.networks.forecaster.screen import Screen
from cnpserve_training.networks.kriging import KrigingDecoder, MomentEncoder

_SIZES = [(200, 12), (30, 1), (4000, 48), (700, 200)]
"""Numbers of points and of targets on which the exported graphs are compared."""


class ScreenedCurveNetwork(Network):
    graphs = ("encoder", "decoder", "interpolator", "screen")
    decoder: Forecaster

    def __init__(self, **interpolator: int) -> None:
        super().__init__(MomentEncoder(), Forecaster(), **interpolator)
        self.interpolator = KrigingDecoder(**interpolator)
        self.screen = Screen()

    def exercise(self, model: Model) -> None:
        """Have the serving code call each graph, on hourly series with a daily cycle."""
        engine, rng = Engine(model, Options()), np.random.default_rng(0)
        for points, targets in _SIZES:
            x = 1e9 + 3600 * np.arange(points + targets)
            y = np.sin(2 * np.pi * np.arange(points) / 24) + 0.1 * rng.normal(size=points).cumsum()
            y[points // 2] += 40
            context = engine.context(x[:points], y + rng.normal(0, 0.1, points))
            state = State(engine, engine.family.encode(context))
            state.prediction(np.append(x[points:], x[:targets] + 1800)[:, None])
            # Some at once, so that the graphs get a batch axis.
            posteriors = [engine.family.condition(state.summary) for _ in range(2)]
            run_together(each.preparation(x[points:, None]) for each in posteriors)
