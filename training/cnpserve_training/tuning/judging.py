"""Forecasts of the streams' held-out ends, through the serving code, and the verdict on them."""

from typing import NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.batching import MOST_TOGETHER, run_together
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import DECILES, SEED, pinball
from cnpserve_training.tuning.streams import Stream

MOST_LOST = 0.03
"""A tuned model's loss on any one stream may be this much above the stock model's."""
LEAST_GAIN = 0.005
_AHEAD = 48
_MOMENTS, _FEWEST_MOMENTS, _MOMENTS_IN_ALL = 64, 8, 1000


def _loss(model: Model, stream: Stream, count: int) -> float:
    """The mean pinball loss over the deciles, from `count` moments in the held-out end."""
    engine, x = Engine(model, stream.options), stream.readings.x
    y = engine.transforms.backward_values(stream.readings.y)
    ahead = min(_AHEAD, (len(stream) - stream.end + 1) // 2)
    # Even moments could all fall on one hour of the day, so each moves at random within its share.
    shares = (np.arange(count) + np.random.default_rng(SEED).random(count)) / count
    starts = stream.end + (shares * (len(stream) - ahead + 1 - stream.end)).astype(int)
    plans, losses = [slice(start, start + ahead) for start in np.unique(starts).tolist()], []
    for first in range(0, len(plans), MOST_TOGETHER):
        group = [(rows, stream.before(engine, rows)) for rows in plans[first:][:MOST_TOGETHER]]
        run_together(state.posterior.preparation(x[rows]) for rows, state in group)
        for rows, state in group:
            misses = y[rows] - state.prediction(x[rows], None, DECILES.tolist())["quantiles"]
            losses.append(pinball(misses, DECILES).mean())
    return float(np.mean(losses))


def losses_of(model: Model, streams: list[Stream]) -> Floats:
    count = min(max(_MOMENTS_IN_ALL // len(streams), _FEWEST_MOMENTS), _MOMENTS)
    return np.array([_loss(model, stream, count) for stream in streams])


class Verdict(NamedTuple):
    """Losses are [streams]."""

    names: list[str]
    stock: Floats
    tuned: Floats

    @property
    def ratios(self) -> Floats:
        """A stream that both forecast all but exactly, such as a constant, is a tie."""
        slack = 1e-9 * self.stock.max() + 1e-300
        return np.asarray((self.tuned + slack) / (self.stock + slack))

    @property
    def overall(self) -> float:
        return float(np.exp(np.log(self.ratios).mean()))

    @property
    def wins(self) -> bool:
        return self.overall <= 1 - LEAST_GAIN and bool(self.ratios.max() <= 1 + MOST_LOST)

    def report(self, name: str, stock: str) -> str:
        rows = [
            [stream, f"{tuned:.4g}", f"{before:.4g}", f"{ratio:.3f}"]
            for stream, before, tuned, ratio in zip(*self, self.ratios, strict=True)
        ]
        rows.append(["geometric mean", "", "", f"{self.overall:.3f}"])
        if self.wins:
            verdict = f"{name} beats {stock}: its loss is {1 - self.overall:.1%} lower."
        elif (worst := self.ratios.max()) > 1 + MOST_LOST:
            verdict = (
                f"{name} does not beat {stock}: it loses over {MOST_LOST:.0%} on "
                f"{(self.ratios > 1 + MOST_LOST).sum()} of {len(self.names)} streams, and "
                f"{worst - 1:.1%} on {self.names[self.ratios.argmax()]}."
            )
        else:
            verdict = f"{name} does not beat {stock}: it gains less than {LEAST_GAIN:.1%}."
        title = f"Quantile loss up to {_AHEAD} readings ahead, on each stream's held-out end:"
        return "\n\n".join([title, table(["stream", name, stock, "ratio"], rows), verdict])
