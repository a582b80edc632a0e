"""The options that fix what a session's points mean."""

from datetime import UTC
from typing import Annotated, Any, Literal, Self, TypeVar
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from cnpserve.core.inputs import Input, require_consistent
from cnpserve.core.timeline.holidays import known_place, listed_date
from cnpserve.core.times import zone_names
from cnpserve.core.values import LARGEST, is_time, length, number
from cnpserve.errors import InvalidError

Schema = TypeVar("Schema", bound=BaseModel)

ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._:-]{0,127}$"
MOST_DRIVERS = 8
MOST_HOLIDAYS = 2000
MOST_INPUTS = 8
MOST_PERIODS = 4
MOST_TAGS = 16


def general_model(axes: int) -> str:
    """The built-in model for so many inputs."""
    return {1: "curve", 2: "field"}.get(axes, "surface")


class Strict(BaseModel):
    """Refuses unknown fields, and values of another type than the one declared."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


def _seconds_if_duration(value: Any) -> Any:
    return length(value, "it") if is_time(value) else value


def _seconds_if_time(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    zone = info.data.get("timezone")
    return number(value, "it", True, ZoneInfo(zone) if zone else UTC)


def _known_zone(name: str) -> str:
    if name.lower() not in zone_names():
        raise ValueError(f"{name[:60]!r} is not an IANA time zone, such as Europe/Paris or UTC")
    return zone_names()[name.lower()]


def _distinct(names: list[str] | None) -> list[str] | None:
    """An empty list is no list, so that it is stored as earlier releases can read it."""
    if not names:
        return None
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} stands twice. Give each driver a name of its own")
    return names


def _place_or_dates(value: Any) -> Any:
    if isinstance(value, str):
        return known_place(value[:100])
    if not isinstance(value, list):
        raise ValueError('give a country or a region, such as "ES-MD", or a list of dates')
    if len(value) > MOST_HOLIDAYS:
        raise ValueError(f"there are {len(value):,} dates, and the most is {MOST_HOLIDAYS:,}")
    return sorted(set(map(listed_date, value)))


_InputCount = Annotated[int, Field(ge=1, le=MOST_INPUTS, strict=True)]
_NamedInputs = Annotated[list[Input], Field(min_length=1, max_length=MOST_INPUTS)]
_counted_inputs, _named_inputs = TypeAdapter(_InputCount), TypeAdapter(_NamedInputs)


def _count_or_names(value: Any) -> Any:
    """Each form is checked alone, so that an error speaks only of the one that was meant."""
    if not isinstance(value, list):
        return None if value is None else _counted_inputs.validate_python(value)
    require_consistent(named := _named_inputs.validate_python(value))
    return named


_Positive = Annotated[float, Field(ge=1e-100, le=LARGEST)]
Length = Annotated[_Positive, BeforeValidator(_seconds_if_duration, _Positive | str)]
"""A length of x. A duration such as `24h` becomes seconds."""
Value = Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
Timezone = Annotated[str, AfterValidator(_known_zone)]
Periods = Annotated[list[Length], Field(max_length=MOST_PERIODS)]
Drivers = Annotated[
    Annotated[
        list[Annotated[str, Field(pattern=r"^[^\x00-\x1f]{1,64}$")]], Field(max_length=MOST_DRIVERS)
    ]
    | None,
    AfterValidator(_distinct),
]
Holidays = Annotated[str | list[str], BeforeValidator(_place_or_dates)]
Tags = Annotated[
    dict[
        Annotated[str, Field(pattern=r"^[^:\x00-\x1f]{1,64}$")],
        Annotated[str, Field(pattern=r"^[^\x00]{0,128}$")],
    ],
    Field(max_length=MOST_TAGS),
]


class DataOptions(Strict):
    window: Annotated[
        _Positive | None, BeforeValidator(_seconds_if_duration, _Positive | str | None)
    ] = Field(None, description="Keep only the latest stretch of x: a length or a duration.")
    transform: Literal["log"] | None = Field(None, description="For positive, skewed y.")
    coordinates: Literal["lonlat"] | None = Field(
        None, description="x is [longitude, latitude] in degrees."
    )
    y_min: Value | None = Field(None, description="y cannot be lower than this.")
    y_max: Value | None = Field(None, description="y cannot be higher than this.")
    timezone: Timezone | None = Field(
        None, description="An IANA name: the clock of days, weeks and times without an offset."
    )
    periods: Periods | None = Field(None, description="Lengths of cycles that you know of.")
    inputs: Annotated[_InputCount | _NamedInputs | None, BeforeValidator(_count_or_names)] = Field(
        None, description="For `surface`: how many inputs a point has, or a list that names them."
    )
    drivers: Drivers = Field(
        None, description="The names of numbers that bear on y, and are known at the targets too."
    )
    holidays: Holidays | None = Field(
        None, description="A country or a region, such as `US` or `ES-MD`, or a list of dates."
    )

    @model_validator(mode="after")
    def _leave_room_for_y(self) -> Self:
        if self.y_max is not None:
            if self.y_min is not None and self.y_min >= self.y_max:
                raise ValueError("y_min must be less than y_max")
            if self.transform and self.y_max <= 0:
                raise ValueError('with transform "log", y_max must be above zero')
        return self


class Options(DataOptions):
    model: str = Field("curve", max_length=100, description="A name, or `name@version`.")


class SessionOptions(Options):
    ttl_seconds: float | None = Field(
        None, gt=0, le=1e10, description="Expire this long after the last write. Default: never."
    )
    source: str | None = Field(
        None, pattern=ID_PATTERN, description="Start as a copy of this session, options included."
    )
    tags: Tags = Field({}, description="Pairs of short strings, for finding sessions.")
    watch: bool = Field(False, description="x is a time: keep the session's status current.")
    accepted_until: Annotated[
        Value | None, BeforeValidator(_seconds_if_time, Value | str | None)
    ] = Field(None, description="A shift that began at or before this x is the new normal.")


class OptionChanges(Strict):
    """The options that can change without touching the points. Null restores a default."""

    model: str | None = Field(
        None, max_length=100, description="Any that can read the session's state."
    )
    tags: Tags | None = Field(None, description="These take the place of all earlier tags.")
    watch: bool | None = None
    ttl_seconds: float | None = Field(None, gt=0, le=1e10)
    timezone: Timezone | None = None
    periods: Periods | None = None
    holidays: Holidays | None = None
    accepted_until: Value | str | None = None

    def applied(self, options: SessionOptions) -> SessionOptions:
        changed = options.model_dump() | self.model_dump(exclude_unset=True)
        return validated(SessionOptions, {name: v for name, v in changed.items() if v is not None})


def refusal(error: ValidationError, within: str = "") -> InvalidError:
    """The first thing wrong, as one sentence that names its place."""
    first = error.errors(include_url=False, include_input=False)[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:60]}" for step in first["loc"])
    place = "".join([within, *steps]).lstrip(".") or "The body"
    if first["type"] == "extra_forbidden":
        return InvalidError(
            f"{place} is not a known field or parameter. Leave it out.", "unknown_field"
        )
    if first["type"] == "json_invalid":
        return InvalidError(f"The body is not JSON in UTF-8. {first['msg']}.", "invalid_json")
    return InvalidError(f"{place}: {first['msg'].removeprefix('Value error, ').rstrip('.')}.")


def validated(schema: type[Schema], given: Any, within: str = "") -> Schema:
    try:
        return schema.model_validate(given)
    except ValidationError as error:
        raise refusal(error, within) from None
