"""Fine-tune `curve` on a user's streams, and keep the result only if it forecasts them better."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from rich.console import Console
from rich.progress import track

from cnpserve.core.manifest import Manifest
from cnpserve.core.model import Model
from cnpserve.core.options import Options
from cnpserve.errors import InvalidError
from cnpserve.parsing.points import FilePoints
from cnpserve_training import weights
from cnpserve_training.export import eager_model, export
from cnpserve_training.loop import Budget, Trainer
from cnpserve_training.networks.curve import ScreenedCurveNetwork
from cnpserve_training.runs import checkpoint_for, next_manifest, own_name
from cnpserve_training.tasks.streams.prior import Series
from cnpserve_training.tuning.judging import Verdict, losses_of
from cnpserve_training.tuning.recipe import Tuning
from cnpserve_training.tuning.streams import FEWEST, Stream

_SHARES = (1.0, 0.6, 0.3)
"""Of the way from the stock weights to the tuned ones. Part of the way often keeps most of the
gain, and little of what was learned by rote (Wortsman et al., 2022)."""
_MOST_SERIES = 2000


class Tuned(NamedTuple):
    folder: Path | None
    """None if it did not win, and was not forced."""
    report: str


def _stock(start: str) -> tuple[ScreenedCurveNetwork, Manifest]:
    network, manifest = weights.read(start)
    if not isinstance(network, ScreenedCurveNetwork):
        raise InvalidError(
            f"{start} cannot be fine-tuned on a table. Give --from curve, or the folder of a model "
            "that was tuned from it. For a family of curves, leave --from out."
        )
    return network, manifest


def _series(streams: list[Stream], model: Model, seed: int) -> list[Series]:
    runs = [(stream, origins) for stream in streams for origins in stream.origins()]
    chosen = np.random.default_rng(seed).permutation(len(runs))[:_MOST_SERIES]
    found = (
        runs[row][0].series(model, runs[row][1])
        for row in track(chosen, "preparing", console=Console(stderr=True))
    )
    if not (series := [each for each in found if each]):
        raise InvalidError(
            "No stream has anything to teach the forecaster, which takes values that vary, read "
            "at about even steps. Check --x, --y and --id."
        )
    return series


def _best_blend(
    recipe: Tuning, stock: ScreenedCurveNetwork, manifest: Manifest, streams: list[Stream]
) -> tuple[float, Verdict]:
    """Leave the recipe's network at the best of the shares, with winners first."""
    start, end = stock.state_dict(), copy.deepcopy(recipe.network.state_dict())

    def blended(share: float) -> Model:
        moved = {key: start[key].lerp(end[key], share) for key in end}
        recipe.network.load_state_dict(moved)
        recipe.finish()
        return eager_model(recipe.network, manifest)

    names, before = [s.name for s in streams], losses_of(eager_model(stock, manifest), streams)
    verdicts = {
        share: Verdict(names, before, losses_of(blended(share), streams))
        for share in track(_SHARES, "judging", console=Console(stderr=True))
    }
    best = min(_SHARES, key=lambda share: (not verdicts[share].wins, verdicts[share].overall))
    blended(best)
    return best, verdicts[best]


def tune(
    table: list[tuple[FilePoints, Options]],
    output: Path,
    start: str,
    budget: Budget,
    seed: int = 0,
    force: bool = False,
) -> Tuned:
    """`table` has each stream's points, and the options that its session will have."""
    name, (stock, earlier) = own_name(output), _stock(start)
    model, reference = eager_model(stock, earlier), f"{earlier.name}@{earlier.version}"
    long = (Stream.of(*each, model) for each in table if len(np.unique(each[0].x)) >= FEWEST)
    if not (streams := sorted(long, key=lambda stream: stream.name)):
        raise InvalidError(
            f"No stream has the {FEWEST} readings that fine-tuning needs. Check --x and --id."
        )
    torch.manual_seed(seed)
    recipe = Tuning(stock, _series(streams, model, seed))
    data = [a for s in streams for a in (s.readings.x, s.readings.y, *s.readings.columns.values())]
    checkpoint = checkpoint_for(output, data, [earlier, [s.options for s in streams], seed])
    run = Trainer(recipe, checkpoint, seed).spend(budget)

    share, verdict = _best_blend(recipe, stock, earlier, streams)
    notes = [
        f"Of {len(_SHARES)} blends of the tuned and the stock weights, these ends chose the one "
        f"that is {share:.0%} tuned."
    ]
    if short := len(table) - len(streams):
        notes.append(f"Left out {short:,} of the streams, which have under {FEWEST} readings.")
    report = "\n\n".join([verdict.report(name, reference), *notes])
    if not (verdict.wins or force):
        # The checkpoint stays, so that forcing the result does not train again.
        return Tuned(None, report)
    card = recipe.card() | {
        "description": f"{reference}, fine-tuned on its owner's streams.",
        "training_data": f"Synthetic streams, and {len(streams):,} from its owner's table.",
        "licence": "That of the owner's data.",
        "quality": {"loss_ratio": verdict.overall, "worst_loss_ratio": verdict.ratios.max()},
    }
    training = {"recipe": "tuning", "seed": seed, "from": reference, "share": share}
    manifest = next_manifest(recipe.network, card, run, output, training | {"report": report})
    export(recipe.network, manifest, output / manifest.version)
    checkpoint.unlink()
    return Tuned(output / manifest.version, report)
