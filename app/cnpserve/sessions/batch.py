"""Many sessions' writes, predictions and statuses in one call."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import Field

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.batching import MOST_TOGETHER
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.engine import Engine
from cnpserve.core.options import ID_PATTERN, SessionOptions, validated
from cnpserve.core.replies import notice
from cnpserve.core.requests import PredictionRequest
from cnpserve.core.state import State
from cnpserve.errors import CnpError, InvalidError, UnavailableError
from cnpserve.sessions import costs
from cnpserve.sessions.changes import Change, Points, operation_id
from cnpserve.sessions.limits import SHORTEST_PNG, Allowance, require_few_pixels
from cnpserve.sessions.questions import Question, prepare
from cnpserve.sessions.scheduler import CALLER
from cnpserve.sessions.service import Sessions
from cnpserve.stores.base import Address, InBatch, NodeDownError

Result = dict[str, Any]
"""A problem, or else whichever fields of a write, a prediction and a status were asked for."""

AT_ONCE = 125
"""Sessions worked on together, so that they share trips to the store."""
_USUAL_FIELDS = {"session", "context", "create", "score", "replace", "status"}
"""Any mix of these makes sense, given a context."""
_EXTRAS = ("interval", "quantiles", "above", "ahead", "drivers", "aggregate", "as_of")
_PARSE_MS = 0.02
_LOOK_MS_PER_VALUE = 0.0002
_PNG_HEADER_MS = 0.1


class Operation(PredictionRequest):
    """Its steps come in this order: create, add the context, predict, give the status."""

    session: str = Field(pattern=ID_PATTERN)
    create: SessionOptions | None = Field(None, description="Make the session, as PUT does.")
    context: Points | None = Field(None, description="Points to add.")
    score: bool = Field(False, description="Also give each added point's z.")
    allow_leap: bool = Field(False, description="Accept an x very far from all earlier ones.")
    replace: bool = Field(False, description="First take out a curve's points at the same x.")
    status: bool = Field(False, description="Also give the session's status.")
    now: float | str | None = Field(None, description="The x at which to judge the status.")

    @property
    def predicts(self) -> bool:
        return self.x is not None or self.ahead is not None

    def require_coherent(self) -> None:
        if self.context and self.model_fields_set <= _USUAL_FIELDS:
            return
        if not (self.context or self.predicts or self.status or self.create):
            raise InvalidError(
                "The operation has no create, context, x, ahead or status. Give one or more."
            )
        if not self.context and (self.score or self.allow_leap or self.replace):
            raise InvalidError(
                "score, allow_leap and replace go with context. Give it, or leave them out."
            )
        if not self.status and self.now is not None:
            raise InvalidError("now goes with status. Set that to true, or leave now out.")
        if self.x is not None and self.ahead is not None:
            raise InvalidError("Say where to answer, with either x or ahead.")
        self.require_ahead_for_its_options()
        if not self.predicts and (asked := self._extras()):
            raise InvalidError(f"{asked[0]} goes with x or ahead. Give one, or leave it out.")

    def _extras(self) -> list[str]:
        """The capabilities that the prediction needs."""
        given = [name for name in _EXTRAS if getattr(self, name) is not None]
        return [*given, "latent"] if self.latent else given

    def longest_list(self) -> int:
        """Of the prediction's x and drivers."""
        drivers = self.drivers.values() if isinstance(self.drivers, dict) else ()
        return max(len(values.listed(column)) for column in (self.x, *drivers))

    def checked_targets(self, engine: Engine) -> Floats | None:
        """Refuse whatever can be refused without the state. Gives x, if there is one."""
        for capability in self._extras():
            engine.require(capability)
        for name, length in (("ahead", self.ahead), ("step", self.step)):
            if length is not None:
                values.length(length, name)
        self.moment(engine)
        if self.status:
            engine.require("status")
        if self.now is not None:
            engine.place(self.now, "now")
        x = None if self.x is None else engine.targets(self.x)
        if self.drivers is not None:
            engine.drivers(self.drivers, None if x is None else len(x), what="target")
        return x


class _Plan(NamedTuple):
    refused: dict[int, Result]
    by_session: dict[str, list[tuple[int, Operation]]]
    """Each operation with its index in the batch."""


def _planned(sent: list[Any]) -> _Plan:
    plan = _Plan({}, defaultdict(list))
    for index, fields in enumerate(sent):
        checkpoint()
        try:
            operation = validated(Operation, fields, f"operations[{index}]")
            operation.require_coherent()
            plan.by_session[operation.session].append((index, operation))
        except InvalidError as error:
            plan.refused[index] = error.problem()
    return plan


class _Step(NamedTuple):
    position: int
    """In the batch."""
    operation: Operation
    change: Change | None


def _extend(result: Result, reply: Mapping[str, Any]) -> None:
    """Add a reply's fields to a result, and those of its warnings that are new."""
    warnings = result["warnings"]
    result.update(reply)
    result["warnings"] = warnings + [each for each in reply["warnings"] if each not in warnings]


class Batch:
    def __init__(self, sessions: Sessions, owner: str, key: str | None) -> None:
        self._sessions, self._loader, self._work = sessions, sessions.loader, sessions.work
        self._owner, self._key = owner, key
        self._allowance = Allowance(sessions.settings)
        self._results: dict[int, Result] = {}
        self._waiting: list[tuple[_Step, Question]] = []
        self._store_down: CnpError | None = None
        self._node_down: CnpError | None = None

    async def run(self, sent: list[Any]) -> list[Result]:
        """A result or a problem for each operation. One session's operations run in order."""
        self._sessions.settings.require_at_most("max_batch", len(sent), "operations")
        self._results, by_session = await self._work.run(len(sent) * _PARSE_MS, _planned, sent)
        groups = list(by_session.values())
        await self._require_within_limits([each for group in groups for _, each in group])
        for start in range(0, len(groups), AT_ONCE):
            await self._run_sessions(groups[start : start + AT_ONCE])
        results = [self._results[index] for index in range(len(sent))]
        down = self._store_down or self._node_down
        if down and all(result.get("code") == down.code for result in results):
            raise down
        return results

    async def _require_within_limits(self, operations: list[Operation]) -> None:
        lists, points, targets = [], 0, 0
        for operation in operations:
            if operation.context:
                lists.append(values.listed(operation.context.x))
                points += operation.context.size()
            if operation.x is not None:
                lists.append(x := values.listed(operation.x))
                targets += len(x)
        self._sessions.settings.require_at_most("max_points", points, "points")
        self._sessions.settings.require_at_most("max_targets", targets, "targets")

        def long_texts() -> list[str]:
            return [v for x in lists for v in x if type(v) is str and len(v) >= SHORTEST_PNG]

        if texts := await self._work.run((points + targets) * _LOOK_MS_PER_VALUE, long_texts):
            await self._work.run(len(texts) * _PNG_HEADER_MS, require_few_pixels, texts)

    async def _run_sessions(self, sessions: list[list[tuple[int, Operation]]]) -> None:
        """In rounds: each session goes on to its next prediction, and those are made together."""
        going = [self._steps(operations) for operations in sessions]
        while going:
            stopped = await asyncio.gather(*map(self._run_until_question, going))
            going = [steps for steps, waits in zip(going, stopped, strict=True) if waits]
            await self._answer_waiting()

    def _steps(self, operations: list[tuple[int, Operation]]) -> Iterator[_Step]:
        writes = 0
        for index, operation in operations:
            yield _Step(index, operation, self._change(operation, writes, len(operations)))
            writes += bool(operation.context)

    async def _run_until_question(self, steps: Iterator[_Step]) -> bool:
        """Whether the session has stopped at a prediction, rather than at its end."""
        caller = CALLER.get()
        for step in steps:
            caller.require_present()
            if self._store_down:
                self._results[step.position] = self._store_down.problem()
                continue
            try:
                if await self._begin(step):
                    return True
            except CnpError as error:
                self._results[step.position] = error.problem()
                if isinstance(error, NodeDownError):
                    # Only this session's later operations are given up.
                    self._node_down = error
                    self._results |= {later.position: error.problem() for later in steps}
                elif error.code == UnavailableError.code:
                    self._store_down = error
        return False

    def _change(self, operation: Operation, step: int, steps: int) -> Change | None:
        """A write is known by its place among its own session's, whatever else the batch holds."""
        if not (points := operation.context):
            return None
        change = Change("add", None, points, operation.score, operation.allow_leap)
        change.replace, change.prefix = operation.replace, "context."
        if self._key:
            # A line break cannot come in a header, so these keys meet no caller's.
            change.key = f"{self._key}\n{step}"
            change.batch = InBatch(operation_id(self._key), step, steps)
        return change

    async def _begin(self, step: _Step) -> bool:
        """All of an operation but its prediction. Gives whether that is now waiting."""
        (index, operation, change), at = step, Address(self._owner, step.operation.session)
        result = self._results[index] = {"warnings": []}
        if operation.create:
            head, result["warnings"] = await self._sessions.ensure_for_writing(at, operation.create)
            result["count"], result["revision"] = head.points, head.revision
        if not (operation.predicts or operation.status):
            if change:
                _extend(result, (await self._sessions.writer.apply(at, change)).reply)
            return False
        # The question is checked first, so that an operation that fails has added nothing.
        cached, x = await self._loader.parsed(at, lambda engine: self._checked(operation, engine))
        snapshot = None
        if change:
            reply, snapshot, _ = await self._sessions.writer.apply(at, change)
            _extend(result, reply)
        try:
            state = (snapshot or await self._loader.snapshot(at)).state
            result["count"], result["revision"] = state.summary.count, state.revision
            if operation.status:
                cost = costs.status(state)
                result["status"] = await self._work.run(cost, state.status, operation.now)
            if operation.predicts:
                x = x if state.engine is cached.engine else None
                self._waiting.append((step, await self._question(operation, state, x)))
                return True
        except UnavailableError:
            raise
        except CnpError as error:
            self._unanswered(step, error)
        self._loader.reweigh(at)
        return False

    def _unanswered(self, step: _Step, error: CnpError) -> None:
        if not step.change or isinstance(error, UnavailableError):
            self._results[step.position] = error.problem()
            return
        # A problem here would invite the caller to send the points again.
        message = f"The points were added, but: {error.detail}"
        _extend(self._results[step.position], {"warnings": [notice("not_answered", message)]})

    async def _checked(self, operation: Operation, engine: Engine) -> Floats | None:
        if operation.x is None and operation.drivers is None:
            return operation.checked_targets(engine)
        cost = engine.family.cost(points=operation.longest_list())
        return await self._work.run(cost, operation.checked_targets, engine)

    async def _question(self, operation: Operation, state: State, x: Floats | None) -> Question:
        """Charged to the batch. `x` is the targets, if they have been parsed for this state."""
        state = operation.then(state)
        if x is None:
            cost = state.family.cost(points=len(values.listed(operation.x)))
            x = await self._work.run(cost, operation.targets, state)
        levels = len(operation.quantiles or ())
        self._allowance.take(len(x), levels)
        cost = costs.predicting(state, len(x), levels)
        if operation.aggregate:
            cost += await costs.aggregating(self._work, self._allowance, state, len(x), lambda: x)
        return Question(operation, state, x, cost)

    async def _answer_waiting(self) -> None:
        """A group at a time, so that only its posteriors are held beyond what the cache keeps."""
        # Calls can be shared only between questions of one model and size.
        self._waiting.sort(key=lambda each: (each[1].state.engine.model.reference, len(each[1].x)))
        while group := self._waiting[:MOST_TOGETHER]:
            del self._waiting[:MOST_TOGETHER]
            CALLER.get().require_present()
            await prepare(self._work, [question for _, question in group])
            for step, question in group:
                try:
                    reply = await self._work.run(question.cost_ms, question.answer)
                    _extend(self._results[step.position], reply)
                except CnpError as error:
                    self._unanswered(step, error)
                self._loader.reweigh(Address(self._owner, step.operation.session))
