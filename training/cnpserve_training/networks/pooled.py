"""The paper's regression network: an MLP encoder, the mean of its codes, an MLP decoder."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import Network, mlp

WIDTH = 128


class Scale(NamedTuple):
    centre: float
    unit: float

    def standard(self, values: Tensor) -> Tensor:
        return (values - self.centre) / self.unit


class PointEncoder(nn.Module):
    def __init__(self, inputs: int, outputs: int, x: Scale, y: Scale) -> None:
        super().__init__()
        self.x, self.y = x, y
        self.layers = mlp(inputs + outputs, WIDTH, WIDTH, WIDTH)

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """x [..., points, inputs] and y [..., points, outputs] to codes [..., points, WIDTH]."""
        codes: Tensor = self.layers[-1](self.hidden(x, y))
        return codes

    def hidden(self, x: Tensor, y: Tensor) -> Tensor:
        """What the last layer takes."""
        found: Tensor = self.layers[:-1](torch.cat([self.x.standard(x), self.y.standard(y)], -1))
        return found


class MeanDecoder(nn.Module):
    def __init__(self, inputs: int, outputs: int, x: Scale, y: Scale, floor: float) -> None:
        super().__init__()
        self.x, self.y, self.floor, self.outputs = x, y, floor, outputs
        # The first of five layers, in two parts so that the code is multiplied only once.
        self.from_code = nn.Linear(WIDTH, WIDTH)
        self.from_x = nn.Linear(inputs, WIDTH)
        self.layers = mlp(WIDTH, WIDTH, WIDTH, WIDTH, 2 * outputs)

    def forward(self, sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """sums [..., 1, 1 + WIDTH], count first, to mean and sd [..., targets, outputs]."""
        code = sums[..., 1:] / sums[..., :1].clamp(min=1)
        hidden = self.from_code(code) + self.from_x(self.x.standard(targets))
        mean, spread = self.layers(hidden.relu()).to(sums.dtype).split(self.outputs, -1)
        return self.y.centre + self.y.unit * mean, self.floor + self.y.unit * functional.softplus(
            spread
        )


class PooledNetwork(Network):
    encoder: PointEncoder
    decoder: MeanDecoder

    def __init__(
        self,
        inputs: int,
        outputs: int,
        centre: float,
        unit: float,
        floor: float,
        y_centre: float = 0.0,
        y_unit: float = 1.0,
    ) -> None:
        """`centre` and `unit` standardise x, and `floor` is the least sd."""
        x, y = Scale(centre, unit), Scale(y_centre, y_unit)
        super().__init__(
            PointEncoder(inputs, outputs, x, y),
            MeanDecoder(inputs, outputs, x, y, floor),
            inputs=inputs,
            outputs=outputs,
            centre=centre,
            unit=unit,
            floor=floor,
            y_centre=y_centre,
            y_unit=y_unit,
        )


def pooled_prediction(
    network: Network, x: Tensor, y: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Mean and sd at targets [batch, m, inputs], given x and y [batch, n, ...]."""
    codes = functional.pad(network.encoder(x, y), (1, 0), value=1.0)
    mean, sd = network.decoder(codes.sum(-2, keepdim=True), targets)
    return mean, sd
