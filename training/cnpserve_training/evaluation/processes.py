"""Models of Gaussian-process draws, beside the oracle that knows each draw's kernel."""

import numpy as np
from matplotlib.figure import Figure

from cnpserve.analysis.plots import BLUE, INK, ORANGE
from cnpserve.core.arrays import Floats
from cnpserve.core.model import Model
from cnpserve.markdown import table
from cnpserve_training.evaluation.base import (
    SEED,
    Z90,
    Report,
    Served,
    Setup,
    covered,
    log_likelihood,
    with_error,
)
from cnpserve_training.tasks import gp

_CONTEXTS = (1, 2, 5, 10, 20, 50)
_BATCH = 16


def _predicted(served: Served, draws: gp.Draws, context: int) -> tuple[Floats, Floats]:
    pairs = zip(draws.x[..., None], draws.y, strict=True)
    mean, sd = zip(*(served(x[:context], y[:context], x[context:]) for x, y in pairs), strict=True)
    return np.array(mean), np.array(sd)


def _benchmark(served: Served, setup: Setup) -> Report:
    rng, ours, oracle = np.random.default_rng(SEED), [], []
    batches = max(2, (setup.tasks or 3000 * _BATCH) // _BATCH)
    for _ in range(batches):
        context, targets = gp.benchmark_sizes(rng)
        draws = gp.draw(rng, gp.benchmark, _BATCH, context + targets)
        y = draws.y[:, context:]
        ours.append(log_likelihood(*_predicted(served, draws, context), y).mean())
        oracle.append(log_likelihood(*draws.oracle(context), y).mean())
    rows = [[served.engine.manifest.name, with_error(ours, 3)], ["oracle", with_error(oracle, 3)]]
    header = [f"RBF benchmark, {batches:,} batches of {_BATCH}", "log-likelihood per target"]
    return Report([table(header, rows)], {"rbf_log_likelihood": float(np.mean(ours))})


def _by_context(served: Served, setup: Setup, kernel: gp.Kernel) -> Report:
    rng, figures = np.random.default_rng(SEED), []
    for context in _CONTEXTS:
        draws = gp.draw(rng, kernel, setup.tasks or 1000, context + 40)
        y, found = draws.y[:, context:], []
        for mean, sd in (_predicted(served, draws, context), draws.oracle(context)):
            found += [np.sqrt(np.mean((mean - y) ** 2)), sd.mean(), covered(mean, sd, y)]
        figures.append(found)
    measures = ["RMSE", "mean sd", "90% coverage"]
    header = ["context", *measures, *(f"oracle {name}" for name in measures)]
    rows = [[n, *(f"{v:.3f}" for v in row)] for n, row in zip(_CONTEXTS, figures, strict=True)]
    _draw(served, setup, kernel, np.array(figures))
    quality = {f"rmse_from_{n}": float(row[0]) for n, row in zip(_CONTEXTS, figures, strict=True)}
    return Report([table(header, rows)], quality)


def _draw(served: Served, setup: Setup, kernel: gp.Kernel, figures: Floats) -> None:
    figure = Figure((13, 3), layout="constrained")
    *panels, trend = figure.subplots(1, 4)
    draws = gp.draw(np.random.default_rng(SEED), kernel, 1, 450)
    for axes, context in zip(panels, (3, 10, 50), strict=True):
        x, order = draws.x[0], draws.x[0, context:].argsort()
        at = x[context:][order]
        axes.plot(at, draws.y[0, context:][order], ":", color=INK, linewidth=0.8, label="truth")
        for (mean, sd), colour, label in (
            (_predicted(served, draws, context), BLUE, served.engine.manifest.name),
            (draws.oracle(context), ORANGE, "oracle"),
        ):
            middle, half = mean[0, order], Z90 * sd[0, order]
            axes.fill_between(at, middle - half, middle + half, color=colour, alpha=0.15, lw=0)
            axes.plot(at, middle, color=colour, label=label)
        axes.plot(x[:context], draws.y[0, :context], ".", color=INK)
        axes.set_title(f"{context} points")
    panels[0].legend(fontsize="small")
    for first, colour in ((0, BLUE), (3, ORANGE)):
        trend.semilogx(_CONTEXTS, figures[:, first], color=colour)
        trend.semilogx(_CONTEXTS, figures[:, first + 1], "--", color=colour)
    trend.set(title="RMSE (solid) and mean sd (dashed)", xlabel="points", ylim=(0, None))
    setup.save(figure, "context")


def evaluate(model: Model, setup: Setup, recipe: str) -> Report:
    kernel = {"gp-fixed": gp.fixed, "gp-switching": gp.switching}.get(recipe)
    return _by_context(Served(model), setup, kernel) if kernel else _benchmark(Served(model), setup)
