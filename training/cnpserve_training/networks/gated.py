"""Our own encoder and decoder for a simulator.

Each point offers a value for every channel of the code, with a weight of its own, as in Bayesian
context aggregation (Volpp et al., 2021). One telling point can so outweigh many idle ones, which a
plain mean would let drown it.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import mlp

WIDTH = 128
"""Of the code: weighted values, and then their weights."""
_HIDDEN = 96
_WAVES = 16
_BLOCKS = 3


class Waves(nn.Module):
    """x, and sines of it. They start slow, so that answers between a simulator's x are smooth."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.frequencies = nn.Parameter(2 * torch.randn(inputs, _WAVES) / inputs**0.5)
        self.phases = nn.Parameter(2 * torch.pi * torch.rand(_WAVES))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, (x @ self.frequencies + self.phases).sin()], -1)


class GatedEncoder(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.waves = Waves(inputs)
        self.from_x, self.from_y = nn.Linear(inputs + _WAVES, _HIDDEN), nn.Linear(outputs, _HIDDEN)
        self.layers = mlp(_HIDDEN, _HIDDEN, _HIDDEN, WIDTH, activation=nn.SiLU)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        hidden = functional.silu(self.from_x(self.waves(x)) + self.from_y(y))
        values, logits = self.layers(hidden).split(WIDTH // 2, -1)
        weights = functional.softplus(logits)
        return torch.cat([weights * values, weights], -1)


class GatedDecoder(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.outputs, self.waves = outputs, Waves(inputs)
        # These run once for a context, so their depth costs little.
        self.from_code = nn.Linear(WIDTH + 1, _HIDDEN)
        self.blocks = nn.ModuleList(
            mlp(_HIDDEN, _HIDDEN, _HIDDEN, activation=nn.SiLU) for _ in range(_BLOCKS)
        )
        self.gain, self.shift = nn.Linear(_HIDDEN, _HIDDEN), nn.Linear(_HIDDEN, _HIDDEN)
        self.from_x = nn.Linear(inputs + _WAVES, _HIDDEN)
        self.layers = mlp(_HIDDEN, _HIDDEN, _HIDDEN, 2 * outputs, activation=nn.SiLU)

    def forward(self, r: Tensor, count: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        values, weights = (r * count).split(WIDTH // 2, -1)
        seen = [values / (1 + weights), (1 + weights).log() / 2, (1 + count).log() / 2]
        belief = self.from_code(torch.cat(seen, -1))
        for block in self.blocks:
            belief = belief + block(belief)
        hidden = self.from_x(self.waves(x)) * (1 + self.gain(belief)) + self.shift(belief)
        mean, spread = self.layers(functional.silu(hidden)).split(self.outputs, -1)
        return mean, functional.softplus(2 * spread) / 2
