"""A session's state at one revision, and the answers that it gives, in the user's units."""

from functools import cached_property
from statistics import NormalDist
from typing import Any

import numpy as np

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine, empty_session
from cnpserve.core.sampling import draw_samples
from cnpserve.core.suggesting import Goal, choose
from cnpserve.core.summary import Summary
from cnpserve.core.views.base import Gaussians, Notice, View, notice
from cnpserve.errors import InvalidError

Reply = dict[str, Any]
"""A reply's fields, with NumPy arrays in place of lists of numbers."""


def as_sent(array: Floats) -> Floats:
    """Without the last axis where values are single numbers."""
    return np.ascontiguousarray(array[..., 0] if array.shape[-1] == 1 else array)


def _exp(logarithm: Floats) -> Floats:
    found: Floats = np.exp(logarithm.clip(-690, 690))
    return found


class State:
    def __init__(self, engine: Engine, summary: Summary, revision: int) -> None:
        self.engine, self.summary, self.revision = engine, summary, revision

    @cached_property
    def view(self) -> View:
        return self.engine.view(self.summary)

    def description(self) -> Reply:
        return {
            "model_version": self.engine.manifest.version,
            "count": self.summary.count,
            "revision": self.revision,
            "state_bytes": len(self.summary.to_bytes()),
        }

    def _warnings(self, predicted: Gaussians) -> list[Notice]:
        if not np.count_nonzero(predicted.far):
            return self.view.warnings
        where = "outside the model's trained range" if self.engine.trained else "far from the data"
        message = (
            f"{predicted.far.sum():,} of {len(predicted.far):,} targets lie {where}, the first at "
            f"index {predicted.far.argmax()}. Their answers are little more than guesses."
        )
        return [*self.view.warnings, notice("extrapolation", message)]

    def prediction(self, x: Floats, interval: float | None = None) -> Reply:
        if interval is not None:
            self.engine.require("interval")
        manifest = self.engine.manifest
        classifier = manifest.family == "classifier"
        reply = self._classification(x) if classifier else self._regression(x, interval)
        reply["count"], reply["revision"] = self.summary.count, self.revision
        reply["model"] = {"name": manifest.name, "version": manifest.version}
        return reply

    def _regression(self, x: Floats, interval: float | None) -> Reply:
        predicted = self.view.predict(x)
        mean, sd = as_sent(predicted.mean), as_sent(predicted.sd)
        reply: Reply = {"mean": mean, "variance": np.minimum(sd * sd + 1e-300, 1e300)}
        if interval is not None:
            half = -NormalDist().inv_cdf((1 - interval) / 2) * sd
            reply["lower"], reply["upper"] = mean - half, mean + half
        if self.engine.options.transform:
            spread = reply.pop("variance")
            reply = {name: _exp(bound) for name, bound in reply.items()}
            reply["mean"] = _exp(mean + spread / 2)
            reply["variance"] = _exp(2 * (mean + spread) + np.log(-np.expm1(-spread)))
        elif self.engine.manifest.outputs.kind == "intensities":
            reply = {name: array.clip(0, 1) for name, array in reply.items()}
        return reply | {"warnings": self._warnings(predicted)}

    def _classification(self, x: Floats) -> Reply:
        if not self.summary.count:
            raise empty_session()
        model, held = self.engine.model, self.summary.frame["labels"]
        labels = sorted(held)
        sums = self.summary.sums[[held.index(label) for label in labels]]
        codes = (model.encoder(x[start : start + 256])[0] for start in range(0, len(x), 256))
        logits = np.concatenate([model.decoder(sums, part)[0] for part in codes]).astype(float)
        odds = np.exp(logits - logits.max(1, keepdims=True))
        alone = notice("few_points", "There is only one label, so every drawing is given it.")
        return {
            "labels": labels,
            "probabilities": odds / odds.sum(1, keepdims=True),
            "label": [labels[index] for index in logits.argmax(1)],
            "warnings": [alone] if len(labels) == 1 else [],
        }

    def scores(self, points: Context) -> Floats | list[None]:
        """Each point's standardised residual, or nulls where there is no context yet."""
        self.engine.require("score")
        if not len(self.summary.keys):
            return [None] * len(points.x)
        mean, sd, _ = self.view.predict(points.x)
        return as_sent(((points.y - mean) / sd).clip(-1e300, 1e300))

    def samples(self, x: Floats, count: int, seed: int | None) -> Reply:
        warnings = self._warnings(self.view.predict(x))
        rng = np.random.default_rng(seed)
        drawn = as_sent(draw_samples(self.engine, self.summary, self.view, x, count, rng))
        log = self.engine.options.transform
        return {"samples": _exp(drawn) if log else drawn, "warnings": warnings}

    def suggestions(self, count: int, candidates: Any, goal: Goal) -> Reply:
        """`candidates` are as they were sent, and those chosen come back in that form."""
        self.engine.require("suggestions")
        given = candidates is not None
        x = self.engine.targets(candidates, "candidates") if given else self.view.candidates()
        distinct = np.sort(np.unique(x, axis=0, return_index=True)[1])
        if count > len(distinct):
            raise InvalidError(
                f"count is {count}, but there are only {len(distinct)} distinct candidates."
            )
        predicted = self.view.predict(x[distinct])
        picks = choose(self.view, x[distinct], predicted, count, goal)
        chosen = distinct[picks]
        return {
            "x": [values.listed(candidates)[i] for i in chosen] if given else as_sent(x[chosen]),
            "warnings": self._warnings(predicted._replace(far=predicted.far[picks])),
        }
