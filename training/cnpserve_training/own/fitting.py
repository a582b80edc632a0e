"""Fit a mixture network to a family of curves.

A Gaussian process about a common mean first turns each curve into smooth coefficients, and the
mixture is made of those. The network's few settings are then trained as a neural process is, on
the likelihood of unseen points. A curve is always predicted from a mixture that was made without
it, so the settings learn how far new curves stray, and training need not be stopped early.
"""

import time
from itertools import product

import numpy as np
import torch
from torch import Tensor

from cnpserve.core.arrays import Ints
from cnpserve_training.networks.base import negative_log_likelihood
from cnpserve_training.networks.mixture import (
    Basis,
    Components,
    Evidence,
    MixtureNetwork,
    Spectrum,
)
from cnpserve_training.own.components import breadths_for, components_of
from cnpserve_training.own.curves import CURVES_AT_ONCE, Curve, Padded

STEPS = 150
_ROUNDS = 5
"""How often the curves' coefficients are estimated, each time from the better network."""
_BATCH = 24
_COMPONENTS_IN_A_BATCH = 900
"""A large mixture gets a smaller batch."""
_LEARNING_RATE = 0.08
_FOLDS = 12
_CURVES_FOR_THE_START, _STEPS_FOR_THE_START = 40, 25
_CURVES_FOR_A_MEAN = 300
_CELL, _WIDEST_CELL = 0.5, 0.05
"""As a share of the usual step between a curve's points, and of the whole range."""
_MOST_WAVES = {1: 64, 2: 8}
"""Along each axis, by the number of axes."""


def _waves(basis: Basis, curves: Padded) -> int:
    """As many cosines along an axis as the data can tell apart.

    Curves that are all measured at about the same x say little of what lies between those, however
    many distinct x their slight differences make. So places closer than a cell count as one.
    """
    _, longest, axes = curves.x.shape
    cell, most = min(_CELL / longest, _WIDEST_CELL), 0
    for along in basis.warped(basis.share(curves.x[curves.real])).T.sort().values.numpy():
        places, index = 0, 0
        while index < len(along):
            places, index = places + 1, along.searchsorted(along[index] + cell, "right")
        most = max(most, places)
    return min(max(round(1.2 * most), 8), _MOST_WAVES[axes])


@torch.no_grad()
def _placed(basis: Basis, curves: Padded) -> Basis:
    """Give a basis the curves' units, and the warp of x that spreads their points most evenly.

    People measure most where a curve changes fastest. A warp that is fitted to y overfits.
    """
    x, y = curves.x[curves.real], curves.y[curves.real]
    span, spread = x.amax(0) - x.amin(0), y.std(0)
    basis.x_range.copy_(torch.stack([x.amin(0), span.where(span > 0, 1)]))
    basis.y_moments.copy_(torch.stack([y.mean(0), spread.where(spread > 0, 1)]))
    shares = basis.share(x).sort(0).values
    shares = shares[:: max(1, len(shares) // 500)]
    even = torch.linspace(0, 1, len(shares))[:, None]
    choices = torch.tensor(list(product(np.linspace(0, 1, 11), np.arange(1.0, -5.5, -0.5))))
    errors = []
    for choice in choices:
        basis.focus.copy_(choice[:, None])
        errors.append((basis.warped(shares) - even).square().mean(0))
    basis.focus.copy_(choices[torch.stack(errors).argmin(0)].T)
    return basis


class Fit:
    def __init__(self, curves: list[Curve], rng: np.random.Generator) -> None:
        self.curves, self.rng = Padded.of(curves), rng
        axes, outputs = self.curves.x.shape[2], self.curves.y.shape[2]
        self.breadths = breadths_for(len(curves))
        components = [breadth.components for breadth in self.breadths]
        waves = _waves(_placed(Basis(axes, outputs, 1).double(), self.curves), self.curves)
        self.network = MixtureNetwork(axes, outputs, waves, components)
        self.decoder, self.basis = self.network.decoder, self.network.encoder.basis
        _placed(self.basis, self.curves)
        self.fold_of = np.arange(len(curves)) % _FOLDS

    def _whole(self, chosen: Ints | slice) -> Tensor:
        curves = self.curves[chosen]
        return self.network.sums(curves.x, curves.y, curves.real)

    def _in_chunks(self) -> list[Ints]:
        index = np.arange(len(self.curves))
        return np.split(index, index[CURVES_AT_ONCE::CURVES_AT_ONCE])

    def _about_a_common_mean(self, sums: Tensor, of_mean: Spectrum) -> tuple[Tensor, Tensor]:
        """Each curve's coefficients [curves, outputs, waves], and -2 log likelihood for a point.

        The model is a stationary process for the mean, and another for each curve's departure.
        """
        data, orders = self.decoder.evidence(sums), self.basis.orders
        rest, covariance, log_det = data.absorbing(self.decoder.remainder(orders))
        together = Evidence(*(part.sum(0, keepdim=True) for part in rest))
        last, mean_covariance, mean_log_det = together.absorbing(of_mean(orders))
        mean = mean_covariance @ together.moments
        coefficients = mean + covariance @ (data.moments - data.gram @ mean)
        deviance = (last.energy.sum() + log_det.sum() + mean_log_det.sum()) / sums[:, -1, -1].sum()
        return coefficients[..., 0], deviance + 2 * self.decoder.noise().log().sum()

    def _first_coefficients(self, deadline: float) -> Tensor:
        """Fit that model by its marginal likelihood."""
        of_mean = Spectrum(self.decoder.outputs).double()
        noise = [self.decoder.log_noise, self.basis.noise]
        settings = [of_mean.logs, self.decoder.remainder.logs, *noise]
        starts = [setting.detach().clone() for setting in settings]
        few = self.curves[:_CURVES_FOR_THE_START]
        optimizer = torch.optim.Rprop(settings, lr=0.1, step_sizes=(1e-3, 0.3))
        for _ in range(_STEPS_FOR_THE_START):
            optimizer.zero_grad()
            sums = self.network.sums(few.x, few.y, few.real)
            # A weak normal prior about the start holds whatever the data does not settle.
            drift = sum(
                (now - then).square().sum() for now, then in zip(settings, starts, strict=True)
            )
            loss = self._about_a_common_mean(sums, of_mean)[1] + drift / 4 / sums[:, -1, -1].sum()
            # The rows were divided by the noise's factor, whose determinant belongs in the loss.
            loss = loss + 2 * self.decoder.outputs * self.basis(few.x[few.real])[1].log().mean()
            torch.autograd.backward(loss)
            optimizer.step()
            if time.monotonic() > deadline:
                break
        with torch.no_grad():
            chunks = np.array_split(
                np.arange(len(self.curves)), len(self.curves) // _CURVES_FOR_A_MEAN + 1
            )
            return torch.cat(
                [self._about_a_common_mean(self._whole(c), of_mean)[0] for c in chunks]
            )

    @torch.no_grad()
    def _metric(self) -> Tensor:
        """[waves, waves]: a square root of the cosines' mean outer product over the data."""
        x = self.curves.x[self.curves.real]
        cosines = self.basis(x[self.rng.permutation(len(x))[:5000]])[0]
        values, vectors = torch.linalg.eigh(cosines.T @ cosines / len(cosines))
        root: Tensor = vectors * values.clamp(min=0).sqrt()
        return root

    def _without_each_fold(self, coefficients: Tensor, metric: Tensor) -> Components:
        mixtures = [
            components_of(coefficients[self.fold_of != fold], metric, self.breadths)
            for fold in np.unique(self.fold_of)
        ]
        return Components(*map(torch.cat, zip(*mixtures, strict=True)))

    def _priors(self, mixtures: Components, chosen: Ints) -> Components:
        return Components(*(part[self.fold_of[chosen]] for part in mixtures))

    @torch.no_grad()
    def _coefficients(self, mixtures: Components) -> Tensor:
        """Each curve given all its points. Its neighbours fill its gaps, and take out its noise."""
        beliefs = (
            self.decoder.condition(self._whole(chosen), self._priors(mixtures, chosen))
            for chosen in self._in_chunks()
        )
        return torch.cat([belief.mean[..., 0] for belief in beliefs])

    def _loss(self, mixtures: Components) -> Tensor:
        chosen = self.rng.integers(
            len(self.curves), size=min(_BATCH, _COMPONENTS_IN_A_BATCH // self.decoder.size)
        )
        curves = self.curves[chosen]
        seen, asked = curves.contexts(self.rng)
        sums = self.network.sums(curves.x, curves.y, seen)
        belief = self.decoder.condition(sums, self._priors(mixtures, chosen))
        mean, sd = self.decoder.at(belief, curves.x)
        losses = negative_log_likelihood(mean, sd, self.basis.standard(curves.y)).mean(2)
        return (losses * asked).sum(1).mean()

    def train(self, deadline: float) -> int:
        """Take STEPS steps, or as many as fit before `time.monotonic()` is `deadline`. How many?"""
        coefficients = self._first_coefficients((time.monotonic() + deadline) / 2)
        metric = self._metric()
        with torch.no_grad():
            # The components will explain most of what the remainder has had to.
            self.decoder.remainder.logs[:, :2] -= 1
        settings = [p for p in self.network.parameters() if p.requires_grad]
        optimizer = torch.optim.Adam(settings, betas=(0.9, 0.95))
        started, steps, done, rounds = time.monotonic(), 0, 0.0, 1
        mixtures = self._without_each_fold(coefficients, metric)
        while done < 1:
            if done >= rounds / _ROUNDS:
                coefficients, rounds = self._coefficients(mixtures), rounds + 1
                mixtures = self._without_each_fold(coefficients, metric)
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done)
            optimizer.zero_grad()
            torch.autograd.backward(self._loss(mixtures))
            if torch.nn.utils.clip_grad_norm_(settings, 1.0).isfinite():
                optimizer.step()
            steps += 1
            by_time = (time.monotonic() - started) / max(deadline - started, 1e-9)
            # The clock counts only once it is clearly ahead, so that a seed repeats a run exactly.
            done = max(steps / STEPS, 1.25 * by_time - 0.25)
        whole = components_of(coefficients, metric, self.breadths)
        for buffer, part in zip(self.decoder.components(), whole, strict=True):
            buffer.copy_(part)
        self.network.eval()
        return steps
