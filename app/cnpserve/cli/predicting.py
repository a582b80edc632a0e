"""The work of `cnp predict`: a session for each series, and its answers at each group's targets."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cnpserve.analysis.answering import (
    Answers,
    Columns,
    LocalAnswers,
    Outcome,
    Question,
    RemoteAnswers,
)
from cnpserve.analysis.stretches import detailed_answers
from cnpserve.analysis.targets import Targets, coordinate, require_few
from cnpserve.cli import limits
from cnpserve.cli.loading import Loading
from cnpserve.cli.options import Modelling
from cnpserve.cli.output import Remarks, named, say, tracked
from cnpserve.cli.places import Places
from cnpserve.cli.planning import Planner
from cnpserve.client.synchronous import Client, RemoteSession
from cnpserve.core.arrays import Floats
from cnpserve.core.region import among
from cnpserve.core.suggestions import MOST_PENDING
from cnpserve.errors import InvalidError
from cnpserve.parsing.dialect import Dialect
from cnpserve.parsing.points import FilePoints, Group, Reading
from cnpserve.parsing.questions import counted, listing

if TYPE_CHECKING:
    from cnpserve.analysis.plots import Panel

_PLOTTED_ALONG = 100
"""Pixels along each side of a map that is drawn only to show suggestions on."""


class Result(NamedTuple):
    labels: dict[str, str]
    targets: Targets
    columns: Columns
    """With an output for each --y. NaN for a y of which the group has no points."""

    @property
    def rows(self) -> int:
        """One for each target, or one for their aggregate."""
        return len(self.columns["mean"])


def _moment(text: str, reading: Reading) -> float:
    if len(reading.x_names) > 1:
        raise InvalidError("--as-of needs a series, with one --x.")
    moment, clock = coordinate(text, reading.clocks[0], "--as-of"), reading.clocks[0]
    x = reading.x[~np.isnan(reading.y).all(1), 0]
    if moment < x.min():
        first = clock.written(x.min(keepdims=True))[0]
        raise InvalidError(f"--as-of lies before the first point, which is at {first}.")
    return moment


class Job:
    def __init__(
        self,
        reading: Reading,
        dialect: Dialect,
        modelling: Modelling,
        places: Places,
        question: Question,
    ) -> None:
        self._whole = reading
        self._as_of = _moment(places.as_of, reading) if places.as_of else None
        if self._as_of is not None:
            # Later rows keep their drivers, and so are the targets ahead.
            reading = replace(reading, y=np.where(reading.x > self._as_of, np.nan, reading.y))
        self._reading, self._modelling = reading, modelling
        self._places, self._question = places, question
        self._planner = Planner(places, modelling, reading, dialect)
        self._sessions: dict[tuple[str, ...], RemoteSession] = {}
        self._remote_outputs: int | None = None
        self._remote_capabilities: list[str] | None = None
        self._panels: list[Panel] = []
        self._series_count = 0
        self.remarks = Remarks()
        for doubt in modelling.doubts(reading):
            self.remarks.add(doubt, doubt, {})
        self._plans = self._planned()

    def _planned(self) -> list[tuple[Group, Targets | None]]:
        """Each group's targets. They come first, so that a wrong flag stops a load in time."""
        reading, plans, refusal = self._reading, list[tuple[Group, Targets | None]](), None
        total = 0
        for group in reading.groups():
            if np.isnan(reading.y[group.rows]).all():
                self.remarks.add(
                    "empty", "warning: a group has no points, and no answers", group.labels
                )
                continue
            try:
                found = None if self._places.suggest else self._planner.targets(group)
            except InvalidError as error:
                refusal, found = error, Targets(np.zeros((0, len(reading.x_names))))
                self.remarks.add("unplanned", f"warning: no answers: {error.detail}", group.labels)
            else:
                total += len(found.x) if found else 0
                require_few(total)
            plans.append((group, found))
        if refusal and not total:
            raise refusal
        return plans

    @property
    def targets(self) -> list[Targets]:
        """Of each group, unless they are still to be suggested."""
        return [found for _, found in self._plans if found is not None]

    def _parts(self, group: Group, reading: Reading) -> list[FilePoints]:
        """A group's points for each session: one for each y, unless the model takes several."""
        if len(reading.y_names) == 1 or self._takes_several_y():
            return [reading.points(group)]
        if self._places.suggest:
            raise InvalidError("--suggest takes one --y.")
        return [reading.points(group, output) for output in range(len(reading.y_names))]

    def _takes_several_y(self) -> bool:
        axes = len(self._reading.x_names)
        return (self._remote_outputs or self._modelling.outputs(axes)) > 1

    def load(self, loading: Loading) -> None:
        client = Client(loading.url or "")
        card = client.model(self._modelling.model_for(len(self._reading.x_names)))
        self._remote_outputs, self._remote_capabilities = card.outputs.size, card.capabilities
        every = (self._parts(group, self._whole) for group in self._whole.groups())
        series = [points for parts in every for points in parts if len(points.x)]
        sessions = loading.load(client, card, self._modelling, series, self.remarks)
        self._sessions = {
            tuple(p.labels.values()): s for p, s in zip(series, sessions, strict=True)
        }

    def _answers(self, points: FilePoints) -> Answers:
        if self._sessions:
            return RemoteAnswers(self._sessions[tuple(points.labels.values())], points, self._as_of)
        kind = LocalAnswers if self._places.on_a_grid or self._places.suggest else detailed_answers
        return kind(self._modelling.engine(points), points)

    def answer(self, plotted: bool, progress: bool = True) -> list[Result]:
        """With `plotted`, it also gathers what `plot` draws."""
        plans = tracked(self._plans, "predicting") if progress else self._plans
        results = [self._result(*plan, plotted) for plan in plans]
        if not any(len(result.targets.x) for result in results):
            say("there are no gaps to fill")
        return results

    def _result(self, group: Group, targets: Targets | None, plotted: bool) -> Result:
        found = []
        for points in self._parts(group, self._reading):
            answers = self._answers(points) if len(points.x) else None
            if targets is None:
                if answers is None:
                    raise InvalidError("No row has all of the --y.")
                targets = self._suggested(group, points, answers)
            found.append(self._columns(points, answers, targets))
            if plotted and answers:
                self._gather(group, points, answers, targets, found[-1])
        assert targets is not None
        for note in targets.notes:
            self.remarks.add(note[:16], note, group.labels)
        columns = {name: np.hstack([each[name] for each in found]) for name in found[0]}
        return Result(group.labels, targets, columns)

    def _pending(self, points: FilePoints, candidates: Floats | None) -> Floats | None:
        """The rows without a y, unless they are just what there is to choose among."""
        capabilities = self._remote_capabilities or self._modelling.engine(points).capabilities
        rows = points.unmeasured
        if not len(rows) or "pending" not in capabilities:
            return None
        if candidates is not None and among(candidates, np.vstack([rows, points.x])).all():
            return None
        if len(rows) > MOST_PENDING:
            note = f"over {MOST_PENDING:,} rows have no y, which is too many to take as pending"
            self.remarks.add("pending", note, points.labels)
            return None
        note = f"took {counted(len(rows), 'row')} without a y as pending"
        self.remarks.add("pending", note, points.labels)
        return rows

    def _outcome(self, group: Group, limit: limits.Limit) -> Outcome:
        """What is said of y's scale and noise does not hold for another column."""
        reading, name = self._reading, limit.subject
        if len(limit.ends) > 1:
            raise InvalidError(f"--limit {limit.text}: an outcome takes <= or >=, and not =.")
        other = replace(reading, y=reading.outcomes[name][:, None], y_names=[name], noise=None)
        if not len((points := other.points(group)).x):
            raise InvalidError(f"--limit {limit.text}: a group has no value in that column.")
        modelling = replace(self._modelling, transform=None, y_min=None, y_max=None)
        return Outcome(LocalAnswers(modelling.engine(points), points).state, limit.ends)

    def _suggested(self, group: Group, points: FilePoints, answers: Answers) -> Targets:
        search, sums, outcomes = self._planner.search(group, self._places.suggest or 1), [], []
        for limit in map(limits.Limit.of, self._places.limit or ()):
            if limit.subject in self._reading.outcomes:
                outcomes.append(self._outcome(group, limit))
            else:
                sums.append({"weights": limit.weights(points), **limit.ends})
        pending = self._pending(points, search.candidates)
        search = replace(search, pending=pending, sums=sums, outcomes=outcomes)
        chosen, warnings = answers.suggest(search)
        # The others come again with the prediction at these places.
        for warning in warnings:
            if warning["code"] == "limit_unlikely":
                self.remarks.warn(warning["code"], warning["message"], points.labels)
        is_experiment = len(points.x_names) > 1 and not self._planner.lonlat
        notes = tuple(limits.notes(points, chosen)) if is_experiment else ()
        return Targets(self._planner.as_written(chosen), notes)

    def _columns(self, points: FilePoints, answers: Answers | None, targets: Targets) -> Columns:
        if answers is None or not len(targets.x):
            rows = min(len(targets.x), 1) if self._question.aggregate else len(targets.x)
            nothing = np.full((rows, len(points.y_names)), np.nan)
            return dict.fromkeys(self._question.names(), nothing)
        columns, warnings = answers.predict(targets.x, self._question, targets.drivers)
        for warning in warnings:
            code, message = warning["code"], warning["message"]
            if code == "in_sample":
                if self._places.on_a_grid:
                    # A curve that is drawn through its readings is plainly no forecast of them.
                    continue
                message = message.replace(
                    "`as_of`, or ask for a backtest", "--as-of, or run cnp check"
                )
            if code == "drivers_unknown":
                message = self._lacking_drivers(targets) or message
            self.remarks.warn(code, message, points.labels)
        if self._modelling.y_min is None and points.y.min() >= 0 > columns["lower"].min():
            what = "answers are" if columns["mean"].min() < 0 else "lower bounds are"
            note = f"the data is never negative, but some {what}; if y cannot be, give --y-min 0"
            self.remarks.add("negative", note, points.labels)
        return columns

    def _lacking_drivers(self, targets: Targets) -> str | None:
        """Which targets lack which drivers, and how a file gives them."""
        if targets.drivers is None or not (unknown := np.isnan(targets.drivers)).any():
            return None
        reading, rows = self._reading, unknown.any(1)
        names = [reading.driver_names[index] for index in np.flatnonzero(unknown.any(0))]
        first = targets.x[rows][:1].T
        place = ",".join(c.written(x)[0] for c, x in zip(reading.clocks, first, strict=True))
        cure = "Add a row for each, with its drivers and no y."
        if self._places.targets:
            cure = f"Give the drivers as columns of {self._places.targets}."
        elif self._places.on_a_grid:
            ways = "--ahead, --fill-gaps or --targets" if len(first) == 1 else "--targets"
            cure = f"A grid has none: ask with {ways}."
        return (
            f"{rows.sum():,} of {len(unknown):,} targets lack a value for {listing(names)}, the "
            f"first at {place}. Their answers are as wide as that implies. {cure}"
        )

    def _gather(
        self, group: Group, points: FilePoints, answers: Answers, targets: Targets, columns: Columns
    ) -> None:
        from cnpserve.analysis import plots

        self._series_count += len(points.y_names)
        if len(self._panels) >= plots.MOST_PANELS:
            return
        chosen: Floats = targets.x if self._places.suggest else targets.x[:0]
        drawn, axes = targets, len(points.x_names)
        if axes > 2 or points.has_choices:
            through = chosen[0] if len(chosen) else np.median(points.x, 0)
            drawn = plots.cuts(points.x, through, self._modelling.log_axes(points.x_names))
        elif len(chosen) or not len(targets.x):
            drawn = self._planner.grid(group, _PLOTTED_ALONG if axes == 2 else None)
        if drawn is not targets or self._question.aggregate:
            each = self._question._replace(aggregate=None)
            columns = answers.predict(drawn.x, each, drawn.drivers)[0]
        for output in range(len(points.y_names)):
            self._panels.append(
                plots.Panel(named(group.labels), points, output, drawn, columns, chosen)
            )

    def plot(self, path: Path) -> None:
        from cnpserve.analysis import plots

        if self._series_count > len(self._panels):
            say(f"drew {len(self._panels)} of {self._series_count} series; --where picks others")
        planner, log_axes = self._planner, self._modelling.log_axes(self._reading.x_names)
        setting = plots.Setting(planner.lonlat, self._question.above, planner.outlines, log_axes)
        plots.plot(path, self._panels, setting)
