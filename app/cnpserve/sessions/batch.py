"""Many sessions' writes and predictions in one call."""

import asyncio
from collections.abc import Mapping
from typing import Any

from pydantic import Field

from cnpserve.core.engine import Engine
from cnpserve.core.options import ID_PATTERN, Strict, validated
from cnpserve.errors import CnpError, InvalidError, UnavailableError
from cnpserve.sessions.service import Sessions
from cnpserve.sessions.writer import Change
from cnpserve.stores.base import Address

Reply = Mapping[str, Any]

_AT_ONCE = 125
"""Sessions worked on together. Between such groups, other requests get their turn."""


class Context(Strict):
    x: Any = Field(description="One entry for each point: a number, a time, a list or a drawing.")
    y: Any = Field(description="One entry for each point: a number, a list or a label.")
    noise: Any = Field(None, description="Each point's own sd, or one for all. 0 means exact.")


class Operation(Strict):
    session: str = Field(pattern=ID_PATTERN)
    context: Context | None = Field(None, description="Points to add.")
    x: Any = Field(None, description="Where to predict, after adding them.")


async def _result(sessions: Sessions, owner: str, operation: Operation, key: str | None) -> Reply:
    at, context, work = Address(owner, operation.session), operation.context, sessions.work
    if operation.x is not None:
        # Targets are checked first, so that an operation that fails has changed nothing.
        engine = (await sessions.loader.fresh_head(at)).engine
        await work.run(True, Engine.targets, engine, operation.x)
    elif context is None:
        raise InvalidError("The operation has neither context nor x. Give one or both.")
    if context is not None:
        change = Change("add", context.x, context.y, key, prefix="context.", noise=context.noise)
        written = await sessions.writer.apply(at, change)
        if operation.x is None:
            return written
    state = (await sessions.loader.snapshot(at)).state
    return await work.run(True, lambda: state.prediction(state.engine.targets(operation.x)))


async def run_batch(
    sessions: Sessions, owner: str, sent: list[Any], key: str | None
) -> list[Reply]:
    """A result or a problem for each operation. One session's operations run in order."""
    results: list[Reply] = [{}] * len(sent)
    by_session: dict[str, list[tuple[int, Operation]]] = {}
    for index, fields in enumerate(sent):
        try:
            operation = validated(Operation, fields, f"operations[{index}]")
            by_session.setdefault(operation.session, []).append((index, operation))
        except InvalidError as error:
            results[index] = error.problem()
    down: list[Reply] = []

    async def run(operations: list[tuple[int, Operation]]) -> None:
        for index, operation in operations:
            try:
                # A line break cannot come in a header, so these keys meet no caller's.
                own_key = key and f"{key}\n{index}"
                results[index] = (
                    down[0] if down else await _result(sessions, owner, operation, own_key)
                )
            except CnpError as error:
                results[index] = error.problem()
                if error.code == UnavailableError.code:
                    down.append(results[index])

    groups = list(by_session.values())
    for start in range(0, len(groups), _AT_ONCE):
        await asyncio.gather(*map(run, groups[start : start + _AT_ONCE]))
    if down and all(result.get("code") == UnavailableError.code for result in results):
        raise UnavailableError(down[0]["detail"])
    return results
