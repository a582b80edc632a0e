"""Joint draws from a model that answers each target alone, by feeding draws back as context."""

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.sphere import wrapped
from cnpserve.core.summary import Summary
from cnpserve.core.views.base import View
from cnpserve.core.views.fixed import LatentView

_FED_BACK = 512
"""The most draws that are fed back. Any further targets lie close to these, and come at once."""
_TINT = 0.15
"""A pixel's colours err together: only this much of a channel's spread is its own."""
_FEWEST = 10
"""At least this many draws are made, to measure their mean and spread."""


def _blocks(flat: Floats) -> list[Ints]:
    """Indices into flat [targets, axes], in blocks that double in size and halve in spacing.

    The targets of a block have earlier ones between them, so they are close to independent.
    """
    order, distance = [len(flat) // 2], np.full(len(flat), np.inf)
    while len(order) < min(len(flat), _FED_BACK):
        distance = np.minimum(distance, ((flat - flat[order[-1]]) ** 2).sum(1))
        distance[order[-1]] = -1
        order.append(int(distance.argmax()))
    everything = np.concatenate([order, np.setdiff1d(np.arange(len(flat)), order)])
    ends = 2 ** np.arange(_FED_BACK.bit_length())
    return np.split(everything, ends[ends < len(flat)])


def draw_samples(
    engine: Engine, summary: Summary, view: View, x: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """[count, targets, outputs] in the model's terms."""
    if isinstance(view, LatentView):
        return view.draw(x, rng, count).clip(0, 1)
    if engine.options.window:
        # Draws far ahead must not push the real data out of the window.
        engine = Engine(engine.model, engine.options.model_copy(update={"window": None}))
    if engine.options.coordinates:
        x = np.stack([wrapped(x[:, 0]), x[:, 1]], 1)
    image = engine.manifest.outputs.kind == "intensities"
    low, high = (0, 1) if image else (-1e100, 1e100)
    places = engine.trained.inside(x) if engine.trained else x
    blocks = _blocks(view.flattened(x).clip(-1e6, 1e6))
    samples = np.empty(
        (count if image else max(count, _FEWEST), len(x), engine.manifest.outputs.size)
    )
    for sample in samples:
        state, current = summary, view
        for block in blocks:
            mean, sd, _ = current.predict(x[block])
            noise = rng.standard_normal(mean.shape)
            if image:
                noise[:, 1:] = _TINT * noise[:, 1:] + (1 - _TINT**2) ** 0.5 * noise[:, :1]
            sample[block] = (mean + sd * noise).clip(low, high)
            if block is not blocks[-1]:
                drawn = engine.encode(Context(places[block], sample[block]))
                state = engine.placement.merge([state, drawn])
                current = engine.view(state)
    if image:
        return samples
    # A network's conditionals need not agree with its marginals, so feedback can drift. It sets
    # how targets move together, and the prediction sets each one's mean and spread.
    mean, sd, _ = view.predict(x)
    z = ((samples - mean) / sd).clip(-1e6, 1e6)
    matched: Floats = mean + sd * (z - z.mean(0)) / (z.std(0) + 1e-9)
    return matched[:count]
