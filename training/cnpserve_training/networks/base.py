"""Pieces that the networks share."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn


class Network(nn.Module):
    """An encoder and a decoder, with the arguments from which they can be built again."""

    dtype = torch.float32
    """The precision in which the decoder runs."""
    casts_inputs = False
    """Whether the graphs take `dtype`, and choose the precision of their own parts."""
    graphs: tuple[str, ...] = ("encoder", "decoder")
    """The modules that are exported. Each may have `output_names`, and a `dtype` of its own."""

    def __init__(self, encoder: nn.Module, decoder: nn.Module, **arguments: Any) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.arguments = arguments


def mlp(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), activation()]
    return nn.Sequential(*layers[:-1])


def negative_log_likelihood(mean: Tensor, sd: Tensor, y: Tensor) -> Tensor:
    return 0.5 * ((y - mean) / sd) ** 2 + sd.log() + 0.5 * math.log(2 * math.pi)


def half_precision(device: torch.device, training: bool) -> torch.autocast:
    """bfloat16 while training, on a GPU or on a processor that has instructions for it."""
    fast = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, fast and training)


def exporting() -> bool:
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined,no-untyped-call]


def inverse_form(matrix: Tensor, columns: Tensor, size: int) -> Tensor:
    """`columns' inverse(matrix) columns` for a batch of positive definite matrices.

    matrix is [size, size, batch], columns [size, c, batch] and the result [c, c, batch]. ONNX has
    no linear solver, so an exported graph spells out Gaussian elimination. The batch comes last
    to keep the runtime's inner loops long.
    """
    if not exporting():
        right = columns.permute(2, 0, 1).contiguous()
        solved: Tensor = torch.linalg.solve(matrix.permute(2, 0, 1), right).permute(1, 2, 0)
        return (columns[:, :, None] * solved[:, None]).sum(0)
    rest = torch.cat([matrix, columns], 1)
    pivots, tails = [], []
    for left in range(size - 1, -1, -1):
        pivot, row = rest[:1, :1], rest[:1, 1:]
        pivots.append(pivot)
        tails.append(row[:, left:])
        if left:
            rest = rest[1:, 1:] - (row[:, :left] / pivot).transpose(0, 1) * row
    tail = torch.cat(tails)
    return ((tail / torch.cat(pivots))[:, :, None] * tail[:, None]).sum(0)
