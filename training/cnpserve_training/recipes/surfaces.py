"""The recipe of `surface` and `field`, which learn the same things from synthetic priors."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from cnpserve.core.distributions import normal_cdf
from cnpserve.core.families.surface.backend import Array, Backend
from cnpserve.core.families.surface.fitting import fit
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.skewing import SCORES
from cnpserve.core.families.surface.solving import Answer, DecoderInputs, Solved
from cnpserve.core.options import MOST_INPUTS
from cnpserve_training.networks.surface import SCORE_WEIGHTS, ShapingDecoder, ShapingNetwork
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks.surfaces import Tasks, draw_batch

_FIELD_1_ENCODER = "e2d11bbdd6e0c4a3"
_LIKELIHOOD_SHARE = 0.6
_SHARES = {
    "quantiles": 0.45,
    "tails": 0.45,
    "mean": 0.2,
    "moments": 0.06,
    "function": 0.15,
    "piles": 0.25,
}
"""Of the loss. Quantiles barely see the mean, and many users read only the mean and variance."""
_DETOUR = 0.05
"""The weight of the way from a prior's mean to the optimum, which the service pays for in steps."""
_FRESH_EVERY, _REPLAYS, _FIRST_POOL = 2, 3, 60
_FINEST = 1e-4
"""Errors below this share of y's standard deviation are all as good."""
_ALONE_FROM = 120
"""With many cells the service keeps only the likeliest kernel, so the decoder practises that."""


class TorchBackend(Backend):
    """Nothing here waits for the GPU, so a failed factorisation is not reported but is harmless."""

    xp = torch
    thrifty = False

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.constants: dict[tuple[float, ...], Tensor] = {}

    def constant(self, values: Any) -> Array:
        if (key := tuple(values)) not in self.constants:
            self.constants[key] = torch.tensor(values, dtype=torch.float64, device=self.device)
        return self.constants[key]

    def detached(self, array: Array) -> Array:
        return array.detach()

    def solve(self, matrix: Array, vector: Array) -> Array:
        factor = self.inverse(self.cholesky(matrix))
        return (factor.mT @ (factor @ vector[..., None]))[..., 0]

    def log_determinant(self, matrix: Array) -> Array:
        return 2 * self.cholesky(matrix).diagonal(0, -2, -1).log().sum(-1)

    def add_to_diagonal(self, matrix: Array, values: Array) -> None:
        matrix.diagonal(0, -2, -1).add_(values)

    def symmetric(self, block: Callable[[slice, slice], Array], shape: tuple[int, ...]) -> Array:
        return block(slice(None), slice(None))

    def _identity(self, matrix: Tensor) -> Tensor:
        return torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=self.device)

    def cholesky(self, matrix: Array) -> Array:
        factor, failed = torch.linalg.cholesky_ex(matrix)
        return torch.where(failed[..., None, None] > 0, 1e3 * self._identity(matrix), factor)

    def inverse(self, factor: Array) -> Array:
        return torch.linalg.solve_triangular(factor, self._identity(factor), upper=False)

    def whitened(self, factor: Array, rows: Array, transposed: bool = False) -> Array:
        matrix = factor.mT if transposed else factor
        return torch.linalg.solve_triangular(matrix, rows.mT, upper=transposed).mT


class _Batches(IterableDataset[Tasks]):
    def __init__(self, seed: int, pairs: int, most_tasks: int) -> None:
        self.seed, self.size = seed, (pairs, most_tasks)

    def __iter__(self) -> Iterator[Tasks]:
        worker = get_worker_info()
        rng = np.random.default_rng([self.seed, worker.id if worker else 0])
        while True:
            yield draw_batch(rng, *self.size)


def _crps(error: Tensor, sd: Tensor) -> Tensor:
    """Of a normal forecast (Gneiting and Raftery 2007, section 4.2)."""
    z = error / sd
    density = torch.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
    return sd * (z * torch.erf(z / math.sqrt(2)) + 2 * density - 1 / math.sqrt(math.pi))


def _relative(losses: Tensor, sd: Tensor) -> Tensor:
    """[tasks]: the mean of losses [tasks, targets], on a scale that is alike for all tasks.

    The predicted spread sets the scale. One that depended on the outcome, as a logarithm's does,
    would forgive a task for going badly wrong, and so teach narrow answers past an edge.
    """
    return losses.mean(1) / (0.56 * sd.mean(1)).detach()


def _normal_score(error: Tensor, sd: Tensor) -> Tensor:
    """[tasks]: the CRPS, and a share of Student's likelihood for honest spreads."""
    surprise = sd.log() + 8.5 * ((error / sd) ** 2 / 15).log1p()
    crps = _relative(_crps(error, sd), sd)
    return (1 - _LIKELIHOOD_SHARE) * crps + _LIKELIHOOD_SHARE * surprise.mean(1)


def _pile_loss(values: Tensor, y: Tensor, floor: Tensor) -> Tensor:
    """[tasks, targets]: the log loss of the chance that y is on the floor, by its quantiles."""
    passed = (floor[..., None] - values[..., :-1]) / values.diff().clamp(min=1e-6)
    beyond = passed[..., 0].clamp(max=0) + (passed[..., -1] - 1).clamp(min=0)
    steps = passed.clamp(0, 1).sum(2) + beyond.asinh()
    score = SCORES[0] + (SCORES[1] - SCORES[0]) * steps
    surprise: Tensor = -torch.special.log_ndtr(torch.where(y <= floor, score, -score))
    return 4 * (surprise / 4).log1p()


def losses(answer: Answer, tasks: Any) -> dict[str, Tensor]:
    """Each [tasks]: those of `_SHARES`, and the log of the CRPS, by which runs are compared."""
    noise = torch.where(tasks.target_stated < 0, answer.noise_sd**2, tasks.target_stated)
    unlimited = (answer.latent_sd**2 + noise + _FINEST**2).sqrt()
    values = answer.mean[..., None] + unlimited[..., None] * answer.shape
    limited = values.clamp(*tasks.limits[:, None, None].unbind(3))
    weights, levels = values.new_tensor(SCORE_WEIGHTS), values.new_tensor(normal_cdf(SCORES))
    mean = limited @ weights
    sd = ((limited - mean[..., None]) ** 2 @ weights + (0.1 * unlimited.detach()) ** 2).sqrt()

    misses = tasks.target_y[..., None] - limited
    pinball = 2 * torch.maximum(levels * misses, (levels - 1) * misses)
    crps = pinball @ weights
    floor, ceiling = tasks.limits[:, None].unbind(2)
    piles = _pile_loss(values, tasks.target_y, floor)
    piles = piles + _pile_loss(-values.flip(2), -tasks.target_y, -ceiling)
    unit = (sd + 0.2 * sd.mean(1, keepdim=True)).detach()
    tails = pinball @ (weights.sqrt() / weights.sqrt().sum()) / unit
    error = tasks.target_signal - mean
    return {
        "quantiles": _relative(crps, sd),
        "tails": tails.mean(1),
        "mean": 16 * (1 + (error / unit / 4) ** 2).sqrt().mean(1) - 16,
        "moments": _relative(_crps(tasks.target_y - mean.detach(), sd), sd),
        "function": _normal_score(error, sd * answer.latent_sd / unlimited + _FINEST),
        "piles": piles.mean(1),
        "log_crps": (crps.mean(1) + _FINEST).log(),
    }


def _clip_each_task(gradient: Tensor) -> Tensor:
    """A nearly singular solve can give one task a gradient that would drown all the others."""
    gradient = gradient.nan_to_num(0, 0, 0)
    sizes = gradient.flatten(1).norm(dim=1)
    most = 5 * sizes.sort().values[len(sizes) // 2]
    shrink: Tensor = (most / (sizes + 1e-30)).clamp(max=1)
    return gradient * shrink.reshape(-1, *[1] * (gradient.dim() - 1))


def _likeliest_alone(inputs: DecoderInputs) -> DecoderInputs:
    best = inputs.kernels[..., 0].argmax(1)
    tasks = torch.arange(len(best), device=best.device)
    by_kernel = ("settings", "kernels", "cells", "targets", "skews")
    return inputs._replace(**{n: getattr(inputs, n)[tasks, best][:, None] for n in by_kernel})


class Surface(Recipe):
    """Solving a batch costs far more than decoding it, so each step decodes earlier ones again."""

    network: ShapingNetwork
    minutes = 62.0
    learning_rate = 1e-3
    weight_decay = 0.05
    validation_batches = 10

    def __init__(self) -> None:
        self.network = ShapingNetwork(proposer_width=64, decoder_width=96)
        on_gpu = torch.cuda.is_available()
        self.backend = TorchBackend(torch.device("cuda" if on_gpu else "cpu"))
        self.size = (2_500_000, 192) if on_gpu else (24_000, 16)
        self.workers = 4 if on_gpu else 0
        self.batches: Iterator[Tasks] | None = None
        self.earlier: deque[tuple[DecoderInputs, Tasks]] = deque(maxlen=300 if on_gpu else 3000)
        self.steps = 0

    def muon_matrices(self) -> list[nn.Parameter]:
        decoder = cast(ShapingDecoder, self.network.decoder)
        layers = [*decoder.read, *decoder.compare, decoder.correct[0], decoder.bend[0]]
        return [cast(nn.Parameter, each.weight) for each in layers if isinstance(each, nn.Linear)]

    def _next_batch(self, rng: np.random.Generator) -> Tasks:
        if not self.network.training:
            drawn = draw_batch(rng, *self.size)
        else:
            if self.batches is None:
                source = _Batches(int(rng.integers(2**62)), *self.size)
                self.batches = iter(DataLoader(source, None, num_workers=self.workers))
            drawn = next(self.batches)
        return Tasks(*map(self.on_device, drawn))

    def on_device(self, values: Array) -> Array:
        return torch.as_tensor(values).to(self.backend.device)

    def proposed(self, *inputs: Tensor) -> list[Tensor]:
        outputs = [out.double() for out in self.network.proposer(*(i.float() for i in inputs))]
        for output in outputs:
            if output.requires_grad:
                output.register_hook(_clip_each_task)
        return outputs

    def _solved(self, tasks: Any) -> tuple[DecoderInputs, Tasks, Tensor]:
        """Also [tasks]: how many sds the kernels ended from their priors' means."""
        data, priors = Observed(*tasks[:6]), list[Tensor]()

        def proposer(*inputs: Tensor) -> list[Tensor]:
            priors.extend(self.proposed(*inputs))
            return priors

        fitted = fit(proposer, data, tasks.aspect, tasks.same_units, self.backend)
        way = (fitted.settings.detach() - priors[0])[..., None]
        detour = (1 + way.mT @ priors[1].detach() @ way).sqrt().mean((1, 2, 3))
        inputs = Solved(fitted, data, self.backend).decoder_inputs(tasks.target_x, tasks.limits)
        inputs = DecoderInputs(*(part.float() for part in inputs))
        return inputs, Tasks(*(part.float() for part in tasks)), detour.float()

    def _losses(self, inputs: DecoderInputs, tasks: Tasks) -> dict[str, Tensor]:
        shift, *rest = self.network.decoder(*inputs)
        return losses(Answer(inputs.level + shift, *rest), tasks)

    def _mixed_losses(self, inputs: DecoderInputs, tasks: Tasks) -> Tensor:
        found = self._losses(inputs, tasks)
        return torch.stack([share * found[name] for name, share in _SHARES.items()]).sum(0)

    def _replayed(self, rng: np.random.Generator) -> tuple[DecoderInputs, Tasks]:
        inputs, tasks = self.earlier[rng.integers(len(self.earlier))]
        alone = tasks.y.shape[1] >= _ALONE_FROM and rng.random() < 0.3
        return _likeliest_alone(inputs) if alone else inputs, tasks

    def loss(self, rng: np.random.Generator) -> Tensor:
        if not self.network.training:
            return self._losses(*self._solved(self._next_batch(rng))[:2])["log_crps"].mean()
        batches = []
        if self.steps % _FRESH_EVERY == 0 or len(self.earlier) < _FIRST_POOL:
            inputs, tasks, detour = self._solved(self._next_batch(rng))
            batches.append(self._mixed_losses(inputs, tasks) + _DETOUR * detour)
            self.earlier.append((DecoderInputs(*(part.detach() for part in inputs)), tasks))
        self.steps += 1
        while len(batches) < _REPLAYS:
            batches.append(self._mixed_losses(*self._replayed(rng)))
        # Large tasks come few to a batch. Each counts for more than a small one, but not all.
        sums = [each.sum() / math.sqrt(len(each) * self.size[1]) for each in batches]
        return torch.stack(sums).mean()

    def card(self) -> dict[str, Any]:
        return {
            "family": "surface-2",
            "description": "A function of 1 to 8 inputs in any units: tables and experiments.",
            "training_data": "Synthetic maps, tables and experiments only.",
            "inputs": {"kind": "coordinates", "size": MOST_INPUTS},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": 4096},
        }


class Field(Surface):
    """The same weights, under the card of `field`."""

    def card(self) -> dict[str, Any]:
        return super().card() | {
            "description": "Scattered measurements over two axes, in any units.",
            "inputs": {"kind": "coordinates", "size": 2},
            "upgrades": [_FIELD_1_ENCODER],
        }
