"""Muon: momentum whose update to each weight matrix has all its singular values near 1.

Adam learns a small MLP's weak directions very slowly; this learns them as fast as the strong ones.
See Jordan et al. (2024), "Muon: an optimizer for hidden layers in neural networks". Unlike
`torch.optim.Muon`, it updates matrices of one shape together, which is faster for small ones.
"""

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_ADAM_STEP = 0.2
"""The usual size of Adam's update to a weight. Muon's is made the same, so they share a rate."""
_POLYNOMIAL = (3.4445, -4.775, 2.0315)
"""Of s, s^3 and s^5. Applied five times, it takes singular values s in (0, 1] to about 1."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """About U V' for each U S V' in [count, rows, columns], by Newton-Schulz iteration."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    found = matrices / (matrices.square().sum((1, 2), keepdim=True).sqrt() + 1e-12)
    for _ in range(5):
        square = found @ found.mT
        factor = torch.baddbmm(square, square, square, beta=cubic, alpha=quintic)
        found = torch.baddbmm(found, factor, found, beta=linear)
    return found


class Muon:
    def __init__(self, matrices: list[nn.Parameter], weight_decay: float) -> None:
        shapes = sorted({matrix.shape for matrix in matrices})
        self.groups = [[matrix for matrix in matrices if matrix.shape == shape] for shape in shapes]
        self.momenta = [0 * torch.stack([matrix.data for matrix in group]) for group in self.groups]
        self.weight_decay = weight_decay

    def step(self, rate: float) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = torch.stack([0 * m.data if m.grad is None else m.grad for m in group])
            momentum.lerp_(gradient, 1 - _MOMENTUM)
            direction = orthogonalised(gradient.lerp(momentum, _MOMENTUM))
            size = _ADAM_STEP * max(direction.shape[1:]) ** 0.5
            weights = torch.stack([matrix.data for matrix in group])
            changes = rate * (size * direction + self.weight_decay * weights)
            for matrix, change in zip(group, changes, strict=True):
                matrix.data -= change
