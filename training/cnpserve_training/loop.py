"""The one training loop: seeded, resumable, and bounded by a budget of time or steps."""

import math
import time
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress

from cnpserve_training.recipes.base import Recipe, training_device
from cnpserve_training.steps import Stepper

WARM_UP = 0.02
DECAY = 0.7


@dataclass
class Run:
    """How far training has come."""

    steps: int = 0
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    validation_loss: float = math.inf
    gpu: str | None = None


class Trainer:
    def __init__(self, recipe: Recipe, checkpoint: Path, seed: int) -> None:
        """Take up the run saved at `checkpoint`, if there is one."""
        self.recipe, self.checkpoint = recipe, checkpoint
        self.network = recipe.network.to(training_device())
        self.stepper = Stepper(recipe)
        self.rng = np.random.default_rng(seed)
        self.run = Run()
        if checkpoint.exists():
            saved = torch.load(checkpoint, map_location="cpu")
            self.network.load_state_dict(saved["network"])
            self.stepper.restore(saved)
            self.rng.bit_generator.state = saved["rng"]
            # Release 0.1.0 saved other fields besides.
            known = {field.name for field in fields(Run)} & saved["run"].keys()
            self.run = Run(**{name: saved["run"][name] for name in known})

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
        started = time.monotonic()
        loss = self.run.validation_loss = self.recipe.validate()
        self.run.seconds += time.monotonic() - started
        return loss

    def _save(self) -> None:
        self.checkpoint.parent.mkdir(parents=True, exist_ok=True)
        partial = self.checkpoint.with_suffix(".partial")
        state = {
            "network": self.network.state_dict(),
            **self.stepper.state(),
            "rng": self.rng.bit_generator.state,
            "run": asdict(self.run),
        }
        torch.save(state, partial)
        partial.replace(self.checkpoint)
