"""From a URL's query to a request."""

import re
from functools import cache
from typing import Any, get_origin
from urllib.parse import parse_qs

from pydantic import BaseModel

from cnpserve.core.options import Schema, validated
from cnpserve.errors import InvalidError, TooLargeError

_MOST_PARAMETERS = 20_000
_DATE = r"\d{4}-\d\d-\d\d"
_MEANT_AS_PLUS = re.compile(rf"(?<=[\deE])(?<!{_DATE})\+(?=\d)")
_TIME_OR_OFFSET = re.compile(rf"({_DATE})\+((?:0\d|1[0-4]):\d\d)(?=$|[,&])")
"""A form or a URL library that means a space here escapes the colon, so this was typed by hand."""


def with_plus_signs(query: str) -> str:
    """Escape each plus that is meant as one, as in `1e+3` and `10:00+01:00`. Others are spaces."""
    if "+" not in query:
        return query
    if found := _TIME_OR_OFFSET.search(query):
        date, clock = found.groups()
        raise InvalidError(
            f"In a query, {found[0]} could be a time of day or an offset. Write {date}T{clock} "
            f"for the time, or {date}T00:00+{clock} for the offset."
        )
    return _MEANT_AS_PLUS.sub("%2B", query)


@cache
def defaults(schema: type[BaseModel]) -> BaseModel:
    return validated(schema, {})


@cache
def _repeatable(schema: type[BaseModel]) -> dict[str, bool]:
    """For each parameter, whether it may stand more than once."""
    fields = schema.model_fields.items()
    return {field.alias or name: get_origin(field.annotation) is list for name, field in fields}


def from_query(schema: type[Schema], query: str) -> Schema:
    if query.count("&") >= _MOST_PARAMETERS:
        raise TooLargeError(f"The query has over {_MOST_PARAMETERS:,} parameters. Use POST.")
    repeatable, given = _repeatable(schema), dict[str, Any]()
    for name, values in parse_qs(query, keep_blank_values=True).items():
        if name not in repeatable:
            raise InvalidError(
                f"{name[:60]} is not a known field or parameter. Leave it out.", "unknown_field"
            )
        if len(values) > 1 and not repeatable[name]:
            raise InvalidError(f"{name} stands {len(values)} times in the query. Give it once.")
        given[name] = values if repeatable[name] else values[0]
    return validated(schema, given)
