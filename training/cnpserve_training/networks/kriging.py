"""The grid models' network: it chooses a kernel for each target, and kriges from its neighbours."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import Network, inverse_form, mlp

CODE = 12
JITTER = 2e-5
"""Keeps the elimination stable in float32, as a share of each neighbour's variance."""


def squash(values: Tensor) -> Tensor:
    """Close to the identity near zero, and a square root far from it."""
    return values * (1 + values.abs()).rsqrt()


class MomentEncoder(nn.Module):
    """A point's code is y and y squared, the square as two floats whose sum is exact."""

    splitter: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("splitter", torch.tensor(2.0**27 + 1, dtype=torch.float64), False)

    def forward(self, y: Tensor) -> Tensor:
        """y [points, 1] in float64 to codes [points, 3], by Dekker's product."""
        spread = y * self.splitter
        high = spread - (spread - y)
        low, square = y - high, y * y
        return torch.cat([y, square, high * high - square + high * low + high * low + low * low], 1)


class Local(NamedTuple):
    """A target's neighbours in local units. Targets are the last axis of each field."""

    present: Tensor
    """[neighbours]: 1, or 0 where there is no such neighbour."""
    points: Tensor
    nearness: Tensor
    """[neighbours]: weights that fall with distance, and add up to 1."""
    reach: Tensor
    """[1]: the weighted mean distance, which is the unit of the next three."""
    distance: Tensor
    offset: Tensor
    radius: Tensor
    level: Tensor
    """[1]: the weighted mean value."""
    spread: Tensor
    """[1]: the weighted sd, which is the unit of the rest."""
    change: Tensor
    """[neighbours]: each value less the level."""
    shifts: Tensor
    """[covariates, neighbours]: each covariate less the target's own."""
    roughness: Tensor
    within: Tensor


class Solution(NamedTuple):
    """The result of kriging, in local units. Each is [1, targets]."""

    mean: Tensor
    sd: Tensor
    noise: Tensor
    update: Tensor
    """What the neighbours added to the prior mean."""
    misfit: Tensor
    """The log of the neighbours' mean squared whitened residual."""


class KrigingDecoder(nn.Module):
    """Maps `Features` to a mean and sd [targets, 1], in standardised units.

    Everything is first put in local units: distances over that to the nearest cells, and values
    over their local spread. An MLP then weighs the covariates and sets the kernel, the kriging
    equations are solved, and a second MLP corrects the result.
    """

    def __init__(
        self, axes: int, neighbours: int, covariates: int, overview: int, targets: int, width: int
    ) -> None:
        super().__init__()
        self.axes, self.neighbours, self.covariates = axes, neighbours, covariates
        channels = 7 + covariates + (axes > 1) * 6 + (covariates > 0) + 1
        self.from_neighbour = nn.Linear(channels, CODE)
        self.from_neighbours = nn.Linear(neighbours * CODE, width)
        self.from_overview = mlp(overview, width, width, activation=nn.SiLU)
        self.from_target = nn.Linear(targets + covariates + 4, width)
        self.trunk = nn.Linear(width, width)
        # Lengths and variances of three kernels, noise, level, slope and reversion, stretch,
        # two settings per covariate, and each neighbour's own noise.
        self.sizes = [3, 3, 1, 2, 1, 2, 2 * covariates, neighbours]
        self.settings = nn.Linear(width, sum(self.sizes))
        self.head_from_trunk = nn.Linear(width, 48)
        self.head_from_solution = nn.Linear(7, 48)
        self.head = mlp(48, 48, 3, activation=nn.SiLU)
        for last in (self.settings, self.head[-1]):
            for parameter in last.parameters():
                parameter.data *= 0.05

    def forward(
        self, overview: Tensor, neighbours: Tensor, targets: Tensor
    ) -> tuple[Tensor, Tensor]:
        # From here on targets are the last axis: [neighbours, targets] or [channels, ..., targets].
        own = targets.t()
        near = self._localised(neighbours, own)
        hidden = functional.silu(
            self.from_neighbours(self._neighbour_codes(near))
            + self.from_overview(overview)
            + self.from_target(self._target_features(near, own))
        )
        hidden = hidden + functional.silu(self.trunk(hidden))
        mean, sd = self._corrected(self._solved(near, hidden), near, hidden)
        return (near.level + near.spread * mean).t(), (near.spread * sd).t()

    def _localised(self, neighbours: Tensor, own: Tensor) -> Local:
        channels = self.axes + 5 + self.covariates
        table = neighbours.flatten(1).t().reshape(self.neighbours, channels, -1).transpose(0, 1)
        offset, covariates = table[: self.axes], table[self.axes + 5 :]
        radius, count, value, roughness, within = table[self.axes : self.axes + 5].unbind()
        length, floor, own_covariates = own[:1], own[1:2], own[2 : 2 + self.covariates]
        present = count.clamp(max=1)
        distance = ((offset * offset).sum(0) + radius * radius + (0.3 * length) ** 2).sqrt()
        nearness = present * (length / distance) ** 1.5 + 1e-12
        nearness = nearness / nearness.sum(0, keepdim=True)
        reach = (nearness * distance).sum(0, keepdim=True)
        level = (nearness * value).sum(0, keepdim=True)
        spread = (nearness * ((value - level) ** 2 + within)).sum(0, keepdim=True)
        spread = (spread + floor * floor).sqrt()
        return Local(
            present=present,
            points=count.clamp(min=1),
            nearness=nearness,
            reach=reach,
            distance=distance / reach,
            offset=offset / reach * present,
            radius=radius / reach,
            level=level,
            spread=spread,
            change=(value - level) / spread,
            shifts=(covariates - own_covariates[:, None]) / spread * present,
            roughness=roughness / spread**2,
            within=within / spread**2,
        )

    def _neighbour_codes(self, near: Local) -> Tensor:
        """[targets, neighbours * CODE]: each neighbour through the same small layer."""
        seen = squash(near.change)
        channels = [
            torch.ones_like(seen),
            near.distance.log(),
            near.points.log() * 0.4,
            seen,
            seen.abs(),
            (near.roughness + 0.02).log() * 0.4,
            near.within.sqrt().clamp(max=4),
            squash(near.offset[0]) * 0.3,
        ]
        if self.axes > 1:
            across, along = (near.offset / near.distance).unbind()
            turn, shear = across * across - along * along, 2 * across * along
            channels += [across, along, turn * seen.abs(), shear * seen.abs()]
            channels += [across * seen, along * seen]
        stacked = torch.stack(channels)
        if self.covariates:
            unexplained = near.change - near.shifts[1:4].sum(0)
            unexplained = unexplained - (near.nearness * unexplained).sum(0, keepdim=True)
            stacked = torch.cat([stacked, squash(torch.cat([near.shifts, unexplained[None]]))])
        codes = self.from_neighbour.weight @ (stacked * near.present).flatten(1)
        codes = functional.silu(codes + self.from_neighbour.bias[:, None])
        codes = codes.view(CODE, self.neighbours, -1).transpose(0, 1)
        return codes.reshape(CODE * self.neighbours, -1).t()

    def _target_features(self, near: Local, own: Tensor) -> Tensor:
        """[targets, features]: the local units themselves, and the target's own features."""
        length, floor, own_covariates = own[:1], own[1:2], own[2 : 2 + self.covariates]
        features = [
            (near.reach / length).log() * 0.7,
            near.reach.log() * 0.4 + 1,
            near.spread.log() * 0.6 + 0.6,
            (floor / near.spread).log(),
            squash(near.level),
            squash(near.level / near.spread) * 0.5,
            squash((own_covariates - near.level) / near.spread) * 0.5,
            own[2:],
        ]
        return torch.cat(features).t()

    def _solved(self, near: Local, hidden: Tensor) -> Solution:
        """Krige with the kernel that `hidden` sets.

        The mean is m + k'K⁻¹(y - m), and the variance k(0) - k'K⁻¹k + noise (Rasmussen and
        Williams, eq. 2.38 and 2.26). K includes an unknown level, slope and covariate weights.
        """
        settings = self.settings(hidden).t().split(self.sizes)
        lengths, variances, noise, linear, reversion, stretch, gates, own_noise = settings
        gates, slack = gates[: self.covariates], gates[self.covariates :]
        # The prior mean: the local level, drawn toward zero, and each covariate's gated change.
        residual = near.change - (gates[:, None] * near.shifts).sum(0)
        prior = (near.nearness * residual).sum(0, keepdim=True)
        prior = prior - reversion * squash(near.level / near.spread)
        noise, linear = _positive(noise - 2), _positive(0.5 * linear - 1)
        basis = [linear[:1] * near.present, *(linear[1:] * 0.3 * squash(near.offset)).unbind()]
        basis += (0.2 * slack[:, None] * near.shifts).unbind()
        form, variance = self._krige(
            self._stretched(near.offset, stretch),
            near.radius,
            near.present,
            torch.stack(basis),
            diagonal=noise * _positive(own_noise) / near.points + (1 - near.present),
            residual=(residual - prior) * near.present,
            rates=_positive(-lengths - 1.3),
            variances=_positive(1.5 * variances - 0.7),
        )
        explained, update, squares = form[0, :1], form[0, 1:], form[1, 1:]
        variance = variance + linear[:1] ** 2
        sd = ((variance - explained).clamp(min=0) + JITTER * variance + noise).sqrt()
        neighbours = near.present.sum(0, keepdim=True).clamp(min=1)
        misfit = ((squares.clamp(min=0) + 0.1) / neighbours).log()
        return Solution(prior + update, sd, noise, update, misfit)

    def _corrected(self, solved: Solution, near: Local, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Mean and sd, after a small network has seen how the kriging went."""
        mean, sd, noise, update, misfit = solved
        features = [
            squash(mean),
            squash(near.level + near.spread * mean),
            sd.log(),
            misfit,
            misfit.exp().clamp(max=9).sqrt(),
            noise / sd**2,
            squash(update / sd),
        ]
        out = self.head_from_trunk(hidden) + self.head_from_solution(torch.cat(features).t())
        shift, gain, widen = self.head(functional.silu(out)).t().split(1)
        return mean + shift * sd + gain * squash(mean), sd * _positive(widen + 0.25 * misfit)

    def _stretched(self, offset: Tensor, stretch: Tensor) -> Tensor:
        """Offsets in a metric that is longer in one direction."""
        if self.axes == 1:
            return offset
        a, b = (0.6 * stretch.tanh()).unbind()
        return torch.stack(
            [(1 + a) * offset[0] + b * offset[1], b * offset[0] + (1 - a) * offset[1]]
        )

    def _krige(
        self,
        offset: Tensor,
        radius: Tensor,
        present: Tensor,
        basis: Tensor,
        diagonal: Tensor,
        residual: Tensor,
        rates: Tensor,
        variances: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The inverse form of (covariance with the target, residual), and the kernels' variance.

        A group of cells counts as one point, moved away from everything by its radius. That keeps
        the matrix positive definite, as each kernel is a mixture of Gaussian ones.
        """

        def kernel(square: Tensor) -> Tensor:
            distance = (square + 1e-10).sqrt()
            middle = distance * (-2 * rates[1])
            return (
                variances[0] * (distance * (-0.5 * rates[0])).exp()
                + variances[1] * (1 - middle) * middle.exp()
                + variances[2] * (square * -(rates[2] ** 2)).exp()
            )

        blur = radius * radius
        square = blur[:, None] + blur
        for axis in offset.unbind():
            step = axis[:, None] - axis
            square = square + step * step
        matrix = kernel(square) * (present[:, None] * present)
        for row in basis.unbind():
            matrix = matrix + row[:, None] * row
        variance = variances.sum(0, keepdim=True)
        diagonal = diagonal + JITTER * (variance + (basis * basis).sum(0))
        matrix = matrix + torch.eye(self.neighbours, device=matrix.device)[..., None] * diagonal
        cross = kernel((offset * offset).sum(0) + blur) * present + basis[0] * basis[0]
        columns = torch.stack([cross, residual], 1)
        return inverse_form(matrix, columns, self.neighbours), variance


def _positive(logarithm: Tensor) -> Tensor:
    return logarithm.clamp(-11, 9).exp()


class KrigingNetwork(Network):
    def __init__(self, **sizes: int) -> None:
        super().__init__(MomentEncoder(), KrigingDecoder(**sizes), **sizes)
