"""Turn the lists in a request into arrays, or say exactly which entry is wrong."""

import base64
import binascii
import csv
import math
from datetime import UTC, tzinfo
from itertools import chain
from typing import Any

import numpy as np

from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.times import duration, moment_of, seconds_of
from cnpserve.errors import InvalidError, TooLargeError

LARGEST = 1e100
"""Beyond this, squares and variances would overflow."""
MOST_DRAWINGS = 2000
MOST_DRAWN_PIXELS = 2**26
LONGEST_LABEL = 128
_AT_ONCE = 16_384
_NUMBERS = {int, float}


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a list of {len(value)}" if isinstance(value, list) else "an object"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return ascii(value[:40]) if isinstance(value, str) else f"a {type(value).__name__}"


def _plain(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


def is_time(value: Any) -> bool:
    return isinstance(value, str) and _plain(value) is None


def number(
    value: Any, place: str, times: bool = False, zone: tzinfo = UTC, previous: float | None = None
) -> float:
    """With `times`, an ISO 8601 time too. `zone` and `previous` are as for `seconds_of`."""
    found: float | None = None
    if type(value) in _NUMBERS:
        found = value
    elif isinstance(value, str):
        found = _plain(value)
        if found is None and times and (moment := moment_of(value.strip())):
            found = seconds_of(moment, zone, place, previous)
    if found is None:
        wanted = "a number or an ISO 8601 time" if times else "a number"
        cure = " Leave missing values out." if value is None else ""
        raise InvalidError(f"{place} is {_shown(value)}, but must be {wanted}.{cure}")
    if found != found:
        raise InvalidError(f"{place} is NaN. Leave missing values out.")
    if abs(found) > LARGEST:
        size = "infinite" if abs(found) == math.inf else f"beyond ±{LARGEST:g}"
        raise InvalidError(f"{place} is {size}. Leave it out, or use other units.")
    return float(found)


def length(value: Any, place: str) -> float:
    """A length of x above zero: a number, or a duration, which is given in seconds."""
    if is_time(value) and (value := duration(text := value)) is None:
        raise InvalidError(
            f"{place} is {_shown(text)}, but must be a number or a duration such as 90s, 15min, "
            "24h, 30d, 2w, 6mo or 1y."
        )
    if not (found := number(value, place)) >= 1 / LARGEST:
        raise InvalidError(f"{place} is {found:g}, but must be above zero.")
    return found


def _flat(values: list[Any]) -> Floats | None:
    """The quick path, for a list of nothing but finite numbers."""
    if len(values) == 1 and type(values[0]) in _NUMBERS and abs(values[0]) <= LARGEST:
        return np.array(values, np.float64)
    if len(values) > _AT_ONCE:
        # Between parts, a thread that holds a large request lets other requests run.
        parts = [
            _flat(values[start : start + _AT_ONCE]) for start in range(0, len(values), _AT_ONCE)
        ]
        found = [part for part in parts if part is not None]
        return np.concatenate(found) if len(found) == len(parts) else None
    try:
        if set(map(type, values)) <= _NUMBERS:
            array = np.array(values, np.float64)
            if np.count_nonzero(np.abs(array) <= LARGEST) == len(array):
                return array
    except OverflowError:
        pass
    return None


def listed(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def parts_of(text: str) -> list[str]:
    """A point's values, with commas between. One that has a comma itself is in double quotes."""
    try:
        return next(csv.reader([text])) if '"' in text else text.split(",")
    except csv.Error:
        return text.split(",")


def _one_by_one(rows: list[Any], name: str, times: bool, zone: tzinfo) -> Floats:
    found: list[float] = []
    for index, value in enumerate(rows):
        found.append(number(value, f"{name}[{index}]", times, zone, found[-1] if found else None))
    return np.array(found)


def numbers(values: Any, name: str, width: int, times: bool = False, zone: tzinfo = UTC) -> Floats:
    """[points, width], from a list of numbers or, where width is over 1, a list of lists."""
    if isinstance(values, np.ndarray):
        if values.size == width * len(values) and (np.abs(values) <= LARGEST).all():
            return values.astype(np.float64).reshape(-1, width)
        values = values.tolist()
    rows = listed(values)
    if width == 1:
        if (array := _flat(rows)) is None:
            array = _one_by_one(rows, name, times, zone)
        return array[:, None]
    for index, row in enumerate(rows):
        if type(row) is not list or len(row) != width:
            shown = "a number" if type(row) in _NUMBERS else _shown(row)
            raise InvalidError(
                f"{name}[{index}] is {shown}, but this model needs a list of {width} numbers for "
                f"each point, as in [{[1] * min(width, 3)}]."
            )
    flat = list(chain.from_iterable(rows))
    if (array := _flat(flat)) is None:
        array = np.array(
            [
                number(v, f"{name}[{i // width}][{i % width}]", times, zone)
                for i, v in enumerate(flat)
            ]
        )
    return array.reshape(-1, width)


def numbers_or_gaps(values: Any, name: str) -> Floats:
    """[values], with NaN for a null or a NaN. True and false are 1 and 0."""
    rows = listed(values.tolist() if isinstance(values, np.ndarray) else values)
    if (found := _flat(rows)) is None:
        gaps = [value is None or (type(value) is float and math.isnan(value)) for value in rows]
        filled = [
            0 if gap else int(value) if type(value) is bool else value
            for value, gap in zip(rows, gaps, strict=True)
        ]
        found = np.where(gaps, np.nan, numbers(filled, name, 1)[:, 0])
    # Adding zero makes -0.0 the same value as 0.0.
    return found + 0.0


def require_one_each(given: Any, name: str, count: int, what: str = "point") -> None:
    """Refuse a list of another length. One value holds for all."""
    if isinstance(given, list | np.ndarray) and len(given) != count:
        raise InvalidError(
            f"{name} has {len(given)} values for {count} {what}s. Give one for each {what}, or "
            "one number for all."
        )


def require_within(values: Floats, name: str, low: float, high: float, rule: str) -> None:
    """values is [points, width]; `rule` finishes the sentence that names the first one outside."""
    if len(values) and (values.min() < low or values.max() > high):
        row, column = np.argwhere((values < low) | (values > high))[0]
        place = f"{name}[{row}]" + (f"[{column}]" if values.shape[1] > 1 else "")
        raise InvalidError(f"{place} is {values[row, column]:g}, but {rule}")


def require_intensities(values: Floats, name: str) -> None:
    require_within(
        values, name, 0, 1, "pixel values must lie in 0..1. Divide 0..255 values by 255."
    )


def labels(values: Any, name: str) -> list[str]:
    found = listed(values)
    for index, label in enumerate(found):
        if not isinstance(label, str) or not 0 < len(label) <= LONGEST_LABEL:
            raise InvalidError(
                f"{name}[{index}] must be a label: a string of 1 to {LONGEST_LABEL} characters."
            )
    return found


def drawings(values: Any, name: str) -> Floats:
    """[drawings, 28, 28], from nested lists of ink or from PNG files in base64."""
    from cnpserve.core.drawings import SIDE, framed, ink_of, open_png

    found, pixels = listed(values), 0
    if len(found) > MOST_DRAWINGS:
        raise TooLargeError(f"{name} has over {MOST_DRAWINGS:,} drawings. Send them in parts.")
    opened: list[Any] = []
    for index, value in enumerate(found):
        checkpoint()
        place = f"{name}[{index}]"
        if isinstance(value, str):
            try:
                data = base64.b64decode(value.rpartition("base64,")[2])
            except (binascii.Error, ValueError):
                raise InvalidError(f"{place} is not base64. Send a PNG file in base64.") from None
            opened.append(open_png(data, place))
            pixels += opened[-1].width * opened[-1].height
        elif isinstance(value, list) and len(value) == SIDE:
            opened.append(numbers(value, place, SIDE))
            require_intensities(opened[-1], place)
        else:
            raise InvalidError(
                f"{place} must be a drawing: {SIDE} rows of {SIDE} numbers, or a PNG in base64."
            )
    if pixels > MOST_DRAWN_PIXELS:
        raise TooLargeError(f"{name} has over {MOST_DRAWN_PIXELS:,} pixels. Send it in parts.")
    frames = np.zeros((len(opened), SIDE, SIDE), np.float32)
    for index in range(len(frames)):
        checkpoint()
        image, opened[index] = opened[index], None
        frames[index] = framed(
            image if isinstance(image, np.ndarray) else ink_of(image, f"{name}[{index}]")
        )
    return frames


def lattice(axes: list[Floats]) -> Floats:
    """[points, axes]: every combination, with the last axis changing fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))
