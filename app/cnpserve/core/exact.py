"""Arithmetic on pairs of floats (high, low), whose sum carries about 100 bits.

Plain float64 would lose the squares of unit-sized data to one value of 1e9, and could not give
them back when that value is retracted.
"""

import numpy as np

from cnpserve.core.arrays import Floats, Ints


def sum_runs(high: Floats, low: Floats, starts: Ints) -> tuple[Floats, Floats]:
    """Add up each run of rows. high and low are [rows, channels].

    This is the error-free extraction of Rump, Ogita and Oishi (2008), then Knuth's two-sum.
    """
    # Rounded to the spacing of floats near `ceiling`, a run's values add without any error.
    ceiling = 4 * np.add.reduceat(np.abs(high), starts)
    ceiling = ceiling.repeat(np.diff(starts, append=len(high)), 0)
    coarse = (ceiling + high) - ceiling
    big, small = np.add.reduceat(coarse, starts), np.add.reduceat(high - coarse + low, starts)
    total = big + small
    taken = total - big
    return total, (big - (total - taken)) + (small - taken)


def _product(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """a b as a rounded product and its exact error (Dekker, 1971)."""

    def halves(values: Floats) -> tuple[Floats, Floats]:
        spread = values * (2.0**27 + 1)
        high = spread - (spread - values)
        return high, values - high

    (a_high, a_low), (b_high, b_low), product = halves(a), halves(b), a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def scatter(count: Floats, high: Floats, low: Floats) -> Floats:
    """Σy² - (Σy)² / count, from high and low [cells, (Σy, Σy²)]."""
    total, mean = high[:, 0], high[:, 0] / count
    back, back_low = _product(mean, count)
    remainder = total - back - back_low + low[:, 0]
    square, square_low = _product(mean, total)
    return high[:, 1] - square - square_low + low[:, 1] - mean * (low[:, 0] + remainder)
