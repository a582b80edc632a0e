"""One step of gradient descent, taken plainly or replayed from a CUDA graph."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from cnpserve_training.muon import Muon
from cnpserve_training.recipes.base import DeviceRecipe, Recipe

_LARGEST_GRADIENT = 1.0
_STEPS_BEFORE_RECORDING = 3
"""These create the optimiser's state and compile what is to be compiled, which a graph cannot."""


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
        if self._backward(self.recipe.loss(rng)).isfinite():
            self._update(rate)

    def _backward(self, loss: Tensor) -> Tensor:
        """Leave the clipped gradient in the network, and return the length that it had."""
        self.recipe.network.zero_grad()
        torch.autograd.backward(loss)
        return torch.nn.utils.clip_grad_norm_(self.recipe.network.parameters(), _LARGEST_GRADIENT)

    def _update(self, rate: Tensor | float) -> None:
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


class RecordedStepper(Stepper):
    """A small network's step is mostly the cost of launching its kernels, which a graph saves."""

    recipe: DeviceRecipe

    def __init__(self, recipe: DeviceRecipe) -> None:
        super().__init__(recipe)
        self.rate = torch.zeros((), device="cuda")
        self.stream, self.graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()  # type: ignore[no-untyped-call]
        self.taken = 0

    def _whole_step(self) -> None:
        self.adam.param_groups[0]["capturable"] = True
        self._backward(self.recipe.drawn_loss())
        self._update(self.rate)

    def step(self, rng: np.random.Generator, rate: float) -> None:
        self.recipe.seed(rng)
        self.rate.fill_(rate)
        if self.taken < _STEPS_BEFORE_RECORDING:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                self._whole_step()
            torch.cuda.synchronize()
        else:
            if self.taken == _STEPS_BEFORE_RECORDING:
                with torch.cuda.graph(self.graph, stream=self.stream):
                    self._whole_step()
            self.graph.replay()
        self.taken += 1


def stepper_for(recipe: Recipe) -> Stepper:
    if isinstance(recipe, DeviceRecipe) and recipe.device.type == "cuda":
        return RecordedStepper(recipe)
    return Stepper(recipe)
