"""Answers of a session that has drivers or holidays.

A target is answered by a regression on just those drivers that are known there. So an unknown one
widens the answer by what it would have explained.
"""

import math
from functools import cached_property, partial

import numpy as np

from cnpserve.core.arrays import Floats, Ints, Mask
from cnpserve.core.batching import Preparation
from cnpserve.core.families.posterior import Origin, Posterior, Predicted
from cnpserve.core.families.series.answers import Answer
from cnpserve.core.families.series.drivers.checking import far_outside, not_data
from cnpserve.core.families.series.drivers.influence import Effect, Influence, Told
from cnpserve.core.families.series.drivers.rows import Rhythm
from cnpserve.core.families.series.inputs import STEPS
from cnpserve.core.families.series.posterior import Reply
from cnpserve.core.families.series.quantiles import widened
from cnpserve.core.families.series.screened import ScreenedPosterior
from cnpserve.core.families.series.screening import Screened
from cnpserve.core.families.series.table import drivers_of
from cnpserve.core.memo import fingerprint
from cnpserve.core.replies import Notice, notice, targets_warning
from cnpserve.core.summary import Summary
from cnpserve.core.timeline import clock
from cnpserve.core.timeline.holidays import holiday_names

FEWEST = 6
"""With fewer points than this, nothing is fitted."""
FITTED, REFITS = 3000, 64
"""The fit takes this many points, up to a round x that moves on after about 1/REFITS of them. A
worker can so reuse it, and an answer is still a function of the points."""
MOST_PATTERNS = 4
"""Sets of known drivers that get a regression each. The rarer ones share one."""


class DrivenPosterior(ScreenedPosterior):
    """It knows the holidays, and the `used` drivers at the targets that it is `told` of."""

    def __init__(self, family: Origin, summary: Summary) -> None:
        super().__init__(family, summary)
        self.names = family.options.drivers or []
        self.used = np.zeros(len(self.names), bool)
        self.told = Told(np.zeros(0), np.zeros((0, len(self.names))))
        self._last_asked: tuple[bytes, Posterior] | None = None

    @cached_property
    def _checked(self) -> tuple[Floats, list[Notice]]:
        """[cells, drivers], with NaN for a value that is missing or not data, and any warnings."""
        found = drivers_of(self.summary)[self.rows] if self.names else np.zeros((len(self.rows), 0))
        found, warnings = np.asfortranarray(found), []
        for name, column in zip(self.names, found.T, strict=True):
            known = (~np.isnan(column)).nonzero()[0]
            if len(wrong := known[not_data(column[known])]):
                x = self.cells.x[wrong[-1], 0]
                message = (
                    f"{len(wrong):,} of the values of {name} lie far from the rest, the latest "
                    f"being {column[wrong[-1]]:.6g} at x = {clock.written(x, x, self.zone)}. They "
                    "count as missing."
                )
                warnings.append(notice("driver_outliers", message))
                column[wrong] = np.nan
        return found, warnings

    @property
    def columns(self) -> Floats:
        return self._checked[0]

    def _doubts(self, found: Screened) -> list[Notice]:
        return super()._doubts(found) + (self._checked[1] if self.used.any() else [])

    def _find_effect(self) -> Effect | None:
        holidays = self.family.options.holidays
        whole = slice(int(self.cells.x[:, 0].searchsorted(self.whole_from)), None)
        if not (self.used.any() or holidays):
            return None
        # An hour that comes twice stands still.
        x, y = np.maximum.accumulate(self.local[whole]), self.cells.mean[whole]
        if len(x) < FEWEST or x[-1] <= x[0]:
            return None
        columns = self.columns[whole, self.used]
        stop = len(x)
        if stop >= 4 * REFITS:
            width = 2.0 ** math.floor(math.log2(min(stop, STEPS) * self.step / REFITS))
            stop = max(int(x.searchsorted(x[-1] // width * width, "right")), stop - REFITS)
        fitted = slice(max(0, stop - FITTED), stop)
        if not np.ptp(y[fitted]):
            return None
        rhythm = Rhythm.of(self.step, self.known_periods, self.timed, stop)
        named = partial(holiday_names, holidays=holidays) if holidays else None
        influence = self.memo.get(
            ("influence", self.used.tobytes()),
            (fingerprint(x[fitted], y[fitted], columns[fitted]), rhythm, str(holidays)),
            partial(Influence, x[fitted], y[fitted], columns[fitted], named, rhythm),
        )
        if not len(influence.coefficients.mean):
            return None
        told = Told(self.told.x, self.told.columns[:, self.used])
        return Effect(influence, fitted, x, y, columns, told)

    def reply(self, x: Floats, drivers: Floats) -> Reply:
        """At x [targets], where drivers [targets, drivers] are known as far as they are used."""
        reply = self._reply(x)
        if not isinstance(effect := self.effect, Effect):
            return reply
        # Targets at one x may have other drivers, and one among the data has its own.
        local = clock.local(x, self.zone)
        own, variance = effect.at_targets(Told(local, drivers[:, self.used]))
        knots = widened(reply.answer.knots + (own - effect(local)), variance)
        return reply._replace(answer=Answer(self.ready().limited(knots), reply.answer.masses))

    def _unknown(self, unknown: Mask) -> list[Notice]:
        """The warning for unknown [targets, drivers], if any is."""
        if not unknown.any():
            return []
        names = ", ".join(np.array(self.names)[unknown.any(0)])
        text = f"lack a value for a driver ({names}). Their answers are as wide as that implies."
        return [targets_warning("drivers_unknown", np.asarray(unknown.any(1)), text)]

    def predict(self, x: Floats) -> Predicted:
        unknown = np.full((len(x), len(self.names)), np.nan)
        reply = self.reply(x[:, 0], unknown)
        warnings = reply.warnings() + self._unknown(np.isnan(unknown))
        return Predicted(self._distribution(reply.answer), reply.far, warnings)

    def with_drivers(self, x: Floats, drivers: Floats) -> Posterior:
        # A batch asks twice: to prepare, and to answer.
        key, asked = fingerprint(x, drivers), self._last_asked
        if not asked or asked[0] != key:
            asked = self._last_asked = key, InformedPosterior(self, x, drivers)
        return asked[1]


def _patterns(known: Mask) -> list[tuple[Ints, Mask]]:
    """Targets in groups, largest first, each with the drivers that are known at all of them."""
    if known.all():
        return [(np.arange(len(known)), known[0])]
    _, which, counts = np.unique(known, axis=0, return_inverse=True, return_counts=True)
    rank = (-counts).argsort(kind="stable").argsort()[which.ravel()].clip(max=MOST_PATTERNS - 1)
    groups = [(rank == each).nonzero()[0] for each in range(rank.max() + 1)]
    return [(rows, known[rows].all(0)) for rows in groups]


class InformedPosterior(Posterior):
    """A posterior that has been told the drivers at some targets, and answers only there."""

    def __init__(self, source: DrivenPosterior, x: Floats, drivers: Floats) -> None:
        super().__init__(source.family, source.summary)
        self.drivers, self.groups = drivers, []
        told = Told(clock.local(x[:, 0], source.zone), drivers)
        for rows, used in _patterns(~np.isnan(drivers)):
            posterior = DrivenPosterior(source.family, source.summary)
            posterior.used, posterior.told, posterior.memo = used, told, source.memo
            self.groups.append((rows, posterior))
        self.main = self.groups[0][1]

    def preparation(self, x: Floats) -> Preparation:
        for rows, posterior in self.groups:
            yield from posterior.preparation(x[rows])

    def feeds_back(self, x: Floats) -> bool:
        return self.main.feeds_back(x)

    def _extrapolation(self, warned: Mask) -> list[Notice]:
        """For targets, other than those `warned` of, that have a driver far outside those seen."""
        columns = zip(self.main.columns.T, self.drivers.T, strict=True)
        outside = np.array([far_outside(seen, asked) & ~warned for seen, asked in columns]).T
        if not outside.any():
            return []
        target, driver = np.argwhere(outside)[0]
        seen = self.main.columns[:, driver]
        span = f"{np.fmin.reduce(seen):.6g} to {np.fmax.reduce(seen):.6g}"
        text = (
            f"have a driver far outside those seen: {self.main.names[driver]} is "
            f"{self.drivers[target, driver]:.6g}, against "
            f"{'none' if np.isnan(seen).all() else span}. Its effect there is a guess."
        )
        return [targets_warning("extrapolation", np.asarray(outside.any(1)), text)]

    def predict(self, x: Floats) -> Predicted:
        flags, unknown = np.zeros((3, len(x)), bool), np.zeros(self.drivers.shape, bool)
        whole = Reply(Answer.blank(len(x)), *flags)
        for rows, posterior in self.groups:
            reply = posterior.reply(x[rows, 0], self.drivers[rows])
            whole.answer.put(rows, reply.answer)
            flags[:, rows], unknown[rows] = reply[1:], ~posterior.used
        main, warnings = self.main, whole.warnings() + self.main._unknown(unknown)
        self.warnings = main.warnings
        warnings += self._extrapolation(whole.far)
        return Predicted(main._distribution(whole.answer), whole.far, warnings)

    def sample(self, x: Floats, count: int, rng: np.random.Generator) -> Floats:
        return self.predict(x).distribution.value_at(self.main.scores(x, count, rng))
