"""Few-shot accuracy on the Omniglot classes that training never sees."""

import numpy as np
from matplotlib.figure import Figure

from cnpserve.core.arrays import Floats
from cnpserve.core.context import Context
from cnpserve.core.drawings import framed, ink_of, open_png
from cnpserve.core.engine import Engine
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.core.state import State
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import SEED, Report, Setup, with_error
from cnpserve_training.tasks import datasets


def _accuracy(
    model: Model, codes: Floats, ways: int, shots: int, rng: np.random.Generator
) -> float:
    """One episode, with one query for each class. codes is [classes, drawings, code]."""
    chosen = codes[rng.choice(len(codes), ways, replace=False)]
    order = rng.random(chosen.shape[:2]).argsort()[:, : shots + 1]
    drawn = np.take_along_axis(chosen, order[..., None], 1)
    sums = np.hstack([np.full((ways, 1), shots), drawn[:, 1:].sum(1)])
    return float(100 * np.mean(model.decoder(sums, drawn[:, 0])[0].argmax(1) == np.arange(ways)))


def _draw(model: Model, setup: Setup, drawings: Floats, ways: int) -> None:
    chosen = np.random.default_rng(SEED).permutation(drawings)[:ways]
    labels, engine = [str(label + 1) for label in range(ways)], Engine(model, Options())
    summary = engine.family.encode(Context(chosen[:, 0], np.zeros((ways, 0)), labels))
    answers = State(engine, summary, 0).prediction(chosen[:, 1])["label"]
    figure = Figure((0.62 * ways + 0.5, 1.9), layout="constrained")
    for (row, label), axes in np.ndenumerate(figure.subplots(2, ways, squeeze=False)):
        axes.imshow(chosen[label, row], cmap="gray_r")
        title = (labels, answers)[row][label]
        axes.set_title(title, color="black" if title == labels[label] else "red", fontsize="small")
        axes.set(xticks=[], yticks=[], ylabel=("taught", "answered")[row] * (not label))
    setup.save(figure, "episode")


def evaluate(model: Model, setup: Setup) -> Report:
    classes = datasets.omniglot(setup.data, test=True)
    drawings = np.array([[framed(ink_of(open_png(png, ""), "")) for png in c] for c in classes])
    codes = np.stack([model.encoder(of_class)[0] for of_class in drawings])
    most, rng = min(model.manifest.limits.labels or 0, len(codes)), np.random.default_rng(SEED)
    fixed = model.manifest.network["arguments"].get("ways")
    episodes = setup.tasks or 2000
    results = {
        (ways, shots): [_accuracy(model, codes, ways, shots, rng) for _ in range(episodes)]
        for ways in ([fixed] if fixed else [n for n in (5, 20, 100) if n <= most])
        for shots in (1, 5)
    }
    _draw(model, setup, drawings, min(most, 20))
    rows = [[*task, with_error(scores, 2)] for task, scores in results.items()]
    return Report(
        [table(["ways", "shots", f"accuracy over {episodes:,} episodes, %"], rows)],
        {f"accuracy_{w}_way_{s}_shot": float(np.mean(r)) / 100 for (w, s), r in results.items()},
    )
