"""Which of a table's columns run east and north, going by their names."""

import re
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.parsing.dialect import Selection
from cnpserve.parsing.questions import Doubt
from cnpserve.parsing.table import Table

Coordinates = Literal["lonlat", "plane"]
"""Degrees, or two lengths in one unit."""
_word_starts = re.compile(r"_|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=\d)")


class _Naming(NamedTuple):
    east: str
    north: str
    coordinates: Coordinates | None


_DEGREES = _Naming(
    r"\b(?:lon|long|lng|l(?:ä|ae)nge(?:ngrad)?)\b|longitud", r"\blat\b|latitud|breite", "lonlat"
)
_LENGTHS = _Naming(
    r"\b(?:east|ost|ostwert)\b|easting|rechtswert",
    r"\b(?:north|nord|nordwert)\b|northing|hochwert",
    "plane",
)
_NAMINGS = (
    _DEGREES,
    _LENGTHS,
    _Naming(r"\be\b", r"\bn\b", "plane"),
    _Naming(r"\bx\b", r"\by\b", None),
)
"""The surest first: beside `east` and `north`, a column `N` is nitrogen."""


def _is(pattern: str, name: str) -> bool:
    return bool(re.search(pattern, _word_starts.sub(" ", name[:200]).lower()))


def _pair(names: list[str]) -> tuple[int, int, Coordinates | None] | None:
    """The positions of the one name that runs east and the one that runs north."""
    for naming in _NAMINGS:
        east = [at for at, name in enumerate(names) if _is(naming.east, name)]
        north = [at for at, name in enumerate(names) if _is(naming.north, name)]
        if len(east) == len(north) == 1 and east != north:
            return east[0], north[0], naming.coordinates
    return None


def north_up(table: Table, selection: Selection) -> Selection:
    """With x as the east and then the north, among the two that are named or else among all."""
    if selection.x:
        found = [table.find(name) for name in selection.x]
        columns = [column for column in found if column is not None]
    else:
        taken = {table.find(name) for name in selection.y}
        columns = [column for column in table.valued if column not in taken]
    if len(selection.x) > 2 or not (pair := _pair([table.names[column] for column in columns])):
        return selection
    return replace(selection, x=tuple(table.key(columns[at]) for at in pair[:2]))


def coordinates_of(names: list[str], x: Floats) -> Coordinates | None:
    """What x [points, axes] is in, if the `names` of its axes say so and its values agree."""
    if len(names) != 2 or not (pair := _pair(names)) or pair[:2] != (0, 1):
        return None
    # Some files give metres under the names of degrees.
    return "plane" if pair[2] == "lonlat" and (np.abs(x) > [360, 90]).any() else pair[2]


def is_on_its_side(names: list[str]) -> bool:
    """Whether the first of two names runs north, or the second east."""
    return len(names) == 2 and any(
        _is(naming.north, names[0]) or _is(naming.east, names[1]) for naming in (_DEGREES, _LENGTHS)
    )


def about_sides(names: list[str]) -> list[Doubt]:
    """`names` are of a map's two axes."""
    if not is_on_its_side(names):
        return []
    message = f"{names[0]!r} runs across and {names[1]!r} runs up, so north may not be up."
    return [Doubt("swapped_axes", message)]
