"""Answers from a file's points, the same from a session here and from one in a service."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from cnpserve.client.synchronous import RemoteSession
from cnpserve.core.aggregating import Aggregate
from cnpserve.core.arrays import Floats
from cnpserve.core.engine import Engine
from cnpserve.core.options import validated
from cnpserve.core.replies import Notice, notice
from cnpserve.core.state import State
from cnpserve.core.suggesting import Goal
from cnpserve.core.suggestions import SuggestionsRequest
from cnpserve.parsing.points import FilePoints
from cnpserve.plain import plain

_LONGEST_NAME = 64

Columns = dict[str, Floats]
"""By name: mean, variance, lower, upper, and those asked for. Each is [targets, outputs].
An aggregate has one row."""


class Question(NamedTuple):
    interval: float
    quantiles: list[float] | None = None
    above: float | None = None
    latent: bool = False
    aggregate: Aggregate | None = None

    def names(self) -> list[str]:
        levels = [f"q{level:.10g}" for level in self.quantiles or ()]
        above = [] if self.above is None else ["above"]
        return ["mean", "variance", "lower", "upper", *levels, *above]

    def columns(self, field: Callable[[str], Any]) -> Columns:
        """`field` gives a prediction's field by its name."""
        found = [field(name) for name in ("mean", "variance", "lower", "upper")]
        if self.quantiles:
            found += list(field("quantiles").swapaxes(0, 1))
        if self.above is not None:
            found.append(field("above"))
        return {
            n: column.reshape(len(column), -1)
            for n, column in zip(self.names(), found, strict=True)
        }


class Outcome(NamedTuple):
    """Another column, and the `min` or `max` that it should keep to."""

    state: State
    ends: dict[str, float]


@dataclass(frozen=True)
class Search:
    count: int
    goal: Goal
    candidates: Floats | None = None
    """[candidates, axes]"""
    bounds: Floats | None = None
    """[axes, (low, high)]"""
    pending: Floats | None = None
    """[places, axes]"""
    sums: Sequence[dict[str, Any]] = ()
    """Constraints with `weights`."""
    outcomes: Sequence[Outcome] = ()
    """Only a search in this process takes these."""

    def fields(self, points: FilePoints) -> dict[str, Any]:
        """Of a request, in which an outcome's session is its index."""
        found: dict[str, Any] = {"goal": self.goal}
        for name, places in (("candidates", self.candidates), ("pending", self.pending)):
            if places is not None:
                found[name] = plain(points.sent(places))
        if self.bounds is not None:
            pairs = zip(self.bounds.tolist(), points.clocks, strict=True)
            found["bounds"] = [None if clock.choices else pair for pair, clock in pairs]
        others = [{"session": str(i), **each.ends} for i, each in enumerate(self.outcomes)]
        if constraints := [*self.sums, *others]:
            found["constraints"] = constraints
        return found


def session_names(columns: list[str]) -> list[str]:
    """The columns' names, cut to what a session takes."""
    return [" ".join(name.split())[:_LONGEST_NAME] for name in columns]


def driver_names(points: FilePoints) -> list[str]:
    return session_names(points.driver_names)


def by_name(points: FilePoints, drivers: Floats | None) -> dict[str, Floats] | None:
    """Values [rows, drivers] of these points' drivers, as a session takes them."""
    return None if drivers is None else dict(zip(driver_names(points), drivers.T, strict=True))


class Answers(Protocol):
    def predict(
        self, targets: Floats, question: Question, drivers: Floats | None = None
    ) -> tuple[Columns, list[Notice]]:
        """`targets` is [targets, axes], and `drivers` [targets, drivers] with NaN for unknown."""

    def suggest(self, search: Search) -> tuple[Floats, list[Notice]]:
        """[count, axes], and warnings."""


class LocalAnswers:
    def __init__(self, engine: Engine, points: FilePoints) -> None:
        columns = {"noise": points.noise, "drivers": by_name(points, points.drivers)}
        self.state = State.of(engine, engine.context(points.sent(points.x), points.y, columns))
        self._points = points

    def predict(
        self, targets: Floats, question: Question, drivers: Floats | None = None
    ) -> tuple[Columns, list[Notice]]:
        x = self.state.engine.targets(self._points.sent(targets), "targets")
        state = self.state if drivers is None else self.state.told(x, drivers)
        reply = state.prediction(x, *question)
        return question.columns(dict(reply).get), reply["warnings"]

    def suggest(self, search: Search) -> tuple[Floats, list[Notice]]:
        asked = validated(SuggestionsRequest, {"count": search.count} | search.fields(self._points))
        reply = asked.answer(self.state, {str(i): o.state for i, o in enumerate(search.outcomes)})
        return self._points.received(reply["x"]), reply["warnings"]


class RemoteAnswers:
    def __init__(self, session: RemoteSession, points: FilePoints, as_of: float | None) -> None:
        """The session has been sent the points, and with `as_of` the later ones too."""
        self._session, self._points, self._as_of = session, points, as_of

    def predict(
        self, targets: Floats, question: Question, drivers: Floats | None = None
    ) -> tuple[Columns, list[Notice]]:
        # A field that is not sent cannot be refused by a service of an earlier release.
        asked = {k: v for k, v in question._asdict().items() if v is not None and v is not False}
        found = self._session.predict(
            self._points.sent(targets),
            drivers=by_name(self._points, drivers),
            as_of=self._as_of,
            **asked,
        )
        warnings = [notice(each.code, each.message) for each in found.warnings]
        return question.columns(vars(found).get), warnings

    def suggest(self, search: Search) -> tuple[Floats, list[Notice]]:
        found = self._session.suggest(search.count, **search.fields(self._points))
        warnings = [notice(each.code, each.message) for each in found.warnings]
        return self._points.received(found.x), warnings
