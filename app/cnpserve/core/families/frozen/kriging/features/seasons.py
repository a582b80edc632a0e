"""Find a series' trend and up to two periods, by periodogram and Bayesian regression."""

import math
from dataclasses import dataclass

import numpy as np

from cnpserve.core.arrays import Floats, Ints

NODES = 2048
"""Nodes over the data's extent, for the periodogram and for look-ups one period away."""
LOWEST_FREQUENCY = 1.6
"""Cycles per extent; anything slower counts as trend."""

_PADDING = 4
"""Bins of the periodogram to one cycle per extent."""
_MARGIN = 0.25
"""How many extents past the data the trend's waves and a season's drift go on."""
_INERTIA = 0.3
"""A group's old gain counts as this many observations when it is estimated again."""
_HARMONIC_CREDIT = ((2, 0.6), (3, 0.4))
"""The share of each harmonic's power that counts for its fundamental."""
_RIVAL_STRENGTH = 0.45
"""A peak weaker than this share of the best one is not tried."""
_WAVES = np.arange(1, 23, dtype=np.float32)
_HARMONICS = np.arange(1, 11, dtype=np.float32)
# Columns of the trend: a constant, a slope and sine waves, which share a variance by octave.
_TREND_GROUPS = np.array([0, 1, *(2 + np.searchsorted([2, 5, 11], _WAVES))])
_TREND_PRIOR = np.array([30.0, 30.0, *(6 * _WAVES**-2.0)])
_STIFF_COLUMNS = 5
GROUPS = 14
_BINS = np.arange(NODES * _PADDING // 2 + 1)
# The bins around each bin whose geometric mean is its background.
_BAND = (np.maximum(_BINS / 1.5 - 2 * _PADDING, 2).astype(int), (_BINS * 1.5).astype(int) + 16)
# There are more high frequencies to choose from, so one needs more power to be believed.
_OCCAM = 0.7 * np.log(_BINS + 1)


def trend_columns(u: Floats, count: int) -> Floats:
    """[count, len(u)]. The waves die away a margin beyond the data, which leaves the line."""
    columns = np.empty((count, len(u)))
    columns[0], columns[1] = 1, u - 0.5
    angle = (u.clip(-_MARGIN, 1 + _MARGIN) + _MARGIN) * (math.pi / (1 + 2 * _MARGIN))
    columns[2:] = np.sin(_WAVES[: count - 2, None] * angle.astype(np.float32))
    return columns


@dataclass(frozen=True)
class Season:
    frequency: float
    """Cycles per extent."""
    harmonics: int
    strength: float
    """How far its peak stands above the periodogram's background."""

    def columns(self, u: Floats) -> Floats:
        """[2 + 2 harmonics, len(u)]: a drift of the first harmonic, then all the harmonics."""
        turns = u * self.frequency
        phase = ((turns - np.floor(turns)) * (2 * math.pi)).astype(np.float32)
        angle = _HARMONICS[: self.harmonics, None] * phase
        columns = np.empty((2 + 2 * self.harmonics, len(u)))
        columns[2::2], columns[3::2] = np.cos(angle), np.sin(angle)
        columns[:2] = columns[2:4] * (u.clip(-_MARGIN, 1 + _MARGIN) - 0.5)
        return columns


def cholesky_and_inverse_root(gram: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """For A = gram + diag(ridge) = LL': the diagonal of L, and R = L'⁻¹, so that RR' = A⁻¹.

    NumPy has no triangular solve. But the Cholesky factor of [[A, I], [I, cI]] has L above and R
    below it, for any c large enough to keep the whole positive definite.
    """
    size = len(ridge)
    bordered, index = np.zeros((2 * size, 2 * size)), np.arange(size)
    bordered[:size, :size] = gram
    bordered[index, index] += ridge
    bordered[index + size, index], bordered[index + size, index + size] = 1, 1e30
    factor = np.linalg.cholesky(bordered)
    return factor.diagonal()[:size], factor[size:, :size]


@dataclass(slots=True)
class Fit:
    """Ridge regression whose prior variances are estimated, by group, from the data."""

    columns: Floats
    gram: Floats
    groups: Ints
    prior: Floats
    """[columns]: prior variances, as multiples of the noise's."""
    gains: Floats
    """[GROUPS]: the factor by which the data changed each group's prior."""
    root: Floats
    """Of the weights' covariance, which is `root.T @ root` times the noise."""
    weights: Floats
    noise: float
    freedom: float
    evidence: float
    """The log marginal likelihood, up to a constant."""

    @classmethod
    def of(
        cls, z: Floats, columns: Floats, gram: Floats, groups: Ints, prior: Floats, gains: Floats
    ) -> "Fit":
        """Fit z [points] on columns [columns, points], whose products `gram` holds.

        With A = gram + diag(1 / (prior gains)), the weights are A⁻¹ columns z. The gains get one
        step of the evidence procedure (MacKay, 1992; Bishop, 2006, section 3.5.2).
        """
        moment, energy, base = columns @ z, float(z @ z), 1 / prior
        for last in (False, True):
            precision = base / gains[groups]
            pivots, root = cholesky_and_inverse_root(gram, precision)
            weights = root @ (moment @ root)
            noise = max(energy - float(weights @ moment), 0) / len(z) + 1e-7
            # How well the data determines each weight, from 0 to 1.
            used = 1 - np.einsum("ij,ij->i", root, root) * precision
            if not last:
                power = np.bincount(groups, weights * weights * base, GROUPS) / noise
                determined = np.bincount(groups, used, GROUPS)
                gains = (power + _INERTIA * np.sqrt(gains)) / (determined + _INERTIA)
                gains = gains.clip(1e-3, 1e5)
        shrinkage = float(np.log(precision / pivots**2).sum())
        evidence, freedom = 0.5 * (shrinkage - len(z) * math.log(noise)), float(used.sum())
        return cls(
            columns, gram, groups, prior, gains, root.T.copy(), weights, noise, freedom, evidence
        )

    @classmethod
    def of_trend(cls, u: Floats, z: Floats) -> "Fit":
        count = min(len(_TREND_GROUPS), 6 + len(u) // 2)
        columns = trend_columns(u, count)
        groups, prior = _TREND_GROUPS[:count], _TREND_PRIOR[:count]
        return cls.of(z, columns, columns @ columns.T, groups, prior, np.ones(GROUPS))

    def with_season(self, u: Floats, z: Floats, season: Season, second: bool) -> "Fit":
        """This fit with a season's columns too, whose prior variance falls with the harmonic."""
        added = season.columns(u)
        order = np.arange(len(added)) // 2
        groups = np.minimum(order, 2) + 11 if second else np.minimum(order, 4) + 6
        prior = np.where(order, np.maximum(order, 1) ** -2.5, 0.5) * (0.3 if second else 2.0)
        columns, old = np.concatenate([self.columns, added]), len(self.columns)
        gram = np.empty((len(columns), len(columns)))
        gram[:old, :old], gram[old:] = self.gram, added @ columns.T
        gram[:old, old:] = gram[old:, :old].T
        groups, prior = np.concatenate([self.groups, groups]), np.concatenate([self.prior, prior])
        return Fit.of(z, columns, gram, groups, prior, self.gains)

    def leverage(self, columns: Floats) -> Floats:
        """The fit's variance at each of columns [columns, points], as a multiple of the noise's."""
        whitened = self.root @ columns
        leverage: Floats = np.einsum("ij,ij->j", whitened, whitened)
        return leverage

    def stiff_residual(self, z: Floats) -> Floats:
        """z less a trend too stiff to swallow a season."""
        columns = self.columns[:_STIFF_COLUMNS]
        ridge = np.diag(0.3 / _TREND_PRIOR[:_STIFF_COLUMNS])
        gram = self.gram[:_STIFF_COLUMNS, :_STIFF_COLUMNS] + ridge
        return z - np.linalg.solve(gram, columns @ z) @ columns


def likely_frequencies(
    nodes: Ints, residual: Floats, highest: float, most: int
) -> list[tuple[float, float]]:
    """Up to `most` (frequency, strength) peaks, best first; fewer when one stands out.

    A peak is judged against the spectrum around it, so that slow wandering is not taken for a
    season, and gets credit for its second and third harmonics.
    """
    first = int(LOWEST_FREQUENCY * _PADDING)
    last = max(first + 4, min(int(highest * _PADDING) + 2, len(_BINS) - 2))
    halvings = max(0, int(math.log2(NODES / 6 / (highest + 4))))
    spectrum = np.fft.rfft(np.bincount(nodes >> halvings, residual), NODES * _PADDING >> halvings)
    power = np.abs(spectrum[: last + 1]) ** 2 / (residual @ residual + 1e-12)
    running = np.log(power + 0.02).cumsum()
    low, high = _BAND[0][: last + 1], np.minimum(_BAND[1][: last + 1], last)
    background = 1.7 * np.exp((running[high] - running[low]) / (high - low))
    excess = power / (background + 0.25)
    surprise = np.maximum(excess - 1.5, 0)
    score = excess - _OCCAM[: last + 1]
    for harmonic, credit in _HARMONIC_CREDIT:
        overtone = surprise[::harmonic]
        score[: len(overtone)] += credit * np.minimum(overtone, 3 * excess[: len(overtone)])
    peaks: list[tuple[float, float]] = []
    open_score = score.copy()
    for _ in range(most):
        peak = first + int(open_score[first:last].argmax())
        strength = float(score[peak] + _OCCAM[peak])
        if peaks and (open_score[peak] < -1e8 or strength < _RIVAL_STRENGTH * peaks[0][1]):
            break
        cycles = _sharpened(peak, power, excess) / _PADDING
        peaks.append((cycles * (NODES - 1) / NODES, strength))
        open_score[peak - 2 : peak + 3] = -1e9
    return peaks


def _sharpened(peak: int, power: Floats, excess: Floats) -> float:
    """A peak's position between bins. Harmonic k, where it is clear, fixes it k times better."""
    position, weight = float(peak), 0.5
    for harmonic in range(1, 7):
        near = round(position * harmonic)
        if near + 4 > len(power):
            break
        top = near - 2 + int(power[near - 2 : near + 3].argmax())
        before, at, after = power[top - 1 : top + 2].tolist()
        clarity = float(excess[top]) - (3 if harmonic > 1 else 0)
        if clarity > 0 and at > max(before, after):
            found = (top + 0.5 * (before - after) / (before - 2 * at + after)) / harmonic
            weight += harmonic**2 * clarity
            position += (found - position) * harmonic**2 * clarity / weight
    return position


@dataclass(frozen=True)
class Decomposition:
    """Three fits of one series: a trend alone, with one season, and with two."""

    fits: tuple[Fit, Fit, Fit]
    seasons: tuple[Season, Season]
    margin: float
    """By how much the first season's evidence beats its best rival's."""

    @classmethod
    def of(cls, u: Floats, z: Floats, nodes: Ints, spacing: float) -> "Decomposition":
        """Fit z at sorted u in 0..1, whose close points lie `spacing` apart."""
        # Above half the sampling rate, a wave cannot be told from its alias.
        nyquist = min(0.5 / spacing, NODES / 4)
        highest = min(nyquist, 8 + 1.5 * len(u))

        def season(frequency: float, strength: float, most: int) -> Season:
            return Season(frequency, max(1, min(most, int(nyquist / frequency))), strength)

        trend = Fit.of_trend(u, z)
        most = min(len(_HARMONICS), 1 + len(u) // 8)
        peaks = likely_frequencies(
            nodes, trend.stiff_residual(z), highest, 4 if len(u) < 200 else 2
        )
        rivals = []
        for frequency, strength in peaks:
            candidate = season(frequency, strength, most)
            fit = trend.with_season(u, z, candidate, second=False)
            rivals.append((fit.evidence - math.log(frequency), candidate, fit))
        rivals.sort(key=lambda rival: -rival[0])
        score, first, once = rivals[0]
        peak = likely_frequencies(nodes, z - once.weights @ once.columns, highest, 1)[0]
        second = season(*peak, min(most, 3))
        twice = once.with_season(u, z, second, second=True)
        return cls(
            (trend, once, twice),
            (first, second),
            score - rivals[1][0] if len(rivals) > 1 else 30.0,
        )

    def columns(self, u: Floats) -> Floats:
        trend = trend_columns(u, len(self.fits[0].weights))
        return np.concatenate([trend, *(season.columns(u) for season in self.seasons)])

    def forget_data(self) -> None:
        """It can still answer at targets, and is small enough to cache."""
        for fit in self.fits:
            fit.columns = np.zeros(0)

    def parts(self) -> Floats:
        """[4, columns]: weights for the trend alone, then the full fit's trend and seasons."""
        alone, once, twice = (fit.weights for fit in self.fits)
        parts = np.zeros((4, len(twice)))
        parts[0, : len(alone)] = alone
        for row, (start, stop) in enumerate(
            [(0, len(alone)), (len(alone), len(once)), (len(once), len(twice))], 1
        ):
            parts[row, start:stop] = twice[start:stop]
        return parts
