"""The networks of `surface` learn from the very arithmetic that serves them."""

import numpy as np
import pytest
import torch

from cnpserve.core.catalog import Catalog
from cnpserve.core.engine import Engine
from cnpserve.core.families.surface.backend import Backend
from cnpserve.core.families.surface.fitting import fit
from cnpserve.core.families.surface.scaling import Observed
from cnpserve.core.families.surface.solving import Solved
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve_training import export, weights
from cnpserve_training.recipes.surfaces import Surface, _crps
from cnpserve_training.tasks.surfaces import draw_task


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
        *data, aspect, same_units, x, _, _, _ = arrays
        fitted = fit(graphs[0], Observed(*data), aspect, same_units, backend)
        answers.append(Solved(fitted, Observed(*data), backend).answer(graphs[1], x))
    np.testing.assert_allclose(answers[0], torch.stack(answers[1]).detach().cpu(), atol=1e-3)


def test_the_loss_reaches_every_weight_of_both_networks():
    recipe, rng = Surface(), np.random.default_rng(0)
    for _ in range(2):
        recipe.loss(rng).backward()
    for name, parameter in recipe.network.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def log_crps_and_coverage(model, task):
    inputs = task.x.shape[1] if model.manifest.name == "surface" else None
    engine = Engine(model, Options(inputs=inputs))
    summary = engine.family.encode(engine.context(task.x, task.y))
    found = State(engine, summary).prediction(task.target_x)
    error, sd = task.target_y - found["mean"], np.sqrt(found["variance"])
    crps = _crps(torch.tensor(error), torch.tensor(sd))
    return float(crps.mean().log()), np.mean(np.abs(error) < 1.645 * sd)


@pytest.mark.parametrize("name", ["surface", "field"])
def test_from_few_points_the_shipped_weights_beat_untrained_ones_and_cover(name):
    """With many points the Gaussian process needs no help, and no fair bound tells them apart.

    Nor does one on a few functions, so these are many fresh draws from the training prior.
    """
    torch.manual_seed(0)
    rng, shipped = np.random.default_rng(12345), Catalog().find(name)
    untrained = export.eager_model(Surface().network.eval(), shipped.manifest)
    scores = []
    for _ in range(250):
        axes = 2 if name == "field" else int(rng.integers(1, 7))
        task = draw_task(rng, int(rng.choice([6, 10, 16, 30])), axes)
        scores.append([log_crps_and_coverage(model, task) for model in (shipped, untrained)])
    (log_crps, covered), (untrained_log_crps, _) = np.mean(scores, 0)
    assert np.exp(log_crps - untrained_log_crps) < 0.99
    assert 0.85 < covered < 0.95
