"""Muon: momentum whose update to each weight matrix has all its singular values near 1.

Adam learns a small MLP's weak directions very slowly; this learns them as fast as the strong ones.
See Jordan et al. (2024), "Muon: an optimizer for hidden layers in neural networks". Unlike
`torch.optim.Muon`, it updates all its matrices in one batch and can be part of a CUDA graph.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_POLYNOMIAL = (3.4445, -4.775, 2.0315)
"""Of s, s^3 and s^5. Applied five times, it takes singular values s in (0, 1] to about 1."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """About U V' for each U S V' in [count, rows, columns], by Newton-Schulz iteration."""
    linear, cubic, quintic = _POLYNOMIAL
    found = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(5):
        square = found @ found.mT
        factor = torch.baddbmm(square, square, square, beta=cubic, alpha=quintic)
        found = torch.baddbmm(found, factor, found, beta=linear)
    return found


class Muon:
    def __init__(self, matrices: list[nn.Parameter], weight_decay: float) -> None:
        """The matrices must all have one shape."""
        self.matrices, self.weight_decay = matrices, weight_decay
        self.momentum = torch.zeros_like(torch.stack([matrix.data for matrix in matrices]))

    def step(self, rate: Tensor | float) -> None:
        gradient = torch.stack([matrix.grad for matrix in self.matrices if matrix.grad is not None])
        self.momentum.lerp_(gradient, 1 - _MOMENTUM)
        direction = orthogonalised(gradient.lerp(self.momentum, _MOMENTUM))
        # At this size an update is as large as Adam's usually is, so the two share a rate.
        size = 0.2 * max(direction.shape[1:]) ** 0.5
        weights = torch.stack([matrix.data for matrix in self.matrices])
        changes = rate * (size * direction + self.weight_decay * weights)
        for matrix, change in zip(self.matrices, changes, strict=True):
            matrix.data -= change
