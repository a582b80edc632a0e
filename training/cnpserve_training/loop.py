"""The one training loop: seeded, resumable, and bounded by a budget of time or steps."""

import math
import sys
import time
import warnings
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress

from cnpserve.errors import InvalidError
from cnpserve_training.recipes.base import Recipe, training_device
from cnpserve_training.steps import Stepper

WARM_UP = 0.02
DECAY = 0.7
_LEAST_CPU_SHARE = 0.6
"""A run that is timed by the clock, and gets less of a core than this, was cut short."""


@dataclass
class Run:
    """How far training has come."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    validation_loss: float = math.inf
    gpu: str | None = None


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever is spent first. With neither, it takes the recipe's minutes."""

    minutes: float | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if value is not None and not 0 < value < math.inf:
                raise InvalidError(f"{name} is {value}, and must be a number above zero.")


def warn_cut_short(cause: str) -> None:
    message = f"Training was cut short, so the model may be poor: {cause}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def save_checkpoint(state: dict[str, Any], path: Path) -> None:
    """A stop at any moment leaves the earlier checkpoint whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, partial := path.with_suffix(".partial"))
    partial.replace(path)


def load_checkpoint(path: Path) -> Any:
    print(f"resuming from {path}; delete it to start afresh", file=sys.stderr)
    return torch.load(path, map_location="cpu", weights_only=True)


class Trainer:
    def __init__(self, recipe: Recipe, checkpoint: Path, seed: int) -> None:
        """Take up the run saved at `checkpoint`, if there is one."""
        self.recipe, self.checkpoint = recipe, checkpoint
        self.network = recipe.network.to(training_device())
        self.stepper = Stepper(recipe)
        self.rng = np.random.default_rng(seed)
        self.run = Run()
        if checkpoint.exists():
            saved = load_checkpoint(checkpoint)
            self.network.load_state_dict(saved["network"])
            self.stepper.restore(saved)
            self.rng.bit_generator.state = saved["rng"]
            # Release 0.1.0 saved other fields besides.
            known = {field.name for field in fields(Run)} & saved["run"].keys()
            self.run = Run(**{name: saved["run"][name] for name in known})

    def spend(self, budget: Budget) -> Run:
        """Train, and warn if the clock allowed less than was asked for."""
        minutes = self.recipe.minutes if budget == Budget() else budget.minutes
        run = self.train(minutes, budget.steps)
        if budget.steps:
            if run.steps < budget.steps:
                warn_cut_short(f"time allowed {run.steps:,} of {budget.steps:,} steps.")
        elif not run.gpu and run.cpu_seconds < _LEAST_CPU_SHARE * run.seconds:
            warn_cut_short(
                f"it had {run.cpu_seconds / run.seconds:.0%} of a core, as on a busy machine, and "
                f"took {run.steps:,} steps. Give steps in place of minutes, which go by the clock."
            )
        return run

    def train(self, minutes: float | None, steps: int | None = None) -> Run:
        """Train until `minutes` or `steps` have been spent in all, whichever comes first."""

        def done() -> float:
            by_time = self.run.seconds / (60 * (minutes or math.inf))
            return max(by_time, self.run.steps / (steps or math.inf))

        if self.recipe.device.type == "cuda":
            self.run.gpu = torch.cuda.get_device_name()
        self.network.train()
        with Progress(console=Console(stderr=True)) as progress:
            bar = progress.add_task("training", total=1.0)
            while done() < 1:
                parts = self.recipe.validations
                stop = min(1, (math.floor(done() * parts + 1e-9) + 1) / parts)
                while done() < stop:
                    self._step(done())
                    progress.update(bar, completed=done())
                loss = self._validate()
                self._save()
                if not progress.console.is_terminal:
                    progress.console.print(f"step {self.run.steps}: validation loss {loss:.4f}")
                progress.update(bar, description=f"validation loss {loss:.4f}")
        self.network.cpu().eval()
        return self.run

    def _step(self, done: float) -> None:
        started, cpu_started = time.monotonic(), time.process_time()
        self.recipe.progress = done
        rate = min(1, done / WARM_UP + 0.01, (1 - done) / DECAY)
        self.stepper.step(self.rng, self.recipe.learning_rate * rate)
        self.run.steps += 1
        self.run.seconds += time.monotonic() - started
        self.run.cpu_seconds += time.process_time() - cpu_started

    def _validate(self) -> float:
        started, cpu_started = time.monotonic(), time.process_time()
        loss = self.run.validation_loss = self.recipe.validate()
        self.run.seconds += time.monotonic() - started
        self.run.cpu_seconds += time.process_time() - cpu_started
        return loss

    def _save(self) -> None:
        state = {
            "network": self.network.state_dict(),
            **self.stepper.state(),
            "rng": self.rng.bit_generator.state,
            "run": asdict(self.run),
        }
        save_checkpoint(state, self.checkpoint)
