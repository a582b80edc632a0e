"""A broad prior over series: wandering, seasons, oscillations, trends, jumps and events."""

import math

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.families.frozen.kriging.features.base import REACH
from cnpserve_training.tasks.synthetic import Task, log_uniform, observed, standardised

TARGETS = 24
CALENDAR_PERIODS = (4, 7, 7, 12, 12, 12, 24, 24, 24, 48, 48, 52.18, 96, 144, 288, 365.25)


class Prior:
    """Draws functions on a lattice over 0..1 that is finer than the series' `length` samples."""

    def __init__(self, rng: np.random.Generator, length: int) -> None:
        self.rng, self.length = rng, length
        self.size = 2 ** max(9, math.ceil(math.log2(1.5 * length)))
        self.t = np.linspace(0, 1, self.size)
        self.frequency = np.fft.rfftfreq(2 * self.size, 1 / self.size)

    def between(self, low: float, high: float) -> float:
        return log_uniform(self.rng, low, high)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def with_spectrum(self, amplitude: Floats) -> Floats:
        normal = self.rng.standard_normal(2 * len(amplitude)).view(complex)
        draw = np.fft.irfft(amplitude * normal)[: self.size]
        found: Floats = draw * (self.size / math.sqrt(amplitude @ amplitude))
        return found

    def matern(self, scale: float, smoothness: float = 2.5) -> Floats:
        reduced = (2 * math.pi * self.frequency * scale) ** 2 / (2 * smoothness)
        return self.with_spectrum((1 + reduced) ** (-(smoothness + 0.5) / 2))

    def slow(self) -> Floats:
        return self.matern(self.between(0.05, 0.7))

    def wandering(self) -> Floats:
        smoothness = self.rng.choice([0.2, 0.5, 0.5, 0.5, 0.8, 1.0, 1.5, 1.5, 2.5, 20])
        return self.matern(self.between(1.5 / self.length, 1.0), smoothness)

    def cycles(self) -> float:
        fitting = [p for p in CALENDAR_PERIODS if p < self.length / 1.5]
        if fitting and self.chance(0.55):
            return self.length / float(self.rng.choice(fitting))
        return self.between(2, max(3, self.length / 5))

    def cycle_shape(self, turns: Floats) -> Floats:
        """A periodic function of unit size: a few harmonics, a few peaks or a sawtooth."""
        phase, kind = np.linspace(0, 2 * math.pi, 257), self.rng.random()
        if kind < 0.75:
            order = np.arange(1, 11)[:, None]
            size = self.rng.rayleigh(0.8, (10, 1)) * order ** -self.rng.uniform(1, 3.5)
            size[0], size[1:] = 1, size[1:] * self.rng.choice([0.1, 1, 1, 1.5, 2])
            shape = (size * np.sin(order * phase + self.rng.uniform(0, 7, (10, 1)))).sum(0)
        elif kind < 0.95:
            shape = sum(
                self.rng.normal(0.7, 0.7) * np.exp(self.between(1, 60) * (np.cos(phase - at) - 1))
                for at in self.rng.uniform(0, 7, self.rng.integers(1, 4))
            )
        else:
            shape = np.interp(phase, [0, self.rng.uniform(0.3, 6), 2 * math.pi], [0, 1, 0])
        found: Floats = np.interp(turns % 1 * 2 * math.pi, phase, standardised(shape))
        return found

    def season(self) -> Floats:
        cycles = self.cycles()
        turns = self.t * cycles + self.rng.random()
        if self.chance(0.22):
            rate = self.between(0.02, 0.2) * self.matern(self.between(0.5, 5) / cycles)
            turns = turns + rate.cumsum() * cycles / self.size
        season = self.cycle_shape(turns)
        if self.chance(0.4):
            # The shape changes from cycle to cycle, or on two days of the week.
            week = (np.floor(turns) + self.rng.integers(7)) % 7 < 2
            blend = week if self.chance(0.5) else self.matern(self.between(0.7, 10) / cycles)
            other = self.cycle_shape(turns) - self.rng.random() * (season + 1)
            season = season + self.between(0.15, 0.8) * blend * other
        if self.chance(0.25):
            ratio = self.rng.choice([1 / 7, self.rng.uniform(0.46, 0.54), self.between(0.1, 4)])
            season = season + self.between(0.2, 1.2) * self.cycle_shape(turns * ratio)
        swell = self.between(0.02, 0.5) * self.matern(self.between(0.5, 30) / cycles)
        growth = self.rng.normal(0.4, 0.7) * self.t if self.chance(0.2) else 0
        found: Floats = (season + self.rng.uniform(0, 1.5)) * np.exp(swell + growth)
        return found

    def oscillation(self) -> Floats:
        """A resonance driven by noise, which forgets its phase in a few cycles."""
        ratio = self.frequency / self.cycles()
        damping = self.between(0.03, 0.5)
        return self.with_spectrum(((1 - ratio**2) ** 2 + (damping * ratio) ** 2) ** -0.5)

    def trend(self) -> Floats:
        kind, t = self.rng.random(), self.t
        if kind < 0.55:
            return standardised(t + self.rng.normal(0, 0.3) * t * t)
        if kind < 0.7:
            return standardised(np.exp(self.rng.normal(0, 3) * t))
        if kind < 0.85:
            return standardised(np.tanh((t - self.rng.random()) * self.between(3, 20)))
        knots = self.rng.random((self.rng.integers(1, 4), 1))
        return standardised(self.rng.normal(size=len(knots)) @ np.abs(t - knots))

    def events(self) -> Floats:
        """Steps, or bursts that rise at once and die away."""
        age = self.t - self.rng.random((int(self.between(1, 12)), 1))
        if self.chance(0.55):
            age = age[:3]
            return self.rng.normal(size=len(age)) @ (age > 0)
        decay = np.exp(-np.abs(age) / self.between(0.7 / self.length, 0.06))
        found: Floats = self.rng.exponential(size=len(age)) @ (
            decay * ((age > 0) | self.chance(0.4))
        )
        return found

    def surprise(self, f: Floats, known: Floats) -> Floats:
        """Something that happens only away from the `known` positions, so nothing hints at it."""
        size = (f - np.polyval(np.polyfit(self.t, f, 2), self.t)).std() * self.between(0.1, 0.9)
        change = self.matern(self.between(0.01, 0.3), self.rng.choice([0.5, 1.5]))
        found: Floats = size * (change - np.interp(self.t, known, np.interp(known, self.t, change)))
        return found

    def draw(self) -> tuple[Floats, Floats]:
        """A function, and the standard deviation of its noise."""
        f = self.wandering()
        if self.chance(0.45):
            f = f + self.between(0.1, 1) * self.wandering()
        if self.chance(0.15):
            f = f * np.exp(self.rng.uniform(0.3, 1) * self.slow())
        kind, noise = self.rng.random(), self.between(0.02, 2)
        if kind < 0.47:
            f, noise = f * self.between(0.04, 1.5) + self.season(), self.between(0.015, 0.9)
        elif kind < 0.56:
            f, noise = f * self.between(0.05, 1) + self.oscillation(), self.between(0.01, 0.6)
        elif kind < 0.6:
            f = f * 0.02 + self.cycle_shape(self.t * self.between(0.5, 8)) * self.chance(0.8)
        if self.chance(0.1):
            # A change of regime: for a while, or for good, the pattern is weaker or stronger.
            start, length = self.rng.random(), self.between(0.03, 1)
            during = (self.t > start) & (self.t < start + length)
            f = f + during * (self.rng.normal(0, 0.4) * f + self.between(0.1, 1) * self.wandering())
        if self.chance(0.3):
            f = f + self.between(0.3, 10) * self.rng.choice([1, 1, -1]) * self.trend()
        if self.chance(0.16):
            f = f + self.between(1, 12) * self.events()
        sd = np.full(self.size, noise * (0.15 if self.chance(0.12) else 1))
        if self.chance(0.3):
            driver = self.slow() if self.chance(0.6) else standardised(f).clip(-3, 3)
            sd = sd * np.exp(self.rng.uniform(0.2, 0.9) * driver)
        return f, sd


def _positions(prior: Prior) -> Floats:
    """Sorted sample positions in 0..1: regular, uniformly random, or clustered."""
    rng, length = prior.rng, prior.length
    if prior.chance(0.65):
        return np.linspace(0, 1, length)
    if prior.chance(0.6):
        return np.sort(rng.random(length))
    density = np.exp(rng.uniform(0.5, 2.5) * prior.matern(prior.between(0.01, 0.3))).cumsum()
    return np.interp(np.sort(rng.random(length)), density / density[-1], prior.t)


def draw_task(rng: np.random.Generator) -> Task:
    """Hide a scatter of points, a gap or an end of a series, and ask for some of what is hidden."""
    size = rng.random()
    low, high = (8, 80) if size < 0.12 else (80, 600) if size < 0.87 else (600, 2400)
    prior = Prior(rng, int(log_uniform(rng, low, high)))
    x, index, kind = _positions(prior), np.arange(prior.length), rng.random()
    hidden = np.zeros(prior.length, bool)
    if kind < 0.24:
        share = (
            rng.uniform(0.3, REACH / (1 + REACH))
            if prior.chance(0.12)
            else prior.between(0.02, 0.25)
        )
        hidden = index >= min(int((1 - share) * prior.length), prior.length - 1)
        hidden = hidden[::-1] if prior.chance(0.15) else hidden
    elif kind < 0.44:
        width = max(1, int(prior.between(0.02, 0.3) * prior.length))
        start = rng.integers(1, prior.length - width)
        hidden = (index >= start) & (index < start + width)
    seen = rng.permutation(index[~hidden])
    if hidden.any() and prior.chance(0.7):
        keep = len(seen)
    elif prior.length > 600 or prior.chance(0.15):
        keep = int(len(seen) * rng.uniform(0.6, 0.95))
    else:
        keep = int(
            prior.between(2 if prior.chance(0.2) else min(8, len(seen) / 2), 0.8 * len(seen) + 1)
        )
    keep = max(2, keep)
    asked = rng.choice(index[hidden] if hidden.any() else seen[keep:], TARGETS)
    if prior.chance(0.15):
        # Measuring again where there is data already: the same x, with new noise.
        asked[: TARGETS // 3] = rng.choice(seen[:keep], TARGETS // 3)
    at = x[np.concatenate([seen[:keep], asked])]
    f, sd = prior.draw()
    if hidden.any() and prior.chance(0.2):
        f = f + prior.surprise(f, x[~hidden])
    return observed(rng, at[:, None], np.interp(at, prior.t, f), np.interp(at, prior.t, sd), keep)
