"""One step of gradient descent, and the state that the optimisers keep between steps."""

from typing import Any

import numpy as np
import torch

from cnpserve_training.muon import Muon
from cnpserve_training.recipes.base import Recipe

_LARGEST_GRADIENT = 1.0


class Stepper:
    """AdamW, and Muon for the matrices that the recipe names."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, matrices = recipe, recipe.muon_matrices()
        self.muon = Muon(matrices, recipe.weight_decay)
        others = [p for p in recipe.network.parameters() if all(p is not m for m in matrices)]
        self.adam = torch.optim.AdamW(
            others, betas=(0.9, 0.98), weight_decay=recipe.weight_decay, fused=True
        )

    def step(self, rng: np.random.Generator, rate: float) -> None:
        network = self.recipe.network
        network.zero_grad()
        torch.autograd.backward(self.recipe.loss(rng))
        if torch.nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT).isfinite():
            self.adam.param_groups[0]["lr"] = rate
            self.adam.step()
            with self.recipe.half_precision():
                self.muon.step(rate)

    def state(self) -> dict[str, Any]:
        return {"optimizer": self.adam.state_dict(), "muon": self.muon.momenta}

    def restore(self, saved: dict[str, Any]) -> None:
        self.adam.load_state_dict(saved["optimizer"])
        for momentum, before in zip(self.muon.momenta, saved.get("muon", []), strict=True):
            momentum.copy_(before)
