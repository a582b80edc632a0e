"""Version 2 keeps the state that later versions do, and takes no drivers."""

from cnpserve.core.families.base import TIMELINE, VALUES
from cnpserve.core.families.frozen.series2.posterior import RuledPosterior
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.families.series.family import AgeingSeries
from cnpserve.core.manifest import Manifest
from cnpserve.core.summary import Summary


class RuledSeries(AgeingSeries):
    graphs = ("encoder", "decoder", "interpolator")
    shares_calls = False

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        options = ["transform", "window", "timezone", "periods"]
        return [*VALUES, *TIMELINE, *options, "replace", "aggregate"]

    def condition(self, summary: Summary) -> Posterior:
        return RuledPosterior(self, summary)
