"""Write the answers of `cnp predict`: as CSV, as GeoJSON or as a GeoTIFF."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cnpserve.analysis.answering import Question
from cnpserve.analysis.targets import Targets
from cnpserve.cli.options import Modelling
from cnpserve.cli.output import GEOJSON, GEOTIFF, say, write_csv
from cnpserve.cli.places import Places
from cnpserve.cli.predicting import Result
from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.extras import require_extra
from cnpserve.parsing.points import Reading


def _cells(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]


def answer_columns(
    reading: Reading, results: list[Result], question: Question
) -> dict[str, Floats]:
    """The columns [targets] of all groups, by the names that they are written under."""
    names = reading.y_names
    suffixes = [f"_{name}" for name in names] if len(names) > 1 else [""]
    if len(set(names)) < len(names):
        suffixes = [f"{suffix}_{number}" for number, suffix in enumerate(suffixes, 1)]
    return {
        key + suffix: np.concatenate([result.columns[key][:, output] for result in results])
        for key in question.names()
        for output, suffix in enumerate(suffixes)
    }


def aggregate_columns(
    results: list[Result], kind: str
) -> tuple[dict[str, NDArray[Any]], dict[str, Floats]]:
    """What each row aggregates, as in `Prediction.to_frame`; and along one axis, its ends."""
    x = [result.targets.x for result in results if result.rows]
    about = {"aggregate": np.full(len(x), kind), "targets": np.array([len(each) for each in x])}
    if results[0].targets.x.shape[1] > 1:
        return about, {}
    return about, {
        "from": np.array([each.min() for each in x]),
        "to": np.array([each.max() for each in x]),
    }


class Saver:
    """Made before the work is done, so that it can refuse what it could not write."""

    def __init__(
        self, path: Path | None, reading: Reading, places: Places, modelling: Modelling
    ) -> None:
        self._path, self._reading = path, reading
        self._suffix = path.suffix.lower() if path else ""
        if self._suffix not in GEOJSON + GEOTIFF:
            return
        require_extra("geo", f"Writing {self._suffix}")
        if len(reading.x_names) != 2:
            raise InvalidError(f"{path} would be a map, which needs two --x. Write a .csv instead.")
        gridded = places.on_a_grid or places.targets
        if self._suffix in GEOTIFF and (reading.by or places.suggest or not gridded):
            raise InvalidError(
                f"{path} can hold one grid. For --by, or places off a grid, write .geojson or .csv."
            )
        self._crs = places.system(modelling)
        if not self._crs:
            say(
                f"warning: a GIS cannot place {path} without its CRS. Give --crs, as in EPSG:32633."
            )

    def require_room_for(self, planned: list[Targets]) -> None:
        if self._suffix in GEOTIFF and not all(each.grid for each in planned):
            raise InvalidError(
                f"{self._path} can hold one grid, and the --targets are not distinct places at "
                "even steps along both axes. Write .geojson or .csv."
            )

    def save(self, results: list[Result], question: Question) -> None:
        reading, answers = self._reading, answer_columns(self._reading, results, question)
        x = np.concatenate([result.targets.x for result in results])
        header = [*reading.by, *reading.x_names, *answers]
        labels: list[list[Any]] = [
            [result.labels[name] for result in results for _ in range(result.rows)]
            for name in reading.by
        ]
        numbers = list(map(_cells, answers.values()))
        if question.aggregate:
            about, ends = aggregate_columns(results, question.aggregate)
            cells = [*labels, *about.values(), *map(reading.clocks[0].written, ends.values())]
            header = [*reading.by, *about, *ends, *answers]
            write_csv(self._path, header, zip(*cells, *numbers, strict=True))
            return
        if self._path and self._suffix in GEOJSON + GEOTIFF:
            from cnpserve.analysis import geofiles

            if self._suffix in GEOTIFF and (grid := results[0].targets.grid):
                geofiles.write_geotiff(self._path, grid, answers, self._crs)
            else:
                properties = dict(zip(header, labels + x.T.tolist() + numbers, strict=True))
                geofiles.write_geojson(self._path, x, properties, self._crs)
            return
        places = [clock.written(axis) for clock, axis in zip(reading.clocks, x.T, strict=True)]
        write_csv(self._path, header, zip(*labels, *places, *numbers, strict=True))
