"""The networks of `surface` and `field`. The order of cells and inputs is nothing to them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.families.surface.kernel import SHARED, SHEAR
from cnpserve.core.families.surface.skewing import NO_LIMIT, SCORES
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve_training.networks.base import Network, half_precision, mlp
from cnpserve_training.networks.kriging import MomentEncoder

# Where each kernel's prior starts before training: two smooth and two rough, with y warped or not.
_FIRST_MEANS = [
    # gaussian, smooth, medium, rough, noise, rough rate, shear, 1 / length, linear, curved
    [0.0, -2.5, -7.0, -9.0, -5.0, 0.0, 0.0, -0.5, -2.5, -4.0],
    [-3.0, -2.5, -1.5, -1.5, -2.5, 0.0, 0.0, -0.3, -1.8, -3.0],
    [-1.5, -1.0, -3.0, -6.0, -3.5, 0.0, 0.0, -0.5, -2.0, -3.5],
    [-3.0, -2.5, -2.0, -2.0, -2.3, 0.0, 0.0, -0.5, -1.5, -3.0],
]
_FIRST_SPREADS = [
    # The same ten, and then what all the inputs share of each of the last three.
    [2.5, 3.0, 3.0, 3.0, 4.0, 1.0, 0.4, 1.0, 1.5, 1.5, 0.8, 1.5, 2.0],
    [1.5, 1.5, 1.5, 1.5, 1.5, 0.8, 0.4, 0.5, 1.0, 1.0, 0.7, 1.0, 1.0],
    [2.0, 2.0, 2.5, 3.0, 3.0, 1.0, 0.4, 0.8, 1.2, 1.2, 0.8, 1.2, 1.5],
    [1.5, 1.5, 1.5, 1.5, 1.5, 0.8, 0.4, 0.5, 1.0, 1.0, 0.7, 1.0, 1.0],
]
# A map is rough over long distances, and has no effects that follow its axes.
_FIRST_MAP_MEANS = [
    [-0.6, -1.1, -3.5, -7.0, -4.5, 0.0, 0.0, -0.8, -5.0, -9.0],
    [-4.6, -3.1, -1.6, 0.4, -2.9, -0.6, 0.0, -0.6, -5.0, -9.0],
    [-3.6, -1.6, -0.3, -2.1, -3.9, 0.0, 0.0, -0.9, -5.0, -9.0],
    [-4.6, -3.1, -1.6, 0.4, -2.9, -0.6, 0.0, -0.6, -5.0, -9.0],
]
_FIRST_MAP_WARPS = [-4.0, -1.5, 2.5, 2.5]
_FIRST_MAP_SHEAR = 0.6
_FIRST_INPUT_WARPS = [-4.0, 0.5, -3.0, 1.5]
_FIRST_OUTPUT_WARPS = [-5.0, -3.0, 1.5, 1.5]
SCORE_WEIGHTS = np.exp(-0.5 * SCORES**2) / np.exp(-0.5 * SCORES**2).sum()
KERNELS = len(_FIRST_MEANS)
MOST_CELLS = 400
"""The most cells in a training task. The networks are never told of more."""


def _mlp(*widths: int) -> nn.Sequential:
    return mlp(*widths, activation=nn.SiLU)


def _silent(layers: nn.Sequential) -> nn.Sequential:
    """The same layers, which give nearly zero until they are trained."""
    with torch.no_grad():
        for parameter in layers[-1].parameters():
            parameter.mul_(0.02)
    return layers


def _asinh(values: Tensor) -> Tensor:
    """Spelt out, since it does not export."""
    return values.sign() * (values.abs() + (values * values + 1).sqrt()).log()


def _count(ones: Tensor, axis: int) -> Tensor:
    """The size of an axis as a tensor, which an exported graph works out for each call."""
    return torch.ones_like(ones).sum(axis)


def _on_map(aspect: Tensor, same_units: Tensor) -> Tensor:
    """[tasks, axes]: 1 for the two axes of a map, and 0 for its drivers or for other inputs."""
    return same_units[:, None] * (torch.ones_like(aspect).cumsum(1) < 2.5)


class Proposer(nn.Module):
    """Reads the measurements, and gives a prior over each kernel's settings."""

    output_names = ("mean", "precision", "input_warp", "output_warp")

    def __init__(self, width: int) -> None:
        super().__init__()
        self.cell = _mlp(7, 32, 32)
        self.axis = _mlp(32 + 9, width, width)
        self.shared = _silent(_mlp(width, width, KERNELS * (2 * SHARED + 4)))
        self.own = _silent(_mlp(2 * width, width, KERNELS * 8))
        self.means = nn.Parameter(torch.tensor(_FIRST_MEANS))
        self.log_spreads = nn.Parameter(torch.tensor(_FIRST_SPREADS).log())
        self.input_warps = nn.Parameter(torch.tensor(_FIRST_INPUT_WARPS))
        self.output_warps = nn.Parameter(torch.tensor(_FIRST_OUTPUT_WARPS))
        self.map_means = nn.Parameter(torch.tensor(_FIRST_MAP_MEANS))
        self.map_warps = nn.Parameter(torch.tensor(_FIRST_MAP_WARPS))
        self.map_log_spreads = nn.Parameter(torch.tensor(_FIRST_SPREADS).log())
        with torch.no_grad():
            self.map_log_spreads[:, SHEAR] = math.log(_FIRST_MAP_SHEAR)

    def _described(
        self, x: Tensor, values: Tensor, distances: Tensor, aspect: Tensor, same_units: Tensor
    ) -> Tensor:
        """[tasks, axes, width]"""
        y, stated, share = values.unbind(2)
        plain, warped = x.unbind(3)
        closeness = (distances > 1e-9) / (distances + 1e-6) ** 2 + 1e-9
        total = closeness.sum(2)
        surprise = y - (closeness @ y[..., None])[..., 0] / total
        of_cell = [y, surprise.abs(), total.log() / 8, (stated + 1e-6).log() / 8, share]
        spread_out = [value[..., None].expand_as(plain) for value in of_cell]
        # Turning an input round must change nothing, so it is made to rise with y.
        correlation = (warped * y[..., None]).mean(1)
        sign = torch.tanh(20 * correlation)[:, None]
        cells = self.cell(torch.stack([plain * sign, warped * sign, *spread_out], 3)).mean(1)

        count, axes = _count(y, 1)[:, None], _count(aspect, 1)[:, None]
        overlap = ((warped.transpose(1, 2) @ warped / count[..., None]) ** 2).sum(2) - 1
        of_task = [
            count.clamp(max=MOST_CELLS).log() - 3.5,
            axes.log() - 1,
            _on_map(aspect, same_units),
            share.mean(1, keepdim=True),
            ((surprise**2).mean(1, keepdim=True) + 1e-4).log() / 2,
        ]
        of_axis = [
            2 * correlation.abs(),
            overlap,
            aspect.abs().clamp(max=4),
            (plain**3).mean(1).abs(),
        ]
        of_axis[3] = of_axis[3].log1p()
        summary = torch.stack([*of_axis, *(value.expand_as(aspect) for value in of_task)], 2)
        described: Tensor = self.axis(torch.cat([cells, summary], 2))
        return described

    def forward(
        self, x: Tensor, values: Tensor, distances: Tensor, aspect: Tensor, same_units: Tensor
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The arguments are described in `fitting.fit`.

        Gives the prior's mean [tasks, kernels, settings] and precision matrix, and the strengths
        of the warps of x [tasks, kernels, axes] and of y [tasks, kernels].
        """
        described = self._described(x, values, distances, aspect, same_units)
        pooled = described.mean(1)
        shared = self.shared(pooled).reshape(-1, KERNELS, 2 * SHARED + 4)
        own = self.own(torch.cat([described, pooled[:, None].expand_as(described)], 2))
        own = torch.stack(own.split(8, 2), 1).transpose(2, 3)  # [tasks, kernels, 8, axes]
        own, shared = 6 * torch.tanh(own / 6), 8 * torch.tanh(shared / 8)

        is_map = same_units[:, None, None]
        means = self.means + is_map * (self.map_means - self.means)
        spreads = self.log_spreads + is_map * (self.map_log_spreads - self.log_spreads)
        warps = self.output_warps + is_map[:, 0] * (self.map_warps - self.output_warps)

        # More inputs share the same variance, and a map's two lengths start out equal.
        on_map = _on_map(aspect, same_units)[:, None]
        log_axes = _count(aspect, 1).log()[:, None, None] * (1 - on_map) + math.log(2) * on_map
        of_axes = self.means[..., None] + on_map[:, None] * (self.map_means - self.means)[..., None]
        of_map = torch.sigmoid(own[:, :, 6] + 2) * aspect.clamp(-4, 4)[:, None]
        length, linear, curved = (own[:, :, :3] + of_axes[:, :, SHARED:]).unbind(2)
        length = length + of_map + 0.7 * on_map - 0.5 * (log_axes - 0.7)
        # A driver mostly acts through its own line and curve.
        length = length - (is_map - on_map)
        first = (shared[..., :SHARED] + means[..., :SHARED])[..., :SHEAR]
        no_shear = torch.zeros_like(first[..., :1])
        per_input = [length, linear - 0.5 * log_axes, curved - 0.5 * log_axes]
        mean = torch.cat([first, no_shear, *per_input], 2)

        precision = self._precision(
            (spreads[..., :SHARED] + shared[..., SHARED : 2 * SHARED] / 3).exp() ** -2,
            (spreads[..., SHARED : SHARED + 3, None] + own[:, :, 3:6] / 3).exp() ** -2,
            (spreads[..., SHARED + 3 :] + shared[..., 2 * SHARED : -1] / 3).exp() ** -2,
        )
        input_warp = torch.sigmoid(own[:, :, 7] + self.input_warps[:, None])
        output_warp = torch.sigmoid(shared[..., -1] + warps)
        return mean, precision, input_warp * (1 - on_map), output_warp

    @staticmethod
    def _precision(first: Tensor, own: Tensor, common: Tensor) -> Tensor:
        """The inverse of a diagonal covariance plus a constant block for each group of settings.

        The arguments are precisions: first [..., SHARED], own [..., 3, axes] and common [..., 3].
        Each block is inverted by the Sherman-Morrison formula.
        """
        diagonal = torch.cat([first, own.flatten(2)], 2)
        position = torch.ones_like(diagonal[0, 0]).cumsum(0)
        precision = diagonal[..., None] * (position[:, None] == position)
        scaled = own / (common + own.sum(3)).sqrt()[..., None]
        for group in range(3):
            parts = [scaled[:, :, index] * float(index == group) for index in range(3)]
            vector = torch.cat([torch.zeros_like(first), *parts], 2)
            precision = precision - vector[..., None] * vector[..., None, :]
        return precision


class _Verdict(NamedTuple):
    """Each is [tasks, targets], unless it says otherwise."""

    mixed: Tensor
    """The kernels' weighted mean, less `level`."""
    move: Tensor
    """A correction to that, in units of `doubt`."""
    doubt: Tensor
    latent_sd: Tensor
    noise_sd: Tensor
    weight: Tensor
    """[tasks, kernels, targets]"""
    pooled: Tensor
    """[tasks, targets, features]: what the corrections were read from."""
    errors: Tensor
    """[tasks, kernels, targets, heads]: each head's mean of the standardised errors."""
    levels: Tensor
    """The same for y, less the kernel's answer and over its sd."""


class Decoder(nn.Module):
    """Weighs the kernels' answers at each target, and corrects their mean and spreads.

    It judges by the errors that each kernel makes on cells left out: near the target, at a like
    level of y, and overall. Every weight is smooth in the target, so maps have no seams.
    """

    HEADS = 5
    output_names: tuple[str, ...] = ("shift", "latent_sd", "noise_sd")

    def __init__(self, width: int, more_of_cells: int = 0, more_of_targets: int = 0) -> None:
        """A subclass may describe each cell and each target by more numbers."""
        super().__init__()
        # A head weighs a cell by (distance^2 + core)^-power exp(-likeness (difference in y)^2).
        self.log_power = nn.Parameter(torch.tensor([3.0, 2.0, 1.2, 0.2, 0.01]).log())
        self.log_core = nn.Parameter(torch.tensor([0.5, 3.0, 6.0, 3.0, 3.0]).log())
        self.log_likeness = nn.Parameter(torch.tensor([0.01, 0.01, 0.05, 2.0, 0.01]).log())
        self.read = _mlp((8 + more_of_cells) * self.HEADS + 27 + more_of_targets, width, width)
        self.compare = _mlp(2 * width, width, width)
        self.weigh = _silent(_mlp(width, 2))
        self.correct = _silent(_mlp(width + 2, width, 5))

    def _nearby(
        self, cells: Tensor, level: Tensor, distances: Tensor, axes: Tensor, more: list[Tensor]
    ) -> Tensor:
        """[tasks, kernels, targets, heads, ...]: each head's means, and how few cells count."""
        error, sd, y, _ = cells.unbind(3)
        z = 4 * torch.tanh(error / sd / 4)
        values = torch.stack([z, z.abs(), z * z, error.abs(), sd.log(), y, y * y, *more], 3)
        unlike = (level[..., None] - (y - error).mean(1)[:, None]) ** 2
        power = self.log_power.exp()[:, None, None] * (0.6 + 0.2 * axes[:, None, None, None])
        logits = -power * (distances[:, None] + self.log_core.exp()[:, None, None]).log()
        logits = logits - self.log_likeness.exp()[:, None, None] * unlike[:, None]
        weights = logits.softmax(3)
        means = torch.einsum("bhtn,bknf->bkthf", weights, values)
        crowd = (weights * weights).sum(3).log().transpose(1, 2)[:, None, ..., None]
        return torch.cat([means, crowd.expand_as(means[..., :1])], 4)

    @staticmethod
    def _overall(settings: Tensor, kernels: Tensor, cells: Tensor, axes: Tensor) -> Tensor:
        """[tasks, kernels, 20]: what does not depend on the target."""
        error, sd, _, share = cells.unbind(3)
        gap, bend, input_warp, same_units = kernels.unbind(2)
        count = _count(error, 2)
        miss = (error.abs().mean(2) + 1e-7).log()
        surprise = (sd.log() + 2.5 * ((error / sd) ** 2 / 4).log1p()).mean(2)
        lengths, linear, curved = settings[..., SHARED:].reshape(*gap.shape, 3, -1).unbind(2)
        described = [
            (-gap).log1p(),
            (gap / count).clamp(min=-2),
            _asinh(bend),
            input_warp,
            same_units,
            count.clamp(max=MOST_CELLS).log() - 3.5,
            axes.log()[:, None].expand_as(gap) - 1,
            share.mean(2),
            miss / 3,
            _asinh(5 * (miss - miss.mean(1, keepdim=True))),
            _asinh(5 * (surprise - surprise.mean(1, keepdim=True))),
            lengths.logsumexp(2),
            linear.logsumexp(2) / 4,
            curved.logsumexp(2) / 4,
        ]
        return torch.cat([torch.stack(described, 2), settings[..., :SHEAR] / 5], 2)

    def forward(
        self,
        settings: Tensor,
        kernels: Tensor,
        cells: Tensor,
        targets: Tensor,
        level: Tensor,
        distances: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The first six `DecoderInputs` to the mean less `level`, and the two sds."""
        found = self._judged(settings, kernels, cells, targets, level, distances, [], [])
        return found.mixed + found.move * found.doubt, found.latent_sd, found.noise_sd

    def _judged(
        self,
        settings: Tensor,
        kernels: Tensor,
        cells: Tensor,
        targets: Tensor,
        level: Tensor,
        distances: Tensor,
        of_cells: list[Tensor],
        of_targets: list[Tensor],
    ) -> _Verdict:
        axes = (_count(settings[:, 0], 1) - SHARED) / 3
        offset, latent, noise = targets.unbind(3)
        mean, seen_latent, seen_noise = targets.detach().unbind(3)
        fitted = (cells[..., 3].amax(2, keepdim=True) > 0).to(noise.dtype)
        total = (seen_latent**2 + fitted * seen_noise**2).sqrt()
        typical = total.log().mean(1, keepdim=True).exp()

        z, size, square, error, log_sd, y, y_square, *more, crowd = self._nearby(
            cells, level, distances, axes, of_cells
        ).unbind(4)
        here, unit = (level[:, None] + mean)[..., None], total[..., None]
        levels = (y - here) / (unit + 0.05)
        nearby = [
            2 * z,
            2 * (size - 0.8),
            (square + 0.05).log(),
            (error / unit + 0.02).log().clamp(max=6),
            (log_sd - unit.log()).clamp(-6, 6),
            _asinh(levels),
            ((y_square - y * y).clamp(min=0) + 1e-3).log() / 2,
            crowd / 2 + 1,
            *more,
        ]
        nearest = (1 / (distances + 0.1) ** 2).sum(2).clamp(min=1e-12).log()[:, None]
        own = [
            _asinh(2 * (mean - mean.mean(1, keepdim=True)) / typical),
            _asinh(2 * (total / typical).log()),
            total.log() / 3,
            (seen_latent / total).log().clamp(min=-6),
            seen_latent / total,
            _asinh(here[..., 0]),
            nearest.expand_as(total) / 4,
            *(each.expand_as(total) for each in of_targets),
        ]
        overall = self._overall(settings, kernels, cells, axes)[:, :, None]
        overall = overall + torch.zeros_like(total)[..., None]
        features = torch.cat([*nearby, torch.stack(own, 3), overall], 3)
        with half_precision(features.device, self.training):
            hidden = self.read(features)
            others = hidden.mean(1, keepdim=True).expand_as(hidden)
            hidden = (hidden + self.compare(torch.cat([hidden, others], 3))).float()

        logit, stretch = self.weigh(hidden).unbind(3)
        weight = (2 * logit - 1.5 * (-kernels[..., :1] / 2).log1p()).softmax(1)
        shift = (weight * offset).sum(1)
        within = (weight * (latent * (2 * torch.tanh(stretch / 2)).exp()) ** 2).sum(1)
        between = (weight * (offset - shift[:, None]) ** 2).sum(1)
        disagreement = torch.stack([between / within, within / typical[:, 0] ** 2], 2).detach()
        pooled = torch.cat([(weight[..., None] * hidden).sum(1), disagreement.log1p()], 2)
        move, *log_factors = (3 * torch.tanh(self.correct(pooled) / 3)).unbind(2)
        of_within, of_between, of_noise, of_error = (factor.exp() for factor in log_factors)
        # The last term lets a kernel that is too sure of itself be overruled by its own errors.
        local_error = (weight * error[..., 1]).sum(1) ** 2 * math.exp(-3)
        overruled = of_error**2 * local_error * within / (within + local_error + 1e-20)
        latent_sd = (of_within * within + of_between * between + overruled).sqrt()
        noise_sd = of_noise * (weight * noise**2).sum(1).sqrt()
        doubt = (within + between).sqrt()
        return _Verdict(shift, move, doubt, latent_sd, noise_sd, weight, pooled, z, levels)


class ShapingDecoder(Decoder):
    """Also gives each distribution its skew and tails, and its place beside a floor or a ceiling.

    Whatever it puts past a limit is piled on that limit, which is how dry ground gets a mass at 0.
    """

    BENDS = (-4.0, -2.4, -1.1, 0.0, 1.1, 2.4, 4.0)
    """The scores at which it sets the log slope of the quantile function."""
    output_names = ("shift", "latent_sd", "noise_sd", "shape")
    scores: Tensor
    weights: Tensor
    slopes: Tensor

    def __init__(self, width: int) -> None:
        super().__init__(width, more_of_cells=4, more_of_targets=12)
        self.bend = _silent(_mlp(width + 2, width, len(self.BENDS) + 3))
        self.follow = _silent(_mlp(width + 2, 2 * self.HEADS - 2))
        middles = (SCORES[1:] + SCORES[:-1]) / 2
        slopes = [np.interp(middles, self.BENDS, one) for one in np.eye(len(self.BENDS))]
        constants = {"scores": middles, "weights": SCORE_WEIGHTS, "slopes": np.array(slopes)}
        for name, values in constants.items():
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def _shape(self, skew: Tensor, bends: Tensor) -> Tensor:
        """[tasks, targets, scores], with a mean of 0 and a variance of 1."""
        steps = (skew[..., None] * self.scores.clamp(-2.5, 2.5) + bends @ self.slopes).exp()
        values = torch.cat([torch.zeros_like(steps[..., :1]), steps.cumsum(2)], 2)
        values = values - (values * self.weights).sum(2, keepdim=True)
        return values / (values * values * self.weights).sum(2, keepdim=True).sqrt()

    def _move(self, found: _Verdict) -> Tensor:
        """[tasks, targets]: a correction to the kernels' mean, made of the data's own contrasts.

        Each kernel's mean is free of bias, and a free correction would add one that the loss
        barely sees but a total does. These contrasts average nearly zero over a survey. They can
        still carry on the errors that were made nearby, or damp a trend past the edge.
        """
        contrasts = [found.errors[..., :-1] - found.errors[..., -1:], found.levels]
        bounded = 4 * torch.tanh(torch.cat(contrasts, 3) / 4)
        shares = torch.cat([torch.tanh(self.follow(found.pooled)), found.move[..., None]], 2)
        return found.doubt * ((found.weight[..., None] * bounded).sum(1) * shares).sum(2) / 2

    def forward(  # type: ignore[override]
        self,
        settings: Tensor,
        kernels: Tensor,
        cells: Tensor,
        targets: Tensor,
        level: Tensor,
        distances: Tensor,
        skews: Tensor,
        limits: Tensor,
        stated: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """`solving.DecoderInputs` to `solving.Answer`, whose mean is less `level`."""
        (median, latent, noise), (lift, factor, skew) = targets.unbind(3), skews.unbind(3)
        targets = torch.stack([median + lift, latent * factor, noise * factor], 3)
        error, sd, y, share = cells.unbind(3)
        floor, ceiling = limits[:, None, None].unbind(3)
        fitted = (share.amax(2, keepdim=True) > 0).to(noise.dtype)
        here = (level[:, None] + median + lift).detach()
        total = (factor * (latent**2 + fitted * noise**2).sqrt()).detach() + 1e-6
        z = _asinh(error / sd)
        piled = (y < floor + 1e-5).to(y.dtype) - (y > ceiling - 1e-5).to(y.dtype)
        centred = y - y.mean(2, keepdim=True)
        nearness = [torch.sigmoid(1 - gap / total) for gap in (here - floor, ceiling - here)]
        of_targets = [
            *nearness,
            *((limit.abs() < NO_LIMIT / 2).to(y.dtype) for limit in (floor, ceiling)),
            _asinh(((here - y.amin(2, keepdim=True)) / total).clamp(-20, 20)) - 1.5,
            _asinh(((y.amax(2, keepdim=True) - here) / total).clamp(-20, 20)) - 1.5,
            _asinh((centred**3).mean(2, keepdim=True)),
            (centred.abs().mean(2, keepdim=True) - 0.75) * 4,
            z.amax(2, keepdim=True) - 1.5,
            z.amin(2, keepdim=True) + 1.5,
            _asinh(4 * lift.detach() / total),
            2 * skew.detach(),
        ]
        # Errors that are mostly stated noise say little of the function, unlike exact data's.
        noisy = (stated[:, None] / (sd * sd + 1e-20)).clamp(max=1)
        of_cells = [3 * piled, z * z * z / 2, z * z * z * z / 4, 3 * noisy]
        found = self._judged(
            settings, kernels, cells, targets, level, distances, of_cells, of_targets
        )
        bends = 3 * torch.tanh(self.bend(found.pooled) / 3)
        at_floor, at_ceiling, unit, skew = (
            (found.weight * each).sum(1) for each in (*nearness, total, skew)
        )
        # Far more than half of a distribution may have to lie past a limit. It never leaves one.
        sink, rise = nn.functional.softplus(2 * bends[..., 1:3] - 2).unbind(2)
        shift = found.mixed + self._move(found) + unit * (rise * at_ceiling - sink * at_floor)
        shape = self._shape(skew + bends[..., 0] / 2, bends[..., 3:])
        return shift, found.latent_sd, found.noise_sd, shape


class SurfaceNetwork(Network):
    """That of `surface@1` and `field@2`, whose answers are normal."""

    graphs = ("encoder", "proposer", "decoder")
    decoder_class: Callable[[int], Decoder] = Decoder

    def __init__(self, proposer_width: int, decoder_width: int) -> None:
        super().__init__(
            MomentEncoder(),
            self.decoder_class(decoder_width),
            proposer_width=proposer_width,
            decoder_width=decoder_width,
        )
        self.proposer = Proposer(proposer_width)

    def exercise(self, model: Model) -> None:
        """Have the serving code call every graph with several numbers of everything."""
        rng, any_inputs = np.random.default_rng(0), model.manifest.inputs.size > 2
        for points, targets, axes in [(9, 12, 2), (2, 1, 1), (45, 3, 8), (420, 70, 3)]:
            x = rng.random((points + targets, axes if any_inputs else 2))
            x[:, axes:] = 0
            y = np.sin(4 * x[:points, :1]) + rng.normal(0, 0.1, (points, 1))
            family = Engine(model, Options(inputs=axes if any_inputs else None)).family
            family.condition(family.encode(Context(x[:points], y))).predict(x[points:])


class ShapingNetwork(SurfaceNetwork):
    decoder_class = ShapingDecoder
