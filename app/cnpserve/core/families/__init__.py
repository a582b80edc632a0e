"""Model families. Each is the code between a model's graphs, under the name in its manifest."""

from cnpserve.core.families.base import Family
from cnpserve.core.families.frozen.kriging.family import KrigedScatter
from cnpserve.core.families.frozen.kriging.series import KrigedSeries
from cnpserve.core.families.frozen.series2.family import RuledSeries
from cnpserve.core.families.frozen.surface1.family import NormalSurface
from cnpserve.core.families.labels import Labels
from cnpserve.core.families.pixels import LatentPixels, Pixels
from cnpserve.core.families.pooled import Pooled
from cnpserve.core.families.series.family import AgeingSeries
from cnpserve.core.families.surface.family import SurfaceFamily
from cnpserve.core.manifest import FORMAT, Card, Description, Manifest
from cnpserve.errors import InvalidError

FAMILIES: dict[str, type[Family]] = {
    "classifier": Labels,
    "latent": LatentPixels,
    "pixels": Pixels,
    "pooled": Pooled,
    "scattered": KrigedScatter,
    "series": KrigedSeries,
    "series-2": RuledSeries,
    "series-3": AgeingSeries,
    "surface-1": NormalSurface,
    "surface-2": SurfaceFamily,
}


def family_of(manifest: Manifest) -> type[Family]:
    if manifest.family in FAMILIES and manifest.format <= FORMAT:
        return FAMILIES[manifest.family]
    raise InvalidError(
        f"The model {manifest.name}@{manifest.version} needs the feature code {manifest.family!r} "
        f"in format {manifest.format}, which is from a newer cnpserve. Upgrade cnpserve, or take "
        "the model's folder away.",
        "model_too_new",
    )


def card(manifest: Manifest) -> Card:
    described = manifest.model_dump(include=set(Description.model_fields))
    return Card(**described, capabilities=family_of(manifest).capabilities(manifest))
