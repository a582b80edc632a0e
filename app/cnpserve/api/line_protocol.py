"""Read InfluxDB's line protocol: `measurement,tag=value field=1.5,other=2i time`.

As in InfluxDB, a backslash in a name escapes a comma, a space or an equals sign, and otherwise
stands for itself. Only a quoted text may hold a line break.
"""

import hashlib
import re
from typing import Literal, NamedTuple

import orjson

from cnpserve.core.cancelling import checkpoint
from cnpserve.core.options import ID_PATTERN, MOST_TAGS, SessionOptions, validated
from cnpserve.errors import InvalidError, TooLargeError
from cnpserve.sessions.intake import Reading, Refusals, Series
from cnpserve.settings import Settings

Precision = Literal["ns", "us", "ms", "s"]

_PER_SECOND = {"ns": 10**9, "us": 10**6, "ms": 10**3, "s": 1}
_LATEST = 2**63 / 1e9
"""InfluxDB's range of times, in seconds: 1677 to 2262."""
_LONGEST_NAMES = 16_384
"""In bytes: more than a session's tags can hold."""

# No quantifier gives back what it has matched, and a line's parts match whatever follows its
# fields. So the time taken is linear, and the inside of a text is never taken for a line.
_NAME = rb"(?:[^\\,= \n]++|\\[,= ]?+)++"
_VALUE = rb'(?>"(?:[^"\\]++|\\.)*+"|[^, \r\n]*+)'
_PAIR = _NAME + b"=" + _VALUE
_PARTS = rb"((?:[^\\ \n]++|\\ ?+)++) ++(%b(?:,%b)*+)" % (_PAIR, _PAIR)
_LINE = re.compile(rb"[ \t]*+(?:#[^\n]*+|(?:%b)?+([^\n]*+))\n?" % _PARTS, re.DOTALL)
"""Its groups are the measurement with its tags, the fields, and the rest, which may be a time."""
_FIELD = re.compile(rb"(%b)=(%b)" % (_NAME, _VALUE), re.DOTALL)
_COMMA = re.compile(r"(?<!\\),")
_EQUALS = re.compile(r"(?<!\\)=")
_ESCAPE = re.compile(r"\\(?=[,= ])")
_ESCAPE_IN_MEASUREMENT = re.compile(r"\\(?=[, ])")
_is_number = re.compile(rb"-?(?:\d++\.?+\d*+|\.\d++)(?:[eE][-+]?\d++)?").fullmatch
_is_integer = re.compile(rb"-?\d++i|\d++u").fullmatch
_is_time = re.compile(rb"-?\d{1,19}").fullmatch
_BOOLEANS = dict.fromkeys([b"t", b"T", b"true", b"True", b"TRUE"], 1.0)
_BOOLEANS |= dict.fromkeys([b"f", b"F", b"false", b"False", b"FALSE"], 0.0)

_is_id = re.compile(ID_PATTERN).fullmatch
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9_-]+")
_DIGEST = 24
_READABLE = 128 - len("::") - _DIGEST


def session_id(measurement: str, tags: dict[str, str], field: str) -> str:
    """`MEASUREMENT.TAG:VALUE.FIELD`. Where that had to be changed, `::` and a digest follow.

    Sessions are stored under these ids, so the rule can never change.
    """
    names = [[measurement], *map(list, sorted(tags.items())), [field]]
    plain = [[_NOT_PLAIN.sub("-", name) for name in part] for part in names]
    id = ".".join(map(":".join, plain))
    if plain == names and _is_id(id):
        return id
    digest = hashlib.sha256(orjson.dumps(names)).hexdigest()[:_DIGEST]
    return f"{id.lstrip('._:-')[:_READABLE] or 'series'}::{digest}"


def _bad(detail: str) -> InvalidError:
    return InvalidError(detail, "invalid_line")


def _shown(text: bytes) -> str:
    return repr(text[:60].decode(errors="replace"))


def _decoded(names: bytes) -> str:
    if len(names) > _LONGEST_NAMES:
        raise _bad(f"{_shown(names)} goes on for over {_LONGEST_NAMES:,} bytes. Shorten it.")
    try:
        return names.decode()
    except UnicodeDecodeError:
        raise _bad(f"{_shown(names)} is not UTF-8.") from None


class _Source(NamedTuple):
    """A measurement and a set of tags, and the series of its fields so far."""

    measurement: str
    tags: dict[str, str]
    fields: dict[bytes, Series]

    @classmethod
    def of(cls, text: bytes) -> "_Source":
        measurement, *pairs = _COMMA.split(_decoded(text))
        if not measurement:
            raise _bad("It must start with the name of a measurement.")
        if len(pairs) > MOST_TAGS - 2:
            raise _bad(f"It has {len(pairs)} tags, and the most is {MOST_TAGS - 2}.")
        tags = {}
        for pair in pairs:
            parts = [_ESCAPE.sub("", part) for part in _EQUALS.split(pair)]
            if len(parts) != 2 or not all(parts):
                raise _bad(f"The tag {pair[:60]!r} must be NAME=VALUE.")
            if parts[0] in tags:
                raise _bad(f"The tag {parts[0][:60]!r} stands twice.")
            tags[parts[0]] = parts[1]
        return cls(_ESCAPE_IN_MEASUREMENT.sub("", measurement), tags, {})

    def series(self, name: bytes) -> Series:
        field = _ESCAPE.sub("", _decoded(name))
        tags = {"measurement": self.measurement, "field": field}
        for tag, value in sorted(self.tags.items()):
            while tag in tags:
                tag += "_"
            tags[tag] = value
        try:
            validated(SessionOptions, {"tags": tags})
        except InvalidError as error:
            raise _bad(
                f"{error.detail} A session's tag has a name of up to 64 characters with no colon, "
                "and a value of up to 128."
            ) from None
        return Series(session_id(self.measurement, self.tags, field), tags, {})


def _value(name: bytes, text: bytes) -> float | None:
    """None for a quoted text."""
    if _is_number(text):
        return float(text)
    if _is_integer(text):
        return float(text[:-1])
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    if len(text) > 1 and text[0] == text[-1] == ord('"'):
        return None
    raise _bad(
        f"The field {_shown(name)} is {_shown(text)}, but must be a number such as 1.5, 2i or 3u, "
        "true or false, or a text in quotation marks."
    )


class Parser:
    """For one request. A line with no time is read at `now`."""

    def __init__(self, precision: Precision, now: float, settings: Settings) -> None:
        self._precision, self._now, self._settings = precision, now, settings
        self._sources: dict[bytes, _Source] = {}
        self._series: dict[str, Series] = {}
        self._fields = 0
        self.refusals = Refusals()

    def read(self, body: bytes) -> list[Series]:
        """Bad lines go in `refusals`. A body that is past a limit is refused as a whole."""
        self._settings.require_at_most("max_points", body.count(b"\n", 0, -1) + 1, "lines")
        if body.count(b"=") > (most := MOST_TAGS * self._settings.max_points):
            raise TooLargeError(f"The body has over {most:,} tags and fields. Send it in parts.")
        number = 1
        for line in _LINE.finditer(body):
            checkpoint()
            names, fields, rest = line.groups(b"")
            last = number + fields.count(b"\n")
            try:
                if names and not rest[:1].strip():
                    self._take(number, names, fields, rest.strip())
                elif rest.strip():
                    raise _bad(
                        f"{_shown(line[0].strip())} must be `measurement,tag=value field=1.5 "
                        "time`, where tags and time may be left out. In a name, put a backslash "
                        "before a space or a comma."
                    )
            except InvalidError as error:
                self.refusals.add(list(range(number, last + 1)), error)
            number = last + 1
        return [series for series in self._series.values() if series.readings]

    def _seconds(self, time: bytes) -> float:
        if not _is_time(time):
            raise _bad(f"The time is {_shown(time)}, but must be a whole number of Unix time.")
        if abs(seconds := int(time) / _PER_SECOND[self._precision]) > _LATEST:
            raise _bad(
                f"With precision={self._precision}, the time {int(time)} is not between the years "
                "1677 and 2262. Give the precision that it is in: ns, us, ms or s."
            )
        return seconds

    def _take(self, number: int, names: bytes, fields: bytes, time: bytes) -> None:
        x = self._seconds(time) if time else self._now
        if not (source := self._sources.get(names)):
            source = _Source.of(names)
        values = []
        for field in _FIELD.finditer(fields):
            checkpoint()
            self._fields += 1
            self._settings.require_at_most("max_points", self._fields, "fields or more")
            if (y := _value(name := field[1], field[2])) is not None:
                values.append((source.fields.get(name) or self._new(source, name), y))
        # Kept only if it has series, so that their limit is also one on memory.
        if source.fields:
            self._sources[names] = source
        for series, y in values:
            series.readings[x] = Reading(x, y, number)

    def _new(self, source: _Source, name: bytes) -> Series:
        """Lines may give the tags of one series in different orders."""
        series = source.series(name)
        source.fields[name] = self._series.setdefault(series.id, series)
        self._settings.require_at_most("max_batch", len(self._series), "series or more")
        return source.fields[name]
