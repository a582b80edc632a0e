"""The paper's own classifier: three convolutions, and an MLP over every label's mean code."""

import math
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional

from cnpserve_training.networks.classifiers import Concatenating, PaperClassifierNetwork
from cnpserve_training.recipes.base import DeviceRecipe, training_device
from cnpserve_training.recipes.characters import Characters

_CODE = 32
_UNITS_FOR_A_LABEL = 8
"""In the decoder's second layer."""
_TURNS = 8
"""Four quarter turns, each also mirrored. Every one makes a new class."""


@torch.no_grad()
def start_as_nearest_mean(decoder: Concatenating) -> None:
    """Add weights with which a label's logit falls with its mean code's distance from the target's.

    The distance is the sum of |m - c| = relu(m - c) + relu(c - m) over the code. From random
    weights alone, the MLP has to discover a comparison for each label apart, and at 20 it stalls.
    """
    second, last = (decoder.layers.get_parameter(f"{layer}.weight") for layer in (0, 2))
    for parameter in decoder.parameters():
        parameter.mul_(0.1)
    labels, signs = torch.eye(decoder.ways), torch.cat([torch.eye(_CODE), -torch.eye(_CODE)])
    decoder.from_state.weight += torch.kron(labels, signs)
    decoder.from_target.weight -= signs.repeat(decoder.ways, 1)
    second.data += torch.kron(labels, torch.full((_UNITS_FOR_A_LABEL, 2 * _CODE), 0.2))
    last.data -= torch.kron(labels, torch.full((1, _UNITS_FOR_A_LABEL), 0.2))


class PaperCharacters(Characters, DeviceRecipe):
    network: PaperClassifierNetwork
    minutes = 10.0
    learning_rate = 2e-3
    classes = 48
    episodes = 32
    """In a batch."""

    def __init__(self, data: Path | None, ways: int) -> None:
        super().__init__(data)
        self.labels = ways
        hidden = (2 * _CODE * ways, _UNITS_FOR_A_LABEL * ways)
        self.network = PaperClassifierNetwork(ways, code=_CODE, hidden=hidden)
        start_as_nearest_mean(self.network.decoder)
        self.images = torch.tensor(self.drawings[:, :, 0], device=training_device())

    loss = DeviceRecipe.loss

    def _shuffled(self, *shape: int) -> Tensor:
        """Permutations along the last axis."""
        return torch.rand(shape, device=self.device).argsort()

    def _drawings(self, count: int) -> Tensor:
        """[classes, count, side, side] of distinct classes, each drawing a little distorted."""
        known, drawn, side, _ = self.images.shape
        chosen = self._shuffled(_TURNS * known)[: self.classes, None]
        drawing = self._shuffled(len(chosen), drawn - 1)[:, :count]
        if not self.network.training:
            drawing[:, 0] = drawn - 1
        images = self.images[chosen % known, drawing].view(-1, 1, side, side)
        turn = (chosen // known).expand(-1, count).flatten()
        angle = turn * math.pi / 2 + 0.08 * torch.randn(len(turn), device=self.device)
        cos, sin, mirror = angle.cos(), angle.sin(), 1 - 2 * (turn // 4)
        linear = torch.stack([cos * mirror, -sin * mirror, sin, cos], 1).view(-1, 2, 2)
        shift = 0.03 * torch.randn_like(linear[..., :1])
        affine = torch.cat([linear + 0.06 * torch.randn_like(linear), shift], 2)
        grid = functional.affine_grid(affine, list(images.shape), align_corners=False)
        return functional.grid_sample(images, grid, align_corners=False).view(-1, count, side, side)

    def drawn_loss(self) -> Tensor:
        """Many episodes share one batch of codes. A quarter have three shots, and the rest one."""
        drawings = self._drawings(4)
        with self.half_precision():
            codes = self.network.encoder(drawings.flatten(0, 1)).float().view(len(drawings), 4, -1)
            # Each episode has its own classes, in an order that gives them their labels.
            classes = self._shuffled(self.episodes, len(codes))[:, : self.labels, None]
            episodes = codes[classes, self._shuffled(self.episodes, 1, 4)]
            shown = functional.pad(episodes[:, :, 1:], (1, 0), value=1.0)
            several = self.episodes // 4
            sums = torch.cat([shown[:several].sum(2), shown[several:, :, 0]])
            logits = self.network.decoder(sums, episodes[:, :, 0])
        found: Tensor = -logits.float().log_softmax(2).diagonal(dim1=1, dim2=2).mean()
        return found
