"""From a body's bytes to a request, so that a bad body costs no more than the largest good one."""

from typing import Any

from pydantic_core import from_json

from cnpserve.core.options import MOST_DRIVERS, MOST_INPUTS, Schema, validated
from cnpserve.core.values import MOST_DRAWINGS
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.settings import Settings

_MOST_FIELDS = 64
"""More than any object in a request may have. Validation spends time on each unknown one."""
_FIELDS_IN_ANY_BODY = 10_000
"""Generous, since a label that starts with a colon is counted as a field."""
_DRAWING_ROWS = 28
_VALUE_BYTES = 40
_CONTAINER_BYTES = 80
"""What a parsed number takes in memory, and a parsed list or object."""


def parsed_size(schema: type[Schema], body: bytes, settings: Settings) -> int:
    """About how much memory `body` takes once parsed. Refuses more than the limits could allow."""
    points, targets, drawings = settings.max_points, settings.max_targets, 2 * MOST_DRAWINGS
    most_fields = _FIELDS_IN_ANY_BODY
    if "operations" in schema.model_fields:
        most_fields += _MOST_FIELDS * settings.max_batch
    # A target has its inputs, or one x and drivers, and a point also has a y and a noise. A pixel
    # has fewer numbers, but in two lists.
    width = max(MOST_INPUTS, 1 + MOST_DRIVERS)
    most_numbers = (width + 2) * points + width * targets
    most_values = max(most_numbers, drawings * _DRAWING_ROWS**2) + most_fields
    most_containers = 2 * points + targets + drawings * (_DRAWING_ROWS + 1) + most_fields // 4
    values, containers = body.count(b","), body.count(b"[") + body.count(b"{")
    if (fields := body.count(b":")) > most_fields:
        # Times have colons too, but a field's comes after a quotation mark.
        fields = body.translate(None, b" \t\r\n").count(b'":')
    for what, found, most in [
        ("values", values, most_values),
        ("lists and objects", containers, most_containers),
        ("fields", fields, most_fields),
    ]:
        if found > most:
            raise TooLargeError(
                f"The body has over {most:,} {what}, which is more than the limits on points "
                f"({points:,}), targets and operations allow. Send it in parts."
            )
    return len(body) + _VALUE_BYTES * values + _CONTAINER_BYTES * containers


def _require_few_fields(fields: dict[str, Any]) -> None:
    if len(fields) > _MOST_FIELDS:
        raise InvalidError(
            f"An object in the body has {len(fields):,} fields, and the last is "
            f"{next(reversed(fields))[:60]!r}. No request has so many. Leave unknown fields out.",
            "unknown_field",
        )
    for name, value in fields.items():
        for inner in value if name == "operations" and type(value) is list else (value,):
            if type(inner) is dict:
                _require_few_fields(inner)


def decoded(schema: type[Schema], body: bytes) -> Schema:
    try:
        fields = from_json(body or b"{}")
    except ValueError as error:
        raise InvalidError(f"The body is not JSON in UTF-8: {error}.", "invalid_json") from None
    if not isinstance(fields, dict):
        raise InvalidError("The body must be a JSON object, in braces.")
    _require_few_fields(fields)
    return validated(schema, fields)
