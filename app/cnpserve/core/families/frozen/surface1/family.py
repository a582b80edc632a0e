"""These versions keep the state that later ones do, and take no drivers."""

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.core.distributions import Distribution, Normal
from cnpserve.core.families.frozen.surface1 import outliers
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.surface.backend import Backend
from cnpserve.core.families.surface.cells import Cells
from cnpserve.core.families.surface.choices import Choices
from cnpserve.core.families.surface.family import SurfaceFamily
from cnpserve.core.families.surface.posterior import Moments, SurfacePosterior
from cnpserve.core.families.surface.screening import FEWEST_CELLS
from cnpserve.core.families.surface.skewing import SCORES
from cnpserve.core.manifest import Manifest
from cnpserve.core.summary import Summary


class _Patient(Backend):
    late_gain = 0.0


class NormalPosterior(SurfacePosterior):
    backend = _Patient()

    def _decoder(self, *inputs: Floats) -> list[Floats]:
        found = self.model.decoder(*inputs[:6])
        return [*found, np.tile(SCORES, (*found[0].shape, 1))]

    def _outliers(self, x: Floats, cells: Cells) -> tuple[Mask, Mask]:
        if len(self._measured) < FEWEST_CELLS:
            return np.zeros(len(cells), bool), np.zeros(len(cells), bool)
        choices = Choices.among(self.inputs.sizes)
        return outliers.outliers(choices.columns(x, x) if choices else x, cells)

    def _short_length(self, x: Floats, y: Floats) -> None:
        return None

    def _stations(self, x: Floats) -> None:
        return None

    def _distribution(self, moments: Moments, noise: Floats | float) -> Distribution:
        return Normal(moments.mean[:, None], np.sqrt(moments.latent_variance + noise)[:, None])

    def _spreads(self, count: int, rng: np.random.Generator) -> Floats:
        return np.ones((count, 1))


class NormalSurface(SurfaceFamily):
    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return [name for name in super().capabilities(manifest) if name != "drivers"]

    def condition(self, summary: Summary) -> Posterior:
        return NormalPosterior(self, summary, self.is_map, self.inputs)
