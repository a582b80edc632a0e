"""What the training loop needs to know about a model."""

import warnings
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from cnpserve_training.networks.base import Network, half_precision

VALIDATION_SEED = 2**31


class Recipe(ABC):
    """A network, a stream of training batches and a loss."""

    network: Network
    minutes: float
    learning_rate = 2e-3
    weight_decay = 0.01
    validation_batches = 20
    progress = 0.0
    """The share of the run that is done, for a recipe whose tasks change on the way."""
    validations = 20
    """How many times a run is validated and saved."""

    @abstractmethod
    def loss(self, rng: np.random.Generator) -> Tensor:
        """The loss on one batch: of training data, or of held-out data in eval mode."""

    @abstractmethod
    def card(self) -> dict[str, Any]:
        """The manifest's fields that describe the model to its users."""

    def compile(self) -> None:
        """Speed training up with `torch.compile`, in the recipes where that pays."""
        warnings.warn("--compile does nothing for this recipe.", RuntimeWarning, stacklevel=2)

    def finish(self) -> None:  # noqa: B027
        """Make the trained network ready for export."""

    def validate(self) -> float:
        rng = np.random.default_rng(VALIDATION_SEED)
        self.network.eval()
        with torch.no_grad():
            losses = [self.loss(rng).item() for _ in range(self.validation_batches)]
        self.network.train()
        return float(np.mean(losses))

    def muon_matrices(self) -> list[nn.Parameter]:
        """Weight matrices to be trained by Muon. AdamW trains the rest."""
        return []

    @property
    def device(self) -> torch.device:
        return next(self.network.parameters()).device

    def half_precision(self) -> torch.autocast:
        return half_precision(self.device, self.network.training)

    def tensor(self, values: ArrayLike) -> Tensor:
        return torch.as_tensor(np.asarray(values), dtype=self.network.dtype, device=self.device)


class DeviceRecipe(Recipe):
    """A recipe that keeps its data on the training device and draws its batches there."""

    @abstractmethod
    def drawn_loss(self) -> Tensor:
        """`loss`, on a batch drawn by torch's own generator."""

    def loss(self, rng: np.random.Generator) -> Tensor:
        # The batch must follow from `rng`, whose state is what a checkpoint keeps.
        torch.manual_seed(int(rng.integers(2**63)))
        return self.drawn_loss()


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
