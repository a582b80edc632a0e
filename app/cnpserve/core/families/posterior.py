"""A summary made ready to answer. One is built for each revision, and may be cached."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from cnpserve.core import sampling, suggesting
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.batching import Preparation
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.context import Context
from cnpserve.core.distributions import Distribution, Normal
from cnpserve.core.inputs import Inputs
from cnpserve.core.manifest import Manifest
from cnpserve.core.memo import Memo
from cnpserve.core.model import Model
from cnpserve.core.options import DataOptions
from cnpserve.core.replies import Notice, notice
from cnpserve.core.summary import Summary
from cnpserve.core.transforms import Transforms
from cnpserve.core.values import lattice

FEW_POINTS = 10
FAR = 0.25
"""A target this many extents from all data, and several typical spacings, is an extrapolation."""
NARROWEST = 1e-120
"""Places closer than this are one place, which keeps distances in extents finite."""
_CANDIDATES = 1600


def beyond_training(manifest: Manifest, count: int) -> list[Notice]:
    most = manifest.limits.trained_points
    if most is None or count <= most:
        return []
    message = f"The session has {count:,} points, and the model was trained on at most {most:,}."
    return [notice("context_beyond_training", f"{message} Its error bars may be wrong.")]


class Predicted(NamedTuple):
    distribution: Distribution
    far: Mask
    """[targets]: which ones are extrapolations."""
    warnings: Sequence[Notice] = ()
    """Any others that concern these targets."""


class Gaussians(NamedTuple):
    mean: Floats
    """[targets, outputs]"""
    sd: Floats
    """[targets, outputs]"""
    far: Mask

    def predicted(self) -> Predicted:
        return Predicted(Normal(self.mean, self.sd), self.far)


def in_chunks(predict: Callable[[Floats], Gaussians], x: Floats, size: int) -> Gaussians:
    parts = []
    for start in range(0, len(x), size):
        checkpoint()
        parts.append(predict(x[start : start + size]))
    if len(parts) == 1:
        return parts[0]
    mean, sd, far = zip(*parts, strict=True)
    return Gaussians(np.concatenate(mean), np.concatenate(sd), np.concatenate(far))


class Origin(Protocol):
    """What a posterior needs of the family that made it."""

    model: Model
    manifest: Manifest
    options: DataOptions
    transforms: Transforms
    axes: int
    inputs: Inputs

    def encode(self, context: Context) -> Summary: ...
    def merge(self, parts: Iterable[Summary]) -> Summary: ...
    def condition(self, summary: Summary) -> "Posterior": ...


class Posterior(ABC):
    def __init__(self, family: Origin, summary: Summary) -> None:
        self.family, self.model, self.summary = family, family.model, summary
        self.warnings = beyond_training(family.manifest, summary.count)
        """Those that hold for any target. A first `predict` may add to them."""
        self.memo = Memo()
        """The state puts its own here, which outlives a revision."""
        if (held := int(summary.sums[:, :1].sum())) < FEW_POINTS:
            message = f"There are only {held} points to go on. Treat the answer as a rough guess."
            self.warnings.append(notice("few_points", message))

    @abstractmethod
    def predict(self, x: Floats) -> Predicted:
        """A new observation at each x [targets, axes]. No answer depends on the other targets."""

    def with_drivers(self, x: Floats, drivers: Floats) -> "Posterior":
        """This posterior, told the drivers [targets, drivers] at x, with NaN for an unknown one.

        It is to be asked about these x alone. The family needs the capability `drivers`.
        """
        raise NotImplementedError

    def preparation(self, x: Floats) -> Preparation:
        """The graph calls of `predict(x)` that `run_together` can share between sessions.

        Once it has run, `predict(x)` finds their results ready.
        """
        yield from ()

    def predict_latent(self, x: Floats) -> Predicted:
        """The function itself, without the noise, for a family with the capability `latent`."""
        raise NotImplementedError

    def predict_points(self, context: Context) -> Predicted:
        """What to expect of these very points, which may each come with a noise of their own."""
        return self.predict(context.x)

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets, outputs]: joint draws of new observations."""
        return sampling.matched_draws(self, x, count, rng)

    def feeds_back(self, x: Floats) -> bool:
        """Whether `sample` feeds its draws at x back, which takes milliseconds for each."""
        return True

    def sample_latent(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        """The same of the function itself, for a family with the capability `latent`."""
        raise NotImplementedError

    def given(self, x: Floats, y: Floats) -> "Posterior":
        """This posterior with more points, which is how `sample` feeds its draws back."""
        family = self.family
        added = family.encode(Context(family.transforms.placed(x), y))
        return family.condition(family.merge([self.summary, added]))

    def sites(self) -> Floats:
        """[sites, axes]: where the data lies, as far as the state remembers."""
        return np.zeros((0, self.family.axes))

    def settled_sites(self) -> Floats:
        """[sites, axes]: where y was measured exactly, so that another measurement adds nothing."""
        return np.zeros((0, self.family.axes))

    def bounds(self) -> Floats:
        """[axes, (low, high)]: where to suggest measurements, unless the user says."""
        return np.array(self.model.manifest.inputs.range)

    def flattened(self, x: Floats) -> Floats:
        """x in coordinates where distances can be compared, and the bounds span about 1."""
        low, high = self.bounds().T
        flat: Floats = (x - low) / np.where(high > low, high - low + NARROWEST, 1)
        return flat

    def candidates(self, search: suggesting.Search) -> Floats:
        """[candidates, axes]: places within the region to choose among."""
        bounds = search.region.box
        if self.model.manifest.inputs.kind == "pixels":
            return lattice([np.arange(low, high + 1) for low, high in bounds])
        along = round(_CANDIDATES ** (1 / max(1, int(np.count_nonzero(np.ptp(bounds, axis=1))))))
        return lattice([np.unique(np.linspace(low, high, along)) for low, high in bounds])

    def choose(self, candidates: Floats, count: int, search: suggesting.Search) -> Ints:
        """Indices of the `count` candidates most worth measuring, best first."""
        return suggesting.choose(self, candidates, count, search)
