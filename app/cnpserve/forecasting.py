"""Forecast a long frame by group. It is read and answered by the code of `cnp predict --by`."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from cnpserve.core.aggregating import Aggregate
from cnpserve.core.arrays import Floats
from cnpserve.errors import InvalidError
from cnpserve.frames import wrapped
from cnpserve.local import Holidays, Length, Place
from cnpserve.plain import plain

if TYPE_CHECKING:
    from cnpserve.cli.predicting import Result
    from cnpserve.parsing.clock import Clock
    from cnpserve.parsing.points import Reading

_FLAG = re.compile(
    r"--(x|y-min|y-max|y|by|ahead|step|window|transform|timezone|periods|pool|drivers|holidays"
    r"|as-of)\b"
)


def forecast(
    frame: Any,
    *,
    ahead: Length,
    x: str | None = None,
    y: str | Sequence[str] = (),
    by: str | Sequence[str] = (),
    pool: bool = False,
    drivers: str | Sequence[str] = (),
    holidays: Holidays | None = None,
    step: Length | None = None,
    as_of: Any = None,
    interval: float = 0.9,
    quantiles: Sequence[float] | None = None,
    above: float | None = None,
    aggregate: Aggregate | None = None,
    model: str = "curve",
    window: Length | None = None,
    transform: Literal["log"] | None = None,
    y_min: float | None = None,
    y_max: float | None = None,
    timezone: str | None = None,
    periods: Sequence[Length] | None = None,
    models: Place | None = None,
) -> Any:
    """Forecast each group of a pandas, polars or Arrow frame, and give a frame of the same kind.

    It has the columns of `by` and `x`, then `mean`, `variance`, `lower` and `upper`. `timezone`
    defaults to that of x. Notes and warnings are raised as `UserWarning`.

    `drivers` names columns, whose values ahead stand in rows without a y. With `aggregate`, each
    group has one row, with `aggregate`, `targets`, `from` and `to` in place of x. With `as_of`,
    the y after that x are not used.
    """
    # These load pandas and the models, which a program that only talks to a service does not need.
    from cnpserve.analysis.answering import Question
    from cnpserve.cli.options import Modelling
    from cnpserve.cli.places import Places
    from cnpserve.cli.predicting import Job
    from cnpserve.core.options import DataOptions, validated
    from cnpserve.core.requests import PredictionRequest
    from cnpserve.parsing.dialect import Dialect, Selection
    from cnpserve.parsing.doubts import WILD_VALUES
    from cnpserve.parsing.layout import table_in
    from cnpserve.parsing.points import reading_of
    from cnpserve.parsing.records import frame_sheet

    given, table = _read(frame)
    asked = {"interval": interval, "quantiles": plain(quantiles), "above": plain(above)}
    checked = validated(PredictionRequest, {"x": [0], "aggregate": aggregate, **asked})
    question = Question(interval, checked.quantiles, checked.above, aggregate=aggregate)
    days = validated(DataOptions, {"holidays": plain(holidays)}).holidays
    selection = Selection(
        _names(x or ()), _names(y), by=_names(by), pool=pool, drivers=_names(drivers)
    )
    modelling = Modelling(
        model=model,
        models=None if models is None else Path(models),
        window=None if window is None else _text(window),
        transform=transform,
        y_min=plain(y_min),
        y_max=plain(y_max),
        periods=None if periods is None else list(map(_text, periods)),
        holidays=[days] if isinstance(days, str) else days,
    )
    try:
        places = Places(
            ahead=_text(ahead),
            step=None if step is None else _text(step),
            as_of=None if as_of is None else str(plain(as_of)),
        )
        dialect = Dialect(timezone=timezone)
        sheet = frame_sheet(table, dialect)
        reading = reading_of(table_in(sheet, selection.names()), selection, dialect)
        job = Job(reading, dialect, modelling, places, question)
        results = job.answer(plotted=False, progress=False)
    except InvalidError as error:
        raise InvalidError(_in_python(error.detail), error.code) from None
    doubts = [
        f"{doubt.code}: {doubt.message}" for doubt in reading.warnings if doubt.code != WILD_VALUES
    ]
    for remark in (*reading.notes, *doubts, *job.remarks.lines()):
        warnings.warn(_in_python(remark.removeprefix("warning: ")), stacklevel=2)
    return _like(given, reading, results, question)


def _names(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _text(length: Length) -> str:
    """As on the command line."""
    return f"{plain(length):f}s" if isinstance(length, timedelta | np.timedelta64) else str(length)


def _in_python(message: str) -> str:
    """With `y_min` for --y-min, and a frame for the file."""
    message = _FLAG.sub(lambda flag: f"`{flag[1].replace('-', '_')}`", message)
    message = re.sub(r", --where .* for one of them,", "", message)
    message = re.sub(r"\b([Tt]he) file\b", r"\1 frame", message)
    if flag := re.search(r"(?<= )--[a-z][a-z-]+", message):
        message += f" (Only the command line has {flag[0]}. Here, change the frame itself.)"
    return message


def _read(frame: Any) -> tuple[Any, Any]:
    """The frame in narwhals and in pandas, with any index that has a meaning as a column."""
    import pandas

    from cnpserve.parsing.records import with_index

    if isinstance(frame, pandas.DataFrame):
        frame = with_index(frame).rename(columns=str)
    if not hasattr(given := wrapped(frame), "columns"):
        raise InvalidError(
            "forecast takes a pandas, polars or Arrow frame whose columns have different names, "
            f"and got a {type(frame).__name__}."
        )
    if not isinstance(frame, pandas.DataFrame):
        # polars' own conversion would need pyarrow.
        frame = pandas.DataFrame(given.to_dict(as_series=False), dtype=object)
    return given, frame


def _like(frame: Any, reading: "Reading", results: list["Result"], question: Any) -> Any:
    """The answers as a frame of the given kind. Groups keep the values and types that they had."""
    import narwhals

    from cnpserve.cli.saving import aggregate_columns, answer_columns

    first_rows = {
        tuple(group.labels.values()): int(reading.lines[group.rows][0]) - 1
        for group in reading.groups()
    }
    rows = [first_rows[tuple(each.labels.values())] for each in results for _ in range(each.rows)]
    originals = {name.strip(): frame[name] for name in frame.columns}
    columns = {name: narwhals.maybe_reset_index(originals[name][rows]) for name in reading.by}
    x_name, about = reading.x_names[0], dict[str, Any]()
    places = {x_name: np.concatenate([each.targets.x[:, 0] for each in results])}
    if question.aggregate:
        about, places = aggregate_columns(results, question.aggregate)
    answers = answer_columns(reading, results, question)
    names = Counter([*columns, *about, *places, *answers])
    if clashes := [name for name, count in names.items() if count > 1]:
        raise InvalidError(f"The answer has a column {clashes[0]!r} of its own. Rename yours.")
    for name, values in about.items():
        columns[name] = narwhals.new_series(name, values.tolist(), backend=frame.implementation)
    has_dates = x_name in originals and originals[x_name].dtype == narwhals.Date
    for name, x in places.items():
        columns[name] = _places(x, reading.clocks[0], frame.implementation)
        if has_dates and not (x % 86400).any():
            columns[name] = columns[name].cast(narwhals.Date)
    for name, values in answers.items():
        columns[name] = narwhals.Series.from_numpy(name, values, backend=frame.implementation)
    parts = [column.alias(name).to_frame() for name, column in columns.items()]
    return narwhals.concat(parts, how="horizontal").to_native()


def _places(x: Floats, clock: "Clock", backend: Any) -> Any:
    import narwhals

    if not clock.timed:
        return narwhals.Series.from_numpy("x", x, backend=backend)
    moments = np.round(x * 1e6).astype("datetime64[us]")
    times = narwhals.Series.from_numpy("x", moments, backend=backend)
    if clock.zone is None:
        return times
    return times.dt.replace_time_zone("UTC").dt.convert_time_zone(getattr(clock.zone, "key", "UTC"))
