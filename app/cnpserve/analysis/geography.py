"""Boundaries and coordinate reference systems. This needs the extra `geo`."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyproj
import shapely
import shapely.geometry

from cnpserve.core.arrays import Floats, Mask
from cnpserve.errors import InvalidError

LONLAT = "OGC:CRS84"
"""Longitude and latitude on WGS 84, in which GeoJSON is written (RFC 7946)."""
_BEYOND_AREA = 3.0
"""Degrees by which a system is commonly used past the area that it is meant for."""
_POINTS_ALONG_A_SIDE = 100


def crs_named(name: str) -> pyproj.CRS:
    try:
        crs = pyproj.CRS.from_user_input(name)
    except pyproj.exceptions.CRSError:
        raise InvalidError(f"{name} is not a known CRS. Give a code, as in EPSG:32633.") from None
    if len(crs.axis_info) < 2:
        raise InvalidError(f"{name} is a system of heights. Give that of the two --x.")
    return crs


def north_first(crs: pyproj.CRS) -> bool:
    """Whether PROJ and GDAL keep this system's north-south axis first, as with Krovak's.

    They put east first only where the axes point north and east.
    """
    first, second = [axis.direction for axis in crs.axis_info][:2]
    across = first in ("north", "south") and second in ("east", "west")
    return across and (first, second) != ("north", "east")


def transformed(x: Floats, source: pyproj.CRS, target: pyproj.CRS) -> Floats:
    """x is [places, (east, north)], whatever the order of axes that either system declares."""
    try:
        transformer = pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InvalidError(f"{source.name} cannot be converted to {target.name}.") from None
    x = x[:, ::-1] if north_first(source) else x
    found = np.stack(transformer.transform(x[:, 0].tolist(), x[:, 1].tolist()), 1)
    if not np.isfinite(found).all():
        raise InvalidError(f"Some places cannot lie in {source.name}. Check --crs and the two --x.")
    return found[:, ::-1] if north_first(target) else found


def misplacement(sites: Floats, crs: pyproj.CRS) -> str | None:
    """A warning if the sites lie where the system is not used, as they do when axes are swapped."""
    if not (area := crs.area_of_use):
        return None
    middle, width = np.median(sites, 0)[None], (area.east - area.west) % 360 or 360

    def lies_within(site: Floats, margin: float) -> bool:
        longitude, latitude = transformed(site, crs, crs_named(LONLAT))[0]
        within = (longitude - area.west + margin) % 360 <= width + 2 * margin
        return bool(within and area.south - margin <= latitude <= area.north + margin)

    longitude, latitude = transformed(middle, crs, crs_named(LONLAT))[0]
    try:
        fits_swapped = lies_within(middle[:, ::-1], 0)
    except InvalidError:
        fits_swapped = False
    if lies_within(middle, 0 if fits_swapped else _BEYOND_AREA):
        return None
    return (
        f"In {crs.name} the data lies at longitude {longitude:.1f}, latitude {latitude:.1f}, "
        "outside the area that this system is for. Check --crs, and that the first --x is east."
    )


def _polygons(node: dict[str, Any]) -> list[Any]:
    if node["type"] in ("Polygon", "MultiPolygon"):
        return [shapely.make_valid(shapely.force_2d(shapely.geometry.shape(node)))]
    children = [*node.get("features", []), *node.get("geometries", []), node.get("geometry")]
    return [polygon for child in children if child for polygon in _polygons(child)]


def _read(path: Path) -> tuple[Any, str | None]:
    """The union of a GeoJSON file's polygons, and the CRS that it declares, if any."""
    try:
        document = orjson.loads(path.read_text("utf-8-sig"))
        shape = shapely.union_all(_polygons(document))
        declared = (document.get("crs") or {}).get("properties", {}).get("name")
    except OSError as error:
        raise InvalidError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, shapely.errors.ShapelyError):
        raise InvalidError(
            f"{path} is not GeoJSON in UTF-8. Export the boundary as that."
        ) from None
    if not shape.area:
        raise InvalidError(f"{path} holds no polygon. Points and lines have no inside.")
    return shape, declared


class Boundary:
    """An area, in the coordinates of the data."""

    def __init__(self, path: Path, sites: Floats, crs: pyproj.CRS | None) -> None:
        """`sites` [points, 2] are the data's, and `crs` is theirs, if it is known."""
        shape, declared = _read(path)
        self._wraps = bool(crs and crs.is_geographic)
        west, south, east, north = shape.bounds
        degrees = max(-west, east) <= 360 and max(-south, north) <= 90
        # GeoJSON should be in degrees, but is often in the data's own system without saying so.
        source = crs_named(declared or LONLAT) if crs and (declared or degrees) else None
        if source and north_first(source):
            shape = shapely.transform(shape, lambda x: x[:, ::-1])
        if crs and source and not source.equals(crs, ignore_axis_order=True):
            # A straight side in one system is a curve in another.
            shape = shapely.segmentize(shape, (east - west + north - south) / _POINTS_ALONG_A_SIDE)
            shape = shapely.transform(shape, lambda x: transformed(x, source, crs))
        self._shape = shape
        shapely.prepare(shape)
        self.sites_inside = int(self.holds(sites).sum())
        if not self.sites_inside and not shape.intersects(
            shapely.multipoints(sites[:10_000]).envelope
        ):
            cure = "Check --crs, and that the first --x is east" if crs else "Give the data's --crs"
            raise InvalidError(
                f"{path} lies around {shape.centroid.x:.6g},{shape.centroid.y:.6g}, away from the "
                f"data at {sites[0, 0]:.6g},{sites[0, 1]:.6g}. {cure}."
            )

    def holds(self, x: Floats) -> Mask:
        """Which of x [places, 2] lie inside, or on the edge."""
        turns = (0, 360, -360) if self._wraps else (0,)
        found: Mask = np.any(
            [shapely.intersects_xy(self._shape, x[:, 0] + t, x[:, 1]) for t in turns], 0
        )
        return found

    def outlines(self) -> list[Floats]:
        """The corners [corners, 2] of each ring, holes too."""
        rings = shapely.get_rings(shapely.get_parts(shapely.get_parts(self._shape)))
        return [shapely.get_coordinates(ring) for ring in rings]

    def share_of(self, box: Floats) -> float:
        """How much of a box [2, (low, high)] around it the area fills."""
        return float(self._shape.area / np.ptp(box, axis=1).prod())
