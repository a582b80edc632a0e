"""Longitude and latitude, flattened around the data so that distances are true."""

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.replies import Notice, notice

WIDEST_DEGREES = 30.0
"""This far from its centre, the projection stretches distances by about 5%."""


def wrapped(longitude: Floats) -> Floats:
    """In -180..180. Values already there are kept to the last bit."""
    return np.where(
        (longitude >= -180) & (longitude < 180), longitude, (longitude + 180) % 360 - 180
    )


def _directions(lonlat: Floats) -> Floats:
    """[count, 3]: unit vectors from the centre of the Earth."""
    longitude, latitude = np.radians(lonlat.T)
    ring = np.cos(latitude)
    return np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], 1)


class Projection:
    """Azimuthal equidistant, about the centre of some sites [count, (longitude, latitude)]."""

    def __init__(self, sites: Floats) -> None:
        x, y, z = _directions(sites).mean(0)
        longitude, latitude = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
        self.longitude = float(np.degrees(longitude))
        turns = np.degrees([[longitude + np.pi / 2, 0], [longitude, latitude + np.pi / 2]])
        centre = np.degrees([[longitude, latitude]])
        self.axes = _directions(np.vstack([turns, centre])).T

    def __call__(self, lonlat: Floats) -> Floats:
        """[count, (east, north)] in degrees of arc."""
        local = _directions(lonlat) @ self.axes
        sine = np.hypot(local[:, 0], local[:, 1])
        stretch = np.degrees(np.arctan2(sine, local[:, 2])) / np.maximum(sine, 1e-300)
        flat: Floats = local[:, :2] * stretch[:, None]
        return flat


def wide_extent(flat: Floats) -> list[Notice]:
    """A warning if projected sites [count, 2] lie too far from the centre to be true."""
    if (radius := np.hypot(*flat.T).max()) <= WIDEST_DEGREES:
        return []
    message = (
        f"The data reaches {radius:.0f} degrees from its centre, and distances are true only "
        f"within {WIDEST_DEGREES:.0f}. Use a session for each region."
    )
    return [notice("wide_extent", message)]
