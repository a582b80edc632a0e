"""The network in models that release 0.1.0 trained on a user's curves, kept to export them again.

A point's code is what Bayesian regression on a cosine basis needs of it. The decoder learns the
family's prior over that basis, and a small MLP corrects what a Gaussian prior cannot express.
All of it runs in float64, as it takes x and y in the user's own units.
"""

import math

import torch
from torch import Tensor, nn

from cnpserve_training.networks.base import Network, exporting, inverse_form, mlp

RANK = 8
_ADJUSTMENT = 0.04
"""Scales what training adds to the Gaussian, so that it departs slowly, and stops in time."""
_MARGIN = 0.1
_MOST_DEVIATIONS = 100.0
"""y is clipped this far out, which bounds a code and so keeps every retraction clean."""


class Basis(nn.Module):
    """The user's units, the cosines, and how the noise changes with x."""

    x_range: Tensor
    y_moments: Tensor
    waves: Tensor

    def __init__(self, inputs: int, outputs: int, waves: int) -> None:
        super().__init__()
        self.register_buffer("x_range", torch.ones(2, inputs, dtype=torch.float64))
        self.register_buffer("y_moments", torch.ones(2, outputs, dtype=torch.float64))
        orders = torch.cartesian_prod(*[torch.arange(float(waves))] * inputs).view(-1, inputs)
        self.register_buffer("waves", orders)
        self.noise = nn.Parameter(torch.zeros(len(orders), 1))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """x [..., inputs] to the cosines [..., waves] and a factor on the noise [..., 1]."""
        share = ((x - self.x_range[0]) / self.x_range[1] + _MARGIN) / (1 + 2 * _MARGIN)
        # ONNX Runtime has a float64 sine but no cosine.
        first, *others = ((share[..., None, :] * self.waves + 0.5) * math.pi).sin().unbind(-1)
        cosines = first * others[0] if others else first
        return cosines, (cosines @ (self.noise / (1 + self.waves.sum(1, True)) ** 2)).exp()


class FamilyEncoder(nn.Module):
    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.basis = basis

    def rows(self, x: Tensor, y: Tensor) -> Tensor:
        """[..., waves + outputs]: the cosines and the standardised y, over the noise."""
        cosines, noise = self.basis(x)
        z = (y - self.basis.y_moments[0]) / self.basis.y_moments[1]
        limit = torch.full_like(z, _MOST_DEVIATIONS)
        found: Tensor = (
            torch.cat([cosines, torch.maximum(torch.minimum(z, limit), -limit)], -1) / noise
        )
        return found

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        rows = self.rows(x, y)
        return (rows[:, :, None] * rows[:, None]).flatten(1)


class FamilyDecoder(nn.Module):
    average: Tensor
    """[outputs, waves]: the mean curve."""
    components: Tensor
    """[outputs, waves, RANK]: the curves' principal components, which training adjusts."""

    def __init__(self, basis: Basis, outputs: int) -> None:
        super().__init__()
        self.basis, self.outputs, self.waves = basis, outputs, len(basis.waves)
        self.size = outputs * self.waves
        self.register_buffer("average", torch.zeros(outputs, self.waves))
        self.register_buffer("components", torch.zeros(outputs, self.waves, RANK))
        self.gains = nn.Parameter(torch.zeros(RANK))
        self.modes = nn.Parameter(0.01 * torch.randn(outputs, self.waves, RANK))
        self.spectrum = nn.Parameter(torch.zeros(4, outputs, 1))
        self.head = mlp(RANK + 3 + basis.waves.shape[1], 48, 48, 2, activation=nn.Tanh)
        for parameter in self.head[-1].parameters():
            parameter.data *= 0

    def _prior(self) -> tuple[Tensor, Tensor, Tensor]:
        """Learned modes [size, RANK], the sd of a stationary remainder [size], the noise's sd."""
        order = self.basis.waves.square().sum(1).sqrt()
        level, knee, decay, noise = 3 * self.spectrum
        rest = (
            level - 1.5 - (0.5 * decay).exp() * (1 + (order / (knee + 1).exp()) ** 2).log() / 2
        ).exp()
        modes = (
            self.components * self.gains.exp()
            + _ADJUSTMENT * self.modes / (1 + order[:, None]) ** 1.5
        )
        return modes.reshape(self.size, RANK), rest.flatten() + 1e-5, (noise - 1.5).exp() + 2e-3

    def predict(self, count: Tensor, gram: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised mean and sd [batch, m, outputs].

        count is [batch, 1, 1], gram the rows' summed outer products, targets [batch, m, inputs].
        """
        modes, rest, noise = self._prior()
        waves, eye = self.waves, torch.eye(self.outputs).to(gram)
        cosine_gram, moments = gram[:, :waves, :waves], gram[:, waves:, :waves]
        explained = self.average @ cosine_gram
        energy = (gram[:, waves:, waves:] * eye).sum(2, True)
        energy = (energy + ((explained - 2 * moments) * self.average).sum(2, True)) / noise**2
        moments = ((moments - explained) / noise**2).flatten(1)[..., None]
        data = (eye / noise**2)[:, None, :, None] * cosine_gram[:, None, :, None]
        # The latent variables are the modes' amplitudes and the remainder's, each standard normal.
        loading = torch.cat([modes, torch.eye(self.size).to(gram) * rest], 1)
        identity = torch.eye(self.size + RANK).to(gram)
        precision = identity + loading.t() @ data.reshape(-1, self.size, self.size) @ loading
        if exporting():
            form = inverse_form(precision[0][..., None], identity[..., None], self.size + RANK)
            covariance = form[None, :, :, 0]
        else:
            covariance = torch.linalg.inv(precision)
        evidence = loading.t() @ moments
        latent = covariance @ evidence
        misfit = (energy.sum(1, True) - (latent * evidence).sum(1, True)).abs()
        misfit = ((misfit + 4) / (count * self.outputs + 4)).log()

        cosines, factor = self.basis(targets)
        reach = cosines[:, None] @ loading.view(self.outputs, waves, -1)
        mean = (reach @ latent[:, None])[..., 0].transpose(1, 2) + cosines @ self.average.t()
        variance = ((reach @ covariance[:, None]) * reach).sum(3).transpose(1, 2)
        log_sd = (variance.abs() + (factor * noise.t()) ** 2).log() / 2
        share = (targets - self.basis.x_range[0]) / self.basis.x_range[1]
        shared = torch.cat([latent[:, :RANK], misfit], 1).transpose(1, 2) + 0 * share[..., :1]
        shared = torch.cat([0.5 * shared, 4 * share - 2], 2)[:, :, None] + 0 * mean[..., None]
        features = torch.cat([shared, mean[..., None], log_sd[..., None] + 1], 3)
        shift, widen = (_ADJUSTMENT * self.head(features)).unbind(3)
        return mean + shift, (log_sd + widen + 0.25 * misfit).exp()

    def forward(self, sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """sums [1, 1 + code], count first, to mean and sd [targets, outputs] in y's units."""
        side = self.waves + self.outputs
        mean, sd = self.predict(sums[None, :, :1], sums[:, 1:].view(1, side, side), targets[None])
        centre, scale = self.basis.y_moments
        return centre + scale * mean[0], scale * sd[0]


class FamilyNetwork(Network):
    encoder: FamilyEncoder
    decoder: FamilyDecoder
    dtype = torch.float64

    def __init__(self, inputs: int, outputs: int, waves: int) -> None:
        """`waves` is the number of cosines along each axis."""
        basis = Basis(inputs, outputs, waves)
        encoder, decoder = FamilyEncoder(basis), FamilyDecoder(basis, outputs)
        super().__init__(encoder, decoder, inputs=inputs, outputs=outputs, waves=waves)
        self.double()
