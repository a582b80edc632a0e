"""From a family's curves to the components of a mixture: neighbourhoods, and their main modes."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from cnpserve_training.networks.mixture import RANK, Components

_FEWEST_MEMBERS = 10
_MOST_COMPONENTS = 56
_OVERLAP = 3
"""A curve belongs to about this many components of each breadth."""


class Breadth(NamedTuple):
    components: int
    members: int


def breadths_for(curves: int) -> list[Breadth]:
    """One component of all the curves and, where there are enough, ever smaller neighbourhoods."""
    sizes = {max(_FEWEST_MEMBERS, curves // parts) for parts in (6, 24)}
    return [Breadth(1, curves)] + [
        Breadth(min(_OVERLAP * curves // size, _MOST_COMPONENTS), size)
        for size in sorted(sizes, reverse=True)
        if 2 * size <= curves
    ]


def _neighbourhoods(distances: Tensor, breadth: Breadth) -> Tensor:
    """[components, members]: the nearest curves to seeds, each as far from the others as can be."""
    seeds = [int(distances.sum(1).argmin())]
    while len(seeds) < breadth.components:
        seeds.append(int(distances[seeds].amin(0).argmax()))
    return distances[seeds].argsort(stable=True)[:, : breadth.members]


def components_of(coefficients: Tensor, metric: Tensor, breadths: list[Breadth]) -> Components:
    """coefficients is [curves, outputs, waves].

    The cosines are not orthogonal over the data, so curves are compared by their values:
    `coefficients @ metric` has the distances that those have.
    """
    values = (coefficients @ metric).flatten(1)
    distances = torch.cdist(values, values)
    centres, modes, shares = [], [], []
    for breadth in breadths:
        members = _neighbourhoods(distances, breadth)
        centre = coefficients[members].mean(1)
        spread = values[members] - values[members].mean(1, keepdim=True)
        loadings = torch.linalg.svd(spread, full_matrices=False).U[..., :RANK]
        loadings = functional.pad(loadings, (0, RANK - loadings.shape[2])) / members.shape[1] ** 0.5
        deviations = coefficients[members] - centre[:, None]
        centres.append(centre.permute(1, 2, 0))
        modes.append(torch.einsum("kmow,kmr->owkr", deviations, loadings))
        # Each curve has one vote, which it divides among the components that it is in.
        votes = (1 / torch.bincount(members.flatten())[members].double()).sum(1)
        shares.append(votes / votes.sum())
    return Components(
        torch.cat(centres, 2)[None], torch.cat(modes, 2)[None], torch.cat(shares).log()[None]
    )
