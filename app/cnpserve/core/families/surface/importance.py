"""How much of the function's variation goes with each input."""

from collections.abc import Callable

import numpy as np

from cnpserve.core.arrays import Floats

DRAWS = 512


def shares(mean: Callable[[Floats], Floats], sites: Floats) -> Floats:
    """[axes]: the total effects of Sobol, by Jansen's estimate, scaled to add up to 1.

    Each input is drawn from its values at the sites [sites, axes], regardless of the others. Its
    effect is the mean square change from drawing it again, so an interaction counts for each of
    its inputs. All are 0 if the mean is level.
    """
    rng, axes = np.random.default_rng(0), sites.shape[1]
    # Evenly spaced ranks give every value its share of the draws.
    values = np.sort(sites, axis=0)[((np.arange(DRAWS) + 0.5) * len(sites) / DRAWS).astype(int)]
    first, second = (rng.permuted(values, axis=0) for _ in range(2))
    before = mean(first)
    changes = np.array([mean(np.where(own, second, first)) - before for own in np.eye(axes) > 0])
    if not (largest := np.abs(changes).max()):
        return np.zeros(axes)
    effects = ((changes / largest) ** 2).mean(1)
    found: Floats = effects / effects.sum()
    return found
