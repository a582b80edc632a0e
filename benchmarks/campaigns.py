"""A lab's campaign: the best yield whose cost is at most the median, in a table of all settings.

It starts from 12 random runs, and then takes six batches of four, each chosen while the one before
is still pending.
"""

import importlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas
import typer

from cnpserve import Session
from cnpserve.core.arrays import Floats
from cnpserve.core.values import lattice
from cnpserve.markdown import table

FIRST, BATCHES, BATCH = 12, 6, 4
OUTCOMES = ["yield", "cost"]

Chooser = Callable[[pandas.DataFrame, list[int], list[int], np.random.Generator], list[int]]
"""From all settings, and the rows that are finished and pending, to the next batch's rows."""


def made_up(seed: int) -> pandas.DataFrame:
    """Three choices and two numbers. Yields pile up at both ends, and prices are skewed."""
    rng = np.random.default_rng([7, seed])
    sizes = [*rng.integers([2, 6, 2], [6, 14, 6]), *rng.integers(3, 5, 2)]
    codes = lattice([np.arange(size, dtype=float) for size in sizes]).astype(int)
    numbers = codes[:, 3:] / (np.array(sizes[3:]) - 1)

    def effect(*axes: int) -> Floats:
        found: Floats = rng.normal(size=[sizes[axis] for axis in axes])[tuple(codes[:, axes].T)]
        return found

    effects = [effect(axis) for axis in range(3)]
    score: Any = sum(rng.uniform(0.3, 1.6) * each for each in effects)
    score += sum(rng.uniform(0.1, 0.7) * effect(a, b) for a, b in [(0, 1), (1, 2), (0, 2), (1, 4)])
    score -= (rng.uniform(0, 3, 2) * (numbers - rng.uniform(-0.2, 1.2, 2)) ** 2).sum(1)
    score += rng.normal(0, 0.3, len(codes)) - np.median(score) - rng.uniform(0, 2)
    # What works well tends to cost more.
    prices = [
        np.exp(rng.normal() + rng.uniform(0.3, 1.2) * (effect(axis) + 0.4 * each))
        for axis, each in enumerate(effects)
    ]
    cost = prices[0] + prices[1] + prices[2] / (0.5 + numbers[:, 0])
    columns: dict[str, Any] = {
        name: [f"{name}{c}" for c in codes[:, i]] for i, name in enumerate("abc")
    }
    columns |= {"d": numbers[:, 0], "e": numbers[:, 1]}
    return pandas.DataFrame(columns | {"yield": 100 / (1 + np.exp(-score)), "cost": cost})


def at_random(
    runs: pandas.DataFrame, done: list[int], pending: list[int], rng: np.random.Generator
) -> list[int]:
    return list(rng.choice(runs.index.difference(done + pending), BATCH, replace=False))


def by_surface(
    runs: pandas.DataFrame, done: list[int], pending: list[int], rng: np.random.Generator
) -> list[int]:
    x = runs.drop(columns=OUTCOMES)
    inputs = [
        {"name": name} | ({} if column.dtype.kind in "if" else {"choices": sorted(set(column))})
        for name, column in x.items()
    ]
    sessions = {name: Session("surface", inputs=inputs) for name in OUTCOMES}
    for name, session in sessions.items():
        session.observe(x.loc[done], runs.loc[done, name])
    found = sessions["yield"].suggest(
        BATCH,
        goal="maximize",
        candidates=x.drop(index=done),
        pending=x.loc[pending],
        constraints=[{"session": sessions["cost"], "max": runs["cost"].median()}],
    )
    return list(found.to_frame().merge(x.reset_index())["index"])


def by_botorch(
    runs: pandas.DataFrame, done: list[int], pending: list[int], rng: np.random.Generator
) -> list[int]:
    """One-hot GPs, and constrained log expected improvement."""
    import torch
    from botorch import acquisition, fit, models, optim
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(int(rng.integers(2**31)))
    columns = pandas.get_dummies(runs.drop(columns=OUTCOMES)).astype(float)
    x = torch.tensor(((columns - columns.min()) / (columns.max() - columns.min())).to_numpy())
    y, limit = torch.tensor(runs.loc[done, OUTCOMES].to_numpy()), runs["cost"].median()
    model = models.SingleTaskGP(x[done], y)
    fit.fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    worth = acquisition.qLogExpectedImprovement(
        model,
        best_f=torch.where(y[:, 1] <= limit, y[:, 0], y[:, 0].min()).max(),
        objective=acquisition.LinearMCObjective(y.new_tensor([1.0, 0.0])),
        constraints=[lambda outcomes: outcomes[..., 1] - limit],
        X_pending=x[pending] if pending else None,
    )
    left = runs.index.difference(done + pending).to_numpy(copy=True)
    chosen = optim.optimize_acqf_discrete(worth, BATCH, x[left])[0]
    return list(left[torch.cdist(chosen, x[left]).argmin(1).numpy()])


def campaign(runs: pandas.DataFrame, choose: Chooser, seed: int) -> list[float]:
    """The best yield within the limit, the shares over it of all and of chosen runs, and CPU s."""
    rng, started = np.random.default_rng(seed), time.process_time()
    done, pending = list(rng.choice(len(runs), FIRST, replace=False)), list[int]()
    for _ in range(BATCHES):
        done, pending = done + pending, choose(runs, done, pending, rng)
    made = runs.loc[done + pending]
    over = (made["cost"] > runs["cost"].median()).to_numpy()
    best = made["yield"][~over].max()
    return [best, over.mean(), over[FIRST:].mean(), time.process_time() - started]


def main(
    file: Annotated[
        Path | None, typer.Argument(help="With `yield` and `cost`. Default: made-up tables.")
    ] = None,
    seeds: int = 30,
    botorch: Annotated[bool, typer.Option(help="Run that too. It must be installed.")] = False,
) -> None:
    tables = [pandas.read_csv(file) if file else made_up(seed) for seed in range(seeds)]
    rows = []
    choosers: dict[str, Chooser] = {"Random": at_random, "`surface`": by_surface}
    if botorch:
        # Importing it is no part of a campaign.
        importlib.import_module("botorch")
        choosers["BoTorch"] = by_botorch
    for name, choose in choosers.items():
        found = np.array([campaign(runs, choose, seed) for seed, runs in enumerate(tables)])
        best, over, chosen_over, seconds = found.mean(0)
        error = found[:, 0].std() / np.sqrt(seeds)
        rows.append(
            [
                name,
                f"{best:.1f} ± {error:.1f}",
                f"{over:.1%}",
                f"{chosen_over:.1%}",
                f"{seconds:.2f}",
            ]
        )
    header = ["Best yield within the limit", "Runs over it", "Chosen runs over it", "CPU s"]
    print(table(["", *header], rows))
    possible = [runs["yield"][runs["cost"] <= runs["cost"].median()].max() for runs in tables]
    print(f"\nThe best possible is {np.mean(possible):.1f}.")


if __name__ == "__main__":
    typer.run(main)
