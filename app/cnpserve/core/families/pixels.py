"""Images: a cell for each pixel, which holds how often it was given and the sum of its values."""

import numpy as np

from cnpserve.core import soundness
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.context import Context
from cnpserve.core.families.base import REGRESSION, never_sent
from cnpserve.core.families.fixed import FixedCells
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.trained_range import RangedPosterior
from cnpserve.core.manifest import Manifest
from cnpserve.core.summary import Summary

_LATENT_DRAWS = 128


class Pixels(FixedCells):
    point_ms, target_ms, posterior_ms = 0.02, 0.001, 10.0

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return REGRESSION

    @property
    def side(self) -> int:
        assert self.manifest.inputs.range
        return int(self.manifest.inputs.range[0][1]) + 1

    def _keys(self, context: Context) -> Ints:
        pixels = np.floor(context.x + 0.5).clip(0, self.side - 1).astype(np.int64)
        found: Ints = pixels[:, 0] * self.side + pixels[:, 1]
        return found

    def _codes(self, context: Context) -> Floats:
        return self.model.encoder(context.y)[0]

    def retracted(self, summary: Summary, retraction: Summary) -> Summary:
        """Also refuses to leave a pixel with a mean outside 0..1."""
        left = super().retracted(summary, retraction)
        touched = left.sums[np.isin(left.keys[:, :1], retraction.keys).ravel()]
        if (np.abs(touched[:, 1:] / touched[:, :1] - 0.5) > 0.5 + self.code_tolerance).any():
            raise never_sent()
        return left

    def require_sound(self, summary: Summary) -> None:
        pixels = self.side**2
        self._require_cells(summary, self.manifest.outputs.size, pixels)
        soundness.require(summary.frame == {}, "its cells are not pixels")
        soundness.require((summary.keys >= 0) & (summary.keys < pixels), "a pixel is off the image")
        # Release 0.1.0 took retractions that leave a mean outside 0..1.
        soundness.require_sizes(summary.sums, summary.sums[:, 0], most=1e3)

    def extent(self, summary: Summary) -> Floats:
        pixels = np.stack(np.divmod(summary.keys[:, 0], self.side), 1).astype(float)
        return np.stack([pixels.min(0), pixels.max(0)], 1)

    def condition(self, summary: Summary) -> Posterior:
        return PixelPosterior(self, summary)


class LatentPixels(Pixels):
    """A latent variable makes each draw one whole image, with no feedback."""

    target_ms = 0.02

    def condition(self, summary: Summary) -> Posterior:
        return LatentPosterior(self, summary)


class PixelPosterior(RangedPosterior):
    targets_at_once = 65536

    def __init__(self, family: Pixels, summary: Summary) -> None:
        super().__init__(family, summary)
        side = family.side
        self.sums = np.zeros((1, 1 + family.manifest.outputs.size, side, side), np.float32)
        if summary.count:
            self.sums.reshape(-1, side * side)[:, summary.keys[:, 0]] = summary.sums.T

    def _decode(self, x: Floats) -> list[Floats]:
        return self.model.decoder(self.sums, x)

    def sites(self) -> Floats:
        return np.argwhere(self.sums[0, 0]).astype(float)


class LatentPosterior(PixelPosterior):
    targets_at_once = 4096

    def _given_latent(self, x: Floats, rng: np.random.Generator, count: int) -> list[Floats]:
        size = self.model.manifest.network["arguments"]["latent"]
        return self.model.decoder(self.sums, x, rng.standard_normal((count, size)))

    def _decode(self, x: Floats) -> list[Floats]:
        """The moments of a mixture over draws that are the same every time."""
        mean, sd = self._given_latent(x, np.random.default_rng(0), _LATENT_DRAWS)
        return [mean.mean(0), np.sqrt(mean.var(0) + (sd * sd).mean(0))]

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        mean, sd = self._given_latent(self.trained.inside(x), rng, count)
        return mean + sd * rng.standard_normal(mean.shape)
