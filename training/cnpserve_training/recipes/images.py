"""The paper's second and third experiments: complete an image from some of its pixels."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from cnpserve.core.arrays import Floats
from cnpserve_training.networks.base import negative_log_likelihood
from cnpserve_training.networks.images import CompletionNetwork, LatentNetwork
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks import datasets
from cnpserve_training.tasks.synthetic import log_uniform


@dataclass(frozen=True)
class ImageSet:
    read: Callable[[Path | None, bool], datasets.Images]
    subject: str
    credit: str
    licence: str
    symmetric: bool
    rank: int


MNIST = ImageSet(
    datasets.mnist,
    "handwritten digits",
    "MNIST, by Yann LeCun, Corinna Cortes and Christopher Burges.",
    "Trained on MNIST, whose licence is usually given as CC BY-SA 3.0.",
    symmetric=False,
    rank=96,
)
FAIRFACE = ImageSet(
    datasets.fairface,
    "faces",
    "FairFace, by Kimmo Kärkkäinen and Jungseock Joo (WACV 2021), resized to 32 x 32.",
    "Trained on FairFace, which is licensed CC BY 4.0: keep its credit.",
    symmetric=True,
    rank=256,
)
CELEBA = ImageSet(
    datasets.celeba,
    "faces",
    "CelebA, by Ziwei Liu, Ping Luo, Xiaogang Wang and Xiaoou Tang (ICCV 2015).",
    "Trained on CelebA: for non-commercial research only. Do not pass these weights on.",
    symmetric=True,
    rank=256,
)


def pixel_order(rng: np.random.Generator, side: int) -> Floats:
    """[side * side]: pixels with lower values are seen first."""
    kind, (row, column) = rng.random(), np.mgrid[:side, :side].reshape(2, -1)
    if kind < 0.7:
        return rng.random(side * side)
    if kind < 0.83:
        return np.arange(side * side, dtype=float)
    if kind < 0.91:
        found: Floats = (row if rng.random() < 0.4 else column) * rng.choice(
            [1.0, -1.0]
        ) + rng.random(side**2)
        return found
    # Patches around a few spots, like strokes of a brush or pixels chosen for their variance.
    spots = rng.normal(side / 2, side / 5, (2, rng.integers(1, 9), 1))
    order: Floats = np.hypot(row - spots[0], column - spots[1]).min(0)
    return order + rng.exponential(log_uniform(rng, 0.3, 15), side * side)


class ImageRecipe(Recipe):
    family = "pixels"
    validation_batches = 6

    def __init__(self, source: ImageSet, data: Path | None) -> None:
        images = torch.tensor(source.read(data, False)).permute(0, 3, 1, 2)
        held_out = max(1, len(images) // 50)
        self.source, self.training, self.held_out = source, images[held_out:], images[:held_out]
        self.channels, self.side = images.shape[1:3]

    def images(self, rng: np.random.Generator, count: int) -> Tensor:
        """[count, channels, side, side] in 0..1."""
        images = self.training if self.network.training else self.held_out
        chosen = self.tensor(images[rng.integers(len(images), size=count)]) / 255
        return chosen.flip(3) if self.source.symmetric and rng.random() < 0.5 else chosen

    def all_images(self) -> Tensor:
        images = self.training[:30_000] / 255
        return torch.cat([images, images.flip(3)]) if self.source.symmetric else images

    def context_size(self, rng: np.random.Generator) -> int:
        low, high = (1, self.side**2) if rng.random() < 0.4 else (30, 400)
        return int(log_uniform(rng, low, high + 1)) - int(low == 1)

    def sums(self, rng: np.random.Generator, images: Tensor) -> Tensor:
        """The state after some of each image's pixels: [count, 1 + channels, side, side]."""
        masks = np.zeros((len(images), self.side**2), np.float32)
        for mask in masks:
            mask[pixel_order(rng, self.side).argsort()[: self.context_size(rng)]] = 1
        seen = self.tensor(masks).view(-1, 1, self.side, self.side)
        return torch.cat([seen, seen * images], 1)

    def card(self) -> dict[str, Any]:
        return {
            "family": self.family,
            "description": f"Completes {self.side} x {self.side} {self.source.subject}.",
            "training_data": self.source.credit,
            "licence": self.source.licence,
            "inputs": {"kind": "pixels", "size": 2, "range": [[0, self.side - 1]] * 2},
            "outputs": {"kind": "intensities", "size": self.channels},
            "limits": {"trained_points": self.side**2},
        }


class Completion(ImageRecipe):
    network: CompletionNetwork
    minutes = 10.0
    learning_rate = 2.5e-3

    def __init__(self, source: ImageSet, data: Path | None) -> None:
        super().__init__(source, data)
        self.network = CompletionNetwork(
            side=self.side,
            channels=self.channels,
            rank=source.rank,
            width=32,
            mirrored=source.symmetric,
        )
        self.network.decoder.gaussian.fit(self.all_images())

    def loss(self, rng: np.random.Generator) -> Tensor:
        images = self.images(rng, 24)
        mean, log_sd = self.network.decoder.complete(self.sums(rng, images))
        # The mean answers to squared error alone, or it would neglect the hard pixels.
        clipped = mean.clamp(0, 1) + 0.1 * (mean - mean.clamp(0, 1))
        expected = (2 * log_sd.detach()).exp().mean((1, 2, 3), keepdim=True) + 0.002
        error = ((clipped - images) ** 2 / expected + expected.log()).mean()
        spread = negative_log_likelihood(mean.detach().clamp(0, 1), log_sd.exp(), images).mean()
        return error + 0.15 * spread


class LatentCompletion(ImageRecipe):
    network: LatentNetwork
    family = "latent"
    minutes = 4.0

    def __init__(self, source: ImageSet, data: Path | None) -> None:
        super().__init__(source, data)
        self.network = LatentNetwork(
            side=self.side, channels=self.channels, rank=64, width=256, latent=16
        )
        self.network.decoder.gaussian.fit(self.all_images())

    def loss(self, rng: np.random.Generator) -> Tensor:
        """The paper's bound: reconstruct from the whole image's latent, kept near the context's."""
        decoder, images = self.network.decoder, self.images(rng, 96)
        whole = Normal(*decoder.latent(torch.cat([torch.ones_like(images[:, :1]), images], 1)))
        given = Normal(*decoder.latent(self.sums(rng, images)))
        noise = self.tensor(rng.standard_normal(whole.mean.shape))
        logits = decoder.logits(whole.mean + whole.stddev * noise)
        misfit = functional.binary_cross_entropy_with_logits(logits, images, reduction="sum")
        mean = logits.detach().sigmoid()
        spread = negative_log_likelihood(mean, decoder.pixel_sd(mean), images).mean()
        return (misfit + 2 * kl_divergence(whole, given).sum()) / len(images) / 100 + spread

    def card(self) -> dict[str, Any]:
        description = f"Draws whole {self.source.subject} that agree with the pixels given."
        return super().card() | {"description": description}
