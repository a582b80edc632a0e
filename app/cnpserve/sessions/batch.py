"""Many sessions' writes, predictions and statuses in one call."""

import asyncio
from collections import defaultdict
from typing import Any, NamedTuple

from pydantic import Field

from cnpserve.core import values
from cnpserve.core.arrays import Floats
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.engine import Engine
from cnpserve.core.options import ID_PATTERN, SessionOptions, validated
from cnpserve.core.replies import Notice, PredictionReply, notice
from cnpserve.core.requests import PredictionRequest
from cnpserve.core.state import State
from cnpserve.errors import CnpError, InvalidError, UnavailableError
from cnpserve.sessions import costs
from cnpserve.sessions.changes import Change, Points, operation_id
from cnpserve.sessions.limits import SHORTEST_PNG, Allowance, require_few_pixels
from cnpserve.sessions.scheduler import CALLER
from cnpserve.sessions.service import Sessions
from cnpserve.stores.base import Address, InBatch, NodeDownError

Result = dict[str, Any]
"""A problem, or else whichever fields of a write, a prediction and a status were asked for."""

_AT_ONCE = 125
"""Sessions worked on together, so that they share trips to the store."""
_USUAL_FIELDS = {"session", "context", "create", "score", "status"}
"""Any mix of these makes sense, given a context."""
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
        if not self.context and (self.score or self.allow_leap):
            raise InvalidError("score and allow_leap go with context. Give it, or leave them out.")
        if not self.status and self.now is not None:
            raise InvalidError("now goes with status. Set that to true, or leave now out.")
        if self.x is not None and self.ahead is not None:
            raise InvalidError("Say where to answer, with either x or ahead.")
        self.require_ahead_for_its_options()
        if not self.predicts and (asked := self._extras()):
            raise InvalidError(f"{asked[0]} goes with x or ahead. Give one, or leave it out.")

    def _extras(self) -> list[str]:
        """The capabilities that the prediction needs."""
        given = {"interval": self.interval, "quantiles": self.quantiles, "above": self.above}
        given_too = {"ahead": self.ahead, "latent": self.latent or None}
        return [name for name, value in {**given, **given_too}.items() if value is not None]

    def checked_targets(self, engine: Engine) -> Floats | None:
        """Refuse whatever can be refused without the state. Gives x, if there is one."""
        for capability in self._extras():
            engine.require(capability)
        for name, length in (("ahead", self.ahead), ("step", self.step)):
            if length is not None:
                values.length(length, name)
        if self.status:
            engine.require("status")
        if self.now is not None:
            engine.place(self.now, "now")
        return None if self.x is None else engine.targets(self.x)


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


def _without_repeats(warnings: list[Notice]) -> list[Notice]:
    return list({warning["message"]: warning for warning in warnings}.values())


class Batch:
    def __init__(self, sessions: Sessions, owner: str, key: str | None) -> None:
        self._sessions, self._loader, self._work = sessions, sessions.loader, sessions.work
        self._owner, self._key = owner, key
        self._allowance = Allowance(sessions.settings)
        self._results: dict[int, Result] = {}
        self._store_down: CnpError | None = None
        self._node_down: CnpError | None = None

    async def run(self, sent: list[Any]) -> list[Result]:
        """A result or a problem for each operation. One session's operations run in order."""
        self._sessions.settings.require_at_most("max_batch", len(sent), "operations")
        self._results, by_session = await self._work.run(len(sent) * _PARSE_MS, _planned, sent)
        groups = list(by_session.values())
        await self._require_within_limits([each for group in groups for _, each in group])
        for start in range(0, len(groups), _AT_ONCE):
            await asyncio.gather(*map(self._run_in_order, groups[start : start + _AT_ONCE]))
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

    async def _run_in_order(self, operations: list[tuple[int, Operation]]) -> None:
        caller, step = CALLER.get(), 0
        node_down: CnpError | None = None
        for index, operation in operations:
            caller.require_present()
            if down := self._store_down or node_down:
                self._results[index] = down.problem()
                continue
            change = self._change(operation, step, len(operations))
            if change:
                step += 1
            try:
                self._results[index] = await self._result(operation, change)
            except CnpError as error:
                self._results[index] = error.problem()
                if isinstance(error, NodeDownError):
                    # Only this session's later operations are given up.
                    self._node_down = node_down = error
                elif error.code == UnavailableError.code:
                    self._store_down = error

    def _change(self, operation: Operation, step: int, steps: int) -> Change | None:
        """A write is known by its place among its own session's, whatever else the batch holds."""
        if not (points := operation.context):
            return None
        change = Change("add", None, points, operation.score, operation.allow_leap)
        change.prefix = "context."
        if self._key:
            # A line break cannot come in a header, so these keys meet no caller's.
            change.key = f"{self._key}\n{step}"
            change.batch = InBatch(operation_id(self._key), step, steps)
        return change

    async def _result(self, operation: Operation, change: Change | None) -> Result:
        at = Address(self._owner, operation.session)
        if not operation.create:
            return await self._steps(at, operation, change)
        head, warnings = await self._sessions.ensure_for_writing(at, operation.create)
        result: Result = {"count": head.points, "revision": head.revision, "warnings": []}
        if change or operation.predicts or operation.status:
            result = await self._steps(at, operation, change)
        return result | {"warnings": warnings + result["warnings"]}

    async def _steps(self, at: Address, operation: Operation, change: Change | None) -> Result:
        """All that follows `create`."""
        if change and not (operation.predicts or operation.status):
            return dict((await self._sessions.writer.apply(at, change)).reply)
        result, snapshot = Result(), None
        # The question is checked first, so that an operation that fails has added nothing.
        cached, x = await self._loader.parsed(at, lambda engine: self._checked(operation, engine))
        if change:
            reply, snapshot = await self._sessions.writer.apply(at, change)
            result = dict(reply)
        try:
            snapshot = snapshot or await self._loader.snapshot(at)
            await self._answer(operation, snapshot.state, x, cached.engine, result)
        except CnpError as error:
            if not change or isinstance(error, UnavailableError):
                raise
            # A problem here would invite the caller to send the points again.
            message = f"The points were added, but: {error.detail}"
            result["warnings"] = [*result["warnings"], notice("not_answered", message)]
        self._loader.reweigh(at)
        return result

    async def _checked(self, operation: Operation, engine: Engine) -> Floats | None:
        if operation.x is None:
            return operation.checked_targets(engine)
        cost = engine.family.cost(points=len(values.listed(operation.x)))
        return await self._work.run(cost, operation.checked_targets, engine)

    async def _answer(
        self,
        operation: Operation,
        state: State,
        x: Floats | None,
        parsed_by: Engine,
        result: Result,
    ) -> None:
        """Add the status and the prediction to `result`."""
        result["count"], result["revision"] = state.summary.count, state.revision
        warnings = result.setdefault("warnings", [])
        if operation.status:
            result["status"] = await self._work.run(
                costs.status(state), state.status, operation.now
            )
        if operation.predicts:
            result.update(await self._prediction(operation, state, x, parsed_by))
            result["warnings"] = _without_repeats(warnings + result["warnings"])

    async def _prediction(
        self, operation: Operation, state: State, x: Floats | None, parsed_by: Engine
    ) -> PredictionReply:
        if operation.ahead is not None:
            x = await self._work.run(0, operation.targets, state)
        assert x is not None
        levels = len(operation.quantiles or ())
        self._allowance.take(len(x), levels)
        cost = costs.predicting(state, len(x), levels)
        still_valid = operation.ahead is not None or state.engine is parsed_by
        return await self._work.run(cost, operation.answer, state, x if still_valid else None)
