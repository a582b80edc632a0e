"""Each shortcut in the arithmetic of `surface`, against the plain way."""

import numpy as np
import pytest

from cnpserve.core.catalog import Catalog
from cnpserve.core.families.surface import measurements, reusing, solving
from cnpserve.core.families.surface.backend import NUMPY
from cnpserve.core.families.surface.kernel import NOISE, SHARED, Kernel, unit_basis
from cnpserve.core.families.surface.scaling import Observed, OutputWarp
from cnpserve.core.families.surface.skewing import NO_LIMIT
from cnpserve.core.families.surface.solving import Solved

LIMITS = np.array([[-NO_LIMIT, NO_LIMIT]])


def covariance(settings, x, share):
    kernel = Kernel(settings, NUMPY)
    at = kernel.embedded(x, unit_basis(x, NUMPY))
    return kernel.covariance(at, at, kernel.terms(at, at)) + np.diag(
        np.exp(settings[NOISE]) * share
    )


def fitted(count, axes):
    rng = np.random.default_rng(0)
    x = rng.random((count, axes))
    y, none = np.sin(4 * x).sum(1) + rng.normal(0, 0.1, count), np.zeros(count)
    data = Observed(x, y, none, none + 1, none, none)
    units, fit = measurements.fitted(Catalog().find("surface"), data, np.arange(40), False)
    return fit, units(data)


@pytest.mark.parametrize("axes", [1, 2, 4])
def test_the_kernels_derivatives_match_finite_differences(axes):
    rng = np.random.default_rng(axes)
    settings, x = rng.normal(0, 0.5, SHARED + 3 * axes), rng.normal(size=(9, axes))
    share, weights = rng.random((2, 9))
    kernel, precision = Kernel(settings, NUMPY), np.linalg.inv(covariance(settings, x, share))
    at = kernel.embedded(x, unit_basis(x, NUMPY))
    products, traces = kernel.derivatives(at, kernel.terms(at, at), share, weights, precision)
    for index, step in enumerate(1e-4 * np.eye(len(settings))):
        slope = (
            covariance(settings + step, x, share) - covariance(settings - step, x, share)
        ) / 2e-4
        np.testing.assert_allclose(products[:, index], slope @ weights, atol=1e-5)
        assert traces[index] == pytest.approx((precision * slope).sum(), abs=1e-5)


def test_the_warp_of_y_can_be_undone_anywhere_and_evens_out_its_ends():
    y = np.exp(np.random.default_rng(0).normal(size=(1, 51)))
    warp, anywhere = OutputWarp.of(y, np.array([[0, 0.5, 1]]), NUMPY), np.linspace(-50, 90, 99)
    np.testing.assert_allclose(warp.backward(warp.forward(anywhere)), [[anywhere] * 3], atol=1e-6)
    low, middle, high = warp.forward(np.quantile(y, [0, 0.5, 1]))[0].T
    skew = (high - middle) / (middle - low)
    assert skew[0] > 5 and skew[2] == pytest.approx(1, abs=0.2)


def test_the_errors_left_out_are_those_of_solving_without_each_cell():
    fit, data = fitted(40, 3)
    errors = Solved(fit, data, NUMPY).cells[0, :, :, 0]
    for cell in (0, 17):
        others = Observed(*(np.delete(column, cell, 1) for column in data))
        found = Solved(fit, others, NUMPY).decoder_inputs(data.x[:, cell : cell + 1], LIMITS)
        mean = found.level[0, 0] + found.targets[0, :, 0, 0]
        np.testing.assert_allclose(errors[:, cell], data.y[0, cell] - mean, atol=1e-7)


@pytest.mark.parametrize("count", [330, 640])
def test_a_grown_solve_answers_as_a_fresh_one(count, monkeypatch):
    (fit, data), decoder = fitted(count, 3), Catalog().find("surface").decoder
    at = np.random.default_rng(1).normal(size=(1, 20, 3))
    fresh = Solved(fit, data, NUMPY).answer(decoder, at, LIMITS)
    reusing.solved(fit, Observed(*(np.delete(column, [5, 200, -9], 1) for column in data)))
    monkeypatch.delattr(solving, "factored")
    reusing.solved(fit, Observed(*(np.delete(column, 200, 1) for column in data)))
    grown = reusing.solved(fit, data).answer(decoder, at, LIMITS)
    np.testing.assert_allclose(np.dstack(grown), np.dstack(fresh), atol=1e-5)


def test_a_matrix_that_rounding_left_indefinite_is_still_factorised():
    factor = NUMPY.cholesky(np.ones((1, 3, 3)) - 1e-12 * np.eye(3))
    np.testing.assert_allclose(factor @ factor.mT, 1, atol=1e-8)
