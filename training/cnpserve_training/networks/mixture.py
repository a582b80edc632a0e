"""The network for a user's own family of curves, which may have to learn from a dozen of them.

A curve is a sum of cosines, and a point's code is what Bayesian regression on those needs of it.
The decoder holds a prior over their coefficients a, a mixture of factor analysers (Ghahramani and
Hinton, 1996): with some chance for each component k,

    a = centre_k + modes_k z + remainder,    z standard normal,

where the remainder is a smooth stationary process. It conditions that prior exactly and answers
with the mixture's mean and spread. One broad component is a linear model of the family. Narrow
ones follow what no linear model can, such as a peak that moves.

All of it runs in float64, as it takes x and y in the user's own units.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cnpserve_training.networks.base import Network, exporting

RANK = 8
"""Modes in each component."""
_MARGIN = 0.1
"""The cosines' interval passes the data's by this share, so that a curve need not end flat."""
_FADE = 0.03
"""A context point this share of the range outside it has half its weight, and soon has none."""
_MOST_DEVIATIONS = 100.0
"""y is clipped this far out, which bounds a code and so keeps every retraction clean."""
_LEAST_NOISE = 2e-3
_PRIOR_POINTS = 6.0
"""A curve may be rougher or calmer than its family. This many points count for the family's way."""


def inverse_root(matrix: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The inverse of the Cholesky factor of positive definite [..., size, size], and log det [...].

    ONNX has no linear solver, so an exported graph spells out Gaussian elimination on [matrix, I].
    """
    identity = torch.eye(size).to(matrix).expand_as(matrix)
    if not exporting():
        factor = torch.linalg.cholesky(matrix)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        return inverse, 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    rest, pivots, rows = torch.cat([matrix, identity], -1), [], []
    for left in range(size - 1, -1, -1):
        pivot, row = rest[..., :1, :1], rest[..., :1, 1:]
        pivots.append(pivot)
        rows.append(row[..., left:])
        if left:
            rest = rest[..., 1:, 1:] - rest[..., 1:, :1] / pivot * row
    diagonal = torch.cat(pivots, -2)
    return torch.cat(rows, -2) / diagonal.sqrt(), diagonal.log().sum((-2, -1))


def _clipped(values: Tensor, low: float, high: float) -> Tensor:
    return values.maximum(torch.full_like(values, low)).minimum(torch.full_like(values, high))


def _flipped(matrix: Tensor) -> Tensor:
    """`.mT`, in a form that every exporter takes."""
    return matrix.transpose(-1, -2)


class Evidence(NamedTuple):
    """A likelihood of coefficients a: -2 log p = a' gram a - 2 a' moments + energy + a constant."""

    gram: Tensor
    """[curves, outputs, waves, waves]"""
    moments: Tensor
    """[curves, outputs, waves, 1]"""
    energy: Tensor
    """[curves, outputs]"""

    def absorbing(self, sd: Tensor) -> tuple["Evidence", Tensor, Tensor]:
        """Integrate out a part of a that is normal with independent sd [outputs, waves].

        Gives the evidence on the rest of a, that part's posterior covariance V, and the log
        determinant [curves, outputs] that joins the constant. By the Woodbury identity, with
        D = diag(sd): V = D (I + D gram D)⁻¹ D, and the gram becomes gram - gram V gram.
        """
        waves, scales = int(sd.shape[1]), sd[:, :, None] * sd[:, None]
        root, log_det = inverse_root(torch.eye(waves).to(sd) + scales * self.gram, waves)
        covariance = scales * (_flipped(root) @ root)
        explained = covariance @ self.moments
        rest = Evidence(
            self.gram - self.gram @ covariance @ self.gram,
            self.moments - self.gram @ explained,
            self.energy - (self.moments * explained).sum((2, 3)),
        )
        return rest, covariance, log_det


class Components(NamedTuple):
    """The mixture. Each has a first axis of one, or of one for each curve that is conditioned."""

    centres: Tensor
    """[curves, outputs, waves, components]"""
    modes: Tensor
    """[curves, outputs, waves, components, RANK]"""
    log_shares: Tensor
    """[curves, components]: the log of each one's chance, among those of its breadth."""


class Belief(NamedTuple):
    """The posterior of some curves' coefficients."""

    mean: Tensor
    """[curves, outputs, waves, 1]"""
    covariance: Tensor
    """[curves, outputs, waves, waves]"""
    log_roughness: Tensor
    """[curves]: the log of each curve's variance about the prior, over what is usual."""
    seen: Tensor
    """[curves]: points seen."""


class Spectrum(nn.Module):
    """The sd of each cosine's coefficient in a stationary process of the Matérn kind."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        # The logs of the level, the constant's own level, the knee, and the decay less 1.
        self.logs = nn.Parameter(torch.tensor([-1.0, -1.0, 1.0, 0.5]).repeat(outputs, 1))

    def forward(self, orders: Tensor) -> Tensor:
        """The cosines' orders [waves, axes] to sd [outputs, waves]."""
        level, constant, knee, decay = self.logs[:, :, None].unbind(1)
        squared = orders.square().sum(1)
        falling = (1 + decay.exp()) / 2 * (1 + squared / (2 * knee).exp()).log()
        return (level - falling).exp() + constant.exp() * (squared == 0).to(squared) + 1e-6


class Basis(nn.Module):
    """The user's units, the cosines, and how the noise changes with x."""

    x_range: Tensor
    """[(low, span), axes]"""
    y_moments: Tensor
    """[(mean, sd), outputs]"""
    focus: Tensor
    """[(place, log width), axes]: the stretch of the range where detail is finest."""
    orders: Tensor
    """[waves, axes]"""

    def __init__(self, inputs: int, outputs: int, waves: int) -> None:
        super().__init__()
        self.register_buffer("x_range", torch.ones(2, inputs))
        self.register_buffer("y_moments", torch.ones(2, outputs))
        orders = torch.cartesian_prod(*[torch.arange(float(waves))] * inputs).view(-1, inputs)
        self.register_buffer("orders", orders)
        self.register_buffer("focus", torch.zeros(2, inputs))
        self.noise = nn.Parameter(torch.zeros(len(orders), 1))

    def share(self, x: Tensor) -> Tensor:
        return (x - self.x_range[0]) / self.x_range[1]

    def warped(self, share: Tensor) -> Tensor:
        """0..1 onto itself, by asinh((share - place) / width): nearly straight if that is wide.

        A curve that is fast at first and slow later is about equally smooth all along this axis.
        """
        place, width = self.focus[0], self.focus[1].exp()
        at, low, high = (
            (z + (z * z + 1).sqrt()).log()
            for z in ((share - place) / width, -place / width, (1 - place) / width)
        )
        return (at - low) / (high - low)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """x [..., inputs] to the cosines [..., waves] and a factor on the noise [..., 1]."""
        along = (self.warped(_clipped(self.share(x), 0, 1)) + _MARGIN) / (1 + 2 * _MARGIN)
        # ONNX Runtime has a float64 sine but no cosine.
        first, *others = ((along[..., None, :] * self.orders + 0.5) * math.pi).sin().unbind(-1)
        cosines = first * others[0] if others else first
        return cosines, (cosines @ (self.noise / (1 + self.orders.sum(1, True)) ** 2)).exp()

    def standard(self, y: Tensor) -> Tensor:
        return (y - self.y_moments[0]) / self.y_moments[1]


class MixtureEncoder(nn.Module):
    def __init__(self, basis: Basis) -> None:
        super().__init__()
        self.basis = basis

    def rows(self, x: Tensor, y: Tensor) -> Tensor:
        """[..., waves + outputs + 1]: the cosines and standardised y over the noise, and a 1."""
        cosines, noise = self.basis(x)
        z = _clipped(self.basis.standard(y), -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        share = _clipped(self.basis.share(x), -1, 2)
        outside = (share - _clipped(share, 0, 1)).square().sum(-1, keepdim=True) / _FADE**2
        weight = (-math.log(2) * outside**2).exp()
        return weight * torch.cat([cosines / noise, z / noise, torch.ones_like(noise)], -1)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        rows = self.rows(x, y)
        return (rows[:, :, None] * rows[:, None]).flatten(1)


class MixtureDecoder(nn.Module):
    centres: Tensor
    modes: Tensor
    log_shares: Tensor
    breadth_of: Tensor
    """[components, breadths]: one-hot. Components of one breadth share their learned settings."""
    calibration: Tensor
    """[outputs]: a factor on the sd, which cross-validation sets."""

    def __init__(self, basis: Basis, outputs: int, components: list[int]) -> None:
        super().__init__()
        self.basis, self.outputs, self.waves = basis, outputs, len(basis.orders)
        self.size, breadths = sum(components), len(components)
        self.register_buffer("centres", torch.zeros(1, outputs, self.waves, self.size))
        self.register_buffer("modes", torch.zeros(1, outputs, self.waves, self.size, RANK))
        self.register_buffer("log_shares", torch.zeros(1, self.size))
        breadth_of = torch.eye(breadths).repeat_interleave(torch.tensor(components), 0)
        self.register_buffer("breadth_of", breadth_of)
        self.register_buffer("calibration", torch.ones(outputs))
        self.remainder = Spectrum(outputs)
        self.log_noise = nn.Parameter(torch.full((outputs,), -2.0))
        self.log_chances = nn.Parameter(torch.zeros(breadths))
        self.log_gains = nn.Parameter(torch.zeros(breadths, 2))
        """A gain on all the modes, and another on the later ones, which are the less certain."""
        self.log_trust = nn.Parameter(torch.zeros(()))
        """The likelihood that weighs the components is raised to this trust."""
        self.spread = nn.Parameter(torch.tensor([0, 0.4, 0, 0, 0]).repeat(outputs, 1))
        """Corrects the log sd, linearly in the features that `at` lists."""

    def noise(self) -> Tensor:
        """[outputs]: the sd of standardised y about its curve, where the basis's factor is 1."""
        return self.log_noise.exp() + _LEAST_NOISE

    def evidence(self, sums: Tensor) -> Evidence:
        """From the summed outer products of the encoder's rows, [curves, side, side]."""
        waves, variance = self.waves, self.noise() ** 2
        of_y = sums[:, waves:-1]
        return Evidence(
            sums[:, None, :waves, :waves] / variance[:, None, None],
            of_y[:, :, :waves, None] / variance[:, None, None],
            (of_y[:, :, waves:-1] * torch.eye(self.outputs).to(sums)).sum(2) / variance,
        )

    def _gained(self, modes: Tensor) -> Tensor:
        overall, later = (self.breadth_of @ self.log_gains)[:, :, None].unbind(1)
        return modes * (overall + later * torch.arange(RANK).to(modes) / 4).exp()

    def _by_component(self, modes: Tensor) -> Tensor:
        """[curves, outputs, waves, components * RANK] to [curves, components, RANK, the rest]."""
        return modes.reshape(-1, self.outputs * self.waves, self.size, RANK).permute(0, 2, 3, 1)

    def condition(self, sums: Tensor, prior: Components) -> Belief:
        """sums is as for `evidence`."""
        data, count = self.evidence(sums), sums[:, -1, -1]
        rest, covariance, _ = data.absorbing(self.remainder(self.basis.orders))
        # Of any curve that the prior proposes, this is what stays once the remainder has answered.
        kept = torch.eye(self.waves).to(sums) - covariance @ data.gram
        modes = self._gained(prior.modes).flatten(3)

        # Each component is a Bayesian regression on its modes, of what its centre leaves.
        left = rest.moments - rest.gram @ prior.centres
        design = self._by_component(modes)
        precision = design @ _flipped(self._by_component(rest.gram @ modes))
        root, log_det = inverse_root(torch.eye(RANK).to(sums) + precision, RANK)
        amplitudes = root @ design @ _flipped(left.flatten(1, 2))[..., None]
        misfit = rest.energy.sum(1, True) - (prior.centres * (rest.moments + left)).sum((1, 2))
        misfit = (misfit - amplitudes.square().sum((2, 3))).abs()

        # With an unknown scale for each curve, a component's likelihood is a Student's t.
        points = self.outputs * count[:, None] + _PRIOR_POINTS
        log_roughness = ((misfit + _PRIOR_POINTS) / points).log()
        log_likelihood = -(log_det + points * log_roughness) / 2
        log_prior = prior.log_shares + self.breadth_of @ self.log_chances
        weights = (log_prior + self.log_trust.exp() * log_likelihood).softmax(1)

        # The mixture's mean and covariance: within each component, and between their means.
        factors = root @ self._by_component(kept @ modes)
        means = _flipped((kept @ prior.centres + covariance @ data.moments).flatten(1, 2))
        means = means + (amplitudes * factors).sum(2)
        mean = weights[:, None] @ means
        factors = torch.cat([factors, (means - mean)[:, :, None]], 2)
        factors = factors * (weights + 1e-30).sqrt()[..., None, None]
        factors = factors.reshape(-1, self.size * (RANK + 1), self.outputs, self.waves)
        return Belief(
            mean.reshape(-1, self.outputs, self.waves, 1),
            covariance + factors.permute(0, 2, 3, 1) @ factors.transpose(1, 2),
            (weights * log_roughness).sum(1),
            count,
        )

    def at(self, belief: Belief, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised mean and sd [curves, m, outputs] at targets [curves, m, inputs]."""
        cosines, factor = self.basis(targets)
        cosines, noise = cosines[:, None], (factor * self.noise()) ** 2
        mean = _flipped((cosines @ belief.mean)[..., 0])
        variance = _flipped(((cosines @ belief.covariance) * cosines).sum(3)).abs() + noise
        features = [
            torch.ones_like(mean),
            belief.log_roughness[:, None, None],
            (1 + belief.seen[:, None, None]).log() / 4,
            noise / variance,
            mean / (4 + mean**2).sqrt(),
        ]
        correction = torch.stack([torch.ones_like(mean) * f for f in features], 3) * self.spread
        return mean, self.calibration * variance.sqrt() * correction.sum(3).exp()

    def components(self) -> Components:
        return Components(self.centres, self.modes, self.log_shares)

    def forward(self, sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """sums [1, 1 + code], count first, to mean and sd [targets, outputs] in y's units."""
        side = self.waves + self.outputs + 1
        belief = self.condition(sums[:, 1:].view(1, side, side), self.components())
        mean, sd = self.at(belief, targets[None])
        centre, scale = self.basis.y_moments
        return centre + scale * mean[0], scale * sd[0]


class MixtureNetwork(Network):
    encoder: MixtureEncoder
    decoder: MixtureDecoder
    dtype = torch.float64

    def __init__(self, inputs: int, outputs: int, waves: int, components: list[int]) -> None:
        """`waves` counts the cosines along each axis, and `components` those of each breadth."""
        basis = Basis(inputs, outputs, waves)
        super().__init__(
            MixtureEncoder(basis),
            MixtureDecoder(basis, outputs, components),
            inputs=inputs,
            outputs=outputs,
            waves=waves,
            components=components,
        )
        self.double()

    def sums(self, x: Tensor, y: Tensor, seen: Tensor) -> Tensor:
        """[curves, side, side], from x and y [curves, n, ...] where seen [curves, n]."""
        rows = self.encoder.rows(x, y) * seen[..., None]
        return rows.mT @ rows
