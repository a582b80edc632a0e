"""Rough CPU times in milliseconds, by which the scheduler decides where a job runs."""

from collections.abc import Callable

from cnpserve.core.aggregating import Draws
from cnpserve.core.arrays import Floats
from cnpserve.core.families.surface.importance import DRAWS
from cnpserve.core.state import State
from cnpserve.sessions.limits import Allowance
from cnpserve.sessions.scheduler import Scheduler

_MERGE_MS = 1
_MERGE_MS_PER_POINT = 0.001
_QUANTILE_MS = 0.0003
_DRAWN_VALUE_MS = 0.0005
_CELL_MS = 0.004
_STATUS_MS = 0.4
_FIRST_STATUS_MS = 4
_OWN_CANDIDATES = 2000
_PICK_MS = 20
_PICK_MS_PER_CANDIDATE = 0.01


def predicting(state: State, targets: int, quantiles: int = 0) -> float:
    done_before = state.family.posterior_ms if state.conditioned else 0
    return state.family.cost(targets=targets) - done_before + targets * quantiles * _QUANTILE_MS


async def aggregating(
    work: Scheduler, allowance: Allowance, state: State, count: int, targets: Callable[[], Floats]
) -> float:
    """What the draws at `count` targets add to a prediction. Slow ones come out of the allowance.

    Only the posterior knows whether they are slow, so finding that out is a job of its own.
    """
    state.engine.require("aggregate")
    once = predicting(state, count)
    draws = await work.run(once, lambda: Draws.planned(state.posterior, targets()))
    if draws.fed_back:
        allowance.take_draws(draws.number)
        return state.family.cost(targets=count, draws=draws.number)
    return draws.number * (once / draws.at_once + count * _DRAWN_VALUE_MS)


def backtesting(state: State, moments: int, targets: int) -> float:
    return moments * state.family.cost(targets=targets // moments)


def suggesting(state: State, candidates: int, count: int) -> float:
    among = candidates or _OWN_CANDIDATES
    return predicting(state, among) + count * (_PICK_MS + among * _PICK_MS_PER_CANDIDATE)


def importance(state: State) -> float:
    return predicting(state, DRAWS * (state.family.axes + 1))


def reading(state: State) -> float:
    """To list a curve's cells, with their x as times."""
    return len(state.summary.keys) * _CELL_MS


def status(state: State) -> float:
    return _STATUS_MS if state.baseline else _FIRST_STATUS_MS


def writing(state: State, points: int, score: bool) -> float:
    """To judge encoded points by a state."""
    merging = _MERGE_MS + points * _MERGE_MS_PER_POINT
    return merging + predicting(state, points) if score else merging
