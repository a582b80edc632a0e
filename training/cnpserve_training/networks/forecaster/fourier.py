"""Fourier transforms of SIZE real values, in a form that exports to ONNX.

Training uses `torch.fft`. An exported graph uses Bailey's four-step algorithm instead: with
t = SIDE a + b and k = c + SIDE d, the transform is a matrix product over a, a rotation by
exp(-2 pi i b c / SIZE), and a matrix product over b.
"""

import math

import torch
from torch import Tensor

from cnpserve_training.networks.base import exporting

SIDE = 64
SIZE = SIDE * SIDE
BINS = SIZE // 2
"""Frequencies (k + 1/2) / SIZE for k below BINS. With the half step, none is a special case."""


def frequencies(like: Tensor) -> Tensor:
    """[BINS], in cycles per step."""
    return (torch.arange(BINS, device=like.device).float() + 0.5) / SIZE


def _turns(rows: Tensor, columns: Tensor, whole: int) -> tuple[Tensor, Tensor]:
    """Cosine and sine of 2 pi row column / whole, each [rows, columns]."""
    angle = (rows[:, None] * columns).fmod(whole) * (2 * math.pi / whole)
    return angle.cos(), angle.sin()


def _factors() -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The first matrix [2 c, a], the rotation's cosine and sine [c, b], the second [2 b, 2 d]."""
    index = torch.arange(SIDE).float()
    cosine, sine = _turns(index + 0.5, index, SIDE)
    first = torch.cat([cosine, -sine])
    cosine, sine = _turns(index, index[: SIDE // 2], SIDE)
    second = torch.cat([torch.cat([cosine, -sine], 1), torch.cat([sine, cosine], 1)])
    return first, *_turns(index + 0.5, index, SIZE), second


def _half_step(like: Tensor) -> Tensor:
    angle = torch.arange(SIZE, device=like.device) * (-math.pi / SIZE)
    return torch.complex(angle.cos(), angle.sin())


def transform(values: Tensor) -> tuple[Tensor, Tensor]:
    """[rows, SIZE] to the real and imaginary parts [rows, BINS] of sum_t x_t exp(-2 pi i f t)."""
    if not exporting():
        spectrum = torch.fft.fft(values * _half_step(values))[:, :BINS]
        return spectrum.real, spectrum.imag
    first, cosine, sine, second = _factors()
    real, imaginary = (first @ values.reshape(-1, SIDE, SIDE)).split(SIDE, 1)
    rotated = torch.cat([real * cosine + imaginary * sine, imaginary * cosine - real * sine], 2)
    real, imaginary = (rotated @ second).transpose(1, 2).reshape(-1, SIZE).split(BINS, 1)
    return real, imaginary


def inverse(real: Tensor, imaginary: Tensor) -> Tensor:
    """Two of [rows, BINS] to [rows, SIZE]."""
    if not exporting():
        values: Tensor = torch.fft.ifft(torch.complex(real, imaginary), SIZE)
        return 2 * (values * _half_step(real).conj()).real
    first, cosine, sine, second = _factors()
    spectrum = torch.cat([real, imaginary], 1).reshape(-1, SIDE, SIDE).transpose(1, 2)
    real, imaginary = (spectrum @ (second.t() / BINS)).split(SIDE, 2)
    rotated = torch.cat([real * cosine - imaginary * sine, imaginary * cosine + real * sine], 1)
    return (first.t() @ rotated).reshape(-1, SIZE)
