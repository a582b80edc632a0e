"""Each trick against the plain way."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import stats

from cnpserve.core import exact
from cnpserve.core.distributions import ByQuantiles, Exponentiated, Limited, Normal
from cnpserve.core.families.cells import Cells
from cnpserve.core.families.frozen.kriging.features.seasons import Fit, cholesky_and_inverse_root
from cnpserve.core.families.frozen.kriging.features.series import SeriesFeatures
from cnpserve.core.families.frozen.kriging.features.texture import block_evidence


def test_the_bordered_cholesky_factor_holds_the_determinant_and_the_inverse():
    rng = np.random.default_rng(0)
    columns, ridge = rng.normal(size=(9, 6)), rng.uniform(1e-4, 10, 9)
    pivots, root = cholesky_and_inverse_root(columns @ columns.T, ridge)
    matrix = columns @ columns.T + np.diag(ridge)
    np.testing.assert_allclose(pivots, np.linalg.cholesky(matrix).diagonal())
    np.testing.assert_allclose(root @ root.T, np.linalg.inv(matrix), atol=1e-10)


def test_a_fit_is_the_ridge_regression_with_its_own_gains():
    rng = np.random.default_rng(0)
    u = np.sort(rng.random(50))
    fit = Fit.of_trend(u, z := np.sin(9 * u) + rng.normal(0, 0.2, 50))
    prior = fit.prior * fit.gains[fit.groups]
    covariance = np.eye(50) + fit.columns.T @ np.diag(prior) @ fit.columns
    np.testing.assert_allclose(fit.weights, prior * (fit.columns @ np.linalg.solve(covariance, z)))
    density = stats.multivariate_normal(cov=fit.noise * covariance).logpdf(z)
    assert fit.evidence == pytest.approx(density + 25 * np.log(2 * np.pi * np.e), abs=1e-3)


def test_a_blocks_evidence_is_its_normal_density_at_the_best_amplitude():
    rng = np.random.default_rng(0)
    x, z, nuggets = rng.random(12), rng.normal(size=12), rng.uniform(0.01, 0.3, 12)
    kernel = np.exp(-np.abs(x[:, None] - x))
    (evidence,), (log_variance,) = block_evidence(kernel[None], nuggets[None], z[None])
    covariance = np.exp(log_variance) * (kernel + 0.5 + np.diag(nuggets))
    density = stats.multivariate_normal(cov=covariance).logpdf(z)
    assert evidence == pytest.approx(density + 6 * np.log(2 * np.pi * np.e), abs=1e-3)


def test_paired_sums_and_scatter_match_exact_fractions_where_plain_floats_fail():
    y = 1e9 + np.random.default_rng(0).normal(size=300)
    whole = [[Fraction(value), Fraction(value) ** 2] for value in y]
    high = np.array(whole, float)
    low = np.array([[float(part - Fraction(float(part))) for part in row] for row in whole])
    total_high, total_low = exact.sum_runs(high, low, np.array([0, 100]))
    found = exact.scatter(np.array([100.0, 200]), total_high, total_low)
    for run, rows in enumerate([whole[:100], whole[100:]]):
        first, second = map(sum, zip(*rows, strict=True))
        paired = Fraction(total_high[run, 1]) + Fraction(total_low[run, 1])
        assert abs(paired / second - 1) < 1e-28
        assert found[run] == pytest.approx(float(second - first**2 / len(rows)), rel=1e-9)
    assert abs((y[:100] ** 2).sum() - y[:100].sum() ** 2 / 100 - found[0]) > 10


def test_each_of_a_series_features_has_a_name_of_its_own():
    x = np.arange(40.0)
    assert len(SeriesFeatures(Cells(x[:, None], x**0, np.sin(x), 0 * x)).statistics) == 71


NORMAL = Normal(np.array([[0.3], [-1]]), np.array([[0.5], [0.8]]))
PILED = ByQuantiles(
    np.array([-2.0, -0.5, 0.5, 2]), np.array([[0, -3], [0, -1], [1, 0.5], [6, 1]])[..., None]
)


@pytest.mark.parametrize(
    "distribution",
    [
        NORMAL,
        PILED,
        Exponentiated(NORMAL),
        Exponentiated(NORMAL, offset=0.5),
        Exponentiated(Limited(PILED, -1, 1), offset=0.5),
        Limited(NORMAL, 0, 1),
    ],
)
def test_all_that_a_distribution_says_is_true_of_its_draws(distribution):
    even = stats.norm.ppf((np.arange(200_000) + 0.5) / 200_000)
    draws = distribution.value_at(even[:, None, None])
    mean, variance = distribution.moments()
    np.testing.assert_allclose(mean, draws.mean(0), atol=3e-3)
    np.testing.assert_allclose(variance, draws.var(0), rtol=0.01, atol=1e-3)
    levels = [0.05, 0.5, 0.95]
    np.testing.assert_allclose(
        distribution.quantiles(levels), np.quantile(draws, levels, axis=0), atol=1e-3
    )
    np.testing.assert_allclose(distribution.interval(0.9), distribution.quantiles([0.05, 0.95]))
    for value in (-0.7, 0, 0.4, 1, 3):
        np.testing.assert_allclose(distribution.above(value), (draws > value).mean(0), atol=1e-4)
        middle = ((draws < value).mean(0) + (draws <= value).mean(0)) / 2
        z = distribution.z(np.full((2, 1), float(value)))
        np.testing.assert_allclose(stats.norm.cdf(z), middle, atol=1e-4)
