"""Write answers for a GIS: GeoTIFF and GeoJSON. This needs the extra `geo`."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyproj
import rasterio

from cnpserve.analysis.geography import LONLAT, crs_named, north_first, transformed
from cnpserve.analysis.targets import Grid
from cnpserve.core.arrays import Floats
from cnpserve.core.sphere import wrapped
from cnpserve.errors import InvalidError


def write_geotiff(path: Path, grid: Grid, bands: dict[str, Floats], crs: pyproj.CRS | None) -> None:
    """A named band for each column [targets]. Each target is the centre of its pixel."""
    east, north = grid.axes
    if min(len(east), len(north)) < 2:
        raise InvalidError("A GeoTIFF needs a grid with two or more targets along each axis.")
    width, height = np.ptp(east) / (len(east) - 1), np.ptp(north) / (len(north) - 1)
    placing = rasterio.Affine(width, 0, east[0] - width / 2, 0, -height, north[-1] + height / 2)
    if crs and north_first(crs):
        placing = rasterio.Affine(*placing[3:6], *placing[:3])
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=len(east),
        height=len(north),
        count=len(bands),
        dtype="float64",
        nodata=np.nan,
        crs=crs and crs.to_wkt(),
        transform=placing,
        compress="deflate",
    ) as raster:
        for number, (name, values) in enumerate(bands.items(), 1):
            # Rows of pixels run from north to south.
            raster.write(grid.pixels(values).T[::-1], number)
            raster.set_band_description(number, name)


def write_geojson(
    path: Path, x: Floats, properties: dict[str, list[Any]], crs: pyproj.CRS | None
) -> None:
    """A point for each of x [targets, 2], in longitude and latitude if `crs` is known."""
    if crs and len(x):
        x = transformed(x, crs, crs_named(LONLAT))
        x[:, 0] = wrapped(x[:, 0])
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": place},
            "properties": dict(zip(properties, row, strict=True)),
        }
        for place, *row in zip(x.tolist(), *properties.values(), strict=True)
    ]
    path.write_bytes(orjson.dumps({"type": "FeatureCollection", "features": features}))
