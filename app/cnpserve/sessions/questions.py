"""Predictions on many sessions, whose graph calls are made together."""

from contextlib import suppress
from dataclasses import dataclass

from cnpserve.core.arrays import Floats
from cnpserve.core.batching import Preparation, run_together
from cnpserve.core.replies import PredictionReply
from cnpserve.core.requests import PredictionRequest
from cnpserve.core.state import State
from cnpserve.errors import CnpError
from cnpserve.sessions.scheduler import SMALL_MS, Scheduler


@dataclass(slots=True)
class Question:
    request: PredictionRequest
    state: State
    x: Floats
    cost_ms: float
    """Of answering it alone."""
    _told: State | None = None

    @property
    def can_share(self) -> bool:
        """A large question gains little, and would keep the others waiting."""
        return self.state.family.shares_calls and self.cost_ms <= SMALL_MS

    def preparation(self) -> Preparation:
        # `answer` meets the same error again, and there it is this question's alone.
        with suppress(CnpError):
            self._told = self.request.told(self.state, self.x)
            yield from self._told.posterior.preparation(self.x)

    def answer(self) -> PredictionReply:
        return self.request.answer_of(self._told or self.request.told(self.state, self.x), self.x)


async def prepare(work: Scheduler, questions: list[Question]) -> None:
    """Do in one job what their answers can share. If the queue is full, each does it alone."""
    if len(sharing := [question for question in questions if question.can_share]) > 1:
        cost = sum(question.cost_ms for question in sharing)
        with suppress(CnpError):
            await work.run(cost, run_together, map(Question.preparation, sharing))
