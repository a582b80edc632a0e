"""The training loop, and every recipe."""

import time

import numpy as np
import pytest
import torch

from cnpserve import InvalidError
from cnpserve_training.loop import Budget, Trainer
from cnpserve_training.muon import orthogonalised
from cnpserve_training.recipes import RECIPES
from cnpserve_training.runs import train_recipe


def small(name, data=None):
    torch.manual_seed(0)
    recipe = RECIPES[name](data)
    recipe.validations, recipe.validation_batches, recipe.validation_tasks = 2, 1, 5
    return recipe


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_takes_steps_that_reach_its_weights(name, data, tmp_path, monkeypatch):
    # Two steps may otherwise both be among those that skip the linear forecast.
    monkeypatch.setattr("cnpserve_training.recipes.forecaster.LINEAR_SHARE", 1)
    recipe = small(name, data)
    trained = [parameter for parameter in recipe.network.parameters() if parameter.requires_grad]
    before = [parameter.clone() for parameter in trained]
    run = Trainer(recipe, tmp_path / "run", 0).train(None, 2)
    assert run.steps == 2 and np.isfinite(run.validation_loss)
    assert all(p.grad is not None for p in trained)
    assert not any(map(torch.equal, before, trained))


def test_training_lowers_the_loss_within_its_time_budget(tmp_path):
    recipe = small("gp-fixed")
    recipe.validation_batches = 20
    before = recipe.validate()
    assert Trainer(recipe, tmp_path / "a", 0).train(None, 120).validation_loss < before - 0.1
    assert Trainer(recipe, tmp_path / "b", 0).train(1e-9, 10**9).steps == 1


def test_a_run_by_the_clock_warns_if_it_got_little_of_the_processor(tmp_path):
    recipe = small("gp-fixed")
    loss = recipe.loss
    recipe.loss = lambda rng: time.sleep(0.3) or loss(rng)
    with pytest.warns(RuntimeWarning, match="cut short.* of a core"):
        Trainer(recipe, tmp_path / "run", 0).spend(Budget(minutes=0.001))


@pytest.mark.parametrize("name", ["gp-fixed", "faces-paper"])
def test_an_interrupted_run_resumes_to_the_same_weights(name, data, tmp_path):
    whole, broken, resumed = (small(name, data) for _ in range(3))
    Trainer(whole, tmp_path / "whole", 7).train(None, 10)
    trainer, loss = Trainer(broken, tmp_path / "broken", 7), broken.loss

    def interrupted(rng):
        if trainer.run.steps == 8:
            raise KeyboardInterrupt
        return loss(rng)

    broken.loss = interrupted
    with pytest.raises(KeyboardInterrupt):
        trainer.train(None, 10)
    again = Trainer(resumed, tmp_path / "broken", 7)
    assert again.run.steps == 5
    again.train(None, 10)
    assert all(map(torch.equal, whole.network.parameters(), resumed.network.parameters()))


@pytest.mark.parametrize("name", ["digits", "faces", "faces-celeba", "characters"])
def test_missing_data_says_where_to_get_it(name, tmp_path):
    with pytest.raises(InvalidError, match=r"Get it from http.*--data"):
        train_recipe(name, tmp_path / "model", data=tmp_path)


def test_muon_keeps_a_gradients_directions_and_evens_their_sizes():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(2, 16, 16))
    sizes = left.mT @ orthogonalised(left * torch.logspace(0, -2, 16) @ right) @ right.mT
    diagonal = sizes.diagonal(dim1=1, dim2=2)
    assert diagonal.min() > 0.6 and diagonal.max() < 1.25
    assert torch.allclose(sizes, diagonal.diag_embed(), atol=1e-3)


def test_the_papers_classifier_starts_by_picking_the_nearest_label(data):
    decoder = small("characters-paper-20", data).network.decoder
    codes = torch.nn.functional.normalize(torch.randn(20, 32))
    sums = torch.nn.functional.pad(codes, (1, 0), value=1.0)
    assert decoder(sums, codes + 0.02 * torch.randn(20, 32)).argmax(1).tolist() == list(range(20))
