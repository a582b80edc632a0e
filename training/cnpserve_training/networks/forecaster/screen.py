"""The network that gives each of the most surprising readings its chance of being wrong.

It sees readings in their order, whether or not their steps are even. It also says whether y has a
floor or a ceiling, for answers that do not come from the forecaster.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from cnpserve.core.families.series.inputs import SUSPECTS
from cnpserve_training.networks.base import mlp
from cnpserve_training.networks.forecaster.calendar import MONTH, Calendar
from cnpserve_training.networks.forecaster.history import STEPS, pick, positions
from cnpserve_training.networks.forecaster.layers import joined, nearness
from cnpserve_training.networks.forecaster.piles import BEYOND, SAMPLED

REACH = 3
"""A reading is compared with the median of itself and this many on each side."""
_NEIGHBOURS = (-5, -4, -3, -2, -1, 1, 2, 3, 4, 5)
_MEDIAN_OF_SEVEN = ((0, 5), (0, 3), (1, 6), (2, 4), (0, 1), (3, 5), (2, 6), (2, 3), (3, 6), (4, 5))
_MEDIAN_OF_SEVEN += ((1, 4), (1, 3), (3, 4))  # type: ignore[assignment]
"""A sorting network that leaves the median in the middle."""
_RANKS = (BEYOND - 1, SAMPLED // 10, SAMPLED // 2, SAMPLED - SAMPLED // 10, SAMPLED - BEYOND)
_FEATURES, _WIDTH = 64, 48


class Screened(NamedTuple):
    ages: Tensor
    """[batch, SUSPECTS]: how many readings came after each suspect."""
    logits: Tensor
    """[batch, SUSPECTS]: the log odds that it is wrong."""
    suspect: Tensor
    """[batch, SUSPECTS]: 0 for rows that only make up the number."""
    limits: Tensor
    """[batch, 2]: the values that would be a floor and a ceiling."""
    limit_logits: Tensor
    chances: Tensor
    """[batch, STEPS]: of every reading, newest first."""


def _mirrored(ages: Tensor, count: Tensor) -> Tensor:
    """Ages past either end of the readings are reflected in it."""
    return (count - 1 - (count - 1 - ages.abs()).abs()).relu()


def _running_median(values: Tensor, count: Tensor) -> Tensor:
    padded = pick(values, _mirrored(positions(STEPS + 2 * REACH, values) - REACH, count))
    rows = [padded[:, start : start + STEPS] for start in range(2 * REACH + 1)]
    for low, high in _MEDIAN_OF_SEVEN:
        rows[low], rows[high] = rows[low].minimum(rows[high]), rows[low].maximum(rows[high])
    return rows[REACH]


def _company(y: Tensor, miss: Tensor, steps: Tensor, cycles: Tensor) -> tuple[Tensor, Tensor]:
    """How many other suspects are like each [batch, SUSPECTS, 4], and whether they keep time.

    What comes back on a timer or a calendar is part of the series.
    """
    others = 1 - torch.eye(SUSPECTS, device=y.device)
    inverse = (miss / (miss * miss + 1e-30))[..., None]
    ratio, apart = miss[:, None] * inverse, (y[:, None] - y[..., None]) * inverse
    alike = nearness((ratio - 1) / 0.7) * others
    counts = [alike, nearness((ratio - 0.3) / 0.25), nearness(1e3 * apart), nearness(20 * apart)]
    found = torch.stack([part.sum(2) for part in counts], 2)
    total = found[..., :1] + 1

    angles = 2 * math.pi * (steps[..., None] / cycles[:, None]).fmod(1)
    angles = torch.cat([angles, 4 * angles], 2)
    cosine, sine = angles.cos(), angles.sin()
    known = (cycles > 2.5).float().repeat(1, 2)[:, None]
    in_phase = (cosine * (alike @ cosine) + sine * (alike @ sine)) * known
    # The gap to the nearest like one, other than a next-door neighbour, may be a period too.
    gaps = (steps[:, None] - steps[..., None]).abs()
    nearest = 1 / ((alike > 0.3).float() * (gaps > 2.5).float() / (gaps + 1e-3)).amax(
        2, True
    ).clamp(min=1e-4)
    turns = gaps / nearest
    regular = (alike * (1 - 4 * (turns - turns.round()).abs())).sum(2, keepdim=True)
    adjacent = (alike * (gaps < 2.5).float()).sum(2, keepdim=True)
    return found, torch.cat([in_phase / total, regular / total, adjacent], 2)


class Screen(nn.Module):
    output_names = ("chances", "limits", "firmness")

    def __init__(self) -> None:
        super().__init__()
        self.read = mlp(_FEATURES, _WIDTH, _WIDTH, activation=nn.SiLU)
        self.from_all = nn.Linear(_WIDTH, _WIDTH, bias=False)
        self.judge = nn.Sequential(nn.SiLU(), mlp(_WIDTH, _WIDTH, 1, activation=nn.SiLU))
        self.limit = mlp(6, 32, 1, activation=nn.SiLU)

    def _limit_logits(self, sample: Tensor, ranked: Tensor, count: Tensor) -> Tensor:
        """[batch, 2], from how a sample [batch, SAMPLED], in order of time, piles up."""
        extent = (ranked[:, -1:] - ranked[:, :1])[..., None] + 1e-20
        inward = torch.stack([sample - ranked[:, :1], ranked[:, -1:] - sample], 1) / extent
        there = nearness(1e5 * inward)
        visits = (there[..., 1:] - there[..., :-1]).abs()
        close = nearness(8 * inward) - there
        totals = [part.sum(2) for part in (there, visits, close, (inward < -1e-5).float())]
        readings = (count.clamp(max=SAMPLED) / SAMPLED).expand(-1, 2)
        totals += [totals[0] * readings, 30 * readings]
        found: Tensor = self.limit((torch.stack(totals, 2) + 0.5).log() - 1.5)[..., 0]
        return found

    def _most_surprising(self, misses: Tensor) -> Tensor:
        """[batch, SUSPECTS]: the ages of the largest misses."""
        sizes = misses.abs()
        if not self.training:
            # Neighbours often miss by the same amount, and runtimes order equal values differently.
            sizes = (sizes + 1e-20) * (1 - 2**-22 * positions(STEPS, sizes))
        return sizes.topk(SUSPECTS, 1).indices

    def screened(
        self,
        values: Tensor,
        steps: Tensor,
        effect: Tensor,
        count: Tensor,
        periods: Tensor,
        clock: Tensor,
    ) -> Screened:
        medians = _running_median(values, count)
        misses = (values - medians) * (count - positions(STEPS, values)).clamp(0, 1)
        ages = self._most_surprising(misses)
        y, miss, step = (table.gather(1, ages) for table in (values, misses, steps))
        size = miss.abs()
        age, own = ages.float(), size + 1e-20

        sampled = (positions(SAMPLED, values) * ((count - 1) / SAMPLED)).floor()
        sample = pick(values, sampled)
        both = torch.stack(
            [sample, (sample - pick(values, _mirrored(sampled + 1, count))).abs()], 1
        )
        ranked, changes = both.topk(SAMPLED, 2, largest=False).values[..., _RANKS].unbind(1)
        extent = ranked[:, 3:4] - ranked[:, 1:2]
        scales = torch.cat([changes[:, 2:], extent, size[:, [0, 3, 15, SUSPECTS - 1]]], 1)
        tied = (both[:, 1] == 0).float().mean(1, keepdim=True)

        around = _mirrored((age[..., None] + age.new_tensor(_NEIGHBOURS)).flatten(1), count)
        near, near_effect, near_steps = (
            pick(table, around).reshape(-1, SUSPECTS, len(_NEIGHBOURS))
            for table in (values, effect, steps)
        )
        near = (near - (y - miss)[..., None]) * miss.sign()[..., None]
        rough = near.abs().amin(2, True) + near[..., [0, 1, 8, 9]].abs().mean(2, keepdim=True)
        explained = effect.gather(1, ages)[..., None] - near_effect[..., [1, 4, 5, 8]]
        explained = explained * (miss / (own * own + 1e-30))[..., None]

        calendar = Calendar(clock)
        known = (
            calendar.timed * calendar.steps_in_day * clock.new_tensor([1 / 24, MONTH, 12 * MONTH])
        )
        company, timing = _company(y, miss, step, torch.cat([periods, known], 1).clamp(min=1))
        outside = torch.stack([y - ranked[:, -1:], ranked[:, :1] - y], 2) / own[..., None]
        whole = torch.cat([tied, 0.3 * count.log() - 1.5, calendar.timed], 1)
        fine = near[..., 2:8] / (changes[:, 3:4] + 1e-3 * own)[..., None]
        features = joined(
            [fine.clamp(-30, 30), explained.clamp(-4, 4)],
            [company, (near_steps[..., 4:6] - step[..., None]).abs()],
            [
                (near / own[..., None]).clamp(-2, 2),
                0.3 * (scales[:, None] / own[..., None] + 1e-5).log().clamp(max=5),
                0.3 * (rough / own[..., None] + 1e-5).log().clamp(max=5),
                outside.clamp(-3, 3),
                timing,
                whole[:, None].expand(-1, SUSPECTS, -1),
                nearness(age[..., None] - positions(4, age)),
                torch.stack([miss.sign(), 3 / (3 + age), 1 / (count - age).clamp(min=1)], 2),
                calendar.rest(step)[1][..., None],
                torch.stack(
                    [calendar.described(step)[..., -2], miss.sign() * miss[:, :1].sign()], 2
                ),
                (0.3 * (count / (company[..., 0] + 1)).log() - 1)[..., None],
                (0.5 * (positions(SUSPECTS, age) + 1).log()).expand_as(age)[..., None] - 1,
            ],
            2,
        )
        codes = self.read(features)
        weights = (size / own.sum(1, keepdim=True))[:, None]
        logits = self.judge(codes + self.from_all(weights @ codes))[..., 0] - 3
        suspect, limit_logits = (size > 0).float(), self._limit_logits(sample, ranked, count)
        chances = torch.zeros_like(values).scatter(1, ages, logits.sigmoid() * suspect)
        return Screened(ages, logits, suspect, ranked[:, [0, -1]], limit_logits, chances)

    def forward(
        self,
        values: Tensor,
        steps: Tensor,
        effect: Tensor,
        count: Tensor,
        periods: Tensor,
        clock: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """docs/curve-graphs.md describes each input and output."""
        found = self.screened(values, steps, effect, count, periods, clock)
        firmness = ((found.limit_logits.sigmoid() - 0.6) / 0.25).clamp(0, 1)
        return found.chances, found.limits, firmness
