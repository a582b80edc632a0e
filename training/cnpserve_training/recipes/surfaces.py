"""The recipe of `surface` and `field`, which learn the same things from synthetic priors."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from cnpserve.core.families.surface.backend import Array, Backend
from cnpserve.core.families.surface.fitting import fit
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.solving import DecoderInputs, Solved
from cnpserve.core.options import MOST_INPUTS
from cnpserve_training.networks.surface import SurfaceNetwork
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks.surfaces import Tasks, draw_batch

_FIELD_1_ENCODER = "e2d11bbdd6e0c4a3"
_LIKELIHOOD_SHARE = 0.3
_LATENT_SHARE = 0.2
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
    def __init__(self, seed: int, pairs: int, most_tasks: int, inputs: int | None) -> None:
        self.seed, self.size = seed, (pairs, most_tasks, inputs)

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


def _score(error: Tensor, variance: Tensor) -> Tensor:
    """[tasks]: the log of the mean CRPS, and a share of Student's likelihood for honest spreads."""
    sd = (variance + _FINEST**2).sqrt()
    surprise = sd.log() + 8.5 * ((error / sd) ** 2 / 15).log1p()
    crps = _crps(error, sd).mean(1).log()
    return (1 - _LIKELIHOOD_SHARE) * crps + _LIKELIHOOD_SHARE * surprise.mean(1)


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
    by_kernel = ("settings", "kernels", "cells", "targets")
    return inputs._replace(**{n: getattr(inputs, n)[tasks, best][:, None] for n in by_kernel})


class Surface(Recipe):
    """Each step solves one fresh batch, and shows the decoder a few earlier ones again."""

    network: SurfaceNetwork
    minutes = 20.0
    learning_rate = 1e-3
    weight_decay = 0.02
    validations = 6
    validation_batches = 16
    inputs: int | None = None
    """How many inputs every task has, if they do not vary."""

    def __init__(self) -> None:
        self.network = SurfaceNetwork(proposer_width=64, decoder_width=112)
        on_gpu = torch.cuda.is_available()
        self.backend = TorchBackend(torch.device("cuda" if on_gpu else "cpu"))
        self.size = (2_500_000, 192) if on_gpu else (24_000, 24)
        self.workers, self.replays = (4, 3) if on_gpu else (0, 5)
        self.batches: Iterator[Tasks] | None = None
        self.earlier: deque[tuple[DecoderInputs, Tasks]] = deque(maxlen=1000)

    def _next_batch(self, rng: np.random.Generator) -> Tasks:
        if not self.network.training:
            drawn = draw_batch(rng, *self.size, self.inputs)
        else:
            if self.batches is None:
                source = _Batches(int(rng.integers(2**62)), *self.size, self.inputs)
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

    def _decoder_loss(self, inputs: DecoderInputs, tasks: Any) -> Tensor:
        shift, latent, noise = self.network.decoder(*inputs)
        mean = inputs.level + shift
        noise = torch.where(tasks.target_stated < 0, noise**2, tasks.target_stated)
        observed = _score(tasks.target_y - mean, latent**2 + noise)
        function = _score(tasks.target_signal - mean, latent**2)
        return ((1 - _LATENT_SHARE) * observed + _LATENT_SHARE * function).mean()

    def loss(self, rng: np.random.Generator) -> Tensor:
        tasks = self._next_batch(rng)
        data = Observed(*tasks[:6])
        fitted = fit(self.proposed, data, tasks.aspect, tasks.same_units, self.backend)
        exact = Solved(fitted, data, self.backend).decoder_inputs(tasks.target_x)
        inputs = DecoderInputs(*(part.float() for part in exact))
        total = self._decoder_loss(inputs, tasks)
        if not self.network.training:
            return total
        self.earlier.append((DecoderInputs(*(part.detach() for part in inputs)), tasks))
        for index in rng.integers(len(self.earlier), size=self.replays):
            inputs, tasks = self.earlier[index]
            if tasks.y.shape[1] >= _ALONE_FROM and rng.random() < 0.3:
                inputs = _likeliest_alone(inputs)
            total = total + self._decoder_loss(inputs, tasks)
        return total / (1 + self.replays)

    def card(self) -> dict[str, Any]:
        return {
            "family": "surface-1",
            "description": "A function of 1 to 8 inputs in any units: tables and experiments.",
            "training_data": "Synthetic maps, tables and experiments only.",
            "inputs": {"kind": "coordinates", "size": MOST_INPUTS},
            "outputs": {"kind": "values", "size": 1},
            "limits": {"cells": 4096},
        }


class Field(Surface):
    """The same on two inputs alone, most of which tasks are maps. It can start from `surface`."""

    inputs = 2

    def card(self) -> dict[str, Any]:
        return super().card() | {
            "description": "Scattered measurements over two axes, in any units.",
            "inputs": {"kind": "coordinates", "size": 2},
            "upgrades": [_FIELD_1_ENCODER],
        }
