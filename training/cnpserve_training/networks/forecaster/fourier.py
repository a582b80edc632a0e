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


def _half_step(steps: int, like: Tensor) -> Tensor:
    angle = torch.arange(steps, device=like.device) * (-math.pi / SIZE)
    return torch.complex(angle.cos(), angle.sin())


def _rotated(values: Tensor, steps: int) -> Tensor:
    """[rows, c, 2 b]: the first two stages of the forward transform."""
    first, cosine, sine, _ = _factors()
    blocks = steps // SIDE
    real, imaginary = (first[:, :blocks] @ values.reshape(-1, blocks, SIDE)).split(SIDE, 1)
    return torch.cat([real * cosine + imaginary * sine, imaginary * cosine - real * sine], 2)


def transform(values: Tensor, steps: int) -> tuple[Tensor, Tensor]:
    """[rows, steps] to the real and imaginary parts [rows, BINS] of sum_t x_t exp(-2 pi i f t).

    Here and below, `steps` is a multiple of SIDE, and at most SIZE.
    """
    if not exporting():
        spectrum = torch.fft.fft(values * _half_step(steps, values), SIZE)[:, :BINS]
        return spectrum.real, spectrum.imag
    spectrum = _factors()[-1].t() @ _rotated(values, steps).transpose(1, 2)
    real, imaginary = spectrum.reshape(-1, SIZE).split(BINS, 1)
    return real, imaginary


def cosine_transform(values: Tensor, steps: int) -> Tensor:
    """The real part alone."""
    if not exporting():
        return transform(values, steps)[0]
    second = _factors()[-1].t()[: SIDE // 2]
    return (second @ _rotated(values, steps).transpose(1, 2)).reshape(-1, BINS)


def inverse(real: Tensor, imaginary: Tensor | None, steps: int) -> Tensor:
    """Two of [rows, BINS] to the first [rows, steps] values. None stands for zeros."""
    if not exporting():
        spectrum = real if imaginary is None else torch.complex(real, imaginary)
        values: Tensor = torch.fft.ifft(spectrum, SIZE)[:, :steps]
        return 2 * (values * _half_step(steps, real).conj()).real
    first, cosine, sine, second = _factors()
    spectrum = real if imaginary is None else torch.cat([real, imaginary], 1)
    parts = SIDE // 2 if imaginary is None else SIDE
    spectrum = spectrum.reshape(-1, parts, SIDE).transpose(1, 2)
    real, imaginary = (spectrum @ (second.t()[:parts] / BINS)).split(SIDE, 2)
    rotated = torch.cat([real * cosine - imaginary * sine, imaginary * cosine + real * sine], 1)
    return (first.t()[: steps // SIDE] @ rotated).reshape(-1, steps)
