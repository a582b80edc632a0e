"""The networks of `surface` learn from the very arithmetic that serves them."""

from functools import cache

import numpy as np
import pytest
import torch

from benchmarks import worth
from cnpserve.core.catalog import Catalog
from cnpserve.core.families.surface.backend import Backend
from cnpserve.core.families.surface.fitting import fit
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.solving import Solved
from cnpserve_training import weights
from cnpserve_training.recipes.surfaces import Surface
from cnpserve_training.tasks.surfaces import draw_task
from support import missed


def test_torch_and_the_service_give_the_same_answer():
    task = [part[None] for part in draw_task(np.random.default_rng(3), 30, 3)]
    model, recipe, served = Catalog().find("surface"), Surface(), Backend()
    recipe.network, served.thrifty = weights.read("surface")[0].to(recipe.backend.device), False

    def proposer(*inputs):
        return [output.astype(float) for output in model.graph("proposer")(*inputs)]

    def decoder(*inputs):
        return recipe.network.decoder(*(part.float() for part in inputs))

    answers = []
    for backend, graphs, arrays in (
        (served, (proposer, model.decoder), task),
        (recipe.backend, (recipe.proposed, decoder), map(recipe.on_device, task)),
    ):
        *data, aspect, same_units, x, _, _, _, limits = arrays
        fitted = fit(graphs[0], Observed(*data), aspect, same_units, backend)
        answers.append(Solved(fitted, Observed(*data), backend).answer(graphs[1], x, limits))
    np.testing.assert_allclose(
        np.dstack(answers[0]), torch.dstack(answers[1]).detach().cpu(), atol=1e-3
    )


def test_the_loss_reaches_every_weight_of_both_networks():
    recipe, rng = Surface(), np.random.default_rng(0)
    for _ in range(2):
        recipe.loss(rng).backward()
    for name, parameter in recipe.network.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


@cache
def on_few_points(name):
    """The CRPS over that with untrained weights, and the coverage, on fresh draws."""
    found = worth.compared(Catalog().find(name), 200, sizes=(6, 10, 16, 30))
    return np.exp(found["log_ratio"].mean()), found["coverage"].mean()


@pytest.mark.parametrize("name", ["surface", "field"])
def test_the_shipped_weights_beat_untrained_ones_and_cover(name):
    ratio, covered = on_few_points(name)
    assert ratio < 1 and 0.85 < covered < 0.95


@pytest.mark.parametrize(
    "name", [missed("surface", reason="They gain 2.3%"), missed("field", reason="They gain 0.7%")]
)
def test_the_shipped_weights_are_worth_three_per_cent(name):
    assert on_few_points(name)[0] < 0.97
