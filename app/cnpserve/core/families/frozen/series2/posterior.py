"""Version 2's posterior: rules find the outliers, and any floor or ceiling."""

import math
from functools import partial

from cnpserve.core.arrays import Ints
from cnpserve.core.families.frozen.series2 import outliers
from cnpserve.core.families.frozen.series2.forecasting import RuledForecast
from cnpserve.core.families.frozen.series2.limits import Limits
from cnpserve.core.families.posterior import Origin
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.cells import part
from cnpserve.core.families.series.posterior import SeriesPosterior
from cnpserve.core.families.series.quantiles import Tailed
from cnpserve.core.families.series.table import cells_of
from cnpserve.core.summary import Summary


class RuledPosterior(SeriesPosterior):
    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        kept, cells = self._without_strays()
        rows: slice | Ints = kept
        merged = int(cells.x[:, 0].searchsorted(self.whole_from))
        if (far := outliers.far_cells(cells.mean, merged)) is not None:
            self.warnings.append(self._outliers(cells.x[far, 0], cells.mean[far]))
            rows, cells = kept.start + (~far).nonzero()[0], part(cells, ~far)
        self.limits = Limits.of(cells.mean)
        forecaster = partial(RuledForecast, self.model.decoder)
        self._settle(cells, lambda: part(cells_of(summary), rows), forecaster)

    def _distribution(self, found: Answer) -> Tailed:
        limits, least = self.limits, self._least_slope()
        if limits.floor > -math.inf:
            least = max(least, 2 * (limits.above_floor - limits.floor))
        return Tailed(limits.applied(found.knots)[..., None], least, limits.floor, limits.ceiling)
