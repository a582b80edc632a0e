"""The paper's own network on images: one mean code of 128 numbers for a whole picture."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import negative_log_likelihood
from cnpserve_training.networks.pooled import WIDTH, PooledNetwork
from cnpserve_training.recipes.base import DeviceRecipe, training_device
from cnpserve_training.recipes.images import ImageRecipe, ImageSet, pixel_order

_REACH = 2.0
"""The network sees positions within this distance of 0."""
_EPISODES = 256
_EPISODES_IN_A_BATCH = 20
_LONGEST_EPISODE = 90
_ORDERS = 8192
"""Orders of pixels are drawn once, and then shared among all the images."""


def _spread_edges(weight: Tensor, bias: Tensor) -> None:
    """Start a first layer with its ReLUs' edges all over the image, at every angle.

    weight [units, 2] multiplies a position in -_REACH.._REACH.
    """
    direction = functional.normalize(torch.randn_like(weight), dim=1)
    through = _REACH * (2 * torch.rand_like(weight) - 1)
    weight.copy_(direction)
    bias.copy_(-(weight * through).sum(1))


class PaperCompletion(ImageRecipe, DeviceRecipe):
    network: PooledNetwork
    family = "pooled"
    minutes = 20.0
    learning_rate = 5e-3
    validation_batches = 12
    batch = 40
    targets = 96
    """Pixels asked of each image in a batch."""

    def __init__(self, source: ImageSet, data: Path | None) -> None:
        super().__init__(source, data)
        sample, device = self.training[:2000] / 255, training_device()
        self.network = PooledNetwork(
            inputs=2,
            outputs=self.channels,
            centre=(self.side - 1) / 2,
            unit=self.side / 2 / _REACH,
            floor=0.1,
            y_centre=round(float(sample.mean()), 2),
            y_unit=round(float(sample.std()), 2),
        )
        self._initialise()
        self.training, self.held_out = self.training.to(device), self.held_out.to(device)
        rng = np.random.default_rng(0)
        orders = [pixel_order(rng, self.side) for _ in range(min(_ORDERS, len(self.training)))]
        self.orders = torch.tensor(np.argsort(orders), device=device)
        self.pixels = torch.cartesian_prod(*[torch.arange(float(self.side), device=device)] * 2)
        # A batch's contexts lie end to end, each image's with a size that is the same every time.
        drawn = np.sort([self.context_size(rng) for _ in range(16 * self.batch)])
        sizes = drawn[8::16]
        self.owner = torch.tensor(np.repeat(np.arange(self.batch), sizes), device=device)
        self.rank = torch.cat([torch.arange(size, device=device) for size in sizes])

    @torch.no_grad()
    def _initialise(self) -> None:
        for matrix in self.muon_matrices():
            nn.init.orthogonal_(matrix)
        weight, bias = self.network.encoder.layers[0].parameters()
        from_x = self.network.decoder.from_x
        _spread_edges(weight[:, :2], bias)
        _spread_edges(from_x.weight, from_x.bias)

    def muon_matrices(self) -> list[nn.Parameter]:
        return [p for p in self.network.parameters() if p.shape == (WIDTH, WIDTH)]

    def _images(self, count: int) -> Tensor:
        """[count, pixels, channels] in 0..1."""
        source = self.training if self.network.training else self.held_out
        images = source[torch.randint(len(source), (count,), device=self.device)] / 255
        if self.source.symmetric:
            mirrored = torch.rand(count, 1, 1, 1, device=self.device) < 0.5
            images = images.where(~mirrored, images.flip(3))
        return images.flatten(2).mT

    def _sums(self, images: Tensor, owner: Tensor, seen: Tensor) -> Tensor:
        """[images, 1, 1 + WIDTH], after image owner[i] has shown pixel seen[i].

        An owner of -1 is nobody.
        """
        encoder, index = self.network.encoder, torch.arange(len(images), device=self.device)
        owned = (index[:, None] == owner).float()
        # The last layer is linear, so it need only be applied to each image's mean.
        hidden = encoder.hidden(self.pixels[seen], images[owner, seen])
        counts = owned.sum(1, keepdim=True)
        codes = encoder.layers[-1]((owned @ hidden) / counts.clamp(min=1))
        return torch.cat([counts, counts * codes], 1)[:, None]

    def _likelihood(
        self, images: Tensor, owner: Tensor, seen: Tensor, asked: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The mean negative log-likelihood of pixels asked [images, targets], and their sd."""
        with self.half_precision():
            sums = self._sums(images, owner, seen)
            mean, sd = self.network.decoder(sums, self.pixels[asked])
        truth = images.take_along_dim(asked[..., None], 1)
        return negative_log_likelihood(mean, sd, truth).mean(), sd.detach()

    def _contexts(self) -> Tensor:
        """The pixel seen at each place of `owner`."""
        orders = torch.randint(len(self.orders), (self.batch,), device=self.device)
        return self.orders[orders[self.owner], self.rank]

    def _asked(self, images: int) -> Tensor:
        """Uniform targets, which include the context as often as it covers the image."""
        return torch.randint(self.side**2, (images, self.targets), device=self.device)

    def drawn_loss(self) -> Tensor:
        images, asked = self._images(self.batch), self._asked(self.batch)
        return self._likelihood(images, self.owner, self._contexts(), asked)[0]

    def card(self) -> dict[str, Any]:
        description = (
            f"The paper's network for {self.side} x {self.side} {self.source.subject}: "
            f"a state of {WIDTH} numbers, and answers at any resolution."
        )
        return super().card() | {"description": description}


class PaperDigits(PaperCompletion):
    """Also trains on contexts that the network chose itself, by its own variance.

    Those crowd on the strokes. A mean code cannot tell where pixels were not taken, so a network
    that has met only even contexts reads them as a digit with far too much ink.

    An episode is an image and the pixels chosen in it so far. Each step trains on a few episodes,
    and adds to each its most uncertain target. A resumed run starts new episodes.
    """

    def __init__(self, source: ImageSet, data: Path | None) -> None:
        super().__init__(source, data)
        draw = partial(torch.randint, device=training_device())
        self.episode_image = draw(len(self.training), (_EPISODES,))
        self.episode_length = draw(_LONGEST_EPISODE, (_EPISODES,))
        self.episode_pixels = draw(self.side**2, (_EPISODES, _LONGEST_EPISODE))

    def drawn_loss(self) -> Tensor:
        if not self.network.training:
            return super().drawn_loss()
        episodes = torch.rand(_EPISODES, device=self.device).argsort()[:_EPISODES_IN_A_BATCH]
        chosen, lengths = self.episode_pixels[episodes], self.episode_length[episodes]
        shown = torch.arange(_LONGEST_EPISODE, device=self.device) < lengths[:, None]
        rows = self.batch + torch.arange(len(episodes), device=self.device)
        explored = self.training[self.episode_image[episodes]].flatten(2).mT / 255

        images = torch.cat([self._images(self.batch), explored])
        owner = torch.cat([self.owner, rows[:, None].where(shown, -1).flatten()])
        seen, asked = torch.cat([self._contexts(), chosen.flatten()]), self._asked(len(images))
        loss, sd = self._likelihood(images, owner, seen, asked)

        asked, sd = asked[self.batch :], sd[self.batch :].mean(2)
        taken = ((chosen[..., None] == asked[:, None]) & shown[..., None]).any(1)
        self._advance(episodes, asked.gather(1, (sd * ~taken).argmax(1, keepdim=True))[:, 0])
        return loss

    def _advance(self, episodes: Tensor, pixels: Tensor) -> None:
        """Add a pixel to each of these episodes. One that is full starts again on another image."""
        lengths = self.episode_length[episodes]
        self.episode_pixels[episodes, lengths] = pixels
        going_on = lengths + 1 < _LONGEST_EPISODE
        self.episode_length[episodes] = (lengths + 1) * going_on
        fresh = torch.randint_like(episodes, len(self.training))
        self.episode_image[episodes] = self.episode_image[episodes].where(going_on, fresh)
