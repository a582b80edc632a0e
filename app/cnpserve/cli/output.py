"""What the commands write: remarks on standard error, progress bars and CSV."""

import csv
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TypeVar

from rich.console import Console
from rich.progress import track

from cnpserve.errors import InvalidError

Item = TypeVar("Item")

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".ps", ".webp", ".tif", ".tiff")
_TAB_SEPARATED = (".tsv", ".tab")
TABLES = (".csv", *_TAB_SEPARATED, ".txt", ".dat", ".out")
GEOJSON, GEOTIFF = (".geojson",), (".tif", ".tiff")
_BINARY = (
    *(".xls", ".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers", ".doc", ".docx"),
    *(".parquet", ".pq", ".feather", ".arrow", ".orc", ".avro", ".pkl", ".pickle", ".npy", ".npz"),
    *(".h5", ".hdf5", ".nc", ".mat", ".rds", ".dta", ".sav", ".db", ".sqlite", ".shp", ".gpkg"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".kmz", ".gif", ".png", ".jpg", ".jpeg", ".webp"),
    *(".pdf", *GEOTIFF),
)
_is_formula = re.compile(r"[=+\-@\t\r]").match
_is_number = re.compile(r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?").fullmatch


def say(text: str) -> None:
    print(text, file=sys.stderr)


def tracked(items: Sequence[Item], doing: str) -> Iterator[Item]:
    """The items, with a progress bar on standard error if there are several."""
    console = Console(stderr=True)
    yield from track(items, doing, console=console, disable=len(items) < 2)


def named(labels: dict[str, str]) -> str:
    """`site=north, y=level`"""
    return ", ".join(f"{name}={value}" for name, value in labels.items())


class Remarks:
    """Notes and warnings about many series, of which each kind is said once."""

    def __init__(self) -> None:
        self._found: dict[str, tuple[str, dict[str, None]]] = {}

    def add(self, kind: str, text: str, labels: dict[str, str]) -> None:
        self._found.setdefault(kind, (text, {}))[1][named(labels)] = None

    def warn(self, code: str, message: str, labels: dict[str, str]) -> None:
        self.add(code, f"warning: {code}: {message}", labels)

    def lines(self) -> Iterator[str]:
        for text, series in self._found.values():
            first, *others = series
            more = f" and {len(others) - 3:,} more" if len(others) > 3 else ""
            likewise = f"; likewise {'; '.join(others[:3])}{more}" if others else ""
            yield f"{text} ({first}{likewise})" if first else text

    def say(self) -> None:
        for line in self.lines():
            say(line)


def require_writable(source: str | Path, path: Path | None, suffixes: Sequence[str]) -> None:
    """Refuse, before any work is done, a file that is the one being read or of another kind.

    A table is written as CSV under any name but that of a binary format.
    """
    if path is None:
        return
    if path.resolve() == Path(source).resolve():
        raise InvalidError(f"{path} is the file being read. Write to another.")
    suffix = path.suffix.lower()
    if suffix and suffix not in suffixes and (suffix in _BINARY or ".csv" not in suffixes):
        raise InvalidError(
            f"{path} cannot be written, as {path.suffix} is not among {', '.join(suffixes)}."
        )
    if not path.parent.is_dir():
        raise InvalidError(f"{path} cannot be written, as there is no folder {path.parent}.")


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(cell, str) and _is_formula(cell) and not _is_number(cell):
        return f"'{cell}"
    return cell


def write_csv(path: Path | None, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """To standard output if there is no path. None is written as an empty cell."""
    if path and path.suffix and path.suffix.lower() not in TABLES:
        say(f"wrote {path} as CSV, in spite of its name")
    delimiter = "\t" if path and path.suffix.lower() in _TAB_SEPARATED else ","
    with path.open("w", encoding="utf-8", newline="") if path else nullcontext(sys.stdout) as file:
        writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)
