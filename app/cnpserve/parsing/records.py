"""Tables whose columns have names and types: Parquet, JSON records, and frames in Python."""

import io
from collections.abc import Iterator
from dataclasses import replace

import orjson
import pandas

from cnpserve.core.times import zone_names
from cnpserve.errors import CnpError, InvalidError, TooLargeError
from cnpserve.extras import require_extra
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.sheets import BYTES_OF_A_CELL, Block, Sheet, Source, sheet_of


def with_index(frame: pandas.DataFrame) -> pandas.DataFrame:
    """An index that has a name, or holds times, becomes a column."""
    timed = isinstance(frame.index, pandas.DatetimeIndex | pandas.PeriodIndex)
    is_new = not set(frame.index.names) & set(frame.columns)
    return frame.reset_index(drop=not (is_new and (timed or any(frame.index.names))))


def _zone_of(column: pandas.Series) -> str | None:
    """UTC is how times are stored, and says nothing of the local clock."""
    zone = getattr(next(iter(column.dropna()), None), "tzinfo", None)
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name if name and name != "UTC" and name in zone_names().values() else None


def frame_sheet(frame: pandas.DataFrame, dialect: Dialect) -> Sheet:
    """The names are line 0, so that a message's line is the number of a record."""
    lines = range(1, len(frame) + 1)

    def rows(part: slice) -> Block:
        columns: Iterator[list[str]] = (
            list(map(dialect.text_of, column.astype(object).where(column.notna(), None)))
            for _, column in frame.iloc[part].items()
        )
        return Block(list(lines[part]), list(map(list, zip(*columns, strict=True))))

    sheet = sheet_of(rows, len(frame), None, [])
    unnamed = list(frame.columns) == list(range(frame.shape[1]))
    names = ["" if unnamed else str(name).strip() for name in frame.columns]
    zones = {str(name).strip(): zone for name, each in frame.items() if (zone := _zone_of(each))}
    return replace(sheet, names=names, zones=zones)


def _require_small(source: Source, unpacked: int) -> None:
    if unpacked > source.most_unpacked:
        raise TooLargeError(f"{source.name} unpacks to over {source.most_unpacked >> 20} MB.")


def _parquet(source: Source) -> pandas.DataFrame:
    require_extra("parquet", "Reading Parquet files")
    from pyarrow.parquet import read_metadata

    about = read_metadata(io.BytesIO(source.data))
    sizes = [about.row_group(index).total_byte_size for index in range(about.num_row_groups)]
    cells = about.num_rows * about.num_columns
    _require_small(source, max(sum(sizes), cells * BYTES_OF_A_CELL))
    # As a dictionary, a text that repeats is held once.
    return pandas.read_parquet(io.BytesIO(source.data), read_dictionary=about.schema.names)


def _json(source: Source, encoding: str) -> pandas.DataFrame:
    text = source.data.decode(encoding).removeprefix("\ufeff").strip()
    if text.startswith("{") and "}\n{" in text.replace("\r", ""):
        text = "[" + ",".join(filter(str.strip, text.split("\n"))) + "]"
    # `pandas.read_json` would guess at dates in strings, where this reader asks.
    found = orjson.loads(text)
    parts = found.values() if isinstance(found, dict) else found
    keys = {key for part in parts if isinstance(part, dict) for key in part}
    widest = max((len(part) for part in parts if isinstance(part, list)), default=0)
    _require_small(source, len(found) * max(widest, len(keys)) * BYTES_OF_A_CELL)
    return pandas.DataFrame(found, dtype=object)


def records_sheet(source: Source, dialect: Dialect, kind: str) -> Sheet:
    """`kind` is `Parquet` or `JSON`."""
    try:
        frame = _parquet(source) if kind == "Parquet" else _json(source, dialect.encoding)
    except CnpError:
        raise
    except Exception as error:  # A damaged file can raise almost anything.
        raise InvalidError(
            f"{source.name} is not a table in {kind} ({str(error)[:100]}). Save it again, with a "
            "record for each point."
        ) from error
    return frame_sheet(with_index(frame), dialect)
