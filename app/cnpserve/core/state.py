"""A session at one revision: the rules of writing to it, and its answers in the user's units."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cnpserve.core import hindsight
from cnpserve.core.aggregating import Aggregate, Draws, aggregated
from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.context import Context
from cnpserve.core.engine import Engine
from cnpserve.core.families.base import CurveCells
from cnpserve.core.families.posterior import Posterior, Predicted, beyond_training
from cnpserve.core.memo import Memo
from cnpserve.core.replies import (
    ImportanceReply,
    Notice,
    PredictionReply,
    SamplesReply,
    StateReply,
    WrittenReply,
    as_sent,
    notice,
)
from cnpserve.core.status import Assessment, Baseline
from cnpserve.core.status.reporting import StatusReply, assess_summary, status_reply
from cnpserve.core.suggesting import Search
from cnpserve.core.summary import EMPTY, Summary
from cnpserve.core.timeline.clock import looks_like_a_date
from cnpserve.core.timeline.horizon import targets_ahead
from cnpserve.errors import ConflictError


def empty_session() -> ConflictError:
    return ConflictError(
        "There are no points to predict from, and this model has no units of its own in which to "
        "guess. Add some context first.",
        "empty_session",
    )


class Outcome(NamedTuple):
    """A write that the state allows."""

    state: "State"
    reply: WrittenReply
    outdates_metadata: bool = True
    """Whether writes that were admitted by earlier metadata must be checked again."""
    replaced: bool = False
    """Whether an addition took points out."""


def written(engine: Engine, count: int, revision: int) -> WrittenReply:
    warnings = beyond_training(engine.manifest, count)
    return {"count": count, "revision": revision, "warnings": warnings}


class State:
    """It never changes: a write gives the next one."""

    def __init__(
        self,
        engine: Engine,
        summary: Summary = EMPTY,
        revision: int = 0,
        earlier: "State | None" = None,
    ) -> None:
        """`earlier` is a state of the same session. It hands on a baseline and a memo, which save
        work and never change an answer."""
        self.engine, self.family = engine, engine.family
        self.summary, self.revision = summary, revision
        self.baseline: Baseline | None = earlier.baseline if earlier else None
        self.memo: Memo = earlier.memo if earlier and earlier.engine is engine else Memo()
        self._own_warnings: list[Notice] = []
        self._context: Context | None = None
        """All the points, if they were given at once."""
        self._readings: Context | None = None
        self._present: State | None = None
        """The state of which this is an earlier part."""
        self._posterior: Posterior | None = None
        self._assessment: Assessment | None = None

    @classmethod
    def of(cls, engine: Engine, context: Context) -> "State":
        """The state of points that are given at once. Its answers carry the write's warnings."""
        state = cls(engine, engine.family.encode(context))
        state._context = context
        if len(context.x):
            state._own_warnings = engine.family.write_warnings(state.summary, context)
        return state

    # Writing

    def _next(self, summary: Summary) -> Outcome:
        state = State(self.engine, summary, self.revision + 1, self)
        return Outcome(state, written(self.engine, summary.count, state.revision))

    def add(
        self,
        context: Context,
        encoded: Summary,
        score: bool = False,
        allow_leap: bool = False,
        replace: bool = False,
    ) -> Outcome:
        """`encoded` is `family.encode(context)`, which needs no state and so can be made before."""
        self.family.check(self.summary, context, allow_leap)
        held, repeats = self.summary, []
        if replace:
            self.engine.require("replace")
            held = self.family.vacated(held, context)
        else:
            repeats = self.family.repeat_warnings(held, context)
        replaced = held is not self.summary
        if replaced and context.unnamed_drivers:
            context = self.family.completed(self.summary, context)
            encoded = self.family.encode(context)
        state, reply, *_ = self._next(self.family.merge([held, encoded]))
        reply["warnings"] += self.family.write_warnings(state.summary, context) + repeats
        if score:
            reply["z"] = (State(self.engine, held) if replaced else self)._scores(context)
        outdates = replaced or self.family.outdates_metadata(held, state.summary)
        return Outcome(state, reply, outdates, replaced)

    def retract(self, retraction: Summary) -> Outcome:
        """`retraction` is `family.retraction(context)`."""
        return self._next(self.family.retracted(self.summary, retraction))

    def clear(self) -> Outcome:
        return self._next(EMPTY)

    def delete(self, low: float, high: float) -> Outcome:
        """Remove a stretch of a curve, ends included, unless cells reach past its ends."""
        cells, touched = self.stretch(low, high)
        if (touched & (cells.low < cells.high) & ((cells.low < low) | (cells.high > high))).any():
            first, last = min(cells.low[touched].min(), low), max(cells.high[touched].max(), high)
            raise ConflictError(
                "Points there have been merged into cells that reach past the ends, so nothing "
                f"was deleted. It would take {int(cells.counts[touched].sum()):,} points, from "
                f"{first:.17g} to {last:.17g}. Send those ends to delete them.",
                "cells_past_ends",
            )
        left = self.summary
        if touched.any():
            left = EMPTY if touched.all() else self.family.without(self.summary, touched)
        outcome = self._next(left)
        outcome.reply["deleted"] = int(cells.counts[touched].sum())
        return outcome

    def _scores(self, context: Context) -> Floats | list[None]:
        """Each point's z under this state, or nulls where there is no context yet."""
        self.engine.require("score")
        if not len(self.summary.keys):
            return [None] * len(context.x)
        transforms, state = self.engine.transforms, self
        if (drivers := context.columns.get("drivers")) is not None:
            state = self.told(context.x, drivers)
        distribution = state.posterior.predict_points(context).distribution
        return as_sent(transforms.limited_in_model_terms(distribution).z(context.y))

    # Reading

    @property
    def conditioned(self) -> bool:
        return self._posterior is not None

    @property
    def posterior(self) -> Posterior:
        # Not a cached_property, which in Python 3.11 takes one lock for all instances.
        if self._posterior is None:
            if not len(self.summary.keys) and not self.engine.manifest.inputs.range:
                raise empty_session()
            posterior = self.family.condition(self.summary)
            posterior.memo = self.memo
            self._posterior = posterior
        return self._posterior

    @property
    def readings(self) -> Context:
        """A curve's points in order of x, as far as they are known one by one."""
        if (context := self._context) is None:
            if not len(self.summary.keys):
                raise empty_session()
            return self.family.readings(self.summary)
        if self._readings is None:
            self._readings = hindsight.rows_of(context, context.x[:, 0].argsort(kind="stable"))
        return self._readings

    def until(self, moment: float) -> "State":
        """The state of a curve's points up to that x alone. It shares no memo with this one."""
        if not len(self.summary.keys):
            raise empty_session()
        readings = self.readings
        x = readings.x[:, 0]
        if not (count := int(x.searchsorted(moment, "right"))):
            merged = self._context is None and len(x) < len(self.summary.keys)
            raise hindsight.nothing_before(x[0] if len(x) else None, merged, self.engine.zone)
        if count == len(x):
            return self
        if self._context is None:
            summary, warnings = self.family.until(self.summary, moment)
            state = State(self.engine, summary, self.revision)
            state._own_warnings = warnings
        else:
            state = State.of(self.engine, readings.part(slice(count)))
        state._present = self._present or self
        return state

    def stored_drivers(self, x: Floats, moment: float) -> Floats:
        """[targets, drivers]: those that came with the readings at x, even after the moment."""
        readings = (self._present or self).readings
        if "drivers" not in readings.columns:
            return np.full((len(x), len(self.family.drivers)), np.nan)
        return hindsight.stored_drivers(readings, x[:, 0], moment)

    def told(self, x: Floats, drivers: Floats) -> "State":
        """This state, told the drivers [targets, drivers] at x. Ask it about these x alone."""
        if np.isnan(drivers).all():
            return self
        state = copy.copy(self)
        state._posterior = self.posterior.with_drivers(x, drivers)
        return state

    @property
    def assessment(self) -> Assessment:
        """The status at the last reading. It needs no posterior."""
        if self._assessment is None:
            found = assess_summary(self.engine, self.summary, self.memo, self.baseline)
            self._assessment, self.baseline = found
        return self._assessment

    def status(self, now: Any = None) -> StatusReply:
        return status_reply(self.engine, self.assessment, now)

    def description(self) -> StateReply:
        extent = self.family.extent(self.summary) if len(self.summary.keys) else None
        return {
            "model_version": self.engine.manifest.version,
            "count": self.summary.count,
            "revision": self.revision,
            "state_bytes": self.summary.size,
            "extent": None if extent is None else extent.tolist(),
        }

    def stretch(self, low: float, high: float) -> tuple[CurveCells, Mask]:
        """A curve's cells, and which of them may hold points between low and high."""
        self.engine.require("stretches")
        cells = CurveCells(*np.zeros((5, 0)))
        if len(self.summary.keys):
            cells = self.family.curve_cells(self.summary)
        # A cell of one x may have lost its last bits.
        slack = np.where(cells.low == cells.high, 1e-15 * np.abs(cells.x), 0)
        return cells, (cells.high + slack >= low) & (cells.low - slack <= high)

    def ahead(self, length: float, step: float | None, open_only: bool = False) -> Floats:
        """[targets, 1]: the places up to `length` after a curve's last x."""
        self.engine.require("ahead")
        if not len(self.summary.keys):
            raise empty_session()
        latest = self.family.latest(self.summary)
        return targets_ahead(latest, length, step, self.engine.zone, open_only)[:, None]

    def representation(self) -> Floats:
        self.engine.require("representation")
        if not self.summary.count:
            raise ConflictError("There are no points to represent yet.", "empty_session")
        return self.family.representation(self.summary)

    def importance(self) -> ImportanceReply:
        self.engine.require("importance")
        return {
            "inputs": self.family.inputs.names or [f"x{i}" for i in range(self.family.axes)],
            "shares": self.posterior.importance(),
            "warnings": list(self.posterior.warnings),
        }

    def _predicted(self, x: Floats, latent: bool) -> Predicted:
        if not latent:
            return self.posterior.predict(x)
        self.engine.require("latent")
        return self.posterior.predict_latent(x)

    def _warnings(self, predicted: Predicted) -> list[Notice]:
        found, far = [*self.posterior.warnings, *predicted.warnings], predicted.far
        given = {warning["code"] for warning in found}
        found += [warning for warning in self._own_warnings if warning["code"] not in given]
        if np.count_nonzero(far):
            trained = self.engine.manifest.inputs.range
            where = "outside the model's trained range" if trained else "far from the data"
            message = (
                f"{far.sum():,} of {len(far):,} targets lie {where}, the first at index "
                f"{far.argmax()}. Their answers are little more than guesses."
            )
            found.append(notice("extrapolation", message))
        return found

    def _years_among_dates(self, x: Floats) -> list[Notice]:
        """A warning for targets such as 2030, where x counts seconds."""
        first = float(x[0, 0])
        if x.shape[1] > 1 or not 1500 <= first <= 2500 or np.ptp(x) > 1000:
            return []
        extent = self.description()["extent"]
        if not extent or not looks_like_a_date(max(map(abs, extent[0]))):
            return []
        message = (
            f"x = {first:g} is taken as a number, which among times means seconds after 1970. "
            f'For the year, write "{first:.0f}-01-01".'
        )
        return [notice("year_as_number", message)]

    def prediction(
        self,
        x: Floats,
        interval: float | None = None,
        quantiles: Sequence[float] | None = None,
        above: float | None = None,
        latent: bool = False,
        aggregate: Aggregate | None = None,
    ) -> PredictionReply:
        asked = {"interval": interval, "quantiles": quantiles, "above": above}
        for name, value in (asked | {"latent": latent or None, "aggregate": aggregate}).items():
            if value is not None:
                self.engine.require(name)
        manifest = self.engine.manifest
        reply: PredictionReply = {
            "count": self.summary.count,
            "revision": self.revision,
            "model": {"name": manifest.name, "version": manifest.version},
            "warnings": [],
        }
        if manifest.outputs.kind == "labels":
            return self._with_classes(reply, x)
        predicted = self._predicted(x, latent)
        distribution = self.engine.transforms.backward(predicted.distribution)
        if aggregate:
            draws, draw = Draws.planned(self.posterior, x), partial(self._drawn, x, latent)
            distribution = aggregated(aggregate, distribution, draws, draw)
            reply["aggregate"] = aggregate
        mean, variance = distribution.moments()
        reply["mean"], reply["variance"] = as_sent(mean), as_sent(variance.clip(1e-300, 1e300))
        if interval is not None:
            reply["lower"], reply["upper"] = map(as_sent, distribution.interval(interval))
        if quantiles is not None:
            reply["quantiles"] = as_sent(distribution.quantiles(quantiles).swapaxes(0, 1))
        if above is not None:
            reply["above"] = as_sent(distribution.above(above))
        reply["warnings"] = self._warnings(predicted) + self._years_among_dates(x)
        if "as_of" in self.engine.capabilities:
            reply["warnings"] += self.family.in_sample(self.summary, x[:, 0])
        return reply

    def _with_classes(self, reply: PredictionReply, x: Floats) -> PredictionReply:
        if not self.summary.count:
            raise empty_session()
        classes = self.family.classify(self.summary, x)
        reply["labels"], reply["probabilities"] = classes.labels, classes.probabilities
        reply["label"] = classes.likeliest()
        if len(classes.labels) == 1:
            message = "There is only one label, so every drawing is given it."
            reply["warnings"].append(notice("few_points", message))
        return reply

    def _drawn(self, x: Floats, latent: bool, count: int, rng: np.random.Generator) -> Floats:
        """[count, targets, outputs]"""
        draw = self.posterior.sample_latent if latent else self.posterior.sample
        return self.engine.transforms.backward_values(draw(x, count, rng))

    def samples(
        self, x: Floats, count: int, seed: int | None, latent: bool = False
    ) -> SamplesReply:
        warnings = self._warnings(self._predicted(x, latent))
        drawn = self._drawn(x, latent, count, np.random.default_rng(seed))
        return {"samples": as_sent(drawn), "warnings": warnings}

    def best(self, candidates: Floats, count: int, search: Search) -> tuple[Ints, list[Notice]]:
        """Indices of the distinct candidates most worth measuring, and warnings about them."""
        chosen = self.posterior.choose(candidates, count, search)
        return chosen, self._warnings(self.posterior.predict(candidates[chosen]))
