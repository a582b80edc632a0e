"""Train models that a cnpserve service runs. It needs the extra `train`.

What `__all__` names is public, and the submodules are not. Importing this does not load torch.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from cnpserve.extras import require_extra

if TYPE_CHECKING:
    from torch import nn

__all__ = ["export_model", "train"]


def train(
    simulator: Callable[[np.random.Generator], tuple[Any, Any]],
    output: str | os.PathLike[str],
    *,
    encoder: "nn.Module | None" = None,
    decoder: "nn.Module | None" = None,
    minutes: float | None = None,
    steps: int | None = None,
    seed: int = 0,
    start: str | os.PathLike[str] | None = None,
) -> Path:
    """Train on a simulator's functions, print a report, and return the new version's folder.

    `simulator(rng)` gives one function's x and y, each [points] or [points, columns], in your own
    units. The last part of `output` is the model's name. Training ends after `minutes` or `steps`,
    by default two minutes; the same call resumes it after a stop. `start` is an earlier model's
    folder to go on from.

    Give both modules or neither. They see standardised float32, and are trained in place.

        encoder(x, y)         [batch, points, inputs] and [batch, points, outputs]
                              to codes [batch, points, width]
        decoder(r, count, x)  the mean code [batch, 1, width], [batch, 1, 1] and
                              [batch, targets, inputs] to mean and sd [batch, targets, outputs]
    """
    require_extra("train", "Training")
    from cnpserve_training.loop import Budget
    from cnpserve_training.simulated import train_simulated

    budget, earlier = Budget(minutes, steps), None if start is None else os.fspath(start)
    folder, report = train_simulated(
        simulator, Path(output), encoder, decoder, budget, seed, earlier
    )
    print(report)
    return folder


def export_model(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    encoder: "nn.Module | None" = None,
    decoder: "nn.Module | None" = None,
) -> Path:
    """Write ONNX and TorchScript again from a model's folder, and return the version's folder.

    A model that was trained with your modules needs new instances of them.
    """
    require_extra("train", "Exporting")
    from cnpserve_training.runs import export_weights

    return export_weights(os.fspath(model), Path(output), encoder, decoder)
