"""The forecaster's numerics against the plain way, its prior, and its recipe."""

import numpy as np
import pandas
import pytest
import torch

from cnpserve_training.loop import Trainer
from cnpserve_training.networks.forecaster import fourier
from cnpserve_training.networks.forecaster.calendar import Calendar
from cnpserve_training.networks.forecaster.history import STEPS, History
from cnpserve_training.networks.forecaster.linear import LinearForecaster
from cnpserve_training.networks.forecaster.screen import _running_median
from cnpserve_training.recipes.forecaster import Forecasting
from cnpserve_training.tasks.streams.cutting import cut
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


@pytest.fixture(scope="module")
def autoregression():
    """A series whose last ten steps have no noise, its history, and the linear forecast."""
    y = np.random.default_rng(0).normal(size=STEPS + 10)
    y[STEPS:] = 0
    for step in range(2, len(y)):
        y[step] += 1.5 * y[step - 1] - 0.8 * y[step - 2]
    linear = read("curve")[0].decoder.linear
    assert isinstance(linear, LinearForecaster)
    history = History.of(torch.tensor(y[None, :STEPS]).float(), torch.ones(1, STEPS))
    with torch.no_grad():
        return y, history, linear(history, torch.zeros(1, 2))


def test_the_linear_forecast_of_an_autoregression_is_its_own_recursion(autoregression):
    y, history, found = autoregression
    np.testing.assert_allclose(history.restore(found.mean[..., None])[0, :10, 0], y[STEPS:], atol=1)


@pytest.mark.xfail(strict=True, raises=AssertionError, reason="It is 1, 1.34, 1.195, 0.76")
def test_the_linear_forecast_finds_how_an_autoregression_carries_a_shock(autoregression):
    *_, found = autoregression
    np.testing.assert_allclose(found.response[0, :4], [1, 1.5, 1.45, 0.975], atol=0.25)


@pytest.mark.filterwarnings("error")
def test_tasks_are_finite_and_end_at_a_reading():
    rng = np.random.default_rng(0)
    tasks = [cut(rng, draw_series(rng)) for _ in range(300)]
    for task in tasks:
        assert np.isfinite([*task.readings.y, *task.y, *task.effect]).all()
        assert task.readings.steps[-1] == 0 and task.readings.steps[0] > -STEPS
    ahead, known = np.array([task.ahead for task in tasks]), [task.known for task in tasks]
    assert ahead.min() == 1 and 500 < ahead.max() <= 1024 and np.mean(known) > 0.8
    assert 0.03 < np.mean([task.wrong.any() for task in tasks]) < 0.2


def test_the_graphs_calendar_finds_the_same_day_of_earlier_months_and_years():
    latest = pandas.Timestamp("2024-03-09 23:00")
    day = (latest - pandas.Timestamp(0)).days
    found = Calendar(torch.tensor([[day, 23 / 24, 1 / 24]])).same_dates(torch.tensor([[1.0]]))
    target = pandas.Timestamp("2024-03-10")
    earlier = [target - pandas.DateOffset(months=months) for months in (1, 2, 3, 4, 12, 24)]
    assert found[0, 0].tolist() == [24 * (target - each).days for each in earlier]


def test_the_screens_sorting_network_gives_the_median():
    values = torch.randn(1, STEPS, generator=torch.Generator().manual_seed(0))
    plain = values.unfold(1, 7, 1).median(2).values
    assert torch.equal(_running_median(values, torch.tensor([[STEPS]]))[:, 3:-3], plain)


def test_the_recipe_lowers_its_loss(tmp_path):
    torch.manual_seed(0)
    recipe = Forecasting()
    recipe.batch, recipe.validation_batches, recipe.validations = 8, 2, 1
    before = recipe.validate()
    run = Trainer(recipe, tmp_path / "checkpoint", seed=0).train(None, steps=8)
    assert run.validation_loss < before - 0.005
