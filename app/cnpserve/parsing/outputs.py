"""Read a column of y, of its noise, or of a driver."""

import re
from dataclasses import replace

import numpy as np

from cnpserve.core.arrays import Floats, Mask
from cnpserve.errors import InvalidError
from cnpserve.parsing.affixes import stripped
from cnpserve.parsing.axes import words_among
from cnpserve.parsing.columns import Column, float_or_nan, mapped
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.numbers import numbers_of
from cnpserve.parsing.questions import Doubt, QuestionError, counted

_is_non_detect = re.compile(
    r"n\.?d\.?|b\.?d\.?l?\.?|<.{0,10}|lo[dq]|not detected|non-?detect|below .*|trace"
    r"|b\.?l\.?[dq]\.?|b\.?q\.?l\.?|b?l?lo[dq]|nq",
    re.IGNORECASE,
).fullmatch
_FLAGS = {
    **dict.fromkeys(("yes", "y", "true", "on"), "1"),
    **dict.fromkeys(("no", "n", "false", "off"), "0"),
}


def _words(column: Column, words: Mask, read: int) -> list[Doubt]:
    """A few cells of text count as missing. Many are refused, and so is any that means "low"."""
    if not words.any():
        return []
    cells = column.picked(words)
    low = words.copy()
    low[words] = mapped(cells, lambda cell: bool(_is_non_detect(cell[:100])))
    if low.any():
        raise QuestionError(
            f"{column.first(low)}, which seems to be a non-detect. Leaving those out would raise "
            "the answer. Write each with its limit, as in <0.4, or if it means that there is no "
            "value, say so with --missing.",
            [{"missing": column.picked(low)[0]}],
        )
    if len(cells) > max(2, read / 4):
        raise QuestionError(
            f"{column.first(words)}, and {len(cells):,} such cells are no numbers. Correct them, "
            "leave out their rows with --where, or if they mean that there is no value, say so "
            "with --missing.",
            [{"missing": cells[0]}],
        )
    counts = "It counts" if len(cells) == 1 else f"{len(cells):,} such cells count"
    return [Doubt("unread_cells", f"{column.first(words)}. {counts} as missing.")]


def output_of(
    column: Column, placed: Mask, separator: str | None, dialect: Dialect
) -> tuple[Floats, list[Doubt]]:
    """NaN where there is no y. Rows that are not `placed` have no x, and may hold anything."""
    if not placed.all():
        masks = np.split(placed, np.cumsum([pack.count("\n") + 1 for pack in column.packs])[:-1])
        column = column.rewritten(
            block if mask.all() else np.where(mask, np.array(block, object), "").tolist()
            for block, mask in zip(column.blocks(), masks, strict=True)
        )
    values, below, above = numbers_of(column, separator, dialect)
    words, doubts = words_among(column, np.isnan(values), dialect), list[Doubt]()
    if words.any():
        column, doubts = stripped(column, dialect.missing)
        values, below, above = numbers_of(column, separator, dialect)
        words = words_among(column, np.isnan(values), dialect)
    doubts += _words(column, words, np.isfinite(values).sum())
    if dialect.missing:
        markers = [float_or_nan(marker.replace(",", ".")) for marker in dialect.missing]
        missing = np.isin(values, markers) & ~below & ~above
        values[missing | column.map(dialect.missing.__contains__)] = np.nan
    if np.isnan(values).all():
        raise InvalidError(f"The column {column.name!r} is empty in every row that has an x.")
    below, above = below & ~np.isnan(values), above & ~np.isnan(values)
    values[below & (values > 0)] /= 2
    for rows, side, taken in ((below, "below", "half the limit"), (above, "above", "the limit")):
        if rows.any():
            message = (
                f"{column.first(rows)}. Took {taken} for {counted(rows.sum(), 'value')} {side} a "
                "limit of detection, so answers there are rough."
            )
            doubts.append(Doubt("detection_limit", message))
    return values, doubts


def driver_of(
    column: Column, placed: Mask, separator: str | None, dialect: Dialect
) -> tuple[Floats, list[Doubt]]:
    """It is read as a y is, but may also say yes and no."""
    column = column.rewritten(
        mapped(block, lambda cell: _FLAGS.get(cell.lower(), cell)).tolist()
        for block in column.blocks()
    )
    has_digits = any(map(column.contains, "0123456789"))
    if not has_digits and (words := words_among(column, placed, dialect)).any():
        raise InvalidError(
            f"{column.first(words)}, but a driver must be numbers, yes and no, or true and false. "
            "Give each kind a column of its own, with 1 where it applies and 0 elsewhere."
        )
    # A meter's 0 may stand for no reading, but a flag's 0 is a value.
    missing = tuple(marker for marker in dialect.missing if float_or_nan(marker) != 0)
    return output_of(column, placed, separator, replace(dialect, missing=missing))


def noise_of(column: Column, measured: Mask, separator: str | None, dialect: Dialect) -> Floats:
    """Each row's standard deviation, which every `measured` row must have."""
    values = numbers_of(column, separator, dialect).values
    if (wrong := measured & ~(values >= 0)).any():
        raise InvalidError(f"{column.first(wrong)}, but --noise must be a number, 0 or more.")
    return values
