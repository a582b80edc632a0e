"""The paper's fourth experiment: learn a new character from one example."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cnpserve.core.drawings import SIDE
from cnpserve_training.networks.classifiers import ClassifierNetwork
from cnpserve_training.recipes.base import Recipe
from cnpserve_training.tasks import datasets


class Characters(Recipe):
    minutes = 15.0
    learning_rate = 4e-3
    weight_decay = 0.05
    validation_batches = 4
    labels = 200

    def __init__(self, data: Path | None) -> None:
        """Validation uses each training class's last drawing, as no class is to be left out."""
        classes = datasets.omniglot(data, test=False)
        self.drawings = np.array(
            [[datasets.drawing_forms(png) for png in pngs] for pngs in classes]
        )
        self.network = ClassifierNetwork()

    def codes(self, rng: np.random.Generator, classes: int, shots: int) -> Tensor:
        """[classes, shots, code] for distinct classes; quarter turns and mirror images are new."""
        known, drawings = self.drawings.shape[:2]
        # Runs of neighbouring classes share an alphabet and a turn, which makes them hard to tell.
        starts = rng.choice(8 * known // 4, min(classes // 4, 2 * known), replace=False) * 4
        chosen = (starts[:, None] + np.arange(4)).ravel()
        turn, character = np.divmod(np.repeat(chosen, shots), known)
        drawing = rng.random((len(chosen), drawings - 1)).argsort()[:, :shots]
        if not self.network.training:
            drawing[:, 0] = drawings - 1
        form = (rng.random(len(turn)) < 0.3).astype(int)
        images = self.tensor(self.drawings[character, drawing.ravel(), form])[:, None]

        angle = turn * math.pi / 2 + rng.normal(0, 0.08, len(turn))
        cos, sin, mirror = np.cos(angle), np.sin(angle), np.where(turn < 4, 1, -1)
        affine = np.array([[cos * mirror, -sin * mirror, 0 * cos], [sin, cos, 0 * cos]])
        affine = affine.transpose(2, 0, 1) + rng.normal(0, [0.06, 0.06, 0.03], (len(turn), 2, 3))
        grid = functional.affine_grid(self.tensor(affine), list(images.shape), align_corners=False)
        images = functional.grid_sample(images, grid, align_corners=False)[:, 0]
        # Other pens: bolder or fainter strokes.
        gain = self.tensor(np.exp(rng.exponential(0.3, (len(turn), 1, 1))))
        codes: Tensor = self.network.encoder((images * gain).clamp(max=1))
        return codes.view(len(chosen), shots, -1)

    def loss(self, rng: np.random.Generator) -> Tensor:
        """Each drawing has to pick out its twin among all the others in the batch."""
        codes = self.codes(rng, 64, 2).flatten(0, 1)
        logits = self.network.decoder(functional.pad(codes, (1, 0), value=1.0), codes)
        index = torch.arange(len(codes), device=codes.device)
        return functional.cross_entropy(
            logits.masked_fill(index[:, None] == index, -1e4), index ^ 1
        )

    def card(self) -> dict[str, Any]:
        return {
            "family": "classifier",
            "description": "Learns to tell drawn characters apart from one example of each.",
            "training_data": "Omniglot: Brenden Lake, Ruslan Salakhutdinov and Joshua Tenenbaum.",
            "licence": "Trained on Omniglot: MIT licence, copyright 2015 Brenden Lake.",
            "inputs": {"kind": "drawings", "size": SIDE},
            "outputs": {"kind": "labels", "size": 1},
            "limits": {"labels": self.labels},
        }
