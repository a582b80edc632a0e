"""Few-shot classifiers, whose state is the sum of each label's codes."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from cnpserve_training.networks.base import Network, mlp


def _convolution(before: int, after: int, size: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
    return [convolution, nn.BatchNorm2d(after), nn.ReLU()]


class DrawingEncoder(nn.Module):
    def __init__(self, layers: list[tuple[int, int, int]], code: int) -> None:
        """`layers` holds each convolution's (width, size, stride); they must end at 4 x 4."""
        super().__init__()
        modules, before = [], 1
        for width, size, stride in layers:
            modules += _convolution(before, width, size, stride)
            before = width
        self.layers = nn.Sequential(*modules, nn.Flatten(), nn.Linear(16 * before, code))

    def forward(self, x: Tensor) -> Tensor:
        """Drawings [count, 28, 28] to codes [count, code] of length 1."""
        images = x[:, None].to(memory_format=torch.channels_last)
        return functional.normalize(self.layers(images), dim=1)


class NearestMean(nn.Module):
    """Compares a drawing with each label's mean code, so it takes any number of labels."""

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor(2.5))

    def forward(self, sums: Tensor, codes: Tensor) -> Tensor:
        """sums [labels, 1 + code], counts first, and codes [m, code] to logits [m, labels]."""
        return (
            self.sharpness.exp()
            * codes
            @ functional.normalize(sums[..., 1:], dim=-1).transpose(-1, -2)
        )


class Concatenating(nn.Module):
    """The paper's decoder: an MLP over all the labels' mean codes, side by side."""

    def __init__(self, ways: int, code: int, hidden: list[int]) -> None:
        super().__init__()
        self.ways, self.gain = ways, code**0.5
        # The first of three layers, in two parts so that the state is multiplied only once.
        self.from_state = nn.Linear(ways * code, hidden[0])
        self.from_target = nn.Linear(code, hidden[0])
        self.layers = mlp(*hidden, ways)

    def forward(self, sums: Tensor, codes: Tensor) -> Tensor:
        labels = sums.shape[-2]
        means = functional.pad(sums[..., 1:] / sums[..., :1], (0, 0, 0, self.ways - labels))
        hidden = self.from_state(self.gain * means.flatten(-2)).unsqueeze(-2)
        logits: Tensor = self.layers((hidden + self.from_target(self.gain * codes)).relu())
        return logits[..., :labels]


class ClassifierNetwork(Network):
    def __init__(self) -> None:
        layers = [(32, 5, 2), (32, 3, 1), (64, 3, 2), (64, 3, 1), (96, 3, 2), (96, 3, 1)]
        super().__init__(DrawingEncoder(layers, 96), NearestMean())


class PaperClassifierNetwork(Network):
    decoder: Concatenating

    def __init__(self, ways: int, code: int = 16, hidden: Sequence[int] = (512, 256)) -> None:
        """`hidden` holds the widths of the decoder's two hidden layers."""
        encoder = DrawingEncoder([(32, 5, 2), (48, 3, 2), (64, 3, 2)], code)
        decoder = Concatenating(ways, code, list(hidden))
        super().__init__(encoder, decoder, ways=ways, code=code, hidden=list(hidden))
