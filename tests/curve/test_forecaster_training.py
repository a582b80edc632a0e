"""The forecaster's numerics against the plain way, its prior, and its recipe."""

import numpy as np
import pytest
import torch
from cnpserve_training.tasks.streams.bank import RANDOM_NUMBERS, Bank

from cnpserve_training.loop import Trainer
from cnpserve_training.networks.forecaster import fourier
from cnpserve_training.networks.forecaster.history import STEPS, History
from cnpserve_training.networks.forecaster.linear import LinearForecaster
from cnpserve_training.recipes.forecaster import Forecasting
from cnpserve_training.tasks.streams.prior import draw_series
from cnpserve_training.weights import read


@pytest.mark.parametrize("exported", [False, True])
def test_both_fourier_transforms_are_the_plain_sum_and_can_be_undone(exported, monkeypatch):
    monkeypatch.setattr(fourier, "exporting", lambda: exported)
    values = torch.randn(2, 128, generator=torch.Generator().manual_seed(0))
    turns = np.outer(np.arange(128), (np.arange(fourier.BINS) + 0.5) / fourier.SIZE)
    plain = values.numpy() @ np.exp(-2j * np.pi * turns)
    real, imaginary = fourier.transform(values, 128)
    np.testing.assert_allclose(real.numpy() + 1j * imaginary.numpy(), plain, atol=1e-3)
    np.testing.assert_allclose(fourier.cosine_transform(values, 128), plain.real, atol=1e-3)
    np.testing.assert_allclose(fourier.inverse(real, imaginary, 128), values, atol=1e-4)
    even_part = fourier.inverse(real, None, 128)
    np.testing.assert_allclose(even_part[:, 1:], values[:, 1:] / 2, atol=1e-4)


def test_the_linear_forecast_of_an_autoregression_is_its_own_recursion():
    y = np.random.default_rng(0).normal(size=STEPS + 10)
    y[STEPS:] = 0
    for step in range(2, len(y)):
        y[step] += 1.5 * y[step - 1] - 0.8 * y[step - 2]
    linear = read("curve@2")[0].decoder.linear
    assert isinstance(linear, LinearForecaster)
    history = History.of(torch.tensor(y[None, :STEPS]).float(), torch.ones(1, STEPS))
    with torch.no_grad():
        found = linear(history, torch.zeros(1, 2))
    np.testing.assert_allclose(history.restore(found.mean[..., None])[0, :10, 0], y[STEPS:], atol=1)
    np.testing.assert_allclose(found.response[0, :4], [1, 1.5, 1.45, 0.975], atol=0.25)


@pytest.mark.filterwarnings("error")
def test_tasks_are_finite_and_end_at_a_reading():
    bank = Bank(150, torch.device("cpu"))
    bank.add(draw_series(0, 200))
    batch = bank.batch(torch.rand(300, RANDOM_NUMBERS, generator=torch.Generator().manual_seed(0)))
    assert all(part.isfinite().all() for part in batch) and batch.observed[:, -1].all()
    assert batch.ahead.min() == 1 and 500 < batch.ahead.max() <= 1024 and batch.known.mean() > 0.8


def test_the_recipe_lowers_its_loss(tmp_path):
    torch.manual_seed(0)
    recipe = Forecasting()
    recipe.batch, recipe.capacity, recipe.validation_batches, recipe.validations = 8, 64, 2, 1
    before = recipe.validate()
    run = Trainer(recipe, tmp_path / "checkpoint", seed=0).train(None, steps=8)
    assert run.validation_loss < before - 0.005
